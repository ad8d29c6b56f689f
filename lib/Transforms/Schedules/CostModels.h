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

/// The time of a fusion's schedules, at the sizes that `estimate` gives when
/// the model is made.
class CostModel {
public:
  virtual ~CostModel() = default;
  /// The schedules that fit the target and suit these sizes.
  virtual Ranking rank() = 0;
  /// Also of a schedule that was chosen for other sizes. It is infinite for one
  /// of another kind.
  virtual double getCyclesOf(Attribute schedule) = 0;
};

/// A model of one kind of schedule.
template <typename Schedule>
class CostModelOf : public CostModel {
public:
  double getCyclesOf(Attribute schedule) final {
    auto own = dyn_cast<Schedule>(schedule);
    return own ? getCycles(own) : HUGE_VAL;
  }

protected:
  virtual double getCycles(Schedule schedule) = 0;
};

using CostModelPtr = std::unique_ptr<CostModel>;
CostModelPtr makeWgmmaModel(kernel::GemmOp op, const Costs &costs);
CostModelPtr makeWgmmaModel(kernel::AttentionOp op, const Costs &costs);
CostModelPtr makeMmaSyncModel(kernel::GemmOp op, const Costs &costs);
CostModelPtr makeMmaSyncModel(kernel::AttentionOp op, const Costs &costs);
CostModelPtr makeChainModel(kernel::GemmOp first, const Costs &costs);
CostModelPtr makeSkinnyModel(Operation *op, const Costs &costs);

/// For a map whose input runs across its result; null for any other.
Attribute chooseTransposeSchedule(kernel::FusionOp fusion);

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// What an attention's cost follows from. Heads are counted over the batch, and
/// once for each tile of their channels.
struct AttentionSizes {
  int64_t heads, queries, keys, depth, channels;
  bool hasSpans;
  /// How many heads share their keys.
  int64_t sharing;

  static AttentionSizes of(kernel::AttentionOp op) {
    Dims sizes = getDims(op);
    ArrayRef<Dim> keys = op.getKeyView().getSizes().getDims();
    int64_t channels = op.getTileChannels();
    return {estimate(sizes[0] * sizes[2] * ceilDiv(sizes[3], channels), op),
            estimate(sizes[1], op),
            estimate(keys[2], op),
            keys[3].getConstantTerm(),
            channels,
            op.getSpans() != nullptr,
            op.countSharingHeads()};
  }

  /// How many heads are to fill the rows that few queries leave empty, so that
  /// their keys are read once.
  int64_t choosePackedHeads() const {
    int64_t packed = queries < 64 ? 16 : 1;
    while (sharing % packed != 0)
      --packed;
    return packed;
  }

  /// Of `rows` rows, with `packed` heads for each query.
  int64_t countTiles(int64_t rows, int64_t packed) const {
    return heads / packed *
           divideUp(queries * static_cast<int64_t>(llvm::PowerOf2Ceil(packed)),
                    rows);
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
