//===- NvOnnxConfig.h - Part of NvOnnxParser.h ------------------*- C++ -*-===//

#include "NvOnnxParser.h"
