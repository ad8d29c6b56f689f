# What the tools share. Each adds its own folder of tools/ to this library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
trt_add_library(TRTTools ${sources} LINK TRTCompiler MLIRLspServerLib LLVMSupportLSP MLIROptLib)
target_include_directories(TRTTools PRIVATE ${PROJECT_SOURCE_DIR}/lib)
set_source_files_properties(Common/Process.cpp PROPERTIES
  COMPILE_DEFINITIONS TRT_VERSION="${PROJECT_VERSION}")
