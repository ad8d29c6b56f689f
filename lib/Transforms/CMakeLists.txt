trt_add_library(TRTTransforms
  ChooseSchedules.cpp
  FormFusions.cpp
  FusionGroups.cpp
  InsertAsserts.cpp
  MergeSiblings.cpp
  NarrowPrecision.cpp
  PrepareContractions.cpp
  PropagateLayout.cpp
  RaiseAttention.cpp
  SetTarget.cpp
  SplitWeights.cpp
  StridedView.cpp
  TensorBuilder.cpp
  TensorCoreProducts.cpp
  TensorCoreSchedules.cpp
  LINK TRTKernelDialect MLIRFuncDialect MLIRPass MLIRTransforms)
