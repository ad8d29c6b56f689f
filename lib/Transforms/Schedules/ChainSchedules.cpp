//===- ChainSchedules.cpp - The cost model of two chained GEMMs -----------===//

#include "CostModels.h"
#include "trt/Dialect/Kernel/Hopper.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
namespace {

/// A warpgroup does one thing after the other, so more of them on an SM hide
/// more of its waits. Those of one block also share the weights.
class ChainModel : public CostModelOf<kernel::WgmmaAttr> {
public:
  ChainModel(kernel::GemmOp op, const Costs &costs)
      : op(op), next(kernel::findChainedGemm(op)), costs(costs),
        rows(estimate(op.getRows(), op)),
        steps(op.getSteps().getConstantTerm()),
        n(kernel::getChainedColumns(op)), width(kernel::getWholeColumns(next)),
        panel(n * kernel::getElementBytes(next.getLhsType())) {}

  Ranking rank() override {
    Ranking ranking;
    for (auto [groups, resident] :
         {std::pair(1, 1), {1, 2}, {1, 3}, {2, 1}, {2, 2}, {3, 1}})
      for (int64_t unroll : {1, 2, 3}) {
        int64_t m = 64 * groups;
        int64_t memory = kernel::getTileMemory(op, resident) -
                         (m + kernel::getChainedStages(next) * width) * panel;
        int64_t stages =
            std::min<int64_t>(memory / ((m + n) * op.getStepBytes() * unroll),
                              std::min<int64_t>(4 * steps / unroll, 8));
        auto s = kernel::WgmmaAttr::get(
            op.getContext(), m, n, stages, groups, 1, resident, 1, 1, unroll,
            /*stationary=*/false, /*store_stages=*/1, /*halo=*/false);
        constexpr int64_t kLeastSpare = 24;
        if (steps % unroll == 0 && stages >= 2 &&
            hopper::getSpareRegisters(op, s) >= kLeastSpare)
          ranking.emplace(getCycles(s), s);
      }
    return ranking;
  }

private:
  double getCycles(kernel::WgmmaAttr s) override {
    int64_t tiles = divideUp(divideUp(rows, s.getM()),
                             kernel::getTarget(op).multiprocessors),
            together = std::min(tiles, s.getResident());
    auto depth = static_cast<double>(steps * op.getStepBytes());
    double multiply = (depth * n + panel * width) / 64;
    double copy = ((s.getM() + n) * depth + panel * width) / costs.busyCopyRate;
    double work = s.getGroups() * (multiply + 64 * n * costs.storeWork);
    double wait =
        costs.chainLatency + multiply +
        divideUp(steps, s.getUnroll()) * costs.roundOverhead +
        (s.getStages() * s.getUnroll() < 2 * steps ? costs.shortestRound : 0);
    return divideUp(op.getColumns().getConstantTerm(), n) *
           (divideUp(tiles, together) * wait + tiles * std::max(work, copy));
  }

  kernel::GemmOp op, next;
  const Costs &costs;
  /// The first GEMM's tile has `n` columns, of `panel` bytes, and the second's
  /// has `width`.
  int64_t rows, steps, n, width, panel;
};

} // namespace

CostModelPtr makeChainModel(kernel::GemmOp first, const Costs &costs) {
  return std::make_unique<ChainModel>(first, costs);
}

} // namespace mlir::trt
