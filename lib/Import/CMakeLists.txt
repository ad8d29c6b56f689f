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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
trt_add_library(TRTImportONNX ${sources}
  LINK TRTDialect TRTONNXSchema MLIRFuncDialect)
target_include_directories(TRTImportONNX PRIVATE ${PROJECT_SOURCE_DIR}/lib)
