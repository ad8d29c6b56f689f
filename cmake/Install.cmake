# Installs the tools, the shared libraries, their headers and the CMake package.
# Outside a wheel, it adds the static libraries and their headers.

include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/trt)

set_target_properties(trt_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(trt_compiler PROPERTIES EXPORT_NAME compiler)
target_compile_features(trt_runtime INTERFACE cxx_std_17)
install(TARGETS trt_runtime trt_compiler EXPORT trtTargets
  LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT trtTargets NAMESPACE trt:: DESTINATION ${package_dir})

# The headers in folders below include/trt are not part of the sealed API.
install(DIRECTORY include/ DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.def REGEX "/include/trt/[A-Za-z]+$" EXCLUDE)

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

# The whole compiler. Nothing refers to the host target, which registers itself.
add_library(trt_mlir INTERFACE)
add_library(trt::mlir ALIAS trt_mlir)
set_target_properties(trt_mlir PROPERTIES EXPORT_NAME mlir)
target_link_libraries(trt_mlir INTERFACE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:TRTCompiler>,$<TARGET_NAME:TRTNetwork>>)

install(TARGETS ${libraries} TRTONNXSchema trt_mlir EXPORT trtMLIRTargets
  ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT trtMLIRTargets NAMESPACE trt:: DESTINATION ${package_dir})
install(FILES cmake/StaticLLVM.cmake DESTINATION ${package_dir})

# What a program needs to import a network, rewrite it and compile it. The other
# dialects, the passes and the runtime's insides are not for others to use.
install(DIRECTORY include/trt/Dialect/TRT ${PROJECT_BINARY_DIR}/include/trt/Dialect/TRT
  DESTINATION include/trt/Dialect
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
foreach(header IN ITEMS Compiler/BuildOptions Compiler/Compile Compiler/Pipelines
    Import/ONNX Support/Dim Support/Profile)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES include/trt/${header}.h DESTINATION include/trt/${folder})
endforeach()
