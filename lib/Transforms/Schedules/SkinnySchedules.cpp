//===- SkinnySchedules.cpp - The cost model of skinny GEMMs ---------------===//

#include "CostModels.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {

namespace {

using kernel::SkinnyGemmOp;

class SkinnyModel : public CostModelOf<kernel::SkinnyAttr> {
public:
  SkinnyModel(Operation *op, const Costs &costs)
      : op(op), costs(costs), gemm(*kernel::SkinnyGemm::of(op)),
        batch(estimate(gemm.batch, op)), rows(estimate(gemm.rows, op)) {}

  Ranking rank() override {
    int64_t m = std::min<int64_t>(divideUp(rows, 8) * 8, 32);
    Ranking ranking;
    for (int64_t n : {16, 32, 64})
      for (int64_t warps : {1, 2, 4, 8, 16})
        for (int64_t ahead : {1, 2, 3, 4, 8}) {
          auto s =
              kernel::SkinnyAttr::get(op->getContext(), m, n, warps, ahead, 1);
          if (double cycles = getCycles(s); cycles < HUGE_VAL &&
                                            (warps - 1) * ahead < gemm.steps &&
                                            ahead <= gemm.steps)
            ranking.emplace(cycles, boundRegisters(s));
        }
    return ranking;
  }

private:
  int64_t countRegisters(kernel::SkinnyAttr s) const {
    int64_t tiles = s.getN() / SkinnyGemmOp::kTile;
    return tiles * s.getAhead() * gemm.bits +
           (gemm.scales ? tiles * (2 * s.getAhead() + s.getM() / 2) : 0) +
           tiles * s.getM() / 2 +
           std::clamp<int64_t>(s.getAhead() * s.getM(), 8, 32) * gemm.terms +
           24;
  }

  /// How many blocks fit on a multiprocessor.
  int64_t countResident(kernel::SkinnyAttr s) const {
    int64_t threads = 32 * s.getWarps();
    return std::min(65536 / (countRegisters(s) * threads), 2048 / threads);
  }

  int64_t countBlocks(kernel::SkinnyAttr s) const {
    return batch * divideUp(rows, s.getM()) *
           divideUp(gemm.tiles, s.getN() / SkinnyGemmOp::kTile);
  }

  /// Left to itself, ptxas takes up to twice the registers. With more than 8
  /// rows, a bound would make it spill.
  kernel::SkinnyAttr boundRegisters(kernel::SkinnyAttr s) const {
    if (s.getM() > 8)
      return s;
    int64_t each =
        divideUp(countBlocks(s), kernel::getTarget(op).multiprocessors);
    // Every target has room for 16 blocks, and for 32 warps.
    auto most = std::min<int64_t>({countResident(s), 16, 32 / s.getWarps()});
    return kernel::SkinnyAttr::get(s.getContext(), s.getM(), s.getN(),
                                   s.getWarps(), s.getAhead(),
                                   std::clamp<int64_t>(each, 1, most));
  }

  /// What a block fetches ahead arrives while earlier kernels run, so the best
  /// schedules hold all the weights in registers at once.
  double getCycles(kernel::SkinnyAttr s) override {
    int64_t tiles = s.getN() / SkinnyGemmOp::kTile, resident = countResident(s);
    if (resident == 0 || countRegisters(s) > 200 ||
        kernel::getPartialsBytes(s.getM(), s.getN(), s.getWarps()) >
            std::min<int64_t>(72 << 10, kernel::getTarget(op).blockMemory))
      return HUGE_VAL;
    int64_t blocks = countBlocks(s);
    int64_t each = divideUp(blocks, kernel::getTarget(op).multiprocessors);
    int64_t rounds = divideUp(gemm.steps, s.getWarps() * s.getAhead());
    auto steps = static_cast<double>(rounds * s.getWarps() * s.getAhead());
    double weights = steps * tiles * 128.0 * gemm.bits;
    double inputs = steps * 128 * gemm.terms * std::min(rows, s.getM());
    double issue = steps *
                   (tiles * (s.getM() * 2 * gemm.terms +
                             (gemm.scales ? costs.decodeWork : 2)) +
                    s.getM() * 4 * gemm.terms) /
                   4;
    double busy =
        std::max(blocks * weights / costs.weightRate,
                 each * std::max((weights + inputs) / costs.loadRate, issue));
    double waiting = divideUp(each, resident) *
                     (rounds * costs.skinnyRound +
                      s.getAhead() * (tiles + 1) * costs.skinnyLoad +
                      s.getWarps() * costs.skinnyWarp);
    return std::max(busy, waiting) + (busy + waiting) / 2;
  }

  Operation *op;
  const Costs &costs;
  kernel::SkinnyGemm gemm;
  int64_t batch, rows;
};

} // namespace

CostModelPtr makeSkinnyModel(Operation *op, const Costs &costs) {
  return std::make_unique<SkinnyModel>(op, costs);
}

} // namespace mlir::trt
