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
Ranking rankSkinnySchedules(Operation *op, const Costs &costs);

/// For a map whose input runs across its result; null for any other.
Attribute chooseTransposeSchedule(kernel::FusionOp fusion);

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// What an attention's cost follows from. Heads are counted over the batch.
struct AttentionSizes {
  int64_t heads, queries, keys, depth, channels;
  bool hasSpans;

  static AttentionSizes of(kernel::AttentionOp op) {
    Dims sizes = getDims(op);
    ArrayRef<Dim> keys = op.getKeyView().getSizes().getDims();
    return {estimate(sizes[0] * sizes[2], op),
            estimate(sizes[1], op),
            estimate(keys[2], op),
            keys[3].getConstantTerm(),
            sizes[3].getConstantTerm(),
            op.getSpans() != nullptr};
  }

  /// Of an average tile of `rows` queries. Spans are most often causal, which
  /// hides half of a square.
  int64_t countVisibleKeys(int64_t rows) const {
    return keys -
           (hasSpans ? std::max<int64_t>(std::min(queries, keys) - rows, 0) / 2
                     : 0);
  }
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_COSTMODELS_H
