//===- AttentionSchedules.cpp - The cost model of wgmma attention ---------===//
//
// Times are in cycles of one multiprocessor. They need only order candidates.
//
//===----------------------------------------------------------------------===//

#include "CostModels.h"
#include "trt/Dialect/Kernel/Hopper.h"

namespace mlir::trt {
namespace {

class AttentionModel : public CostModelOf<kernel::FlashAttr>, AttentionSizes {
public:
  AttentionModel(kernel::AttentionOp op, const Costs &costs)
      : AttentionSizes(of(op)), op(op), costs(costs),
        multiprocessors(kernel::getTarget(op).multiprocessors) {}

  Ranking rank() override {
    struct Shape {
      int64_t groups, resident, split;
    };
    static constexpr Shape shapes[] = {
        {4, 1, 1}, {3, 1, 1}, {2, 1, 1}, {1, 1, 1}, {1, 2, 1}, {1, 3, 1},
        {1, 1, 2}, {1, 1, 4}, {1, 1, 8}, {1, 2, 2}, {1, 2, 4}, {1, 2, 8}};
    Ranking ranking;
    for (auto [groups, resident, split] : shapes)
      for (int64_t tile = 32; tile <= 208; tile += 16) {
        auto get = [&](int64_t stages) {
          return kernel::FlashAttr::get(op.getContext(), groups, tile, stages,
                                        resident, split, choosePackedHeads());
        };
        if (int64_t stages = countStages(get(1)); stages > 0)
          ranking.emplace(getCycles(get(stages)), get(stages));
      }
    return ranking;
  }

private:
  bool hasDenseBias(kernel::FlashAttr s) {
    return op.getBias() && !op.getSpans() &&
           (getDims(op.getBias())[2] != 1 ||
            (s.getHeads() > 1 && getDims(op.getBias())[1] != 1));
  }

  /// Scores, weights and the output. Beside them, a bias takes some, and so do
  /// the descriptors of a wide head. Where blocks also merge their states, the
  /// branch for irregular masks no longer fits in what is left.
  int64_t countRegisters(kernel::FlashAttr s) {
    int64_t bias = hasDenseBias(s) ? 20 : op.getBias() ? 4 : 0;
    if (op.getSpans() && s.getSplit() > 1)
      bias += s.getKeys() / 2;
    return s.getKeys() * 3 / 4 + channels / 2 + 28 + bias +
           (depth > 96 ? 24 : 0);
  }

  int64_t countBlocks(kernel::FlashAttr s) {
    return s.getSplit() *
           countTiles(s.getSplit() > 1 ? 16 : 64 * s.getGroups(), s.getHeads());
  }

  /// The length of the rings, or 0 if the schedule does not fit or makes no
  /// sense.
  int64_t countStages(kernel::FlashAttr s) {
    int64_t split = s.getSplit();
    if (split > 1 &&
        (queries * s.getHeads() > 16 || keys < s.getKeys() * (split - 1) ||
         split > multiprocessors ||
         countBlocks(s) > multiprocessors * s.getResident()))
      return 0;
    if ((s.getKeys() > 32 && s.getKeys() - 16 >= keys) ||
        countRegisters(s) >
            hopper::getConsumerRegisters(s.getGroups(), s.getResident()))
      return 0;
    int64_t partialBytes = (split - 1) * 32 * (2 * channels + 16);
    int64_t queryBytes =
        op.countQueryStages() * divideUp(depth, 64) * 128 * 64 * s.getGroups();
    int64_t stageBytes =
        (divideUp(depth, 64) + divideUp(channels, 64)) * 128 * s.getKeys();
    int64_t stages =
        std::min<int64_t>((kernel::getTileMemory(op, s.getResident()) -
                           queryBytes - partialBytes) /
                              stageBytes,
                          4);
    if (stages < 2)
      return 0;
    return split > 1 ? std::clamp<int64_t>(divideUp(keys, s.getKeys() * split),
                                           2, stages)
                     : stages;
  }

  /// Of one tile of queries, while an SM has `blocks` of them.
  double getTileCycles(kernel::FlashAttr s, int64_t blocks) {
    auto tile = static_cast<double>(s.getKeys()),
         groups = static_cast<double>(blocks * s.getGroups());
    auto getRowCycles = [&](int64_t width) {
      return divideUp(width, 64) * costs.panelRow +
             (width % 16 ? costs.misalignedRow : 0);
    };
    double busy =
        tile * std::max((depth + channels) / 32.0, costs.exponentialKey) +
        costs.turnOverhead;
    double alone = std::max(tile * costs.softmaxKey, costs.shortestStep) +
                   (hasDenseBias(s) ? costs.biasWait + 2 * tile : 0);
    double step = std::max(std::hypot(groups * busy, alone),
                           blocks * tile *
                               (getRowCycles(depth) + getRowCycles(channels)));
    if (countRegisters(s) > 216)
      step *= costs.crowdedRegisters;
    return countSteps(s) * step + costs.attentionStart +
           groups * channels * costs.attentionChannel;
  }

  double countSteps(kernel::FlashAttr s) {
    int64_t tile = s.getKeys() * s.getSplit();
    if (!op.getSpans())
      return divideUp(keys, tile);
    // The last tile of keys crosses the diagonal, and the mask takes its time.
    return std::min<double>(countVisibleKeys(64 * s.getGroups()) + tile / 2.0,
                            llvm::alignTo(keys, tile)) /
           tile;
  }

  double getCycles(kernel::FlashAttr s) override {
    int64_t tiles = countBlocks(s);
    // With spans, a block takes a late tile and an early one together.
    int64_t together =
        op.getSpans() && tiles > multiprocessors * s.getResident() ? 2 : 1;
    int64_t each = divideUp(divideUp(tiles, together), multiprocessors);
    int64_t rounds = each / s.getResident(), rest = each % s.getResident();
    double cycles = rounds * getTileCycles(s, s.getResident()) +
                    (rest ? getTileCycles(s, rest) : 0);
    // A single round ends with its latest tile.
    if (op.getSpans() && together == 1)
      cycles *=
          static_cast<double>(keys) / countVisibleKeys(64 * s.getGroups());
    return together * cycles + (countSteps(s) > 1 ? costs.attentionLoop : 0) +
           (s.getSplit() > 1 ? costs.attentionSplit +
                                   costs.attentionSplitBlock * s.getSplit()
                             : 0);
  }

  kernel::AttentionOp op;
  const Costs &costs;
  int64_t multiprocessors;
};

} // namespace

CostModelPtr makeWgmmaModel(kernel::AttentionOp op, const Costs &costs) {
  return std::make_unique<AttentionModel>(op, costs);
}

} // namespace mlir::trt
