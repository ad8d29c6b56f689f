//===- Regions.cpp - Building loops and conditionals ----------------------===//

#include "Regions.h"
#include "Composite.h"
#include "Formulas.h"

namespace mlir::trt::importer {
namespace {

/// A value that enters or leaves a region.
struct Crossing : Composite {
  explicit Crossing(Tensor value)
      : Composite(unpack(value)),
        elements(kind == Single ? value.getBuilder().getElements(value)
                                : std::nullopt) {
    if (kind == Single)
      expectTensor(value, "a value of a region");
  }

  /// If the host knows them, these cross in place of the tensor.
  std::optional<Dims> elements;
};

/// The values that cross one edge, as tensors and integers.
class Edge {
public:
  Edge(ArrayRef<Tensor> crossing, Block *block)
      : values(llvm::to_vector_of<Crossing, 0>(crossing)), block(block) {}

  SmallVector<Value> getTensors() const {
    SmallVector<Value> tensors;
    for (const Crossing &value : values)
      if (!value.elements)
        llvm::append_range(tensors, value.parts);
    return tensors;
  }

  /// The sizes of each tensor, or its elements if those are known. `limits`
  /// receives what each could be at most.
  Dims getIntegers(SmallVectorImpl<Interval> *limits = nullptr) const {
    Dims integers;
    for (const Crossing &value : values)
      for (Tensor part : value.parts) {
        integers.append(value.elements.value_or(part.dims()));
        Interval limit{value.elements ? Interval::kMin : 0, Interval::kMax};
        if (value.elements && part.elementType().isInteger(1))
          limit = {0, 1};
        if (limits)
          limits->resize(integers.size(), limit);
      }
    return integers;
  }

  /// The types of `getTensors()`, if it had other `integers`.
  SmallVector<Type> getTypes(ArrayRef<Dim> integers) const {
    SmallVector<Type> types;
    for (const Crossing &value : values)
      for (Tensor part : value.parts) {
        ArrayRef<Dim> own = take(integers, value, part);
        if (!value.elements)
          types.push_back(getTensorType(own, part.elementType()));
      }
    return types;
  }

  /// Values like these, made of other integers and tensors.
  Results assemble(Builder &builder, ArrayRef<Dim> integers,
                   ValueRange tensors) const {
    Results results;
    auto next = tensors.begin();
    for (Crossing value : values) {
      for (Tensor &part : value.parts) {
        ArrayRef<Dim> own = take(integers, value, part);
        part =
            value.elements
                ? builder.integers(own, cast<RankedTensorType>(part.getType()))
                : Tensor(builder, *next++);
      }
      results.push_back(value.pack(builder));
    }
    return results;
  }

  SmallVector<Crossing, 0> values;
  /// Where the values are.
  Block *block;

private:
  static ArrayRef<Dim> take(ArrayRef<Dim> &integers, const Crossing &value,
                            Tensor part) {
    size_t count = value.elements ? value.elements->size() : part.rank();
    ArrayRef<Dim> own = integers.take_front(count);
    integers = integers.drop_front(count);
    return own;
  }
};

/// Finds one description for the values on two edges that meet.
class Junction {
public:
  explicit Junction(Builder &builder)
      : builder(builder), outerSymbols(builder.getSymbols()) {}

  /// Whether `dim` has a meaning outside the region.
  bool isOuter(const Dim &dim) const {
    bool result = true;
    dim.walkSymbols([&](const Atom &symbol) {
      result &= outerSymbols.contains(symbol.name);
    });
    return result;
  }

  /// Brings the values to one form if it can. Returns whether `a` changed.
  bool matchForms(Edge &a, Edge &b) {
    bool hasChanged = false;
    for (auto [x, y] : llvm::zip_equal(a.values, b.values)) {
      if (!x.elements || !y.elements ||
          x.parts[0].getType() != y.parts[0].getType()) {
        hasChanged |= x.elements.has_value();
        x.elements = y.elements = std::nullopt;
      }
      if (x.isSequence() && y.isSequence() &&
          (x.kind != y.kind || x.parts.size() != y.parts.size())) {
        Composite::Kind kind = x.isUniform() && y.isUniform()
                                   ? Composite::Stack
                                   : Composite::Ragged;
        hasChanged |= x.kind != kind;
        convert(x, kind, a.block, y);
        convert(y, kind, b.block, x);
      }
    }
    return hasChanged;
  }

  /// The first two values that no type describes both of, in words.
  static std::optional<std::string> findMismatch(const Edge &a, const Edge &b) {
    auto agree = [](Tensor x, Tensor y) {
      return x.rank() == y.rank() && x.elementType() == y.elementType();
    };
    for (auto [x, y] : llvm::zip_equal(a.values, b.values))
      if (x.kind != y.kind || !llvm::equal(x.parts, y.parts, agree))
        return x.describe() + " and " + y.describe();
    return std::nullopt;
  }

  /// Replaces by symbols those of `integers` that `edge` does not repeat.
  /// Integers that go in step share a symbol, so that they are proved equal.
  /// Returns whether any changed.
  bool widen(Dims &integers, const Edge &edge, StringRef stem) {
    struct Step {
      Dim from, to, symbol;
    };
    SmallVector<Step, 0> steps;
    SmallVector<Interval> limits;
    Dims others = edge.getIntegers(&limits), before = integers;
    for (auto [integer, other, range] :
         llvm::zip_equal(integers, others, limits)) {
      bool isOwn = llvm::is_contained(ownSymbols, integer);
      if (!isOwn && integer == other)
        continue;
      if (integer.getRange().min >= 0 && other.getRange().min >= 0)
        range.min = 0;
      auto *same = llvm::find_if(steps, [&](const Step &step) {
        return step.from == integer && step.to == other &&
               step.symbol.getRange() == range;
      });
      if (same != steps.end()) {
        integer = same->symbol;
        continue;
      }
      bool isTaken = llvm::any_of(
          steps, [&](const Step &step) { return step.symbol == integer; });
      Dim symbol =
          isOwn && !isTaken && integer.getRange() == range
              ? integer
              : ownSymbols.emplace_back(builder.makeSymbol(stem, range));
      steps.push_back({std::exchange(integer, symbol), other, symbol});
    }
    return integers != before;
  }

  /// Of `values`, one for each distinct symbol that `widen` put in `integers`.
  Dims selectBound(ArrayRef<Dim> integers, ArrayRef<Dim> values) const {
    Dims selected;
    for (auto [i, integer] : llvm::enumerate(integers))
      if (llvm::is_contained(ownSymbols, integer) &&
          !llvm::is_contained(integers.take_front(i), integer))
        selected.push_back(values[i]);
    return selected;
  }

private:
  /// An empty list takes its type from `other`.
  void convert(Composite &sequence, Composite::Kind kind, Block *block,
               const Composite &other) {
    Builder::Scope scope(builder, *block);
    if (sequence.parts.empty() && other.kind == Composite::Ragged) {
      sequence.kind = Composite::Ragged;
      for (Tensor part : other.parts) {
        Dims sizes = part.dims();
        if (!sizes.empty())
          sizes.front() = 0;
        sequence.parts.push_back(part.scalar(0).broadcast(sizes));
      }
    } else if (sequence.parts.empty()) {
      Tensor like = other.parts.front();
      Dims sizes = like.dims();
      if (other.kind == Composite::List || sizes.empty())
        sizes.insert(sizes.begin(), 0);
      for (auto [axis, size] : llvm::enumerate(sizes))
        if (axis == 0 || !isOuter(size))
          size = 0;
      sequence = {Composite::Stack, {like.scalar(0).broadcast(sizes)}};
    }
    sequence = kind == Composite::Stack ? Composite{kind, {sequence.getStack()}}
                                        : sequence.toRagged();
  }

  Builder &builder;
  llvm::StringSet<> outerSymbols;
  Dims ownSymbols;
};

void terminate(Block &block, Location location, ValueRange tensors,
               ArrayRef<Dim> dims) {
  OpBuilder builder(location.getContext());
  builder.setInsertionPointToEnd(&block);
  YieldOp::create(builder, location, tensors, dims);
}

} // namespace

//===----------------------------------------------------------------------===//
// Conditionals
//===----------------------------------------------------------------------===//

/// The tensor from outside that both values are reshaped from, or null.
static Tensor findCommonSource(const Composite &a, const Composite &b) {
  if (a.kind != Composite::Single || b.kind != Composite::Single)
    return {};
  Builder &builder = a.parts[0].getBuilder();
  auto getSource = [&](Value x) {
    while (x.getDefiningOp<ReshapeOp>() && !builder.findRankGuess(x))
      x = x.getDefiningOp()->getOperand(0);
    return x;
  };
  Value source = getSource(a.parts[0]);
  return source == getSource(b.parts[0]) && !builder.findRankGuess(source)
             ? Tensor(builder, source)
             : Tensor();
}

/// The result of branches that only reshape one tensor, as `squeeze` does.
/// Null if they do more.
static Tensor guessReshape(const Junction &junction, const Edge &expected,
                           const Edge &other, RankGuess guess) {
  Tensor source = expected.values.size() == 1
                      ? findCommonSource(expected.values[0], other.values[0])
                      : Tensor();
  if (!source)
    return {};
  Dims shape = expected.values[0].parts[0].dims(), aligned = shape,
       otherwise = other.values[0].parts[0].dims();
  size_t rank = std::max(shape.size(), otherwise.size());
  for (Dims *sizes : {&aligned, &otherwise})
    sizes->insert(sizes->begin(), rank - sizes->size(), 1);
  for (auto [size, otherSize] : llvm::zip_equal(aligned, otherwise)) {
    if (!junction.isOuter(size) || !junction.isOuter(otherSize))
      return {};
    size = isEqual(size, otherSize) == guess.isRight
               ? otherSize
               : select(guess.isRight, size, otherSize);
  }
  guess.aligned = source.reshape(aligned);
  return source.getBuilder().guessRank(shape, guess);
}

/// A rank cannot depend on the run. Exporters write such branches for a test of
/// a size that the model expects to pass, like that of a squeezed axis. It is
/// taken to pass, unless it fails at the optimum of the profiles.
static Results assumeEquality(Builder &builder, const Junction &junction,
                              const Dim &condition,
                              function_ref<Results(bool)> branch, const Edge &a,
                              const Edge &b) {
  std::string mismatch = Junction::findMismatch(a, b).value_or("");
  if (std::optional<int64_t> expected = builder.getExpected(condition)) {
    builder.require(isEqual(condition, *expected),
                    "expected sizes within the profile, since the branches "
                    "give " +
                        mismatch + " and only one can be built");
    return branch(*expected != 0);
  }
  for (bool isTrue : {true, false}) {
    Dim assumed = isTrue ? condition : 1 - condition;
    const Atom *atom = assumed.getAtom();
    if (!atom || atom->kind != Atom::IsZero)
      continue;
    bool passes = builder.getAtOptimum(assumed) != 0, taken = isTrue == passes;
    RankGuess guess{passes ? assumed : 1 - assumed,
                    "expected " + atom->operands[0].str() +
                        (passes ? "" : " not") +
                        " to be 0, since the branches give " + mismatch +
                        " and only one can be built"};
    if (Tensor reshaped =
            guessReshape(junction, taken ? a : b, taken ? b : a, guess))
      return reshaped;
    builder.require(guess.isRight, guess.message);
    return branch(taken);
  }
  return builder.fail("expected branches of one rank and type, got ", mismatch);
}

Results buildIf(Builder &builder, const Dim &condition,
                function_ref<Results(bool)> branch, bool mayBeDead) {
  if (condition.isConstant())
    return branch(condition != 0);
  Junction junction(builder);
  auto first = std::make_unique<Block>(), second = std::make_unique<Block>();
  std::optional<std::string> error;
  auto fill = [&](Block &block, bool isTrue) {
    Builder::Scope scope(builder, block);
    Results results;
    auto build = [&] { results = branch(isTrue); };
    if (!mayBeDead)
      build();
    else
      error = builder.attempt(build);
    return Edge(builder.hasFailed() || error ? Results() : results, &block);
  };
  auto keepOnly = [&](bool isTrue) {
    builder.require(isTrue ? condition : 1 - condition, *error);
    return branch(isTrue);
  };
  Edge a = fill(*first, true);
  if (error)
    return keepOnly(false);
  Edge b = fill(*second, false);
  if (error)
    return keepOnly(true);
  if (!builder.hasFailed() && a.values.size() != b.values.size())
    builder.fail("expected branches with equally many outputs, got ",
                 a.values.size(), " and ", b.values.size());
  if (builder.hasFailed())
    return {};
  junction.matchForms(a, b);
  if (Junction::findMismatch(a, b))
    return assumeEquality(builder, junction, condition, branch, a, b);

  Dims integers = a.getIntegers();
  junction.widen(integers, b, "chosen");
  for (const Edge *edge : {&a, &b})
    terminate(*edge->block, builder.getOps().getLoc(), edge->getTensors(),
              junction.selectBound(integers, edge->getIntegers()));
  auto op =
      IfOp::create(builder.getOps(), a.getTypes(integers), condition,
                   ArrayRef<Dim>(junction.selectBound(integers, integers)));
  op.getThenRegion().push_back(first.release());
  op.getElseRegion().push_back(second.release());
  return a.assemble(builder, integers, op.getResults());
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

namespace {

/// Imports the body with all that the first trip knows, then again without what
/// a trip has changed, until a trip changes nothing more.
class LoopBuilder {
public:
  using Body = function_ref<Results(const Dim &, ArrayRef<Tensor>)>;

  LoopBuilder(Builder &builder, const Loop &loop, Body body)
      : builder(builder), loop(loop), body(body), junction(builder),
        entry(withKnownCondition(loop.states), builder.getOps().getBlock()),
        integers(entry.getIntegers()) {
    int64_t most = loop.count && !loop.hasCondition ? loop.count->getRange().max
                                                    : Interval::kMax;
    index = builder.makeSymbol(
        "trip",
        {0, most == Interval::kMax ? most : std::max<int64_t>(most, 2) - 1});
  }

  Results build() {
    // The first sizes may suit only the branches that the first trip takes.
    for (bool isFirst = true; !builder.hasFailed();) {
      std::optional<Edge> exit = importTrip(isFirst ? 0 : index);
      if (!exit)
        break;
      leaveProductsToDevice(*exit);
      bool hasNewForm = junction.matchForms(entry, *exit);
      std::optional<std::string> mismatch =
          Junction::findMismatch(entry, *exit);
      if (mismatch && isFirst && loop.mayPeel)
        return peel(*mismatch);
      if (mismatch)
        builder.fail("expected a state that keeps its rank and type, got ",
                     *mismatch);
      else if (hasNewForm)
        integers = entry.getIntegers();
      else if (!junction.widen(integers, *exit, "carried") && !isFirst)
        return finish(*exit);
      isFirst = hasNewForm;
    }
    return {};
  }

private:
  SmallVector<Tensor> withKnownCondition(ArrayRef<Tensor> given) {
    SmallVector<Tensor> states(given);
    if (loop.hasCondition)
      states[0] = builder.integers(readCondition(states[0]),
                                   getTensorType({}, builder.getI1Type()));
    return states;
  }

  /// Builds the first trip in front of a loop over the others.
  Results peel(StringRef mismatch) {
    builder.require(readCondition(loop.states[0]) *
                        isLess(0, loop.count.value_or(1)),
                    "expected at least one trip, since the states before and "
                    "after the first are " +
                        mismatch);
    Results first = body(0, loop.states);
    if (builder.hasFailed())
      return {};
    Loop rest{.hasCondition = true};
    if (loop.count)
      rest.count = *loop.count - 1;
    rest.states.assign(first.begin(), first.begin() + loop.states.size());
    Results results =
        buildLoop(builder, rest, [&](const Dim &trip, ArrayRef<Tensor> states) {
          return body(trip + 1, states);
        });
    for (size_t i = loop.states.size(); i < results.size(); ++i)
      results[i] = concatenate({insertAxis(first[i], 0), results[i]}, 0);
    return results;
  }

  /// A state that multiplies itself, such as a hash, is meant to wrap around,
  /// which the host's integers refuse to do.
  void leaveProductsToDevice(Edge &exit) const {
    auto multiplies = [&](const Term &term) {
      return (term.factors.size() > 1 || term.coefficient > 1 ||
              term.coefficient < -1) &&
             llvm::any_of(term.factors, [&](const AtomRef &factor) {
               return factor->range.max > 1 && !junction.isOuter(Dim(factor)) &&
                      llvm::is_contained(integers, Dim(factor));
             });
    };
    for (Crossing &value : exit.values)
      if (value.elements && llvm::any_of(*value.elements, [&](const Dim &x) {
            return llvm::any_of(x.getTerms(), multiplies);
          }))
        value.elements.reset();
  }

  std::optional<Edge> importTrip(const Dim &trip) {
    block = std::make_unique<Block>();
    Builder::Scope scope(builder, *block);
    Location location = builder.getOps().getLoc();
    for (Type type : entry.getTypes(integers))
      block->addArgument(type, location);
    Results arguments =
        entry.assemble(builder, integers, block->getArguments());
    for (auto [tensor, sweep] :
         llvm::zip_equal(loop.iterated, loop.iterators)) {
      Dims sizes = tensor.dims();
      sizes.erase(sizes.begin() + sweep.axis);
      arguments.emplace_back(
          builder, block->addArgument(
                       getTensorType(sizes, tensor.elementType()), location));
    }
    Results results = body(trip, arguments);
    size_t count = loop.states.size();
    if (results.size() < count)
      builder.fail("expected a body with at least ", count, " outputs, got ",
                   results.size());
    if (builder.hasFailed())
      return std::nullopt;
    steps.assign(results.begin() + count, results.end());
    for (Tensor &step : steps)
      step = expectTensor(step, "a scan output");
    return Edge(withKnownCondition(ArrayRef<Tensor>(results).take_front(count)),
                block.get());
  }

  Results finish(const Edge &exit) {
    Dims symbols = junction.selectBound(integers, integers),
         first = junction.selectBound(integers, entry.getIntegers()),
         next = junction.selectBound(integers, exit.getIntegers());
    auto toAttr = [&](std::optional<Dim> dim) {
      return dim ? builder.getAttr<DimAttr>(*dim) : nullptr;
    };
    std::optional<Dim> condition, trips;
    if (loop.hasCondition && integers[0] != 1) {
      condition = integers[0];
      trips = builder.makeSymbol("trips");
    } else if (!loop.count) {
      return builder.fail("expected a loop that ends, got neither a count nor "
                          "a condition that can be false");
    }

    SmallVector<Type> types = entry.getTypes(integers);
    SmallVector<Value> yielded = exit.getTensors();
    SmallVector<Loop::Sweep> outputs = loop.outputs;
    outputs.resize(steps.size());
    for (auto [step, sweep] : llvm::zip_equal(steps, outputs)) {
      Dims sizes = step.dims();
      int64_t rank = step.rank() + 1;
      if (sweep.axis < -rank || sweep.axis >= rank)
        return builder.fail("expected an axis in [", -rank, ", ", rank,
                            "), got ", sweep.axis);
      sweep.axis = (sweep.axis + rank) % rank;
      for (Dim &size : sizes) {
        if (junction.isOuter(size))
          continue;
        first.push_back(0);
        next.push_back(size);
        size = symbols.emplace_back(builder.makeSymbol("step"));
      }
      sizes.insert(sizes.begin() + sweep.axis,
                   trips ? *trips : max(*loop.count, 0));
      types.push_back(getTensorType(sizes, step.elementType()));
      yielded.push_back(step);
    }
    terminate(*block, builder.getOps().getLoc(), yielded, next);

    auto getAxes = [](ArrayRef<Loop::Sweep> sweeps) {
      return llvm::map_to_vector(sweeps, std::mem_fn(&Loop::Sweep::axis));
    };
    auto getReversed = [](ArrayRef<Loop::Sweep> sweeps) {
      return llvm::map_to_vector(sweeps, std::mem_fn(&Loop::Sweep::isReversed));
    };
    auto op =
        LoopOp::create(builder.getOps(), types, entry.getTensors(),
                       llvm::to_vector_of<Value>(loop.iterated), index,
                       toAttr(loop.count), toAttr(condition), toAttr(trips),
                       getAxes(loop.iterators), getReversed(loop.iterators),
                       getAxes(outputs), getReversed(outputs), symbols, first);
    op.getRegion().push_back(block.release());
    Results results = entry.assemble(builder, integers, op.getResults());
    for (Value output : op.getResults().take_back(steps.size()))
      results.emplace_back(builder, output);
    return results;
  }

  Builder &builder;
  const Loop &loop;
  Body body;
  Junction junction;
  Edge entry;
  /// What any trip knows of the entry's integers.
  Dims integers;
  Dim index;
  std::unique_ptr<Block> block;
  SmallVector<Tensor> steps;
};

} // namespace

Results buildLoop(Builder &builder, const Loop &loop, LoopBuilder::Body body) {
  if (builder.hasFailed())
    return {};
  return LoopBuilder(builder, loop, body).build();
}

Dim readCondition(Tensor condition) {
  Builder &builder = condition.getBuilder();
  condition = expectTensor(condition, "a condition");
  if (!condition.elementType().isInteger(1))
    builder.fail("expected a bool as the condition, got ",
                 condition.elementType());
  // Read under its own name, it is known to later nodes too.
  Dims elements = builder.readElements(
      product(condition.dims()) == 1 ? condition : condition.reshape({}));
  return builder.hasFailed() ? 0 : elements.front();
}

} // namespace mlir::trt::importer
