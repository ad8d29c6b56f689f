find_program(TRT_FLATC flatc REQUIRED)
find_path(TRT_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(TRT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Only headers are needed, since the driver is loaded at run time. Without a
# toolkit, the nvidia-cuda-runtime and nvidia-nvtx packages have them.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
  OUTPUT_VARIABLE python_path)
list(TRANSFORM python_path APPEND /nvidia/cu13)
find_path(TRT_CUDA_INCLUDE_DIR cuda.h
  HINTS ENV CUDA_HOME /usr/local/cuda ${python_path}
  PATH_SUFFIXES include REQUIRED)

set(schema ${PROJECT_SOURCE_DIR}/include/trt/Runtime/Plan.fbs)
set(generated ${PROJECT_BINARY_DIR}/include/trt/Runtime)
add_custom_command(OUTPUT ${generated}/Plan_generated.h
  COMMAND ${TRT_FLATC} --cpp --gen-object-api --reflect-names --scoped-enums
    -o ${generated} ${schema}
  DEPENDS ${schema})
add_custom_target(TRTPlanSchema DEPENDS ${generated}/Plan_generated.h)
add_dependencies(TRTGeneratedHeaders TRTPlanSchema)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
add_library(trt_runtime SHARED ${sources})
add_library(trt::runtime ALIAS trt_runtime)
add_dependencies(trt_runtime TRTPlanSchema)
target_include_directories(trt_runtime
  PRIVATE ${PROJECT_SOURCE_DIR}/lib
  INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(trt_runtime SYSTEM PRIVATE
  ${TRT_CUDA_INCLUDE_DIR} ${TRT_FLATBUFFERS_INCLUDE_DIR} ${TRT_XXHASH_INCLUDE_DIR})
# Each step of a decoder interprets its whole program.
target_compile_options(trt_runtime PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(trt_runtime PRIVATE ${CMAKE_DL_LIBS})
target_link_options(trt_runtime PRIVATE LINKER:--no-undefined)
