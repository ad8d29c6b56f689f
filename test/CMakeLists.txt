cmake_path(GET Python_EXECUTABLE PARENT_PATH python_bin)
add_test(NAME lit
  COMMAND ${python_bin}/lit --succinct --verbose
    --param build=${PROJECT_BINARY_DIR} --param llvm_bin=${LLVM_TOOLS_BINARY_DIR}
    ${CMAKE_CURRENT_SOURCE_DIR})

# The settings of this build that Install/examples.test builds the examples with.
file(CONFIGURE OUTPUT Examples.cmake CONTENT [[
set(CMAKE_C_COMPILER "${CMAKE_C_COMPILER}" CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER "${CMAKE_CXX_COMPILER}" CACHE FILEPATH "")
set(CMAKE_EXE_LINKER_FLAGS "-fuse-ld=lld -Wl,--gc-sections" CACHE STRING "")
set(MLIR_DIR "${MLIR_DIR}" CACHE PATH "")
set(TRT_CUDA_INCLUDE_DIR "${TRT_CUDA_INCLUDE_DIR}" CACHE PATH "")
]])

add_subdirectory(unit)
add_subdirectory(fuzz)
