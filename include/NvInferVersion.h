//===- NvInferVersion.h - The level of TensorRT's API -----------*- C++ -*-===//

#ifndef TRT_NVINFERVERSION_H
#define TRT_NVINFERVERSION_H

// Programs test these in #if.
// NOLINTBEGIN(*-macro-to-enum)
#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 16
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 0
// NOLINTEND(*-macro-to-enum)
#define NV_TENSORRT_VERSION_INT(major, minor, patch)                           \
  ((major) * 10000L + (minor) * 100L + (patch))
#define NV_TENSORRT_VERSION                                                    \
  NV_TENSORRT_VERSION_INT(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR,                \
                          NV_TENSORRT_PATCH)

#endif // TRT_NVINFERVERSION_H
