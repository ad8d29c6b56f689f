//===- ReshapeMatMuls.cpp - Matmuls that would fill no tiles --------------===//

#include "StridedView.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
#define GEN_PASS_DEF_RESHAPEMATMULSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

Value insertAxis(TensorBuilder &b, Value x, int64_t fromEnd) {
  Dims sizes = getDims(x);
  sizes.insert(sizes.end() - fromEnd, 1);
  return b.reshape(x, sizes);
}

/// Whether a tile copy could read `matrix` only from a padded copy.
bool isMisaligned(Value matrix) {
  StridedView view = StridedView::of(matrix);
  size_t last = view.sizes.size() - 1;
  return view.strides[last] == 1 && !view.isCopyable(last, last - 1);
}

/// A vector times a matrix that would have to be copied first: reading it once
/// is all the work.
Value reduceProducts(TensorBuilder &b, MatMulOp op) {
  Dims sizes = getDims(op);
  bool isColumn = sizes.back() == 1;
  Value matrix = isColumn ? op.getLhs() : op.getRhs();
  if ((!isColumn && sizes[sizes.size() - 2] != 1) || b.isConstant(matrix) ||
      !isMisaligned(matrix) ||
      product(ArrayRef<Dim>(getDims(matrix)).drop_back(2)) !=
          product(ArrayRef(sizes).drop_back(2)))
    return {};
  Value terms = b.elementwise(
      ElementwiseKind::mul,
      b.relaxedCast(insertAxis(b, op.getLhs(), 0), b.getF32Type()),
      b.relaxedCast(insertAxis(b, op.getRhs(), 2), b.getF32Type()));
  return ReduceOp::create(b, ReduceKind::sum, terms, std::ssize(sizes) - 1);
}

/// A few tiles with a long sum, as in a Gram matrix: its pieces become a batch.
Value splitSum(TensorBuilder &b, MatMulOp op) {
  // A cluster splits a sum into so many parts by itself.
  constexpr int64_t kTile = 64, kClusterParts = 8, kShortestPiece = 1024;
  Dims sizes = getDims(op);
  const Dim &rows = sizes[sizes.size() - 2];
  Dim length = getDims(op.getLhs()).back();
  int64_t tiles =
      estimate(product(ArrayRef(sizes).drop_back(2)) * ceilDiv(rows, kTile) *
                   ceilDiv(sizes.back(), kTile),
               op);
  int64_t count = std::min(kernel::getTarget(op).multiprocessors / tiles,
                           estimate(length, op) / kShortestPiece);
  if (count < 4 * kClusterParts ||
      (b.isConstant(op.getRhs()) &&
       estimate(rows, op) <= kernel::SkinnyGemm::kMaxRows))
    return {};
  // Whole pieces need no padding, and so no copy.
  int64_t whole = count;
  while (whole > count / 2 && !length.isMultipleOf(8 * whole))
    --whole;
  count = whole > count / 2 ? whole : count;
  Dim piece = roundUp(ceilDiv(length, count), 8);
  auto cut = [&](Value x, int64_t fromEnd) {
    Dims own = getDims(x), before(own.size(), 0), after = before;
    after.end()[-fromEnd] = count * piece - length;
    own.end()[-fromEnd] = piece;
    own.insert(own.end() - fromEnd, count);
    return b.reshape(b.pad(x, before, after), own);
  };
  Value parts = MatMulOp::create(b, b.moveAxis(cut(op.getLhs(), 1), -2, -3),
                                 cut(op.getRhs(), 2));
  parts.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  if (!getElementTypeOrSelf(parts).isF32()) {
    parts = b.relaxedCast(parts, b.getF32Type());
    parts.getDefiningOp()->setAttr(kUnroundedAttr, b.getUnitAttr());
  }
  return ReduceOp::create(b, ReduceKind::sum, parts, std::ssize(sizes) - 2);
}

struct ReshapeMatMulsPass : impl::ReshapeMatMulsPassBase<ReshapeMatMulsPass> {
  void runOnOperation() override {
    if (!kernel::isForGPU(getOperation()))
      return;
    ConstantAnalysis constants;
    getOperation().walk([&](MatMulOp op) {
      Type type = getElementTypeOrSelf(op);
      auto isQuantized = [](Value x) {
        return kernel::getElementBytes(
                   skipViews<CastOp, DequantizeOp>(x).getType()) == 1;
      };
      if (!isa<Float16Type, BFloat16Type, Float32Type>(type) ||
          constants.isConstant(op) ||
          llvm::any_of(op.getOperands(), isQuantized))
        return;
      TensorBuilder b(op, constants);
      Value sums = reduceProducts(b, op);
      if (!sums)
        sums = splitSum(b, op);
      if (sums)
        op.replaceAllUsesWith(
            b.relaxedCast(b.reshape(sums, getDims(op)), type));
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
