//===- WidenWeights.cpp - Quantized weights that meet many rows -----------===//
//
// A plan holds such weights once, packed for a skinny GEMM. With many rows, a
// kernel of its own widens them into working memory for an ordinary GEMM. That
// takes a fixed time, which the rows share. The pass runs after the work on
// weights has been split off, which would otherwise include this.
//
//===----------------------------------------------------------------------===//

#include "GemmOperands.h"
#include "SkinnyGemms.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_WIDENWEIGHTSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// The weights of `op` in 16 bits, as a kernel.gemm reads them.
RightOperand widen(TensorBuilder &b, kernel::SkinnyGemmOp op,
                   const Dim &columns, const Dim &depth) {
  constexpr int64_t run = 8;
  Dims sizes{roundUp(columns, 4 * run), roundUp(depth, 8)};
  Dims at = kernel::getLoopIndices(sizes);
  Dim column = at[0] / (4 * run) * 4 * run + at[0] / 2 % 4 * run +
               at[0] % (4 * run) / 8 * 2 + at[0] % 2;
  column = min(column, op.getTiles() * kernel::SkinnyGemmOp::kTile - 1);
  StridedView view = StridedView::of(kernel::PackOp::create(
      b, unpackWeights(b, op, sizes, column, at[1]), /*aligned=*/false));
  view.sizes.back() = depth;
  return {view, run};
}

void widen(kernel::SkinnyGemmOp op) {
  Dims left = getDims(op.getLhs()), result = getDims(op.getResult(0));
  if (!op.getScales() || op.getIndices() || left[0] != 1 ||
      left[1].getRange().max <= kernel::SkinnyGemm::kMaxQuantizedRows)
    return;
  TensorBuilder b(op);
  GemmResults results{getElementTypeOrSelf(op.getResult(0)),
                      op.getNumResults()};
  Dim columns = result.back() * results.gates;
  LeftParts parts(b.reshape(op.getLhs(), {left[1], left[2]}), LeftParts::None,
                  /*isPerTap=*/false);
  SmallVector<StridedView, 1> views = parts.getViews(b, 0);
  kernel::GemmOp gemm =
      createGemm(b, {left[1], columns}, results, views,
                 widen(b, op, columns, left[2]), parts.getDepth());
  gemm.getPackedMutable().assign({op.getWeights(), op.getScales()});
  if (op.getZeros())
    gemm.getPackedMutable().append(op.getZeros());
  gemm.setBlock(op.getBlock());
  for (auto [old, gate] : llvm::zip_equal(op.getResults(), gemm.getResults()))
    old.replaceAllUsesWith(b.reshape(gate, result));
  op.erase();
}

struct WidenWeightsPass : impl::WidenWeightsPassBase<WidenWeightsPass> {
  void runOnOperation() override {
    getOperation().walk([](kernel::SkinnyGemmOp op) { widen(op); });
  }
};

} // namespace
} // namespace mlir::trt
