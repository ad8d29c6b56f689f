//===- Random.cpp - The formula of random values --------------------------===//
//
// A value is a function of its position, so any number of kernels may compute
// it, in any order, and all find the same.
//
//===----------------------------------------------------------------------===//

#include "Element.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::trt {

Scalar computeRandom(RandomOp op, Element &e) {
  ImplicitLocOpBuilder &b = e.builder;
  auto word = [&](uint64_t bits) {
    return Scalar(b,
                  arith::ConstantOp::create(
                      b, b.getI64IntegerAttr(static_cast<int64_t>(bits))),
                  /*isUnsigned=*/true);
  };
  // SplitMix64, whose state after any number of steps is one product.
  auto mix = [&](Scalar z) {
    z = (z ^ (z >> 30)) * word(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * word(0x94d049bb133111eb);
    return z ^ (z >> 31);
  };
  Scalar steps = e.value(linearize(e.index, op.getShape()) + 1);
  Scalar seed = word(op.getSeed());
  if (Value key = op.getKey())
    seed = seed + mix(seed.like(Value(e.read(key, {}))));
  Scalar bits = mix(mix(seed) + steps * word(0x9e3779b97f4a7c15));
  auto getFraction = [&](int shift) {
    return ((bits >> shift) & bits.like(0xffffff)).to(b.getF32Type()) * 0x1p-24;
  };
  Scalar u = getFraction(40);
  if (op.getDistribution() == Distribution::uniform)
    return u;
  // Box and Muller's transform.
  Scalar radius =
      ((u.like(1) - u).apply<math::LogOp>() * -2).apply<math::SqrtOp>();
  return radius *
         (getFraction(16) * (2 * std::numbers::pi)).apply<math::CosOp>();
}

} // namespace mlir::trt
