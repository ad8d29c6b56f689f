//===- PointwiseOps.cpp - Element by element ------------------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TRT.h"

#include <cmath>

using namespace mlir;
using namespace mlir::trt;

static LogicalResult checkBits(ShapeRule &rule, Value value) {
  if (Type type = getElementTypeOrSelf(value); !type.isInteger())
    return rule.fail("expected integer elements, got ", type);
  return checkNumber(rule, value);
}

static std::optional<APFloat> getFloatSplat(Attribute constant) {
  auto splat = dyn_cast_or_null<SplatElementsAttr>(constant);
  // Some narrower types lack the NaN that arithmetic may give.
  if (!splat || !isa<FloatType>(splat.getElementType()) ||
      splat.getElementType().getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  return splat.getSplatValue<APFloat>();
}

static OpFoldResult makeSplat(RankedTensorType type, const APFloat &value) {
  return type.hasStaticShape() ? DenseElementsAttr::get(type, value) : nullptr;
}

static OpFoldResult makeSplat(RankedTensorType type, double value) {
  return makeSplat(type,
                   FloatAttr::get(type.getElementType(), value).getValue());
}

//===----------------------------------------------------------------------===//
// UnaryOp and ActivationOp
//===----------------------------------------------------------------------===//

LogicalResult UnaryOp::inferShapes(Adaptor op, ShapeRule &rule) {
  using enum UnaryKind;
  UnaryKind kind = op.getKind();
  auto check = kind == logical_not                          ? checkBool
               : kind == bitwise_not                        ? checkBits
               : llvm::is_contained({abs, neg, sign}, kind) ? checkNumber
                                                            : checkFloat;
  if (failed(check(rule, op.getInput())))
    return failure();
  return rule.yield(getDims(op.getInput()),
                    kind == is_inf || kind == is_nan
                        ? IntegerType::get(rule.getContext(), 1)
                        : getElementTypeOrSelf(op.getInput()));
}

OpFoldResult UnaryOp::fold(FoldAdaptor adaptor) {
  using enum UnaryKind;
  if (auto inner = getInput().getDefiningOp<UnaryOp>())
    if (inner.getKind() == getKind() &&
        (getKind() == neg || getKind() == logical_not))
      return ifSameType(inner.getInput(), *this);

  std::optional<APFloat> x = getFloatSplat(adaptor.getInput());
  if (!x)
    return {};
  switch (getKind()) {
  case neg:
    return makeSplat(getType(), -*x);
  case floor:
  case ceil:
  case round:
    x->roundToIntegral(getKind() == floor  ? APFloat::rmTowardNegative
                       : getKind() == ceil ? APFloat::rmTowardPositive
                                           : APFloat::rmNearestTiesToEven);
    return makeSplat(getType(), *x);
  case abs:
    return makeSplat(getType(), llvm::abs(*x));
  case recip:
    return makeSplat(getType(), APFloat::getOne(x->getSemantics()) / *x);
  case sqrt:
    // A double has enough digits that rounding its root again is exact.
    return makeSplat(getType(), std::sqrt(FloatAttr::getValueAsDouble(*x)));
  default:
    return {};
  }
}

LogicalResult ActivationOp::inferShapes(Adaptor op, ShapeRule &rule) {
  using enum ActivationKind;
  if (failed(checkFloat(rule, op.getInput())))
    return failure();
  bool needsBeta = llvm::is_contained(
      {clip, hard_sigmoid, selu, softplus, scaled_tanh}, op.getKind());
  bool needsAlpha =
      needsBeta ||
      llvm::is_contained({leaky_relu, elu, thresholded_relu}, op.getKind());
  if (op.getAlpha().has_value() != needsAlpha ||
      op.getBeta().has_value() != needsBeta)
    return rule.fail("expected ", stringifyEnum(op.getKind()), " to have ",
                     needsBeta    ? "'alpha' and 'beta'"
                     : needsAlpha ? "'alpha' alone"
                                  : "neither 'alpha' nor 'beta'");
  return rule.yield(getDims(op.getInput()),
                    getElementTypeOrSelf(op.getInput()));
}

//===----------------------------------------------------------------------===//
// ElementwiseOp and SelectOp
//===----------------------------------------------------------------------===//

LogicalResult ElementwiseOp::inferShapes(Adaptor op, ShapeRule &rule) {
  using enum ElementwiseKind;
  ElementwiseKind kind = op.getKind();
  auto check = llvm::is_contained({logical_and, logical_or, logical_xor}, kind)
                   ? checkBool
               : llvm::is_contained({bitwise_and, bitwise_or, bitwise_xor,
                                     shift_left, shift_right},
                                    kind)
                   ? checkBits
                   : checkNumber;
  if (failed(checkSameElementType(rule, op.getOperands())) ||
      (kind != equal && failed(check(rule, op.getLhs()))))
    return failure();
  bool compares = llvm::is_contained(
      {equal, less, less_equal, greater, greater_equal}, kind);
  return yieldBroadcast(rule, op.getOperands(),
                        compares ? IntegerType::get(rule.getContext(), 1)
                                 : getElementTypeOrSelf(op.getLhs()));
}

/// Whether `x kind operand` is `x` for every `x`, signed zeros included.
static bool isRightIdentity(ElementwiseKind kind, Value operand) {
  using enum ElementwiseKind;
  std::optional<double> value = getSplatValue(operand);
  if (!value)
    return false;
  if (*value == 1)
    return llvm::is_contained({mul, div, pow, logical_and}, kind);
  if (*value != 0)
    return false;
  if (isa<FloatType>(getElementTypeOrSelf(operand)))
    return kind == (std::signbit(*value) ? add : sub);
  return llvm::is_contained({add, sub, logical_or, logical_xor}, kind);
}

OpFoldResult ElementwiseOp::fold(FoldAdaptor adaptor) {
  using enum ElementwiseKind;
  if (ifSameType(getLhs(), *this) && isRightIdentity(getKind(), getRhs()))
    return getLhs();
  if (!llvm::is_contained({sub, div, pow}, getKind()) &&
      ifSameType(getRhs(), *this) && isRightIdentity(getKind(), getLhs()))
    return getRhs();

  std::optional<APFloat> a = getFloatSplat(adaptor.getLhs()),
                         b = getFloatSplat(adaptor.getRhs());
  if (!a || !b)
    return {};
  switch (getKind()) {
  case add:
    return makeSplat(getType(), *a + *b);
  case sub:
    return makeSplat(getType(), *a - *b);
  case mul:
    return makeSplat(getType(), *a * *b);
  case div:
    return makeSplat(getType(), *a / *b);
  case pow:
    return makeSplat(getType(), std::pow(FloatAttr::getValueAsDouble(*a),
                                         FloatAttr::getValueAsDouble(*b)));
  case min:
    return makeSplat(getType(), llvm::minimum(*a, *b));
  case max:
    return makeSplat(getType(), llvm::maximum(*a, *b));
  default:
    return {};
  }
}

LogicalResult SelectOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkBool(rule, op.getCondition())) ||
      failed(checkSameElementType(rule, op.getOperands().drop_front())))
    return failure();
  return yieldBroadcast(rule, op.getOperands(),
                        getElementTypeOrSelf(op.getOnTrue()));
}

OpFoldResult SelectOp::fold(FoldAdaptor) {
  if (getOnTrue() == getOnFalse())
    return ifSameType(getOnTrue(), *this);
  if (std::optional<double> condition = getSplatValue(getCondition()))
    return ifSameType(*condition != 0 ? getOnTrue() : getOnFalse(), *this);
  return {};
}

//===----------------------------------------------------------------------===//
// CastOp, BitcastOp and CheckOp
//===----------------------------------------------------------------------===//

LogicalResult CastOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (!op.getTo().isIntOrFloat())
    return rule.fail("expected an integer or float type, got ", op.getTo());
  return rule.yield(getDims(op.getInput()), op.getTo());
}

/// Whether a cast changes no value, nor what any later cast makes of it. One
/// from integers to floats does the latter: floats do not wrap.
static bool isWidening(Type from, Type to) {
  if (from.isInteger(1))
    return true;
  auto fromFloat = dyn_cast<FloatType>(from), toFloat = dyn_cast<FloatType>(to);
  if (fromFloat || toFloat)
    return fromFloat && toFloat && toFloat.getWidth() >= 16 &&
           APFloat::isRepresentableBy(fromFloat.getFloatSemantics(),
                                      toFloat.getFloatSemantics());
  return from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth() &&
         (from.isUnsignedInteger() || !to.isUnsignedInteger());
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();

  if (auto inner = getInput().getDefiningOp<CastOp>()) {
    if (!inner.getRelaxed() &&
        !isWidening(getElementTypeOrSelf(inner.getInput()), inner.getTo()))
      return {};
    if (inner.getInput().getType() == getType())
      return inner.getInput();
    getInputMutable().assign(inner.getInput());
    return getResult();
  }

  // Folding a relaxed cast would round what a kernel can use unrounded.
  auto literal = dyn_cast_or_null<DenseElementsAttr>(adaptor.getInput());
  if (!literal || getRelaxed() || !getType().hasStaticShape() ||
      (!literal.isSplat() && literal.size() > kMaxLiteralElements))
    return {};
  SmallVector<Attribute> elements;
  for (Attribute element : literal.getValues<Attribute>()) {
    if (!elements.emplace_back(castElement(element, getTo())))
      return {};
    if (literal.isSplat())
      break;
  }
  return DenseElementsAttr::get(getType(), elements);
}

LogicalResult BitcastOp::inferShapes(Adaptor op, ShapeRule &rule) {
  unsigned width = getElementTypeOrSelf(op.getInput()).getIntOrFloatBitWidth();
  if (!op.getTo().isIntOrFloat() || op.getTo().getIntOrFloatBitWidth() != width)
    return rule.fail("expected a type of ", width, " bits, got ", op.getTo());
  return rule.yield(getDims(op.getInput()), op.getTo());
}

LogicalResult CheckOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Type type = getElementTypeOrSelf(op.getInput());
  if (!type.isSignlessInteger(32) && !type.isSignlessInteger(64))
    return rule.fail("expected i32 or i64 indices, got ", type);
  return yieldBroadcast(rule, op.getOperands(), type);
}
