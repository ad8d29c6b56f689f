//===- RankVersions.cpp - Layers that read a tensor of varying rank -------===//
//
// A tensor's rank is fixed, but that of ONNX's Squeeze or If may depend on the
// run. Often the ranks agree again a few layers later, as after a Reshape. The
// layers up to there are built once for each rank, in a conditional.
//
//===----------------------------------------------------------------------===//

#include "Import/Builder/Edges.h"
#include "Import/Builder/Regions.h"
#include "Lowering.h"

namespace mlir::trt::importer {

/// How far to look for the point where the ranks agree.
constexpr size_t kMaxWindow = 128;

class Lowering::RankVersions {
public:
  RankVersions(Lowering &lowering, RankGuess guess)
      : lowering(lowering), builder(lowering.builder), guess(std::move(guess)) {
  }

  /// Lowers layers of `window`, unless its first one takes any rank.
  void run(ArrayRef<LayerRecord *> window) {
    if (!assertsGuess(*window.front()))
      return;
    lowering.lowerInOrder(takeDependents(window));
    if (builder.hasFailed() || llvm::any_of(layers, [&](LayerRecord *layer) {
          return lowering.lowered.contains(layer);
        }))
      return;
    for (size_t i : llvm::seq(guess.cases.size()))
      versions.push_back(tryCase(i));

    // The shortest prefix that serves the most cases.
    SmallVector<size_t> served{0};
    size_t count = 0;
    for (size_t prefix : llvm::seq_inclusive<size_t>(1, layers.size()))
      if (auto cases = findAgreeingCases(prefix); cases.size() > served.size())
        std::tie(served, count) = std::pair(cases, prefix);
    if (count == 0)
      return;
    SmallVector<TensorRecord *> live = getLiveTensors(count);
    layers.resize(count);
    for (auto [tensor, value] : llvm::zip(live, build(served, live)))
      lowering.values[tensor] = value;
    lowering.lowered.insert_range(layers);
  }

private:
  /// What the builder knows of a tensor.
  struct Facts {
    Dims sizes;
    std::optional<Dims> elements;

    /// Whether `other` has this rank and all these constants, which later
    /// layers may need.
    bool holdFor(const Facts &other) const {
      auto keeps = [](const Dim &a, const Dim &b) {
        return !a.isConstant() || a == b;
      };
      return llvm::equal(sizes, other.sizes, keeps) &&
             (!elements || (other.elements &&
                            llvm::equal(*elements, *other.elements, keeps)));
    }
  };

  /// The tensors in one case, and the number of `layers` that it can build.
  struct Version {
    DenseMap<TensorRecord *, Facts> tensors;
    size_t count = 0;
  };

  bool assertsGuess(LayerRecord &layer) {
    for (TensorRecord *input : layer.inputs)
      lowering.get(input);
    Builder::Trial trial(builder);
    Checkpoint checkpoint(lowering);
    lowering.lower(layer);
    return builder.isAsserted(guess.isRight()) ||
           builder.isAsserted(guess.isAligned);
  }

  /// Fills `guessed` and `layers`, and returns the rest of `window`.
  SmallVector<LayerRecord *> takeDependents(ArrayRef<LayerRecord *> window) {
    auto haveOneCondition = [](const auto &a, const auto &b) {
      return a.condition == b.condition;
    };
    SmallVector<LayerRecord *> others;
    for (LayerRecord *layer : window) {
      if (layer->construct)
        break;
      bool depends = false;
      for (TensorRecord *input : layer->inputs) {
        const RankGuess *own =
            builder.findRankGuess(lowering.values.lookup(input));
        if (own && llvm::equal(own->cases, guess.cases, haveOneCondition))
          guessed.insert({input, *own});
        depends |= input && (guessed.contains(input) ||
                             llvm::is_contained(layers, input->producer));
      }
      if (!lowering.lowered.contains(layer))
        (depends ? layers : others).push_back(layer);
    }
    return others;
  }

  /// The outputs of the first `count` layers that are needed after those.
  SmallVector<TensorRecord *> getLiveTensors(size_t count) const {
    ArrayRef<LayerRecord *> inside = ArrayRef(layers).take_front(count);
    SmallVector<TensorRecord *> live;
    for (LayerRecord *layer : inside)
      for (TensorRecord *output : layer->outputs)
        if (output && (llvm::is_contained(lowering.network.outputs, output) ||
                       llvm::is_contained(lowering.network.debugged, output) ||
                       !llvm::all_of(output->users, [&](LayerRecord *user) {
                         return llvm::is_contained(inside, user);
                       })))
          live.push_back(output);
    return live;
  }

  void assumeCase(size_t i) {
    for (auto &[tensor, own] : guessed) {
      // A copy of the guess keeps the tensor's name and its dynamic range.
      Tensor &value = lowering.values[tensor];
      Operation *reshape = value.getDefiningOp();
      value = builder.reshapeApart(own.aligned, own.cases[i].shape);
      value.setLoc(reshape->getLoc());
      value.getDefiningOp()->setDiscardableAttrs(
          reshape->getDiscardableAttrDictionary());
    }
  }

  Version tryCase(size_t i) {
    Builder::Trial trial(builder);
    Checkpoint checkpoint(lowering);
    assumeCase(i);
    Version version;
    for (LayerRecord *layer : layers) {
      lowering.lower(*layer);
      if (builder.hasFailed())
        break;
      // A tensor whose own rank is a guess cannot leave a branch.
      for (TensorRecord *output : layer->outputs)
        if (Tensor value = lowering.values.lookup(output);
            value && isa<RankedTensorType>(value.getType()) &&
            !builder.findRankGuess(value))
          version.tensors[output] = {value.dims(), builder.getElements(value)};
      ++version.count;
    }
    return version;
  }

  /// The cases in which the first `count` layers end as the guess does.
  SmallVector<size_t> findAgreeingCases(size_t count) const {
    SmallVector<TensorRecord *> live = getLiveTensors(count);
    return llvm::filter_to_vector(llvm::seq(versions.size()), [&](size_t i) {
      return count <= std::min(versions[0].count, versions[i].count) &&
             llvm::all_of(live, [&](TensorRecord *tensor) {
               const auto &a = versions[0].tensors, &b = versions[i].tensors;
               return a.contains(tensor) && b.contains(tensor) &&
                      a.at(tensor).holdFor(b.at(tensor));
             });
    });
  }

  /// Gives `tensor` the sizes that it has in the guess, where case `i` implies
  /// that they are its own. Sizes that all branches share stay known after
  /// them.
  Tensor getWithSharedSizes(TensorRecord *tensor, size_t i) {
    Tensor value = lowering.get(tensor);
    Dims sizes = value.dims(), shared = versions[0].tensors.at(tensor).sizes;
    for (auto [size, other] : llvm::zip(sizes, shared))
      if (outside.isOuter(other) &&
          guess.cases[i].condition * (1 - isEqual(size, other)) == 0)
        size = other;
    return value.reshape(sizes);
  }

  Results buildCase(size_t i, ArrayRef<TensorRecord *> live) {
    Checkpoint checkpoint(lowering);
    assumeCase(i);
    for (LayerRecord *layer : layers)
      lowering.lower(*layer);
    Results results;
    for (TensorRecord *tensor : live)
      results.push_back(getWithSharedSizes(tensor, i));
    return results;
  }

  Results build(ArrayRef<size_t> cases, ArrayRef<TensorRecord *> live) {
    const Dim &condition = guess.cases[cases.front()].condition;
    if (cases.size() == 1) {
      builder.require(condition, guess.message);
      return buildCase(cases.front(), live);
    }
    return buildIf(builder, condition, [&](bool holds) {
      return holds ? buildCase(cases.front(), live)
                   : build(cases.drop_front(), live);
    });
  }

  Lowering &lowering;
  Builder &builder;
  const RankGuess guess;
  const Junction outside{builder};
  /// The tensors whose ranks have the cases of `guess`.
  llvm::MapVector<TensorRecord *, RankGuess> guessed;
  /// The layers that depend on those.
  SmallVector<LayerRecord *> layers;
  SmallVector<Version, 0> versions;
};

void Lowering::lowerInOrder(ArrayRef<LayerRecord *> layers) {
  for (auto [position, layer] : llvm::enumerate(layers)) {
    for (TensorRecord *input : layer->inputs)
      if (const RankGuess *guess = builder.findRankGuess(values.lookup(input));
          guess && !builder.isAsserted(guess->isRight()) && !hasFailed() &&
          !lowered.contains(layer) && !layer->construct)
        RankVersions(*this, *guess)
            .run(layers.drop_front(position).take_front(kMaxWindow));
    lower(*layer);
  }
}

} // namespace mlir::trt::importer
