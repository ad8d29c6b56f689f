//===- Faults.cpp - What a kernel can report ------------------------------===//

#include "Faults.h"
#include "Descriptions.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Precision.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

constexpr StringLiteral kOverflow =
    "a value is beyond 65504, the range of FP16. Pin this layer to FP32, or "
    "build with BF16 in place of FP16";

/// Whether no element of the result is larger than the operands' largest.
static bool staysWithinOperands(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](ActivationOp activation) {
        using enum ActivationKind;
        return llvm::is_contained({relu, gelu_erf, gelu_tanh, thresholded_relu},
                                  activation.getKind());
      })
      .Case([](ElementwiseOp binary) {
        using enum ElementwiseKind;
        return llvm::is_contained({min, max}, binary.getKind());
      })
      .Case([](ReduceOp reduce) {
        using enum ReduceKind;
        return llvm::is_contained({min, max, mean}, reduce.getKind());
      })
      .Case([](SampleOp sample) {
        return sample.getInterpolation() == Interpolation::linear;
      })
      .Case<SelectOp, PoolOp, RoiAlignOp, ScatterOp, kernel::PackOp,
            kernel::AttentionOp>([](auto) { return true; })
      .Default(op->hasTrait<IndexMap>());
}

/// The op of the kernel through which `tensor` may leave the range of FP16.
static Operation *findOverflow(Value tensor, DictionaryAttr unchecked) {
  SetVector<Value> pending;
  pending.insert(tensor);
  for (size_t i = 0; unchecked && i < pending.size(); ++i) {
    Operation *op = pending[i].getDefiningOp();
    if (!op || !getElementTypeOrSelf(pending[i]).isF16() ||
        getSplatValue(pending[i]))
      continue;
    if (staysWithinOperands(op)) {
      pending.insert_range(op->getOperands());
      continue;
    }
    SmallVector<StringAttr, 1> layers = getLayerNames(op->getLoc());
    if (layers.empty() || !llvm::all_of(layers, [&](StringAttr layer) {
          return unchecked.contains(layer);
        }))
      return op;
  }
  return nullptr;
}

ArrayAttr numberFaults(func::FuncOp kernel, func::FuncOp network) {
  Builder b(kernel);
  SmallVector<Attribute> messages;
  auto add = [&](Operation *cause, StringRef message) {
    messages.push_back(b.getStringAttr(describe(cause, message)));
    return b.getI64IntegerAttr(std::ssize(messages) - 1);
  };
  for (CheckOp check : kernel.getOps<CheckOp>()) {
    check->setAttr(kernel::kFaultAttr, add(check, check.getMessage()));
    check.setMessage("");
  }

  auto unchecked = network->getAttrOfType<DictionaryAttr>(kUncheckedAttr);
  // Of the tensor core kernels, only this one computes an operand itself.
  for (auto matmul : kernel.getOps<kernel::SkinnyGemmOp>())
    if (Operation *cause = findOverflow(matmul.getLhs(), unchecked))
      matmul->setAttr(kernel::kFaultAttr, add(cause, kOverflow));
  for (auto [i, result] : llvm::enumerate(kernel.front().back().getOperands()))
    if (Operation *cause = findOverflow(result, unchecked))
      kernel.setResultAttr(i, kernel::kFaultAttr, add(cause, kOverflow));
  return messages.empty() ? nullptr : b.getArrayAttr(messages);
}

} // namespace mlir::trt
