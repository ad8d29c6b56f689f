//===- Layers.cpp - Bindings of Layers.h ----------------------------------===//

#include "Layers.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

Weights python::lend(INetworkDefinition &network,
                     const WeightsArgument *argument) {
  if (!argument)
    return WeightsArgument().weights;
  if (argument->owner)
    nb::find(network)
        .attr("__dict__")
        .attr("setdefault")("_weights", nb::list())
        .attr("append")(argument->owner);
  return argument->weights;
}

namespace {

/// Adds properties through plain functions on ILayer, so that nanobind's
/// templates are instantiated once for each type of setting.
class LayerClass : public nb::class_<ILayer> {
public:
  explicit LayerClass(nb::handle type) : class_(type, nb::detail::borrow_t()) {}

  template <typename T>
  void add(const char *name, T (*get)(ILayer &),
           void (*set)(ILayer &, Argument<T>), const char *doc) {
    if constexpr (std::is_same_v<T, Weights>) {
      def_prop_rw(
          name,
          [get](nb::pointer_and_handle<ILayer> self) {
            return toArray(get(*self.p), self.h);
          },
          [set](ILayer &self, const WeightsArgument *value) {
            set(self, lend(self.getNetwork(), value));
          },
          nb::for_setter(nb::arg().none()), doc);
    } else if constexpr (std::is_same_v<T, Permutation>) {
      auto getOrder = [get](ILayer &self) {
        Dims order = {Dims::MAX_DIMS, {}};
        std::ranges::copy(get(self).order, order.d);
        return order;
      };
      auto setOrder = [set](ILayer &self, const std::vector<int32_t> &order) {
        Permutation permutation = {{0, 1, 2, 3, 4, 5, 6, 7}};
        if (order.size() > Dims::MAX_DIMS)
          throw nb::value_error("a permutation has at most 8 axes");
        std::ranges::copy(order, permutation.order);
        set(self, permutation);
      };
      def_prop_rw(name, getOrder, setOrder, doc);
    } else {
      def_prop_rw(name, get, set, doc);
    }
  }

  /// A property for input `index`.
  void addInput(const char *name, int32_t index, const char *doc) {
    def_prop_rw(
        name, [index](ILayer &self) { return self.getInput(index); },
        [index](ILayer &self, ITensor &tensor) {
          self.setInput(index, tensor);
        },
        doc);
  }
};

} // namespace

static void bindTensor(nb::module_ &module) {
  using Range = std::pair<float, float>;
  auto getRange = [](ITensor &self) -> std::optional<Range> {
    if (!self.dynamicRangeIsSet())
      return std::nullopt;
    return Range(self.getDynamicRangeMin(), self.getDynamicRangeMax());
  };
  nb::class_<ITensor>(module, "ITensor",
                      "An input of a network, or an output of a layer.")
      .def_prop_rw("name", &ITensor::getName, &ITensor::setName,
                   "At most 4096 bytes.")
      .def_prop_rw("dtype", &ITensor::getType, &ITensor::setType,
                   "Setting it converts an input or an output.")
      .def_prop_rw("shape", &ITensor::getDimensions, &ITensor::setDimensions,
                   "None if the layers before it are invalid. Only an input's "
                   "can be set.")
      .def(
          "set_dimension_name",
          [](ITensor &self, int32_t axis, std::optional<const char *> name) {
            return self.setDimensionName(axis, name.value_or(nullptr));
          },
          "index"_a, "name"_a.none(),
          "Sizes of -1 in inputs are equal if their names are.")
      .def("get_dimension_name", &ITensor::getDimensionName, "index"_a,
           "None for an unnamed size.")
      .def_prop_rw("allowed_formats", &ITensor::getAllowedFormats,
                   &ITensor::setAllowedFormats,
                   "Bits, each `1 << TensorFormat`.")
      .def_prop_rw("location", &ITensor::getLocation, &ITensor::setLocation,
                   "Only DEVICE is accepted.")
      .def_prop_rw(
          "dynamic_range", getRange,
          [](ITensor &self, Range range) {
            self.setDynamicRange(range.first, range.second);
          },
          "The (min, max) that an INT8 build covers, or None.")
      .def("set_dynamic_range", &ITensor::setDynamicRange, "min"_a, "max"_a,
           "Sets `dynamic_range`.")
      .def("reset_dynamic_range", &ITensor::resetDynamicRange,
           "Clears `dynamic_range`.")
      .def_prop_ro("is_network_input", &ITensor::isNetworkInput,
                   "Whether it is an input.")
      .def_prop_ro("is_network_output", &ITensor::isNetworkOutput,
                   "Whether it is marked as an output.")
      .def_prop_ro("is_shape_tensor", &ITensor::isShapeTensor,
                   "Whether shapes follow from an input's values, or the host "
                   "computes another's.")
      .def_prop_ro("is_execution_tensor", &ITensor::isExecutionTensor,
                   "The opposite of `is_shape_tensor`.")
      .def_prop_ro("broadcast_across_batch", &ITensor::getBroadcastAcrossBatch,
                   "Always False.");
}

static void bindBases(nb::module_ &module) {
  nb::class_<ILayer>(
      module, "ILayer",
      "A layer. Assign its class to `__class__` to reach its settings.")
      .def_prop_ro("type", &ILayer::getType, "The kind of layer.")
      .def_prop_rw("name", &ILayer::getName, &ILayer::setName,
                   "It appears in errors and profiles.")
      .def_prop_rw("metadata", &ILayer::getMetadata, &ILayer::setMetadata,
                   "Text for the engine inspector.")
      .def_prop_ro("num_inputs", &ILayer::getNbInputs,
                   "Counts those that are left out too.")
      .def("get_input", &ILayer::getInput, "index"_a, kOwnedByParent,
           "None if it is left out.")
      .def("set_input", &ILayer::setInput, "index"_a, "tensor"_a,
           "Replaces an input, or adds an optional one.")
      .def_prop_ro("num_outputs", &ILayer::getNbOutputs,
                   "The number of outputs.")
      .def("get_output", &ILayer::getOutput, "index"_a, kOwnedByParent,
           "None if it is left out.")
      .def_prop_rw("precision", &ILayer::getPrecision, &ILayer::setPrecision,
                   "Constrains a build that may choose precisions.")
      .def_prop_ro("precision_is_set", &ILayer::precisionIsSet,
                   "Whether `precision` was set.")
      .def("reset_precision", &ILayer::resetPrecision,
           "Lets the builder choose again.")
      .def("set_output_type", &ILayer::setOutputType, "index"_a, "dtype"_a,
           "Constrains an output's precision, or converts that of an identity "
           "layer.")
      .def("get_output_type", &ILayer::getOutputType, "index"_a,
           "The type that was set, or the output's.")
      .def("output_type_is_set", &ILayer::outputTypeIsSet, "index"_a,
           "Whether one was set.")
      .def("reset_output_type", &ILayer::resetOutputType, "index"_a,
           "Lets the builder choose again.")
      .def_prop_rw("num_ranks", &ILayer::getNbRanks, &ILayer::setNbRanks,
                   "The number of devices.");
  nb::class_<ILoopBoundaryLayer, ILayer>(module, "ILoopBoundaryLayer",
                                         "A layer of an ILoop.")
      .def_prop_ro("loop", &ILoopBoundaryLayer::getLoop, "Its loop.");
  nb::class_<IIfConditionalBoundaryLayer, ILayer>(
      module, "IIfConditionalBoundaryLayer", "A layer of an IIfConditional.")
      .def_prop_ro("conditional", &IIfConditionalBoundaryLayer::getConditional,
                   "Its conditional.");
}

static void bindTable(nb::module_ &module) {
#define TRT_LAYER(Class, Base, TYPE, number, doc)                              \
  {                                                                            \
    using Self [[maybe_unused]] = Class;                                       \
    LayerClass type(nb::class_<Class, Base>(module, #Class, doc));
#define TRT_SETTING(Type, Name, name, doc)                                     \
  type.add<Type>(                                                              \
      #name,                                                                   \
      [](ILayer &self) { return static_cast<Self &>(self).get##Name(); },      \
      [](ILayer &self, Argument<Type> value) {                                 \
        static_cast<Self &>(self).set##Name(value);                            \
      },                                                                       \
      doc);
#define TRT_ALIAS(Old, old, Name)                                              \
  TRT_SETTING(Dims, Name, old, "TensorRT 8's name for `" #old "_nd`.")
#define TRT_END }
#include "trt/Layers.def"
}

/// What Layers.def has as methods.
static void bindMethods(nb::module_ &module) {
  LayerClass attention(nb::type<IAttention>()), rnn(nb::type<IRNNv2Layer>());
  attention.addInput("mask", 3,
                     "Bools that show keys, or floats to add to the scores.");
  attention.addInput("normalization_quantize_scale", 4,
                     "The scale of quantized weights.");
  nb::borrow<nb::class_<IMoELayer>>(nb::type<IMoELayer>())
      .def("set_gated_weights", &IMoELayer::setGatedWeights,
           "fc_gate_weights"_a, "fc_up_weights"_a, "fc_down_weights"_a,
           "activation_type"_a, "Sets inputs 3 to 5, and the activation.")
      .def("set_gated_biases", &IMoELayer::setGatedBiases, "fc_gate_biases"_a,
           "fc_up_biases"_a, "fc_down_biases"_a, "Sets inputs 6 to 8.");
  rnn.addInput("hidden_state", 1,
               "The first hidden states, [..., layer, hidden].");
  rnn.addInput("cell_state", 2, "An LSTM's first cell states.");
  rnn.addInput("seq_lengths", 3, "The length of each sequence.");
  auto addGate = [&](const char *setter, const char *getter, auto set,
                     auto get) {
    rnn.def(
        setter,
        [set](IRNNv2Layer &self, int32_t layer, RNNGateType gate, bool isW,
              const WeightsArgument *values) {
          return (self.*set)(layer, gate, isW, lend(self.getNetwork(), values));
        },
        "layer_index"_a, "gate"_a, "is_w"_a, "weights"_a,
        "For the gate's input if `is_w`, else for its state.");
    rnn.def(
        getter,
        [get](nb::pointer_and_handle<IRNNv2Layer> self, int32_t layer,
              RNNGateType gate, bool isW) {
          return toArray((self.p->*get)(layer, gate, isW), self.h);
        },
        "layer_index"_a, "gate"_a, "is_w"_a, "What was set.");
  };
  addGate("set_weights_for_gate", "get_weights_for_gate",
          &IRNNv2Layer::setWeightsForGate, &IRNNv2Layer::getWeightsForGate);
  addGate("set_bias_for_gate", "get_bias_for_gate",
          &IRNNv2Layer::setBiasForGate, &IRNNv2Layer::getBiasForGate);

  // An int keeps all its bits, which the table's floats would not.
  auto fill = nb::borrow<nb::class_<IFillLayer>>(nb::type<IFillLayer>());
  auto addNumber = [&](const char *name, auto get, auto setReal,
                       auto setInteger) {
    nb::str doc(fill.attr(name).attr("__doc__"));
    fill.def_prop_rw(
        name, get,
        [=](IFillLayer &self, std::variant<int64_t, double> value) {
          if (const auto *integer = std::get_if<int64_t>(&value))
            (self.*setInteger)(*integer);
          else
            (self.*setReal)(std::get<double>(value));
        },
        doc.c_str());
  };
  addNumber("alpha", &IFillLayer::getAlpha, &IFillLayer::setAlpha,
            &IFillLayer::setAlphaInt64);
  addNumber("beta", &IFillLayer::getBeta, &IFillLayer::setBeta,
            &IFillLayer::setBetaInt64);
  fill.def("is_alpha_beta_int64", &IFillLayer::isAlphaBetaInt64,
           "Whether either was set as an int.");

  auto getScales = [](IResizeLayer &self) {
    std::vector<float> scales(Dims::MAX_DIMS);
    scales.resize(std::max(self.getScales(Dims::MAX_DIMS, scales.data()), 0));
    return scales;
  };
  auto setScales = [](IResizeLayer &self, const std::vector<float> &scales) {
    self.setScales(scales.data(), scales.size());
  };
  LayerClass(nb::type<IResizeLayer>())
      .def_prop_rw("scales", getScales, setScales,
                   "One for each axis. They replace `shape`.");
}

static void bindConstructs(nb::class_<ILoop> &loop,
                           nb::class_<IIfConditional> &conditional) {
  loop.def_prop_rw("name", &ILoop::getName, &ILoop::setName,
                   "It appears in errors.")
      .def("add_trip_limit", &ILoop::addTripLimit, "tensor"_a, "kind"_a,
           kOwnedByParent,
           "A count, or a condition that is tested before each iteration.")
      .def("add_recurrence", &ILoop::addRecurrence, "initial_value"_a,
           kOwnedByParent,
           "A value that iterations hand on. Give its next value as input 1.")
      .def("add_iterator", &ILoop::addIterator, "tensor"_a, "axis"_a = 0,
           "reverse"_a = false, kOwnedByParent,
           "A slice of `tensor` for each iteration.")
      .def(
          "add_loop_output", &ILoop::addLoopOutput, "tensor"_a, "kind"_a,
          "axis"_a = 0, kOwnedByParent,
          "A recurrence's last value, or a tensor's values on all iterations.");
  conditional
      .def_prop_rw("name", &IIfConditional::getName, &IIfConditional::setName,
                   "It appears in errors.")
      .def("set_condition", &IIfConditional::setCondition, "condition"_a,
           kOwnedByParent, "One bool.")
      .def("add_input", &IIfConditional::addInput, "input"_a, kOwnedByParent,
           "Takes a tensor into the branches.")
      .def("add_output", &IIfConditional::addOutput, "true_subgraph_output"_a,
           "false_subgraph_output"_a, kOwnedByParent,
           "Gives one of two tensors.");
}

void python::bindLayers(nb::module_ &module) {
#define TRT_ENUM(Name, doc, ...)                                               \
  bindEnum<Name>(module, #Name, doc, #__VA_ARGS__);
#include "trt/Layers.def"
  module.attr("ResizeMode") = module.attr("InterpolationMode");
  module.attr("SliceMode") = module.attr("SampleMode");

  nb::enum_<LayerType> types(module, "LayerType", nb::is_arithmetic(),
                             "A kind of layer.");
#define TRT_LAYER(Class, Base, TYPE, number, doc)                              \
  types.value(#TYPE, LayerType::k##TYPE);
#include "trt/Layers.def"
  types.value("PLUGIN", LayerType::kPLUGIN)
      .value("ATTENTION_INPUT", LayerType::kATTENTION_INPUT);

  nb::class_<ILoop> loop(
      module, "ILoop",
      "Its body is what follows from its iterators and recurrences.");
  nb::class_<IIfConditional> conditional(
      module, "IIfConditional",
      "Its branches are what follows from its inputs.");
  bindTensor(module);
  bindBases(module);
  bindTable(module);
  bindMethods(module);
  bindConstructs(loop, conditional);
}
