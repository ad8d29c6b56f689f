//===- PersistentLoops.cpp - Loops that run as one launch -----------------===//

#include "Descriptions.h"
#include "ProgramBuilder.h"
#include "trt/Dialect/Kernel/Recurrence.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::trt {

/// The fusion of `step` again, with a result for each of the loop's.
static OwningOpRef<kernel::FusionOp> copyForLoop(kernel::RecurrentStep &step) {
  kernel::FusionOp fusion = step.fusion;
  OpBuilder b(fusion);
  auto copy = kernel::FusionOp::create(
      b, fusion.getLoc(),
      llvm::map_to_vector(step.results,
                          [&](unsigned i) { return fusion.getType(i); }),
      fusion.getInputs(), nullptr);
  IRMapping mapping;
  fusion.getRegion().cloneInto(&copy.getRegion(), mapping);
  Operation &yield = copy.getBody()->back();
  yield.setOperands(llvm::map_to_vector(
      step.results, [&](unsigned i) { return yield.getOperand(i); }));
  copy->setAttr(kernel::kRecurrenceAttr, step.recurrence);
  return copy;
}

/// Gives a buffer for each result of `op`.
SmallVector<Value> ProgramBuilder::launchLoop(LoopOp op,
                                              kernel::FusionOp fusion,
                                              KernelOutliner::Kernel kernel) {
  for (Operation &inner : op.getBody()->without_terminator())
    if (isa<ConstantOp, kernel::WeightOp>(inner))
      (void)convert(&inner);
  Dim count = *op.getCount();
  for (AssertOp assertion : op.getOps<AssertOp>())
    for (const Dim &i : {Dim(0), count - 1}) {
      auto at = [&](const Dim &x) { return kernel::atIteration(x, op, i); };
      plan::AssertOp::create(
          b, at(assertion.getCondition()),
          describe(assertion, assertion.getMessage()),
          ArrayRef<Dim>(llvm::map_to_vector(
              assertion.getValues().value_or(ArrayRef<Dim>()), at)));
    }
  setBuffers(op.getBody()->getArguments(), getBuffers(op.getInits()));
  // The caller may have put a last state where the first one still lies.
  SmallVector<Value> results;
  for (Value result : op.getResults())
    results.push_back(results.size() < op.getInits().size()
                          ? allocateFor(result)
                          : allocate(result, nullptr));
  plan::LaunchOp launch =
      createLaunch(fusion, kernel, getBuffers(fusion.getInputs()), results);
  Dim weights = kernel::getBytes(fusion.getRoot()->getOperand(1));
  launch.setFlops(launch.getFlops() * count);
  launch.setBytes((launch.getBytes() - weights) * count + weights);
  return results;
}

LogicalResult ProgramBuilder::convertPersistent(LoopOp op, ArrayAttr variants) {
  std::optional<kernel::RecurrentStep> step = kernel::RecurrentStep::of(op);
  auto variant =
      variants.size() == 1 ? dyn_cast<ArrayAttr>(variants[0]) : nullptr;
  if (!step || !variant || variant.size() != 2 || !isa<DimAttr>(variant[0]) ||
      !isa<kernel::RecurrentAttr>(variant[1]))
    return op.emitOpError("expected one GEMM in its body, and one condition "
                          "with a recurrent schedule as its variants");
  Dim condition = cast<DimAttr>(variant[0]).getValue();
  auto schedule = cast<kernel::RecurrentAttr>(variant[1]);

  OwningOpRef<kernel::FusionOp> fusion = copyForLoop(*step);
  auto getStrides = [](ValueRange tensors) {
    return llvm::map_to_vector(tensors, kernel::getStrides);
  };
  KernelOutliner::Kernel kernel =
      outliner.outline(*fusion, schedule, getStrides(fusion->getInputs()),
                       getStrides(fusion->getResults()));
  if (schedule.getCluster() > ::trt::runtime::kMaxPortableCluster) {
    Dim fits =
        Dim::symbol("$" + op.getIndex().getSymbol()->name + ".fits", {0, 1});
    plan::CanLaunchOp::create(b, SymbolTable::getSymbolName(kernel.module),
                              fits);
    condition *= fits;
  }
  if (condition == 1) {
    setBuffers(op.getResults(), launchLoop(op, *fusion, kernel));
    return success();
  }

  auto branch =
      plan::IfOp::create(b, SmallVector<Type>(op.getNumResults(), bufferType),
                         condition, ArrayRef<Dim>());
  Block *block = b.createBlock(&branch.getThenRegion());
  SmallVector<Value> results = launchLoop(op, *fusion, kernel);
  plan::YieldOp::create(b, results, ArrayRef<Dim>());
  releaseBuffers(*block);
  fusion = nullptr;

  block = b.createBlock(&branch.getElseRegion());
  if (failed(convertIterations(op)))
    return failure();
  plan::YieldOp::create(b, getBuffers(op.getResults()), ArrayRef<Dim>());
  releaseBuffers(*block);

  // Both branches write a concatenated output in its place, if it has one.
  b.setInsertionPointAfter(branch);
  for (auto [tensor, own, chosen] :
       llvm::zip_equal(op.getResults(), results, branch.getResults()))
    buffers[tensor] = destinations.lookup(tensor) == own ? own : chosen;
  return success();
}

} // namespace mlir::trt
