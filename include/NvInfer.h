//===- NvInfer.h - trt::compiler as nvinfer1 --------------------*- C++ -*-===//

#ifndef TRT_NVINFER_H
#define TRT_NVINFER_H

#include "NvInferRuntime.h"
#include "trt/Builder.h"
#include "trt/Calibrator.h"

namespace nvinfer1 {
/// TensorRT 8's names.
using ResizeMode = InterpolationMode;
using SliceMode = SampleMode;
} // namespace nvinfer1

#endif // TRT_NVINFER_H
