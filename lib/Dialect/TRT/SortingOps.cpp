//===- SortingOps.cpp - Scans, sorts and selections -----------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

static LogicalResult yieldIndices(ShapeRule &rule, ArrayRef<Dim> sizes) {
  return rule.yield(sizes, IntegerType::get(rule.getContext(), 64));
}

LogicalResult CumulativeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Value input = op.getInput();
  if (op.getKind() != ReduceKind::sum && op.getKind() != ReduceKind::prod)
    return rule.fail("expected sum or prod, got ", stringifyEnum(op.getKind()));
  if (failed(checkNumber(rule, input)) ||
      failed(checkAxis(rule, op.getAxis(), getRank(input))))
    return failure();
  return rule.yield(getDims(input), getElementTypeOrSelf(input));
}

LogicalResult TopKOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims sizes = getDims(op.getInput());
  if (failed(checkAxis(rule, op.getAxis(), sizes.size())))
    return failure();
  Dim k = op.getK(), size = std::exchange(sizes[op.getAxis()], k);
  return failure(
      failed(rule.require(isLessEqual(0, k) * isLessEqual(k, size),
                          "expected k from 0 to {}, got {}", {size, k})) ||
      failed(checkSortable(rule, size)) ||
      failed(rule.yield(sizes, getElementTypeOrSelf(op.getInput()))) ||
      failed(yieldIndices(rule, sizes)));
}

LogicalResult NonZeroOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dim count = product(getDims(op.getInput()));
  return failure(failed(checkSortable(rule, count)) ||
                 failed(yieldIndices(rule, {getRank(op.getInput()), count})) ||
                 failed(yieldIndices(rule, {})));
}

LogicalResult UniqueOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkAxis(rule, op.getAxis(), getRank(op.getInput()))))
    return failure();
  Dim size = getDims(op.getInput())[op.getAxis()];
  return failure(
      failed(checkSortable(rule, size)) || failed(yieldIndices(rule, size)) ||
      failed(yieldIndices(rule, size)) || failed(yieldIndices(rule, size)) ||
      failed(yieldIndices(rule, {})));
}

//===----------------------------------------------------------------------===//
// NMSOp
//===----------------------------------------------------------------------===//

static LogicalResult checkBoxes(ShapeRule &rule, ArrayRef<Dim> boxes,
                                ArrayRef<Dim> scores) {
  if (scores.size() != 3 || (boxes.size() != 3 && boxes.size() != 4))
    return rule.fail("expected boxes of rank 3 or 4 and scores of rank 3, got ",
                     toString(boxes), " and ", toString(scores));
  constexpr StringLiteral names[] = {"batch items", "boxes", "classes"};
  for (auto [name, ofBoxes, ofScores] :
       llvm::zip(names, boxes.drop_back(), scores))
    if (failed(rule.requireEqual(ofScores, ofBoxes,
                                 "the number of scored " + name)))
      return failure();
  return rule.requireEqual(boxes.back(), 4, "the length of a box");
}

Dim NMSOp::getRoomPerClass(Adaptor op) {
  Dim room = min(getDims(op.getScores())[1], max(op.getMaxPerClass(), 0));
  if (IntegerAttr limit = op.getBoxLimitAttr())
    room = min(room, limit.getInt());
  return room;
}

LogicalResult NMSOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims scores = getDims(op.getScores());
  for (Value operand : op.getOperands())
    if (failed(checkFloat(rule, operand)))
      return failure();
  for (Value threshold : op.getOperands().drop_front(2))
    if (failed(rule.requireEqual(product(getDims(threshold)), 1,
                                 "the number of elements in a threshold")))
      return failure();
  if (IntegerAttr limit = op.getBoxLimitAttr(); limit && limit.getInt() < 1)
    return rule.fail("expected a box limit of at least 1, got ",
                     limit.getInt());
  return failure(failed(checkBoxes(rule, getDims(op.getBoxes()), scores)) ||
                 failed(checkSortable(rule, product(scores))) ||
                 failed(yieldIndices(
                     rule, {scores[0] * scores[2] * getRoomPerClass(op), 3})) ||
                 failed(yieldIndices(rule, {})));
}
