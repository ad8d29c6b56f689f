//===- WindowOperators.cpp - Convolutions and pools -----------------------===//

#include "Formulas.h"

namespace mlir::trt::importer {

static StringRef getPadding(Node &node) {
  return node.getChoice("auto_pad",
                        {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// Gives axis `i` the padding `total`, whose odd element `auto_pad` places.
static void splitPadding(Node &node, Window &window, size_t i,
                         const Dim &total) {
  window.before[i] =
      getPadding(node) == "SAME_UPPER" ? total / 2 : total - total / 2;
  window.after[i] = total - window.before[i];
}

FailureOr<Window> getWindow(Node &node, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> taps) {
  size_t rank = taps.size();
  Window window{node.getInts("strides", SmallVector<int64_t>(rank, 1)),
                node.getInts("dilations", SmallVector<int64_t>(rank, 1)),
                Dims(rank), Dims(rank)};
  SmallVector<int64_t> pads =
      node.getInts("pads", SmallVector<int64_t>(2 * rank, 0));
  if (sizes.size() != rank + 2)
    node.fail("expected an input of rank ", rank + 2, " for a window of ",
              toString(taps), ", got ", toString(sizes));
  if (window.strides.size() != rank || window.dilations.size() != rank ||
      pads.size() != 2 * rank)
    node.fail("expected ", rank,
              " strides, as many dilations and twice as many pads, got ",
              window.strides.size(), ", ", window.dilations.size(), " and ",
              pads.size());
  for (auto [count, stride, dilation] :
       llvm::zip(taps, window.strides, window.dilations))
    if (isLess(0, count) == 0 || stride < 1 || dilation < 1)
      node.fail("expected a positive window, stride and dilation, got ",
                count.str(), ", ", stride, " and ", dilation);
  StringRef mode = getPadding(node);
  if (node.builder.hasFailed())
    return failure();

  for (size_t i = 0; i < rank; ++i) {
    if (mode == "NOTSET") {
      window.before[i] = pads[i];
      window.after[i] = pads[i + rank];
    } else if (mode != "VALID") {
      const Dim &size = sizes[i + 2], stride = window.strides[i];
      Dim extent = (taps[i] - 1) * window.dilations[i] + 1;
      splitPadding(
          node, window, i,
          max((ceilDiv(size, stride) - 1) * stride + extent - size, 0));
    }
  }
  return window;
}

/// The filters' sizes along the image.
static Dims getTaps(Node &node, Tensor filter) {
  // The filters' own shape says the same.
  node.ignore({"kernel_shape"});
  Dims sizes = filter.dims();
  if (sizes.size() >= 3)
    return Dims(ArrayRef(sizes).drop_front(2));
  node.fail("expected filters of a rank of at least 3, got ", toString(sizes));
  return {};
}

Tensor addBias(Node &node, Tensor y, size_t index) {
  Tensor bias = node.optionalInput(index);
  if (!bias || node.builder.hasFailed())
    return y;
  return y + bias.reshape(y.dims()[1]).alongChannels(y.rank());
}

Tensor convolve(Node &node, Tensor x, Tensor filter) {
  FailureOr<Window> window = getWindow(node, x.dims(), getTaps(node, filter));
  if (failed(window))
    return x;
  return node.builder.create<ConvolutionOp>(
      x, filter, window->strides, window->dilations, window->before,
      window->after, node.getInt("group", 1));
}

static Tensor importConvTranspose(Node &node) {
  Tensor x = node.input(0), filter = node.input(1);
  Dims sizes = x.dims(), taps = getTaps(node, filter);
  size_t rank = taps.size();
  FailureOr<Window> window = getWindow(node, sizes, taps);
  if (failed(window))
    return {};
  SmallVector<int64_t> extra =
      node.getInts("output_padding", SmallVector<int64_t>(rank, 0));
  SmallVector<int64_t> wanted =
      node.getInts("output_shape", SmallVector<int64_t>());
  // Some exporters include the batch and the channels.
  if (wanted.size() == rank + 2)
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != rank || (!wanted.empty() && wanted.size() != rank))
    return node.fail("expected ", rank,
                     " entries in 'output_padding' and 'output_shape'");

  for (size_t i = 0; i < rank; ++i) {
    const Dim &size = sizes[i + 2], stride = window->strides[i];
    Dim full = (size - 1) * stride + (taps[i] - 1) * window->dilations[i] + 1 +
               extra[i];
    if (!wanted.empty()) {
      // A larger output grows at its end.
      splitPadding(node, *window, i, max(full - wanted[i], 0));
      window->after[i] += min(full - wanted[i], 0);
    } else if (getPadding(node).starts_with("SAME")) {
      splitPadding(node, *window, i, max(full - size * stride, 0));
    }
    window->after[i] += -extra[i];
  }
  return addBias(node,
                 node.builder.create<DeconvolutionOp>(
                     x, filter, window->strides, window->dilations,
                     window->before, window->after, node.getInt("group", 1)),
                 2);
}

/// The number of places that a window takes on each axis of `image`.
static Dims countPlaces(const Window &window, ArrayRef<Dim> image,
                        ArrayRef<Dim> taps) {
  Dims places;
  for (auto [i, size] : llvm::enumerate(image)) {
    Dim extent = (taps[i] - 1) * window.dilations[i] + 1;
    places.push_back((window.before[i] + size + window.after[i] - extent) /
                         window.strides[i] +
                     1);
  }
  return places;
}

/// Where each tap of each window lies along image axis `i`, as a tensor with
/// the axes `[taps..., places...]`.
static Tensor locateTaps(Builder &builder, const Window &window, int64_t i,
                         ArrayRef<Dim> taps, ArrayRef<Dim> places) {
  int64_t rank = std::ssize(taps);
  Tensor tap = builder.iota(taps[i], i, 2 * rank);
  Tensor place = builder.iota(places[i], rank + i, 2 * rank);
  return place * numberLike(place, window.strides[i]) +
         tap * numberLike(tap, window.dilations[i]) -
         numberLike(tap, window.before[i]);
}

static Tensor importDeformConv(Node &node) {
  Tensor x = node.input(0), filter = node.input(1);
  Dims sizes = x.dims(), taps = getTaps(node, filter);
  FailureOr<Window> window = getWindow(node, sizes, taps);
  if (failed(window))
    return {};
  int64_t rank = std::ssize(taps);
  Dims places = countPlaces(*window, ArrayRef(sizes).drop_front(2), taps);
  Dim batch = sizes[0], groups = node.getInt("group", 1),
      shared = node.getInt("offset_group", 1);
  Dim filters = filter.dims()[0], tapCount = product(taps),
      placeCount = product(places);

  // The samples are [batch, offset group, channel, tap, place, 1...].
  Dims image{batch, shared, sizes[1] / shared, 1, 1},
      each{batch, shared, 1, tapCount, placeCount};
  llvm::append_range(image, ArrayRef(sizes).drop_front(2));
  each.append(rank, 1);
  Dims grid = taps;
  grid.append(places);
  Tensor offsets = node.input(2).widen().reshape(
      {batch, shared, tapCount, rank, placeCount});
  SmallVector<Value> coordinates;
  for (int64_t i : llvm::seq(rank)) {
    Tensor regular = locateTaps(node.builder, *window, i, taps, places)
                         .broadcast(grid)
                         .reshape({tapCount, 1, placeCount});
    coordinates.push_back(
        (offsets.slice(3, i, 1) + regular.cast(offsets.elementType()))
            .reshape(each));
  }
  Tensor samples = node.builder.create<SampleOp>(
      Interpolation::linear, Boundary::zero, x.reshape(image), coordinates,
      getAxes(5, 5 + rank), APFloat(0.0F));
  if (Tensor mask = node.optionalInput(4))
    samples = samples * mask.reshape(each);

  Dim depth = sizes[1] / groups * tapCount;
  Tensor y = matmul(filter.reshape({groups, filters / groups, depth}),
                    samples.reshape({batch, groups, depth, placeCount}));
  places.insert(places.begin(), {batch, filters});
  return addBias(node, y.reshape(places), 3);
}

static Results importCausalConv(Node &node) {
  Tensor x = node.input(0), filter = node.input(1),
         past = node.optionalInput(3);
  if (failed(checkRank(x, "input", 3)) ||
      failed(checkRank(filter, "weight", 3)))
    return {};
  Dims sizes = x.dims();
  Dim kept = filter.dims()[2] - 1;
  if (!sizes[1].isConstant())
    return node.fail("expected a fixed number of channels, got ",
                     sizes[1].str());
  Tensor padded = join(
      {past ? past : x.scalar(0).broadcast({sizes[0], sizes[1], kept}), x}, 2);
  Tensor y = addBias(node,
                     node.builder.create<ConvolutionOp>(
                         padded, filter, Axes{1}, Axes{1}, Dims{0}, Dims{0},
                         sizes[1].getConstantTerm()),
                     2);
  if (node.getChoice("activation", {"none", "silu", "swish"}) != "none")
    y = (y.widen() * apply(ActivationKind::sigmoid, y.widen()))
            .cast(x.elementType());
  return {y, padded.slice(2, sizes[2], kept)};
}

/// Each pixel gathers from the windows that cover it, so nothing is scattered.
static Tensor importCol2Im(Node &node) {
  Builder &builder = node.builder;
  Tensor x = node.input(0);
  Dims image = builder.readElements(node.input(1)),
       taps = builder.readElements(node.input(2)), sizes = x.dims();
  if (failed(checkRank(x, "input", 3)))
    return {};
  Dims shape{sizes[0], sizes[1] / product(taps)};
  shape.append(image);
  FailureOr<Window> window = getWindow(node, shape, taps);
  if (failed(window))
    return {};
  Dims places = countPlaces(*window, image, taps);
  builder.require(isEqual(product(places), sizes[2]),
                  "expected " + product(places).str() + " blocks, got " +
                      sizes[2].str());

  int64_t rank = std::ssize(taps);
  Tensor tapIndex = builder.integers(Dim(0), Dims()), placeIndex = tapIndex;
  Tensor isCovered = equal(tapIndex, 0);
  auto number = [&](const Dim &value) {
    return builder.integers(value, Dims());
  };
  for (int64_t i : llvm::seq(rank)) {
    Tensor tap = builder.iota(taps[i], i, 2 * rank),
           stride = number(window->strides[i]);
    Tensor start = builder.iota(image[i], rank + i, 2 * rank) +
                   number(window->before[i]) -
                   tap * number(window->dilations[i]);
    Tensor place = start / stride;
    isCovered = isCovered & equal(place * stride, start) & (place > -1) &
                (place < number(places[i]));
    tapIndex = tapIndex * number(taps[i]) + tap;
    placeIndex = placeIndex * number(places[i]) + place;
  }
  Dim count = product(taps) * sizes[2];
  Tensor index =
      where(isCovered, tapIndex * number(sizes[2]) + placeIndex, number(count));
  return take(x.reshape({shape[0], shape[1], count}), index, 2)
      .reduce(ReduceKind::sum, getAxes(2, 2 + rank))
      .reshape(shape);
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

static Dims getPoolTaps(Node &node) {
  return llvm::to_vector_of<Dim, 4>(node.getInts("kernel_shape"));
}

static Tensor pool(Node &node, PoolKind kind, Tensor x) {
  SmallVector<int64_t> taps = node.getInts("kernel_shape");
  FailureOr<Window> window = getWindow(node, x.dims(), getPoolTaps(node));
  if (failed(window))
    return x;
  // The op has a window on the batch and channel axes too.
  for (auto *list : {&taps, &window->strides, &window->dilations})
    list->insert(list->begin(), 2, 1);
  for (Dims *list : {&window->before, &window->after})
    list->insert(list->begin(), 2, 0);
  return node.builder.create<PoolOp>(
      kind, x, taps, window->strides, window->dilations, window->before,
      window->after, node.getInt("ceil_mode", 0) != 0);
}

namespace {
/// The windows of a pool, as `[batch, channel, taps..., places...]`.
struct Unfolded {
  /// 0 in the padding.
  Tensor values;
  /// Row-major in the image, and its size in the padding.
  Tensor positions;
};
} // namespace

static Unfolded unfold(Node &node, Tensor x, ArrayRef<Dim> pooledSizes) {
  Dims sizes = x.dims(), taps = getPoolTaps(node);
  FailureOr<Window> window = getWindow(node, sizes, taps);
  if (failed(window))
    return {x, x};
  ArrayRef<Dim> image = ArrayRef(sizes).drop_front(2);
  Tensor positions = node.builder.integers(Dim(0), Dims());
  Tensor isInside = equal(positions, 0);
  for (int64_t i : llvm::seq(std::ssize(taps))) {
    Tensor at =
        locateTaps(node.builder, *window, i, taps, pooledSizes.drop_front(2));
    isInside = isInside & (at > -1) & (at < numberLike(at, image[i]));
    positions = positions * numberLike(at, image[i]) + at;
  }
  positions = where(isInside, positions, numberLike(positions, product(image)));
  return {take(x.reshape({sizes[0], sizes[1], product(image)}), positions, 2),
          positions};
}

/// Turns row-major positions in `image` into column-major ones.
static Tensor toColumnMajor(Tensor positions, ArrayRef<Dim> image) {
  Tensor result = positions.scalar(0);
  for (const Dim &size : llvm::reverse(image)) {
    Tensor count = numberLike(positions, size);
    result = result * count + apply(ElementwiseKind::rem, positions, count);
    positions = positions / count;
  }
  return result;
}

static Results importMaxPool(Node &node) {
  Tensor x = node.input(0), y = pool(node, PoolKind::max, x);
  bool isColumnMajor = node.getInt("storage_order", 0);
  if (node.getNumOutputs() == 1 || node.builder.hasFailed())
    return y;

  Dims sizes = x.dims(), pooled = y.dims(), spread = pooled;
  ArrayRef<Dim> image = ArrayRef(sizes).drop_front(2);
  auto [values, positions] = unfold(node, x, pooled);
  spread.insert(spread.begin() + 2, image.size(), 1);
  Tensor isGreatest = equal(values, y.reshape(spread));
  if (x.isFloat())
    isGreatest = isGreatest | apply(UnaryKind::is_nan, values);
  Tensor area = numberLike(positions, product(image));
  Tensor first = where(isGreatest, positions, area)
                     .reduce(ReduceKind::min, getAxes(2, x.rank()))
                     .reshape(pooled);
  Dims planes(sizes.size(), 1);
  llvm::copy(ArrayRef(sizes).take_front(2), planes.begin());
  Tensor plane = node.builder.iota(product(planes), 0, 1).reshape(planes);
  return {y,
          plane * area + (isColumnMajor ? toColumnMajor(first, image) : first)};
}

static Tensor importLpPool(Tensor x, Node &node) {
  Dims pooled = pool(node, PoolKind::max, x).dims();
  if (node.builder.hasFailed())
    return x;
  auto p = static_cast<double>(node.getInt("p", 2));
  Tensor powers = pow(abs(unfold(node, x, pooled).values), p);
  return pow(powers.reduce(ReduceKind::sum, getAxes(2, x.rank())), 1 / p)
      .reshape(pooled);
}

void addWindowOperators(Operators &operators) {
  operators["AveragePool"] = [](Node &node) {
    bool countsPadding = node.getInt("count_include_pad", 0);
    return pool(node,
                countsPadding ? PoolKind::padded_average : PoolKind::average,
                node.input(0));
  };
  operators["CausalConvWithState"] = importCausalConv;
  operators["Col2Im"] = importCol2Im;
  operators["Conv"] = [](Node &node) {
    return addBias(node, convolve(node, node.input(0), node.input(1)), 2);
  };
  operators["ConvTranspose"] = importConvTranspose;
  operators["DeformConv"] = importDeformConv;
  operators["LpPool"] = widened(importLpPool);
  operators["MaxPool"] = importMaxPool;
}

} // namespace mlir::trt::importer
