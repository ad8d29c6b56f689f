//===- CostModels.h - Ranking the schedules for tensor cores ----*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H

#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Transforms/Schedules.h"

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

/// What an attention's cost follows from. Heads are counted over the batch.
struct AttentionSizes {
  int64_t heads, queries, keys, depth, channels;

  static AttentionSizes of(kernel::AttentionOp op) {
    Dims sizes = getDims(op);
    ArrayRef<Dim> keys = op.getKeyView().getSizes().getDims();
    return {estimate(sizes[0] * sizes[2], op), estimate(sizes[1], op),
            estimate(keys[2], op), keys[3].getConstantTerm(),
            sizes[3].getConstantTerm()};
  }
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
