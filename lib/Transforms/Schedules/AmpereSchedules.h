//===- AmpereSchedules.h - The cost model of mma.sync -----------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_AMPERESCHEDULES_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_AMPERESCHEDULES_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// Each lists schedules that fit every chip from sm_80 on, fastest first by its
/// estimate.
SmallVector<Attribute> rankAmpereSchedules(kernel::ProductOp op);
SmallVector<Attribute> rankAmpereSchedules(kernel::AttentionOp op);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_AMPERESCHEDULES_H
