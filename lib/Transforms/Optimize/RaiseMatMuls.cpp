//===- RaiseMatMuls.cpp - Sums of broadcast products ----------------------===//
//
// Models such as Mamba spell a matmul as `(a[:, None] * b).sum(-1)`, which as a
// reduction would leave the tensor cores idle.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
#define GEN_PASS_DEF_RAISEMATMULSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

using Axes = SmallVector<int64_t>;

Dim countElements(Value x, ArrayRef<int64_t> axes) {
  Dim count = 1;
  for (int64_t axis : axes)
    count *= getDims(x)[axis];
  return count;
}

/// `x` as a tensor with one axis for each of the first three `groups` of its
/// own. Those of the fourth have size 1.
Value gatherAxes(TensorBuilder &b, Value x, std::array<Axes, 4> groups) {
  Axes permutation;
  for (const Axes &group : groups)
    permutation.append(group);
  return b.reshape(b.transpose(x, permutation),
                   {countElements(x, groups[0]), countElements(x, groups[1]),
                    countElements(x, groups[2])});
}

/// The matmul that computes `op`, if it would fill a tile.
Value raise(ReduceOp op, ElementwiseOp terms) {
  constexpr int64_t kLeastSize = 16;
  Value lhs = terms.getLhs(), rhs = terms.getRhs();
  Axes batch, rows, columns, summed;
  for (auto [axis, left, right] : llvm::enumerate(getDims(lhs), getDims(rhs))) {
    bool isSummed = llvm::is_contained(op.getAxes(), axis);
    if (left != right && (isSummed || (left != 1 && right != 1)))
      return {};
    (isSummed        ? summed
     : left == right ? batch
     : right == 1    ? rows
                     : columns)
        .push_back(static_cast<int64_t>(axis));
  }
  for (const Axes &axes : {rows, columns, summed})
    if (estimate(countElements(terms, axes), op) < kLeastSize)
      return {};

  TensorBuilder b(op);
  b.setLoc(b.getFusedLoc({terms.getLoc(), op.getLoc()}));
  Value sums =
      MatMulOp::create(b, gatherAxes(b, lhs, {batch, rows, summed, columns}),
                       gatherAxes(b, rhs, {batch, summed, columns, rows}));
  Dims sizes;
  Axes positions(getRank(op));
  for (int64_t axis : llvm::concat<int64_t>(batch, rows, columns, summed)) {
    positions[axis] = std::ssize(sizes);
    sizes.push_back(getDims(op)[axis]);
  }
  return b.transpose(b.reshape(sums, sizes), positions);
}

struct RaiseMatMulsPass : impl::RaiseMatMulsPassBase<RaiseMatMulsPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](ReduceOp op) {
      Type type = getElementTypeOrSelf(op);
      auto terms = op.getInput().getDefiningOp<ElementwiseOp>();
      if (op.getKind() != ReduceKind::sum || !terms ||
          terms.getKind() != ElementwiseKind::mul || !terms->hasOneUse() ||
          getPinnedType(op) || getPinnedType(terms) ||
          !(isa<Float16Type, BFloat16Type>(type) || (f32 && type.isF32())))
        return;
      if (Value sums = raise(op, terms))
        op.replaceAllUsesWith(sums);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
