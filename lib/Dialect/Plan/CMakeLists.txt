trt_add_library(TRTPlanDialect PlanOps.cpp LINK TRTDialect)
