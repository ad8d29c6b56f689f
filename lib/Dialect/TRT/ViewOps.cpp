//===- ViewOps.cpp - Reshape, transpose, broadcast and slice --------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

/// Folds a view of a splat, or of a literal if the result is one too.
static OpFoldResult foldLiteral(ViewOpInterface view, Attribute input) {
  auto literal = dyn_cast_or_null<DenseElementsAttr>(input);
  auto type = cast<RankedTensorType>(view->getResult(0).getType());
  if (!literal || !type.hasStaticShape())
    return {};
  if (literal.isSplat() && type.getNumElements() > 0)
    return literal.resizeSplat(type);
  if (std::max(literal.size(), type.getNumElements()) > kMaxLiteralElements)
    return {};

  Dims sizes = getDims(type), sourceSizes = getDims(literal.getType());
  SmallVector<Attribute> elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    Dim position =
        linearize(view.getSourceIndex(delinearize(i, sizes)), sourceSizes);
    if (!position.isConstant())
      return {};
    elements.push_back(
        literal.getValues<Attribute>()[position.getConstantTerm()]);
  }
  return DenseElementsAttr::get(type, elements);
}

/// Folds a view that its shape alone defines, so that of two in a row only the
/// second matters.
template <typename Op>
static OpFoldResult foldShapeChange(Op op, Attribute input) {
  if (Value same = ifSameType(op.getInput(), op))
    return same;
  auto inner = op.getInput().template getDefiningOp<Op>();
  if (!inner)
    return foldLiteral(op, input);
  if (Value same = ifSameType(inner.getInput(), op))
    return same;
  op.getInputMutable().assign(inner.getInput());
  return op.getResult();
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims source = getDims(op.getInput());
  Dim count = product(source), newCount = product(op.getShape());
  if (failed(checkSizes(rule, op.getShape())))
    return failure();
  if (count != newCount &&
      failed(rule.require(isEqual(count, newCount),
                          "expected a shape with the {} elements of " +
                              toString(source) + ", got " +
                              toString(op.getShape()) + " with {}",
                          {count, newCount})))
    return failure();
  return rule.yield(op.getShape(), getElementTypeOrSelf(op.getInput()));
}

/// The lengths of the shortest prefixes that are known to have the same number
/// of elements, or else the whole lengths.
static std::pair<size_t, size_t> findGroup(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  for (size_t i = 0; i <= a.size(); ++i) {
    Dim count = product(a.take_front(i));
    for (size_t j = i == 0 ? 1 : 0; j <= b.size(); ++j)
      if (count == product(b.take_front(j)))
        return {i, j};
  }
  return {a.size(), b.size()};
}

Dims mlir::trt::getReshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from,
                                ArrayRef<Dim> to) {
  // Trailing axes keep their index even if no group before them can be proved.
  size_t kept = 0;
  while (!from.empty() && !to.empty() && from.back() == to.back()) {
    from = from.drop_back();
    to = to.drop_back();
    ++kept;
  }

  Dims source;
  while (!from.empty()) {
    auto [i, j] = findGroup(from, to);
    Dim position = linearize(index.take_front(j), to.take_front(j));
    llvm::append_range(source, delinearize(position, from.take_front(i)));
    from = from.drop_front(i);
    to = to.drop_front(j);
    index = index.drop_front(j);
  }
  llvm::append_range(source, index.take_back(kept));
  return source;
}

Dims ReshapeOp::getSourceIndex(ArrayRef<Dim> index) {
  return getReshapeIndex(index, getDims(getInput()), getShape());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldShapeChange(*this, adaptor.getInput());
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims source = getDims(op.getInput()), sizes;
  ArrayRef<int64_t> permutation = op.getPermutation();
  if (failed(
          checkCount(rule, "permutation", permutation.size(), source.size())))
    return failure();
  for (int64_t axis : permutation) {
    if (failed(checkAxis(rule, axis, source.size())))
      return failure();
    if (llvm::count(permutation, axis) > 1)
      return rule.fail("expected a permutation, got axis ", axis, " twice");
    sizes.push_back(source[axis]);
  }
  return rule.yield(sizes, getElementTypeOrSelf(op.getInput()));
}

Dims TransposeOp::getSourceIndex(ArrayRef<Dim> index) {
  Dims source(index.size());
  for (auto [i, axis] : llvm::zip_equal(index, getPermutation()))
    source[axis] = i;
  return source;
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getPermutation()) && getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return foldLiteral(*this, adaptor.getInput());

  SmallVector<int64_t> composed;
  for (int64_t axis : getPermutation())
    composed.push_back(inner.getPermutation()[axis]);
  if (llvm::is_sorted(composed) && inner.getInput().getType() == getType())
    return inner.getInput();
  setPermutation(composed);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// BroadcastOp
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims source = getDims(op.getInput());
  if (failed(checkCount(rule, "shape", op.getShape().size(), source.size())) ||
      failed(checkSizes(rule, op.getShape())))
    return failure();
  for (auto [axis, from, to] : llvm::enumerate(source, op.getShape()))
    if (failed(rule.require(either(isEqual(from, to), isEqual(from, 1)),
                            "expected size 1 or {} on axis " + Twine(axis) +
                                ", got {}",
                            {to, from})))
      return failure();
  return rule.yield(op.getShape(), getElementTypeOrSelf(op.getInput()));
}

Dims BroadcastOp::getSourceIndex(ArrayRef<Dim> index) {
  return getBroadcastIndex(index, getDims(getInput()), getShape());
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldShapeChange(*this, adaptor.getInput());
}

//===----------------------------------------------------------------------===//
// SliceOp
//===----------------------------------------------------------------------===//

LogicalResult SliceOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims source = getDims(op.getInput());
  if (failed(checkCount(rule, "start", op.getStart().size(), source.size())) ||
      failed(checkCount(rule, "size", op.getSize().size(), source.size())) ||
      failed(
          checkCount(rule, "stride", op.getStride().size(), source.size())) ||
      failed(checkSizes(rule, op.getSize())))
    return failure();
  for (auto [axis, limit, first, size, stride] :
       llvm::enumerate(source, op.getStart(), op.getSize(), op.getStride())) {
    Dim last = first + (size - 1) * stride;
    Dim ascends = isLessEqual(0, stride);
    Dim isInside = isLessEqual(0, select(ascends, first, last)) *
                   isLess(select(ascends, last, first), limit);
    if (failed(rule.require(either(isInside, isEqual(size, 0)),
                            "expected a slice within the {} elements of axis " +
                                Twine(axis) + ", got one from {} to {}",
                            {limit, first, last})))
      return failure();
  }
  return rule.yield(op.getSize(), getElementTypeOrSelf(op.getInput()));
}

Dims SliceOp::getSourceIndex(ArrayRef<Dim> index) {
  Dims source;
  for (auto [i, start, stride] :
       llvm::zip_equal(index, getStart(), getStride()))
    source.push_back(start + i * stride);
  return source;
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (ifSameType(getInput(), *this) &&
      llvm::all_of(getStart(), [](const Dim &x) { return x == 0; }) &&
      llvm::all_of(getStride(), [](const Dim &x) { return x == 1; }))
    return getInput();
  auto inner = getInput().getDefiningOp<SliceOp>();
  if (!inner)
    return foldLiteral(*this, adaptor.getInput());

  Dims strides;
  for (auto [a, b] : llvm::zip_equal(getStride(), inner.getStride()))
    strides.push_back(a * b);
  setStartAttr(ShapeAttr::get(getContext(), inner.getSourceIndex(getStart())));
  setStrideAttr(ShapeAttr::get(getContext(), strides));
  getInputMutable().assign(inner.getInput());
  return getResult();
}
