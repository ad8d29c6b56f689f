file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
trt_add_library(TRTCompiler ${sources}
  LINK TRTImportONNX TRTTransforms TRTConversion TRTTarget MLIRParser
    MLIRSCFToControlFlow
    trt::runtime ${TRT_LLVM_LIBRARIES})
target_include_directories(TRTCompiler PRIVATE ${PROJECT_SOURCE_DIR}/lib)

# The one copy of LLVM, which the tools and the Python extension share. Nothing
# refers to the entry points, so their objects are listed: an archive would not
# give them up.
add_library(trt_compiler SHARED
  $<TARGET_OBJECTS:TRTCompiler> $<TARGET_OBJECTS:TRTNetwork> $<TARGET_OBJECTS:TRTTools>)
add_library(trt::compiler ALIAS trt_compiler)
target_link_libraries(trt_compiler PUBLIC trt::runtime PRIVATE TRTCompiler TRTNetwork TRTTools)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(trt_compiler PRIVATE
  LINKER:--exclude-libs,ALL,--no-undefined,--version-script=${exports})
set_target_properties(trt_compiler PROPERTIES
  LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)
