//===- Conditionals.cpp - Building conditionals ---------------------------===//

#include "Edges.h"
#include "Formulas.h"
#include "Regions.h"

namespace mlir::trt::importer {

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
  Dims aligned = guess.cases[0].shape = expected.values[0].parts[0].dims(),
       otherwise = guess.cases[1].shape = other.values[0].parts[0].dims();
  size_t rank = std::max(aligned.size(), otherwise.size());
  for (Dims *sizes : {&aligned, &otherwise})
    sizes->insert(sizes->begin(), rank - sizes->size(), 1);
  for (auto [size, otherSize] : llvm::zip_equal(aligned, otherwise)) {
    if (!junction.isOuter(size) || !junction.isOuter(otherSize))
      return {};
    size = isEqual(size, otherSize) == guess.isRight()
               ? otherSize
               : select(guess.isRight(), size, otherSize);
  }
  guess.aligned = source.reshape(aligned);
  return source.getBuilder().guessRank(guess);
}

/// Gives what the branch in `a` yields if `condition` holds, and else what the
/// one in `b` does. Their values have the same ranks and types.
static Results join(Builder &builder, Junction &junction, const Dim &condition,
                    const Edge &a, const Edge &b,
                    std::array<std::unique_ptr<Block>, 2> &blocks) {
  Dims integers = a.getIntegers();
  junction.widen(integers, b, "chosen");
  for (const Edge *edge : {&a, &b})
    terminate(*edge->block, builder.getOps().getLoc(), edge->getTensors(),
              junction.selectBound(integers, edge->getIntegers()));
  auto op =
      IfOp::create(builder.getOps(), a.getTypes(integers), condition,
                   ArrayRef<Dim>(junction.selectBound(integers, integers)));
  for (auto [region, block] : llvm::zip_equal(op.getRegions(), blocks))
    region->push_back(block.release());
  return a.assemble(builder, integers, op.getResults());
}

/// Puts axes of size 1 in front of the values with the lower ranks, as
/// broadcasting does. Fails, and changes nothing, if they differ in more than
/// that. Unless `sizesMayDiffer`, that goes for their sizes too.
static LogicalResult alignRanks(Builder &builder, Edge &a, Edge &b,
                                bool sizesMayDiffer) {
  auto getSizes = [](Tensor x, Tensor other) {
    Dims sizes = x.dims();
    sizes.insert(sizes.begin(), std::max<int64_t>(other.rank() - x.rank(), 0),
                 1);
    return sizes;
  };
  for (auto [x, y] : llvm::zip_equal(a.values, b.values))
    if (x.kind != Composite::Single || y.kind != Composite::Single ||
        x.parts[0].elementType() != y.parts[0].elementType() ||
        (!sizesMayDiffer &&
         getSizes(x.parts[0], y.parts[0]) != getSizes(y.parts[0], x.parts[0])))
      return failure();
  for (auto [edge, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    Builder::Scope scope(builder, *edge->block);
    for (auto [x, y] : llvm::zip_equal(edge->values, other->values))
      x.parts[0] = x.parts[0].withRank(y.parts[0].rank());
  }
  return success();
}

/// If `condition` or its opposite is that a size is 0, which of the two.
static std::optional<bool> findTestOfSize(const Dim &condition) {
  for (bool isTrue : {true, false})
    if (Dim test = isTrue ? condition : 1 - condition;
        test.getAtom() && test.getAtom()->kind == Atom::IsZero)
      return isTrue;
  return std::nullopt;
}

/// The same as `join` for values of other ranks. A rank cannot depend on the
/// run, so one branch decides it. Exporters write such branches for a test of a
/// size that the model expects to pass, like that of a squeezed axis. It is
/// taken to pass, unless it fails at the optimum of the profiles.
static Results joinOtherRanks(Builder &builder, Junction &junction,
                              const Dim &condition,
                              function_ref<Results(bool)> branch, Edge &a,
                              Edge &b,
                              std::array<std::unique_ptr<Block>, 2> &blocks) {
  std::string mismatch = Junction::findMismatch(a, b).value_or(""),
              reason = ", since the branches give " + mismatch +
                       " and only one can be built";
  if (std::optional<int64_t> expected = builder.getExpected(condition)) {
    builder.require(isEqual(condition, *expected),
                    "expected sizes within the profile" + reason);
    return branch(*expected != 0);
  }
  std::optional<bool> passed = findTestOfSize(condition);
  bool taken =
      builder.getAtOptimum(condition).value_or(passed.value_or(true)) != 0;
  Dim isRight = taken ? condition : 1 - condition;
  RankGuess guess{{{isRight}, {1 - isRight}},
                  "expected the same branch in each run" + reason};
  if (passed) {
    Dim test = *passed ? condition : 1 - condition;
    guess.message = "expected " + test.getAtom()->operands[0].str() +
                    (taken == *passed ? "" : " not") + " to be 0" + reason;
    if (Tensor reshaped =
            guessReshape(junction, taken ? a : b, taken ? b : a, guess))
      return reshaped;
  }

  Edge guessed = taken ? a : b, other = taken ? b : a;
  if (!builder.followsONNX ||
      failed(alignRanks(builder, a, b, /*sizesMayDiffer=*/!passed))) {
    if (!passed)
      return builder.fail("expected branches of one rank and type, got ",
                          mismatch);
    builder.require(isRight, guess.message);
    return branch(taken);
  }
  Results results = join(builder, junction, condition, a, b, blocks);
  for (auto [result, x, y] :
       llvm::zip_equal(results, guessed.values, other.values))
    if (int64_t rank = x.parts[0].rank(); rank != y.parts[0].rank()) {
      guess.aligned = result;
      Dims sizes = result.dims();
      guess.cases[0].shape.assign(sizes.end() - rank, sizes.end());
      guess.cases[1].shape.assign(sizes.end() - y.parts[0].rank(), sizes.end());
      result = builder.guessRank(guess);
    }
  return results;
}

Results buildIf(Builder &builder, const Dim &condition,
                function_ref<Results(bool)> branch, bool mayBeDead) {
  if (condition.isConstant())
    return branch(condition != 0);
  Junction junction(builder);
  std::array blocks{std::make_unique<Block>(), std::make_unique<Block>()};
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
  Edge a = fill(*blocks[0], true);
  if (error)
    return keepOnly(false);
  Edge b = fill(*blocks[1], false);
  if (error)
    return keepOnly(true);
  if (!builder.hasFailed() && a.values.size() != b.values.size())
    builder.fail("expected branches with equally many outputs, got ",
                 a.values.size(), " and ", b.values.size());
  if (builder.hasFailed())
    return {};
  junction.matchForms(a, b);
  return Junction::findMismatch(a, b)
             ? joinOtherRanks(builder, junction, condition, branch, a, b,
                              blocks)
             : join(builder, junction, condition, a, b, blocks);
}

} // namespace mlir::trt::importer
