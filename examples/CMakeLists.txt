# A project of its own, which the main build also includes.
#
#   cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX -DCMAKE_CXX_COMPILER=clang++-22

cmake_minimum_required(VERSION 3.25)
project(trt_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(trt 0.1 REQUIRED OPTIONAL_COMPONENTS mlir)
endif()

add_executable(build_in_memory build_in_memory.cpp)
target_link_libraries(build_in_memory PRIVATE trt::compiler)

find_path(TRT_CUDA_INCLUDE_DIR cuda.h
  HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include REQUIRED)
add_executable(run_plan run_plan.cpp)
target_include_directories(run_plan SYSTEM PRIVATE ${TRT_CUDA_INCLUDE_DIR})
target_link_libraries(run_plan PRIVATE trt::runtime ${CMAKE_DL_LIBS})

# The public headers promise C++17.
set_target_properties(build_in_memory run_plan PROPERTIES CXX_STANDARD 17)

if(TARGET trt::mlir)
  add_executable(custom_pass custom_pass.cpp)
  target_link_libraries(custom_pass PRIVATE trt::mlir)
  # It holds a copy of LLVM, which the main build need not link after each change.
  set_target_properties(custom_pass PROPERTIES
    EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>)
endif()
