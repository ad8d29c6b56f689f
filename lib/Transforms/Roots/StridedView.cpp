//===- StridedView.cpp - Views that need no kernel ------------------------===//

#include "StridedView.h"

namespace mlir::trt {

/// The view that puts the element at `indices` at `position`, if it is linear.
static std::optional<StridedView> matchLinear(Value source, const Dim &position,
                                              ArrayRef<Dim> indices,
                                              ArrayRef<Dim> sizes) {
  Dims origin(indices.size(), 0);
  StridedView view{source, kernel::substituteLoopIndices(position, origin),
                   Dims(sizes)};
  for (size_t axis : llvm::seq(indices.size())) {
    Dims step = origin;
    step[axis] = 1;
    view.strides.push_back(kernel::substituteLoopIndices(position, step) -
                           view.offset);
  }
  if (view.offset + dot(indices, view.strides) != position)
    return std::nullopt;
  return view;
}

StridedView StridedView::of(Value tensor, ArrayRef<Dim> sizes) {
  Dims indices = kernel::getLoopIndices(sizes);
  Dims index = getReshapeIndex(indices, getDims(tensor), sizes);
  StridedView deepest{tensor, 0, Dims(sizes), getDenseStrides(sizes)};
  // An index that is not linear may double in length with each further view.
  constexpr int kMaxNonlinearViews = 16;
  for (int nonlinear = 0;; ++nonlinear) {
    Dim position = dot(index, kernel::getStrides(tensor));
    if (auto view = matchLinear(tensor, position, indices, sizes)) {
      deepest = *view;
      nonlinear = 0;
    }
    auto op = tensor.getDefiningOp<ViewOpInterface>();
    if (!op || nonlinear == kMaxNonlinearViews)
      return deepest;
    index = op.getSourceIndex(index);
    tensor = op->getOperand(0);
  }
}

int64_t getAlignedElements(Value tensor) {
  return 16 / kernel::getElementBytes(tensor.getType());
}

bool StridedView::isCopyable(size_t axis, size_t batchRank) const {
  int64_t unit = getAlignedElements(source);
  for (auto [i, size, stride] : llvm::enumerate(sizes, strides)) {
    if (size == 1 || (i < batchRank && stride == 0))
      continue;
    // A stride that only the run decides may be 0, which the driver refuses.
    bool mayBroadcast = false;
    for (const Term &term : stride.getTerms())
      for (const AtomRef &factor : term.factors)
        mayBroadcast |= factor->kind == Atom::IsZero;
    bool isAligned = stride != 0 && !mayBroadcast &&
                     stride.getRange().min >= 0 && stride.isMultipleOf(unit);
    if (i == axis ? stride != 1 : !isAligned)
      return false;
  }
  return offset.isMultipleOf(unit);
}

kernel::ViewAttr StridedView::getAttr(size_t contiguousAxis) const {
  Dims ownSizes = sizes, ownStrides = strides;
  for (auto [size, stride] : llvm::zip(ownSizes, ownStrides))
    if (stride == 0) {
      size = 1;
      stride = getAlignedElements(source);
    }
  ownStrides[contiguousAxis] = 1;
  return kernel::ViewAttr::get(source.getContext(), offset, ownSizes,
                               ownStrides);
}

StridedView makeCopyable(TensorBuilder &builder, Value tensor,
                         size_t batchRank) {
  StridedView view = StridedView::of(tensor);
  size_t last = view.sizes.size() - 1;
  if (view.isCopyable(last, batchRank))
    return view;
  if (!builder.isConstant(tensor))
    return StridedView::of(kernel::PackOp::create(builder, tensor, true));
  // Weights are dense, so their padding is part of their shape.
  Value padded = builder.padToMultiple(tensor, -1, getAlignedElements(tensor));
  StridedView packed =
      StridedView::of(kernel::PackOp::create(builder, padded, false));
  packed.sizes = view.sizes;
  return packed;
}

} // namespace mlir::trt
