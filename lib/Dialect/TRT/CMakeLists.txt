trt_add_library(TRTDialect
  Attributes.cpp
  Checks.cpp
  Constants.cpp
  ContractionOps.cpp
  ControlFlowOps.cpp
  Dialect.cpp
  IndexOps.cpp
  PointwiseOps.cpp
  QuantizationOps.cpp
  ReductionOps.cpp
  SamplingOps.cpp
  ShapeOps.cpp
  Shapes.cpp
  SortingOps.cpp
  TensorNames.cpp
  ViewOps.cpp
  LINK TRTSupport MLIRIR MLIRInferTypeOpInterface MLIRSideEffectInterfaces)
