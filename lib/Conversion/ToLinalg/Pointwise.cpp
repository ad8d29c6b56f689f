//===- Pointwise.cpp - Formulas of pointwise ops --------------------------===//

#include "../Saturation.h"
#include "Element.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SetVector.h"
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
  case UnaryKind::tan:
    return x.apply<math::TanOp>();
  case UnaryKind::asin:
    return x.apply<math::AsinOp>();
  case UnaryKind::acos:
    return x.apply<math::AcosOp>();
  case UnaryKind::atan:
    return x.apply<math::AtanOp>();
  case UnaryKind::sinh:
    return x.apply<math::SinhOp>();
  case UnaryKind::cosh:
    return x.apply<math::CoshOp>();
  case UnaryKind::asinh:
    return x.apply<math::AsinhOp>();
  case UnaryKind::acosh:
    return x.apply<math::AcoshOp>();
  case UnaryKind::atanh:
    return x.apply<math::AtanhOp>();
  case UnaryKind::bitwise_not:
    return x ^ x.like(-1);
  }
  llvm_unreachable("every kind is handled");
}

/// Whether `x` is only a factor of what is then rounded to 16 bits.
static bool isFactorOfHalves(Value x) {
  return llvm::all_of(x.getUsers(), [](Operation *user) {
    if (auto cast = dyn_cast<CastOp>(user))
      return cast.getTo().isF16() || cast.getTo().isBF16();
    auto binary = dyn_cast<ElementwiseOp>(user);
    return binary && binary.getKind() == ElementwiseKind::mul &&
           binary->hasOneUse() && isFactorOfHalves(binary);
  });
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
  // These approximations keep five digits, even of a small result.
  if (getElementTypeOrSelf(op).isF32() && isFactorOfHalves(op))
    accuracy = arith::FastMathFlags::afn;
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
  auto elu = [&] {
    return (x > 0).choose(x, x.apply<math::ExpM1Op>() * alpha);
  };
  switch (op.getKind()) {
  case ActivationKind::relu:
    return x.max(0);
  case ActivationKind::sigmoid:
    return sigmoid(op, x);
  case ActivationKind::tanh:
    return x.apply<math::TanhOp>(accuracy);
  case ActivationKind::gelu_erf:
    // This minimax fit is within 3e-4, which 8 bits do not resolve.
    if (accuracy == arith::FastMathFlags::afn && kernel::endsInBytes(op))
      return gelu((x * (x * x * 0.03470089 + 0.80015708))
                      .apply<math::TanhOp>(accuracy));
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
  case ActivationKind::elu:
    return elu();
  case ActivationKind::selu:
    return elu() * beta;
  case ActivationKind::softsign:
    return x / (absolute(x) + 1);
  case ActivationKind::softplus: {
    Scalar tail = (-absolute(x * beta)).apply<math::ExpOp>(accuracy);
    return ((x * beta).max(0) + tail.apply<math::Log1pOp>()) * alpha;
  }
  case ActivationKind::scaled_tanh:
    return (x * beta).apply<math::TanhOp>(accuracy) * alpha;
  case ActivationKind::thresholded_relu:
    return (x > alpha).choose(x, 0);
  }
  llvm_unreachable("every kind is handled");
}

static Scalar integerPower(Scalar base, Scalar exponent) {
  Scalar result = base.like(1), square = base;
  for (unsigned bit : llvm::seq(base.getType().getIntOrFloatBitWidth())) {
    result = ((exponent >> bit) & exponent.like(1))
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
  // The factor of a folded normalization, whose results have 16 bits.
  if (known == -0.5 && op->hasAttr(kernel::kRecomputedAttr))
    return base.apply<math::RsqrtOp>(arith::FastMathFlags::afn);
  return base.isFloat() ? base.apply<math::PowFOp>(Value(exponent))
                        : integerPower(base, exponent);
}

static Scalar floorDivide(Scalar x, Scalar y) {
  if (x.isFloat())
    return (x / y).apply<math::FloorOp>();
  return x.modulo(y).equals(x.remainder(y)).choose(x / y, x / y - 1);
}

static Scalar shift(Scalar x, Scalar amount, bool isLeft) {
  unsigned last = x.getType().getIntOrFloatBitWidth() - 1;
  Scalar isInRange = (amount >= 0) & (amount <= last);
  amount = isInRange.choose(amount, last);
  if (!isLeft && x.isSigned())
    return x >> amount;
  return isInRange.choose(isLeft ? x << amount : x >> amount, 0);
}

static Scalar compute(ElementwiseOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0], y = operands[1];
  // A narrow float in registers must equal its copy in memory.
  if (x.isFloat() && op.getType().getElementType().isInteger(1)) {
    x = x.to(getElementTypeOrSelf(op.getLhs()));
    y = y.to(getElementTypeOrSelf(op.getRhs()));
  }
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
  case ElementwiseKind::bitwise_and:
    return x & y;
  case ElementwiseKind::logical_or:
  case ElementwiseKind::bitwise_or:
    return x | y;
  case ElementwiseKind::logical_xor:
  case ElementwiseKind::bitwise_xor:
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
  case ElementwiseKind::floor_div:
    return floorDivide(x, y);
  case ElementwiseKind::rem:
    return x.remainder(y);
  case ElementwiseKind::mod:
    return x.modulo(y);
  case ElementwiseKind::shift_left:
    return shift(x, y, /*isLeft=*/true);
  case ElementwiseKind::shift_right:
    return shift(x, y, /*isLeft=*/false);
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

static Scalar compute(BitcastOp op, ArrayRef<Scalar> operands) {
  // Narrow floats are held as f32, which has other bits.
  Scalar x = operands[0];
  if (Type from = getElementTypeOrSelf(op.getInput());
      x.isFloat() && from != x.getType())
    x = x.like(Value(arith::TruncFOp::create(x.getBuilder(), from, x)));
  return x.bitcast(op.getTo())
      .to(op.getTo().isInteger() ? op.getTo()
                                 : kernel::getComputeType(op.getTo()));
}

/// Whether `tensor` stems from a sum in this kernel. The order of that sum is
/// open, so its last bit means nothing.
static bool followsSum(Value tensor) {
  SetVector<Operation *> pending;
  pending.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < pending.size(); ++i) {
    if (!pending[i])
      continue;
    if (isa<kernel::GemmOp, kernel::SkinnyGemmOp, kernel::AttentionOp,
            NormalizeOp, SoftmaxOp, MatMulOp, ConvolutionOp>(pending[i]))
      return true;
    for (Value operand : pending[i]->getOperands())
      pending.insert(operand.getDefiningOp());
  }
  return false;
}

static Scalar compute(QuantizeOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0], scale = operands[1];
  Type type = op.getTo();
  x = followsSum(op.getInput())
          ? x * (scale.like(1) / scale)
          : (x / scale).to(getElementTypeOrSelf(op.getInput()));
  bool isByte = type.getIntOrFloatBitWidth() == 8 && x.getType().isF32();
  if (op.getZeroPoint() && getSplatValue(op.getZeroPoint()) != 0.0) {
    Scalar zero = operands[2].to(x.getType());
    // The last place of this number is 1, so adding it rounds.
    constexpr double kRounder = 0x1.8p23;
    if (!type.isInteger())
      x = x + zero;
    else if (isByte)
      x = (x + kRounder) + (zero - kRounder);
    else
      x = x.apply<math::RoundEvenOp>() + zero;
  }
  if (isByte) {
    ImplicitLocOpBuilder &b = x.getBuilder();
    Scalar byte(b, kernel::SaturateOp::create(
                       b, type.isInteger() ? b.getI8Type() : type, x, type));
    return type.isInteger() ? byte.to(type) : byte.to(b.getF32Type());
  }
  if (type.isInteger())
    x = x.equals(x).choose(x.apply<math::RoundEvenOp>(), 0);
  auto [least, greatest] = getFiniteRange(type);
  return x.max(least).min(greatest).to(type);
}

static Scalar compute(DequantizeOp op, ArrayRef<Scalar> operands) {
  Scalar scale = operands[1], x = operands[0].to(scale.getType());
  if (op.getZeroPoint())
    x = x - operands[2].to(scale.getType());
  return x * scale;
}

static Scalar compute(CheckOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0], wide = x.to(operands[1].getType());
  return x.apply<kernel::CheckOp>(
      Value((wide >= operands[1]) & (wide <= operands[2])),
      op->getAttrOfType<IntegerAttr>(kernel::kFaultAttr));
}

static Scalar compute(kernel::PackOp, ArrayRef<Scalar> operands) {
  return operands[0];
}

Value lowerPointwise(TensorDefiner &definer, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<UnaryOp, ActivationOp, ElementwiseOp, SelectOp, CastOp, BitcastOp,
            CheckOp, QuantizeOp, DequantizeOp, kernel::PackOp>([&](auto typed) {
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
