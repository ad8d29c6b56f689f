//===- Tensor.cpp - Formulas on tensors -----------------------------------===//

#include "Tensor.h"
#include "Builder.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt::importer {

Axes getAxes(int64_t begin, int64_t end) {
  return llvm::to_vector<4>(llvm::seq(begin, std::max(begin, end)));
}

Tensor Tensor::scalar(double value) const {
  Attribute element =
      castElement(builder->getF64FloatAttr(value), elementType());
  if (!element)
    return builder->fail("expected a number that fits ", elementType(),
                         ", got ", value);
  return builder->constant(DenseElementsAttr::get(
      getTensorType(Dims(rank(), 1), elementType()), element));
}

Tensor Tensor::cast(Type type) const {
  return builder->create<CastOp>(*this, type);
}

Tensor Tensor::widen() const {
  bool isNarrow = isFloat() && elementType().getIntOrFloatBitWidth() < 32;
  return isNarrow ? cast(builder->getF32Type()) : *this;
}

Tensor Tensor::reshape(ArrayRef<Dim> shape) const {
  return builder->create<ReshapeOp>(*this, shape);
}

Tensor Tensor::withRank(int64_t newRank) const {
  if (rank() >= newRank)
    return *this;
  Dims shape(newRank - rank(), 1);
  shape.append(dims());
  return reshape(shape);
}

Tensor Tensor::alongChannels(int64_t newRank) const {
  if (rank() >= newRank)
    return builder->fail("expected values per channel, got a tensor of shape ",
                         toString(dims()));
  Dims shape = {1};
  shape.append(dims());
  shape.resize(newRank, 1);
  return reshape(shape);
}

Tensor Tensor::transpose(ArrayRef<int64_t> permutation) const {
  return builder->create<TransposeOp>(*this, permutation);
}

Tensor Tensor::broadcast(ArrayRef<Dim> shape) const {
  return builder->create<BroadcastOp>(withRank(shape.size()), shape);
}

Tensor Tensor::slice(int64_t axis, const Dim &start, const Dim &size,
                     const Dim &stride) const {
  if (axis >= rank())
    return builder->fail("expected a rank above ", axis, ", got ", rank());
  Dims starts(rank(), 0), sizes = dims(), strides(rank(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  strides[axis] = stride;
  return builder->create<SliceOp>(*this, starts, sizes, strides);
}

Tensor Tensor::reduce(ReduceKind kind, ArrayRef<int64_t> axes) const {
  return axes.empty() ? *this : builder->create<ReduceOp>(kind, *this, axes);
}

Tensor Tensor::squeeze(ArrayRef<int64_t> axes) const {
  Dims shape;
  for (auto [axis, size] : llvm::enumerate(dims())) {
    if (llvm::is_contained(axes, static_cast<int64_t>(axis)))
      builder->require(isEqual(size, 1), "expected size 1 on axis " +
                                             Twine(axis) + ", got " +
                                             size.str());
    else
      shape.push_back(size);
  }
  return reshape(shape);
}

Tensor apply(UnaryKind kind, Tensor x) {
  return x.getBuilder().create<UnaryOp>(kind, x);
}

Tensor apply(ActivationKind kind, Tensor x, std::optional<float> alpha,
             std::optional<float> beta) {
  Builder &builder = x.getBuilder();
  auto toAttr = [&](std::optional<float> value) {
    return value ? builder.getF32FloatAttr(*value) : nullptr;
  };
  return builder.create<ActivationOp>(kind, x, toAttr(alpha), toAttr(beta));
}

Tensor apply(ElementwiseKind kind, Tensor a, Operand b) {
  Tensor rhs = b.like(a).withRank(a.rank());
  return a.getBuilder().create<ElementwiseOp>(kind, a.withRank(rhs.rank()),
                                              rhs);
}

Tensor where(Tensor condition, Tensor a, Operand b) {
  Tensor otherwise = b.like(a);
  int64_t rank = std::max({condition.rank(), a.rank(), otherwise.rank()});
  condition = condition.withRank(rank);
  a = a.withRank(rank);
  return a.getBuilder().create<SelectOp>(condition, a,
                                         otherwise.withRank(rank));
}

} // namespace mlir::trt::importer
