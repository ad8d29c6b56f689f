//===- Site.h - One layer, as its formula sees it ---------------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_LOWERING_SITE_H
#define TRT_LIB_NETWORK_LOWERING_SITE_H

#include "Import/Builder/Formulas.h"
#include "Import/ONNX/Graph.h"
#include "Network/Network.h"

namespace mlir::trt::importer {

namespace api = ::trt;
using api::compiler::Construct;
using api::compiler::LayerRecord;
using api::compiler::TensorRecord;

/// Reads a layer's inputs and settings. Like a Node, it fails the builder on
/// what is missing or malformed, which then reads as a harmless value.
class Site {
public:
  /// `inputs` are null where the layer leaves one out.
  Site(Builder &builder, LayerRecord &layer, ArrayRef<Tensor> inputs,
       bool isRefittable)
      : builder(builder), layer(layer), inputs(inputs),
        isRefittable(isRefittable) {}

  template <typename... Parts>
  Tensor fail(const Parts &...parts) {
    return builder.fail(parts...);
  }

  Tensor input(size_t index);
  Tensor optionalInput(size_t index);
  /// All of them, of which none may be left out.
  ArrayRef<Tensor> allInputs();
  /// Unless the network is strongly typed, gives the inputs from `first` on one
  /// type if they are all floats of up to 32 bits, or all INT32 and INT64.
  void promoteInputs(size_t first = 0);
  /// The elements of input `index` if it is there, and else `setting`.
  Dims getList(size_t index, const api::Dims &setting);

  /// `role` completes the layer's name for weights that have none.
  Tensor getWeights(api::Weights weights, ArrayRef<Dim> shape, StringRef role);
  /// Makes the constant of parsed weights, which a refit knows by `name`.
  Tensor getWeights(ElementsAttr values, const std::string &name);
  /// Converts `weights` to the type of input 0, but not from floats to
  /// integers.
  Tensor matchInput(Tensor weights);
  Type getType(api::DataType type);
  /// The type of `setToType`, else that of `setOutputType`, else `fallback`.
  Type getResultType(Type fallback);

  /// Counts `axis` from the front. 0 unless it is one of `rank` axes.
  int64_t resolveAxis(int64_t axis, int64_t rank);
  Axes getMaskedAxes(uint32_t mask, int64_t rank);
  int64_t getMaskedAxis(uint32_t mask, int64_t rank);

  /// The one of `choices` that has the enumerator's number.
  template <typename Enum, typename T>
  T pick(Enum value, std::initializer_list<T> choices) {
    if (size_t(value) < choices.size())
      return choices.begin()[size_t(value)];
    fail("expected an enumerator below ", choices.size(), ", got ",
         int32_t(value));
    return *choices.begin();
  }

  /// An ONNX operator, for which an index that is out of range is no error.
  Results applyAll(StringRef type, ArrayRef<Tensor> operands,
                   Attributes attributes, size_t outputs) {
    llvm::SaveAndRestore asLayer(builder.followsONNX, false);
    return applyOperator(builder, type, operands, attributes, outputs);
  }
  Tensor apply(StringRef type, ArrayRef<Tensor> operands,
               Attributes attributes = {}) {
    return applyAll(type, operands, attributes, 1).front();
  }

  Builder &builder;
  LayerRecord &layer;
  SmallVector<Tensor> inputs;

private:
  bool isReplaceable(ShapedType type) const;
  void setName(Tensor constant, const std::string &name);

  bool isRefittable;
};

/// Empty for a rank of -1.
SmallVector<int64_t> toList(const api::Dims &dims);

/// The formula of each kind of layer.
class LayerFormulas : public std::map<api::LayerType, LayerRecord::Formula> {
public:
  template <typename Result, typename Layer>
  void add(Result (*formula)(Site &, Layer &)) {
    (*this)[Layer::kType] = [formula](Site &site) -> Results {
      return formula(site, static_cast<Layer &>(*site.layer.interface));
    };
  }
};

void addArithmeticLayers(LayerFormulas &formulas);
void addCollectiveLayers(LayerFormulas &formulas);
void addIndexLayers(LayerFormulas &formulas);
void addContractionLayers(LayerFormulas &formulas);

/// Leaves each of `ranks` its own heads of an attention's inputs, and gathers
/// what `attend` makes of them.
Tensor shareHeads(Site &site, int32_t ranks, function_ref<Tensor()> attend);

} // namespace mlir::trt::importer

#endif // TRT_LIB_NETWORK_LOWERING_SITE_H
