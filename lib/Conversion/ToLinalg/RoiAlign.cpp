//===- RoiAlign.cpp - The formula of ROI align ----------------------------===//

#include "Element.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::trt {
namespace {

/// The points of a region along one axis of its image.
class Points {
public:
  Points(RoiAlignOp op, Element &e, size_t axis)
      : op(op), e(e), axis(axis), size(getDims(op.getInput())[2 + axis]),
        start(getEdge(0)), binSize(getBinSize()),
        count(op.getPoints()
                  ? start.like(static_cast<double>(op.getPoints()))
                  : clamp(binSize.apply<math::CeilOp>(), 0, 0x1p40)) {}

  /// How many points of a bin can be near the image, if their number is data.
  /// They are then at least half an element apart.
  static Dim getLimit(RoiAlignOp op, size_t axis) {
    return op.getPoints() ? Dim(static_cast<int64_t>(op.getPoints()))
                          : 2 * getDims(op.getInput())[2 + axis] + 8;
  }
  Scalar getCount() const { return count; }
  Scalar countVisited() { return count.min(convert(getLimit(op, axis))); }

  /// A point, and the elements on both sides with their weights.
  struct Point {
    Scalar isNear;
    std::array<std::pair<Dim, Scalar>, 2> neighbours;
  };

  Point locate() {
    Scalar bin = start + convert(e.index[2 + axis]) * binSize,
           number = convert(e.inner[axis]), step = binSize / count.max(1);
    // The visit starts shortly before the image.
    if (!op.getPoints())
      number = number +
               clamp((-(bin + 1) / step - 2).apply<math::FloorOp>(), 0, 0x1p40)
                   .min(count - countVisited());
    Scalar at = bin + (number + 0.5) * step, last = convert(size - 1);
    Scalar isNear = !((at < -1) | (at > convert(size)));
    at = at.max(0).min(last);
    Scalar below = at.apply<math::FloorOp>(), weight = at - below;
    auto getIndex = [&](Scalar x) {
      return e.asIndex(x.equals(x)
                           .choose(x, 0)
                           .to(e.builder.getI32Type())
                           .to(e.builder.getI64Type()),
                       size);
    };
    return {isNear,
            {{{getIndex(below), weight.like(1) - weight},
              {getIndex((below + 1).min(last)), weight}}}};
  }

private:
  Scalar convert(const Dim &dim) { return e.value(dim).to(start.getType()); }

  /// NaN becomes `least`.
  static Scalar clamp(Scalar x, double least, double most) {
    return (x > least).choose(x, least).min(most);
  }

  Scalar getEdge(int64_t column) {
    Scalar x = e.read(op.getBoxes(), {e.index[0], column + (axis == 0)});
    return x.to(kernel::getComputeType(op.getType())) *
               op.getScaleAttr().getValueAsDouble() -
           (op.getCentered() ? 0.5 : 0);
  }

  Scalar getBinSize() {
    Scalar length = getEdge(2) - start;
    return (op.getCentered() ? length : length.max(1)) /
           static_cast<double>(op.getBins()[axis]);
  }

  RoiAlignOp op;
  Element &e;
  size_t axis;
  Dim size;
  Scalar start, binSize, count;
};

} // namespace

Value lowerRoiAlign(TensorDefiner &definer, RoiAlignOp op) {
  Dims sizes = getDims(op), input = getDims(op.getInput());
  SmallVector<Value> extents;
  for (size_t axis : llvm::seq(op.getPoints() ? 0U : 2U))
    extents.push_back(definer.map(sizes, [&](Element &e) {
      return Points(op, e, axis).countVisited().to(e.builder.getI64Type());
    }));

  ReduceKind kind = op.getGreatest() ? ReduceKind::max : ReduceKind::sum;
  auto sample = [&](Element &e) {
    Points::Point row = Points(op, e, 0).locate(),
                  column = Points(op, e, 1).locate();
    Scalar number =
        e.read(op.getImages(), e.index[0]).to(e.builder.getI64Type());
    Dim image = e.asIndex(number.min(e.value(input[0] - 1)).max(0), input[0]);
    std::optional<Scalar> total;
    for (auto &[y, rowWeight] : row.neighbours)
      for (auto &[x, columnWeight] : column.neighbours) {
        Scalar term = e.read(op.getInput(), {image, e.index[1], y, x},
                             isLess(0, product(input))) *
                      (rowWeight * columnWeight);
        total = total ? combine(kind, *total, term) : term;
      }
    return (row.isNear & column.isNear).choose(*total, 0);
  };
  Value totals = definer.reduce(
      kind, sizes, {Points::getLimit(op, 0), Points::getLimit(op, 1)}, sample,
      extents);
  return definer.map(sizes, [&](Element &e) {
    Scalar total = e.read(totals, e.index),
           count = Points(op, e, 0).getCount() * Points(op, e, 1).getCount();
    return op.getGreatest() ? (count > 0).choose(total, 0)
                            : total / count.max(1);
  });
}

} // namespace mlir::trt
