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

struct Costs {
#define TRT_COST(name, value) double name = (value);
#include "Costs.def"
};

/// Each has the schedules that fit the target.
Ranking rankWgmmaSchedules(kernel::GemmOp op, const Costs &costs);
Ranking rankWgmmaSchedules(kernel::AttentionOp op, const Costs &costs);
Ranking rankMmaSyncSchedules(kernel::GemmOp op, const Costs &costs);
Ranking rankMmaSyncSchedules(kernel::AttentionOp op, const Costs &costs);
Ranking rankSkinnySchedules(kernel::SkinnyGemmOp op, const Costs &costs);

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// What an attention's cost follows from. Heads are counted over the batch.
struct AttentionSizes {
  int64_t heads, queries, keys, depth, channels;

  static AttentionSizes of(kernel::AttentionOp op) {
    Dims sizes = getDims(op);
    ArrayRef<Dim> keys = op.getKeyView().getSizes().getDims();
    int64_t queries = estimate(sizes[1], op), seen = estimate(keys[2], op);
    // Spans are most often causal, which hides half of a square from its
    // queries.
    if (op.getSpans())
      seen -= std::max<int64_t>(std::min(queries, seen) / 2 - 128, 0);
    return {estimate(sizes[0] * sizes[2], op), queries, seen,
            keys[3].getConstantTerm(), sizes[3].getConstantTerm()};
  }
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
