//===- HoistSlices.cpp - Computing only the rows that are used ------------===//
//
// A classifier reads one token of the last layer, and a language model's
// prefill the last one. Matmuls, normalizations and pointwise ops keep rows
// apart, so the others need not be computed.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_HOISTSLICESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// A range of one axis.
struct Window {
  int64_t axis;
  Dim start, size;
  bool operator==(const Window &) const = default;
};

/// Stands for the axis of an operand that is needed whole.
constexpr int64_t kWhole = -1;

bool leavesWhole(SliceOp op, size_t axis) {
  return op.getStart()[axis] == 0 && op.getStride()[axis] == 1 &&
         op.getSize()[axis] == getDims(op.getInput())[axis];
}

/// What `op` keeps, if it cuts a good part off one axis.
std::optional<Window> getWindow(SliceOp op) {
  auto cut = llvm::filter_to_vector(llvm::seq(getRank(op)), [&](int64_t axis) {
    return !leavesWhole(op, axis);
  });
  if (cut.size() != 1 || op.getStride()[cut[0]] != 1)
    return std::nullopt;
  // A decoder's optimum is one token, of which the last is all.
  Dim kept = op.getSize()[cut[0]], all = getDims(op.getInput())[cut[0]];
  if (10 * estimate(kept, op) > 9 * estimate(all, op) &&
      kept.getRange().max > all.getRange().max / 2)
    return std::nullopt;
  // Any other symbol may be bound only after the tensor is computed.
  llvm::StringSet<> bound;
  for (const Dim &size : getDims(op.getInput()))
    size.walkSymbols([&](const Atom &symbol) { bound.insert(symbol.name); });
  bool isKnown = true;
  walkAttributeSymbols(
      op, [&](const Atom &symbol) { isKnown &= bound.contains(symbol.name); });
  if (!isKnown || op->getBlock() != op.getInput().getParentBlock())
    return std::nullopt;
  return Window{cut[0], op.getStart()[cut[0]], op.getSize()[cut[0]]};
}

/// The axis of the operand `use` that gives `axis` of its user, position by
/// position. Nothing if positions mix.
std::optional<int64_t> getOperandAxis(OpOperand &use, int64_t axis) {
  using Axis = std::optional<int64_t>;
  Dims from = getDims(use.get()), to = getDims(use.getOwner()->getResult(0));
  auto same = [&](bool holds) -> Axis {
    if (!holds || from.size() != to.size() ||
        (from[axis] != to[axis] && from[axis] != 1))
      return std::nullopt;
    return from[axis] == to[axis] ? axis : kWhole;
  };
  return TypeSwitch<Operation *, Axis>(use.getOwner())
      .Case([&](MatMulOp) {
        bool isRows = axis == std::ssize(to) - 2;
        return isRows && use.getOperandNumber() == 1 ? kWhole : same(isRows);
      })
      .Case([&](NormalizeOp op) {
        return same(!llvm::is_contained(op.getAxes(), axis));
      })
      .Case<SoftmaxOp, ConcatOp>(
          [&](auto op) { return same(std::cmp_not_equal(op.getAxis(), axis)); })
      .Case([&](SliceOp op) { return same(leavesWhole(op, axis)); })
      .Case([&](TransposeOp op) { return op.getPermutation()[axis]; })
      .Case([&](ReshapeOp) -> Axis {
        Dim outer = product(ArrayRef(to).take_front(axis));
        for (int64_t own : llvm::seq(std::ssize(from)))
          if (from[own] == to[axis] &&
              product(ArrayRef(from).take_front(own)) == outer)
            return own;
        return std::nullopt;
      })
      .Default([&](Operation *op) {
        return same(op->hasTrait<Pointwise>() && !isa<CheckOp>(op));
      });
}

class SliceHoister {
public:
  void run(Block &block) {
    for (Operation &op : llvm::reverse(block))
      findWindow(&op);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      shrink(op);
  }

private:
  /// What `use` reads of its tensor, if not all.
  std::optional<Window> getUsed(OpOperand &use) {
    auto known = windows.find(use.getOwner());
    if (known == windows.end()) {
      auto slice = dyn_cast<SliceOp>(use.getOwner());
      return slice ? getWindow(slice) : std::nullopt;
    }
    Window window = known->second;
    window.axis = *getOperandAxis(use, window.axis);
    return window.axis == kWhole ? std::nullopt : std::optional(window);
  }

  void findWindow(Operation *op) {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
        op->use_empty() || !isPure(op))
      return;
    std::optional<Window> window = getUsed(*op->use_begin());
    if (window &&
        llvm::all_of(op->getUses(),
                     [&](OpOperand &use) { return getUsed(use) == window; }) &&
        llvm::all_of(op->getOpOperands(),
                     [&](OpOperand &use) {
                       return getOperandAxis(use, window->axis).has_value();
                     }) &&
        !constants.isConstant(op->getResult(0)))
      windows.try_emplace(op, *window);
  }

  /// Only a matmul and what follows it shrink. Before it, a slice would merely
  /// part an epilogue from its root.
  void shrink(Operation *op) {
    auto isShrunk = [&](Value x) { return shrunk.contains(x); };
    auto known = windows.find(op);
    if (known == windows.end()) {
      if (isa<SliceOp>(op) && isShrunk(op->getOperand(0)))
        op->getResult(0).replaceAllUsesWith(shrunk.lookup(op->getOperand(0)));
      return;
    }
    if (!isa<MatMulOp>(op) && llvm::none_of(op->getOperands(), isShrunk))
      return;
    TensorBuilder b(op);
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
          std::optional<Window> part = getUsed(use);
          if (isShrunk(use.get()))
            return shrunk.lookup(use.get());
          return part ? b.slice(use.get(), part->axis, part->start, part->size)
                      : use.get();
        });
    Value result = op->getResult(0);
    Dims sizes = getDims(result);
    sizes[known->second.axis] = known->second.size;
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(
        getTensorType(sizes, getElementTypeOrSelf(result)));
    if (auto reshape = dyn_cast<ReshapeOp>(copy))
      reshape.setShapeAttr(b.getAttr<ShapeAttr>(sizes));
    if (auto slice = dyn_cast<SliceOp>(copy))
      slice.setSizeAttr(b.getAttr<ShapeAttr>(sizes));
    shrunk[result] = copy->getResult(0);
  }

  ConstantAnalysis constants;
  /// The part of an op's result that all its users read.
  DenseMap<Operation *, Window> windows;
  DenseMap<Value, Value> shrunk;
};

struct HoistSlicesPass : impl::HoistSlicesPassBase<HoistSlicesPass> {
  void runOnOperation() override {
    SliceHoister().run(getOperation().front());
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
