//===- SamplingOps.cpp - Interpolated and random values -------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

/// The formula is unrolled over all the elements that it reads.
static constexpr int64_t kMaxTaps = 256;

LogicalResult SampleOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  ArrayRef<int64_t> axes = op.getAxes();
  if (axes.empty())
    return rule.fail("expected at least one axis");
  if (failed(checkSameRank(rule, op.getOperands())) ||
      failed(checkCount(rule, "axes", axes.size(), op.getCoordinates().size())))
    return failure();

  Dims sizes = getDims(input);
  for (int64_t axis : axes) {
    if (failed(checkAxis(rule, axis, getRank(input))))
      return failure();
    if (llvm::count(axes, axis) > 1)
      return rule.fail("expected distinct axes, got ", axis, " twice");
    sizes[axis] = 1;
  }
  int64_t taps = 1;
  for (Value coordinate : op.getCoordinates()) {
    if (failed(checkNumber(rule, coordinate)) ||
        failed(broadcastWith(rule, sizes, getDims(coordinate))))
      return failure();
    if (isa<FloatType>(getElementTypeOrSelf(coordinate)))
      taps *= op.getInterpolation() == Interpolation::cubic ? 4 : 2;
    if (taps > kMaxTaps)
      return rule.fail("expected at most ", kMaxTaps, " elements in a sample");
  }
  if (taps > 1 && failed(checkFloat(rule, input)))
    return failure();
  return rule.yield(sizes, getElementTypeOrSelf(input));
}

LogicalResult RandomOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSizes(rule, op.getShape())))
    return failure();
  return rule.yield(op.getShape(), Float32Type::get(rule.getContext()));
}
