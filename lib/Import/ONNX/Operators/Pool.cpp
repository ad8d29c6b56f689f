//===- Pool.cpp - Pools, and undoing them ---------------------------------===//

#include "Window.h"

namespace mlir::trt::importer {

static Dims getPoolTaps(Node &node) {
  return llvm::to_vector_of<Dim, 4>(node.getInts("kernel_shape"));
}

static Tensor pool(Node &node, PoolKind kind, Tensor x) {
  SmallVector<int64_t> taps = node.getInts("kernel_shape");
  FailureOr<Window> window = getWindow(node, x.dims(), getPoolTaps(node));
  if (failed(window))
    return x;
  // ONNX Runtime rounds the number of steps toward zero, which leaves a window
  // that is a little too large one place. Models for text recognition rely on
  // it. From opset 19 on, it does not count that excess as padding.
  bool mayExceed = node.builder.followsONNX && !node.getInt("ceil_mode", 0) &&
                   (node.opset < 19 || kind != PoolKind::padded_average);
  for (auto [i, after] : llvm::enumerate(window->after)) {
    Dim excess = (taps[i] - 1) * window->dilations[i] + 1 -
                 (window->before[i] + x.dims()[i + 2] + after);
    if (int64_t known = excess.getConstant().value_or(0);
        mayExceed && known > 0 && known < window->strides[i])
      after += excess;
  }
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
  double p = getNormOrder(node);
  Tensor powers = pow(abs(unfold(node, x, pooled).values), p);
  return pow(powers.reduce(ReduceKind::sum, getAxes(2, x.rank())), 1 / p)
      .reshape(pooled);
}

static Tensor importMaxUnpool(Node &node) {
  Tensor x = node.input(0), indices = node.input(1);
  SmallVector<int64_t> window = node.getInts("kernel_shape");
  size_t axes = window.size();
  SmallVector<int64_t> strides = node.getInts("strides",
                                              SmallVector<int64_t>(axes, 1)),
                       pads = node.getInts("pads",
                                           SmallVector<int64_t>(2 * axes, 0));
  Dims shape = x.dims();
  if (shape.size() != axes + 2 || strides.size() != axes ||
      pads.size() != 2 * axes)
    return node.fail("expected a window, a stride and two pads for each "
                     "spatial axis of ",
                     toString(shape));
  for (size_t i : llvm::seq(axes))
    shape[i + 2] =
        (shape[i + 2] - 1) * strides[i] + window[i] - pads[i] - pads[axes + i];

  // The indices count in the given shape, as MaxPool, PyTorch and ONNX Runtime
  // have it. One of ONNX's tests counts them in the shape above.
  if (node.hasInput(2)) {
    shape = node.readShape(2);
    if (shape.size() != axes + 2)
      return node.fail("expected an output shape of rank ", axes + 2);
  }
  Tensor zeros = flatten(x).scalar(0).broadcast(product(shape));
  indices = checkRange(flatten(indices), Dim(0), product(shape) - 1,
                       "an index lies outside of the output");
  return node.builder
      .create<ScatterOp>(IndexingMode::slices, zeros, indices, flatten(x), 0)
      .reshape(shape);
}

void addPoolOperators(Operators &operators) {
  operators["AveragePool"] = [](Node &node) {
    bool countsPadding = node.getInt("count_include_pad", 0);
    return pool(node,
                countsPadding ? PoolKind::padded_average : PoolKind::average,
                node.input(0));
  };
  operators["LpPool"] = widened(importLpPool);
  operators["MaxPool"] = importMaxPool;
  operators["MaxUnpool"] = importMaxUnpool;
}

} // namespace mlir::trt::importer
