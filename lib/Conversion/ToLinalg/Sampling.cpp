//===- Sampling.cpp - Formulas of interpolated values ---------------------===//

#include "Element.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::trt {

namespace {

class Sampler {
public:
  Sampler(SampleOp op, Element &e)
      : op(op), e(e), sizes(getDims(op.getInput())) {
    for (auto [axis, coordinate] :
         llvm::zip_equal(op.getAxes(), op.getCoordinates()))
      taps.push_back(getTaps(e.readBroadcast(coordinate), sizes[axis]));
  }

  Scalar compute() {
    return sumFrom(0, getBroadcastIndex(e.index, sizes, getDims(op)),
                   e.holds(1));
  }

private:
  struct Tap {
    Dim index;
    Scalar isInside;
    std::optional<Scalar> weight;
  };

  Tap getTap(Scalar position, const Dim &size, std::optional<Scalar> weight) {
    Scalar last = e.value(size - 1).to(position.getType()),
           isInside = e.holds(1);
    auto fold = [&](const Dim &period, const Dim &mirror) {
      Scalar phase = position.modulo(e.value(max(period, 1)));
      return phase.min(e.value(mirror) - phase);
    };
    if (op.getBoundary() == Boundary::zero)
      isInside = (position >= 0) & (position <= last);
    else if (op.getBoundary() == Boundary::reflect)
      position = fold(2 * size - 2, 2 * size - 2);
    else if (op.getBoundary() == Boundary::symmetric)
      position = fold(2 * size, 2 * size - 1);
    return {
        e.asIndex(position.min(last).max(0).to(e.builder.getI64Type()), size),
        isInside, weight};
  }

  /// The weights of the neighbours of a point `t` past the middle one.
  SmallVector<Scalar> getWeights(Scalar t) {
    Scalar u = t.like(1) - t;
    if (op.getInterpolation() == Interpolation::linear)
      return {u, t};
    double a = op.getCoefficient().convertToDouble();
    auto inner = [&](Scalar d) { return (d * (a + 2) - (a + 3)) * d * d + 1; };
    return {t * u * u * a, inner(t), inner(u), u * t * t * a};
  }

  SmallVector<Tap, 0> getTaps(Scalar coordinate, const Dim &size) {
    Type i64 = e.builder.getI64Type();
    if (!coordinate.isFloat())
      return {getTap(coordinate.to(i64), size, std::nullopt)};
    // An infinite coordinate is just far outside. Converting it or NaN to an
    // integer would be undefined.
    bool isNarrow =
        size.getRange().max < 1 << 29 &&
        llvm::is_contained({Boundary::zero, Boundary::clamp}, op.getBoundary());
    double far = isNarrow ? 0x1p30 : 0x1p40;
    coordinate = coordinate.max(-far).min(far);
    Scalar below = coordinate.apply<math::FloorOp>();
    Scalar whole = below.equals(below)
                       .choose(below, -far)
                       .to(isNarrow ? e.builder.getI32Type() : i64);
    SmallVector<Scalar> weights = getWeights(
        (coordinate - below).to(kernel::getComputeType(op.getType())));
    SmallVector<Tap, 0> result;
    int64_t offset = 1 - std::ssize(weights) / 2;
    for (Scalar weight : weights)
      result.push_back(
          getTap(whole + static_cast<double>(offset++), size, weight));
    return result;
  }

  Scalar sumFrom(size_t k, Dims at, Scalar isInside) {
    if (k == taps.size())
      return isInside.choose(
          e.read(op.getInput(), at, isLess(0, product(sizes))), 0);
    std::optional<Scalar> sum;
    for (const Tap &tap : taps[k]) {
      at[op.getAxes()[k]] = tap.index;
      Scalar term = sumFrom(k + 1, at, isInside & tap.isInside);
      if (tap.weight)
        term = term * *tap.weight;
      sum = sum ? *sum + term : term;
    }
    return *sum;
  }

  SampleOp op;
  Element &e;
  Dims sizes;
  SmallVector<SmallVector<Tap, 0>> taps;
};

} // namespace

Scalar computeSample(SampleOp op, Element &e) {
  return Sampler(op, e).compute();
}

} // namespace mlir::trt
