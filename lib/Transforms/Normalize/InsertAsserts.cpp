//===- InsertAsserts.cpp - Conditions left to run time --------------------===//

#include "trt/Transforms/Passes.h"

#include <unordered_set>

namespace mlir::trt {
#define GEN_PASS_DEF_INSERTASSERTSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {
struct InsertAssertsPass : impl::InsertAssertsPassBase<InsertAssertsPass> {
  void runOnOperation() override {
    getOperation().walk([](Block *block) { insertAsserts(*block); });
  }

  /// Asserts stand as early as their symbols allow, because nothing fuses
  /// across one.
  static void insertAsserts(Block &block) {
    std::unordered_set<Dim, DimHash> asserted;
    auto builder = OpBuilder::atBlockBegin(&block);
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto assertion = dyn_cast<AssertOp>(op)) {
        if (asserted.insert(assertion.getCondition()).second)
          builder.clone(op);
        if (builder.getInsertionPoint() == op.getIterator())
          builder.setInsertionPointAfter(&op);
        op.erase();
        continue;
      }
      if (auto layer = dyn_cast<ShapeRuleOpInterface>(op)) {
        ShapeRule rule(op.getContext(), std::nullopt);
        (void)layer.applyShapeRule(rule); // The verifier has passed it.
        for (const auto &[condition, message, values] : rule.getRequirements())
          if (asserted.insert(condition).second)
            AssertOp::create(builder, op.getLoc(), condition, message,
                             ShapeAttr::get(op.getContext(), values));
      }
      if (!isPure(&op) || op.getNumRegions() > 0)
        builder.setInsertionPointAfter(&op);
    }
  }
};
} // namespace

} // namespace mlir::trt
