//===- Generate.cpp - From scheduled fusions to machine code --------------===//

#include "Generate.h"
#include "trt/Compiler/Pipelines.h"

namespace mlir::trt {

FailureOr<CompiledKernels> generateKernels(ModuleOp module,
                                           const BuildOptions &options,
                                           const Phase &parent) {
  Phase phase(parent, "Generating kernels", 3);
  for (auto build : {buildLowerPipeline, buildSchedulePipeline}) {
    PassManager pm(module.getContext());
    build(pm);
    if (failed(pm.run(module)) || failed(phase.step()))
      return failure();
  }
  FailureOr<CompiledKernels> kernels = failure();
  {
    Phase compiling(phase, "Compiling kernels",
                    llvm::range_size(module.getOps<ModuleOp>()));
    kernels = compileKernels(module, options.usesKernelCache,
                             [&] { return compiling.step(); });
  }
  if (failed(kernels) || failed(phase.step()))
    return failure();
  return kernels;
}

} // namespace mlir::trt
