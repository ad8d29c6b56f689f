trt_add_library(TRTTarget
  DiskCache.cpp
  Kernels.cpp
  PlanWriter.cpp
  PluginWriter.cpp
  ProgramWriter.cpp
  Toolkit.cpp
  LINK TRTKernelDialect TRTPlanDialect MLIRBuiltinToLLVMIRTranslation
       MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation trt::runtime
       ${TRT_LLVM_LIBRARIES})
