//===- Compile.cpp - From a network to a plan -----------------------------===//

#include "trt/Compiler/Compile.h"
#include "Compiler/Tuning/Tuner.h"
#include "Generate.h"
#include "PrecisionOptions.h"
#include "ShapeInputs.h"
#include "WeightLimits.h"
#include "Weights.h"
#include "trt/Compiler/Pipelines.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/Verifier.h"

namespace mlir::trt {

static LogicalResult run(ModuleOp module,
                         function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return pm.run(module);
}

static FailureOr<func::FuncOp> getNetwork(ModuleOp module) {
  if (failed(verify(module)))
    return failure();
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

/// A workspace that depends on the shapes is checked when those are set.
static LogicalResult limitWorkspaces(func::FuncOp network, int64_t limit) {
  if (limit == INT64_MAX)
    return success();
  WalkResult result = network.walk([&](PluginOp op) -> WalkResult {
    NamedAttrList record(op.getPlugin());
    record.set("max_workspace", Builder(op).getI64IntegerAttr(limit));
    op.setPluginAttr(record.getDictionary(op.getContext()));
    auto bytes = op.getPlugin().getAs<IntegerAttr>("workspace");
    if (!bytes || bytes.getInt() <= limit)
      return success();
    return emitError(op.getLoc(), "the plugin needs a workspace of ")
           << bytes.getInt() << " bytes; raise the WORKSPACE limit of "
           << limit;
  });
  return failure(result.wasInterrupted());
}

/// Adds the program for `target` to `writer`, which borrows its `weights`.
static LogicalResult compileTarget(ModuleOp module, StringRef target,
                                   const BuildOptions &options,
                                   const Phase &parent, PlanWriter &writer,
                                   WeightPreparer &weights) {
  Phase phase(parent, "Compiling for " + target, 4);
  if (failed(run(module,
                 [&](OpPassManager &pm) {
                   buildFusePipeline(pm, target, options.tf32,
                                     options.fastAccumulation,
                                     options.maxSharedMemory);
                 })) ||
      failed(checkWeightSizes(module)) || failed(phase.step()))
    return failure();
  if (failed(tuneSchedules(module, options, weights, phase)) ||
      failed(phase.step()))
    return failure();
  FailureOr<CompiledKernels> kernels = generateKernels(module, options, phase);
  if (failed(kernels) || failed(phase.step()))
    return failure();
  if (failed(weights.addProgram(module, *kernels, writer)))
    return failure();
  return phase.step();
}

static std::unique_ptr<::trt::IHostMemory> write(PlanWriter &writer,
                                                 Location location) {
  std::unique_ptr<::trt::IHostMemory> file = writer.write();
  if (!file)
    emitError(location, "out of memory for the plan");
  return file;
}

LogicalResult specialize(ModuleOp network, const BuildOptions &options) {
  FailureOr<func::FuncOp> function = getNetwork(network);
  return failure(failed(function) ||
                 failed(specializeShapes(*function, options.profiles)) ||
                 failed(bindShapeInputs(*function, options.profiles)));
}

std::unique_ptr<::trt::IHostMemory> compile(ModuleOp network,
                                            const BuildOptions &options) {
  Phase phase(network.getContext(), options.monitor, "Building the plan",
              1 + options.targets.size());
  OwningOpRef<ModuleOp> simplified = network.clone();
  FailureOr<func::FuncOp> function = getNetwork(*simplified);
  WeightPreparer weights(options);
  if (failed(function) || failed(applyPrecisionOptions(*function, options)) ||
      failed(weights.takeNamed(*simplified)) ||
      failed(specialize(*simplified, options)) ||
      failed(limitWorkspaces(*function, options.maxWorkspace)) ||
      failed(run(*simplified,
                 [&](OpPassManager &pm) {
                   buildSimplifyPipeline(pm, options.precision);
                 })) ||
      failed(phase.step()))
    return nullptr;
  if (!options.checksOverflow)
    (*function)->removeAttr(kUncheckedAttr);

  PlanWriter writer(options);
  for (const std::string &target : options.targets)
    if (OwningOpRef<ModuleOp> module = simplified->clone();
        failed(
            compileTarget(*module, target, options, phase, writer, weights)) ||
        failed(phase.step()))
      return nullptr;
  return write(writer, network.getLoc());
}

std::unique_ptr<::trt::IHostMemory> resume(ModuleOp module) {
  // The pipelines leave the network's function the name that it came with.
  SmallVector<Operation *> networks;
  for (Operation &op : *module.getBody())
    if (isa<func::FuncOp, plan::ProgramOp>(op) &&
        SymbolTable::getSymbolName(&op) != kernel::kWeightsFunction)
      networks.push_back(&op);
  if (networks.size() != 1) {
    emitError(module.getLoc(), "expected one network beside @weights, got ")
        << networks.size();
    return nullptr;
  }
  SymbolTable::setSymbolName(networks.front(), "main");

  BuildOptions options;
  Phase phase(module.getContext(), nullptr, "Building the plan", 1);
  WeightPreparer weights(options);
  PlanWriter writer(options);
  if (failed(checkWeightSizes(module)))
    return nullptr;
  FailureOr<CompiledKernels> kernels = generateKernels(module, options, phase);
  if (failed(kernels) || failed(weights.addProgram(module, *kernels, writer)))
    return nullptr;
  return write(writer, module.getLoc());
}

} // namespace mlir::trt
