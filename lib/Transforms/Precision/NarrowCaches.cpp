//===- NarrowCaches.cpp - Caches that the caller keeps in 16 bits ---------===//

#include "NarrowCaches.h"
#include "Quantized.h"
#include "trt/Transforms/Precision.h"

namespace mlir::trt {

/// Makes the users of `wide` read `narrow`, which is widened after any views.
static void replaceThroughViews(Value wide, Value narrow) {
  for (OpOperand &use : llvm::make_early_inc_range(wide.getUses())) {
    Operation *user = use.getOwner();
    TensorBuilder b(user);
    if (isa<ViewOpInterface>(user))
      replaceThroughViews(user->getResult(0), cloneOn(b, user, narrow));
    else
      use.set(CastOp::create(b, narrow, b.getF32Type()));
  }
}

SmallVector<Location> narrowCaches(func::FuncOp network, Type narrowType) {
  SmallVector<Location> locations;
  for (OpOperand &output : network.front().back().getOpOperands()) {
    auto narrowing = output.get().getDefiningOp<CastOp>();
    auto concat =
        narrowing ? narrowing.getInput().getDefiningOp<ConcatOp>() : nullptr;
    auto widening =
        concat ? concat->getOperand(0).getDefiningOp<CastOp>() : nullptr;
    if (!widening || !isa<BlockArgument>(widening.getInput()) ||
        getElementTypeOrSelf(widening.getInput()) != narrowType ||
        !widening.getTo().isF32() || narrowing.getTo() != narrowType ||
        getPinnedType(concat) ||
        getDims(widening)[concat.getAxis()].isConstant())
      continue;
    TensorBuilder b(concat);
    Value cache = cloneOn(b, concat,
                          llvm::map_to_vector(concat.getInputs(), [&](Value x) {
                            return b.relaxedCast(x, narrowType);
                          }));
    narrowing.replaceAllUsesWith(cache);
    narrowing.erase();
    replaceThroughViews(concat, cache);
    locations.push_back(concat.getLoc());
  }
  eraseDeadOps(network);
  return locations;
}

} // namespace mlir::trt
