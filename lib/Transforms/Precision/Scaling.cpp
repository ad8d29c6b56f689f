//===- Scaling.cpp - Fitting tensors into FP16 ----------------------------===//

#include "Scaling.h"

namespace mlir::trt {

/// 65504, less 2% for roundings that the bounds do not count.
constexpr double kLargest = 64000;
/// Typical magnitudes from here to there need no scale. FP16 has all its digits
/// down to 64 times less, and goes on to 1,000 times more.
constexpr double kFaint = 0x1p-8, kStrong = 0x1p6;
/// The further room for a tensor of unknown range that is faint or normalized.
constexpr double kMargin = 16;

bool fitsFP16(const Range &range, int exponent) {
  return range.getBound() <= std::ldexp(kLargest, exponent);
}

bool isFaint(const Range &range) {
  return range.typical > 0 && range.typical < kFaint;
}

int chooseExponent(const Range &range, bool isNormalized) {
  double top = range.getBound();
  if (!range.isTight()) {
    double gain = isFaint(range)            ? range.typical * kMargin
                  : range.typical > kStrong ? range.typical
                                            : 1;
    top = std::min(top, kLargest * gain * (isNormalized ? kMargin : 1));
  } else if (range.isProvisional && isFaint(range)) {
    top = std::max(top, kLargest * range.typical * kMargin);
  }
  if (top <= kLargest && !isFaint(range))
    return 0;
  // Two such scales, and their inverses, are still normal numbers in FP32.
  return static_cast<int>(
      std::clamp(std::ceil(std::log2(top / kLargest)), -120.0, 120.0));
}

Value scaleBy(TensorBuilder &b, Value x, int exponent) {
  // In steps, since two operands' scales together may pass FP32's range.
  for (int step = 0; exponent != 0; exponent -= step) {
    step = std::clamp(exponent, -120, 120);
    x = ElementwiseOp::create(b, ElementwiseKind::mul, x,
                              b.scalarLike(x, std::ldexp(1.0, step)));
  }
  return x;
}

Value roundDownToPower(TensorBuilder &b, Value x) {
  auto apply = [&](ElementwiseKind kind, Value y, double number) {
    return b.elementwise(kind, y, b.scalarLike(y, number));
  };
  // Clearing the significand leaves a power of two.
  constexpr double kExponentBits = 0x7f800000;
  Value limited = apply(ElementwiseKind::min,
                        apply(ElementwiseKind::max, x, 0x1p-120), 0x1p120);
  return BitcastOp::create(b,
                           apply(ElementwiseKind::bitwise_and,
                                 BitcastOp::create(b, limited, b.getI32Type()),
                                 kExponentBits),
                           b.getF32Type());
}

Value scaleChannels(TensorBuilder &b, OpOperand &operand) {
  Value weights = operand.get();
  int64_t rank = getRank(weights);
  auto convolution = dyn_cast<ConvolutionOp>(operand.getOwner());
  SmallVector<int64_t> axes{rank - 1 - operand.getOperandNumber()};
  if (convolution)
    axes = llvm::to_vector(llvm::seq<int64_t>(1, rank));
  Value greatest = ReduceOp::create(
      b, ReduceKind::max, UnaryOp::create(b, UnaryKind::abs, weights), axes);

  auto apply = [&](ElementwiseKind kind, Value x, double number) {
    return b.elementwise(kind, x, b.scalarLike(x, number));
  };
  Value power = roundDownToPower(b, greatest);
  Value isUnfit =
      b.elementwise(ElementwiseKind::logical_or,
                    apply(ElementwiseKind::less, greatest, kFaint),
                    apply(ElementwiseKind::greater, greatest, kStrong));
  Value scale = SelectOp::create(b, isUnfit, power, b.scalarLike(power, 1));

  operand.set(b.elementwise(ElementwiseKind::div, weights, scale));
  if (!convolution)
    return scale;
  return b.moveAxis(scale, 0, convolution.getChannelsLast() ? -1 : 1);
}

Value takeUnrounded(TensorBuilder &b, Value result) {
  auto cast = CastOp::create(b, result, b.getF32Type(), /*relaxed=*/true);
  cast->setAttr(kUnroundedAttr, b.getUnitAttr());
  return cast;
}

Value applyChannelScales(TensorBuilder &b, Value contraction, Value scales) {
  auto scaled = ElementwiseOp::create(b, ElementwiseKind::mul,
                                      takeUnrounded(b, contraction), scales);
  scaled->setAttr(kChannelScalesAttr, b.getUnitAttr());
  return scaled;
}

Value matchChannelScales(Value &value) {
  auto narrow = value.getDefiningOp<CastOp>();
  auto scaled =
      narrow ? narrow.getInput().getDefiningOp<ElementwiseOp>() : nullptr;
  auto sums = scaled ? scaled.getLhs().getDefiningOp<CastOp>() : nullptr;
  if (!sums || !scaled->hasAttr(kChannelScalesAttr) || !narrow->hasOneUse() ||
      !scaled->hasOneUse() || !sums->hasOneUse())
    return {};
  value = sums.getInput();
  return scaled.getRhs();
}

/// The relaxed cast that alone reads `x`, through views; else null.
static CastOp findSoleCast(Value x) {
  while (x.hasOneUse() && isa<ViewOpInterface>(*x.user_begin()))
    x = x.user_begin()->getResult(0);
  auto cast = x.hasOneUse() ? dyn_cast<CastOp>(*x.user_begin()) : nullptr;
  return cast && cast.getRelaxed() ? cast : nullptr;
}

static void narrowWhole(Value whole) {
  SmallVector<CastOp> casts;
  Dim count = 0;
  for (Operation *user : whole.getUsers()) {
    if (!isa<SliceOp>(user) ||
        !casts.emplace_back(findSoleCast(user->getResult(0))) ||
        casts.back().getTo() != casts.front().getTo())
      return;
    count += product(getDims(user->getResult(0)));
  }
  // An element that nothing uses must not overflow.
  if (casts.size() < 2 || count != product(getDims(whole)))
    return;
  TensorBuilder b(whole.getDefiningOp());
  b.setInsertionPointAfterValue(whole);
  b.setLoc(
      b.getFusedLoc(llvm::map_to_vector(casts, std::mem_fn(&CastOp::getLoc))));
  Value narrow = b.relaxedCast(whole, casts.front().getTo());
  whole.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
  for (CastOp cast : casts) {
    for (Value x = cast.getInput(); x != narrow;
         x = x.getDefiningOp()->getOperand(0))
      x.setType(getTensorType(getDims(x), cast.getTo()));
    cast.replaceAllUsesWith(cast.getInput());
  }
}

void narrowBeforeSlicing(Operation *network) {
  network->walk([](ElementwiseOp op) {
    if (getElementTypeOrSelf(op).isF32())
      narrowWhole(op);
  });
}

} // namespace mlir::trt
