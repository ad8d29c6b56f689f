//===- RotateLoop.cpp - Moving work into the next iteration ---------------===//

#include "RotateLoop.h"
#include "trt/Dialect/Tile/TileBuilder.h"

namespace mlir::trt::tile {
namespace {

using Values = TileBuilder::Values;

/// Between iterations, the state is what the loop carried, with the MMA's
/// accumulator in place of its result, and then the MMA's operands in
/// registers.
class Rotator {
public:
  Rotator(scf::ForOp loop, MmaOp mma, ArrayRef<Deferred> deferred)
      : b(loop), loop(loop), mma(mma), deferred(deferred),
        slot(mma->getUses().begin()->getOperandNumber()),
        state(loop.getYieldedValues()) {
    state[slot] = mma.getAccumulator();
    for (Value operand : {mma.getLhs(), mma.getRhs()})
      if (isa<OperandType>(operand.getType()))
        state.push_back(operand);
  }

  void run() {
    Dim count = b.read(loop.getUpperBound());
    Values results = b.updateWhen(isLess(0, count), loop.getInits(), [&] {
      Values last =
          b.loop(count - 1, iterate(0, loop.getInits(), /*isFirst=*/true),
                 [&](const Dim &i, ValueRange carried) {
                   return iterate(i + 1, carried, /*isFirst=*/false);
                 });
      IRMapping mapping = getMapping(count - 1, last);
      for (const Deferred &each : deferred)
        b.cloneWithIndices(*each.op, mapping);
      last.truncate(loop.getNumResults());
      last[slot] = mapping.lookup(mma.getResult());
      return last;
    });
    loop.replaceAllUsesWith(results);
    loop.erase();
  }

private:
  /// For the deferred ops of iteration `i`, which has left `carried`.
  IRMapping getMapping(const Dim &i, ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), b.get(i));
    mapping.map(state, carried);
    return mapping;
  }

  Values iterate(const Dim &i, ValueRange carried, bool isFirst) {
    IRMapping own, last = isFirst ? IRMapping() : getMapping(i - 1, carried);
    own.map(loop.getInductionVar(), b.get(i));
    own.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (llvm::none_of(deferred,
                        [&](const Deferred &each) { return each.op == &op; }))
        b.clone(op, own);
      for (const Deferred &each : deferred)
        if (!isFirst && each.anchor == &op) {
          Operation *copy = b.cloneWithIndices(*each.op, last);
          if (each.op == mma)
            own.map(loop.getRegionIterArgs()[slot], copy->getResult(0));
        }
    }
    return llvm::map_to_vector(state,
                               [&](Value x) { return own.lookupOrDefault(x); });
  }

  TileBuilder b;
  scf::ForOp loop;
  MmaOp mma;
  ArrayRef<Deferred> deferred;
  unsigned slot;
  Values state;
};

} // namespace

void rotateLoop(scf::ForOp loop, MmaOp mma, ArrayRef<Deferred> deferred) {
  Rotator(loop, mma, deferred).run();
}

} // namespace mlir::trt::tile
