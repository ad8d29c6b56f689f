//===- ShapeOps.cpp - Constants and shapes --------------------------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/TRT.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::trt;

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

LogicalResult DimsOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims shape(op.getShape().begin(), op.getShape().end());
  if (failed(checkSizes(rule, shape)) ||
      failed(checkCount(rule, "values", op.getValues().size(),
                        product(shape).getConstantTerm())))
    return failure();
  return rule.yield(shape, IntegerType::get(rule.getContext(), 64));
}

OpFoldResult DimsOp::fold(FoldAdaptor) {
  if (!getType().hasStaticShape())
    return {};
  SmallVector<int64_t> values;
  for (const Dim &value : getValues()) {
    if (!value.isConstant())
      return {};
    values.push_back(value.getConstantTerm());
  }
  return DenseIntElementsAttr::get(getType(), values);
}

LogicalResult ReadDimsOp::verify() {
  Dim count = product(getDims(getInput()));
  if (count != static_cast<int64_t>(getSymbols().size()))
    return emitOpError() << "expected a symbol for each of " << count.str()
                         << " elements, got " << getSymbols().size();
  for (const Dim &symbol : getSymbols())
    if (!symbol.getSymbol())
      return emitOpError() << "expected a symbol, got " << symbol.str();
  return success();
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (op.getCondition().getConstant().value_or(0) == 0)
    return failure();
  rewriter.eraseOp(op);
  return success();
}
