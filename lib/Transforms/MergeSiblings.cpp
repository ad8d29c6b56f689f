//===- MergeSiblings.cpp - One product in place of several ----------------===//
//
// Products of one input with several weight matrices, such as attention's
// queries, keys and values, become one wider product and slices of it.
//
//===----------------------------------------------------------------------===//

#include "TensorBuilder.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::trt {
#define GEN_PASS_DEF_MERGESIBLINGSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

struct Sibling {
  MatMulOp product;
  /// Null without a bias.
  Value bias;
  Value result;
};

/// Whether every axis but the last `rank` has size 1.
bool hasTrueRank(Value tensor, size_t rank) {
  return product(ArrayRef<Dim>(getDims(tensor)).drop_back(rank)) == 1;
}

Sibling withBias(MatMulOp op, ConstantAnalysis &constants) {
  auto add =
      op->hasOneUse() ? dyn_cast<ElementwiseOp>(*op->user_begin()) : nullptr;
  if (add && add.getKind() == ElementwiseKind::add &&
      add.getType() == op.getType() && add->getBlock() == op->getBlock()) {
    Value bias = add.getLhs() == op ? add.getRhs() : add.getLhs();
    if (constants.isConstant(bias) && hasTrueRank(bias, 1) &&
        getDims(bias).back() == getDims(op).back())
      return {op, bias, add};
  }
  return {op, nullptr, op};
}

/// Moves the ops that compute the constant `value` in front of `user`.
void hoistConstant(Value value, Operation *user) {
  Operation *op = value.getDefiningOp();
  if (op->getBlock() != user->getBlock() || op->isBeforeInBlock(user))
    return;
  op->moveBefore(user);
  for (Value operand : op->getOperands())
    hoistConstant(operand, op);
}

void merge(ArrayRef<Sibling> siblings) {
  MatMulOp first = siblings.front().product;
  SmallVector<Value> weights, biases;
  SmallVector<Location> locations;
  for (Sibling sibling : siblings) {
    weights.push_back(sibling.product.getRhs());
    locations.push_back(sibling.product.getLoc());
    if (sibling.bias)
      biases.push_back(sibling.bias);
  }
  for (Value constant : llvm::concat<Value>(weights, biases))
    hoistConstant(constant, first);

  TensorBuilder b(first);
  b.setLoc(b.getFusedLoc(locations));
  int64_t axis = first.getType().getRank() - 1;
  Value merged = MatMulOp::create(b, first.getLhs(), b.concat(weights, axis));
  if (!biases.empty())
    merged =
        b.elementwise(ElementwiseKind::add, merged, b.concat(biases, axis));
  Dim start = 0;
  for (Sibling sibling : siblings) {
    Dim size = getDims(sibling.result).back();
    sibling.result.replaceAllUsesWith(b.slice(merged, axis, start, size));
    start += size;
  }
}

/// A slice between a product and its activation would cost that a kernel.
bool hasEpilogue(Value result) {
  return llvm::any_of(result.getUsers(), [](Operation *user) {
    return user->hasTrait<Pointwise>();
  });
}

struct MergeSiblingsPass : impl::MergeSiblingsPassBase<MergeSiblingsPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    llvm::MapVector<std::tuple<Value, Block *, char>, SmallVector<Sibling>>
        families;
    getOperation().walk([&](MatMulOp op) {
      if (!constants.isConstant(op.getRhs()) || !hasTrueRank(op.getRhs(), 2) ||
          !getDims(op).back().isMultipleOf(8))
        return;
      Sibling sibling = withBias(op, constants);
      if (!hasEpilogue(sibling.result))
        families[{op.getLhs(), op->getBlock(), sibling.bias != nullptr}]
            .push_back(sibling);
    });
    for (const auto &[key, siblings] : families)
      if (siblings.size() > 1)
        merge(siblings);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
