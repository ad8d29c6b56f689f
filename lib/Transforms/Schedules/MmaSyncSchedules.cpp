//===- MmaSyncSchedules.cpp - The cost model of mma.sync ------------------===//
//
// Times are in cycles of one multiprocessor, and need only order candidates.
// Each chip has its own SMs and shared memory, but the rates are an H100's.
//
//===----------------------------------------------------------------------===//

#include "CostModels.h"
#include "trt/Dialect/Kernel/Ampere.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
namespace {

/// The time of `blocks` blocks, each of which takes `alone` by itself and keeps
/// the busiest unit of its multiprocessor for `busy` of that.
double getGridCycles(Operation *op, int64_t blocks, int64_t resident,
                     double busy, double alone) {
  auto getRound = [&](int64_t count) {
    return count == 0 ? 0 : std::hypot(count * busy, alone - busy);
  };
  int64_t each = divideUp(blocks, kernel::getTarget(op).multiprocessors);
  int64_t rounds = each / resident;
  return rounds * getRound(resident) + getRound(each % resident);
}

/// A GEMM at the sizes that it is optimized for.
class GemmModel : public CostModelOf<kernel::MmaSyncAttr> {
public:
  GemmModel(kernel::GemmOp op, const Costs &costs)
      : op(op), costs(costs), copy(kernel::getTarget(op).copy),
        rows(estimate(op.getRows(), op)),
        columns(estimate(op.getColumns(), op)),
        batch(estimate(product(op.getBatch()), op)),
        length(op.getRhsView().getSizes().getDims().back()),
        element(kernel::getElementBytes(op.getLhsType())) {}

  Ranking rank() override {
    struct Shape {
      int64_t m, n, warpM, warpN;
    };
    static constexpr Shape shapes[] = {
        {128, 128, 64, 64}, {128, 256, 64, 64}, {256, 128, 64, 64},
        {256, 64, 64, 64},  {128, 96, 32, 96},  {96, 128, 48, 64},
        {128, 128, 32, 64}, {128, 64, 32, 64},  {64, 128, 32, 64},
        {128, 32, 32, 32},  {64, 64, 32, 32},   {64, 32, 16, 32},
        {32, 64, 16, 32},   {32, 32, 16, 32},   {16, 64, 16, 32},
        {64, 64, 16, 64},   {32, 64, 16, 64}};
    Ranking ranking;
    auto depth = static_cast<int64_t>(op.getDepth());
    for (auto [m, n, warpM, warpN] : shapes)
      for (int64_t k = depth; k == depth || k * element == 64; k /= 2) {
        if ((m > 32 && m / 2 >= rows) || (n > 32 && n / 2 >= columns) ||
            warpN % kernel::getChunkColumns(op.getRun()) != 0)
          continue;
        // Of the ways to share a multiprocessor, only the best is worth timing.
        Ranking variants;
        for (int64_t resident : {1, 2, 3, 4, 6}) {
          auto schedule = kernel::MmaSyncAttr::get(
              op.getContext(), m, n, k, warpM, warpN,
              countStages((m + n) * k * element, k, resident), resident);
          if (schedule.getStages() > 0 &&
              ampere::getSpareRegisters(op, schedule) >= 0)
            variants.emplace(getCycles(schedule), schedule);
        }
        if (!variants.empty())
          ranking.insert(*variants.begin());
      }
    return ranking;
  }

private:
  /// The length of the ring, or 0 if too short a one fits.
  int64_t countStages(int64_t stageBytes, int64_t k, int64_t resident) const {
    Dim steps = ceilDiv(length, k);
    int64_t most = steps == 1 ? 1 : std::max<int64_t>(steps.getRange().max, 2);
    // Copies through registers can run only one step ahead.
    if (copy == kernel::TileCopy::Registers)
      most = std::min<int64_t>(most, 2);
    int64_t stages = std::min({kernel::getTileMemory(op, resident) / stageBytes,
                               most, resident > 1 ? int64_t{5} : 8});
    return stages >= 3 || stages == most ? stages : 0;
  }

  double getCycles(kernel::MmaSyncAttr s) override {
    auto m = static_cast<double>(s.getM()), n = static_cast<double>(s.getN());
    auto warps = static_cast<double>(ampere::countWarps(s));
    auto rowBytes = static_cast<double>(s.getK() * element);
    int64_t steps = estimate(ceilDiv(length, s.getK()), op);
    double multiply = m * n / 128 * rowBytes / 32 * costs.mmaSync / 4;
    double shared =
        (warps * (s.getWarpM() + s.getWarpN()) + m + n) * rowBytes / 128;
    double copying =
        (m + n) * (copy == kernel::TileCopy::TMA
                       ? std::max(rowBytes / costs.copyRate, costs.im2colRow)
                       : (rowBytes + 16) / costs.cpAsyncRate);
    double step =
        std::max({multiply, shared, copying}) + costs.sharedContention * shared;
    double stepAlone =
        std::max(step * std::max(4 / warps, 1.0) + costs.barrierWait,
                 costs.copyLatency / s.getStages());
    double epilogue = m * n * costs.syncEpilogue;
    return getGridCycles(
        op, batch * divideUp(rows, s.getM()) * divideUp(columns, s.getN()),
        s.getResident(), steps * step + epilogue,
        steps * stepAlone + 2 * costs.copyLatency + 2 * epilogue);
  }

  kernel::GemmOp op;
  const Costs &costs;
  kernel::TileCopy copy;
  int64_t rows, columns, batch;
  Dim length;
  int64_t element;
};

class AttentionModel : public CostModelOf<kernel::FlashSyncAttr>,
                       AttentionSizes {
public:
  AttentionModel(kernel::AttentionOp op, const Costs &costs)
      : AttentionSizes(of(op)), op(op), costs(costs) {
    depth = divideUp(depth, 16) * 16;
    channels = divideUp(channels, 16) * 16;
  }

  Ranking rank() override {
    Ranking ranking;
    for (auto [warps, rows] : {std::pair(4, 32), {8, 16}, {4, 16}, {2, 16}})
      for (int64_t tile : {128, 64, 32, 16})
        // The least is for heads so wide that nothing else fits.
        if (tile > 16 || (warps == 2 && ranking.empty()))
          if (kernel::FlashSyncAttr schedule = fit(warps, rows, tile))
            ranking.emplace(getCycles(schedule), schedule);
    return ranking;
  }

private:
  /// With as many blocks on an SM as fit, if any does.
  kernel::FlashSyncAttr fit(int64_t warps, int64_t rows, int64_t tile) {
    int64_t queryBytes = 2 * warps * rows * depth,
            stageBytes = 2 * tile * (depth + channels);
    int64_t registers = rows / 16 * (tile + channels) / 2 + tile / 2 + 56;
    for (int64_t resident = 4; resident > 0; --resident) {
      int64_t stages = std::min<int64_t>(
          (kernel::getTileMemory(op, resident) - queryBytes) / stageBytes,
          kernel::getTarget(op).copy == kernel::TileCopy::Registers ? 2 : 3);
      if (stages >= 2 && registers <= ampere::getRegisters(warps, resident))
        return kernel::FlashSyncAttr::get(op.getContext(), warps, rows, tile,
                                          stages, resident,
                                          choosePackedHeads());
    }
    return nullptr;
  }

  double getCycles(kernel::FlashSyncAttr s) override {
    int64_t rows = s.getWarps() * s.getQueries(), tile = s.getKeys(),
            blocks = s.getQueries() / 16;
    auto terms = static_cast<double>(rows * tile * (depth + channels));
    double softmax =
        rows * (tile * costs.syncSoftmaxKey + channels + costs.syncSoftmaxRow) /
        128;
    double step = terms / 8192 * costs.mmaSync * (1 + 0.5 / blocks) + softmax;
    double alone =
        step * std::max<int64_t>(4 / s.getWarps(), 1) + costs.syncStepWait;
    int64_t steps = divideUp(countVisibleKeys(rows), tile);
    return getGridCycles(op, countTiles(rows, s.getHeads()), s.getResident(),
                         steps * step, steps * alone + 2 * costs.copyLatency);
  }

  kernel::AttentionOp op;
  const Costs &costs;
};

} // namespace

CostModelPtr makeMmaSyncModel(kernel::GemmOp op, const Costs &costs) {
  return std::make_unique<GemmModel>(op, costs);
}

CostModelPtr makeMmaSyncModel(kernel::AttentionOp op, const Costs &costs) {
  return std::make_unique<AttentionModel>(op, costs);
}

} // namespace mlir::trt
