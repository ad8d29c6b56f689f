//===- Loops.cpp - Building loops -----------------------------------------===//

#include "Edges.h"
#include "Formulas.h"
#include "Regions.h"

namespace mlir::trt::importer {

namespace {

/// Imports the body with all that the first iteration knows, then again without
/// what an iteration has changed, until an iteration changes nothing more.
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
    // The first sizes may suit only the branches that the first iteration
    // takes.
    for (bool isFirst = true; !builder.hasFailed();) {
      std::optional<Edge> exit = importIteration(isFirst ? 0 : index);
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

  /// Builds the first iteration in front of a loop over the others.
  Results peel(StringRef mismatch) {
    builder.require(
        readCondition(loop.states[0]) * isLess(0, loop.count.value_or(1)),
        "expected at least one iteration, since the states before and "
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

  std::optional<Edge> importIteration(const Dim &trip) {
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
  /// What any iteration knows of the entry's integers.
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
