# The precompiled header puts MLIR's debugging helpers into every object.
trt_add_library(TRTSupport Dim.cpp DimFunctions.cpp Files.cpp LINK MLIRIR)
