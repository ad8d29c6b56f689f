//===- TensorCoreSchedules.h - The cost model of tensor cores ---*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_TENSORCORESCHEDULES_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_TENSORCORESCHEDULES_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// Each lists the schedules that fit the chip, fastest first by its estimate.
SmallVector<Attribute> rankSchedules(kernel::ProductOp op);
SmallVector<Attribute> rankSchedules(kernel::AttentionOp op);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_TENSORCORESCHEDULES_H
