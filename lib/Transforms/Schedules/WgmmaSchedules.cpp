//===- WgmmaSchedules.cpp - The cost model of wgmma GEMMs -----------------===//
//
// Times are in cycles of one multiprocessor. They need only order candidates.
//
//===----------------------------------------------------------------------===//

#include "../Precision/Scaling.h"
#include "CostModels.h"
#include "trt/Dialect/Kernel/Halo.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
namespace {

/// The instructions that `op` adds to an epilogue, for each element. The scales
/// that keep a tensor in the range of FP16 fold into the sums beside them.
double countInstructions(Operation *op, const Costs &costs) {
  if (op->getNumResults() == 1 &&
      (getRank(op->getResult(0)) == 0 || getDims(op->getResult(0)).back() == 1))
    return 0;
  if (auto activation = dyn_cast<ActivationOp>(op))
    return activation.getKind() == ActivationKind::relu ? 1
                                                        : costs.activationWork;
  if (auto binary = dyn_cast<ElementwiseOp>(op);
      binary && binary.getKind() == ElementwiseKind::mul &&
      getSplatValue(binary.getRhs()) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<CastOp>))
    return 0;
  if (op->hasAttr(kChannelScalesAttr) ||
      (isa<DequantizeOp>(op) &&
       getElementTypeOrSelf(op->getOperand(0)).isF16()))
    return 0;
  if (isa<QuantizeOp, DequantizeOp>(op))
    return costs.quantizeWork;
  return isa<ElementwiseOp, UnaryOp, SelectOp>(op) ? costs.pointwiseWork : 0;
}

/// A GEMM at the sizes that it is optimized for.
class GemmModel : public CostModelOf<kernel::WgmmaAttr> {
public:
  GemmModel(kernel::GemmOp op, const Costs &costs)
      : op(op), costs(costs), rows(estimate(op.getRows(), op)),
        columns(estimate(op.getColumns(), op)),
        batch(estimate(product(op.getBatch()), op)),
        steps(estimate(op.getSteps(), op)), rowBytes(op.getStepBytes()),
        multiprocessors(kernel::getTarget(op).multiprocessors),
        halo(kernel::Halo::of(op)) {
    for (Operation &other : *op->getBlock()) {
      epilogueWork += countInstructions(&other, costs);
      hasActivation |= countInstructions(&other, costs) >= costs.activationWork;
      if (other.hasAttr(kernel::kPartialAttr))
        partialRegisters += 16;
    }
    for (Value input : op->getBlock()->getArguments())
      if (input != op.getLhs() && input != op.getRhs() &&
          product(getDims(input)) == product(getDims(op.getResult(0))))
        residualBytes += kernel::getElementBytes(input.getType());
    for (Type type : kernel::getWholeResultTypes(op))
      resultBytes += kernel::getElementBytes(type);
    epilogueWork /= op.getNumResults();
    if (halo)
      haloRows = estimate(halo->getRows(), op);
  }

  Ranking rank() override {
    struct Shape {
      int64_t m, groups, pingPong, resident;
    };
    static constexpr Shape shapes[] = {
        {128, 2, 1, 1}, {256, 2, 1, 1}, {192, 3, 1, 1}, {128, 1, 2, 1},
        {64, 1, 2, 1},  {64, 1, 3, 1},  {128, 2, 1, 2}, {64, 1, 1, 2},
        {64, 1, 1, 1},  {64, 1, 1, 3},  {64, 1, 1, 4},  {32, 1, 1, 1},
        {32, 1, 1, 2}};
    struct Sharing {
      int64_t multicast = 1, split = 1;
      bool stationary = false;
    };
    static constexpr Sharing sharings[] = {
        {},           {.stationary = true}, {.multicast = 2}, {.split = 2},
        {.split = 3}, {.split = 4},         {.split = 6},     {.split = 8}};
    Ranking ranking;
    for (auto [m, groups, pingPong, resident] : shapes)
      for (int64_t n = 32; n <= 256; n += 32)
        for (auto [multicast, split, stationary] : sharings)
          for (bool hasHalo : {false, true}) {
            // Of the schedules that differ only in unrolling, the best stands
            // for all.
            Ranking variants;
            for (int64_t unroll : {1, 2, 3, 4, 5, 7}) {
              if (hasHalo ? !halo || unroll != halo->taps : unroll == 5)
                continue;
              auto get = [&](int64_t stages, int64_t storeStages) {
                return kernel::WgmmaAttr::get(
                    op.getContext(), m, n, stages, groups, pingPong, resident,
                    multicast, split, unroll, stationary, storeStages, hasHalo);
              };
              if (int64_t stages = countStages(get(1, 0)); stages > 0)
                variants.emplace(getSuitedCycles(get(stages, 0)),
                                 addStoreStages(get, stages));
            }
            if (!variants.empty())
              ranking.insert(*variants.begin());
          }
    return ranking;
  }

private:
  int64_t countTiles(kernel::WgmmaAttr s) const {
    return batch *
           divideUp(s.getHalo() ? haloRows : rows,
                    s.getM() * s.getMulticast()) *
           s.getMulticast() * divideUp(columns, s.getN());
  }

  /// Of the left operand, for each step.
  double countCopiedRows(kernel::WgmmaAttr s) {
    return s.getHalo() ? static_cast<double>(s.getM() + kernel::Halo::kRows) /
                             s.getUnroll()
                       : kernel::countLoadedRows(op, s.getM(), op.getDepth());
  }

  /// Of a thread, with one block's partial sums.
  int64_t countAccumulators(kernel::WgmmaAttr s) {
    return (s.getRows() / s.getGroups() / 64 + op.getPromoted()) * s.getN() / 2;
  }

  /// Whether each block has several tiles, and all with the same weights.
  bool repeatsWeights(kernel::WgmmaAttr s) {
    auto fusion = cast<kernel::FusionOp>(op->getParentOp());
    int64_t slots = multiprocessors * s.getResident();
    return kernel::isInvariant(fusion.getOperand(
               cast<BlockArgument>(op.getRhs()).getArgNumber())) &&
           !op.isRhsTransposed() && !op.getIndices() &&
           product(op.getBatch()) == 1 && op.getColumns().isConstant() &&
           op.getSteps().isConstant() &&
           slots % divideUp(columns, s.getN()) == 0 && countTiles(s) > slots;
  }

  /// Partial sums leave no room for ping-pong groups to hide an activation, so
  /// it is worth sharing among more warps, however few registers they then
  /// have.
  bool needsThirdGroup(kernel::WgmmaAttr s) {
    return op.getPromoted() && s.getGroups() > 2 && hasActivation;
  }

  /// Such a sum streams its operands for long enough to fill L2's bandwidth.
  bool isLongSum() const { return steps >= 96; }

  /// Whether it has too few results to give each SM a large tile.
  bool isSmall() const {
    return rows > 32 && batch * rows * columns <= multiprocessors * 128 * 128;
  }

  /// They pay where weights take long to stream. If there never are more rows,
  /// a whole tile copies no more either.
  bool suitsHalfTiles() {
    return !op.getTapsAttr() && rows <= 32 &&
           op.getRows().getRange().max > 32 && steps * rowBytes >= 2048;
  }

  /// A cluster lies in one GPC, whose last SMs it may leave unused.
  int64_t countUsable(kernel::WgmmaAttr s) const {
    return s.getSplit() > 2 ? multiprocessors * 10 / 11 : multiprocessors;
  }

  /// Whether all blocks that split K run at once. Two that fit on an SM are
  /// put there, which leaves room for the next kernel but slows a long sum
  /// down.
  bool fitsOneWave(kernel::WgmmaAttr s) const {
    int64_t blocks = countTiles(s) * s.getSplit();
    if (isLongSum() && blocks <= multiprocessors)
      return s.getResident() == 1 && blocks <= countUsable(s);
    return s.getResident() == 2 && blocks <= 2 * multiprocessors;
  }

  /// The length of the ring, or 0 if the schedule does not fit or makes no
  /// sense.
  int64_t countStages(kernel::WgmmaAttr s) {
    if (s.getM() < 64 && !suitsHalfTiles() &&
        (!isSmall() || countTiles(s) * s.getSplit() > multiprocessors))
      return 0;
    int64_t m = s.getRows(), n = s.getN(), split = s.getSplit();
    int64_t registers = hopper::getConsumerRegisters(
        s.getGroups() * s.getPingPong(), s.getResident());
    int64_t granule = op.isRhsTransposed()
                          ? 64 * s.getMulticast()
                          : kernel::getChunkColumns(op.getRun()) *
                                (op.getInOrder() ? s.getMulticast() : 1);
    int64_t tiles = countTiles(s);
    if (countAccumulators(s) + partialRegisters +
                (needsThirdGroup(s) ? 32
                 : op.getPromoted() ? 40
                                    : 48) >
            registers ||
        n % granule != 0 || (n > granule && n - granule >= columns) ||
        (m > 64 && m - 64 >= rows))
      return 0;
    // One instruction must fit in the registers that a kernel starts with.
    if (s.getGroups() * s.getPingPong() > 2 && n > 192)
      return 0;
    if (s.getMulticast() > 1 && (s.getResident() > 1 || rows <= m || steps < 4))
      return 0;
    // The blocks share a tile in pieces of 8 rows and one chunk of columns.
    if (split > 1 &&
        (steps < 2 * split || s.getPingPong() > 1 ||
         (split % 3 == 0 && !isSmall()) ||
         m / 8 * (n / kernel::getChunkColumns(op.getRun())) % split != 0 ||
         !(fitsOneWave(s) || (isSmall() && s.getResident() == 1 &&
                              tiles * split <= countUsable(s)))))
      return 0;
    if ((s.getPingPong() > 1 && tiles <= multiprocessors) ||
        (s.getPingPong() > 2 && residualBytes > 0))
      return 0;
    if (s.getStationary() &&
        (!repeatsWeights(s) || (columns > n && columns % n != 0)))
      return 0;
    int64_t memory = kernel::getTileMemory(op, s.getResident()) -
                     (split > 1 ? m * n * 4 : 0) -
                     s.getStoreStages() * m * s.getPingPong() *
                         hopper::getStoreBytes(op, n) -
                     (s.getStationary() ? steps * n * rowBytes + 1024 : 0);
    int64_t loaded = kernel::countLoadedRows(op, s.getM(), op.getDepth());
    int64_t unroll = s.getUnroll(), rounds = divideUp(steps / unroll, split);
    if (!op.getSteps().isMultipleOf(unroll) || steps / unroll < split)
      return 0;
    // Memory that a block leaves free lets the next kernel start beside it.
    int64_t tilesPerBlock =
        std::min<int64_t>(divideUp(tiles, multiprocessors * s.getResident()),
                          2 + s.getPingPong());
    int64_t useful = std::min<int64_t>(tilesPerBlock * rounds, 16);
    if (!op.getSteps().isConstant() || !op.getRows().isConstant())
      useful = std::max<int64_t>(useful, 2);
    int64_t left =
        s.getHalo() ? s.getM() + kernel::Halo::kRows : loaded * unroll;
    int64_t stages =
        std::min((memory - (m - loaded) * rowBytes) /
                     ((left + (s.getStationary() ? 0 : n * unroll)) * rowBytes),
                 useful);
    // A short ring stalls, but the user may have left room for no other.
    bool isTight = kernel::getTarget(op).blockMemory < 64 << 10;
    int64_t least = s.getHalo() ? 3 : unroll > 1 ? 4 : isTight ? 2 : 3;
    return stages < std::min(useful, least) ? 0 : stages;
  }

  /// Stores by TMA shorten a long epilogue that no other group hides, as with
  /// partial sums. They take memory from the ring of `stages`, and TMA's time
  /// from im2col copies.
  kernel::WgmmaAttr
  addStoreStages(function_ref<kernel::WgmmaAttr(int64_t, int64_t)> get,
                 int64_t stages) {
    kernel::WgmmaAttr s = get(stages, 0);
    int64_t bytes = hopper::getStoreBytes(op, s.getN());
    if (bytes == 0 || s.getSplit() > 1 || s.getM() < 64 || op.getTapsAttr() ||
        (s.getPingPong() > 1 && !op.getPromoted()) ||
        2 * countTiles(s) * s.getM() * s.getN() < multiprocessors * 128 * 128)
      return s;
    int64_t panels = s.getN() / op.getNumResults() * resultBytes / bytes;
    for (int64_t count = std::min<int64_t>(panels, 2); count > 0; --count)
      if (int64_t left = countStages(get(1, count));
          left >= std::min(stages, 4 * count))
        return get(left, count);
    return s;
  }

  /// The constants are fitted to schedules that suit their sizes. Others lose a
  /// little more, and much with a ring that is too short to hide a copy, or
  /// with blocks that split a sum and crowd each other.
  double getCycles(kernel::WgmmaAttr s) override {
    int64_t stages = countStages(s);
    bool isSlow = s.getStages() < std::min<int64_t>(stages, 4) ||
                  (stages == 0 && s.getStages() < 3) ||
                  (s.getSplit() > 1 && isLongSum() && !op.getTapsAttr() &&
                   !fitsOneWave(s));
    return getSuitedCycles(s) * (isSlow                    ? 1.3
                                 : stages == s.getStages() ? 1
                                 : stages > 0              ? 1.02
                                                           : 1.08);
  }

  double getSuitedCycles(kernel::WgmmaAttr s) {
    auto m = static_cast<double>(s.getRows()),
         n = static_cast<double>(s.getN());
    int64_t split = s.getSplit(), unroll = s.getUnroll();
    int64_t blocks = countTiles(s) * split;
    auto waves = static_cast<double>(divideUp(blocks, multiprocessors));
    // Narrow MMAs wait for shared memory, not for the tensor cores. Copies
    // are faster while L2 is not busy with all multiprocessors.
    double multiply = m / 64 * rowBytes / 32 *
                      std::max(n / 2, (64 + n) / 4 + costs.narrowMMA);
    double unshared = multiply;
    // A warpgroup that adds partial sums leaves the tensor cores to the others.
    if (op.getPromoted())
      multiply = std::max(
          multiply,
          (multiply + m / 64 * (n + costs.promotion) * rowBytes / 128) /
              s.getGroups() /
              (1 + costs.promotionOverlap *
                       (std::min<double>(s.getResident(), waves) - 1)));
    double left = countCopiedRows(s);
    // MMAs share the bandwidth of shared memory with the copies into it.
    if (s.getHalo())
      multiply -= (s.getM() - left) * rowBytes / costs.haloRate;
    double right =
        s.getStationary() && waves > static_cast<double>(s.getResident()) ? 0
                                                                          : n;
    // TMA takes as long for a short row, and a multiprocessor takes
    // in no more for having shared a copy.
    double copy = std::max(
        (left + right / s.getMulticast()) *
            std::max(rowBytes / (waves > 2 || isLongSum() ? costs.busyCopyRate
                                                          : costs.copyRate),
                     op.getTapsAttr() ? costs.im2colRow : 0),
        (left + right) * rowBytes /
            (waves <= 2 && rows < columns ? costs.wideCopyRate
                                          : costs.copyRate));
    // Two blocks that gather windows in step wait for each other.
    if (op.getTapsAttr() && s.getMulticast() > 1 &&
        (waves > 2 || rows > columns))
      copy *= costs.im2colMulticast;
    // A short ring does not cover the latency of memory under load.
    double latency =
        s.getStationary() && steps > 2
            ? costs.loadedLatency / (s.getStages() * s.getResident())
            : 0;
    double round = std::max({unroll * std::max(multiply, copy), latency,
                             costs.shortestRound}) +
                   costs.roundOverhead;
    double main = divideUp(steps / unroll, split) * round +
                  (unroll - 1) * costs.unrollOverhead;
    double work =
        m * n * (costs.storeWork + epilogueWork / costs.epilogueRate) / split;
    if (needsThirdGroup(s))
      work *= costs.thirdGroup;
    double epilogue = costs.epilogueLatency +
                      work * (s.getGroups() == 1 ? costs.loneEpilogue : 1);
    // Operands that registers cannot hold during the MMAs are waited for.
    int64_t sums = s.getRows() / s.getGroups() * s.getN() / 128;
    if (residualBytes > 0 &&
        countAccumulators(s) + sums * residualBytes * 3 / 8 +
                kernel::getChunkColumns(op.getRun()) >
            hopper::getConsumerRegisters(s.getGroups() * s.getPingPong(),
                                         s.getResident()))
      epilogue += costs.residualWait;
    double overlap = std::min<double>(s.getPingPong() * s.getResident(), waves);
    double busy = main;
    if (s.getPingPong() > 1 && s.getStationary() &&
        hopper::getEarlyTurn(op, op.getSteps() / unroll, s.getPingPong(),
                             s.getStages()))
      busy = steps * std::max(unshared * costs.earlyTurn, copy);
    double tile = std::max({busy, work, (main + epilogue) / overlap}) +
                  costs.tileOverhead;
    double cycles = waves * tile + (overlap > 1 ? std::min(main, epilogue) : 0);

    // Where memory is the limit, a residual streams best in small tiles, and a
    // tile that writes half a line wastes the other half.
    double streaming = static_cast<double>(batch * rows * columns) *
                       (resultBytes + residualBytes) / op.getNumResults() /
                       costs.memoryRate;
    if (s.getStationary())
      streaming *= costs.stationaryStreaming;
    if (residualBytes > 0)
      streaming *= 1 + static_cast<double>(sums) / costs.residualAccumulators;
    int64_t written = columns > s.getN() ? s.getN() * resultBytes : 128;
    bool isNarrow = written < 128;
    if (written % 128 != 0 || (columns > s.getN() && columns % s.getN() != 0))
      streaming *= costs.raggedStreaming;
    cycles = std::max(cycles, streaming * (isNarrow ? 2 : 1)) +
             cycles * costs.computeShare;
    return cycles + (isSmall() ? getBurst(s, main) : getClusterStart(s)) +
           (isNarrow ? costs.narrowStore : 0) +
           (s.getHalo() ? costs.haloStart : 0) +
           costs.residentBlock * (s.getResident() - 1);
  }

  /// Clusters are slow to start.
  double getClusterStart(kernel::WgmmaAttr s) {
    int64_t blocks = countTiles(s) * s.getSplit();
    if (s.getSplit() > 1)
      return costs.splitStart + costs.splitBlock * blocks +
             s.getRows() * s.getN() / costs.splitRate;
    if (s.getMulticast() == 1)
      return 0;
    return blocks > multiprocessors || op.getTapsAttr() ? costs.multicastWaves
                                                        : costs.multicastStart;
  }

  /// The blocks of a small GEMM start beside the kernel before it, and then all
  /// ask L2 for their operands at once. `main` is the time of one's sum.
  double getBurst(kernel::WgmmaAttr s, double main) {
    int64_t split = s.getSplit(), blocks = countTiles(s) * split;
    double cycles = blocks * divideUp(steps, split) * rowBytes *
                    (countCopiedRows(s) / costs.burstRate +
                     s.getN() / costs.weightBurstRate / s.getMulticast());
    // Requests for the same rows at the same time merge on their way to L2.
    if (rows <= s.getM())
      cycles *= costs.burstSameRows;
    if (s.getStationary())
      cycles += costs.burstStationary;
    if (split > 1)
      cycles += costs.burstSplitBlock * blocks +
                costs.burstSplitPair * split * split +
                std::min(rows, s.getRows()) * s.getN() / costs.burstSplitRate +
                (s.getResident() > 1 ? main * costs.burstCrowding : 0);
    if (s.getMulticast() > 1)
      cycles += blocks > multiprocessors || op.getTapsAttr()
                    ? costs.multicastWaves
                    : costs.burstMulticast;
    return cycles + (s.getM() < 64 ? costs.burstHalfTile : 0);
  }

  kernel::GemmOp op;
  const Costs &costs;
  int64_t rows, columns, batch, steps, rowBytes, multiprocessors;
  std::optional<kernel::Halo> halo;
  int64_t haloRows = 0;
  /// Instructions for each element.
  double epilogueWork = 1;
  bool hasActivation = false;
  /// What the epilogue's partial sums take.
  int64_t partialRegisters = 0;
  /// For each element of a result.
  int64_t resultBytes = 0, residualBytes = 0;
};

} // namespace

CostModelPtr makeWgmmaModel(kernel::GemmOp op, const Costs &costs) {
  return std::make_unique<GemmModel>(op, costs);
}

} // namespace mlir::trt
