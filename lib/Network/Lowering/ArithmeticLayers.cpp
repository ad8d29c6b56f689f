//===- ArithmeticLayers.cpp - Functions, quantization and reductions ------===//

#include "Site.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt::importer {

static Tensor lowerActivation(Site &site, api::IActivationLayer &layer) {
  using enum ActivationKind;
  struct Function {
    ActivationKind kind;
    int parameters = 0;
  };
  auto [kind, parameters] = site.pick<api::ActivationType, Function>(
      layer.getActivationType(), {{relu},
                                  {sigmoid},
                                  {tanh},
                                  {leaky_relu, 1},
                                  {elu, 1},
                                  {selu, 2},
                                  {softsign},
                                  {softplus, 2},
                                  {clip, 2},
                                  {hard_sigmoid, 2},
                                  {scaled_tanh, 2},
                                  {thresholded_relu, 1},
                                  {gelu_erf},
                                  {gelu_tanh}});
  if (kind == relu)
    return site.apply("Relu", site.input(0));
  return apply(kind, site.input(0),
               parameters > 0 ? std::optional(layer.getAlpha()) : std::nullopt,
               parameters > 1 ? std::optional(layer.getBeta()) : std::nullopt);
}

static Tensor lowerUnary(Site &site, api::IUnaryLayer &layer) {
  using enum UnaryKind;
  return apply(site.pick(layer.getOperation(),
                         {exp,   log,   sqrt,   recip, abs,   neg,  sin,
                          cos,   tan,   sinh,   cosh,  asin,  acos, atan,
                          asinh, acosh, atanh,  ceil,  floor, erf,  logical_not,
                          sign,  round, is_inf, is_nan}),
               site.input(0));
}

static Tensor lowerElementWise(Site &site, api::IElementWiseLayer &layer) {
  using enum ElementwiseKind;
  site.promoteInputs();
  return site.builder.create<ElementwiseOp>(
      site.pick(layer.getOperation(),
                {add, mul, max, min, sub, div, pow, floor_div, logical_and,
                 logical_or, logical_xor, equal, greater, less}),
      site.input(0), site.input(1));
}

static Tensor lowerScale(Site &site, api::IScaleLayer &layer) {
  Tensor x = site.input(0);
  Dims sizes = x.dims(), shape(sizes.size(), 1);
  if (size_t varying = site.pick<api::ScaleMode, size_t>(
          layer.getMode(), {0, 1, sizes.size()})) {
    size_t first = site.resolveAxis(layer.getChannelAxis(), x.rank());
    for (size_t axis :
         llvm::seq(first, std::min(first + varying, sizes.size())))
      shape[axis] = sizes[axis];
  }
  auto combine = [&](ElementwiseKind kind, api::Weights weights,
                     StringRef role) {
    if (weights.count > 0)
      x = apply(kind, x,
                site.matchInput(site.getWeights(weights, shape, role)));
  };
  combine(ElementwiseKind::mul, layer.getScale(), "SCALE");
  combine(ElementwiseKind::add, layer.getShift(), "SHIFT");
  combine(ElementwiseKind::pow, layer.getPower(), "POWER");
  return x;
}

static Tensor lowerParametricReLU(Site &site, api::IParametricReLULayer &) {
  site.promoteInputs();
  return site.apply("PRelu", site.inputs);
}

static Tensor lowerSelect(Site &site, api::ISelectLayer &) {
  site.promoteInputs(1);
  return site.builder.create<SelectOp>(site.input(0), site.input(1),
                                       site.input(2));
}

/// INT8 with a range, or in a layer of that precision, stands for floats. An
/// output is then scaled where it leaves the network.
static Tensor lowerIdentity(Site &site, api::IIdentityLayer &) {
  Tensor x = site.input(0);
  const TensorRecord &output = *site.layer.outputs.front();
  std::optional<api::DataType> type =
      output.layerType ? output.layerType : output.type;
  bool isScaled = output.range || site.layer.precision == api::DataType::kINT8;
  if (!type || (type == api::DataType::kINT8 && isScaled && x.isFloat()))
    return x;
  return x.cast(site.getType(*type));
}

static Tensor lowerCast(Site &site, api::ICastLayer &) {
  Tensor x = site.input(0);
  return x.cast(site.getResultType(x.elementType()));
}

//===----------------------------------------------------------------------===//
// Quantization
//===----------------------------------------------------------------------===//

/// Input `index`, a scale or a zero point, in a shape that broadcasts to input
/// 0.
static Tensor spread(Site &site, size_t index, int64_t axis, Type type) {
  Tensor x = site.input(0), parameter = site.optionalInput(index);
  if (!parameter)
    return parameter;
  parameter = parameter.cast(type);
  Dims sizes = x.dims(), blocks = parameter.dims();
  if (product(blocks) == 1)
    return parameter.reshape(Dims(x.rank(), 1));
  if (blocks.size() != sizes.size()) {
    axis = site.resolveAxis(axis, x.rank());
    if (!site.builder.hasFailed())
      site.builder.require(isEqual(product(blocks), sizes[axis]),
                           "expected input " + Twine(index) + " to have the " +
                               sizes[axis].str() + " elements of axis " +
                               Twine(axis) + ", got " + toString(blocks));
    return along(parameter, axis, x.rank());
  }
  for (auto [i, count, size] : llvm::enumerate(blocks, sizes)) {
    if (count == 1)
      continue;
    site.builder.require(isEqual(size / count * count, size),
                         "expected input " + Twine(index) + " to divide " +
                             toString(sizes) + " into equal blocks, got " +
                             toString(blocks));
    parameter = repeatEach(parameter, int64_t(i), size / count);
  }
  return parameter;
}

static Tensor lowerQuantize(Site &site, api::IQuantizeLayer &layer) {
  Tensor x = site.input(0);
  Type type = site.getResultType(site.builder.getI8Type());
  if (x.elementType() != site.input(1).elementType())
    x = x.widen();
  Tensor scale = spread(site, 1, layer.getAxis(), x.elementType());
  return site.builder.create<QuantizeOp>(
      x, scale, spread(site, 2, layer.getAxis(), type), type);
}

static Tensor lowerDequantize(Site &site, api::IDequantizeLayer &layer) {
  Tensor x = site.input(0);
  Type type = site.getResultType(site.layer.network.isStronglyTyped()
                                     ? site.input(1).elementType()
                                     : site.builder.getF32Type());
  Tensor scale = spread(
      site, 1, layer.getAxis(),
      site.input(1).elementType() == type ? type : site.builder.getF32Type());
  return site.builder
      .create<DequantizeOp>(x, scale,
                            spread(site, 2, layer.getAxis(), x.elementType()))
      .cast(type);
}

static Results lowerDynamicQuantize(Site &site,
                                    api::IDynamicQuantizeLayer &layer) {
  Tensor x = site.input(0);
  SmallVector<int64_t> block = toList(layer.getBlockShape());
  if (block.empty()) {
    block.assign(std::max<int64_t>(x.rank(), 1), 1);
    block[site.resolveAxis(layer.getAxis(), x.rank())] = layer.getBlockSize();
  }
  return quantizeInBlocks(x, block, site.getType(layer.getToType()),
                          site.getType(layer.getScaleType()),
                          site.optionalInput(1));
}

//===----------------------------------------------------------------------===//
// Along axes
//===----------------------------------------------------------------------===//

static Tensor lowerReduce(Site &site, api::IReduceLayer &layer) {
  using enum ReduceKind;
  Tensor x = site.input(0);
  Axes axes = site.getMaskedAxes(layer.getReduceAxes(), x.rank());
  Tensor y = x.reduce(
      site.pick(layer.getOperation(), {sum, prod, max, min, mean}), axes);
  return layer.getKeepDimensions() ? y : y.squeeze(axes);
}

static Tensor lowerSoftMax(Site &site, api::ISoftMaxLayer &layer) {
  Tensor x = site.input(0);
  return site.builder.create<SoftmaxOp>(
      x, site.layer.has("Axes") ? site.getMaskedAxis(layer.getAxes(), x.rank())
                                : std::max<int64_t>(x.rank() - 3, 0));
}

static Tensor lowerRaggedSoftMax(Site &site, api::IRaggedSoftMaxLayer &) {
  Tensor x = site.input(0);
  return site.builder.create<RaggedSoftmaxOp>(x, site.input(1),
                                              site.resolveAxis(-1, x.rank()));
}

static Tensor lowerNormalization(Site &site, api::INormalizationLayer &layer) {
  Tensor x = site.input(0);
  Dims sizes = x.dims(), grouped = sizes;
  Axes axes = site.getMaskedAxes(layer.getAxes(), x.rank());
  Dim groups = layer.getNbGroups();
  if (groups != 1) {
    if (x.rank() < 2 || layer.getNbGroups() < 1 || axes != getAxes(2, x.rank()))
      return site.fail(
          "expected at least one group, and the axes that follow the channels");
    grouped[1] = sizes[1] / groups;
    grouped.insert(grouped.begin() + 1, groups);
    axes = getAxes(2, x.rank() + 1);
  }
  auto getParameter = [&](size_t index) {
    Tensor parameter = site.input(index).cast(x.elementType());
    if (failed(checkRank(parameter, index == 1 ? "scale" : "bias", x.rank())))
      return parameter;
    bool isForGroups = groups != 1 && parameter.dims()[1] == groups;
    return isForGroups ? repeatEach(parameter, 1, grouped[2]) : parameter;
  };
  Tensor y = site.builder.create<NormalizeOp>(
      x.reshape(grouped), axes, APFloat(layer.getEpsilon()), false);
  y = y.reshape(sizes) * getParameter(1);
  return y + getParameter(2);
}

static Tensor lowerLRN(Site &site, api::ILRNLayer &layer) {
  Tensor x = site.input(0);
  if (x.rank() < 3)
    return site.fail("expected a rank of at least 3, got ", x.rank());
  Dims sizes = x.dims(), images(ArrayRef(sizes).take_back(3));
  images.insert(images.begin(), product(ArrayRef(sizes).drop_back(3)));
  return site
      .apply("LRN", x.reshape(images),
             {{"size", layer.getWindowSize()},
              {"alpha", layer.getAlpha()},
              {"beta", layer.getBeta()},
              {"bias", layer.getK()}})
      .reshape(sizes);
}

static Tensor lowerCumulative(Site &site, api::ICumulativeLayer &layer) {
  return site.apply(site.pick(layer.getOperation(), {"CumSum"}), site.inputs,
                    {{"exclusive", int64_t{layer.getExclusive()}},
                     {"reverse", int64_t{layer.getReverse()}}});
}

static Tensor toIndices(Site &site, Tensor x, api::DataType type) {
  if (type != api::DataType::kINT32 && type != api::DataType::kINT64)
    return site.fail("expected INT32 or INT64 as the type of indices");
  return x.cast(site.getType(type));
}

static Results lowerTopK(Site &site, api::ITopKLayer &layer) {
  Tensor x = site.input(0), k = site.optionalInput(1);
  Results best = site.applyAll(
      "TopK", {x, k ? k : site.builder.integers(Dim(layer.getK()), Dims())},
      {{"axis", site.getMaskedAxis(layer.getReduceAxes(), x.rank())},
       {"largest",
        site.pick<api::TopKOperation, int64_t>(layer.getOperation(), {1, 0})}},
      2);
  return {best[0], toIndices(site, best[1], layer.getIndicesType())};
}

static Tensor lowerNonZero(Site &site, api::INonZeroLayer &layer) {
  return toIndices(site, site.apply("NonZero", site.inputs),
                   layer.getIndicesType());
}

static Results lowerNMS(Site &site, api::INMSLayer &layer) {
  Builder &builder = site.builder;
  Tensor boxes = site.input(0), scores = site.input(1);
  Dims most = builder.readElements(site.input(2));
  if (most.size() != 1)
    return site.fail("expected one number of boxes for each class, got ",
                     most.size());
  auto getThreshold = [&](size_t index) {
    Tensor given = site.optionalInput(index);
    return given ? given
                 : builder.integers(Dim(0), Dims()).cast(builder.getF32Type());
  };
  Tensor overlap = getThreshold(3), score = getThreshold(4);
  SmallVector<Tensor> found = builder.createAll<NMSOp>(
      2,
      site.pick(layer.getBoundingBoxFormat(),
                {BoxFormat::corners, BoxFormat::center_size}),
      boxes, scores, overlap, score, most.front(),
      builder.getI64IntegerAttr(layer.getTopKBoxLimit()),
      /*by_score=*/true);
  if (builder.hasFailed())
    return {};
  Tensor rows =
      found[0].slice(0, 0, builder.readCount(found[1], found[0].dims()[0]));
  return {toIndices(site, rows, layer.getIndicesType()),
          found[1].cast(builder.getI32Type())};
}

void addArithmeticLayers(LayerFormulas &formulas) {
  formulas.add(lowerActivation);
  formulas.add(lowerCast);
  formulas.add(lowerCumulative);
  formulas.add(lowerDequantize);
  formulas.add(lowerDynamicQuantize);
  formulas.add(lowerElementWise);
  formulas.add(lowerIdentity);
  formulas.add(lowerLRN);
  formulas.add(lowerNMS);
  formulas.add(lowerNonZero);
  formulas.add(lowerNormalization);
  formulas.add(lowerParametricReLU);
  formulas.add(lowerQuantize);
  formulas.add(lowerRaggedSoftMax);
  formulas.add(lowerReduce);
  formulas.add(lowerScale);
  formulas.add(lowerSelect);
  formulas.add(lowerSoftMax);
  formulas.add(lowerTopK);
  formulas.add(lowerUnary);
}

} // namespace mlir::trt::importer
