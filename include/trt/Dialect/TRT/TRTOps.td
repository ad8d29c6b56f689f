//===- TRTOps.td - All ops of the trt dialect --------------*- tablegen -*-===//

#ifndef TRT_OPS
#define TRT_OPS

include "trt/Dialect/TRT/ShapeOps.td"
include "trt/Dialect/TRT/ControlFlowOps.td"
include "trt/Dialect/TRT/PointwiseOps.td"
include "trt/Dialect/TRT/QuantizationOps.td"
include "trt/Dialect/TRT/SamplingOps.td"
include "trt/Dialect/TRT/ViewOps.td"
include "trt/Dialect/TRT/IndexOps.td"
include "trt/Dialect/TRT/ReductionOps.td"
include "trt/Dialect/TRT/SortingOps.td"
include "trt/Dialect/TRT/ContractionOps.td"

#endif // TRT_OPS
