//===- LoopMemory.cpp - Where concatenated outputs collect ----------------===//

#include "LoopMemory.h"

namespace mlir::trt {

Stack::Stack(LoopOp loop, size_t output, const Dim &capacity)
    : step(loop.getYield().getOperand(loop.getInits().size() + output)),
      index(loop.getIndex()), capacity(capacity),
      isOpenEnded(loop.getCondition().has_value()) {
  Dims sizes = loop.getStepDims(output);
  hasFixedSteps = sizes == getDims(step);
  for (const Dim &size : sizes)
    size.walkSymbols([&](const Atom &atom) {
      hasFixedSteps &= llvm::none_of(loop.getSymbols(), [&](const Dim &symbol) {
        return symbol.getSymbol()->name == atom.name;
      });
    });
}

/// A step whose shape has yet to be checked might overrun its place, and
/// kernels need buffers that are aligned to their widest access.
bool Stack::takesStepInPlace() const {
  return hasFixedSteps && kernel::getBytes(step).isMultipleOf(16);
}

/// Doubling keeps the copies linear in the number of iterations.
Dim Stack::getNextCapacity(const Dim &index, const Dim &capacity) {
  constexpr int64_t kFirstCapacity = 8;
  return select(isEqual(index, capacity), max(2 * capacity, kFirstCapacity),
                capacity);
}

Value Stack::makeRoom(ImplicitLocOpBuilder &b, Value &memory) const {
  Type buffer = memory.getType();
  Dim bytes = kernel::getBytes(step);
  if (grows()) {
    auto ifFull = plan::IfOp::create(b, buffer, isEqual(index, capacity),
                                     ArrayRef<Dim>());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&ifFull.getThenRegion());
    Value larger = plan::AllocateOp::create(
        b, buffer, getNextCapacity(index, capacity) * bytes);
    plan::CopyOp::create(b, memory, larger, index * bytes);
    plan::YieldOp::create(b, larger, ArrayRef<Dim>());
    b.createBlock(&ifFull.getElseRegion());
    plan::YieldOp::create(b, memory, ArrayRef<Dim>());
    memory = ifFull.getResult(0);
  }
  return plan::AliasOp::create(b, buffer, memory, index * bytes);
}

bool isUpdatedInPlace(LoopOp loop, size_t index) {
  Value state = loop.getBody()->getArgument(index);
  OpOperand &next = loop.getYield()->getOpOperand(index);
  auto fusion = next.get().getDefiningOp<kernel::FusionOp>();
  ScatterOp scatter =
      fusion ? kernel::findScatter(fusion,
                                   cast<OpResult>(next.get()).getResultNumber())
             : nullptr;
  // Any user but a kernel might keep a reference into the next iteration.
  return scatter && state.hasOneUse() &&
         fusion.getOperand(
             cast<BlockArgument>(scatter.getData()).getArgNumber()) == state &&
         llvm::all_of(next.get().getUses(), [&](OpOperand &use) {
           return &use == &next || isa<kernel::FusionOp>(use.getOwner());
         });
}

} // namespace mlir::trt
