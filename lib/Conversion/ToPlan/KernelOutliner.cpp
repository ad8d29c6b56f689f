//===- KernelOutliner.cpp - Fusions into kernels --------------------------===//

#include "KernelOutliner.h"
#include "trt/Dialect/Plan/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

ModuleOp KernelOutliner::outline(kernel::FusionOp fusion,
                                 ArrayRef<Dims> inputStrides,
                                 ArrayRef<Dims> resultStrides) {
  ImplicitLocOpBuilder b(fusion.getLoc(), fusion.getContext());
  OwningOpRef<ModuleOp> kernel = ModuleOp::create(b);
  (*kernel)->setAttr(kernel::kTargetAttr,
                     b.getStringAttr(kernel::getTarget(fusion)));
  (*kernel)->setAttr(kernel::kScheduleAttr, fusion.getScheduleAttr());
  if (Attribute backwards = fusion->getAttr(kernel::kBackwardsAttr))
    (*kernel)->setAttr(kernel::kBackwardsAttr, backwards);
  if (kernel::isForGPU(fusion) &&
      fusion->getParentOfType<func::FuncOp>().getName() == plan::kRefitFunction)
    (*kernel)->setAttr(plan::kExactAttr, b.getUnitAttr());

  b.setInsertionPointToEnd(kernel->getBody());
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

  for (auto [i, input, strides] :
       llvm::enumerate(fusion.getInputs(), inputStrides)) {
    if (strides != getDenseStrides(getDims(input)))
      function.setArgAttr(i, kernel::kStridesAttr,
                          b.getAttr<ShapeAttr>(ArrayRef(strides)));
    if (kernel::isWeights(input))
      function.setArgAttr(i, kernel::kConstantAttr, b.getUnitAttr());
  }
  for (auto [i, result, strides] :
       llvm::enumerate(fusion.getResults(), resultStrides))
    if (strides != getDenseStrides(getDims(result)))
      function.setResultAttr(i, kernel::kStridesAttr,
                             b.getAttr<ShapeAttr>(ArrayRef(strides)));

  std::string text;
  llvm::raw_string_ostream os(text);
  kernel->print(os, OpPrintingFlags().useLocalScope().assumeVerified());
  auto [entry, isNew] = kernels.try_emplace(text, *kernel);
  if (isNew) {
    kernel->setName((name + "_" + Twine(kernels.size() - 1)).str());
    module.push_back(kernel.release());
  }
  return entry->second;
}

std::string getNodeNames(Location location) {
  SetVector<StringRef> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      names.insert(named.getName());
    return WalkResult::advance();
  });
  return llvm::join(names, " + ");
}

static Dim getDepth(kernel::ProductOp op) {
  Dim depth;
  for (auto [tensor, view] : op.getLeftParts())
    depth += view.getSizes().getDims().back();
  if (kernel::TapsAttr taps = op.getTapsAttr())
    return depth / op.getBatch()[0] *
           llvm::product_of(taps.getSizes().asArrayRef());
  return depth;
}

Dim countFlops(kernel::FusionOp fusion) {
  Operation *root = fusion.getRoot();
  if (!root)
    return 0;
  Dim termsPerElement =
      TypeSwitch<Operation *, Dim>(root)
          .Case([](MatMulOp op) { return getDims(op.getLhs()).back(); })
          .Case([](ConvolutionOp op) {
            return product(ArrayRef<Dim>(getDims(op.getFilter())).drop_front());
          })
          .Case([](kernel::ProductOp op) { return getDepth(op); })
          .Case([](kernel::ThinProductOp op) {
            return getDims(op.getLhs()).back();
          })
          .Case([](kernel::AttentionOp op) {
            ArrayRef<Dim> key = op.getKeyView().getSizes().getDims();
            Dim channels = getDims(op).back();
            return key[2] * (key[3] + channels) / channels;
          })
          .Default(Dim(0));
  return 2 * termsPerElement * root->getNumResults() *
         product(getDims(root->getResult(0)));
}

Type getPrecision(kernel::FusionOp fusion) {
  if (Operation *root = fusion.getRoot();
      root && root->hasTrait<Contraction>()) {
    Type type = getElementTypeOrSelf(root->getOperand(0));
    bool isOnTensorCores = isa<kernel::ProductOp, kernel::AttentionOp>(root);
    return type.isF32() && isOnTensorCores
               ? FloatTF32Type::get(type.getContext())
               : type;
  }
  // Indices and masks say little about a kernel that computes floats.
  auto rank = [](Type type) {
    return std::pair(isa<FloatType>(type), type.getIntOrFloatBitWidth());
  };
  Type widest = getElementTypeOrSelf(fusion.getResult(0));
  for (Value tensor :
       llvm::concat<Value>(fusion.getInputs(), fusion.getResults()))
    if (Type type = getElementTypeOrSelf(tensor); rank(type) > rank(widest))
      widest = type;
  return widest;
}

ArrayAttr getOpNames(kernel::FusionOp fusion) {
  SetVector<Attribute> names;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (!isa<ConstantOp>(op))
      names.insert(op.getName().getIdentifier());
  return ArrayAttr::get(fusion.getContext(), names.getArrayRef());
}

} // namespace mlir::trt
