//===- Generate.cpp - From scheduled fusions to machine code --------------===//

#include "Generate.h"
#include "trt/Compiler/Pipelines.h"
#include "trt/Dialect/Kernel/Kernel.h"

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
                    kernel::getKernels(module).size());
    kernels = compileKernels(module, options.usesKernelCache,
                             [&] { return compiling.step(); });
  }
  if (failed(kernels) || failed(phase.step()))
    return failure();
  return kernels;
}

} // namespace mlir::trt
