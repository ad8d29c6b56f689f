//===- Compile.cpp - From a network to a plan -----------------------------===//

#include "trt/Compiler/Compile.h"
#include "Tuner.h"
#include "Weights.h"
#include "trt/Compiler/Pipelines.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/Verifier.h"

namespace mlir::trt {

static LogicalResult run(ModuleOp module,
                         function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return pm.run(module);
}

static FailureOr<func::FuncOp> getNetwork(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(*module.getBody()) || functions.empty() ||
      !(*functions.begin()).getBody().hasOneBlock())
    return emitError(module.getLoc(),
                     "expected a module of one function with one block");
  func::FuncOp network = *functions.begin();
  for (Type type : llvm::concat<const Type>(network.getArgumentTypes(),
                                            network.getResultTypes()))
    if (!isa<RankedTensorType>(type))
      return emitError(network.getLoc(), "expected ranked tensors, got ")
             << type;
  network.setName("main");
  return network;
}

/// Adds the program for `target` to `writer`, which borrows its `weights`.
static LogicalResult compileTarget(ModuleOp module, StringRef target,
                                   const BuildOptions &options,
                                   PlanWriter &writer, WeightBuffers &weights) {
  if (failed(run(module, [&](OpPassManager &pm) {
        buildFusePipeline(pm, target, options.tf32);
      })))
    return failure();
  if (options.timedCandidates > 1 && kernel::isForGPU(module) &&
      failed(tuneSchedules(module, options.timedCandidates)))
    return failure();
  if (failed(run(module, [&](OpPassManager &pm) {
        buildLowerPipeline(pm);
        buildSchedulePipeline(pm);
      })))
    return failure();
  FailureOr<CompiledKernels> kernels = compileKernels(module);
  if (failed(kernels))
    return failure();

  SmallVector<uint32_t> blobs;
  if (auto program =
          module.lookupSymbol<plan::ProgramOp>(kernel::kWeightsFunction)) {
    FailureOr<WeightBuffers> outputs = runWeightProgram(program, *kernels);
    if (failed(outputs))
      return failure();
    for (auto &output : *outputs) {
      blobs.push_back(writer.addBlob(output->getBuffer()));
      weights.push_back(std::move(output));
    }
  }
  return writer.addProgram(module.lookupSymbol<plan::ProgramOp>("main"),
                           *kernels, blobs);
}

std::unique_ptr<::trt::IHostMemory> compile(ModuleOp network,
                                            const BuildOptions &options) {
  if (failed(verify(network)))
    return nullptr;
  OwningOpRef<ModuleOp> simplified = network.clone();
  FailureOr<func::FuncOp> function = getNetwork(*simplified);
  if (failed(function) ||
      failed(specializeShapes(*function, options.profiles)) ||
      failed(run(*simplified, [&](OpPassManager &pm) {
        buildSimplifyPipeline(pm, options.precision);
      })))
    return nullptr;

  PlanWriter writer(options.profiles);
  WeightBuffers weights;
  for (const std::string &target : options.targets)
    if (OwningOpRef<ModuleOp> module = simplified->clone();
        failed(compileTarget(*module, target, options, writer, weights)))
      return nullptr;
  std::unique_ptr<::trt::IHostMemory> file = writer.write();
  if (!file)
    emitError(network.getLoc(), "out of memory for the plan");
  return file;
}

} // namespace mlir::trt
