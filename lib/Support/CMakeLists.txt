# The precompiled header puts MLIR's debugging helpers into every object.
trt_add_library(TRTSupport Diagnostics.cpp Dim.cpp DimFunctions.cpp Files.cpp
  LINK MLIRIR)
