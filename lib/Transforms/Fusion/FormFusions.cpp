//===- FormFusions.cpp - Groups of ops into fusions -----------------------===//

#include "../TensorBuilder.h"
#include "FusionGroups.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::trt {
#define GEN_PASS_DEF_FUSEPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Builds the fusion of one group beside its ops, which it leaves in place.
class FusionBuilder {
public:
  FusionBuilder(const FusionGroups &groups, ArrayRef<Operation *> members)
      : groups(groups), members(members), builder(members[0]->getContext()) {}

  /// Adds each value that the fusion replaces to `replacements`.
  void build(SmallVectorImpl<std::pair<Value, Value>> &replacements) {
    auto body = std::make_unique<Block>();
    builder.setInsertionPointToEnd(body.get());
    SmallVector<Value> results;
    for (Operation *member : members) {
      copy(member);
      for (Value result : member->getResults())
        if (llvm::any_of(result.getUsers(), [&](Operation *user) {
              return !llvm::is_contained(members, user);
            }))
          results.push_back(result);
    }
    Location location = builder.getFusedLoc(locations);
    kernel::YieldOp::create(builder, location,
                            llvm::map_to_vector(results, [&](Value x) {
                              return copies.lookup(x);
                            }));

    builder.setInsertionPoint(kernel::isRoot(members.front()) ? members.front()
                                                              : members.back());
    auto fusion = kernel::FusionOp::create(
        builder, location, ValueRange(results).getTypes(), inputs, nullptr);
    fusion.getRegion().push_back(body.release());
    for (auto [value, result] : llvm::zip(results, fusion.getResults()))
      replacements.emplace_back(value, result);
  }

private:
  void copy(Operation *op) {
    for (Value operand : op->getOperands()) {
      if (copies.contains(operand))
        continue;
      if (groups.isInlined(operand.getDefiningOp())) {
        copy(operand.getDefiningOp());
        continue;
      }
      inputs.push_back(operand);
      copies.map(operand, builder.getBlock()->addArgument(operand.getType(),
                                                          operand.getLoc()));
    }
    builder.clone(*op, copies);
    if (!isa<ViewOpInterface, ConstantOp>(op) || op == members.front())
      locations.push_back(op->getLoc());
  }

  const FusionGroups &groups;
  ArrayRef<Operation *> members;
  OpBuilder builder;
  IRMapping copies;
  SmallVector<Value> inputs;
  SmallVector<Location> locations;
};

/// A fusion stands where its root did, which may be before the producers of its
/// epilogue's operands. Moves those up.
void restoreOrder(Block &block) {
  DenseSet<Operation *> placed;
  auto place = [&](Operation *op, auto &place) -> void {
    if (!op || op->getBlock() != &block || !placed.insert(op).second)
      return;
    for (Value operand : op->getOperands())
      place(operand.getDefiningOp(), place);
    op->moveBefore(&block, block.end());
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    place(op, place);
}

void formFusions(Block &block) {
  FusionGroups groups(block);
  SmallVector<std::pair<Value, Value>> replacements;
  SmallVector<Operation *> fused;
  for (Operation &op : block)
    if (groups.isInlined(&op))
      fused.push_back(&op);
  for (ArrayRef<Operation *> members : groups.getGroups()) {
    if (!members.empty())
      FusionBuilder(groups, members).build(replacements);
    llvm::append_range(fused, members);
  }
  for (auto [value, result] : replacements)
    value.replaceAllUsesWith(result);
  for (Operation *op : fused)
    op->dropAllReferences();
  for (Operation *op : fused)
    op->erase();
  restoreOrder(block);
}

/// Gives each user its own, so that only the narrow data passes between
/// kernels.
void repeatForEachUse(DequantizeOp op) {
  for (OpOperand &use :
       llvm::make_early_inc_range(llvm::drop_begin(op->getUses())))
    if (use.getOwner()->getBlock() == op->getBlock())
      use.set(OpBuilder(use.getOwner()).clone(*op)->getResult(0));
}

/// Each part is then the result of a kernel, and has no other use.
void packParts(kernel::AppendOp op) {
  for (OpOperand &part : op.getPartsMutable()) {
    TensorBuilder b(op);
    b.setLoc(part.get().getLoc());
    part.set(kernel::PackOp::create(b, part.get(), /*aligned=*/false));
  }
}

struct FusePass : impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    eraseDeadOps(getOperation());
    getOperation().walk(packParts);
    getOperation().walk(repeatForEachUse);
    SmallVector<Block *> blocks;
    getOperation().walk([&](Block *block) {
      if (!isa<kernel::FusionOp>(block->getParentOp()))
        blocks.push_back(block);
    });
    for (Block *block : blocks)
      formFusions(*block);
  }
};

} // namespace
} // namespace mlir::trt
