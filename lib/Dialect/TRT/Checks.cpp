//===- Checks.cpp - What several shape rules check ------------------------===//

#include "Checks.h"

using namespace mlir;
using namespace mlir::trt;

LogicalResult trt::checkFloat(ShapeRule &rule, Value value) {
  if (Type type = getElementTypeOrSelf(value); !isa<FloatType>(type))
    return rule.fail("expected float elements, got ", type);
  return success();
}

LogicalResult trt::checkBool(ShapeRule &rule, Value value) {
  if (Type type = getElementTypeOrSelf(value); !type.isInteger(1))
    return rule.fail("expected i1 elements, got ", type);
  return success();
}

LogicalResult trt::checkNumber(ShapeRule &rule, Value value) {
  if (getElementTypeOrSelf(value).isInteger(1))
    return rule.fail("expected numbers as elements, got i1");
  return success();
}

LogicalResult trt::checkSameElementType(ShapeRule &rule, ValueRange values) {
  Type first = getElementTypeOrSelf(values.front());
  for (Value value : values)
    if (Type type = getElementTypeOrSelf(value); type != first)
      return rule.fail("expected operands of one element type, got ", first,
                       " and ", type);
  return success();
}

LogicalResult trt::checkSameRank(ShapeRule &rule, ValueRange values) {
  for (Value value : values)
    if (getRank(value) != getRank(values.front()))
      return rule.fail("expected operands of one rank, got ",
                       toString(getDims(values.front())), " and ",
                       toString(getDims(value)));
  return success();
}

LogicalResult trt::checkAxis(ShapeRule &rule, int64_t axis, int64_t rank) {
  if (axis < 0 || axis >= rank)
    return rule.fail("expected an axis in [0, ", rank, "), got ", axis);
  return success();
}

LogicalResult trt::checkCount(ShapeRule &rule, StringRef name, size_t count,
                              size_t expected) {
  if (count != expected)
    return rule.fail("expected ", expected, " entries in '", name, "', got ",
                     count);
  return success();
}

LogicalResult trt::checkSizes(ShapeRule &rule, ArrayRef<Dim> sizes) {
  for (const Dim &size : sizes)
    if (failed(rule.require(isLessEqual(0, size),
                            "expected a size of at least 0, got {}", size)))
      return failure();
  return success();
}

LogicalResult trt::checkSortable(ShapeRule &rule, const Dim &count) {
  return rule.require(isLess(count, 1 << 30),
                      "expected under 2^30 elements to choose from, got {}",
                      count);
}

LogicalResult trt::broadcastWith(ShapeRule &rule, MutableArrayRef<Dim> sizes,
                                 ArrayRef<Dim> others) {
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    const Dim &other = others[axis];
    if (size == other)
      continue;
    if (failed(rule.require(either(isEqual(size, other),
                                   either(isEqual(size, 1), isEqual(other, 1))),
                            "expected sizes that broadcast on axis " +
                                Twine(axis) + ", got {} and {}",
                            {size, other})))
      return failure();
    size = broadcast(size, other);
  }
  return success();
}

LogicalResult trt::yieldBroadcast(ShapeRule &rule, ValueRange operands,
                                  Type elementType) {
  if (failed(checkSameRank(rule, operands)))
    return failure();
  Dims sizes = getDims(operands.front());
  for (Value operand : operands.drop_front())
    if (failed(broadcastWith(rule, sizes, getDims(operand))))
      return failure();
  return rule.yield(sizes, elementType);
}

Value trt::ifSameType(Value value, Value result) {
  // Equal types say nothing about sizes that have no name.
  auto type = cast<RankedTensorType>(result.getType());
  bool isKnown = type.hasStaticShape() || type.getEncoding();
  return isKnown && value.getType() == type ? value : nullptr;
}
