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

static void narrowOutput(OpOperand &output, Type narrowType,
                         SmallVectorImpl<Location> &locations) {
  auto narrowing = output.get().getDefiningOp<CastOp>();
  if (!narrowing || narrowing.getTo() != narrowType)
    return;
  Value wide = narrowing.getInput();
  // A merged decoder has a branch for the first step and one for the others.
  if (auto choice = wide.getDefiningOp<IfOp>(); choice && wide.hasOneUse()) {
    for (Region &branch : choice->getRegions()) {
      Operation &yield = branch.front().back();
      OpOperand &own =
          yield.getOpOperand(cast<OpResult>(wide).getResultNumber());
      Operation *copy = OpBuilder(&yield).clone(*narrowing);
      copy->setOperand(0, own.get());
      copy->getResult(0).setType(getTensorType(getDims(own.get()), narrowType));
      own.set(copy->getResult(0));
      narrowOutput(own, narrowType, locations);
    }
    wide.setType(narrowing.getType());
    narrowing.replaceAllUsesWith(wide);
    return narrowing.erase();
  }

  auto concat = wide.getDefiningOp<ConcatOp>();
  if (!concat)
    return;
  // GroupQueryAttention may replace some of the old rows.
  Value old = concat->getOperand(0);
  auto select = old.getDefiningOp<SelectOp>();
  auto widening =
      (select ? select->getOperand(1) : old).getDefiningOp<CastOp>();
  if (!widening || !isa<BlockArgument>(skipViews(widening.getInput())) ||
      getElementTypeOrSelf(widening.getInput()) != narrowType ||
      !widening.getTo().isF32() || getPinnedType(concat) ||
      getDims(widening)[concat.getAxis()].isConstant())
    return;
  TensorBuilder b(concat);
  Value cache = cloneOn(
      b, concat, llvm::map_to_vector(concat.getInputs(), [&](Value x) -> Value {
        if (!select || x != old)
          return b.relaxedCast(x, narrowType);
        return SelectOp::create(
            b, select.getCondition(), widening.getInput(),
            b.relaxedCast(select->getOperand(2), narrowType));
      }));
  narrowing.replaceAllUsesWith(cache);
  narrowing.erase();
  replaceThroughViews(concat, cache);
  locations.push_back(concat.getLoc());
}

SmallVector<Location> narrowCaches(func::FuncOp network, Type narrowType) {
  for (BlockArgument input : network.getArguments())
    for (Operation *user : llvm::to_vector(input.getUsers()))
      if (auto cast = dyn_cast<CastOp>(user);
          cast && cast.getTo().isF32() &&
          getElementTypeOrSelf(input) == narrowType)
        replaceThroughViews(cast, input);
  SmallVector<Location> locations;
  for (OpOperand &output : network.front().back().getOpOperands())
    narrowOutput(output, narrowType, locations);
  eraseDeadOps(network);
  return locations;
}

} // namespace mlir::trt
