//===- CostModels.h - Ranking the schedules for tensor cores ----*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H

#include "trt/Dialect/Kernel/Kernel.h"

#include <map>

namespace mlir::trt {

/// Schedules by their estimated cycles, which need only order them. Equal ones
/// keep their order.
using Ranking = std::multimap<double, Attribute>;

/// Each has the schedules that fit the H100.
Ranking rankHopperSchedules(kernel::ProductOp op);
Ranking rankHopperSchedules(kernel::AttentionOp op);
/// Each has schedules that fit every chip from sm_80 on.
Ranking rankAmpereSchedules(kernel::ProductOp op);
Ranking rankAmpereSchedules(kernel::AttentionOp op);
Ranking rankThinSchedules(kernel::ThinProductOp op);

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
