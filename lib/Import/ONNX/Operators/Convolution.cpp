//===- Convolution.cpp - Convolutions and their kin -----------------------===//

#include "Window.h"

namespace mlir::trt::importer {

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
    window->after[i] = window->after[i] - extra[i];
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
  Tensor padded = concatenate(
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
  Dims image = node.readShape(1), taps = node.readShape(2), sizes = x.dims();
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

void addConvolutionOperators(Operators &operators) {
  operators["CausalConvWithState"] = importCausalConv;
  operators["Col2Im"] = importCol2Im;
  operators["Conv"] = [](Node &node) {
    return addBias(node, convolve(node, node.input(0), node.input(1)), 2);
  };
  operators["ConvTranspose"] = importConvTranspose;
  operators["DeformConv"] = importDeformConv;
}

} // namespace mlir::trt::importer
