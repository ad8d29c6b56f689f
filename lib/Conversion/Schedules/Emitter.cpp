//===- Emitter.cpp - Evaluating a kernel's tensors ------------------------===//

#include "Emitter.h"
#include "../Saturation.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Recurrence.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt {

/// Every type of up to 8 bits takes a byte in memory. The host moves BF16 as
/// integers, since LLVM would convert it wherever control flow joins.
static Type getMemoryType(Type type, bool isGPU) {
  type = getElementTypeOrSelf(type);
  if (type.getIntOrFloatBitWidth() <= 8 || (type.isBF16() && !isGPU))
    return IntegerType::get(type.getContext(), type.isBF16() ? 16 : 8);
  return type;
}

/// The greatest power of two, up to `limit`, that divides `dim`.
static int64_t getPowerOfTwoIn(const Dim &dim, int64_t limit) {
  return std::gcd(dim.getDivisor(), limit);
}

SmallVector<linalg::GenericOp> Emitter::getReductions() {
  return llvm::filter_to_vector(source.getOps<linalg::GenericOp>(),
                                [](linalg::GenericOp op) {
                                  return op.getNumReductionLoops() > 0 &&
                                         !op->hasAttr(kernel::kRecomputedAttr);
                                });
}

Dims Emitter::getInnerSizes(linalg::GenericOp reduction) {
  return Dims(ArrayRef<Dim>(getDims(reduction.getInputs()[0]))
                  .take_back(reduction.getNumReductionLoops()));
}

/// What is computed while preloading stems from an undefined root, so it is
/// remembered apart from the real thing. Loads are shared by both.
const void *Emitter::getEpoch() const { return isPreloading ? this : nullptr; }

Value Emitter::evaluate(Value tensor, ArrayRef<Dim> index, const Dim &mask) {
  if (auto input = dyn_cast<BlockArgument>(tensor))
    return load(input, index, mask);
  if (Value element = defined.lookup(tensor))
    return element;
  auto generic = cast<linalg::GenericOp>(tensor.getDefiningOp());
  if (generic.getNumReductionLoops() > 0)
    return reduceInline(generic, Dims(index));
  ThreadBuilder::Key key{{tensor.getAsOpaquePointer(), getEpoch()},
                         Dims(index)};
  key.dims.append({mask, placeCount});
  return b.memoize(key, [&] {
    return evaluateBody(generic, index, mask,
                        generic.getBody()->getTerminator()->getOperand(0));
  });
}

Value Emitter::evaluateBody(linalg::GenericOp generic, ArrayRef<Dim> loops,
                            const Dim &mask, Value wanted) {
  IRMapping values;
  auto getSymbols = [&](ValueRange operands) {
    Dims symbols(loops);
    for (Value operand : operands)
      symbols.push_back(
          b.bind(values.lookup(operand), Dim::symbol("unbounded")));
    return symbols;
  };
  for (Operation &op : *generic.getBody()) {
    Value result;
    if (auto read = dyn_cast<kernel::ExtractOp>(op)) {
      result = extract(read, getSymbols(read.getSymbols()), mask);
    } else if (auto index = dyn_cast<kernel::IndexOp>(op)) {
      Dim dim = kernel::substituteLoopIndices(index.getValue(),
                                              getSymbols(index.getSymbols()));
      Type type = index.getType();
      result = b.memoize({{type.getAsOpaquePointer()}, {dim}}, [&]() -> Value {
        return type.isInteger(1) ? b.holds(dim) : b.get(dim, type);
      });
    } else if (auto guard = dyn_cast<kernel::CheckOp>(op)) {
      result = check(guard, values, mask * resultMask);
    } else {
      // Lanes with equal operands share the op, and so an index that is data.
      ThreadBuilder::Key key{{&op}, {}};
      for (Value operand : op.getOperands())
        key.pointers.push_back(values.lookup(operand).getAsOpaquePointer());
      result =
          b.memoize(key, [&] { return b.clone(op, values)->getResult(0); });
    }
    if (op.getResult(0) == wanted)
      return result;
    values.map(op.getResult(0), result);
  }
  llvm_unreachable("the body computes the wanted value");
}

Value Emitter::extract(kernel::ExtractOp op, ArrayRef<Dim> symbols,
                       const Dim &mask) {
  Dims index;
  for (const Dim &dim : op.getIndex())
    index.push_back(kernel::substituteLoopIndices(dim, symbols));
  Dim own = kernel::substituteLoopIndices(op.getMask(), symbols),
      both = own * mask;
  if (both == 0)
    return makeScalar(b, op.getType(), 0);
  Value element = evaluate(op.getTensor(), index, both);
  if (own == 1 || loadMasks.lookup_or(element, Dim(1)) == both)
    return element;
  return b.holds(own).choose(Scalar(b, element), 0);
}

/// An element that does not exist, or whose root does not yet, has no fault.
Value Emitter::check(kernel::CheckOp op, const IRMapping &values,
                     const Dim &mask) {
  Value input = values.lookup(op.getInput());
  if (isPreloading)
    return input;
  Scalar isValid(b, values.lookup(op.getValid()));
  return b.memoize({{op, Value(isValid).getAsOpaquePointer()}, {mask}}, [&] {
    b.reportFault(b.holds(mask) & !isValid, op.getFaultAttr().getInt());
    return input;
  });
}

/// Whether one of `values` is finite in FP32 and infinite in FP16.
static Scalar overflows(ThreadBuilder &b, ArrayRef<Value> values) {
  // The least number that rounds to infinity.
  constexpr double kOverflow = 65520;
  std::optional<Scalar> greatest;
  for (Value value : values) {
    // A ReLU costs nothing as long as only the rounding uses it.
    auto relu = value.getDefiningOp<arith::MaximumFOp>();
    bool isRelu = relu && matchPattern(relu.getRhs(), m_AnyZeroFloat());
    Scalar x(b, isRelu ? relu.getLhs() : value);
    // An infinity becomes NaN here, which the maximum passes over.
    Value size = LLVM::FMulAddOp::create(b, x, x.like(0),
                                         isRelu ? x : x.apply<math::AbsFOp>());
    greatest =
        greatest ? greatest->apply<arith::MaxNumFOp>(size) : x.like(size);
  }
  return *greatest >= kOverflow;
}

/// Whether one of `values` is not finite in FP16. This takes one instruction
/// for each pair that is rounded anyway, a quarter of what `overflows` takes.
static Scalar hasNonFiniteHalf(ThreadBuilder &b, ArrayRef<Value> values) {
  auto halves = VectorType::get(2, b.getF16Type());
  Value zero = LLVM::ZeroOp::create(b, halves), sum = zero;
  for (size_t i = 0; i < values.size(); i += 2) {
    Value pair = LLVM::PoisonOp::create(b, halves.clone(b.getF32Type()));
    for (auto [lane, value] : llvm::enumerate(values.slice(i, 2)))
      pair = LLVM::InsertElementOp::create(
          b, pair, value, b.getI32(static_cast<int64_t>(lane)));
    sum = LLVM::FMulAddOp::create(b, LLVM::FPTruncOp::create(b, halves, pair),
                                  zero, sum);
  }
  return !Scalar(b, LLVM::BitcastOp::create(b, b.getI32Type(), sum)).equals(0);
}

void Emitter::checkOverflow(ArrayRef<Value> values, const Dim &mask,
                            IntegerAttr fault) {
  if (fault && !values.empty())
    b.reportFault(b.holds(mask) & overflows(b, values), fault.getInt());
}

/// A thread reads a recurrence where it has written it, after the first
/// iteration.
Value Emitter::getStart(BlockArgument input) {
  unsigned number = input.getArgNumber();
  Value start = b.getArgument(b.getAttr<kernel::PointerAttr>(number),
                              kernel::isConstantInput(input));
  int64_t result =
      iteration ? kernel::findRecurrence(source).getSources()[number] : -1;
  if (result < 0)
    return start;
  return LLVM::SelectOp::create(b, b.holds(isEqual(*iteration, 0)), start,
                                b.getArgument(b.getAttr<kernel::PointerAttr>(
                                    source.getNumArguments() + result)));
}

Value Emitter::load(BlockArgument input, ArrayRef<Dim> index, const Dim &mask) {
  Type type = getMemoryType(input.getType(), b.isGPU());
  int64_t bytes = kernel::getElementBytes(type);
  Dims sizes = getDims(input), strides = kernel::getStrides(input);
  Dim offset = dot(index, strides);
  int64_t constant = offset.getConstantTerm();
  Dim base = offset - constant;

  // The vector around the element must be aligned, and end inside the buffer.
  Dim extent = sizes.empty() ? 1 : sizes[0] * strides[0];
  int64_t width = getPowerOfTwoIn(base, getVectorBytes() / bytes);
  bool isWhole = base == wholeVector.first && constant >= 0 &&
                 constant < wholeVector.second;
  width = std::max(getPowerOfTwoIn(extent, width),
                   isWhole ? std::min(width, wholeVector.second) : 1);
  int64_t lane = llvm::mod(constant, width);

  auto vectorType = VectorType::get(width, type);
  const void *tag = input.getAsOpaquePointer();
  Value vector = b.memoize(
      {{tag, vectorType.getAsOpaquePointer()}, {offset - lane, mask}}, [&] {
        Value address = b.offset(getStart(input), offset - lane, type);
        // Words survive a branch in registers, where halves would be split.
        Type loaded = b.isGPU() && width * bytes >= 4
                          ? VectorType::get(width * bytes / 4, b.getI32Type())
                          : vectorType;
        Value raw = b.valueWhen(mask, loaded, [&]() -> Value {
          return LLVM::LoadOp::create(b, loaded, address,
                                      b.isGPU() ? width * bytes : 1);
        });
        return b.createOrFold<LLVM::BitcastOp>(vectorType, raw);
      });
  Value element = b.memoize(
      {{vector.getAsOpaquePointer(), getEpoch()}, {lane}}, [&]() -> Value {
        Value x = LLVM::ExtractElementOp::create(b, vector, b.getI32(lane));
        Type stored = getElementTypeOrSelf(input);
        if (isa<FloatType>(stored) && stored != type)
          x = Scalar(b, x)
                  .to(b.getIntegerType(stored.getIntOrFloatBitWidth()))
                  .bitcast(stored);
        return Scalar(b, x).to(kernel::getComputeType(stored));
      });
  loadMasks[element] = mask;
  return element;
}

Value Emitter::getIdentity(linalg::GenericOp reduction) {
  return arith::ConstantOp::create(
      b, reduction.getOutputs()[0].getDefiningOp<kernel::SplatOp>().getValue());
}

static Operation *getCombiner(linalg::GenericOp reduction) {
  return reduction.getBody()->getTerminator()->getOperand(0).getDefiningOp();
}

Value Emitter::evaluateTerm(linalg::GenericOp reduction, ArrayRef<Dim> index,
                            ArrayRef<Dim> inner) {
  Dims loops(index);
  llvm::append_range(loops, inner);
  return evaluateBody(reduction, loops, 1,
                      getCombiner(reduction)->getOperand(1));
}

Value Emitter::combine(linalg::GenericOp reduction, Value total, Value term) {
  Operation *combiner = getCombiner(reduction);
  if (auto factors = term.getDefiningOp<arith::MulFOp>();
      factors && isa<arith::AddFOp>(combiner))
    return LLVM::FMulAddOp::create(b, factors.getLhs(), factors.getRhs(),
                                   total);
  Operation *copy = b.clone(*combiner);
  copy->setOperands({total, term});
  return copy->getResult(0);
}

ThreadBuilder::Values Emitter::accumulate(
    linalg::GenericOp reduction, const Dim &count, ValueRange totals,
    function_ref<ThreadBuilder::Values(const Dim &, ValueRange)> step,
    ArrayRef<int64_t> blocks) {
  if (blocks.empty() || count.getRange().max <= blocks.front() ||
      !isa<arith::AddFOp>(getCombiner(reduction)))
    return b.loop(count, totals, step);
  int64_t size = blocks.front();
  auto addBlock = [&](const Dim &block, ValueRange before) {
    Dim first = block * size;
    ThreadBuilder::Values sums =
        b.loop(min(count - first, size),
               ThreadBuilder::Values(totals.size(), getIdentity(reduction)),
               [&](const Dim &i, ValueRange state) {
                 return step(b.bind(first + i, count), state);
               });
    for (auto [sum, total] : llvm::zip(sums, before))
      sum = combine(reduction, total, sum);
    return sums;
  };
  return accumulate(reduction, ceilDiv(count, size), totals, addBlock,
                    blocks.drop_front());
}

void Emitter::computeUpdate(unsigned result, kernel::UpdateOp op,
                            ArrayRef<Dim> index, const Dim &mask,
                            size_t queue) {
  Scalar position(b, evaluate(op.getPositions(), index));
  Value element = evaluate(op.getValues(), index);
  if (isPreloading || mask == 0)
    return;
  // Its loads are not to wait for those of the position.
  b.pin(element);
  if (Type type = getElementTypeOrSelf(op); type != element.getType())
    element = arith::TruncFOp::create(b, type, element);
  write(result, b.bind(position.max(0), product(getDims(op))), element,
        mask * b.bind(position >= 0, 2), {}, queue);
}

/// An element that does not exist is computed all the same, at the nearest
/// index. Results then share their loads, which different masks would prevent.
/// It stems from the wrong accumulator, so must not be taken for the real one.
void Emitter::computePlaces(unsigned number, ArrayAttr places,
                            ArrayRef<Dim> position, ArrayRef<Dim> strides) {
  Value result = source.front().back().getOperand(number);
  auto scatter = result.getDefiningOp<kernel::UpdateOp>();
  Value values = scatter ? scatter.getValues() : result;
  ++placeCount;
  for (auto [queue, place] : llvm::enumerate(places.getAsRange<ShapeAttr>())) {
    Dims index = llvm::map_to_vector<4>(place.getDims(), [&](const Dim &x) {
      return kernel::substituteLoopIndices(x, position);
    });
    llvm::SaveAndRestore masking(resultMask, resultMask * index.pop_back_val());
    Dim offset = scatter ? 0 : dot(index, strides);
    for (auto [x, size] : llvm::zip_equal(index, getDims(values)))
      x = min(max(x, 0), size - 1);
    if (scatter) {
      computeUpdate(number, scatter, index, resultMask, queue);
      continue;
    }
    Value element = evaluate(result, index);
    if (!isPreloading && resultMask != 0)
      write(number, offset, element, resultMask, {}, queue);
  }
}

bool Emitter::isSelected(unsigned result) {
  return isAtSecondRoot ==
         (source.getResultAttr(result, kernel::kChainedAttr) != nullptr);
}

SetVector<Value> Emitter::findEpilogueTensors() {
  SetVector<Value> tensors;
  for (auto [i, result] : llvm::enumerate(source.front().back().getOperands()))
    if (isSelected(i))
      tensors.insert(result);
  for (size_t i = 0; i < tensors.size(); ++i)
    if (auto update = tensors[i].getDefiningOp<kernel::UpdateOp>())
      tensors.insert_range(
          std::array<Value, 2>{update.getPositions(), update.getValues()});
    else if (auto generic = tensors[i].getDefiningOp<linalg::GenericOp>())
      generic.walk(
          [&](kernel::ExtractOp op) { tensors.insert(op->getOperand(0)); });
  return tensors;
}

void Emitter::computeResults(ArrayRef<Dim> index, ArrayRef<Dim> sizes,
                             const Dim &mask,
                             const std::optional<Place> &place) {
  if (mask == 0)
    return;
  llvm::SaveAndRestore masking(resultMask, mask);
  for (auto [i, result] :
       llvm::enumerate(source.front().back().getOperands())) {
    if (!isSelected(i))
      continue;
    auto strides =
        source.getResultAttrOfType<ShapeAttr>(i, kernel::kStridesAttr);
    if (auto places =
            source.getResultAttrOfType<ArrayAttr>(i, kernel::kPlacesAttr)) {
      computePlaces(i, places, index,
                    strides ? Dims(strides.getDims())
                            : getDenseStrides(getDims(result)));
      continue;
    }
    if (kernel::isPartial(result)) {
      if (!isPreloading)
        addToPiece(i, index, sizes);
      continue;
    }
    Dims at = getReshapeIndex(index, getDims(result), sizes);
    Value element = evaluate(result, at);
    Dim offset = strides ? dot(at, strides.getDims()) : linearize(index, sizes);
    if (iteration &&
        std::cmp_greater_equal(i, kernel::findRecurrence(source).getStates()))
      offset += *iteration * product(sizes);
    if (place)
      write(i, place->offset, element, mask, place->address);
    else if (!isPreloading)
      write(i, offset, element, mask);
  }
}

void Emitter::preload(ValueRange roots, ArrayRef<Dim> index,
                      ArrayRef<Dim> sizes) {
  llvm::SaveAndRestore preloading(isPreloading, true);
  for (Value root : roots)
    define(root,
           LLVM::PoisonOp::create(b, kernel::getComputeType(root.getType())));
  computeResults(index, sizes);
}

void Emitter::write(unsigned result, const Dim &offset, Value element,
                    const Dim &mask, Value address, size_t queue) {
  // A value that was only widened is stored as it was, to the bits of a NaN.
  if (auto narrowing = element.getDefiningOp<arith::TruncFOp>())
    if (auto widening = narrowing.getIn().getDefiningOp<arith::ExtFOp>();
        widening && widening.getIn().getType() == element.getType())
      element = widening.getIn();
  writes[{result, queue}].push_back({result, offset, mask, element, address});
}

/// A vector with the bytes that `lanes` have in memory.
Value Emitter::joinLanes(ArrayRef<Write> lanes) {
  auto first = lanes[0].element.getDefiningOp<kernel::SaturateOp>();
  SmallVector<Value> parts, unrounded;
  for (const Write &lane : lanes)
    if (auto own = lane.element.getDefiningOp<kernel::SaturateOp>();
        first && own && own.getTo() == first.getTo())
      unrounded.push_back(own.getInput());
  if (lanes.size() >= 4 && unrounded.size() == lanes.size() &&
      convertsBytes(kernel::getTarget(source), first.getTo())) {
    for (size_t i = 0; i < lanes.size(); i += 4)
      parts.push_back(
          saturateIntoWord(b, ArrayRef(unrounded).slice(i, 4), first.getTo()));
  } else {
    Type own = lanes[0].element.getType(), type = getMemoryType(own, b.isGPU());
    Type bits = b.getIntegerType(own.getIntOrFloatBitWidth(), false);
    for (const Write &lane : lanes)
      parts.push_back(type == own
                          ? lane.element
                          : Scalar(b, lane.element).bitcast(bits).to(type));
  }
  Value vector = LLVM::PoisonOp::create(
      b, VectorType::get(std::ssize(parts), parts[0].getType()));
  for (auto [i, part] : llvm::enumerate(parts))
    vector = LLVM::InsertElementOp::create(b, vector, part,
                                           b.getI32(static_cast<int64_t>(i)));
  return vector;
}

void Emitter::storeVector(ArrayRef<Write> lanes) {
  Type type = getMemoryType(lanes[0].element.getType(), b.isGPU());
  auto width = static_cast<int64_t>(lanes.size());
  Value vector = joinLanes(lanes);
  Value start = lanes[0].address
                    ? lanes[0].address
                    : b.getArgument(b.getAttr<kernel::PointerAttr>(
                          source.getNumArguments() + lanes[0].result));
  Value address = b.offset(start, lanes[0].offset, type);
  b.when(lanes[0].mask, [&] {
    LLVM::StoreOp::create(b, vector, address,
                          b.isGPU() ? width * kernel::getElementBytes(type)
                                    : 1);
  });
}

/// Checks the writes of one result, together those that share a mask.
void Emitter::checkWrites(ArrayRef<Write> queue) {
  auto fault = queue.empty() ? nullptr
                             : source.getResultAttrOfType<IntegerAttr>(
                                   queue[0].result, kernel::kFaultAttr);
  if (!fault)
    return;
  SmallVector<Value> all;
  SmallVector<std::pair<Dim, SmallVector<Value>>> groups;
  for (const Write &write : queue)
    if (auto narrowing = write.element.getDefiningOp<arith::TruncFOp>()) {
      if (groups.empty() || groups.back().first != write.mask)
        groups.push_back({write.mask, {}});
      groups.back().second.push_back(narrowing.getIn());
      all.push_back(narrowing.getIn());
    }
  auto check = [&] {
    for (auto &[mask, values] : groups)
      checkOverflow(values, mask, fault);
  };
  // Fewer values do not pay for a branch.
  constexpr size_t kLeastScreened = 16;
  if (b.isGPU() && all.size() >= kLeastScreened && all.size() % 2 == 0)
    b.whenRarely(hasNonFiniteHalf(b, all), check);
  else
    check();
}

void Emitter::flush(bool isLast) {
  // Values that wait for their check hold registers.
  constexpr size_t kCheckedTogether = 32;
  writePieces();
  for (auto &[key, queue] : writes) {
    store(queue);
    llvm::append_range(unchecked[key.first], queue);
  }
  writes.clear();
  for (auto &[result, queue] : unchecked)
    if (isLast || queue.size() >= kCheckedTogether)
      checkWrites(std::exchange(queue, {}));
}

void Emitter::store(ArrayRef<Write> rest) {
  while (!rest.empty()) {
    const Write &first = rest.front();
    int64_t limit = getPowerOfTwoIn(
        first.offset,
        getVectorBytes() / kernel::getElementBytes(first.element.getType()));
    int64_t width = 1;
    while (width < std::min<int64_t>(limit, std::ssize(rest)) &&
           rest[width].mask == first.mask &&
           rest[width].address == first.address &&
           rest[width].offset == first.offset + width)
      ++width;
    size_t count = llvm::bit_floor<uint64_t>(width);
    storeVector(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

} // namespace mlir::trt
