trt_add_library(TRTConversion
  LowerMath.cpp
  LowerTiles.cpp
  Scalar.cpp
  Schedules/ApplySchedule.cpp
  Schedules/Attention.cpp
  Schedules/Emitter.cpp
  Schedules/Epilogue.cpp
  Schedules/Map.cpp
  Schedules/Merge.cpp
  Schedules/Reduction.cpp
  Schedules/Scan.cpp
  Schedules/Softmax.cpp
  Schedules/Suppress.cpp
  Schedules/ThreadBuilder.cpp
  Schedules/Tiles.cpp
  Schedules/Wgmma.cpp
  ToLinalg/ConvertToLinalg.cpp
  ToLinalg/Element.cpp
  ToLinalg/IndexMaps.cpp
  ToLinalg/Pointwise.cpp
  ToLinalg/Roots.cpp
  ToPlan/ConvertToPlan.cpp
  ToPlan/KernelOutliner.cpp
  ToPlan/LoopMemory.cpp
  LINK TRTKernelDialect TRTPlanDialect MLIRFuncDialect MLIRLinalgDialect
       MLIRLLVMDialect MLIRMathDialect MLIRNVVMDialect MLIRPass MLIRSCFDialect)
