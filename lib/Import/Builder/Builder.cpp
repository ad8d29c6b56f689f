//===- Builder.cpp - Building ops from untrusted input --------------------===//

#include "Builder.h"
#include "Evaluate.h"
#include "Limits.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

namespace mlir::trt::importer {

/// Whether the elements of `value` can be a short list of Dims.
static bool isShapeLike(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  return type.getElementType().isInteger() &&
         !type.getElementType().isUnsignedInteger(64) &&
         type.hasStaticShape() && type.getNumElements() <= kMaxLiteralElements;
}

static Interval getValueRange(Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  if (type.isUnsignedInteger() || width == 1)
    return {0, static_cast<int64_t>(llvm::maxUIntN(width))};
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

static LogicalResult applyRule(ShapeRuleOpInterface op, ShapeRule &rule) {
  if (failed(op.applyShapeRule(rule)))
    return failure();
  for (Type type : rule.getResultTypes())
    if (std::string error = checkLimits(getDims(type)); !error.empty())
      return rule.fail(error);
  return success();
}

Builder::Builder(Block &body, Location location)
    : mlir::Builder(location.getContext()),
      ops(ImplicitLocOpBuilder::atBlockEnd(location, &body)) {}

void Builder::setSubject(Location location, const Twine &newSubject) {
  ops.setLoc(location);
  subject = newSubject.str();
}

Tensor Builder::report(StringRef message) {
  if (!std::exchange(failedBefore, true))
    ops.emitError(Twine(subject) + ": " + message);
  return makeDummy();
}

Tensor Builder::reportMismatch(StringRef message) {
  if (mismatch && !std::exchange(failedBefore, true))
    *mismatch = subject + ": " + message.str();
  return report(message);
}

std::optional<std::string> Builder::attempt(function_ref<void()> build) {
  std::optional<std::string> error;
  llvm::SaveAndRestore receiver(mismatch, &error);
  build();
  failedBefore &= !error;
  return error;
}

Tensor Builder::makeDummy() {
  return {*this, createScalar(ops, ops.getLoc(), 0, getF32Type(), 0)};
}

void Builder::require(const Dim &condition, const Twine &message) {
  if (condition == 0)
    reportMismatch(message.str());
  else if (!condition.isConstant() && asserted.insert(condition).second)
    AssertOp::create(ops, condition, message.str());
}

Tensor Builder::finish(ShapeRuleOpInterface op) {
  ShapeRule rule(getContext(), std::nullopt);
  if (failed(applyRule(op, rule))) {
    op->erase();
    return reportMismatch(rule.getError());
  }
  Value result = op->getResult(0);
  result.setType(rule.getResultTypes().front());

  if (Tensor evaluated = evaluateIntegers(op)) {
    if (evaluated != result)
      op->erase();
    return evaluated;
  }
  // Folding would lose the conditions that the plan has yet to assert.
  SmallVector<Value> folded;
  if (!rule.getRequirements().empty() || failed(ops.tryFold(op, folded)) ||
      folded.empty())
    return {*this, result};
  op->erase();
  return {*this, folded.front()};
}

SmallVector<Tensor> Builder::finishAll(ShapeRuleOpInterface op) {
  ShapeRule rule(getContext(), std::nullopt);
  if (failedBefore || failed(applyRule(op, rule))) {
    size_t count = op->getNumResults();
    op->erase();
    return SmallVector<Tensor>(count, reportMismatch(rule.getError()));
  }
  SmallVector<Tensor> results;
  for (auto [result, type] :
       llvm::zip_equal(op->getResults(), rule.getResultTypes())) {
    result.setType(type);
    results.emplace_back(*this, result);
  }
  return results;
}

static Dim fits(const Dim &value, Interval range) {
  return isLessEqual(range.min, value) * isLessEqual(value, range.max);
}

/// Whether `value` is made by `Builder::integers`.
static bool isFormula(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  return cast && cast.getInput().getDefiningOp<DimsOp>();
}

/// Whether `op` gives the same if its operands wrap around first.
static bool commutesWithWrapping(Operation *op) {
  if (!getElementTypeOrSelf(op->getResult(0)).isInteger(32))
    return false;
  using enum ElementwiseKind;
  auto binary = dyn_cast<ElementwiseOp>(op);
  return binary ? llvm::is_contained({add, sub, mul}, binary.getKind())
                : isa<CastOp>(op) || op->hasTrait<IndexMap>();
}

Tensor Builder::evaluateIntegers(Operation *op) {
  Value result = op->getResult(0);
  if (!isShapeLike(result))
    return {};
  SmallVector<Dims> operands;
  Dims narrowed;
  auto assumeFit = [&](const Dim &value) {
    if (!llvm::is_contained(narrowed, value))
      narrowed.push_back(value);
  };
  for (Value operand : op->getOperands()) {
    std::optional<Elements> elements = findElements(operand);
    // The device computes what would be too long a formula.
    if (!elements || !areSimple(elements->values, isa<ReduceOp>(op)))
      return {};
    // Of the device's own results, the host knows only what it assumes.
    if (!commutesWithWrapping(op) || !isFormula(operand))
      llvm::for_each(elements->narrowed, assumeFit);
    operands.push_back(std::move(elements->values));
  }
  std::optional<Dims> values = evaluate(op, operands);
  if (!values)
    return {};

  bool isExact = narrowed.empty();
  auto type = cast<RankedTensorType>(result.getType());
  bool isConstant = llvm::all_of(*values, std::mem_fn(&Dim::isConstant));
  for (const Dim &value : *values) {
    Dim isInRange = fits(value, getValueRange(type.getElementType()));
    if ((isConstant && isExact) || isInRange == 1)
      continue;
    if (isInRange == 0 || !type.getElementType().isSignlessInteger(32))
      return {};
    assumeFit(value);
  }
  if (isExact)
    result = integers(*values, type);
  if (!narrowed.empty())
    symbolicElements[result] = {*values, narrowed};
  return {*this, result};
}

Tensor Builder::constant(ElementsAttr value) {
  return {*this, ConstantOp::create(ops, value)};
}

Tensor Builder::integers(ArrayRef<Dim> values, RankedTensorType type) {
  Type elementType = type.getElementType();
  if (llvm::all_of(values, std::mem_fn(&Dim::isConstant))) {
    SmallVector<Attribute> elements;
    for (const Dim &value : values)
      elements.push_back(
          castElement(getI64IntegerAttr(value.getConstantTerm()), elementType));
    return constant(DenseElementsAttr::get(type, elements));
  }
  Value result = DimsOp::create(ops, values, type.getShape());
  if (result.getType() != type)
    result = CastOp::create(ops, result, elementType);
  symbolicElements[result] = {Dims(values)};
  return {*this, result};
}

Tensor Builder::integers(ArrayRef<Dim> values, ArrayRef<Dim> shape) {
  return integers(values, getTensorType(shape, getI64Type()));
}

Tensor Builder::iota(const Dim &size, int64_t axis, int64_t rank) {
  Dims shape(std::max(rank, axis + 1), 1);
  shape[axis] = size;
  return create<IotaOp>(shape, axis);
}

std::optional<Builder::Elements> Builder::findElements(Value value) const {
  if (auto known = symbolicElements.find(value);
      known != symbolicElements.end())
    return known->second;
  DenseIntElementsAttr literal;
  if (!isShapeLike(value) || !matchPattern(value, m_Constant(&literal)))
    return std::nullopt;
  bool isSigned = getValueRange(literal.getElementType()).min < 0;
  Dims elements;
  for (const APInt &element : literal)
    elements.push_back(isSigned ? element.getSExtValue()
                                : element.getZExtValue());
  return Elements{elements};
}

std::optional<Dims> Builder::getElements(Value value) {
  std::optional<Elements> elements = findElements(value);
  if (!elements)
    return std::nullopt;
  for (const Dim &narrowed : elements->narrowed)
    require(fits(narrowed, getValueRange(getI32Type())),
            "expected " + narrowed.str() + " to fit in 32 bits");
  return elements->values;
}

std::optional<Dims> Builder::getConstantElements(Value value) const {
  constexpr int64_t kMaxElements = 1 << 16;
  if (std::optional<Elements> literal = findElements(value);
      literal && value.getDefiningOp<ConstantOp>())
    return literal->values;
  auto constant = value.getDefiningOp<ConstantOp>();
  Type type = getElementTypeOrSelf(value);
  if (!constant || constant.getValue().size() > kMaxElements ||
      !(type.isSignlessInteger(64) || type.isInteger(1)))
    return std::nullopt;
  if (std::optional<double> splat = getSplatValue(value))
    return Dims(constant.getValue().size(), static_cast<int64_t>(*splat));
  ArrayRef<char> bytes = getRawBytes(constant.getValue());
  size_t width = type.isInteger(1) ? 1 : sizeof(int64_t);
  Dims elements;
  for (size_t offset = 0; offset < bytes.size(); offset += width) {
    int64_t element = 0;
    std::memcpy(&element, &bytes[offset], width);
    elements.push_back(element);
  }
  return elements;
}

Dims Builder::readElements(Tensor tensor) {
  if (std::optional<Dims> known = getElements(tensor);
      known || (known = getConstantElements(tensor)))
    return *known;
  // A slice of one element, from a list that might be too short for it.
  if (Dim count = product(tensor.dims());
      !count.isConstant() && count.getRange().max == 1)
    tensor = tensor.reshape(Dims(tensor.rank(), 1));
  if (!isShapeLike(tensor)) {
    fail("expected a fixed number of integers, at most ", kMaxLiteralElements,
         ", got ", tensor.getType());
    return {};
  }
  Dims elements(cast<ShapedType>(tensor.getType()).getNumElements());
  for (Dim &element : elements)
    element = makeSymbol("data", getValueRange(tensor.elementType()));
  if (!elements.empty())
    ReadDimsOp::create(ops, tensor.cast(getI64Type()), elements);
  symbolicElements[tensor] = {elements};
  return elements;
}

Dim Builder::readCount(Tensor count, const Dim &most) {
  Dim symbol = makeSymbol("count", {0, most.getRange().max});
  if (!symbol.isConstant())
    ReadDimsOp::create(ops, count, ArrayRef(symbol));
  // Profiles may yet bound `most`, but not the symbol.
  return min(symbol, most);
}

void Builder::expectRange(const Dim &size, Interval range, int64_t optimum) {
  if (const Atom *symbol = size.getSymbol()) {
    expectedRanges.try_emplace(symbol->name, range);
    optima.try_emplace(symbol->name, Interval{optimum, optimum});
  }
}

static std::optional<int64_t>
evaluateWithin(const Dim &dim, const llvm::StringMap<Interval> &ranges) {
  auto narrow = [&](const Atom &symbol) {
    return Dim::symbol(symbol.name, ranges.contains(symbol.name)
                                        ? ranges.at(symbol.name)
                                        : symbol.range);
  };
  return dim.substitute(narrow).getConstant();
}

std::optional<int64_t> Builder::getExpected(const Dim &dim) const {
  return evaluateWithin(dim, expectedRanges);
}

std::optional<int64_t> Builder::getAtOptimum(const Dim &dim) const {
  return evaluateWithin(dim, optima);
}

Tensor Builder::reshapeApart(Tensor x, ArrayRef<Dim> shape) {
  return {*this, ReshapeOp::create(ops, getTensorType(shape, x.elementType()),
                                   x, shape)};
}

Tensor Builder::guessRank(RankGuess guess) {
  Tensor x = guess.aligned;
  ArrayRef<Dim> shape = guess.cases.front().shape;
  if (failedBefore || guess.isRight() == 1)
    return x.reshape(shape);
  Tensor guessed = reshapeApart(x, shape);
  rankGuesses[guessed] = std::move(guess);
  return guessed;
}

const RankGuess *Builder::findRankGuess(Value value) const {
  auto found = rankGuesses.find(value);
  return found == rankGuesses.end() ? nullptr : &found->second;
}

void Builder::confirmRank(Value value) {
  const RankGuess *guess = findRankGuess(value);
  if (!guess)
    return;
  // In front of the reshape, whose own check would not name the cause.
  OpBuilder::InsertionGuard position(ops);
  if (value.getParentBlock() == ops.getBlock())
    ops.setInsertionPoint(value.getDefiningOp());
  require(guess->isRight(), guess->message);
}

Dim Builder::makeSymbol(const Twine &stem, Interval range) {
  // Names that start with "$" are those of loop indices.
  std::string base = StringRef(stem.str()).ltrim('$').str(), name = base;
  for (int suffix = 1; !symbols.insert(name).second; ++suffix)
    name = base + "_" + std::to_string(suffix);
  return Dim::symbol(name, range);
}

void eraseUnusedOps(Region &region) {
  region.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace mlir::trt::importer
