//===- Descriptions.cpp - What profiles tell of a launch ------------------===//

#include "Descriptions.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

std::string getNodeNames(Location location) {
  SetVector<StringRef> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      names.insert(named.getName());
    return WalkResult::advance();
  });
  return llvm::join(names, " + ");
}

std::string describe(Operation *op, StringRef message) {
  std::string names = getNodeNames(op->getLoc());
  return names.empty() ? message.str() : (names + ": " + message).str();
}

static Dim getDepth(kernel::GemmOp op) {
  Dim depth;
  for (auto [tensor, view] : op.getLeftParts())
    depth += view.getSizes().getDims().back();
  if (kernel::TapsAttr taps = op.getTapsAttr())
    return depth / op.getBatch()[0] *
           llvm::product_of(taps.getSizes().asArrayRef());
  return depth;
}

/// Of `root`, which may be null, and of any that is chained to it.
static Dim countFlops(Operation *root) {
  if (!root)
    return 0;
  Dim termsPerElement =
      TypeSwitch<Operation *, Dim>(root)
          .Case([](MatMulOp op) { return getDims(op.getLhs()).back(); })
          .Case([](ConvolutionOp op) {
            return product(ArrayRef<Dim>(getDims(op.getFilter())).drop_front());
          })
          .Case([](kernel::GemmOp op) { return getDepth(op); })
          .Case([](kernel::SkinnyGemmOp op) {
            return getDims(op.getLhs()).back();
          })
          .Case([](kernel::AttentionOp op) {
            ArrayRef<Dim> key = op.getKeyView().getSizes().getDims();
            Dim channels = getDims(op).back();
            return key[2] * (key[3] + channels) / channels;
          })
          .Default(Dim(0));
  return 2 * termsPerElement * root->getNumResults() *
             product(getDims(root->getResult(0))) +
         countFlops(kernel::findChained(root));
}

Dim countFlops(kernel::FusionOp fusion) { return countFlops(fusion.getRoot()); }

static Dim countElements(Value tensor) { return product(getDims(tensor)); }
static Dim countElements(kernel::ViewAttr view) {
  return product(view.getSizes().getDims());
}

static Dim countReads(kernel::GemmOp op, unsigned operand) {
  if (!op.getPacked().empty() && operand > 0) {
    Dim isSkinny =
        isLessEqual(op.getRows(), kernel::SkinnyGemm::kMaxQuantizedRows);
    return countElements(op.getOperand(operand)) *
           (operand == 1 ? 1 - isSkinny : isSkinny);
  }
  if (operand == 1 && op.getIndices())
    return min(countElements(op.getRhsView()),
               op.getBatch()[0] *
                   product(op.getRhsView().getSizes().getDims().drop_front()));
  if (operand == 1)
    return countElements(op.getRhsView());
  if (op.getOperand(operand) == op.getIndices())
    return op.getBatch()[0];
  kernel::ViewAttr view = op.getLeftParts()[operand ? operand - 1 : 0].second;
  kernel::TapsAttr taps = op.getTapsAttr();
  if (!taps)
    return countElements(view);
  return min(countElements(view),
             op.getRows() * view.getSizes().getDims().back() *
                 llvm::product_of(taps.getSizes().asArrayRef()));
}

static Dim countNeededElements(Value tensor);

/// A bound on the elements that `use` needs.
static Dim countReads(OpOperand &use) {
  Dim all = countElements(use.get());
  unsigned operand = use.getOperandNumber();
  return TypeSwitch<Operation *, Dim>(use.getOwner())
      .Case<CastOp, GatherOp, ReshapeOp, SliceOp, TransposeOp, kernel::RemapOp>(
          [&](auto op) { return operand ? all : countNeededElements(op); })
      .Case([&](ScatterOp) { return operand ? all : 0; })
      .Case([&](ConvolutionOp op) {
        Dims filter = getDims(op.getFilter());
        return operand ? all
                       : countElements(op) / filter.front() *
                             static_cast<int64_t>(op.getGroups()) *
                             product(ArrayRef(filter).drop_front());
      })
      .Case([&](kernel::GemmOp op) { return countReads(op, operand); })
      .Case([&](kernel::SkinnyGemmOp op) {
        return op.getIndices() && getRank(use.get()) > 3
                   ? min(all, all / getDims(use.get())[0] *
                                  countElements(op.getIndices()))
                   : all;
      })
      .Case([&](kernel::AttentionOp op) {
        std::array views = {op.getQueryView(), op.getKeyView(),
                            op.getValueView()};
        return operand < views.size() ? countElements(views[operand]) : all;
      })
      .Default(all);
}

static Dim countNeededElements(Value tensor) {
  Dim all = countElements(tensor), sum;
  for (OpOperand &use : tensor.getUses()) {
    Dim count = countReads(use);
    if (count == all)
      return all;
    sum += count;
  }
  return min(sum, all);
}

Dim countBytes(kernel::FusionOp fusion) {
  Dim bytes;
  for (Value input : fusion.getBody()->getArguments())
    bytes +=
        countNeededElements(input) * kernel::getElementBytes(input.getType());
  // A scatter works in place.
  for (OpResult result : fusion.getResults()) {
    ScatterOp scatter = kernel::findScatter(fusion, result.getResultNumber());
    bytes += countElements(scatter ? Value(scatter.getUpdates()) : result) *
             kernel::getElementBytes(result.getType());
  }
  return bytes;
}

Type getPrecision(kernel::FusionOp fusion) {
  if (Operation *root = fusion.getRoot();
      root && root->hasTrait<Contraction>()) {
    Type type = getElementTypeOrSelf(root->getOperand(0));
    bool isOnTensorCores = isa<kernel::GemmOp, kernel::AttentionOp>(root);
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
