//===- Network.h - The graph behind INetworkDefinition ----------*- C++ -*-===//
//
// A network only records its layers, since any of them may change at any time.
// Shapes and modules both come from replaying the records through the importer,
// so the ops' shape rules are the only ones.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_NETWORK_NETWORK_H
#define TRT_LIB_NETWORK_NETWORK_H

#include "trt/Network.h"
#include "trt/Runtime/Support.h"
#include "trt/Support/Profile.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/OwningOpRef.h"

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <variant>

namespace mlir::trt::importer {
class Lowering;
class Site;
struct Results;
} // namespace mlir::trt::importer

namespace trt::compiler {

class Network;
struct Construct;

struct TensorRecord final : ITensor {
  TensorRecord(Network &network, std::string name, LayerRecord *producer)
      : network(network), name(std::move(name)), producer(producer) {}

  Network &network;
  std::string name;
  /// Null for an input.
  LayerRecord *producer;
  /// A layer is here once for each of its inputs that this tensor is.
  std::vector<LayerRecord *> users;
  bool isRemoved = false;

  /// The type that callers see, and that which the layer is asked to give.
  std::optional<DataType> type, layerType;
  std::optional<TensorFormats> formats;
  std::optional<std::pair<float, float>> range;

  /// An input's shape.
  Dims dims{};
  std::map<int32_t, std::string> sizeNames;
  /// The type that a parsed model expects. Its sizes, which may be bounded or
  /// related, stand until the user sets others.
  mlir::RankedTensorType parsedType;
  bool hasParsedSizes = false;
  /// Those of a parsed function's argument or result.
  mlir::DictionaryAttr attributes;
};

/// Enumerators, bools and integers are all an int64_t, and floats a double.
using Setting = std::variant<int64_t, double, Dims, Permutation, Weights,
                             std::string, std::vector<float>>;

struct LayerRecord {
  using Formula =
      std::function<mlir::trt::importer::Results(mlir::trt::importer::Site &)>;

  LayerRecord(Network &network, LayerType type, size_t index);

  /// "layer 'name' (Kind)"
  std::string describe() const;
  /// Runs a setter, and logs what it throws with the layer's name.
  bool change(llvm::function_ref<void()> body) noexcept;

  /// Null for an index out of range.
  TensorRecord *getInput(size_t position) const {
    return position < inputs.size() ? inputs[position] : nullptr;
  }
  /// Keeps the tensors' `users` up to date. Null leaves the input out.
  void setInput(size_t position, TensorRecord *tensor);

  bool has(const std::string &key) const { return settings.contains(key); }
  /// Null unless the setting was given, and as a T.
  template <typename T>
  const T *find(const std::string &key) const {
    auto found = settings.find(key);
    return found == settings.end() ? nullptr : std::get_if<T>(&found->second);
  }

  Network &network;
  LayerType type;
  size_t index;
  /// An object of the class that `type` has.
  std::shared_ptr<ILayer> interface;
  std::string kind, name, metadata;
  std::vector<TensorRecord *> inputs, outputs;
  size_t maxInputs = 0;
  std::optional<DataType> precision;
  int32_t ranks = 1;
  /// Those that were given, by their names in Layers.def.
  std::map<std::string, Setting> settings;
  /// What a boundary layer is the boundary of.
  Construct *construct = nullptr;

  /// Replaces the formula of `type`.
  Formula formula;
  /// That of a plugin layer, which its formula owns.
  void *plugin = nullptr;
  /// Settings then only describe the node. Changing one, which needs
  /// `isEditable`, drops the node.
  bool isParsed = false, isEditable = false;
  /// The name of a parsed constant's weights.
  std::string weightsName;
  /// Whether a parsed constant is part of a formula, and so no refit's concern.
  bool isLiteral = false;
};

/// A loop or a conditional.
struct Construct final : ILoop, IIfConditional {
  Construct(Network &network, bool isLoop, std::string name)
      : network(network), isLoop(isLoop), name(std::move(name)) {}

  std::vector<LayerRecord *> getLayers(LayerType type) const;

  Network &network;
  bool isLoop;
  std::string name;
  std::vector<LayerRecord *> layers;
};

/// Weights are the same if their addresses, types and counts are.
using WeightsKey = std::tuple<const void *, DataType, int64_t>;
inline WeightsKey toKey(const Weights &weights) {
  return {weights.values, weights.type, weights.count};
}

/// What tells one ONNX graph from another, whatever its weights' values and the
/// names and order of its nodes. Each covers more than the one before.
struct GraphChecksums {
  uint64_t nodes, withShapes, withIntegers;
};

class Network final : public INetworkDefinition {
public:
  Network(NetworkDefinitionCreationFlags flags, IBuilder &builder,
          const mlir::DialectRegistry &dialects);
  ~Network() override;

  mlir::MLIRContext *getContext() { return &context; }
  bool isStronglyTyped() const {
    return getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
  }

  /// Returns a module of what the network holds now. If `isRefittable`, its
  /// float weights are named resources, whose values no folder sees. The
  /// `profiles` decide the ranks that depend on a size.
  ///
  /// This and the calls below throw on failure.
  mlir::OwningOpRef<mlir::ModuleOp>
  createModule(bool isRefittable = false,
               llvm::ArrayRef<mlir::trt::Profile> profiles = {});
  mlir::RankedTensorType inferType(TensorRecord &tensor);
  bool isShapeTensor(TensorRecord &tensor);

  /// Checks that `tensor` is one of this network's.
  TensorRecord &own(ITensor *tensor);
  TensorRecord &addTensor(std::string name, LayerRecord *producer);
  /// `operands` may be null where they are left out.
  LayerRecord &addLayer(LayerType type, llvm::ArrayRef<TensorRecord *> operands,
                        size_t outputCount, size_t maxInputs = 0);
  /// Adds a layer and lets `configure` give it its settings. On failure, logs
  /// why, leaves the network as it was and returns null.
  ILayer *
  tryAddLayer(LayerType type, llvm::ArrayRef<ITensor *> operands,
              size_t outputCount, size_t maxInputs,
              llvm::function_ref<bool(LayerRecord &)> configure) noexcept;

  /// Forgets the inferred types that a change to `layer` may affect, or all.
  void invalidate(const LayerRecord *layer = nullptr) noexcept;

  const NetworkDefinitionCreationFlags flags;
  IBuilder &builder;
  runtime::Reporter logger;
  mlir::MLIRContext context;
  std::string name = "Unnamed Network 0";

  std::deque<TensorRecord> tensors;
  std::deque<LayerRecord> layers;
  std::deque<Construct> constructs;
  std::vector<TensorRecord *> inputs, outputs, debugged;
  bool debugsUnfused = false;
  std::map<WeightsKey, std::string> weightNames;
  std::set<std::string> refittableWeights;
  std::vector<GraphChecksums> parsedGraphs;
  /// The entries of `kTransposesAttr`.
  std::map<std::string, std::string> transposes;
  /// The `kUncheckedAttr` of a parsed module that was narrowed to FP16 already.
  mlir::Attribute uncheckedLayers;

private:
  mlir::trt::importer::Lowering &getPreview();

  /// A module that grows as types are asked for.
  std::unique_ptr<mlir::trt::importer::Lowering> preview;
};

/// Throws unless `name` is one, of at most 4096 bytes.
std::string checkName(const char *name);

std::optional<DataType> toDataType(mlir::Type type);
/// Null for a value that is no DataType.
mlir::Type toElementType(DataType type, mlir::MLIRContext *context);
/// Throws if the rank is too high.
Dims toDims(mlir::ShapedType type);

} // namespace trt::compiler

#endif // TRT_LIB_NETWORK_NETWORK_H
