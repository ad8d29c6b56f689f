//===- Scalar.cpp - Arithmetic that reads like a formula ------------------===//

#include "Scalar.h"
#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::trt {

Scalar makeScalar(ImplicitLocOpBuilder &builder, Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr value;
  if (isa<FloatType>(element))
    value = builder.getFloatAttr(element, number);
  else
    value = builder.getIntegerAttr(
        element,
        APInt(element.getIntOrFloatBitWidth(), static_cast<int64_t>(number),
              /*isSigned=*/true, /*implicitTrunc=*/true));
  if (auto tile = dyn_cast<ShapedType>(type))
    value = DenseElementsAttr::get(tile, Attribute(value));
  return {builder, arith::ConstantOp::create(builder, value)};
}

Scalar Scalar::like(double number) const {
  return like(Value(makeScalar(*builder, getType(), number)));
}

Scalar Scalar::to(Type type) const {
  ImplicitLocOpBuilder &b = *builder;
  Type target = kernel::getComputeType(type);
  unsigned from = getType().getIntOrFloatBitWidth(),
           width = target.getIntOrFloatBitWidth();
  Value x = value;
  if (getType() == target) {
    // Only the signedness changes, or only the rounding below.
  } else if (target.isInteger(1)) {
    return !equals(0);
  } else if (isFloat() && isa<FloatType>(target)) {
    x = from < width ? Value(arith::ExtFOp::create(b, target, x))
                     : arith::TruncFOp::create(b, target, x);
  } else if (isFloat()) {
    // ONNX leaves what is out of range undefined; these are ml_dtypes' values.
    if (width < 8) {
      int least = type.isUnsignedInteger() ? 0 : -(1 << (width - 1));
      x = ((*this > least - 1) & (*this < least + (1 << width)))
              .choose(*this, 0);
    }
    // Through 64 bits, so that a value beyond a narrow type wraps around.
    x = type.isUnsignedInteger(64)
            ? Value(arith::FPToUIOp::create(b, target, x))
            : arith::FPToSIOp::create(b, b.getI64Type(), x);
    return Scalar(b, x).to(type);
  } else if (isa<FloatType>(target)) {
    x = isUnsigned ? Value(arith::UIToFPOp::create(b, target, x))
                   : arith::SIToFPOp::create(b, target, x);
  } else if (from > width) {
    x = arith::TruncIOp::create(b, target, x);
  } else {
    x = isUnsigned ? Value(arith::ExtUIOp::create(b, target, x))
                   : arith::ExtSIOp::create(b, target, x);
  }
  if (isa<FloatType>(type) && type != target)
    x = arith::ExtFOp::create(b, target,
                              Value(arith::TruncFOp::create(b, type, x)));
  return {b, x, type.isUnsignedInteger()};
}

Scalar Scalar::bitcast(Type type) const {
  Type signless = type.isInteger() ? kernel::getComputeType(type) : type;
  return {*builder, builder->createOrFold<arith::BitcastOp>(signless, value),
          type.isUnsignedInteger()};
}

Scalar Scalar::remainder(Scalar divisor) const {
  if (isFloat())
    return apply<arith::RemFOp>(Value(divisor));
  return divisor.equals(0).choose(like(0), *this - *this / divisor * divisor);
}

Scalar Scalar::modulo(Scalar divisor) const {
  Scalar rest = remainder(divisor), isNegative = divisor < 0;
  Scalar zero = isFloat() ? isNegative.choose(like(-0.0), 0) : rest;
  return rest.equals(0).choose(
      zero, ((rest < 0) ^ isNegative).choose(rest + divisor, rest));
}

Scalar Scalar::divide(Scalar divisor) const {
  if (isFloat())
    return apply<arith::DivFOp>(Value(divisor));
  // Dividing by 0, or the lowest integer by -1, is a product here.
  Scalar isTrivial = divisor.equals(0);
  if (!isUnsigned)
    isTrivial = isTrivial | divisor.equals(-1);
  Value safe = isTrivial.choose(like(1), divisor);
  return isTrivial.choose(*this * divisor, isUnsigned
                                               ? apply<arith::DivUIOp>(safe)
                                               : apply<arith::DivSIOp>(safe));
}

Scalar Scalar::compare(Float onFloats, Integer onSigned, Integer onUnsigned,
                       Value other) const {
  if (isFloat())
    return {*builder, arith::CmpFOp::create(*builder, onFloats, value, other)};
  return {*builder,
          arith::CmpIOp::create(*builder, isUnsigned ? onUnsigned : onSigned,
                                value, other)};
}

static Value buildAssembly(ImplicitLocOpBuilder &builder, Type type,
                           StringRef text, StringRef constraints,
                           ValueRange operands, bool hasEffects) {
  return LLVM::InlineAsmOp::create(builder, type, operands, text, constraints,
                                   hasEffects, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

Value buildPTX(ImplicitLocOpBuilder &builder, Type type, StringRef text,
               StringRef constraints, ValueRange operands) {
  return buildAssembly(builder, type, text, constraints, operands, false);
}

Value buildEffectfulPTX(ImplicitLocOpBuilder &builder, Type type,
                        StringRef text, StringRef constraints,
                        ValueRange operands) {
  return buildAssembly(builder, type, text, constraints, operands, true);
}

} // namespace mlir::trt
