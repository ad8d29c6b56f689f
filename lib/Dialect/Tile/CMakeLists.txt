trt_add_library(TRTTileDialect TileBuilder.cpp TileOps.cpp TileTypes.cpp Verifiers.cpp
  LINK TRTKernelDialect MLIRArithDialect MLIRFuncDialect MLIRSCFDialect)
