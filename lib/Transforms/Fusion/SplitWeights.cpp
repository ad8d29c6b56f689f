//===- SplitWeights.cpp - Work that is done once --------------------------===//
//
// Ops on constants move to a function of their own, which the builder compiles
// for the host and runs. So no op needs a folder for large tensors.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SPLITWEIGHTSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

class Splitter {
public:
  explicit Splitter(func::FuncOp weights)
      : builder(OpBuilder::atBlockEnd(weights.addEntryBlock())) {}

  void split(func::FuncOp network) {
    network.walk([&](Operation *op) {
      if (isTooLong(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
            return deferred.contains(operand);
          }))
        deferred.insert_range(op->getResults());
      if (op->getNumResults() == 1 && isFolded(op->getResult(0)))
        builder.clone(*op, copies);
      else
        for (OpOperand &use : op->getOpOperands())
          if (isFolded(use.get()))
            store(use);
    });
    eraseDeadOps(network);
  }

  ValueRange finish(Location location) {
    return func::ReturnOp::create(builder, location, results.getArrayRef())
        .getOperands();
  }

private:
  /// A mask grows with the square of the length, and the host would take
  /// minutes to reduce a long one to its spans.
  static bool isTooLong(Operation *op) {
    constexpr int64_t kMaxElements = 1 << 26;
    return op->hasAttr(kernel::kRecomputedAttr) &&
           product(getDims(op->getResult(0))).getRange().min > kMaxElements;
  }

  bool isFolded(Value value) {
    return !deferred.contains(value) && constants.isConstant(value);
  }

  /// Whether the kernel that uses `op` is better off computing it: storing it
  /// would take more memory, or undo a packing.
  static bool staysInNetwork(Operation *op) {
    if (isa<BroadcastOp, IotaOp>(op) || op->hasAttr(kernel::kRecomputedAttr) ||
        getSplatValue(op->getResult(0)))
      return true;
    Operation *source =
        isa<ViewOpInterface>(op) ? op->getOperand(0).getDefiningOp() : nullptr;
    return source && (isa<ReshapeOp>(op) || isa<kernel::PackOp>(source));
  }

  void store(OpOperand &use) {
    Value value = use.get();
    Operation *op = value.getDefiningOp();
    if (isa<kernel::WeightOp>(op))
      return;
    // A scatter's data may as well be filled in as copied.
    bool isNeededWhole =
        (kernel::needsMemory(use) && !isa<ScatterOp>(use.getOwner())) ||
        isa<kernel::PackOp>(op);
    if (isa<ConstantOp>(op) && !(isNeededWhole && getSplatValue(value)))
      return;
    if (!isNeededWhole && staysInNetwork(op)) {
      for (OpOperand &operand : op->getOpOperands())
        store(operand);
      return;
    }
    auto [slot, isNew] = slots.try_emplace(value, results.size());
    if (isNew)
      results.insert(copies.lookup(value));
    TensorBuilder b(use.getOwner());
    b.setLoc(op->getLoc());
    use.set(kernel::WeightOp::create(b, value.getType(), slot->second));
  }

  OpBuilder builder;
  ConstantAnalysis constants;
  /// Values that are left to each run, even if they are constant.
  DenseSet<Value> deferred;
  IRMapping copies;
  DenseMap<Value, uint64_t> slots;
  SetVector<Value> results;
};

struct SplitWeightsPass : impl::SplitWeightsPassBase<SplitWeightsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto networks = llvm::to_vector(module.getOps<func::FuncOp>());
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto weights =
        func::FuncOp::create(builder, module.getLoc(), kernel::kWeightsFunction,
                             builder.getFunctionType({}, {}));
    kernel::setTarget(weights, kernel::kHost);
    Splitter splitter(weights);
    for (func::FuncOp network : networks) {
      splitter.split(network);
      // Other weights are narrowed only if they are known to fit.
      if (Attribute unchecked = network->getAttr(kUncheckedAttr);
          unchecked && module->hasAttr(kMagnitudesAttr))
        weights->setAttr(kUncheckedAttr, unchecked);
    }
    ValueRange results = splitter.finish(module.getLoc());
    weights.setType(builder.getFunctionType({}, results.getTypes()));
    if (results.empty())
      return weights.erase();
    eraseDeadOps(weights);
  }
};

} // namespace
} // namespace mlir::trt
