//===- Pointwise.cpp - Formulas of pointwise ops --------------------------===//

#include "Element.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace mlir::trt {

static Scalar absolute(Scalar x) {
  return x.isFloat() ? x.apply<math::AbsFOp>() : (x < 0).choose(-x, x);
}

static Scalar compute(UnaryOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0];
  arith::FastMathFlags accuracy = getAccuracy(op.getType());
  switch (op.getKind()) {
  case UnaryKind::abs:
    return absolute(x);
  case UnaryKind::ceil:
    return x.isFloat() ? x.apply<math::CeilOp>() : x;
  case UnaryKind::cos:
    return x.apply<math::CosOp>();
  case UnaryKind::erf:
    return x.apply<math::ErfOp>(accuracy);
  case UnaryKind::exp:
    return x.apply<math::ExpOp>(accuracy);
  case UnaryKind::floor:
    return x.isFloat() ? x.apply<math::FloorOp>() : x;
  case UnaryKind::is_inf:
    return absolute(x).equals(std::numeric_limits<double>::infinity());
  case UnaryKind::is_nan:
    return !x.equals(x);
  case UnaryKind::log:
    return x.apply<math::LogOp>();
  case UnaryKind::neg:
    return -x;
  case UnaryKind::logical_not:
    return !x;
  case UnaryKind::recip:
    return x.like(1) / x;
  case UnaryKind::round:
    return x.isFloat() ? x.apply<math::RoundEvenOp>() : x;
  case UnaryKind::sign:
    return (x > 0).choose(x.like(1), (x < 0).choose(x.like(-1), x));
  case UnaryKind::sin:
    return x.apply<math::SinOp>();
  case UnaryKind::sqrt:
    return x.apply<math::SqrtOp>();
  }
  llvm_unreachable("every kind is handled");
}

static Scalar sigmoid(ActivationOp op, Scalar x) {
  arith::FastMathFlags accuracy = getAccuracy(op.getType());
  // A gate needs only absolute accuracy, which one special function gives.
  bool isGate = llvm::all_of(op->getUsers(), [](Operation *user) {
    auto binary = dyn_cast<ElementwiseOp>(user);
    return binary && binary.getKind() == ElementwiseKind::mul;
  });
  if (isGate && accuracy == arith::FastMathFlags::afn)
    return (x * 0.5).apply<math::TanhOp>(accuracy) * 0.5 + 0.5;
  return x.like(1).apply<arith::DivFOp>(
      Value((-x).apply<math::ExpOp>(accuracy) + 1), accuracy);
}

static Scalar compute(ActivationOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0];
  arith::FastMathFlags accuracy = getAccuracy(op.getType());
  auto parameter = [](FloatAttr attr) {
    return attr ? attr.getValueAsDouble() : 0.0;
  };
  double alpha = parameter(op.getAlphaAttr()),
         beta = parameter(op.getBetaAttr());
  auto gelu = [&](Scalar gate) {
    Scalar half = x * 0.5;
    return half * gate + half;
  };
  switch (op.getKind()) {
  case ActivationKind::relu:
    return x.max(0);
  case ActivationKind::sigmoid:
    return sigmoid(op, x);
  case ActivationKind::tanh:
    return x.apply<math::TanhOp>(accuracy);
  case ActivationKind::gelu_erf:
    return gelu((x * (1 / std::numbers::sqrt2)).apply<math::ErfOp>(accuracy));
  case ActivationKind::gelu_tanh: {
    double scale = std::sqrt(2 / std::numbers::pi);
    return gelu((x * (x * x * (0.044715 * scale) + scale))
                    .apply<math::TanhOp>(accuracy));
  }
  case ActivationKind::leaky_relu:
    return (x < 0).choose(x * alpha, x);
  case ActivationKind::clip:
    return x.max(alpha).min(beta);
  case ActivationKind::hard_sigmoid:
    return (x * alpha + beta).max(0).min(1);
  }
  llvm_unreachable("every kind is handled");
}

static Scalar integerPower(Scalar base, Scalar exponent) {
  // Beyond an exponent of 63 only bases of -1, 0 and 1 do not overflow.
  Scalar result = (exponent > 63).choose(base * base, 1), square = base;
  for (int bit : llvm::seq(6)) {
    result = (exponent & exponent.like(1 << bit))
                 .equals(0)
                 .choose(result, result * square);
    square = square * square;
  }
  return ((exponent < 0) & !absolute(base).equals(1))
      .choose(base.like(0), result);
}

static Scalar power(ElementwiseOp op, Scalar base, Scalar exponent) {
  std::optional<double> known = getSplatValue(op.getRhs());
  if (known == 2)
    return base * base;
  if (known == 3)
    return base * base * base;
  return base.isFloat() ? base.apply<math::PowFOp>(Value(exponent))
                        : integerPower(base, exponent);
}

static Scalar compute(ElementwiseOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0], y = operands[1];
  switch (op.getKind()) {
  case ElementwiseKind::add:
    return x + y;
  case ElementwiseKind::sub:
    return x - y;
  case ElementwiseKind::mul:
    return x * y;
  case ElementwiseKind::div:
    return x.isFloat()
               ? x.apply<arith::DivFOp>(Value(y), getAccuracy(op.getType()))
               : x / y;
  case ElementwiseKind::pow:
    return power(op, x, y);
  case ElementwiseKind::min:
    return x.min(y);
  case ElementwiseKind::max:
    return x.max(y);
  case ElementwiseKind::logical_and:
    return x & y;
  case ElementwiseKind::logical_or:
    return x | y;
  case ElementwiseKind::logical_xor:
    return x ^ y;
  case ElementwiseKind::equal:
    return x.equals(y);
  case ElementwiseKind::less:
    return x < y;
  case ElementwiseKind::less_equal:
    return x <= y;
  case ElementwiseKind::greater:
    return x > y;
  case ElementwiseKind::greater_equal:
    return x >= y;
  }
  llvm_unreachable("every kind is handled");
}

static Scalar compute(SelectOp, ArrayRef<Scalar> operands) {
  return operands[0].choose(operands[1], operands[2]);
}

static Scalar compute(CastOp op, ArrayRef<Scalar> operands) {
  return operands[0].to(op.getRelaxed() ? kernel::getComputeType(op.getTo())
                                        : op.getTo());
}

static Scalar compute(kernel::PackOp, ArrayRef<Scalar> operands) {
  return operands[0];
}

Value lowerPointwise(TensorDefiner &definer, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<UnaryOp, ActivationOp, ElementwiseOp, SelectOp, CastOp,
            kernel::PackOp>([&](auto typed) {
        return definer.map(op->getResult(0), [&](Element &e) {
          SmallVector<Scalar> operands;
          for (Value operand : op->getOperands())
            operands.push_back(e.readBroadcast(operand));
          return compute(typed, operands);
        });
      })
      .Default(Value());
}

} // namespace mlir::trt
