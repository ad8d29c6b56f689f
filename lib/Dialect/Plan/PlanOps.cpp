//===- PlanOps.cpp - The plan dialect and its ops -------------------------===//

#include "trt/Dialect/Plan/Plan.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::trt::plan;

#include "trt/Dialect/Plan/PlanDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "trt/Dialect/Plan/PlanTypes.cpp.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/Plan/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "trt/Dialect/Plan/PlanOps.cpp.inc"
      >();
}

static LogicalResult verifyKernel(Operation *op, FlatSymbolRefAttr name,
                                  SymbolTableCollection &symbols) {
  Operation *kernel = symbols.lookupNearestSymbolFrom(op, name);
  if (!kernel || !kernel->hasTrait<OpTrait::SymbolTable>())
    return op->emitOpError("names no kernel: ") << name;
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyKernel(*this, getKernelAttr(), symbols);
}

LogicalResult CanLaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getSymbol().getSymbol())
    return emitOpError("expected a symbol to bind");
  return verifyKernel(*this, getKernelAttr(), symbols);
}

static LogicalResult verifyYields(Operation *op, size_t symbolCount) {
  for (Region &region : op->getRegions()) {
    auto yield = dyn_cast<YieldOp>(region.front().back());
    if (!yield || yield.getBuffers().size() != op->getNumResults() ||
        yield.getDims().size() != symbolCount)
      return op->emitOpError(
          "must yield a buffer for each result and a value for each symbol");
  }
  return success();
}

LogicalResult IfOp::verifyRegions() {
  return verifyYields(*this, getSymbols().size());
}

LogicalResult WhileOp::verifyRegions() {
  if (getInits().size() != getNumResults() ||
      getBody()->getNumArguments() != getNumResults() ||
      getInitialDims().size() != getSymbols().size())
    return emitOpError("needs an initial value for all that it carries");
  return verifyYields(*this, getSymbols().size());
}
