//===- WeightLimits.cpp - Refusing constants that no file could hold ------===//

#include "WeightLimits.h"
#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

static uint64_t countBytes(Value tensor) {
  return llvm::SaturatingMultiply<uint64_t>(
      product(getDims(tensor)).getConstant().value_or(0),
      kernel::getElementBytes(tensor.getType()));
}

LogicalResult checkWeightSizes(ModuleOp module) {
  auto weights = module.lookupSymbol<func::FuncOp>(kernel::kWeightsFunction);
  if (!weights)
    return success();
  // Dequantizing and padding make weights a few times larger.
  constexpr uint64_t kGrowth = 32;
  uint64_t limit = uint64_t{1} << 31;
  weights.walk([&](ConstantOp constant) {
    if (!isa<SplatElementsAttr>(constant.getValue()))
      limit += kGrowth * countBytes(constant);
  });
  WalkResult result = weights.walk([&](Operation *op) -> WalkResult {
    for (Value tensor : op->getResults())
      if (countBytes(tensor) > limit)
        return emitError(
                   op->getLoc(),
                   "expected a computed constant of at most 2 GiB more than ")
               << kGrowth << " times the weights, got one of shape "
               << toString(getDims(tensor));
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace mlir::trt
