find_package(Protobuf REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

# Debian's ONNX is too old, so the schema comes from the Python package.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_dir OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
add_custom_command(OUTPUT onnx-ml.pb.cc onnx-ml.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:. --proto_path=${onnx_dir} onnx-ml.proto
  DEPENDS ${onnx_dir}/onnx-ml.proto)
add_library(TRTONNXSchema STATIC onnx-ml.pb.cc)
target_include_directories(TRTONNXSchema SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(TRTONNXSchema PUBLIC protobuf::libprotobuf-lite)

trt_add_library(TRTImportONNX
  AttentionOperators.cpp
  Builder.cpp
  Composite.cpp
  ContractionOperators.cpp
  ControlFlowOperators.cpp
  Evaluate.cpp
  Formulas.cpp
  Import.cpp
  IndexOperators.cpp
  Limits.cpp
  LossOperators.cpp
  Node.cpp
  NormalizationOperators.cpp
  Normalize.cpp
  PointwiseOperators.cpp
  QuantizationOperators.cpp
  RecurrentOperators.cpp
  ReductionOperators.cpp
  Regions.cpp
  ResizeOperators.cpp
  RuntimeQuantizationOperators.cpp
  SamplingOperators.cpp
  SequenceOperators.cpp
  ShapeOperators.cpp
  SignalOperators.cpp
  SortingOperators.cpp
  Tensor.cpp
  ViewOperators.cpp
  Weights.cpp
  WindowOperators.cpp
  LINK TRTDialect TRTONNXSchema MLIRFuncDialect)
