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

LogicalResult RoiAlignOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims input = getDims(op.getInput()), regions = getDims(op.getBoxes()),
       images = getDims(op.getImages());
  if (input.size() != 4 || regions.size() != 2 || images.size() != 1)
    return rule.fail("expected images, regions and their images' numbers of "
                     "ranks 4, 2 and 1");
  ArrayRef<int64_t> bins = op.getBins();
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1 ||
      static_cast<int64_t>(op.getPoints()) < 0)
    return rule.fail("expected two positive numbers of bins, and no negative "
                     "number of points");
  if (failed(rule.require(
          isEqual(regions[1], 4) * isEqual(regions[0], images[0]),
          "expected four coordinates and an image for each region")))
    return failure();
  return rule.yield({regions[0], input[1], bins[0], bins[1]},
                    getElementTypeOrSelf(op.getInput()));
}

LogicalResult RandomOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSizes(rule, op.getShape())))
    return failure();
  return rule.yield(op.getShape(), Float32Type::get(rule.getContext()));
}
