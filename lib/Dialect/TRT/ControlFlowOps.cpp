//===- ControlFlowOps.cpp - Loops and conditionals ------------------------===//

#include "Checks.h"
#include "Syntax.h"
#include "trt/Dialect/TRT/TRT.h"

#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::trt;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

ParseResult trt::parseAxes(OpAsmParser &parser, StringRef keyword,
                           DenseI64ArrayAttr &axes,
                           DenseBoolArrayAttr &reversed) {
  SmallVector<int64_t> numbers;
  SmallVector<bool> flags;
  if (succeeded(parser.parseOptionalKeyword(keyword)) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        flags.push_back(succeeded(parser.parseOptionalKeyword("reverse")));
        return parser.parseInteger(numbers.emplace_back());
      }))
    return failure();
  axes = parser.getBuilder().getDenseI64ArrayAttr(numbers);
  reversed = parser.getBuilder().getDenseBoolArrayAttr(flags);
  return success();
}

void trt::printAxes(OpAsmPrinter &printer, Operation *, StringRef keyword,
                    ArrayRef<int64_t> axes, ArrayRef<bool> reversed) {
  if (axes.empty())
    return;
  printer << ' ' << keyword << " [";
  llvm::interleaveComma(llvm::seq(axes.size()), printer, [&](size_t i) {
    printer << (reversed[i] ? "reverse " : "") << axes[i];
  });
  printer << ']';
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static Dims substitute(ArrayRef<Dim> dims, ArrayRef<Dim> symbols,
                       ArrayRef<Dim> values) {
  return llvm::map_to_vector<4>(dims, [&](const Dim &dim) {
    return dim.substitute([&](const Atom &atom) -> std::optional<Dim> {
      for (auto [symbol, value] : llvm::zip_equal(symbols, values))
        if (symbol.getSymbol()->name == atom.name)
          return value;
      return std::nullopt;
    });
  });
}

/// Requires that `value`, which `what` describes, has `sizes` and the element
/// type of `like`.
static LogicalResult checkType(ShapeRule &rule, Value value, const Twine &what,
                               ArrayRef<Dim> sizes, Value like) {
  Type element = getElementTypeOrSelf(like);
  if (!isa<RankedTensorType>(value.getType()) ||
      getElementTypeOrSelf(value) != element ||
      getRank(value) != std::ssize(sizes))
    return rule.fail("expected ", what, " to have type ",
                     getTensorType(sizes, element), ", got ", value.getType());
  Dims actual = getDims(value);
  for (size_t axis : llvm::seq(sizes.size()))
    if (failed(rule.requireEqual(actual[axis], sizes[axis],
                                 "axis " + Twine(axis) + " of " + what)))
      return failure();
  return success();
}

static LogicalResult checkSymbols(ShapeRule &rule, ArrayRef<Dim> symbols) {
  llvm::StringSet<> names;
  for (const Dim &symbol : symbols)
    if (!symbol.getSymbol() || !names.insert(symbol.getSymbol()->name).second)
      return rule.fail("expected a new symbol, got ", symbol.str());
  return success();
}

static LogicalResult checkCondition(ShapeRule &rule, const Dim &condition) {
  if (Interval range = condition.getRange(); range.min < 0 || range.max > 1)
    return rule.fail("expected a condition that is 0 or 1, got ",
                     condition.str());
  return success();
}

/// Requires that `values` keep to the bounds that `symbols` promise.
static LogicalResult checkBindings(ShapeRule &rule, ArrayRef<Dim> symbols,
                                   ArrayRef<Dim> values) {
  if (symbols.size() != values.size())
    return rule.fail("expected a value for each of ", symbols.size(),
                     " symbols, got ", values.size());
  for (auto [symbol, value] : llvm::zip_equal(symbols, values)) {
    Interval range = symbol.getRange();
    if (failed(rule.require(isLessEqual(range.min, value) *
                                isLessEqual(value, range.max),
                            "expected a value within the bounds of " +
                                symbol.str() + ", got {}",
                            value)))
      return failure();
  }
  return success();
}

static LogicalResult checkYields(ShapeRule &rule, Operation *op) {
  for (Region &region : op->getRegions()) {
    auto yield = dyn_cast<YieldOp>(region.front().back());
    if (!yield)
      return rule.fail("expected each region to end in trt.yield");
    if (failed(yield.checkShapes(rule)))
      return failure();
  }
  return success();
}

LogicalResult YieldOp::checkShapes(ShapeRule &rule) {
  Operation *parent = (*this)->getParentOp();
  auto loop = dyn_cast<LoopOp>(parent);
  ArrayRef<Dim> symbols =
      loop ? loop.getSymbols() : cast<IfOp>(parent).getSymbols();
  if (failed(checkBindings(rule, symbols, getDims())))
    return failure();
  if (getValues().size() != parent->getNumResults())
    return rule.fail("expected ", parent->getNumResults(),
                     " yielded tensors, got ", getValues().size());
  for (auto [i, value, result] :
       llvm::enumerate(getValues(), parent->getResults())) {
    bool isJoined = loop && i >= loop.getInits().size();
    Dims before = isJoined ? loop.getStepDims(i - loop.getInits().size())
                           : trt::getDims(result);
    Dims after = substitute(before, symbols, getDims());
    if (failed(checkType(rule, value, "yielded tensor " + Twine(i), after,
                         result)))
      return failure();
    for (auto [old, size] : llvm::zip_equal(before, after))
      if (isJoined && failed(rule.require(either(isEqual(loop.getIndex(), 0),
                                                 isEqual(old, size)),
                                          "expected every iteration to add one "
                                          "shape to a concatenated output, "
                                          "got a size of {} and then {}",
                                          {old, size})))
        return failure();
  }
  return success();
}

LogicalResult IfOp::verifyRegions() {
  ShapeRule rule(getContext(), getLoc());
  return failure(failed(checkCondition(rule, getCondition())) ||
                 failed(checkSymbols(rule, getSymbols())) ||
                 failed(checkYields(rule, *this)));
}

YieldOp LoopOp::getYield() { return cast<YieldOp>(getBody()->back()); }

Dim LoopOp::getTripCount() {
  return getTrips() ? *getTrips() : max(*getCount(), 0);
}

Dims LoopOp::getStepDims(size_t output) {
  Dims sizes = getDims(getResult(getInits().size() + output));
  sizes.erase(sizes.begin() + getOutputAxes()[output]);
  return sizes;
}

LogicalResult LoopOp::checkShapes(ShapeRule &rule) {
  if (failed(checkBindings(rule, getSymbols(), getInitialDims())))
    return failure();
  size_t recurrences = getInits().size();
  for (auto [i, init] : llvm::enumerate(getInits())) {
    Value result = getResult(i);
    Dims sizes = getDims(result);
    if (failed(checkType(rule, init, "initial value " + Twine(i),
                         substitute(sizes, getSymbols(), getInitialDims()),
                         result)))
      return failure();
    if (Type type = getBody()->getArgument(i).getType();
        type != result.getType())
      return rule.fail("expected block argument ", i, " to have type ",
                       result.getType(), ", got ", type);
  }
  for (auto [i, tensor, axis] :
       llvm::enumerate(getIterated(), getIteratorAxes())) {
    Dims sizes = getDims(tensor);
    if (failed(checkAxis(rule, axis, sizes.size())))
      return failure();
    sizes.erase(sizes.begin() + axis);
    if (failed(checkType(rule, getBody()->getArgument(recurrences + i),
                         "block argument " + Twine(recurrences + i), sizes,
                         tensor)))
      return failure();
  }
  for (auto [result, axis] :
       llvm::zip_equal(getResults().drop_front(recurrences), getOutputAxes())) {
    if (failed(checkAxis(rule, axis, getRank(result))))
      return failure();
    if (Dim length = getDims(result)[axis];
        getTrips() ? length != *getTrips()
                   : isEqual(length, getTripCount()) == 0)
      return rule.fail("expected a concatenated output of length ",
                       getTripCount().str(), ", got ", length.str());
    if (!getTrips() &&
        failed(rule.requireEqual(getDims(result)[axis], getTripCount(),
                                 "the length of a concatenated output")))
      return failure();
  }
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  ShapeRule rule(getContext(), getLoc());
  if (!getCount() && !getCondition())
    return rule.fail("expected a 'count' or a 'while'");
  if (getCondition().has_value() != getTrips().has_value())
    return rule.fail("expected 'while' and 'trips' together");
  if (!getCount() && llvm::is_contained(getIteratorReversed(), true))
    return rule.fail("expected a 'count' for a reversed iterator");
  if (getBody()->getNumArguments() != getNumOperands())
    return rule.fail("expected ", getNumOperands(), " block arguments, got ",
                     getBody()->getNumArguments());
  size_t iterators = getIterated().size(), outputs = getOutputAxes().size();
  if (getNumResults() != getInits().size() + outputs)
    return rule.fail("expected ", getInits().size() + outputs, " results, got ",
                     getNumResults());
  Dims symbols(getSymbols());
  symbols.push_back(getIndex());
  if (getTrips())
    symbols.push_back(*getTrips());
  return failure(
      failed(checkCount(rule, "along", getIteratorAxes().size(), iterators)) ||
      failed(
          checkCount(rule, "along", getIteratorReversed().size(), iterators)) ||
      failed(checkCount(rule, "concat", getOutputReversed().size(), outputs)) ||
      failed(checkCondition(rule, getCondition().value_or(1))) ||
      failed(checkSymbols(rule, symbols)) || failed(checkShapes(rule)) ||
      failed(checkYields(rule, *this)));
}

//===----------------------------------------------------------------------===//
// Canonical forms
//===----------------------------------------------------------------------===//

/// Erases an op that gives nothing, asserts nothing and calls no plugin.
static LogicalResult eraseIfIdle(Operation *op, PatternRewriter &rewriter) {
  auto findEffect = [](Operation *inner) {
    return isa<AssertOp, PluginOp>(inner) ? WalkResult::interrupt()
                                          : WalkResult::advance();
  };
  if (op->getNumResults() > 0 || op->walk(findEffect).wasInterrupted())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

/// Replaces `op` by one without the `dead` results, which nothing uses.
static Operation *eraseResults(Operation *op, const BitVector &dead,
                               PatternRewriter &rewriter) {
  for (Region &region : op->getRegions()) {
    Operation *yield = &region.front().back();
    rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(dead); });
  }
  return rewriter.eraseOpResults(op, dead);
}

OpResult trt::insertResult(Operation *op, unsigned position, Type type) {
  auto types = llvm::to_vector(op->getResultTypes());
  types.insert(types.begin() + position, type);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), types,
                       op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *wider = OpBuilder(op).create(state);
  auto kept = llvm::to_vector_of<Value>(wider->getResults());
  kept.erase(kept.begin() + position);
  op->replaceAllUsesWith(kept);
  op->erase();
  return wider->getResult(position);
}

static BitVector findUnusedResults(Operation *op) {
  BitVector unused(op->getNumResults());
  for (OpResult result : op->getResults())
    unused[result.getResultNumber()] = result.use_empty();
  return unused;
}

LogicalResult IfOp::canonicalize(IfOp op, PatternRewriter &rewriter) {
  if (BitVector unused = findUnusedResults(op); unused.any()) {
    eraseResults(op, unused, rewriter);
    return success();
  }
  // Replacing symbols retypes later ops, which is left to specialization.
  if (!op.getSymbols().empty())
    return failure();
  if (!op.getCondition().isConstant())
    return eraseIfIdle(op, rewriter);
  Block *branch = op.getBody(op.getCondition() == 0);
  Operation *yield = &branch->back();
  if (!llvm::equal(yield->getOperandTypes(), op.getResultTypes()))
    return failure();
  rewriter.inlineBlockBefore(branch, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
  return success();
}

/// The values that a used result or an op with an effect depends on.
static DenseSet<Value> findLiveValues(LoopOp loop) {
  Block *body = loop.getBody();
  SmallVector<Value> pending;
  for (auto [result, value] :
       llvm::zip_equal(loop.getResults(), loop.getYield().getValues()))
    if (!result.use_empty())
      pending.push_back(value);
  for (Operation &op : *body)
    if (!isPure(&op))
      op.walk([&](Operation *inner) {
        llvm::append_range(pending, inner->getOperands());
      });

  DenseSet<Value> live;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (value.getParentBlock() != body || !live.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp())
      llvm::append_range(pending, op->getOperands());
    else if (unsigned i = cast<BlockArgument>(value).getArgNumber();
             i < loop.getInits().size())
      pending.push_back(loop.getYield().getOperand(i));
  }
  return live;
}

/// Removes the recurrences and concatenated outputs that nothing needs.
static LogicalResult eraseDeadResults(LoopOp loop, PatternRewriter &rewriter) {
  BitVector dead = findUnusedResults(loop);
  DenseSet<Value> live = findLiveValues(loop);
  size_t recurrences = loop.getInits().size();
  for (size_t i : llvm::seq(recurrences))
    if (live.contains(loop.getBody()->getArgument(i)))
      dead.reset(i);
  if (dead.none())
    return failure();

  SmallVector<int64_t> axes;
  SmallVector<bool> reversed;
  for (auto [i, axis, isReversed] :
       llvm::enumerate(loop.getOutputAxes(), loop.getOutputReversed()))
    if (!dead[recurrences + i]) {
      axes.push_back(axis);
      reversed.push_back(isReversed);
    }
  loop = cast<LoopOp>(eraseResults(loop, dead, rewriter));
  Block *body = loop.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      rewriter.eraseOp(&op);
  rewriter.modifyOpInPlace(loop, [&] {
    loop.setOutputAxes(axes);
    loop.setOutputReversed(reversed);
    for (size_t i : llvm::reverse(llvm::seq(recurrences)))
      if (dead[i]) {
        body->eraseArgument(i);
        loop.getInitsMutable().erase(i);
      }
  });
  return success();
}

LogicalResult LoopOp::canonicalize(LoopOp op, PatternRewriter &rewriter) {
  // A recurrence that yields itself is its initial value.
  for (auto [init, argument, next, result] :
       llvm::zip(op.getInits(), op.getBody()->getArguments(),
                 op.getYield().getValues(), op.getResults()))
    if (next == argument && init.getType() == argument.getType()) {
      rewriter.replaceAllUsesWith(argument, init);
      rewriter.replaceAllUsesWith(result, init);
    }
  if (succeeded(eraseDeadResults(op, rewriter)))
    return success();
  if (op.getTrips() || !op.getSymbols().empty())
    return failure();
  return eraseIfIdle(op, rewriter);
}
