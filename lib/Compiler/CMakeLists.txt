set_source_files_properties(Builder.cpp ParserRefitter.cpp ShapeInputs.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/lib)

trt_add_library(TRTCompiler
  Builder.cpp
  BuilderConfig.cpp
  BuilderFlags.cpp
  Calibration.cpp
  CalibrationCache.cpp
  Compile.cpp
  Generate.cpp
  Histogram.cpp
  HostDevice.cpp
  OptimizationProfile.cpp
  ParserRefitter.cpp
  Pipelines.cpp
  PrecisionOptions.cpp
  ShapeInputs.cpp
  TimingCache.cpp
  Tuner.cpp
  WeightLimits.cpp
  Weights.cpp
  LINK TRTImportONNX TRTTransforms TRTConversion TRTTarget MLIRParser
    MLIRArithToLLVM MLIRControlFlowToLLVM MLIRMathToLLVM MLIRSCFToControlFlow
    trt::runtime ${TRT_LLVM_LIBRARIES})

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
