//===- SetTarget.cpp - What a module is compiled for ----------------------===//

#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SETTARGETPASS
#include "trt/Transforms/Passes.h.inc"

namespace {
struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!kernel::findTarget(target)) {
      emitError(getOperation().getLoc(), "unknown target '")
          << target << "'; the targets are "
          << llvm::join(kernel::getTargetNames(), ", ");
      return signalPassFailure();
    }
    getOperation()->setAttr(kernel::kTargetAttr,
                            StringAttr::get(&getContext(), target));
  }
};
} // namespace

} // namespace mlir::trt
