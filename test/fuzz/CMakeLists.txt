# libFuzzer targets, which `make fuzz` builds and runs. Each has its own copy of
# the sources that it tests, so the rest of the build needs no sanitizer.

add_custom_target(fuzzers)

# trt_add_fuzzer(<name> SOURCES <files>... SEEDS <globs>... [LINK <libraries>...])
function(trt_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;SEEDS;LINK")
  set(target fuzz-${name})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(${target} EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_compile_options(${target} PRIVATE -g1 ${sanitizers})
  target_link_options(${target} PRIVATE ${sanitizers})
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${target} TRTGeneratedHeaders)
  add_dependencies(fuzzers ${target})

  file(GLOB seeds CONFIGURE_DEPENDS ${arg_SEEDS})
  list(JOIN seeds "," seeds)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${name}.seeds "${seeds}")
endfunction()

set(lib ${PROJECT_SOURCE_DIR}/lib)

get_target_property(runtime trt_runtime SOURCES)
list(TRANSFORM runtime PREPEND ${lib}/Runtime/)
trt_add_fuzzer(plan SOURCES Plan.cpp ${runtime} SEEDS ../golden/*/*.plan seeds/*.bin
  LINK ${CMAKE_DL_LIBS})
target_include_directories(fuzz-plan SYSTEM PRIVATE
  ${TRT_CUDA_INCLUDE_DIR} ${TRT_FLATBUFFERS_INCLUDE_DIR} ${TRT_XXHASH_INCLUDE_DIR})

trt_add_fuzzer(caches
  SOURCES Caches.cpp ${lib}/Compiler/Calibration/CalibrationCache.cpp
    ${lib}/Compiler/Tuning/TimingCache.cpp ${lib}/Target/DiskCache.cpp
  SEEDS ../golden/*/*.cache seeds/*.cache
  LINK TRTSupport LLVMSupport)

trt_add_fuzzer(flags
  SOURCES Flags.cpp ${lib}/Tools/Common/HostTensor.cpp ${lib}/Tools/Common/NumPyFile.cpp
    ${lib}/Tools/Common/NamedValues.cpp ${lib}/Tools/Common/Tool.cpp
  SEEDS seeds/*.npy seeds/*.txt
  LINK TRTSupport LLVMSupport trt::runtime)

file(GLOB_RECURSE importer CONFIGURE_DEPENDS ${lib}/Import/*.cpp
  ${lib}/Dialect/TRT/*Ops.cpp ${lib}/Dialect/TRT/Shapes.cpp ${lib}/Support/Dim*.cpp)
trt_add_fuzzer(onnx SOURCES Onnx.cpp ${importer} SEEDS ../golden/*/*.onnx
  LINK TRTDialect TRTONNXSchema MLIRFuncDialect)
target_precompile_headers(fuzz-onnx PRIVATE <trt/Dialect/TRT/TRT.h>)
add_custom_command(TARGET fuzz-onnx POST_BUILD
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_onnx_seeds.py onnx.corpus)
