//===- NvInferRuntime.h - trt::runtime as nvinfer1 --------------*- C++ -*-===//

#ifndef TRT_NVINFERRUNTIME_H
#define TRT_NVINFERRUNTIME_H

#include "NvInferVersion.h"
#include "trt/Plugin.h"
#include "trt/Refit.h"
#include "trt/Runtime.h"

// Programs count on TensorRT's headers to include this one.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#endif

#define TENSORRTAPI TRT_API
#define TRT_DEPRECATED [[deprecated]]
#define TRT_NOEXCEPT noexcept

// No alias, since plugins add to this namespace.
namespace nvinfer1 {
using namespace ::trt;
using Dims64 = Dims;
} // namespace nvinfer1

using ::trt::getPluginRegistry;

inline int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }

#endif // TRT_NVINFERRUNTIME_H
