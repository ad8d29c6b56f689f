//===- ReductionOps.cpp - Combining along axes ----------------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

static LogicalResult checkAxes(ShapeRule &rule, ArrayRef<int64_t> axes,
                               Value input) {
  if (axes.empty())
    return rule.fail("expected at least one axis");
  int64_t previous = -1;
  for (int64_t axis : axes) {
    if (failed(checkAxis(rule, axis, getRank(input))))
      return failure();
    if (axis <= previous)
      return rule.fail("expected ascending axes, got ", axis, " after ",
                       previous);
    previous = axis;
  }
  return success();
}

LogicalResult ReduceOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  if (failed(checkNumber(rule, input)) ||
      failed(checkAxes(rule, op.getAxes(), input)))
    return failure();
  Dims sizes = getDims(input);
  for (int64_t axis : op.getAxes())
    sizes[axis] = 1;
  return rule.yield(sizes, getElementTypeOrSelf(input));
}

LogicalResult SoftmaxOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  if (failed(checkFloat(rule, input)) ||
      failed(checkAxis(rule, op.getAxis(), getRank(input))))
    return failure();
  return rule.yield(getDims(input), getElementTypeOrSelf(input));
}

LogicalResult RaggedSoftmaxOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  if (failed(checkSameRank(rule, op.getOperands())) ||
      failed(checkAxis(rule, op.getAxis(), getRank(input))))
    return failure();
  Dims rows = getDims(input), bounds = getDims(op.getBounds());
  rows[op.getAxis()] = 1;
  for (auto [axis, actual, expected] : llvm::enumerate(bounds, rows))
    if (failed(rule.requireEqual(actual, expected,
                                 "the bounds' size on axis " + Twine(axis))))
      return failure();
  return rule.yield(getDims(input), getElementTypeOrSelf(input));
}

LogicalResult NormalizeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  if (failed(checkFloat(rule, input)) ||
      failed(checkAxes(rule, op.getAxes(), input)))
    return failure();
  return rule.yield(getDims(input), getElementTypeOrSelf(input));
}
