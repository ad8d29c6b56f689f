cmake_path(GET Python_EXECUTABLE PARENT_PATH python_bin)
add_test(NAME lit
  COMMAND ${python_bin}/lit --succinct --verbose
    --param build=${PROJECT_BINARY_DIR} --param llvm_bin=${LLVM_TOOLS_BINARY_DIR}
    ${CMAKE_CURRENT_SOURCE_DIR})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/unit/CMakeLists.txt)
  add_subdirectory(unit)
endif()
