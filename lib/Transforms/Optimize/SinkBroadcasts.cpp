//===- SinkBroadcasts.cpp - Computing repeated values once ----------------===//
//
// Exporters build an attention mask at full size, though it varies along the
// keys alone. These patterns find the axes along which a tensor merely repeats,
// and move the repetition after the arithmetic, where it is a free view.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/Support/Endian.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SINKBROADCASTSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

void replaceByUniform(Operation *op, bool value, PatternRewriter &rewriter) {
  Dims sizes = getDims(op->getResult(0));
  Value scalar = createScalar(rewriter, op->getLoc(), value,
                              rewriter.getI1Type(), std::ssize(sizes));
  rewriter.replaceOpWithNewOp<BroadcastOp>(op, scalar, ArrayRef(sizes));
}

LogicalResult shrinkUniformMask(ConstantOp op, PatternRewriter &rewriter) {
  if (!op.getType().getElementType().isInteger(1) || op.getValue().isSplat())
    return failure();
  ArrayRef<char> bytes = getRawBytes(op.getValue());
  if (bytes.empty() || !llvm::all_equal(bytes))
    return failure();
  replaceByUniform(op, bytes[0] != 0, rewriter);
  return success();
}

/// A Dim with the bounds of the elements of an `i64` tensor of positions.
std::optional<Dim> boundElements(Value tensor, StringRef name) {
  tensor = skipViews(tensor);
  if (!getElementTypeOrSelf(tensor).isSignlessInteger(64))
    return std::nullopt;
  if (tensor.getDefiningOp<IotaOp>())
    return Dim::symbol(name);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  if (!constant)
    return std::nullopt;
  if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
    return Dim(splat.getSplatValue<int64_t>());
  ArrayRef<char> bytes = getRawBytes(constant.getValue());
  if (bytes.empty())
    return std::nullopt;
  Interval range{Interval::kMax, Interval::kMin};
  for (size_t i = 0; i < bytes.size(); i += 8) {
    auto x = static_cast<int64_t>(llvm::support::endian::read64le(&bytes[i]));
    range = {std::min(range.min, x), std::max(range.max, x)};
  }
  return Dim::symbol(name, range);
}

/// "Every position is at least 0" is how some exporters spell a tensor of true.
LogicalResult decideComparison(ElementwiseOp op, PatternRewriter &rewriter) {
  if (op.getKind() != ElementwiseKind::greater_equal)
    return failure();
  std::optional<Dim> lhs = boundElements(op.getLhs(), "lhs");
  std::optional<Dim> rhs = boundElements(op.getRhs(), "rhs");
  if (!lhs || !rhs || lhs->getRange().min < rhs->getRange().max)
    return failure();
  replaceByUniform(op, true, rewriter);
  return success();
}

/// `x` without the repetition that a broadcast or a splat adds.
Value shrink(Value x, PatternRewriter &rewriter) {
  if (auto broadcast = x.getDefiningOp<BroadcastOp>())
    return broadcast.getInput();
  DenseElementsAttr elements;
  if (!matchPattern(x, m_Constant(&elements)) || !elements.isSplat() ||
      elements.size() < 2)
    return x;
  return ConstantOp::create(
      rewriter, x.getLoc(),
      elements.resizeSplat(
          getTensorType(Dims(getRank(x), 1), elements.getElementType())));
}

struct SinkThroughPointwise : OpTraitRewritePattern<Pointwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (isa<kernel::PackOp>(op))
      return failure();
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value x) { return shrink(x, rewriter); });
    if (llvm::equal(operands, op->getOperands()))
      return failure();
    Dims sizes = getDims(op->getResult(0)), least(sizes.size(), 1);
    for (Value operand : operands)
      for (auto [size, own] : llvm::zip(least, getDims(operand)))
        size = broadcast(size, own);
    Operation *smaller = rewriter.clone(*op);
    smaller->setOperands(operands);
    Value result = smaller->getResult(0);
    result.setType(getTensorType(least, getElementTypeOrSelf(result)));
    rewriter.replaceOp(op, rewriter.createOrFold<BroadcastOp>(
                               op->getLoc(), result, ArrayRef(sizes)));
    return success();
  }
};

struct SinkBroadcastsPass : impl::SinkBroadcastsPassBase<SinkBroadcastsPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(shrinkUniformMask).add(decideComparison);
    patterns.add<SinkThroughPointwise>(&getContext());
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace mlir::trt
