//===- Scalar.h - Arithmetic that reads like a formula ----------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SCALAR_H
#define TRT_LIB_CONVERSION_SCALAR_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

/// An integer or float in the IR, or a tile of them. Operators append arith ops
/// at the builder's insertion point; a number on the right takes the type of
/// the left.
class Scalar {
public:
  Scalar(ImplicitLocOpBuilder &builder, Value value, bool isUnsigned = false)
      : builder(&builder), value(value),
        isUnsigned(isUnsigned || getElementTypeOrSelf(value).isInteger(1)) {}

  operator Value() const { return value; } // NOLINT(*-explicit-*)
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  Type getType() const { return value.getType(); }
  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(value)); }
  bool isSigned() const { return !isUnsigned; }

  /// A value of this one's type.
  Scalar like(Value other) const { return {*builder, other, isUnsigned}; }
  Scalar like(double number) const;
  Scalar like(Scalar other) const { return other; }

  /// Builds an `Op` with this as the first operand.
  template <typename Op, typename... Arguments>
  Scalar apply(Arguments... arguments) const {
    return like(Value(Op::create(*builder, value, arguments...)));
  }

  /// Converts as `trt.cast` does, to the type that `type` is computed in.
  Scalar to(Type type) const;
  /// The same bits as `type`, which has this value's width.
  Scalar bitcast(Type type) const;

  template <typename T>
  Scalar operator+(T x) const {
    return binary<arith::AddFOp, arith::AddIOp>(x);
  }
  template <typename T>
  Scalar operator-(T x) const {
    return binary<arith::SubFOp, arith::SubIOp>(x);
  }
  template <typename T>
  Scalar operator*(T x) const {
    return binary<arith::MulFOp, arith::MulIOp>(x);
  }
  /// Integers round toward zero, and never trap.
  template <typename T>
  Scalar operator/(T x) const {
    return divide(like(x));
  }
  /// What division leaves, with this value's sign, and with the divisor's.
  /// Integers give 0 for a divisor of 0.
  Scalar remainder(Scalar divisor) const;
  Scalar modulo(Scalar divisor) const;
  /// The amount must be less than the width.
  template <typename T>
  Scalar operator<<(T x) const {
    return apply<arith::ShLIOp>(Value(like(x)));
  }
  template <typename T>
  Scalar operator>>(T x) const {
    return binary<arith::ShRSIOp, arith::ShRSIOp, arith::ShRUIOp>(x);
  }
  /// These two pass NaN on.
  template <typename T>
  Scalar min(T x) const {
    return binary<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(x);
  }
  template <typename T>
  Scalar max(T x) const {
    return binary<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(x);
  }
  Scalar operator-() const {
    return isFloat() ? apply<arith::NegFOp>() : like(0) - *this;
  }
  Scalar operator&(Scalar x) const { return apply<arith::AndIOp>(Value(x)); }
  Scalar operator|(Scalar x) const { return apply<arith::OrIOp>(Value(x)); }
  Scalar operator^(Scalar x) const { return apply<arith::XOrIOp>(Value(x)); }
  Scalar operator!() const { return *this ^ like(1); }

  template <typename T>
  Scalar equals(T x) const {
    return compare(Float::OEQ, Integer::eq, Integer::eq, like(x));
  }
  template <typename T>
  Scalar operator<(T x) const {
    return compare(Float::OLT, Integer::slt, Integer::ult, like(x));
  }
  template <typename T>
  Scalar operator<=(T x) const {
    return compare(Float::OLE, Integer::sle, Integer::ule, like(x));
  }
  template <typename T>
  Scalar operator>(T x) const {
    return like(x) < *this;
  }
  template <typename T>
  Scalar operator>=(T x) const {
    return like(x) <= *this;
  }

  /// `this ? onTrue : onFalse`
  template <typename T>
  Scalar choose(Scalar onTrue, T onFalse) const {
    return onTrue.like(Value(arith::SelectOp::create(*builder, value, onTrue,
                                                     onTrue.like(onFalse))));
  }

private:
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;

  template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp,
            typename T>
  Scalar binary(T x) const {
    Value other = like(x);
    if (isFloat())
      return apply<FloatOp>(other);
    return isUnsigned ? apply<UnsignedOp>(other) : apply<SignedOp>(other);
  }
  Scalar divide(Scalar divisor) const;
  Scalar compare(Float onFloats, Integer onSigned, Integer onUnsigned,
                 Value other) const;

  ImplicitLocOpBuilder *builder;
  Value value;
  bool isUnsigned;
};

/// Builds a float constant of any type, or an integer one that a double holds.
Scalar makeScalar(ImplicitLocOpBuilder &builder, Type type, double number);

/// One PTX instruction or block with one result, which depends on the operands
/// alone.
Value buildPTX(ImplicitLocOpBuilder &builder, Type type, StringRef text,
               StringRef constraints, ValueRange operands);
/// PTX that stays in order with other effects. `type` may be null.
Value buildEffectfulPTX(ImplicitLocOpBuilder &builder, Type type,
                        StringRef text, StringRef constraints,
                        ValueRange operands);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCALAR_H
