//===- ExposeFusions.cpp - What kernels store, as debug tensors -----------===//

#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Transforms/Passes.h"
#include "trt/Types.h"

namespace mlir::trt {
#define GEN_PASS_DEF_EXPOSEFUSIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Whether the runtime's API can describe `tensor` as it lies in memory.
bool isPlain(Value tensor) {
  Type type = getElementTypeOrSelf(tensor);
  return getRank(tensor) <= ::trt::Dims::MAX_DIMS &&
         (type.isInteger(1) || type.getIntOrFloatBitWidth() % 8 == 0) &&
         kernel::getStrides(tensor) == getDenseStrides(getDims(tensor));
}

/// The last of the layers that `fusion` stands for.
StringRef getLayerName(kernel::FusionOp fusion) {
  StringRef name = "kernel";
  fusion.getLoc()->walk([&](Location location) {
    if (auto named = dyn_cast<NameLoc>(location))
      name = named.getName();
    return WalkResult::advance();
  });
  return name;
}

struct ExposeFusionsPass : impl::ExposeFusionsPassBase<ExposeFusionsPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    if (!network->removeAttr(kDebugUnfusedAttr))
      return;
    Builder b(network);
    Operation *end = network.front().getTerminator();
    SmallVector<DictionaryAttr> attributes;
    network.getAllResultAttrs(attributes);
    DenseSet<Value> returned(
        llvm::from_range,
        llvm::map_range(end->getOperands(), kernel::getStorage));
    for (kernel::FusionOp fusion : network.getOps<kernel::FusionOp>())
      for (Value result : fusion.getResults())
        if (isPlain(result) && !returned.contains(result) &&
            !(fusion.getNumOperands() &&
              llvm::all_of(fusion.getInputs(), kernel::isWeights)) &&
            llvm::none_of(result.getUsers(), llvm::IsaPred<kernel::AppendOp>)) {
          end->insertOperands(end->getNumOperands(), result);
          attributes.push_back(b.getDictionaryAttr(
              {b.getNamedAttr(kNameAttr,
                              b.getStringAttr(getLayerName(fusion) +
                                              " (unfused " +
                                              Twine(attributes.size()) + ")")),
               b.getNamedAttr(kDebugAttr, b.getUnitAttr())}));
        }
    kernel::updateSignature(network);
    network.setAllResultAttrs(attributes);
  }
};

} // namespace
} // namespace mlir::trt
