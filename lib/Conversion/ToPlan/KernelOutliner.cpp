//===- KernelOutliner.cpp - Fusions into kernels --------------------------===//

#include "KernelOutliner.h"
#include "Faults.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Plan/Plan.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::trt {

static Operation *createModule(ImplicitLocOpBuilder &b,
                               const kernel::Target &target) {
  Operation *module = nullptr;
  if (target.isGPU()) {
    Attribute chip = NVVM::NVVMTargetAttr::get(b.getContext(), /*optLevel=*/2,
                                               "nvptx64-nvidia-cuda",
                                               target.processor, "+ptx87");
    module = gpu::GPUModuleOp::create(b, "unnamed", ArrayRef(chip));
  } else {
    module = ModuleOp::create(b);
  }
  kernel::setTarget(module, target);
  return module;
}

/// Makes `tensor` a result, so that it is rounded and checked as those are.
static void returnOnChip(func::FuncOp function, Value tensor) {
  Operation *end = &function.front().back();
  if (llvm::is_contained(end->getOperands(), tensor))
    return;
  end->insertOperands(end->getNumOperands(), tensor);
  kernel::updateSignature(function);
  function.setResultAttr(end->getNumOperands() - 1, kernel::kOnChipAttr,
                         UnitAttr::get(function.getContext()));
}

KernelOutliner::Kernel KernelOutliner::outline(kernel::FusionOp fusion,
                                               Attribute schedule,
                                               ArrayRef<Dims> inputStrides,
                                               ArrayRef<Dims> resultStrides) {
  ImplicitLocOpBuilder b(fusion.getLoc(), fusion.getContext());
  OwningOpRef<Operation *> kernel = createModule(b, kernel::getTarget(fusion));
  kernel->setAttr(kernel::kScheduleAttr, schedule);
  // Most variants serve sizes that fit in L2, so they need no second kernel.
  if (Attribute backwards = fusion->getAttr(kernel::kBackwardsAttr);
      backwards &&
      (schedule == fusion.getScheduleAttr() || fusion->hasAttr(kTrialAttr)))
    kernel->setAttr(kernel::kBackwardsAttr, backwards);
  if (Attribute loop = fusion->getAttr(kernel::kRecurrenceAttr))
    kernel->setAttr(kernel::kRecurrenceAttr, loop);
  if (kernel::isForGPU(fusion) &&
      fusion->getParentOfType<func::FuncOp>().getName() == plan::kRefitFunction)
    kernel->setAttr(plan::kExactAttr, b.getUnitAttr());

  b.setInsertionPointToEnd(&kernel->getRegion(0).front());
  Operation *root = fusion.getRoot();
  StringRef name = root ? root->getName().stripDialect() : "map";
  auto function =
      func::FuncOp::create(b, name,
                           b.getFunctionType(fusion.getInputs().getTypes(),
                                             fusion.getResultTypes()));
  IRMapping copies;
  fusion.getRegion().cloneInto(&function.getBody(), copies);
  Operation *yield = &function.front().back();
  b.setInsertionPoint(yield);
  func::ReturnOp::create(b, yield->getOperands());
  yield->erase();
  if (kernel::GemmOp next =
          root ? kernel::findChainedGemm(copies.lookup(root)) : nullptr)
    returnOnChip(function, next.getLhs());

  for (auto [i, input, strides] :
       llvm::enumerate(fusion.getInputs(), inputStrides)) {
    if (strides != getDenseStrides(getDims(input)))
      function.setArgAttr(i, kernel::kStridesAttr,
                          b.getAttr<ShapeAttr>(ArrayRef(strides)));
    // A scatter may get its result's memory in place of its data.
    Value argument = fusion.getBody()->getArgument(i);
    if (kernel::isInvariant(input) &&
        llvm::none_of(fusion.getOps<ScatterOp>(), [&](ScatterOp scatter) {
          return scatter.getData() == argument;
        }))
      function.setArgAttr(i, kernel::kConstantAttr, b.getUnitAttr());
  }
  for (auto [i, result, strides] :
       llvm::enumerate(fusion.getResults(), resultStrides))
    if (strides != getDenseStrides(getDims(result)))
      function.setResultAttr(i, kernel::kStridesAttr,
                             b.getAttr<ShapeAttr>(ArrayRef(strides)));

  ArrayAttr faults =
      numberFaults(function, fusion->getParentOfType<func::FuncOp>());

  std::string text;
  llvm::raw_string_ostream os(text);
  kernel->print(os, OpPrintingFlags().useLocalScope().assumeVerified());
  auto [entry, isNew] = kernels.try_emplace(text, *kernel);
  if (isNew) {
    SymbolTable::setSymbolName(*kernel,
                               (name + "_" + Twine(kernels.size() - 1)).str());
    module.push_back(kernel.release());
  }
  return {entry->second, faults};
}

} // namespace mlir::trt
