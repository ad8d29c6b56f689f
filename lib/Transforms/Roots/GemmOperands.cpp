//===- GemmOperands.cpp - Operands as TMA reads them ----------------------===//

#include "GemmOperands.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

using kernel::getElementBytes;

int64_t chooseDepth(const Dim &size, Type type, bool isPerTap) {
  int64_t element = getElementBytes(type);
  int64_t bytes = size.getConstant().value_or(128) * element;
  if (bytes <= 32)
    return 32 / element;
  bool wastesMuch =
      llvm::alignTo(bytes, 128) * 4 > llvm::alignTo(bytes, 64) * 5;
  return (bytes <= 64 || (isPerTap && wastesMuch) ? 64 : 128) / element;
}

LeftParts::LeftParts(Value whole, Split split, bool isPerTap)
    : whole(whole), parts{whole} {
  constexpr size_t kMaxParts = 8;
  Type type = getElementTypeOrSelf(whole);
  Dims sizes = getDims(whole);
  depth = chooseDepth(sizes.back(), type, isPerTap);
  auto concat = kernel::getStorage(whole).getDefiningOp<ConcatOp>();
  if (split == None || !concat || !kernel::hasTMA(concat) ||
      concat.getAxis() + 1 != getDims(concat).size() ||
      getDims(concat).back() != sizes.back() ||
      concat.getInputs().size() > kMaxParts ||
      llvm::any_of(concat.getInputs(), [&](Value part) {
        return getDims(part).back().getConstant().value_or(0) *
                   getElementBytes(type) <
               32;
      }))
    return;
  int64_t step = depth;
  for (Value part : concat.getInputs())
    step = std::min(step, chooseDepth(getDims(part).back(), type, true));
  bool fillSteps = llvm::all_of(concat.getInputs(), [&](Value part) {
    return getDims(part).back().isMultipleOf(step);
  });
  if (split == WholeSteps && !fillSteps)
    return;
  parts = concat.getInputs();
  depth = step;
  hasGaps = !fillSteps;
}

Value LeftParts::spread(TensorBuilder &b, Value weights) const {
  if (!hasGaps)
    return weights;
  int64_t axis = getRank(weights) - 1;
  Dim start = 0;
  return b.concat(
      llvm::map_to_vector(parts,
                          [&](Value part) {
                            Dim size = getDims(part).back();
                            start += size;
                            return b.padToMultiple(
                                b.slice(weights, axis, start - size, size),
                                axis, depth);
                          }),
      axis);
}

SmallVector<StridedView, 1> LeftParts::getViews(TensorBuilder &b,
                                                size_t batchRank) const {
  return llvm::map_to_vector<1>(parts, [&](Value part) {
    Dims sizes = getDims(whole);
    sizes.back() = getDims(part).back();
    part = b.reshape(part, sizes);
    // A view of a view that must be stored would store all of that.
    Value stored = kernel::getStorage(StridedView::of(part).source);
    if (stored.getDefiningOp<TransposeOp>() && !b.isConstant(part) &&
        isLess(product(sizes), product(getDims(stored))) == 1)
      part = kernel::PackOp::create(b, part, /*aligned=*/true);
    return makeCopyable(b, part, batchRank);
  });
}

bool LeftParts::areReadInPlace(ArrayRef<Dim> outer) const {
  return llvm::all_of(parts, [&](Value part) {
    Dims sizes(outer);
    sizes.push_back(getDims(part).back());
    StridedView view = StridedView::of(part, sizes);
    return view.isCopyable(outer.size(), 0) &&
           !kernel::getStorage(view.source).getDefiningOp<ViewOpInterface>();
  });
}

StridedView packWeights(TensorBuilder &b, Value weights, int64_t run,
                        Value scale) {
  int64_t unit = getAlignedElements(weights);
  Dim depth = getDims(weights).back();
  weights = b.padToMultiple(b.padToMultiple(weights, -2, 4 * run), -1, unit);
  Dims sizes = getDims(weights);
  Dim blocks = product(ArrayRef(sizes).drop_back()) / (4 * run);
  weights = b.reshape(weights, {blocks, 4, run / 2, 2, sizes.back()});
  weights = b.reshape(b.transpose(weights, {0, 2, 1, 3, 4}), sizes);
  if (scale)
    weights = b.elementwise(ElementwiseKind::mul, weights,
                            b.padToMultiple(scale, -1, unit));
  StridedView view = StridedView::of(kernel::PackOp::create(b, weights, false));
  view.sizes.back() = depth;
  return view;
}

bool isPermutedByCopies(TensorBuilder &b, Value weights) {
  StridedView view = StridedView::of(weights);
  size_t last = view.sizes.size() - 1;
  return kernel::hasTMA(b.getInsertionBlock()->getParentOp()) &&
         product(ArrayRef(view.sizes).drop_back(2)) == 1 &&
         view.sizes[last - 1].isConstant() &&
         view.sizes[last - 1].isMultipleOf(kernel::getChunkColumns(8)) &&
         view.strides[last - 1] != 1;
}

RightOperand RightOperand::of(TensorBuilder &b, Value weights,
                              const GemmResults &results) {
  StridedView view = StridedView::of(weights);
  size_t last = view.sizes.size() - 1, batchRank = last - 1;
  int64_t run =
      results.areBytes && view.sizes[last - 1].isMultipleOf(64) ? 16 : 8;
  if (b.isConstant(weights) || results.areInterleaved)
    return {packWeights(b, weights, run), run};
  if (isPermutedByCopies(b, weights))
    return {makeCopyable(b, weights, batchRank), run, /*isInOrder=*/true};
  // Tensor cores transpose 16-bit operands themselves.
  if (view.isCopyable(last, batchRank) || view.strides[last - 1] != 1 ||
      getElementBytes(weights.getType()) != 2)
    return {makeCopyable(b, weights, batchRank)};
  view = makeCopyable(b, b.moveAxis(weights, -1, -2), batchRank);
  std::swap(view.sizes[last - 1], view.sizes[last]);
  std::swap(view.strides[last - 1], view.strides[last]);
  return {.view = view, .isTransposed = true};
}

kernel::GemmOp createGemm(TensorBuilder &b, Dims sizes,
                          const GemmResults &results,
                          ArrayRef<StridedView> left, const RightOperand &right,
                          int64_t depth, kernel::TapsAttr taps) {
  sizes.back() = sizes.back() / results.gates;
  SmallVector<Value> parts;
  SmallVector<Attribute> views;
  for (const StridedView &part : left) {
    parts.push_back(part.source);
    views.push_back(part.getAttr(part.sizes.size() - 1));
  }
  return kernel::GemmOp::create(
      b, SmallVector<Type>(results.gates, getTensorType(sizes, results.type)),
      parts[0], right.view.source, ArrayRef(parts).drop_front(),
      /*indices=*/Value(),
      /*packed=*/ValueRange(), cast<kernel::ViewAttr>(views[0]),
      right.view.getAttr(right.view.sizes.size() - 1 - right.isTransposed),
      views.size() > 1 ? b.getArrayAttr(ArrayRef(views).drop_front()) : nullptr,
      getElementTypeOrSelf(parts[0]), getElementTypeOrSelf(right.view.source),
      depth, taps, right.run, /*terms=*/nullptr, /*promoted=*/false,
      /*block=*/0, right.isInOrder);
}

} // namespace mlir::trt
