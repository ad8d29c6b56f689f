# find_package(trt) defines trt::runtime and trt::compiler.
#
# find_package(trt COMPONENTS mlir) also finds MLIR, and defines the static
# libraries that trt::compiler is made of, such as trt::TRTDialect, and trt::mlir
# for all of them. A program links either those or trt::compiler.

include(${CMAKE_CURRENT_LIST_DIR}/trtTargets.cmake)

foreach(trt_component IN LISTS trt_FIND_COMPONENTS)
  if(trt_component STREQUAL "mlir" AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/trtMLIRTargets.cmake)
    include(CMakeFindDependencyMacro)
    find_dependency(Protobuf)
    find_dependency(MLIR 22.1 CONFIG HINTS /usr/lib/llvm-22)
    include(${CMAKE_CURRENT_LIST_DIR}/StaticLLVM.cmake)
    include(${CMAKE_CURRENT_LIST_DIR}/trtMLIRTargets.cmake)
    target_include_directories(trt::TRTSupport INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
    set(trt_mlir_FOUND TRUE)
  elseif(trt_FIND_REQUIRED_${trt_component})
    set(trt_FOUND FALSE)
    set(trt_NOT_FOUND_MESSAGE "This installation has no component '${trt_component}'. \
The only component is 'mlir', which `cmake --install` provides and the wheel does not.")
  endif()
endforeach()
