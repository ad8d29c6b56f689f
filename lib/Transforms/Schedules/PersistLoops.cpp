//===- PersistLoops.cpp - The cost model of recurrent kernels -------------===//

#include "CostModels.h"
#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PERSISTLOOPSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

using kernel::SkinnyGemmOp;

/// The cycles of an iteration.
class RecurrentModel : public CostModelOf<kernel::RecurrentAttr> {
public:
  explicit RecurrentModel(Operation *op)
      : op(op), gemm(*kernel::RecurrentGemm::of(op)),
        target(kernel::getTarget(op)), batch(estimate(gemm.batch, op)),
        rows(estimate(gemm.rows, op)) {}

  Ranking rank() override {
    Ranking ranking;
    for (int64_t cluster = 2; cluster <= target.maxCluster; cluster *= 2) {
      int64_t n = llvm::alignTo(
          divideUp(gemm.steps * SkinnyGemmOp::kStep, cluster) * gemm.gates,
          std::max(SkinnyGemmOp::kTile, 8 * gemm.gates));
      int64_t tiles = n / SkinnyGemmOp::kTile;
      for (int64_t m : {8, 16, 32})
        for (int64_t slices : llvm::seq_inclusive<int64_t>(1, tiles))
          for (int64_t split : llvm::seq_inclusive<int64_t>(1, gemm.steps)) {
            auto s = kernel::RecurrentAttr::get(op->getContext(), m, n, cluster,
                                                slices * split, split);
            if (tiles % slices == 0 && gemm.isCoveredBy(s) && fits(s))
              ranking.emplace(getCycles(s), s);
          }
    }
    return ranking;
  }

  /// The most rows for which `s` is faster than a launch in each iteration.
  int64_t findMostRows(kernel::RecurrentAttr s) {
    auto waves = static_cast<int64_t>(costs.launchedIteration / getWave(s));
    return waves * countSlots(s) / batch * s.getM();
  }

private:
  /// How many elements of the result each thread finishes.
  int64_t countElements(kernel::RecurrentAttr s) const {
    return divideUp(s.getM() * s.getN() / gemm.gates, 32 * s.getWarps());
  }

  bool fits(kernel::RecurrentAttr s) const {
    int64_t weights = s.getN() * gemm.steps / s.getWarps(),
            sums = s.getM() * s.getN() * s.getSplit() / s.getWarps() / 32;
    int64_t operands = op->getBlock()->getNumArguments() + gemm.gates;
    int64_t bytes = 4 * s.getM() * s.getN() / gemm.gates * s.getCluster() +
                    kernel::getPartialsBytes(s.getM(), s.getN(), s.getSplit());
    // Each quarter of an SM has 512 registers a lane.
    return s.getWarps() <= 16 &&
           weights + std::max<int64_t>(sums, 16) + s.getM() +
                   countElements(s) * (operands + 8) + 24 <=
               std::min<int64_t>(512 / divideUp(s.getWarps(), 4), 255) &&
           bytes <= kernel::getTileMemory(op, 1);
  }

  /// How many clusters run at once. Each lies in one GPC, whose last SMs it may
  /// leave unused.
  int64_t countSlots(kernel::RecurrentAttr s) const {
    return std::max<int64_t>(target.multiprocessors *
                                 (s.getCluster() > 2 ? 11 : 12) / 12 /
                                 s.getCluster(),
                             1);
  }

  double getWave(kernel::RecurrentAttr s) const {
    auto m = static_cast<double>(s.getM()), n = static_cast<double>(s.getN());
    auto depth = static_cast<double>(gemm.steps * SkinnyGemmOp::kStep);
    auto quarter = static_cast<double>(divideUp(s.getWarps(), 4));
    double multiply =
        m * n * depth / 2048 / s.getWarps() * quarter * costs.mmaSync;
    // Shared memory moves 128 bytes in a cycle.
    double reads = m * depth / 64 * s.getWarps() / s.getSplit(),
           partials = m * n / 16 * s.getSplit();
    return std::max(multiply, reads) + partials +
           static_cast<double>(countElements(s)) * (1 + quarter) *
               costs.recurrentElement +
           costs.clusterLatency + m * depth / 8 * costs.clusterPiece;
  }

  double getCycles(kernel::RecurrentAttr s) override {
    return getWave(s) * static_cast<double>(divideUp(
                            batch * divideUp(rows, s.getM()), countSlots(s)));
  }

  Operation *op;
  kernel::RecurrentGemm gemm;
  kernel::Target target;
  Costs costs;
  int64_t batch, rows;
};

void choose(LoopOp loop) {
  std::optional<kernel::RecurrentStep> step = kernel::RecurrentStep::of(loop);
  if (!step || loop->hasAttr(kernel::kVariantsAttr))
    return;
  Operation *root = step->fusion.getRoot();
  RecurrentModel model(root);
  Ranking ranking = model.rank();

  if (ranking.empty())
    return;
  auto schedule = cast<kernel::RecurrentAttr>(ranking.begin()->second);
  Dim condition = isLess(1, *loop.getCount()) *
                  isLessEqual(kernel::RecurrentGemm::of(root)->rows,
                              model.findMostRows(schedule));
  Builder b(loop);
  if (condition != 0)
    loop->setAttr(kernel::kVariantsAttr,
                  b.getArrayAttr({b.getArrayAttr(
                      {b.getAttr<DimAttr>(condition), schedule})}));
}

struct PersistLoopsPass : impl::PersistLoopsPassBase<PersistLoopsPass> {
  void runOnOperation() override { getOperation().walk(choose); }
};

} // namespace
} // namespace mlir::trt
