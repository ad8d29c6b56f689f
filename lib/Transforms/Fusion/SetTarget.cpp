//===- SetTarget.cpp - What a module is compiled for ----------------------===//

#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SETTARGETPASS
#include "trt/Transforms/Passes.h.inc"

namespace {
struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<kernel::Target> parsed = kernel::parseTarget(target);
    if (!parsed) {
      emitError(getOperation().getLoc(), llvm::toString(parsed.takeError()));
      return signalPassFailure();
    }
    parsed->blockMemory =
        std::min<int64_t>(parsed->blockMemory, maxSharedMemory);
    kernel::setTarget(getOperation(), *parsed);
  }
};
} // namespace

} // namespace mlir::trt
