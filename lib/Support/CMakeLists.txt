trt_add_library(TRTSupport Dim.cpp DimFunctions.cpp LINK MLIRSupport)
