//===- NvInferRuntimePlugin.h - Part of NvInferRuntime.h --------*- C++ -*-===//

#include "NvInferRuntime.h"
