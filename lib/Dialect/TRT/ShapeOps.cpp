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

LogicalResult PluginOp::inferShapes(Adaptor op, ShapeRule &rule) {
  ArrayRef<Dim> sizes = op.getSizes();
  if (failed(checkCount(rule, "ranks", op.getRanks().size(),
                        op.getTypes().size())) ||
      failed(checkSizes(rule, sizes)))
    return failure();
  for (auto [type, rank] : llvm::zip_equal(
           op.getTypes().getAsValueRange<TypeAttr>(), op.getRanks())) {
    if (!type.isIntOrFloat())
      return rule.fail("expected an element type, got ", type);
    if (rank < 0 || rank > std::ssize(sizes))
      return rule.fail("expected ", rank, " more sizes, got ", sizes.size());
    if (failed(rule.yield(sizes.take_front(rank), type)))
      return failure();
    sizes = sizes.drop_front(rank);
  }
  return checkCount(rule, "sizes", op.getSizes().size(),
                    op.getSizes().size() - sizes.size());
}

LogicalResult PluginOp::verify() {
  ShapeRule rule(getContext(), getLoc());
  if (failed(inferShapes(*this, rule)))
    return failure();
  if (!mayBeSameTypes(rule.getResultTypes(), getResultTypes()))
    return rule.fail("expected the results that 'to' and 'sizes' describe");
  return success();
}
