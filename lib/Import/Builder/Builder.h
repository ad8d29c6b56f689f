//===- Builder.h - Building ops from untrusted input ------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_BUILDER_H
#define TRT_LIB_IMPORT_BUILDER_BUILDER_H

#include "Tensor.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unordered_set>

namespace mlir::trt::importer {

/// Some operators drop the axes that have size 1 in a run, but a tensor's rank
/// is fixed. The importer guesses it, and asserts the guess only if the tensor
/// is used in a way that depends on it.
struct RankGuess {
  /// The true shape in the runs where `condition` holds.
  struct Case {
    Dim condition;
    Dims shape;
  };

  const Dim &isRight() const { return cases.front().condition; }

  /// They exclude each other, and the first is the guess.
  SmallVector<Case, 2> cases;
  std::string message;
  /// The same elements with axes of size 1 in front of the true shape, which
  /// broadcasts as that does, provided `isAligned`.
  Tensor aligned;
  Dim isAligned = 1;
};

/// Checks each op by its shape rule, folds it, and evaluates shape arithmetic.
///
/// The first error is reported and sticks: from then on every op is a dummy
/// scalar, so that a formula needs no check after each of its steps.
class Builder : public mlir::Builder {
  /// A Dim does not wrap around, so the values of a tensor that stems from
  /// 32-bit arithmetic are right only if those `narrowed` fit in 32 bits.
  struct Elements {
    Dims values, narrowed;
  };

public:
  explicit Builder(Block &body, Location location);

  /// Gives later ops `location`, and starts later messages with `subject`.
  void setSubject(Location location, const Twine &subject);
  StringRef getSubject() const { return subject; }
  bool hasFailed() const { return failedBefore; }
  template <typename... Parts>
  Tensor fail(const Parts &...parts) {
    std::string message;
    llvm::raw_string_ostream os(message);
    ((os << parts), ...);
    return report(message);
  }
  /// Fails if `condition` is known to be 0, and asserts it if it is not known.
  void require(const Dim &condition, const Twine &message);
  bool isAsserted(const Dim &condition) const {
    return asserted.contains(condition);
  }

  /// Runs `build`. If that fails only because sizes do not suit each other,
  /// returns the error in place of reporting it. What it built is then of no
  /// use.
  std::optional<std::string> attempt(function_ref<void()> build);

  template <typename Op, typename... Arguments>
  Tensor create(Arguments &&...arguments) {
    if (failedBefore)
      return makeDummy();
    // Given any type, the op's own builder does not infer one, which may abort.
    return finish(Op::create(ops, Type(getNoneType()),
                             std::forward<Arguments>(arguments)...));
  }
  /// The same for an op with `count` results, which is never folded.
  template <typename Op, typename... Arguments>
  SmallVector<Tensor> createAll(size_t count, Arguments &&...arguments) {
    SmallVector<Type> types(count, getNoneType());
    return finishAll(
        Op::create(ops, types, std::forward<Arguments>(arguments)...));
  }
  Tensor constant(ElementsAttr value);
  /// A tensor of `values`, which fit `type`.
  Tensor integers(ArrayRef<Dim> values, RankedTensorType type);
  /// The same, as i64 and in `shape`.
  Tensor integers(ArrayRef<Dim> values, ArrayRef<Dim> shape);
  /// 0, 1, ... along `axis` of a tensor whose other sizes are 1.
  Tensor iota(const Dim &size, int64_t axis, int64_t rank);

  /// The elements of a small integer tensor, if the host can compute them.
  /// Those of 32 bits are asserted not to have wrapped around.
  std::optional<Dims> getElements(Value value);
  /// The same for a constant, which may be a long list.
  std::optional<Dims> getConstantElements(Value value) const;
  /// Either, or else read from the device at run time.
  Dims readElements(Tensor tensor);
  /// Reads an i64 scalar that is known to be from 0 to `most`.
  Dim readCount(Tensor count, const Dim &most);

  /// Notes that the optimization profiles keep `size` within `range`, and the
  /// size that the first of them is optimized for.
  void expectRange(const Dim &size, Interval range, int64_t optimum);
  /// The value that those ranges give `dim`, if there is only one. A rank may
  /// follow from it, provided that the plan asserts it.
  std::optional<int64_t> getExpected(const Dim &dim) const;
  /// The value of `dim` at those sizes, if they decide it.
  std::optional<int64_t> getAtOptimum(const Dim &dim) const;

  /// A reshape that is not folded, so that no other value shares its notes.
  Tensor reshapeApart(Tensor x, ArrayRef<Dim> shape);
  /// `guess.aligned` in the guessed shape.
  Tensor guessRank(RankGuess guess);
  /// Null unless the rank of `value` is a guess.
  const RankGuess *findRankGuess(Value value) const;
  /// Asserts the guess at the rank of `value`, if there is one.
  void confirmRank(Value value);

  /// Keeps `makeSymbol` from using `name`.
  void reserveSymbol(StringRef name) { symbols.insert(name); }
  /// A symbol that is named after `stem` and differs from all others.
  Dim makeSymbol(const Twine &stem, Interval range = {0, Interval::kMax});
  const llvm::StringSet<> &getSymbols() const { return symbols; }

  /// False in TensorRT's layers, which define a result for an index that is out
  /// of range, and none for a window that is larger than its input.
  bool followsONNX = true;

  /// For ops that have no shape rule.
  ImplicitLocOpBuilder &getOps() { return ops; }

  /// Builds at the end of a region's block. What is read or asserted there is
  /// forgotten afterwards, since the region may not run.
  class Scope {
  public:
    Scope(Builder &builder, Block &block)
        : position(builder.ops), elements(builder.symbolicElements),
          asserted(builder.asserted), guesses(builder.rankGuesses) {
      builder.ops.setInsertionPointToEnd(&block);
    }

  private:
    OpBuilder::InsertionGuard position;
    llvm::SaveAndRestore<DenseMap<Value, Elements>> elements;
    llvm::SaveAndRestore<std::unordered_set<Dim, DimHash>> asserted;
    llvm::SaveAndRestore<DenseMap<Value, RankGuess>> guesses;
  };

  /// Discards all that is built while it lives, errors included.
  class Trial {
  public:
    explicit Trial(Builder &builder)
        : scope(builder, block), hasFailed(builder.failedBefore),
          mismatch(builder.mismatch, nullptr),
          silence(builder.getContext(), [](Diagnostic &) {}) {}

  private:
    Block block;
    Scope scope;
    llvm::SaveAndRestore<bool> hasFailed;
    llvm::SaveAndRestore<std::optional<std::string> *> mismatch;
    ScopedDiagnosticHandler silence;
  };

private:
  Tensor report(StringRef message);
  Tensor reportMismatch(StringRef message);
  Tensor makeDummy();
  Tensor finish(ShapeRuleOpInterface op);
  SmallVector<Tensor> finishAll(ShapeRuleOpInterface op);
  std::optional<Elements> findElements(Value value) const;
  Tensor evaluateIntegers(Operation *op);

  ImplicitLocOpBuilder ops;
  std::string subject;
  bool failedBefore = false;
  /// Receives the mismatch that ends the present `attempt`.
  std::optional<std::string> *mismatch = nullptr;
  DenseMap<Value, Elements> symbolicElements;
  std::unordered_set<Dim, DimHash> asserted;
  llvm::StringSet<> symbols;
  llvm::StringMap<Interval> expectedRanges, optima;
  DenseMap<Value, RankGuess> rankGuesses;
};

/// Shape arithmetic and folding leave many ops behind that nothing uses.
void eraseUnusedOps(Region &region);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_BUILDER_H
