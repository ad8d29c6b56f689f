//===- CarryWeightProgram.cpp - The weight program of a refit -------------===//

#include "trt/Conversion/Passes.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CARRYWEIGHTPROGRAMPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

func::FuncOp getOrCreateWeights(ModuleOp module) {
  if (auto found = module.lookupSymbol<func::FuncOp>(kernel::kWeightsFunction))
    return found;
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto weights = func::FuncOp::create(b, kernel::kWeightsFunction,
                                      b.getFunctionType({}, {}));
  kernel::setTarget(weights, kernel::kHost);
  b.setInsertionPointToEnd(weights.addEntryBlock());
  func::ReturnOp::create(b);
  return weights;
}

struct CarryWeightProgramPass
    : impl::CarryWeightProgramPassBase<CarryWeightProgramPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!module->hasAttr(plan::kRefittableAttr))
      return;
    func::FuncOp weights = getOrCreateWeights(module);
    Operation *results = weights.front().getTerminator();
    module.walk([&](ConstantOp constant) {
      auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
      if (!resource || resource.getRawHandle().getBlob() ||
          weights->isAncestor(constant))
        return;
      OpBuilder b(constant);
      unsigned slot = results->getNumOperands();
      constant.replaceAllUsesWith(Value(kernel::WeightOp::create(
          b, constant.getLoc(), constant.getType(), slot)));
      constant->moveBefore(results);
      results->insertOperands(slot, constant.getResult());
    });
    weights.setType(
        FunctionType::get(&getContext(), {}, results->getOperandTypes()));

    func::FuncOp refit = weights.clone();
    refit.setName(plan::kRefitFunction);
    refit->removeAttr(kernel::kTargetAttr);
    module.push_back(refit);
  }
};

} // namespace
} // namespace mlir::trt
