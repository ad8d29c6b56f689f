trt_add_library(TRTTarget
  DiskCache.cpp
  InstructionWriter.cpp
  Kernels.cpp
  LaunchWriter.cpp
  PlanWriter.cpp
  PluginWriter.cpp
  ProgramWriter.cpp
  Toolkit.cpp
  LINK TRTKernelDialect TRTPlanDialect MLIRBuiltinToLLVMIRTranslation
       MLIRGPUToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation trt::runtime
       ${TRT_LLVM_LIBRARIES})
