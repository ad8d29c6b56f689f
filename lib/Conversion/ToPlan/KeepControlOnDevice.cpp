//===- KeepControlOnDevice.cpp - Loops and branches without read-backs ----===//
//
// The symbols of a `trt.read_dims` spread to each loop or conditional that
// mentions them, and from there to the symbols that this op binds. If all they
// reach is such ops and `trt.dims`, the host has no need to know them.
//
//===----------------------------------------------------------------------===//

#include "trt/Conversion/Passes.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::trt {
#define GEN_PASS_DEF_KEEPCONTROLONDEVICEPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

//===----------------------------------------------------------------------===//
// Analysis
//===----------------------------------------------------------------------===//

Dims getBoundSymbols(Operation *op) {
  if (auto read = dyn_cast<ReadDimsOp>(op))
    return Dims(read.getSymbols());
  if (auto branch = dyn_cast<IfOp>(op))
    return Dims(branch.getSymbols());
  auto loop = cast<LoopOp>(op);
  Dims symbols(loop.getSymbols());
  symbols.append({loop.getIndex(), loop.getTrips().value_or(loop.getIndex())});
  return symbols;
}

Dims getConditions(Operation *op) {
  if (auto branch = dyn_cast<IfOp>(op))
    return {branch.getCondition()};
  auto loop = cast<LoopOp>(op);
  return {loop.getCondition().value_or(1), loop.getCount().value_or(0)};
}

/// Such an input lies on the host already.
bool isShapeInput(Value tensor, func::FuncOp network) {
  auto input = dyn_cast<BlockArgument>(tensor);
  return input && input.getOwner() == &network.front() &&
         network.getArgAttr(input.getArgNumber(), kernel::kDeclaredTypeAttr) &&
         kernel::getDeclaredType(input).hasStaticShape();
}

class Analysis {
public:
  explicit Analysis(func::FuncOp network) {
    network.walk([&](ReadDimsOp read) {
      if (!isShapeInput(read.getInput(), network))
        reads.push_back(read);
    });
    if (reads.empty())
      return;
    network.walk([&](Operation *op) { noteMentions(op); });

    // A read that stays on the host keeps the ops around it there too.
    for (size_t count = 0; count != reads.size();) {
      count = reads.size();
      candidates = {reads.begin(), reads.end()};
      fromData.clear();
      DenseMap<Operation *, SetVector<Operation *>> reached;
      for (Operation *read : reads)
        reached[read] = spread(read);

      onDevice.clear();
      llvm::erase_if(reads, [&](Operation *read) {
        bool stays = llvm::any_of(llvm::drop_begin(reached[read]),
                                  [&](Operation *op) { return needsHost(op); });
        if (!stays)
          onDevice.insert_range(reached[read]);
        return stays;
      });
    }
  }

  /// Reads, loops and conditionals.
  DenseSet<Operation *> onDevice;

private:
  void noteMentions(Operation *op) {
    // A null user stands for a shape, or anything else that the host evaluates.
    Operation *user = nullptr;
    auto note = [&](const Dim &dim) {
      dim.walkSymbols(
          [&](const Atom &symbol) { users[symbol.name].push_back(user); });
    };
    for (Value result : op->getResults())
      llvm::for_each(getDims(result), note);
    if (auto loop = dyn_cast<LoopOp>(op))
      for (Value argument : loop.getBody()->getArguments())
        llvm::for_each(getDims(argument), note);
    if (isa<DimsOp, ReadDimsOp>(op))
      return;
    if (isa<IfOp, LoopOp, YieldOp>(op))
      user = isa<YieldOp>(op) ? op->getParentOp() : op;
    op->getAttrDictionary().walk(
        [&](DimAttr dim) { note(dim.getValue()); },
        [&](ShapeAttr shape) { llvm::for_each(shape.getDims(), note); });
  }

  /// The ops that the symbols of `read` reach, after `read` itself.
  SetVector<Operation *> spread(Operation *read) {
    SetVector<Operation *> ops;
    ops.insert(read);
    for (size_t i = 0; i < ops.size() && ops[i]; ++i)
      for (const Dim &symbol : getBoundSymbols(ops[i])) {
        fromData.insert(symbol.getSymbol()->name);
        ops.insert_range(users.lookup(symbol.getSymbol()->name));
      }
    return ops;
  }

  bool needsHost(Operation *op) const {
    if (!op)
      return true;
    if (auto loop = dyn_cast<LoopOp>(op);
        loop && !(loop.getOutputAxes().empty() && loop.getIterated().empty()))
      return true;
    // The host unrolls what does not depend on data, which is faster.
    bool dependsOnData = false;
    for (const Dim &condition : getConditions(op))
      condition.walkSymbols([&](const Atom &symbol) {
        dependsOnData |= fromData.contains(symbol.name);
      });
    // The host evaluates a body once, whether or not it will run, so that can
    // neither assert nor read back, nor place a cache.
    WalkResult body = op->walk([&](Operation *inner) -> WalkResult {
      if (isa<kernel::AppendOp>(inner))
        return failure();
      return success(isa<IfOp, LoopOp, DrawOp>(inner) ||
                     candidates.contains(inner) || isMemoryEffectFree(inner));
    });
    return !dependsOnData || body.wasInterrupted();
  }

  /// The reads that may yet stay on the device, and the symbols that they
  /// reach.
  DenseSet<Operation *> candidates;
  llvm::StringSet<> fromData;
  SmallVector<Operation *> reads;
  llvm::StringMap<SmallVector<Operation *>> users;
};

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// The `tensor<i64>` that each symbol in scope has become.
using Scope = llvm::StringMap<Value>;

class Rewriter {
public:
  Rewriter(func::FuncOp network, const DenseSet<Operation *> &onDevice)
      : b(network.getLoc(), network), onDevice(onDevice) {}

  void rewrite(Block &block, Scope &scope) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      moveTo(&op);
      if (auto dims = dyn_cast<DimsOp>(op))
        rewrite(dims, scope);
      else if (!onDevice.contains(&op))
        for (Region &region : op.getRegions())
          rewriteInner(region.front(), scope);
      else if (auto read = dyn_cast<ReadDimsOp>(op))
        rewrite(read, scope);
      else if (auto branch = dyn_cast<IfOp>(op))
        rewrite(branch, scope);
      else
        rewrite(cast<LoopOp>(op), scope);
    }
  }

private:
  void moveTo(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
  }

  /// Returns the scope at the end of `block`, where it leaves the builder.
  Scope rewriteInner(Block &block, Scope scope) {
    rewrite(block, scope);
    moveTo(block.getTerminator());
    return scope;
  }

  static bool mentions(const Dim &dim, const Scope &scope) {
    bool result = false;
    dim.walkSymbols(
        [&](const Atom &symbol) { result |= scope.contains(symbol.name); });
    return result;
  }

  static void bind(ArrayRef<Dim> symbols, ValueRange values, Scope &scope) {
    for (auto [symbol, value] : llvm::zip_equal(symbols, values))
      scope[symbol.getSymbol()->name] = value;
  }

  Value apply(ElementwiseKind kind, Value lhs, Value rhs) {
    return b.createOrFold<ElementwiseOp>(kind, lhs, rhs);
  }
  Value reshape(Value tensor, ArrayRef<Dim> sizes) {
    return b.createOrFold<ReshapeOp>(tensor, sizes);
  }

  Value compute(const Atom &atom, const Scope &scope) {
    using enum ElementwiseKind;
    if (atom.kind == Atom::Symbol)
      return scope.at(atom.name);
    SmallVector<Value> x = compute(atom.operands, scope);
    auto compare = [&](ElementwiseKind kind, int64_t number) {
      return apply(kind, x[0], compute(number, scope));
    };
    switch (atom.kind) {
    case Atom::FloorDiv:
      return apply(floor_div, x[0], x[1]);
    case Atom::Min:
      return apply(min, x[0], x[1]);
    case Atom::Max:
      return apply(max, x[0], x[1]);
    case Atom::Broadcast:
      return SelectOp::create(b, compare(equal, 1), x[1], x[0]);
    case Atom::Select:
      return SelectOp::create(b, compare(equal, 0), x[2], x[1]);
    default:
      return CastOp::create(
          b, compare(atom.kind == Atom::IsZero ? equal : greater_equal, 0),
          b.getI64Type());
    }
  }

  Value compute(const Dim &dim, const Scope &scope) {
    if (!mentions(dim, scope))
      return b.createOrFold<DimsOp>(ArrayRef(dim), ArrayRef<int64_t>());
    if (const Atom *atom = dim.getAtom())
      return compute(*atom, scope);
    Value sum = compute(dim.getConstantTerm(), scope);
    for (const Term &term : dim.getTerms()) {
      Value product = compute(term.coefficient, scope);
      for (const AtomRef &factor : term.factors)
        product =
            apply(ElementwiseKind::mul, product, compute(Dim(factor), scope));
      sum = apply(ElementwiseKind::add, sum, product);
    }
    return sum;
  }

  SmallVector<Value> compute(ArrayRef<Dim> dims, const Scope &scope) {
    return llvm::map_to_vector(
        dims, [&](const Dim &dim) { return compute(dim, scope); });
  }

  Dim makeSymbol(Interval range = {0, 1}) {
    return Dim::symbol("device." + std::to_string(symbolCount++), range);
  }

  /// A symbol that stands for `condition` on the device.
  Dim makeFlag(const Dim &condition, const Scope &scope) {
    Dim symbol = makeSymbol();
    ReadDimsOp::create(b, compute(condition, scope), ArrayRef(symbol))
        ->setAttr(plan::kOnDeviceAttr, b.getUnitAttr());
    return symbol;
  }

  void rewrite(DimsOp op, const Scope &scope) {
    if (llvm::none_of(op.getValues(),
                      [&](const Dim &dim) { return mentions(dim, scope); }))
      return;
    SmallVector<Value> elements = compute(op.getValues(), scope);
    for (Value &element : elements)
      element = reshape(element, Dim(1));
    op.replaceAllUsesWith(
        reshape(b.createOrFold<ConcatOp>(elements, 0), getDims(op)));
    op.erase();
  }

  void rewrite(ReadDimsOp op, Scope &scope) {
    Value all = reshape(op.getInput(), Dim(std::ssize(op.getSymbols())));
    for (auto [i, symbol] : llvm::enumerate(op.getSymbols())) {
      Dim start = static_cast<int64_t>(i), one = 1;
      Value element = b.createOrFold<SliceOp>(all, ArrayRef(start),
                                              ArrayRef(one), ArrayRef(one));
      bind(symbol, reshape(element, {}), scope);
    }
    op.erase();
  }

  void rewrite(IfOp op, Scope &scope) {
    Dim flag = makeFlag(op.getCondition(), scope);
    for (Region &region : op->getRegions()) {
      Scope inner = rewriteInner(region.front(), scope);
      auto yield = cast<YieldOp>(region.front().back());
      yield.getValuesMutable().append(compute(yield.getDims(), inner));
      yield.setDims({});
    }
    moveTo(op);
    auto branch = IfOp::create(b, op.getBody(0)->back().getOperandTypes(), flag,
                               ArrayRef<Dim>());
    for (unsigned i : {0, 1})
      branch->getRegion(i).takeBody(op->getRegion(i));
    replace(op, branch, op.getSymbols(), scope);
  }

  void rewrite(LoopOp op, Scope &scope) {
    // The bounds of the index hold only inside, so another symbol counts.
    Dim trips =
        op.getTrips() ? *op.getTrips() : makeSymbol({0, Interval::kMax});
    Dim continues = op.getCondition().value_or(1) *
                    (op.getCount() ? isLess(trips, *op.getCount()) : 1);
    YieldOp yield = op.getYield();
    Dims symbols(op.getSymbols()), first(op.getInitialDims()),
        next(yield.getDims());
    symbols.push_back(trips);
    first.push_back(0);
    next.push_back(trips + 1);
    // Appends the values of `symbols`, and tests the condition on them.
    auto carry = [&](ArrayRef<Dim> values, Scope current,
                     MutableOperandRange operands) {
      SmallVector<Value> tensors = compute(values, current);
      operands.append(tensors);
      bind(symbols, tensors, current);
      return makeFlag(continues, current);
    };
    Dim firstFlag = carry(first, scope, op.getInitsMutable());

    Block *body = op.getBody();
    for (Value init : op.getInits().take_back(symbols.size()))
      body->addArgument(init.getType(), op.getLoc());
    Scope inner = scope;
    bind(symbols, body->getArguments().take_back(symbols.size()), inner);
    bind(op.getIndex(), Value(body->getArguments().back()), inner);
    inner = rewriteInner(*body, inner);
    Dim nextFlag = carry(next, inner, yield.getValuesMutable());
    yield.setDims(ArrayRef(nextFlag));

    moveTo(op);
    Dim flag = makeSymbol();
    auto loop = LoopOp::create(
        b, body->getArgumentTypes(), op.getInits(), ValueRange(), op.getIndex(),
        nullptr, b.getAttr<DimAttr>(flag),
        b.getAttr<DimAttr>(makeSymbol({0, Interval::kMax})),
        ArrayRef<int64_t>(), ArrayRef<bool>(), ArrayRef<int64_t>(),
        ArrayRef<bool>(), ArrayRef(flag), ArrayRef(firstFlag));
    loop.getRegion().takeBody(op.getRegion());
    replace(op, loop, symbols, scope);
  }

  /// `successor` has a further result for each of `symbols`.
  static void replace(Operation *op, Operation *successor,
                      ArrayRef<Dim> symbols, Scope &scope) {
    bind(symbols, successor->getResults().take_back(symbols.size()), scope);
    op->replaceAllUsesWith(successor->getResults().drop_back(symbols.size()));
    op->erase();
  }

  ImplicitLocOpBuilder b;
  const DenseSet<Operation *> &onDevice;
  size_t symbolCount = 0;
};

struct KeepControlOnDevicePass
    : impl::KeepControlOnDevicePassBase<KeepControlOnDevicePass> {
  void runOnOperation() override {
    Analysis analysis(getOperation());
    Scope scope;
    if (!analysis.onDevice.empty())
      Rewriter(getOperation(), analysis.onDevice)
          .rewrite(getOperation().front(), scope);
  }
};

} // namespace
} // namespace mlir::trt
