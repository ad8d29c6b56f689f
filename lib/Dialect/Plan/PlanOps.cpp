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

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!symbols.lookupNearestSymbolFrom<ModuleOp>(*this, getKernelAttr()))
    return emitOpError("names no kernel: ") << getKernelAttr();
  return success();
}
