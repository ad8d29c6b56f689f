trt_add_library(TRTKernelDialect
  KernelOps.cpp Places.cpp Properties.cpp Recurrence.cpp
  Chains.cpp Skinny.cpp Targets.cpp
  Verifiers.cpp
  LINK TRTDialect MLIRControlFlowInterfaces MLIRFuncDialect)
