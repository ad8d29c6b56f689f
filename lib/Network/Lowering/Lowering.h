//===- Lowering.h - From a network's records to ops -------------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_LOWERING_LOWERING_H
#define TRT_LIB_NETWORK_LOWERING_LOWERING_H

#include "Site.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt::importer {

/// Builds the ops of tensors as they are asked for, each once. Errors go to the
/// context, and after one nothing more can be built.
class Lowering {
public:
  enum class Purpose : uint8_t {
    /// A tensor inside a loop or a conditional may be asked for too.
    Types,
    Build,
    RefittableBuild,
  };

  Lowering(api::compiler::Network &network, Purpose purpose,
           ArrayRef<Profile> profiles = {});

  Tensor get(TensorRecord *tensor);
  /// Makes the module's function return the network's outputs.
  OwningOpRef<ModuleOp> finish();
  bool hasFailed() const { return builder.hasFailed(); }

  /// Returns false if other values may follow from those of `layer`.
  bool forget(const LayerRecord &layer);
  bool isShapeTensor(TensorRecord &tensor);

private:
  using Layers = DenseSet<const LayerRecord *>;
  class RankVersions;

  /// Forgets the layers that are lowered while it lives.
  struct Checkpoint {
    explicit Checkpoint(Lowering &lowering)
        : values(lowering.values), lowered(lowering.lowered) {}

    llvm::SaveAndRestore<DenseMap<const TensorRecord *, Tensor>> values;
    llvm::SaveAndRestore<Layers> lowered;
  };

  Tensor addArgument(TensorRecord &input);
  DictionaryAttr getAttributes(const TensorRecord &tensor);
  void enter(StringRef name, const Twine &subject);
  SmallVector<TensorRecord *> getDependencies(LayerRecord &layer);
  /// Lowers `root`, after all that it depends on.
  void lower(LayerRecord &root);
  void lowerOne(LayerRecord &layer);
  void annotate(const LayerRecord &layer, Operation *previous);
  void define(LayerRecord &layer, ArrayRef<Tensor> results);

  // RankVersions.cpp
  /// Lowers `layers`, and some of them for each rank that a tensor may have.
  void lowerInOrder(ArrayRef<LayerRecord *> layers);

  // Regions.cpp
  const Layers &getInside(Construct &construct);
  SmallVector<TensorRecord *> getOuterTensors(Construct &construct);
  Results evaluateInside(Construct &construct, ArrayRef<LayerRecord *> entries,
                         ArrayRef<Tensor> arguments,
                         ArrayRef<TensorRecord *> tensors);
  Tensor lowerEntryAlone(Site &site);
  void lowerLoop(Construct &loop);
  void lowerConditional(Construct &conditional);

  api::compiler::Network &network;
  Purpose purpose;
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  Builder builder;
  DenseMap<const TensorRecord *, BlockArgument> arguments;
  llvm::StringMap<Dim> namedSizes;
  DenseMap<const TensorRecord *, Tensor> values;
  Layers lowered;
  std::map<const Construct *, Layers> insides;
  /// The constructs whose insides are being lowered.
  SmallVector<const Construct *> entered;
};

} // namespace mlir::trt::importer

#endif // TRT_LIB_NETWORK_LOWERING_LOWERING_H
