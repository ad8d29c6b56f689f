trt_add_library(TRTTools
  BuildFlags.cpp
  Exec.cpp
  HostTensor.cpp
  NumPyFile.cpp
  Opt.cpp
  PrecisionFlags.cpp
  Profile.cpp
  Session.cpp
  Tool.cpp
  Translate.cpp
  LINK TRTCompiler MLIROptLib)
