//===- NvInferPlugin.h - TensorRT's library of plugins ----------*- C++ -*-===//

#ifndef TRT_NVINFERPLUGIN_H
#define TRT_NVINFERPLUGIN_H

#include "NvInfer.h"

/// Programs call this whether or not they need NVIDIA's plugins. trt has none
/// of those, so a model that does need one fails to parse.
inline bool initLibNvInferPlugins(void * /*logger*/,
                                  const char * /*libNamespace*/) {
  return true;
}

#endif // TRT_NVINFERPLUGIN_H
