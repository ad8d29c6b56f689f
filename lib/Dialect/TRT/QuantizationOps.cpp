//===- QuantizationOps.cpp - To and from narrow types ---------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

static LogicalResult checkZeroPoint(ShapeRule &rule, Value zeroPoint,
                                    Type expected) {
  if (zeroPoint && getElementTypeOrSelf(zeroPoint) != expected)
    return rule.fail("expected a zero point of type ", expected, ", got ",
                     getElementTypeOrSelf(zeroPoint));
  return success();
}

LogicalResult QuantizeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Type to = op.getTo();
  if (!to.isIntOrFloat() || to.isInteger(1) || to.getIntOrFloatBitWidth() > 16)
    return rule.fail("expected a type of 2 to 16 bits, got ", to);
  if (failed(checkFloat(rule, op.getInput())) ||
      failed(checkSameElementType(rule, {op.getInput(), op.getScale()})) ||
      failed(checkZeroPoint(rule, op.getZeroPoint(), to)))
    return failure();
  return yieldBroadcast(rule, op.getOperands(), to);
}

LogicalResult DequantizeOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkNumber(rule, op.getInput())) ||
      failed(checkFloat(rule, op.getScale())) ||
      failed(checkZeroPoint(rule, op.getZeroPoint(),
                            getElementTypeOrSelf(op.getInput()))))
    return failure();
  return yieldBroadcast(rule, op.getOperands(),
                        getElementTypeOrSelf(op.getScale()));
}
