//===- ContractionLayers.cpp - Windows, contractions and recurrent cells --===//

#include "Import/Builder/Experts.h"
#include "Site.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt::importer {

/// Applies `formula` to input 0 as `[batch, channel, image...]`, whatever
/// number of batch axes it has.
static Tensor overImages(Site &site, size_t imageRank,
                         function_ref<Tensor(Tensor)> formula) {
  Tensor x = site.input(0);
  Dims sizes = x.dims();
  if (imageRank == 0 || sizes.size() <= imageRank)
    return site.fail("expected channels and an image with the window's ",
                     imageRank, " axes, got ", toString(sizes));
  Dims batch(ArrayRef(sizes).drop_back(imageRank + 1)), images{product(batch)};
  llvm::append_range(images, ArrayRef(sizes).take_back(imageRank + 1));
  Tensor y = formula(x.reshape(images));
  if (site.builder.hasFailed())
    return y;
  llvm::append_range(batch, llvm::drop_begin(y.dims()));
  return y.reshape(batch);
}

static StringRef getAutoPad(Site &site, api::PaddingMode mode) {
  return site.pick(mode, {"NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER"});
}

template <typename Layer>
static SmallVector<int64_t> getPads(Site &site, Layer &layer) {
  SmallVector<int64_t> pads = toList(layer.getPrePadding()),
                       after = toList(layer.getPostPadding());
  if (pads.size() != after.size())
    site.fail("expected as many paddings before as after, got ", pads.size(),
              " and ", after.size());
  pads.append(after);
  return pads;
}

/// Input `index` if it is there, else `weights` if there are any, else null.
static Tensor getOperand(Site &site, size_t index, api::Weights weights,
                         ArrayRef<Dim> shape, StringRef role) {
  Tensor operand = site.optionalInput(index);
  if (!operand && (weights.count > 0 || role == "KERNEL"))
    operand = site.getWeights(weights, shape, role);
  return operand ? site.matchInput(operand.reshape(shape)) : operand;
}

template <typename Layer>
static Tensor lowerFilters(Site &site, Layer &layer) {
  constexpr bool kIsTransposed =
      std::is_same_v<Layer, api::IDeconvolutionLayer>;
  SmallVector<int64_t> taps = toList(layer.getKernelSizeNd()),
                       strides = toList(layer.getStrideNd()),
                       pads = getPads(site, layer);
  if (!kIsTransposed &&
      layer.getPaddingMode() == api::PaddingMode::kEXPLICIT_ROUND_UP)
    for (auto [pad, stride] :
         llvm::zip(llvm::reverse(pads), llvm::reverse(strides)))
      pad += stride - 1;
  int64_t groups = layer.getNbGroups();
  if (groups < 1)
    return site.fail("expected at least one group, got ", groups);
  return overImages(site, taps.size(), [&](Tensor x) {
    Dim channels = x.dims().size() > 1 ? x.dims()[1] : 0,
        maps = layer.getNbOutputMaps();
    site.builder.require(isEqual(maps % groups, 0),
                         "expected a multiple of " + Twine(groups) +
                             " output maps, got " + maps.str());
    Dims shape = kIsTransposed ? Dims{channels, maps / groups}
                               : Dims{maps, channels / groups};
    llvm::append_range(shape, taps);
    return site.apply(
        kIsTransposed ? "ConvTranspose" : "Conv",
        {x, getOperand(site, 1, layer.getKernelWeights(), shape, "KERNEL"),
         getOperand(site, 2, layer.getBiasWeights(), maps, "BIAS")},
        {{"strides", strides},
         {"dilations", toList(layer.getDilationNd())},
         {"pads", pads},
         {"group", groups},
         {"auto_pad", getAutoPad(site, layer.getPaddingMode())}});
  });
}

static Tensor lowerPooling(Site &site, api::IPoolingLayer &layer) {
  SmallVector<int64_t> taps = toList(layer.getWindowSizeNd()),
                       strides = toList(layer.getStrideNd());
  StringRef padding = getAutoPad(site, layer.getPaddingMode());
  int64_t roundsUp =
      layer.getPaddingMode() == api::PaddingMode::kEXPLICIT_ROUND_UP;
  auto getMaximum = [&](Tensor x) {
    return site.apply("MaxPool", x,
                      {{"kernel_shape", taps},
                       {"strides", strides},
                       {"pads", getPads(site, layer)},
                       {"auto_pad", padding},
                       {"ceil_mode", roundsUp}});
  };
  auto getAverage = [&](Tensor x) {
    return site.apply("AveragePool", x,
                      {{"kernel_shape", taps},
                       {"strides", strides},
                       {"pads", getPads(site, layer)},
                       {"auto_pad", padding},
                       {"ceil_mode", roundsUp},
                       {"count_include_pad",
                        int64_t{!layer.getAverageCountExcludesPadding()}}});
  };
  auto getBlend = [&](Tensor x) {
    Tensor share = getMaximum(x) * (1 - layer.getBlendFactor());
    return share + getAverage(x) * layer.getBlendFactor();
  };
  return overImages(
      site, taps.size(),
      site.pick<api::PoolingType, function_ref<Tensor(Tensor)>>(
          layer.getPoolingType(), {getMaximum, getAverage, getBlend}));
}

static Tensor lowerMatrixMultiply(Site &site,
                                  api::IMatrixMultiplyLayer &layer) {
  site.promoteInputs();
  Axes added;
  auto getMatrices = [&](int32_t index) {
    Tensor x = site.input(index);
    int64_t least = site.pick<api::MatrixOperation, int64_t>(
        layer.getOperation(index), {2, 2, 1});
    if (x.rank() < least)
      return site.fail("expected operand ", index,
                       " to have a rank of at least ", least, ", got ",
                       x.rank());
    if (layer.getOperation(index) == api::MatrixOperation::kTRANSPOSE)
      return moveAxis(x, x.rank() - 1, x.rank() - 2);
    Dims sizes = x.dims();
    if (least == 1)
      sizes.insert(sizes.begin() + added.emplace_back(x.rank() - 1 + index), 1);
    return x.reshape(sizes);
  };
  Tensor a = getMatrices(0), b = getMatrices(1);
  return site.builder.create<MatMulOp>(a, b).squeeze(added);
}

static Tensor lowerFullyConnected(Site &site,
                                  api::IFullyConnectedLayer &layer) {
  return overImages(site, 2, [&](Tensor x) {
    Dims sizes = x.dims();
    if (site.builder.hasFailed())
      return x;
    Dim outputs = layer.getNbOutputChannels(),
        depth = product(ArrayRef(sizes).drop_front());
    return site
        .apply("Gemm",
               {x.reshape({sizes[0], depth}),
                getOperand(site, 1, layer.getKernelWeights(), {outputs, depth},
                           "KERNEL"),
                getOperand(site, 2, layer.getBiasWeights(), outputs, "BIAS")},
               {{"transB", 1}})
        .reshape({sizes[0], outputs, 1, 1});
  });
}

static Tensor lowerEinsum(Site &site, api::IEinsumLayer &layer) {
  site.promoteInputs();
  return site.apply("Einsum", site.inputs, {{"equation", layer.getEquation()}});
}

static Tensor attend(Site &site, api::IAttention &layer) {
  Builder &builder = site.builder;
  Tensor q = site.input(0), v = site.input(2), mask = site.optionalInput(3),
         scale = site.optionalInput(4);
  bool hasSoftmax = site.pick(layer.getNormalizationOperation(), {false, true});
  if (failed(checkRank(q, "query", 4)) || failed(checkRank(v, "value", 4)))
    return q;
  if (!hasSoftmax && (layer.getCausal() || (mask && !mask.isFloat())))
    return site.fail("expected a softmax, since some keys are hidden");
  // ONNX pads a mask that has too few keys, and TensorRT broadcasts it.
  if (mask && mask.rank() > 0 && mask.dims().back() != v.dims()[2]) {
    Dims sizes = mask.dims();
    sizes.back() = v.dims()[2];
    mask = mask.broadcast(sizes);
  }
  Results outputs =
      site.applyAll("Attention", {q, site.input(1), v, mask},
                    {{"scale", 1.0F},
                     {"is_causal", int64_t{layer.getCausal()}},
                     {"qk_matmul_output_mode", hasSoftmax ? 3 : 2}},
                    4);
  if (hasSoftmax && !scale)
    return outputs[0];
  Tensor weights = outputs[3];
  if (scale) {
    scale = scale.cast(weights.elementType()).reshape(Dims(4, 1));
    Type type = site.getType(layer.getNormalizationQuantizeToType());
    weights = builder.create<DequantizeOp>(
        builder.create<QuantizeOp>(weights, scale, Value(), type), scale,
        Value());
  }
  return matmul(weights, repeatEach(v, 1, q.dims()[1] / v.dims()[1]));
}

static Tensor lowerAttention(Site &site, api::IAttention &layer) {
  return shareHeads(site, layer.getNbRanks(),
                    [&] { return attend(site, layer); });
}

static Tensor lowerRotaryEmbedding(Site &site,
                                   api::IRotaryEmbeddingLayer &layer) {
  return site.apply("RotaryEmbedding", site.inputs,
                    {{"interleaved", int64_t{layer.getInterleaved()}},
                     {"rotary_embedding_dim", layer.getRotaryEmbeddingDim()}});
}

static Tensor lowerMoE(Site &site, api::IMoELayer &layer) {
  Tensor x = site.input(0), chosen = site.input(1), scores = site.input(2);
  if (!site.optionalInput(3))
    return site.fail("expected weights; set them with setGatedWeights");
  for (size_t index : llvm::seq<size_t>(site.optionalInput(6) ? 9 : 6))
    if (failed(checkRank(site.input(index),
                         index < 3   ? "inputs"
                         : index < 6 ? "weights"
                                     : "biases",
                         index < 6 ? 3 : 2)))
      return x;
  Dims sizes = x.dims(), choices{sizes[0], sizes[1], chosen.dims()[2]};
  site.builder.require(hasShape(chosen, choices) * hasShape(scores, choices),
                       "expected experts and scores of the shape " +
                           toString(choices));
  Dim experts = site.input(3).dims()[0], width = site.input(3).dims()[2];
  Dims inward{experts, sizes[2], width}, outward{experts, width, sizes[2]};
  site.builder.require(
      hasShape(site.input(3), inward) * hasShape(site.input(4), inward) *
          hasShape(site.input(5), outward),
      "expected gate and up weights of the shape " + toString(inward) +
          ", and down weights of " + toString(outward));
  auto get = [&](size_t index) {
    Tensor part = site.optionalInput(index);
    return part ? site.matchInput(part) : part;
  };

  Dims perToken{sizes[0] * sizes[1], choices[2]};
  ExpertRouting routing(chosen.reshape(perToken), experts);
  Tensor both =
      routing.project(routing.dispatch(x.reshape({perToken[0], sizes[2]})),
                      concatenate({get(3), get(4)}, 2),
                      get(6) ? concatenate({get(6), get(7)}, 1) : Tensor());
  Tensor gate = both.slice(2, 0, width);
  if (site.pick(layer.getActivationType(), {false, true}))
    gate = site.apply("Swish", gate);
  Tensor answers =
      routing.project(gate * both.slice(2, width, width), get(5), get(8));
  return routing.combine(answers, scores.reshape(perToken)).reshape(sizes);
}

static Tensor lowerKVCacheUpdate(Site &site, api::IKVCacheUpdateLayer &layer) {
  return site.apply("TensorScatter",
                    {site.input(0), site.input(1),
                     site.input(2).cast(site.builder.getI64Type())},
                    {{"mode", site.pick(layer.getCacheMode(), {"linear"})}});
}

/// The weights or the biases of one level, as `[direction, gates * hidden,
/// depth]` with the gates in ONNX's order.
static Tensor joinGates(Site &site, api::IRNNv2Layer &layer, int32_t level,
                        bool isW, bool isBias, const Dim &depth) {
  using enum api::RNNGateType;
  using Gates = SmallVector<api::RNNGateType>;
  Gates gates = site.pick<api::RNNOperation, Gates>(
      layer.getOperation(), {{kINPUT},
                             {kINPUT},
                             {kINPUT, kOUTPUT, kFORGET, kCELL},
                             {kUPDATE, kRESET, kHIDDEN}});
  int32_t directions = site.pick(layer.getDirection(), {1, 2});
  Dim hidden = layer.getHiddenSize();
  Tensor x = site.input(0);
  SmallVector<Tensor> parts;
  for (int32_t index : llvm::seq(level * directions, (level + 1) * directions))
    for (api::RNNGateType gate : gates) {
      api::Weights weights = isBias ? layer.getBiasForGate(index, gate, isW)
                                    : layer.getWeightsForGate(index, gate, isW);
      std::string role =
          llvm::formatv("{0}{1} {2}.{3}", isW ? "W" : "R",
                        isBias ? " BIAS" : "", index, int32_t(gate));
      Tensor part;
      if (!isBias && isW && level == 0 &&
          site.pick(layer.getInputMode(), {false, true}))
        part = equal(site.builder.iota(hidden, 0, 2),
                     site.builder.iota(hidden, 1, 2));
      else if (isBias && weights.count == 0)
        part = x.scalar(0).reshape({}).broadcast({hidden, 1});
      else
        part = site.getWeights(weights, {hidden, depth}, role);
      parts.push_back(part.cast(x.elementType()));
    }
  return concatenate(parts, 0).reshape(
      {directions, hidden * std::ssize(gates), depth});
}

static Results lowerRNN(Site &site, api::IRNNv2Layer &layer) {
  Tensor x = site.input(0), lengths = site.optionalInput(3);
  if (x.rank() < 2 || layer.getLayerCount() < 1 || layer.getHiddenSize() < 1)
    return site.fail("expected steps of channels, and at least one layer and "
                     "hidden element");
  Dims sizes = x.dims(), leading(ArrayRef(sizes).drop_back(2));
  int32_t directions = site.pick(layer.getDirection(), {1, 2});
  Dim batch = product(leading), steps = layer.getMaxSeqLength(),
      hidden = layer.getHiddenSize(),
      levels = Dim(layer.getLayerCount()) * directions;
  site.builder.require(isEqual(sizes[leading.size()], steps),
                       "expected " + steps.str() + " steps, got an input of " +
                           toString(sizes));
  x = x.reshape({batch, steps, sizes.back()});
  size_t stateCount = site.layer.outputs.size() - 1;
  SmallVector<SmallVector<Tensor>, 2> lasts(stateCount);

  for (int32_t level = 0;
       level < layer.getLayerCount() && !site.builder.hasFailed(); ++level) {
    auto getGates = [&](bool isW, bool isBias, const Dim &depth) {
      return joinGates(site, layer, level, isW, isBias, depth);
    };
    Tensor biases =
        concatenate({getGates(true, true, 1), getGates(false, true, 1)}, 1)
            .squeeze(2);
    SmallVector<Tensor> inputs{x, getGates(true, false, x.dims().back()),
                               getGates(false, false, hidden), biases,
                               lengths ? lengths.reshape(batch) : lengths};
    for (size_t i : llvm::seq(stateCount)) {
      Tensor first = site.optionalInput(1 + i);
      inputs.push_back(first ? first.reshape({batch, levels, hidden})
                                   .slice(1, level * directions, directions)
                             : first);
    }
    std::pair<StringRef, AttributeValue> direction(
        "direction", directions == 2 ? "bidirectional" : "forward"),
        special("activations",
                SmallVector<StringRef>(
                    directions, layer.getOperation() == api::RNNOperation::kRELU
                                    ? "Relu"
                                    : "Tanh"));
    StringRef type =
        site.pick(layer.getOperation(), {"RNN", "RNN", "LSTM", "GRU"});
    if (type != "RNN")
      special = type == "GRU" ? decltype(special)("linear_before_reset", 1)
                              : decltype(special)("input_forget", 0);
    Results outputs = site.applyAll(
        type, inputs, {{"layout", 1}, direction, special}, 1 + stateCount);
    x = outputs[0].reshape({batch, steps, hidden * directions});
    for (auto [i, last] : llvm::enumerate(lasts))
      last.push_back(outputs[1 + i]);
  }
  if (site.builder.hasFailed())
    return {};
  auto restore = [&](Tensor y, const Dim &rows, const Dim &columns) {
    Dims shape = leading;
    shape.append({rows, columns});
    return y.reshape(shape);
  };
  Results results(restore(x, steps, hidden * directions));
  for (ArrayRef<Tensor> last : lasts)
    results.push_back(restore(concatenate(last, 1), levels, hidden));
  return results;
}

void addContractionLayers(LayerFormulas &formulas) {
  formulas.add(lowerAttention);
  formulas.add(lowerEinsum);
  formulas.add(lowerFilters<api::IConvolutionLayer>);
  formulas.add(lowerFilters<api::IDeconvolutionLayer>);
  formulas.add(lowerFullyConnected);
  formulas.add(lowerKVCacheUpdate);
  formulas.add(lowerMatrixMultiply);
  formulas.add(lowerMoE);
  formulas.add(lowerPooling);
  formulas.add(lowerRNN);
  formulas.add(lowerRotaryEmbedding);
}

} // namespace mlir::trt::importer
