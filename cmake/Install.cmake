# Installs the tools, the shared libraries, their headers and the CMake package.
# Outside a wheel, it adds the static libraries and the dialects' headers.

include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/trt)

set_target_properties(trt_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(trt_compiler PROPERTIES EXPORT_NAME compiler)
target_compile_features(trt_runtime INTERFACE cxx_std_17)
install(TARGETS trt_runtime trt_compiler EXPORT trtTargets
  LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT trtTargets NAMESPACE trt:: DESTINATION ${package_dir})
install(TARGETS trt-exec trt-opt trt-translate RUNTIME DESTINATION bin)

# The headers in folders below include/trt are not part of the sealed API.
install(DIRECTORY include/ DESTINATION include
  FILES_MATCHING PATTERN *.h REGEX "/include/trt/[A-Za-z]+$" EXCLUDE)

write_basic_package_version_file(trtConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/trtConfig.cmake ${PROJECT_BINARY_DIR}/trtConfigVersion.cmake
  DESTINATION ${package_dir})

if(SKBUILD)
  return()
endif()

get_property(libraries GLOBAL PROPERTY TRT_STATIC_LIBRARIES)
foreach(library IN LISTS libraries)
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()
install(TARGETS ${libraries} TRTONNXSchema EXPORT trtMLIRTargets
  ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT trtMLIRTargets NAMESPACE trt:: DESTINATION ${package_dir})
install(FILES cmake/StaticLLVM.cmake DESTINATION ${package_dir})
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
