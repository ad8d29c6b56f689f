//===- Composite.cpp - Sequences and optionals ----------------------------===//

#include "Composite.h"
#include "Formulas.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::trt::importer {

static constexpr StringLiteral kKindAttr = "kind";

Composite Composite::unpack(Tensor value) {
  auto placeholder = value.getDefiningOp<UnrealizedConversionCastOp>();
  if (!placeholder)
    return {Single, {value}};
  Composite composite{static_cast<Kind>(
      placeholder->getAttrOfType<IntegerAttr>(kKindAttr).getInt())};
  for (Value part : placeholder.getInputs())
    composite.parts.emplace_back(value.getBuilder(), part);
  return composite;
}

Tensor Composite::pack(Builder &builder) const {
  if (kind == Single)
    return parts.front();
  auto placeholder = UnrealizedConversionCastOp::create(
      builder.getOps(), Type(builder.getNoneType()),
      llvm::to_vector_of<Value>(parts));
  placeholder->setAttr(kKindAttr, builder.getI64IntegerAttr(kind));
  return {builder, placeholder.getResult(0)};
}

Dim Composite::getLength() const {
  if (kind == List)
    return std::ssize(parts);
  return parts.front().rank() == 0 ? 0 : parts.front().dims().front();
}

Tensor Composite::getStack() const {
  if (kind == Stack)
    return parts.front();
  return concatenate(
      llvm::map_to_vector(parts, [](Tensor x) { return insertAxis(x, 0); }), 0);
}

std::string Composite::describe() const {
  if (kind == Nothing)
    return "an empty optional";
  std::string text;
  llvm::raw_string_ostream os(text);
  if (kind == Single)
    os << parts.front().elementType() << toString(parts.front().dims());
  else
    os << "a sequence of " << getLength().str() << " tensors";
  return text;
}

Tensor expectTensor(Tensor value, const Twine &what) {
  if (isa<RankedTensorType>(value.getType()))
    return value;
  return value.getBuilder().fail("expected ", what, " to be a tensor, got ",
                                 Composite::unpack(value).describe());
}

} // namespace mlir::trt::importer
