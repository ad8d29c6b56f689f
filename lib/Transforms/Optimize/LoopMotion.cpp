//===- LoopMotion.cpp - Moving work across the edges of regions -----------===//
//
// Nothing fuses across such an edge, so what costs work belongs where it runs
// least often, and what is free belongs beside its users.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CARRYCASTSPASS
#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#define GEN_PASS_DEF_SINKVIEWSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

//===----------------------------------------------------------------------===//
// Hoisting
//===----------------------------------------------------------------------===//

class Hoister {
public:
  explicit Hoister(LoopOp loop) : loop(loop) {
    noteVarying(loop);
    Dim first = loop.getCondition().value_or(1).substitute(
        [&](const Atom &atom) -> std::optional<Dim> {
          for (auto [symbol, value] :
               llvm::zip_equal(loop.getSymbols(), loop.getInitialDims()))
            if (symbol.getSymbol()->name == atom.name)
              return value;
          return std::nullopt;
        });
    alwaysRuns = first * isLess(0, loop.getCount().value_or(1)) == 1;
  }

  void run() {
    for (Operation &op :
         llvm::make_early_inc_range(loop.getBody()->without_terminator())) {
      if (isInvariant(&op) && isSafe(&op))
        op.moveBefore(loop);
      else
        noteVarying(&op);
    }
  }

private:
  /// Notes the symbols that `op` binds.
  void noteVarying(Operation *op) {
    Dims symbols;
    if (auto read = dyn_cast<ReadDimsOp>(op)) {
      symbols = Dims(read.getSymbols());
    } else if (auto branch = dyn_cast<IfOp>(op)) {
      symbols = Dims(branch.getSymbols());
    } else if (auto inner = dyn_cast<LoopOp>(op)) {
      symbols = {inner.getIndex(), inner.getTrips().value_or(inner.getIndex())};
      llvm::append_range(symbols, inner.getSymbols());
    }
    for (const Dim &symbol : symbols)
      varying.insert(symbol.getSymbol()->name);
  }

  bool isInvariant(Operation *op) {
    bool isSame = llvm::none_of(op->getOperands(), [&](Value operand) {
      return operand.getParentBlock() == loop.getBody();
    });
    walkAttributeSymbols(op, [&](const Atom &symbol) {
      isSame &= !varying.contains(symbol.name);
    });
    return isSame;
  }

  /// A loop that makes no iteration may have shapes that its body would refuse,
  /// and a plugin may have state.
  bool isSafe(Operation *op) {
    if (isa<ConstantOp, ReadDimsOp, kernel::PackOp>(op))
      return true;
    if (isa<AssertOp, CheckOp>(op))
      return alwaysRuns;
    auto layer = dyn_cast<ShapeRuleOpInterface>(op);
    ShapeRule rule(op->getContext(), std::nullopt);
    return layer && isPure(op) && succeeded(layer.applyShapeRule(rule)) &&
           (alwaysRuns || rule.getRequirements().empty());
  }

  LoopOp loop;
  bool alwaysRuns;
  llvm::StringSet<> varying;
};

struct HoistInvariantsPass
    : impl::HoistInvariantsPassBase<HoistInvariantsPass> {
  void runOnOperation() override {
    getOperation().walk([](LoopOp loop) { Hoister(loop).run(); });
  }
};

//===----------------------------------------------------------------------===//
// Casts of recurrences
//===----------------------------------------------------------------------===//

/// Replaces a cast of recurrence `index` by a further recurrence. At the start
/// of an iteration the cast would be a kernel, and at the end it is one more
/// store.
LoopOp carryCast(LoopOp loop, unsigned index, CastOp cast) {
  unsigned position = loop.getInits().size();
  auto castBefore = [&](Operation *user) {
    TensorBuilder b(user);
    b.setLoc(cast.getLoc());
    return b.relaxedCast(user->getOperand(index), cast.getTo());
  };
  YieldOp yield = loop.getYield();
  yield->insertOperands(position, castBefore(yield));
  loop.getInitsMutable().append(castBefore(loop));
  cast.replaceAllUsesWith(
      loop.getBody()->insertArgument(position, cast.getType(), cast.getLoc()));
  Type type = cast.getType();
  cast.erase();
  return insertResult(loop, position, type).getDefiningOp<LoopOp>();
}

struct CarryCastsPass : impl::CarryCastsPassBase<CarryCastsPass> {
  void runOnOperation() override {
    getOperation().walk([](LoopOp loop) {
      for (unsigned index : llvm::seq<unsigned>(loop.getInits().size()))
        for (Operation *user :
             llvm::to_vector(loop.getBody()->getArgument(index).getUsers()))
          if (auto cast = dyn_cast<CastOp>(user); cast && cast.getRelaxed())
            loop = carryCast(loop, index, cast);
    });
  }
};

//===----------------------------------------------------------------------===//
// Sinking
//===----------------------------------------------------------------------===//

bool isFree(Operation *op) {
  return isa<ViewOpInterface, IotaOp, DimsOp>(op) ||
         (isa<ConstantOp, CastOp>(op) && getSplatValue(op->getResult(0)));
}

void sinkOperands(Operation *user) {
  for (OpOperand &use : user->getOpOperands()) {
    Operation *op = use.get().getDefiningOp();
    if (!op || op->getBlock() == user->getBlock() || !isFree(op) ||
        kernel::needsMemory(use))
      continue;
    Operation *copy = OpBuilder(user).clone(*op);
    use.set(copy->getResult(0));
    sinkOperands(copy);
  }
}

struct SinkViewsPass : impl::SinkViewsPassBase<SinkViewsPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (op->hasTrait<Pointwise>() || op->hasTrait<IndexMap>() ||
          kernel::isRoot(op))
        sinkOperands(op);
    });
  }
};

} // namespace
} // namespace mlir::trt
