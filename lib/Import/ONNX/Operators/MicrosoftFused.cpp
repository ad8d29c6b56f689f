//===- MicrosoftFused.cpp - What ONNX Runtime's optimizer fuses -----------===//
//
// These operators are in the domain com.microsoft. Each is taken apart, and the
// compiler then fuses the parts with their neighbours.
//
//===----------------------------------------------------------------------===//

#include "Window.h"

namespace mlir::trt::importer {

/// Adds input `index` if it is there.
static Tensor addOptional(Node &node, Tensor x, size_t index) {
  return node.hasInput(index) ? x + node.input(index) : x;
}

static Tensor toChannelsFirst(Tensor x) {
  return x.rank() > 2 ? moveAxis(x, x.rank() - 1, 1) : x;
}

static Tensor toChannelsLast(Tensor x) {
  return x.rank() > 2 ? moveAxis(x, 1, x.rank() - 1) : x;
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// Applies the operator that the attribute "activation" names.
static Tensor activate(Node &node, Tensor x, ArrayRef<float> parameters) {
  static const llvm::StringMap<SmallVector<StringRef, 2>> kParameters = {
      {"Identity", {}},
      {"Relu", {}},
      {"Sigmoid", {}},
      {"Tanh", {}},
      {"Softplus", {}},
      {"Softsign", {}},
      {"HardSwish", {}},
      {"LeakyRelu", {"alpha"}},
      {"Elu", {"alpha"}},
      {"ThresholdedRelu", {"alpha"}},
      {"HardSigmoid", {"alpha", "beta"}},
      {"ScaledTanh", {"alpha", "beta"}},
      {"ParametricSoftplus", {"alpha", "beta"}},
      {"Selu", {"alpha", "gamma"}}};
  StringRef name =
      node.has("activation") ? node.getString("activation") : "Identity";
  if (name == "Clip" && parameters.size() == 2)
    return apply(ActivationKind::clip, x, parameters[0], parameters[1]);
  auto names = kParameters.find(name);
  if (names == kParameters.end())
    return node.fail("expected a known activation, got '", name, "'");
  SmallVector<std::pair<StringRef, AttributeValue>, 2> attributes;
  for (auto [key, value] : llvm::zip(names->second, parameters))
    attributes.emplace_back(key, value);
  return call(name, x, attributes);
}

/// Adds a residual to the result `y` of a convolution, and activates the sum.
static Tensor finishConvolution(Node &node, Tensor y) {
  return activate(node, addOptional(node, y, 3),
                  node.has("activation_params")
                      ? node.getFloats("activation_params")
                      : SmallVector<float>());
}

static Tensor importFusedConv(Node &node) {
  return finishConvolution(
      node, addBias(node, convolve(node, node.input(0), node.input(1)), 2));
}

static Tensor importNhwcConv(Node &node) {
  Tensor x = toChannelsFirst(node.input(0)),
         filter = toChannelsFirst(node.input(1));
  return toChannelsLast(addBias(node, convolve(node, x, filter), 2));
}

static Tensor importFusedGemm(Node &node) {
  SmallVector<float> parameters;
  for (StringRef name :
       {"activation_alpha", "activation_beta", "activation_gamma"})
    if (node.has(name))
      parameters.push_back(node.getFloat(name));
  return activate(node, findOperator("Gemm")(node).front(), parameters);
}

static Tensor importFusedMatMul(Node &node) {
  auto getOperand = [&](size_t index, StringRef transposes,
                        StringRef transposesBatch) {
    Tensor x = node.input(index);
    int64_t last = x.rank() - 1;
    if (node.getInt(transposesBatch, 0) && last > 1)
      x = moveAxis(x, 0, last - 1);
    return node.getInt(transposes, 0) && last > 0 ? moveAxis(x, last, last - 1)
                                                  : x;
  };
  Tensor a = getOperand(0, "transA", "transBatchA");
  return matmul(a, getOperand(1, "transB", "transBatchB")) *
         node.getFloat("alpha", 1);
}

//===----------------------------------------------------------------------===//
// Normalizations
//===----------------------------------------------------------------------===//

/// With `hasSkip`, a residual and a bias are added first, and their sum is the
/// second output.
static Operator groupNorm(bool hasSkip) {
  return [=](Node &node) -> Results {
    bool isChannelsLast = node.getInt("channels_last", 1);
    auto read = [&](size_t index) {
      return isChannelsLast ? toChannelsFirst(node.input(index))
                            : node.input(index);
    };
    auto restore = [&](Tensor x) {
      return isChannelsLast ? toChannelsLast(x) : x;
    };
    Tensor x = read(0);
    if (hasSkip) {
      // A residual of rank 2 is the same for every pixel.
      Tensor skip = read(3);
      Dims shape = skip.dims();
      shape.resize(std::max(x.rank(), skip.rank()), 1);
      x = x + skip.reshape(shape);
      if (node.hasInput(4))
        x = x + node.input(4).alongChannels(x.rank());
    }
    Tensor y = call("GroupNormalization",
                    {x, node.input(1).cast(x.elementType()),
                     node.input(2).cast(x.elementType())},
                    {{"num_groups", node.getInt("groups")},
                     {"epsilon", node.getFloat("epsilon", 1e-5F)}});
    if (node.getInt("activation"))
      y = call("Swish", y);
    return {restore(y), restore(x)};
  };
}

static Operator skipNorm(bool isRMS) {
  return [=](Node &node) -> Results {
    Tensor sum =
        addOptional(node, node.input(0), isRMS ? 3 : 4) + node.input(1);
    float epsilon = node.getFloat("epsilon", 1e-12F);
    if (isRMS)
      return {call("RMSNormalization", {sum, node.input(2)},
                   {{"epsilon", epsilon}}),
              {},
              {},
              sum};
    Results results = applyOperator(node.builder, "LayerNormalization",
                                    {sum, node.input(2), node.optionalInput(3)},
                                    {{"epsilon", epsilon}}, 3);
    results.push_back(sum);
    return results;
  };
}

static Results importEmbedLayerNormalization(Node &node) {
  Tensor ids = node.input(0), positions = node.optionalInput(8);
  if (failed(checkRank(ids, "input_ids", 2)))
    return {};
  node.ignore({"mask_index_type"});
  Tensor sum = call("Gather", {node.input(2), ids});
  sum = sum +
        call("Gather",
             {node.input(3),
              positions ? positions : node.builder.iota(ids.dims()[1], 1, 2)});
  if (node.hasInput(1))
    sum = sum + call("Gather", {node.input(4), node.input(1)});
  Tensor y = call("LayerNormalization", {sum, node.input(5), node.input(6)},
                  {{"epsilon", node.getFloat("epsilon", 1e-12F)}});
  Tensor mask = node.hasInput(7)
                    ? equal(node.input(7), 1).cast(ids.elementType())
                    : ids.scalar(0).broadcast(ids.dims());
  return {y, mask.reduce(ReduceKind::sum, 1).squeeze(1), sum};
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static Tensor importBiasSplitGelu(Node &node) {
  Tensor x = node.input(0) + node.input(1);
  if (failed(checkRank(x, "X", 3)))
    return x;
  Dim half = x.dims()[2] / 2;
  node.builder.require(isEqual(2 * half, x.dims()[2]),
                       "expected an even number of channels");
  return x.slice(2, 0, half) *
         apply(ActivationKind::gelu_erf, x.slice(2, half, half));
}

/// The bias repeats for the rows inside or outside of its own.
static Tensor importBiasSoftmax(Node &node) {
  Tensor x = node.input(0), bias = node.input(1);
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", 1), x.rank());
  if (failed(axis))
    return x;
  Dims sizes = x.dims();
  Dim width = product(ArrayRef(sizes).drop_front(*axis)),
      own = product(bias.dims()) / width;
  Dims shape{product(ArrayRef(sizes).take_front(*axis)) / own, own, width},
      biasShape{1, own, width};
  if (node.getInt("is_inner_broadcast"))
    for (Dims *each : {&shape, &biasShape})
      std::swap((*each)[0], (*each)[1]);
  return node.builder
      .create<SoftmaxOp>(x.reshape(shape) + bias.reshape(biasShape), 2)
      .reshape(sizes);
}

void addMicrosoftFusedOperators(Operators &operators) {
  auto add = [&](StringRef name, Operator importer) {
    operators[microsoft(name)] = std::move(importer);
  };
  using enum ActivationKind;
  add("FusedConv", importFusedConv);
  add("NhwcConv", importNhwcConv);
  add("NhwcFusedConv",
      [](Node &node) { return finishConvolution(node, importNhwcConv(node)); });
  add("NhwcMaxPool", [](Node &node) {
    return toChannelsLast(
        node.delegate("MaxPool", toChannelsFirst(node.input(0)), node.opset)
            .front());
  });
  add("FusedGemm", importFusedGemm);
  add("FusedMatMul", importFusedMatMul);
  add("TransposeMatMul", importFusedMatMul);
  add("GemmFastGelu", [](Node &node) {
    return apply(gelu_tanh,
                 addOptional(node, matmul(node.input(0), node.input(1)), 2));
  });

  add("GroupNorm", groupNorm(/*hasSkip=*/false));
  add("SkipGroupNorm", groupNorm(/*hasSkip=*/true));
  add("SkipLayerNormalization", skipNorm(/*isRMS=*/false));
  add("SkipSimplifiedLayerNormalization", skipNorm(/*isRMS=*/true));
  add("EmbedLayerNormalization", importEmbedLayerNormalization);
  // ONNX Runtime puts this one in the default domain.
  operators["SimplifiedLayerNormalization"] = [](Node &node) {
    return findOperator("RMSNormalization")(node);
  };

  add("Gelu", [](Node &node) { return apply(gelu_erf, node.input(0)); });
  add("BiasGelu", [](Node &node) {
    return apply(gelu_erf, node.input(0) + node.input(1));
  });
  add("FastGelu", [](Node &node) {
    return apply(gelu_tanh, addOptional(node, node.input(0), 1));
  });
  add("QuickGelu", [](Node &node) {
    return call("Swish", node.input(0),
                {{"alpha", node.getFloat("alpha", 1.702F)}});
  });
  add("BiasSoftmax", importBiasSoftmax);
  add("BiasSplitGelu", importBiasSplitGelu);
  add("BiasAdd",
      [](Node &node) { return node.input(0) + node.input(1) + node.input(2); });

  add("Pad", [](Node &node) {
    return node.delegate(
        "Pad", {node.input(0), flatten(node.input(1)), node.optionalInput(2)},
        11);
  });
  // These became part of the standard as they were.
  for (StringRef name : {"GatherND", "GridSample", "Trilu"})
    add(name, [name](Node &node) { return findOperator(name)(node); });
}

} // namespace mlir::trt::importer
