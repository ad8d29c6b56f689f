//===- IndexLayers.cpp - Making and moving elements -----------------------===//

#include "Site.h"

namespace mlir::trt::importer {

static Tensor makeList(Builder &builder, ArrayRef<Dim> values) {
  return builder.integers(values, Dim(values.size()));
}

static Tensor lowerConstant(Site &site, api::IConstantLayer &layer) {
  api::Weights weights = layer.getWeights();
  Dims sizes = site.getList(0, layer.getDimensions());
  if (Dim known = -product(sizes); llvm::count(sizes, -1) == 1 && known != 0)
    *llvm::find(sizes, -1) = weights.count / known;
  return site.getWeights(weights, sizes, "CONSTANT");
}

static Tensor lowerFill(Site &site, api::IFillLayer &layer) {
  Builder &builder = site.builder;
  Dims sizes = site.getList(0, layer.getDimensions());
  Tensor alpha = site.optionalInput(1), beta = site.optionalInput(2);
  Type type =
      site.getResultType(alpha ? alpha.elementType() : builder.getF32Type());
  Tensor zero = builder.integers(Dim(0), Dims()).cast(type).widen();
  // A double would round a large integer.
  auto getSetting = [&](const char *key, double value) {
    const auto *integer = site.layer.find<int64_t>(key);
    return integer ? numberLike(zero, *integer) : zero.scalar(value);
  };
  alpha = alpha ? alpha.reshape({}).cast(zero.elementType())
                : getSetting("Alpha", layer.getAlpha());
  beta = beta ? beta.cast(zero.elementType())
              : getSetting("Beta", layer.getBeta());

  using enum Distribution;
  if (auto random = site.pick<api::FillOperation, std::optional<Distribution>>(
          layer.getOperation(), {std::nullopt, uniform, normal})) {
    if (!zero.isFloat())
      return site.fail("expected a float type for random values, got ", type);
    beta = beta.reshape({});
    Tensor drawn = drawRandom(builder, *random, sizes,
                              "fill " + std::to_string(site.layer.index))
                       .cast(zero.elementType());
    return (drawn * (random == uniform ? beta - alpha : beta) + alpha)
        .cast(type);
  }
  Tensor steps = beta.reshape(Dim(sizes.size())), y = alpha;
  for (auto [axis, size] : llvm::enumerate(sizes))
    y = y + builder.iota(size, int64_t(axis), std::ssize(sizes))
                    .cast(y.elementType()) *
                steps.slice(0, int64_t(axis), 1);
  return y.cast(type);
}

static Tensor lowerShape(Site &site, api::IShapeLayer &) {
  return makeList(site.builder, site.input(0).dims());
}

static Results lowerAssertion(Site &site, api::IAssertionLayer &layer) {
  Tensor condition = site.input(0);
  if (!condition.elementType().isInteger(1))
    return site.fail("expected bools, got ", condition.elementType());
  site.builder.require(product(site.builder.readElements(condition)),
                       layer.getMessage());
  return {};
}

static Tensor permute(Site &site, Tensor x,
                      const api::Permutation &permutation) {
  if (x.rank() > api::Dims::MAX_DIMS)
    return site.fail("expected at most ", api::Dims::MAX_DIMS,
                     " dimensions, got ", x.rank());
  return x.transpose(Axes(permutation.order, permutation.order + x.rank()));
}

static Tensor lowerShuffle(Site &site, api::IShuffleLayer &layer) {
  Tensor x = permute(site, site.input(0), layer.getFirstTranspose());
  if (site.optionalInput(1) || site.layer.has("ReshapeDimensions"))
    x = site.apply("Reshape",
                   {x, makeList(site.builder,
                                site.getList(1, layer.getReshapeDimensions()))},
                   {{"allowzero", int64_t{!layer.getZeroIsPlaceholder()}}});
  return permute(site, x, layer.getSecondTranspose());
}

static Tensor lowerSqueeze(Site &site, api::ISqueezeLayer &) {
  // To ONNX, no axes are all that have size 1.
  return product(site.input(1).dims()) == 0
             ? site.input(0)
             : site.apply("Squeeze", site.inputs);
}

static Tensor lowerUnsqueeze(Site &site, api::IUnsqueezeLayer &) {
  return site.apply("Unsqueeze", site.inputs);
}

/// A slice that may reach outside of `x`.
static Tensor sampleSlice(Site &site, Tensor x, ArrayRef<Dim> starts,
                          ArrayRef<Dim> sizes, ArrayRef<Dim> strides,
                          api::SampleMode mode) {
  Builder &builder = site.builder;
  Dims extents = x.dims(), before, after;
  Tensor fill = site.optionalInput(4);
  fill = fill && mode == api::SampleMode::kFILL
             ? fill.reshape({}).cast(x.elementType())
             : Tensor();
  if (mode == api::SampleMode::kFILL &&
      strides == ArrayRef(Dims(strides.size(), 1))) {
    for (auto [start, size, extent] : llvm::zip_equal(starts, sizes, extents)) {
      before.push_back(-start);
      after.push_back(start + size - extent);
    }
    return builder.create<PadOp>(PadMode::fill, x, fill, before, after);
  }

  SmallVector<Value> coordinates;
  Tensor isInside = equal(builder.integers(Dim(0), Dims()), 0);
  for (int64_t axis : llvm::seq(x.rank())) {
    Tensor at = builder.iota(sizes[axis], axis, x.rank()),
           extent = numberLike(at, extents[axis]);
    at = at * numberLike(at, strides[axis]) + numberLike(at, starts[axis]);
    isInside = isInside & (at > -1) & (at < extent);
    coordinates.push_back(mode == api::SampleMode::kWRAP
                              ? apply(ElementwiseKind::mod, at, extent)
                              : at);
  }
  using enum Boundary;
  Tensor y = builder.create<SampleOp>(
      Interpolation::linear,
      site.pick(mode, {zero, clamp, clamp, zero, reflect}), x, coordinates,
      getAxes(0, x.rank()), APFloat(0.0F));
  return fill ? where(isInside, y, fill) : y;
}

static Tensor lowerSlice(Site &site, api::ISliceLayer &layer) {
  Tensor x = site.input(0);
  Dims givenStarts = site.getList(1, layer.getStart()),
       givenSizes = site.getList(2, layer.getSize()),
       givenStrides = site.getList(3, layer.getStride()),
       axes = site.getList(5, layer.getAxes());
  if (axes.empty())
    axes = llvm::to_vector_of<Dim, 4>(getAxes(0, x.rank()));
  if (!llvm::all_equal({axes.size(), givenStarts.size(), givenSizes.size(),
                        givenStrides.size()}))
    return site.fail("expected ", axes.size(),
                     " starts, sizes and strides, got ", givenStarts.size(),
                     ", ", givenSizes.size(), " and ", givenStrides.size());
  Dims starts(x.rank(), 0), sizes = x.dims(), strides(x.rank(), 1);
  llvm::SmallDenseSet<int64_t> seen;
  for (auto [i, given] : llvm::enumerate(axes)) {
    if (!given.isConstant())
      return site.fail("expected constant axes, got ", toString(axes));
    int64_t axis = site.resolveAxis(given.getConstantTerm(), x.rank());
    if (!seen.insert(axis).second)
      site.fail("expected distinct axes, got ", toString(axes));
    if (site.builder.hasFailed())
      return x;
    starts[axis] = givenStarts[i];
    sizes[axis] = givenSizes[i];
    strides[axis] = givenStrides[i];
  }
  if (layer.getMode() != api::SampleMode::kSTRICT_BOUNDS && x.rank() > 0)
    return sampleSlice(site, x, starts, sizes, strides, layer.getMode());

  // A stride of 0 is how the API broadcasts.
  Dims taken = sizes;
  for (auto [size, stride] : llvm::zip_equal(taken, strides))
    if (stride == 0) {
      size = size == 0 ? 0 : 1;
      stride = 1;
    }
  return site.builder.create<SliceOp>(x, starts, taken, strides)
      .broadcast(sizes);
}

static Tensor lowerPadding(Site &site, api::IPaddingLayer &layer) {
  Tensor x = site.input(0);
  auto extend = [&](const api::Dims &amounts) {
    Dims all(std::max<int64_t>(x.rank() - amounts.nbDims, 0), 0);
    llvm::append_range(all, toList(amounts));
    return all;
  };
  return site.builder.create<PadOp>(PadMode::fill, x, Value(),
                                    extend(layer.getPrePaddingNd()),
                                    extend(layer.getPostPaddingNd()));
}

static Tensor lowerConcatenation(Site &site, api::IConcatenationLayer &layer) {
  site.promoteInputs();
  int64_t rank = site.input(0).rank();
  return concatenate(site.inputs, site.layer.has("Axis")
                                      ? site.resolveAxis(layer.getAxis(), rank)
                                      : std::max<int64_t>(rank - 3, 0));
}

static Tensor lowerGather(Site &site, api::IGatherLayer &layer) {
  StringRef type = site.pick<api::GatherMode, StringRef>(
      layer.getMode(), {"Gather", "GatherElements", "GatherND"});
  int64_t batches = layer.getNbElementWiseDims(), axis = layer.getGatherAxis();
  if (type == "GatherND")
    return site.apply(type, site.inputs, {{"batch_dims", batches}});
  if (batches == 0)
    return site.apply(type, site.inputs, {{"axis", axis}});

  Tensor data = site.input(0), indices = site.input(1);
  axis = site.resolveAxis(axis, data.rank());
  if (type != "Gather" || batches != 1 || axis < 1 || indices.rank() < 1)
    return site.fail(
        "expected no elementwise dimension, or in the default mode one that "
        "precedes the axis and that the indices have");
  Dims sizes = data.dims(), tuples = indices.dims();
  if (sizes[0] != tuples[0]) {
    sizes[0] = tuples[0] = select(isEqual(sizes[0], 1), tuples[0], sizes[0]);
    data = data.broadcast(sizes);
    indices = indices.broadcast(tuples);
  }
  tuples.push_back(1);
  Tensor y = site.builder.create<GatherOp>(
      IndexingMode::nd, moveAxis(data, axis, 1), indices.reshape(tuples), 1);
  for (int64_t i : llvm::seq<int64_t>(1, axis))
    y = moveAxis(y, indices.rank() - 1 + i, i);
  return y;
}

static Tensor lowerScatter(Site &site, api::IScatterLayer &layer) {
  Tensor data = site.input(0), updates = site.input(2);
  IndexingMode mode =
      site.pick(layer.getMode(), {IndexingMode::elements, IndexingMode::nd});
  return site.builder.create<ScatterOp>(
      mode, data, site.input(1), updates,
      mode == IndexingMode::nd
          ? 0
          : site.resolveAxis(layer.getAxis(), data.rank()));
}

static Tensor lowerOneHot(Site &site, api::IOneHotLayer &layer) {
  return site.apply("OneHot", {site.input(0), site.input(2), site.input(1)},
                    {{"axis", layer.getAxis()}});
}

static Tensor lowerReverseSequence(Site &site,
                                   api::IReverseSequenceLayer &layer) {
  return site.apply(
      "ReverseSequence",
      {site.input(0), site.input(1).cast(site.builder.getI64Type())},
      {{"batch_axis", layer.getBatchAxis()},
       {"time_axis", layer.getSequenceAxis()}});
}

static StringRef getInterpolation(Site &site, api::InterpolationMode mode) {
  return site.pick(mode, {"nearest", "linear", "cubic"});
}

static Tensor lowerResize(Site &site, api::IResizeLayer &layer) {
  Builder &builder = site.builder;
  SmallVector<float> given(api::Dims::MAX_DIMS);
  Tensor scales, sizes;
  if (int32_t count = layer.getScales(api::Dims::MAX_DIMS, given.data());
      count > 0)
    scales = builder.constant(
        DenseElementsAttr::get(getTensorType(Dim(count), builder.getF32Type()),
                               ArrayRef(given).take_front(count)));
  else
    sizes = makeList(builder, site.getList(1, layer.getOutputDimensions()));
  const char *halfPixel = site.pick(layer.getSelectorForSinglePixel(),
                                    {"half_pixel", "pytorch_half_pixel"});
  return site.apply(
      "Resize", {site.input(0), Tensor(), scales, sizes},
      {{"mode", getInterpolation(site, layer.getResizeMode())},
       {"coordinate_transformation_mode",
        site.pick(layer.getCoordinateTransformation(),
                  {"align_corners", "asymmetric", halfPixel})},
       {"nearest_mode", site.pick(layer.getNearestRounding(),
                                  {"round_prefer_ceil", "round_prefer_floor",
                                   "floor", "ceil"})},
       {"cubic_coeff_a", layer.getCubicCoeff()},
       {"exclude_outside", int64_t{layer.getExcludeOutside()}}});
}

static Tensor lowerGridSample(Site &site, api::IGridSampleLayer &layer) {
  StringRef padding = site.pick(layer.getSampleMode(),
                                {"", "", "border", "zeros", "reflection"});
  if (padding.empty())
    return site.fail("expected the sample mode FILL, CLAMP or REFLECT");
  return site.apply(
      "GridSample", site.inputs,
      {{"mode", getInterpolation(site, layer.getInterpolationMode())},
       {"padding_mode", padding},
       {"align_corners", int64_t{layer.getAlignCorners()}}});
}

void addIndexLayers(LayerFormulas &formulas) {
  formulas.add(lowerAssertion);
  formulas.add(lowerConcatenation);
  formulas.add(lowerConstant);
  formulas.add(lowerFill);
  formulas.add(lowerGather);
  formulas.add(lowerGridSample);
  formulas.add(lowerOneHot);
  formulas.add(lowerPadding);
  formulas.add(lowerResize);
  formulas.add(lowerReverseSequence);
  formulas.add(lowerScatter);
  formulas.add(lowerShape);
  formulas.add(lowerShuffle);
  formulas.add(lowerSlice);
  formulas.add(lowerSqueeze);
  formulas.add(lowerUnsqueeze);
}

} // namespace mlir::trt::importer
