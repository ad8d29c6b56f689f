//===- Network.cpp - Bindings of Network.h --------------------------------===//

#include "Layers.h"
#include "trt/Builder.h"
#include "trt/Import/OperatorLayers.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include <nanobind/stl/optional.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

using Network = INetworkDefinition;
using Tensors = std::vector<ITensor *>;
using Values = const WeightsArgument *;

/// Always an ILayer, even if Python holds the layer as its own class: some of
/// those hide the property `type`.
static nb::typed<nb::object, std::optional<ILayer>>
getLayer(nb::pointer_and_handle<Network> self, int32_t index) {
  ILayer *layer = self.p->getLayer(index);
  return layer ? nb::inst_reference(nb::type<ILayer>(), layer, self.h)
               : nb::none();
}

static void bindGraph(nb::class_<Network> &type) {
  auto getItem = [](nb::pointer_and_handle<Network> self, int32_t index) {
    nb::object layer =
        getLayer(self, index < 0 ? index + self.p->getNbLayers() : index);
    if (layer.is_none())
      throw nb::index_error("the network has no such layer");
    return nb::typed<nb::object, ILayer>(layer);
  };
  auto setWeightsName = [](Network &self, const WeightsArgument &values,
                           std::optional<const char *> name) {
    return self.setWeightsName(values.weights, name.value_or(nullptr));
  };
  type.def_prop_rw("name", &Network::getName, &Network::setName,
                   "The engine takes it.")
      .def_prop_ro("flags", &Network::getFlags,
                   "Bits, each `1 << NetworkDefinitionCreationFlag`.")
      .def("get_flag", &Network::getFlag, "flag"_a,
           "Whether it was created with `flag`.")
      .def_prop_ro("has_implicit_batch_dimension",
                   &Network::hasImplicitBatchDimension, "Always False.")
      .def_prop_ro("has_explicit_precision", &Network::hasExplicitPrecision,
                   "Always False.")
      .def_prop_ro("builder", &Network::getBuilder, nb::rv_policy::reference,
                   "What created it.")
      .def_prop_ro("num_layers", &Network::getNbLayers, "The number of layers.")
      .def("get_layer", getLayer, "index"_a, "None for an index out of range.")
      .def("__len__", &Network::getNbLayers)
      .def("__getitem__", getItem)
      .def("__bool__", [](Network &) { return true; })
      .def_prop_ro("num_inputs", &Network::getNbInputs, "The number of inputs.")
      .def("get_input", &Network::getInput, "index"_a, kOwnedByParent,
           "None for an index out of range.")
      .def_prop_ro("num_outputs", &Network::getNbOutputs,
                   "The number of outputs.")
      .def("get_output", &Network::getOutput, "index"_a, kOwnedByParent,
           "None for an index out of range.")
      .def("add_input", &Network::addInput, "name"_a, "dtype"_a, "shape"_a,
           kOwnedByParent, "A size of -1 is given at run time.")
      .def("remove_tensor", &Network::removeTensor, "tensor"_a,
           "Removes an input that no layer uses.")
      .def("mark_output", &Network::markOutput, "tensor"_a,
           "Makes it the last output.")
      .def("unmark_output", &Network::unmarkOutput, "tensor"_a,
           "Undoes `mark_output`.")
      .def("mark_output_for_shapes", &Network::markOutputForShapes, "tensor"_a,
           "As `mark_output`, for a list of integers of a fixed length.")
      .def("unmark_output_for_shapes", &Network::unmarkOutputForShapes,
           "tensor"_a, "Undoes that.")
      .def("mark_debug", &Network::markDebug, "tensor"_a,
           "Lets a debug listener see the tensor.")
      .def("mark_unfused_tensors_as_debug_tensors",
           &Network::markUnfusedTensorsAsDebugTensors,
           "Lets a debug listener see all that kernels store.")
      .def("unmark_unfused_tensors_as_debug_tensors",
           &Network::unmarkUnfusedTensorsAsDebugTensors, "Undoes that.")
      .def("unmark_debug", &Network::unmarkDebug, "tensor"_a,
           "Undoes `mark_debug`.")
      .def("is_debug_tensor", &Network::isDebugTensor, "tensor"_a,
           "Whether it is marked so.")
      .def("set_weights_name", setWeightsName, "weights"_a, "name"_a.none(),
           "Names weights that some layer uses, for a refitter.")
      .def("mark_weights_refittable", &Network::markWeightsRefittable, "name"_a,
           "Lets a refitter replace these named weights.")
      .def("unmark_weights_refittable", &Network::unmarkWeightsRefittable,
           "name"_a, "Undoes that.")
      .def("are_weights_marked_refittable",
           &Network::areWeightsMarkedRefittable, "name"_a,
           "Whether they are marked so.")
      .def("add_loop", &Network::addLoop, kOwnedByParent, "Adds an ILoop.")
      .def("add_if_conditional", &Network::addIfConditional, kOwnedByParent,
           "Adds an IIfConditional.");
}

template <auto Method>
static auto addFilters(Network &self, ITensor &input, int64_t maps,
                       const Dims &size, Values kernel, Values bias) {
  return (self.*Method)(input, maps, size, lend(self, kernel),
                        lend(self, bias));
}

template <typename Layer, typename... Types>
static auto withTruths(Layer *(Network::*method)(Types...) noexcept) {
  return [method](Network &self, Argument<Types>... arguments) {
    return (self.*method)(arguments...);
  };
}

static void bindAdders(nb::class_<Network> &type) {
  // The class of the result describes each.
  auto add = [&](const char *name, auto function, auto... arguments) {
    type.def(name, function, arguments..., kOwnedByParent,
             "Adds such a layer, or logs why not and returns None.");
  };
  add(
      "_add_operator",
      [](Network &self, const std::string &name,
         const std::vector<std::optional<ITensor *>> &given,
         const compiler::OperatorAttributes &attributes, size_t outputs,
         bool isExact) {
        Tensors inputs;
        for (std::optional<ITensor *> input : given)
          inputs.push_back(input.value_or(nullptr));
        return compiler::addOperator(self, name, inputs, attributes, outputs,
                                     isExact);
      },
      "type"_a, "inputs"_a, "attributes"_a, "outputs"_a, "is_exact"_a);
  auto kernel = "kernel"_a.none();
  auto bias = "bias"_a.none() = nb::none();
  for (const char *name : {"add_convolution_nd", "add_convolution"})
    add(name, addFilters<&Network::addConvolutionNd>, "input"_a,
        "num_output_maps"_a, "kernel_shape"_a, kernel, bias);
  for (const char *name : {"add_deconvolution_nd", "add_deconvolution"})
    add(name, addFilters<&Network::addDeconvolutionNd>, "input"_a,
        "num_output_maps"_a, "kernel_shape"_a, kernel, bias);
  for (const char *name : {"add_pooling_nd", "add_pooling"})
    add(name, &Network::addPoolingNd, "input"_a, "type"_a, "window_size"_a);
  for (const char *name : {"add_padding_nd", "add_padding"})
    add(name, &Network::addPaddingNd, "input"_a, "pre_padding"_a,
        "post_padding"_a);
  for (const char *name : {"add_normalization", "add_normalization_v2"})
    add(name, &Network::addNormalization, "input"_a, "scale"_a, "bias"_a,
        "axesMask"_a);

  add(
      "add_fully_connected",
      [](Network &self, ITensor &input, int64_t outputs, Values kernel,
         Values bias) {
        return self.addFullyConnected(input, outputs, lend(self, kernel),
                                      lend(self, bias));
      },
      "input"_a, "num_outputs"_a, kernel, bias);
  add(
      "add_constant",
      [](Network &self, const Dims &shape, Values values) {
        return self.addConstant(shape, lend(self, values));
      },
      "shape"_a, "weights"_a);
  add(
      "add_scale",
      [](Network &self, ITensor &input, ScaleMode mode, Values shift,
         Values scale, Values power) {
        return self.addScale(input, mode, lend(self, shift), lend(self, scale),
                             lend(self, power));
      },
      "input"_a, "mode"_a, "shift"_a = nb::none(), "scale"_a = nb::none(),
      "power"_a = nb::none());
  add(
      "add_scale_nd",
      [](Network &self, ITensor &input, ScaleMode mode, Values shift,
         Values scale, Values power, int32_t axis) {
        return self.addScaleNd(input, mode, lend(self, shift),
                               lend(self, scale), lend(self, power), axis);
      },
      "input"_a, "mode"_a, "shift"_a = nb::none(), "scale"_a = nb::none(),
      "power"_a = nb::none(), "channel_axis"_a = 1);
  add(
      "add_concatenation",
      [](Network &self, const Tensors &inputs) {
        return self.addConcatenation(inputs.data(), inputs.size());
      },
      "inputs"_a);
  add(
      "add_einsum",
      [](Network &self, const Tensors &inputs, const char *equation) {
        return self.addEinsum(inputs.data(), inputs.size(), equation);
      },
      "inputs"_a, "equation"_a);
  add(
      "add_function",
      [](Network &self, const Tensors &inputs, const char *module) {
        return self.addFunction(inputs.data(), inputs.size(), module);
      },
      "inputs"_a, "module"_a);
  add(
      "add_fill",
      [](Network &self, const Dims &shape, FillOperation operation,
         std::optional<DataType> to) {
        return to ? self.addFill(shape, operation, *to)
                  : self.addFill(shape, operation);
      },
      "shape"_a, "op"_a, "output_type"_a = nb::none());
  add(
      "add_quantize",
      [](Network &self, ITensor &input, ITensor &scale,
         std::optional<DataType> to) {
        return to ? self.addQuantize(input, scale, *to)
                  : self.addQuantize(input, scale);
      },
      "input"_a, "scale"_a, "output_type"_a = nb::none());
  add(
      "add_dequantize",
      [](Network &self, ITensor &input, ITensor &scale,
         std::optional<DataType> to) {
        return to ? self.addDequantize(input, scale, *to)
                  : self.addDequantize(input, scale);
      },
      "input"_a, "scale"_a, "output_type"_a = nb::none());

  auto indices = "indices_type"_a = DataType::kINT32;
  add("add_activation", &Network::addActivation, "input"_a, "type"_a);
  add("add_assertion", &Network::addAssertion, "condition"_a, "message"_a);
  add("add_attention", withTruths(&Network::addAttention), "query"_a, "key"_a,
      "value"_a, "norm_op"_a, "causal"_a);
  add("add_cast", &Network::addCast, "input"_a, "to_type"_a);
  add("add_cumulative", withTruths(&Network::addCumulative), "input"_a,
      "axis"_a, "op"_a, "exclusive"_a, "reverse"_a);
  add(
      "add_dist_collective",
      [](Network &self, ITensor &input, CollectiveOperation operation,
         ReduceOperation reduction, int64_t root,
         const std::vector<int64_t> &group) {
        return self.addDistCollective(input, operation, reduction, root,
                                      group.data(), group.size());
      },
      "input"_a, "dist_collective_op"_a, "reduce_op"_a, "root"_a,
      "groups"_a = std::vector<int64_t>());
  add("add_dynamic_quantize", &Network::addDynamicQuantize, "input"_a, "axis"_a,
      "block_size"_a, "output_type"_a, "scale_type"_a);
  add("add_dynamic_quantize_v2", &Network::addDynamicQuantizeV2, "input"_a,
      "block_shape"_a, "output_type"_a, "scale_type"_a);
  add("add_elementwise", &Network::addElementWise, "input1"_a, "input2"_a,
      "op"_a);
  add("add_gather", &Network::addGather, "input"_a, "indices"_a, "axis"_a);
  add("add_gather_v2", &Network::addGatherV2, "input"_a, "indices"_a, "mode"_a);
  add("add_grid_sample", &Network::addGridSample, "input"_a, "grid"_a);
  add("add_identity", &Network::addIdentity, "input"_a);
  add("add_kv_cache_update", &Network::addKVCacheUpdate, "cache"_a, "update"_a,
      "write_indices"_a, "cache_mode"_a);
  add("add_lrn", &Network::addLRN, "input"_a, "window"_a, "alpha"_a, "beta"_a,
      "k"_a);
  add("add_matrix_multiply", &Network::addMatrixMultiply, "input0"_a, "op0"_a,
      "input1"_a, "op1"_a);
  add("add_nms", &Network::addNMS, "boxes"_a, "scores"_a,
      "max_output_boxes_per_class"_a, indices);
  add("add_non_zero", &Network::addNonZero, "input"_a, indices);
  add("add_one_hot", &Network::addOneHot, "indices"_a, "values"_a, "depth"_a,
      "axis"_a);
  add("add_parametric_relu", &Network::addParametricReLU, "input"_a,
      "slopes"_a);
  add("add_ragged_softmax", &Network::addRaggedSoftMax, "input"_a, "bounds"_a);
  add("add_reduce", withTruths(&Network::addReduce), "input"_a, "op"_a,
      "axes"_a, "keep_dims"_a);
  add("add_resize", &Network::addResize, "input"_a);
  add("add_reverse_sequence", &Network::addReverseSequence, "input"_a,
      "sequence_lens"_a);
  add("add_moe", &Network::addMoE, "hidden_states"_a,
      "selected_experts_for_tokens"_a, "scores_for_selected_experts"_a);
  add("add_rnn_v2", &Network::addRNNv2, "input"_a, "layer_count"_a,
      "hidden_size"_a, "max_seq_length"_a, "op"_a);
  add("add_rotary_embedding", withTruths(&Network::addRotaryEmbedding),
      "input"_a, "cos_cache"_a, "sin_cache"_a, "interleaved"_a,
      "rotary_embedding_dim"_a);
  add("add_scatter", &Network::addScatter, "data"_a, "indices"_a, "updates"_a,
      "mode"_a);
  add("add_select", &Network::addSelect, "condition"_a, "then_input"_a,
      "else_input"_a);
  add("add_shape", &Network::addShape, "input"_a);
  add("add_shuffle", &Network::addShuffle, "input"_a);
  add("add_slice", &Network::addSlice, "input"_a, "start"_a, "shape"_a,
      "stride"_a);
  add("add_softmax", &Network::addSoftMax, "input"_a);
  add("add_squeeze", &Network::addSqueeze, "input"_a, "axes"_a);
  add("add_topk", &Network::addTopK, "input"_a, "op"_a, "k"_a, "axes"_a,
      indices);
  add("add_unary", &Network::addUnary, "input"_a, "op"_a);
  add("add_unsqueeze", &Network::addUnsqueeze, "input"_a, "axes"_a);
}

void python::bindNetwork(nb::module_ &module) {
  using Flag = NetworkDefinitionCreationFlag;
  nb::enum_<Flag>(module, "NetworkDefinitionCreationFlag", nb::is_arithmetic(),
                  "A property of a new network.")
      .value("EXPLICIT_BATCH", Flag::kEXPLICIT_BATCH)
      .value("STRONGLY_TYPED", Flag::kSTRONGLY_TYPED);

  bindWeights(module);
  bindLayers(module);
  auto type = withErrorRecorder(withContextManager(nb::class_<Network>(
      module, "INetworkDefinition", nb::dynamic_attr(),
      "A graph of layers, and a sequence of them. It keeps its weights' arrays "
      "alive, but does not copy them.")));
  bindGraph(type);
  bindAdders(type);
  bindParser(module);
  bindPlugins(module, type);
}
