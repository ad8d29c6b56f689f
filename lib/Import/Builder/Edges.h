//===- Edges.h - The values that enter and leave regions --------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_EDGES_H
#define TRT_LIB_IMPORT_BUILDER_EDGES_H

#include "Composite.h"

namespace mlir::trt::importer {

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

inline void terminate(Block &block, Location location, ValueRange tensors,
                      ArrayRef<Dim> dims) {
  OpBuilder builder(location.getContext());
  builder.setInsertionPointToEnd(&block);
  YieldOp::create(builder, location, tensors, dims);
}

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_EDGES_H
