//===- Element.cpp - Defining tensors element by element ------------------===//

#include "Element.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::trt {

Scalar Element::read(Value tensor, ArrayRef<Dim> at, const Dim &mask) {
  Value element = kernel::ExtractOp::create(
      builder, kernel::getComputeType(tensor.getType()),
      lowered.lookupOrDefault(tensor), at, mask, symbols);
  return {builder, element, getElementTypeOrSelf(tensor).isUnsignedInteger()};
}

Scalar Element::readBroadcast(Value tensor) {
  return read(tensor, getBroadcastIndex(index, getDims(tensor), sizes));
}

Dim Element::isInside(Value tensor, ArrayRef<Dim> at) const {
  Dim condition = 1;
  for (auto [axis, x, size] : llvm::enumerate(at, getDims(tensor)))
    if (x != index[axis] || size != sizes[axis])
      condition *= isLessEqual(0, x) * isLess(x, size);
  return condition;
}

Scalar Element::value(const Dim &dim) {
  return {builder,
          kernel::IndexOp::create(builder, builder.getI64Type(), dim, symbols)};
}

Scalar Element::holds(const Dim &condition) {
  return {builder, kernel::IndexOp::create(builder, builder.getI1Type(),
                                           condition, symbols)};
}

Scalar Element::constant(Type type, double number) {
  return {builder, makeScalar(builder, kernel::getComputeType(type), number),
          getElementTypeOrSelf(type).isUnsignedInteger()};
}

Dim Element::asIndex(Scalar integer, const Dim &size) {
  symbols.push_back(integer.to(builder.getI64Type()));
  return kernel::getLoopSymbol(index.size() + inner.size() + symbols.size() - 1,
                               kernel::getLoopIndices(size)[0].getRange());
}

TypedAttr getIdentity(ReduceKind kind, Scalar like) {
  Type type = like.getType();
  Builder builder(type.getContext());
  if (kind == ReduceKind::prod)
    return builder.getOneAttr(type);
  if (kind != ReduceKind::min && kind != ReduceKind::max)
    return builder.getZeroAttr(type);
  bool isLowest = kind == ReduceKind::max;
  if (auto floatType = dyn_cast<FloatType>(type))
    return FloatAttr::get(
        type, APFloat::getInf(floatType.getFloatSemantics(), isLowest));
  unsigned width = type.getIntOrFloatBitWidth();
  return IntegerAttr::get(
      type, isLowest ? APSInt::getMinValue(width, !like.isSigned())
                     : APSInt::getMaxValue(width, !like.isSigned()));
}

Scalar combine(ReduceKind kind, Scalar total, Scalar term) {
  switch (kind) {
  case ReduceKind::prod:
    return total * term;
  case ReduceKind::min:
    return total.min(term);
  case ReduceKind::max:
    return total.max(term);
  default:
    return total + term;
  }
}

Value TensorDefiner::map(ArrayRef<Dim> sizes, Formula formula) {
  return define(sizes, {}, formula, std::nullopt);
}

Value TensorDefiner::reduce(ReduceKind kind, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> inner, Formula formula,
                            ValueRange extents) {
  return define(sizes, inner.empty() ? ArrayRef<Dim>(Dim(1)) : inner, formula,
                kind, extents);
}

Value TensorDefiner::define(ArrayRef<Dim> sizes, ArrayRef<Dim> inner,
                            Formula formula, std::optional<ReduceKind> kind,
                            ValueRange extents) {
  Dims domain(sizes);
  llvm::append_range(domain, inner);
  auto body = std::make_unique<Block>();
  OpBuilder::InsertPoint outside = builder.saveInsertionPoint();
  builder.setInsertionPointToEnd(body.get());
  Element element(builder, lowered, kernel::getLoopIndices(domain), sizes);
  Scalar result = formula(element);
  if (kind)
    body->addArgument(builder.getI1Type(), builder.getLoc());
  for (Value extent : extents)
    body->addArgument(getElementTypeOrSelf(extent), builder.getLoc());
  Value total = body->addArgument(result.getType(), builder.getLoc());
  if (kind)
    result = combine(*kind, result.like(total), result);
  linalg::YieldOp::create(builder, Value(result));
  builder.restoreInsertionPoint(outside);

  auto splat = [&](ArrayRef<Dim> shape, TypedAttr value) -> Value {
    return kernel::SplatOp::create(
        builder, getTensorType(shape, value.getType()), value);
  };
  // Linalg takes the bounds of a reduction from an input, so it gets one.
  AffineMap loops = builder.getMultiDimIdentityMap(domain.size());
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  if (kind) {
    inputs.push_back(splat(domain, builder.getOneAttr(builder.getI1Type())));
    maps.push_back(loops);
  }
  llvm::append_range(inputs, extents);
  maps.append(extents.size() + 1,
              AffineMap::get(domain.size(), 0,
                             loops.getResults().take_front(sizes.size()),
                             builder.getContext()));
  SmallVector iterators(sizes.size(), utils::IteratorType::parallel);
  iterators.append(inner.size(), utils::IteratorType::reduction);
  Value init =
      splat(sizes, getIdentity(kind.value_or(ReduceKind::sum), result));
  auto generic = linalg::GenericOp::create(builder, init.getType(), inputs,
                                           init, maps, iterators);
  generic.getRegion().push_back(body.release());
  return generic.getResult(0);
}

arith::FastMathFlags getAccuracy(Type type) {
  return kernel::getElementBytes(type) < 4 ? arith::FastMathFlags::afn
                                           : arith::FastMathFlags::none;
}

} // namespace mlir::trt
