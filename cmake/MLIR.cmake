# Finds MLIR and defines trt_add_library for the code that is built on it.

find_package(MLIR 22.1 REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

include(${CMAKE_CURRENT_LIST_DIR}/StaticLLVM.cmake)

# Upstream's headers take half a minute to parse, so all libraries share one
# precompiled copy.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Upstream.cpp CONTENT "")
add_library(TRTUpstream OBJECT ${PROJECT_BINARY_DIR}/Upstream.cpp)
target_precompile_headers(TRTUpstream PRIVATE <Upstream.h>)
target_include_directories(TRTUpstream PRIVATE cmake)

add_custom_target(TRTGeneratedHeaders)

# trt_tablegen(<file.td> <output> <flags> [<output> <flags>]...)
function(trt_tablegen definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${output} ${flags})
  endwhile()
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${definitions})
  string(MAKE_C_IDENTIFIER ${name} name)
  add_custom_target(${name} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(TRTGeneratedHeaders ${name})
endfunction()

# trt_add_library(<name> <sources>... [LINK <libraries>...])
function(trt_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  target_precompile_headers(${name} REUSE_FROM TRTUpstream)
  add_dependencies(${name} TRTGeneratedHeaders)
  set_property(GLOBAL APPEND PROPERTY TRT_STATIC_LIBRARIES ${name})
endfunction()
