//===- ChainFusions.cpp - Two roots in one kernel -------------------------===//
//
// A fusion joins the one that computes its operand, if a block of that kernel
// has all that the second root needs: whole rows for a GEMM, or a band of an
// image for its mean. The operand is then not read back from memory, and not
// even written if nothing else needs it.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Hopper.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CHAINFUSIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

using kernel::FusionOp;
using kernel::GemmOp;

/// Whether each element of the results follows from the root's at its position.
bool keepsPositions(FusionOp fusion) {
  DenseSet<Operation *> epilogue{fusion.getRoot()};
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (llvm::none_of(op.getOperands(), [&](Value x) {
          return epilogue.contains(x.getDefiningOp());
        }))
      continue;
    if (!op.hasTrait<Pointwise>() && !isa<ReshapeOp>(op))
      return false;
    epilogue.insert(&op);
  }
  return llvm::all_of(fusion.getBody()->back().getOperands(), [&](Value x) {
    return epilogue.contains(x.getDefiningOp()) &&
           product(getDims(x)) ==
               product(getDims(fusion.getRoot()->getResult(0)));
  });
}

/// Whether `second` gains more by not reading its operand than both lose, now
/// that each block works through whole rows and all the weights.
bool pays(GemmOp first, GemmOp second) {
  // A longer sum is bound by the tensor cores, and so are larger weights.
  constexpr int64_t kMaxRowBytes = 512, kMaxWeightBytes = 640 << 10;
  // With 8 bits, the epilogue leaves so little slack that only the smallest
  // gain.
  constexpr int64_t kMaxQuantizedWeights = 32 << 10;
  // A warpgroup takes its tiles one by one, so the longer a row is, the more
  // others its SM needs to stay busy.
  constexpr int64_t kBytesPerGroup = 256, kMaxGroups = 4;
  int64_t bytes = kernel::getElementBytes(second.getLhsType()),
          depth = estimate(first.getSteps(), first) * first.getStepBytes(),
          width = first.getColumns().getConstantTerm() * bytes;
  int64_t weights =
              width * (depth / bytes + second.getColumns().getConstantTerm()),
          groups = estimate(first.getRows(), first) / 64;
  return depth <= kMaxRowBytes &&
         weights <= (bytes == 1 ? kMaxQuantizedWeights : kMaxWeightBytes) &&
         groups * kBytesPerGroup >=
             kernel::getTarget(first).multiprocessors *
                 std::min(width, kMaxGroups * kBytesPerGroup);
}

/// A fusion, and the one before it whose result its root reads.
class Link {
public:
  static std::optional<Link> of(FusionOp second) {
    Operation *root = second.getRoot();
    if (!isa_and_present<GemmOp, ReduceOp>(root))
      return std::nullopt;
    // A reduction's operand may pass through pointwise ops.
    Value x = root->getOperand(0);
    while (isa<ReduceOp>(root) && x.hasOneUse() &&
           isa_and_present<CastOp, DequantizeOp, ReshapeOp>(x.getDefiningOp()))
      x = x.getDefiningOp()->getOperand(0);
    auto input = dyn_cast<BlockArgument>(x);
    if (!input || !input.hasOneUse())
      return std::nullopt;
    Value tensor = kernel::getStorage(second.getOperand(input.getArgNumber()));
    auto first = tensor.getDefiningOp<FusionOp>();
    if (!first || first->getBlock() != second->getBlock() || !first.getRoot())
      return std::nullopt;
    return Link(first, second, input, cast<OpResult>(tensor));
  }

  Dim getBytes() const { return kernel::getBytes(tensor); }
  FusionOp getFirst() const { return first; }
  FusionOp getSecond() const { return second; }

  bool canJoin() {
    if (!keepsPositions(first) || !keepsPositions(second) || !findEarlier() ||
        kernel::getStrides(tensor) != getDenseStrides(getDims(tensor)))
      return false;
    auto producer = dyn_cast<GemmOp>(first.getRoot()),
         consumer = dyn_cast<GemmOp>(second.getRoot());
    if (!consumer)
      return kernel::Bands::of(first.getRoot(), second.getRoot()).has_value();
    return producer && first.getNumResults() == 1 &&
           kernel::canChain(producer, consumer) && pays(producer, consumer) &&
           hopper::getStoreBytes(producer,
                                 kernel::getChainedColumns(producer)) &&
           kernel::getTileMemory(first, 1) >= kernel::kChainMemory &&
           llvm::none_of(tensor.getUsers(), takesPlacement);
  }

  /// Replaces both fusions by one, at the place of the first.
  void join() {
    for (Operation *op : llvm::reverse(earlier))
      op->moveBefore(first);
    Block *body = first.getBody();
    Operation *yield = body->getTerminator();
    SmallVector<Value> inputs(first.getInputs()), replaced;
    OpBuilder b(yield);
    IRMapping copies;
    for (auto [operand, argument] :
         llvm::zip(second.getInputs(), second.getBody()->getArguments())) {
      if (argument == input)
        continue;
      inputs.push_back(operand);
      copies.map(argument,
                 body->addArgument(operand.getType(), operand.getLoc()));
    }
    // A GEMM's view does not depend on the shape of its operand.
    Value link = yield->getOperand(tensor.getResultNumber());
    copies.map(input, isa<GemmOp>(second.getRoot())
                          ? link
                          : ReshapeOp::create(b, link.getLoc(), link,
                                              ArrayRef<Dim>(getDims(input))));
    for (Operation &op : second.getBody()->without_terminator())
      b.clone(op, copies);
    copies.lookup(second.getRoot())
        ->setAttr(kernel::kChainedAttr, b.getUnitAttr());

    Value operand = second.getOperand(input.getArgNumber());
    second->setOperands({});
    while (operand != tensor && operand.use_empty()) {
      Operation *reshape = operand.getDefiningOp();
      operand = reshape->getOperand(0);
      reshape->erase();
    }
    SmallVector<Value> results;
    for (auto [result, inner] :
         llvm::zip(first.getResults(), yield->getOperands()))
      if (!result.use_empty() || !isa<GemmOp>(second.getRoot())) {
        replaced.push_back(result);
        results.push_back(inner);
      }
    llvm::append_range(replaced, second.getResults());
    for (Value inner : second.getBody()->back().getOperands())
      results.push_back(copies.lookup(inner));
    yield->setOperands(results);

    b.setInsertionPoint(first);
    auto joined =
        FusionOp::create(b, b.getFusedLoc({first.getLoc(), second.getLoc()}),
                         ValueRange(results).getTypes(), inputs, nullptr);
    joined.getRegion().takeBody(first.getRegion());
    for (auto [old, result] : llvm::zip(replaced, joined.getResults()))
      old.replaceAllUsesWith(result);
    second.erase();
    first.erase();
  }

private:
  Link(FusionOp first, FusionOp second, BlockArgument input, OpResult tensor)
      : first(first), second(second), input(input), tensor(tensor) {}

  /// Whether the tensor might be written straight to where `user` would move
  /// it, which TMA's stores cannot follow.
  static bool takesPlacement(Operation *user) {
    auto fusion = dyn_cast<FusionOp>(user);
    return fusion ? isa<TransposeOp>(fusion.getBody()->front()) &&
                        !fusion.getRoot()
                  : isa<kernel::AppendOp>(user);
  }

  /// Collects the weights and reshapes between the two fusions that the second
  /// reads. False if it needs anything else from there, or any size.
  bool findEarlier() {
    earlier.clear();
    SetVector<Value> needed;
    for (OpOperand &use : second->getOpOperands())
      if (use.getOperandNumber() != input.getArgNumber())
        needed.insert(use.get());
    for (Operation *op = second->getPrevNode(); op != first;
         op = op->getPrevNode()) {
      if (!isa<FusionOp>(op) && (!isPure(op) || op->getNumRegions() > 0))
        return false;
      if (llvm::none_of(op->getResults(),
                        [&](Value x) { return needed.contains(x); }))
        continue;
      if (!isa<kernel::WeightOp, ConstantOp, ReshapeOp>(op))
        return false;
      earlier.push_back(op);
      needed.insert_range(op->getOperands());
    }
    return llvm::none_of(first.getResults(),
                         [&](Value x) { return needed.contains(x); });
  }

  FusionOp first, second;
  /// The first's result, and what stands for it in the second.
  BlockArgument input;
  OpResult tensor;
  SmallVector<Operation *> earlier;
};

struct ChainFusionsPass : impl::ChainFusionsPassBase<ChainFusionsPass> {
  void runOnOperation() override {
    if (!kernel::isForGPU(getOperation()))
      return;
    // A fusion joins only one chain, so the largest tensors choose first.
    std::multimap<int64_t, Link, std::greater<>> links;
    getOperation().walk([&](FusionOp fusion) {
      if (std::optional<Link> link = Link::of(fusion))
        links.emplace(estimate(link->getBytes(), fusion), *link);
    });
    DenseSet<Operation *> joined;
    for (Link &link : llvm::make_second_range(links)) {
      if (joined.contains(link.getFirst()) ||
          joined.contains(link.getSecond()) || !link.canJoin())
        continue;
      joined.insert_range(
          std::array<Operation *, 2>{link.getFirst(), link.getSecond()});
      link.join();
    }
  }
};

} // namespace
} // namespace mlir::trt
