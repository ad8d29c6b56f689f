//===- Sampling.cpp - Grids and regions -----------------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

static Tensor importGridSample(Node &node) {
  Tensor x = node.input(0), grid = node.input(1).widen();
  StringRef mode = node.getChoice(
      "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  StringRef padding =
      node.getChoice("padding_mode", {"zeros", "border", "reflection"});
  bool alignsCorners = node.getInt("align_corners", 0);
  bool isCubic = mode.ends_with("cubic");
  int64_t rank = x.rank();
  Dims sizes = x.dims(), shape = grid.dims();
  if (rank < 3 || grid.rank() != rank || isEqual(shape.back(), rank - 2) == 0)
    return node.fail(
        "expected a grid with a coordinate for each image axis of ",
        toString(sizes), ", got ", toString(shape));
  node.builder.require(isEqual(shape.pop_back_val(), rank - 2),
                       "expected a grid with " + Twine(rank - 2) +
                           " coordinates");
  shape.insert(shape.begin() + 1, 1);

  SmallVector<Value> coordinates;
  for (int64_t axis : getAxes(2, rank)) {
    Tensor unit = grid.slice(rank - 1, rank - 1 - axis, 1).reshape(shape) + 1;
    Tensor at = alignsCorners
                    ? unit * 0.5 * numberLike(unit, sizes[axis] - 1)
                    : (unit * numberLike(unit, sizes[axis]) - 1) * 0.5;
    // As in PyTorch, a point that padding cannot bring into the image takes its
    // first element, or NaN if it is cubic.
    double lost = isCubic ? std::numeric_limits<double>::quiet_NaN() : 0;
    if (padding == "reflection")
      at = where(abs(at) < kInfinity, at, lost);
    else if (padding == "border" && !isCubic)
      at = where(apply(UnaryKind::is_nan, at), at.scalar(lost), at);
    coordinates.push_back(
        mode == "nearest" ? toPositions(apply(UnaryKind::round, at)) : at);
  }
  Boundary mirrored = alignsCorners ? Boundary::reflect : Boundary::symmetric;
  return node.builder.create<SampleOp>(
      isCubic ? Interpolation::cubic : Interpolation::linear,
      padding == "zeros"    ? Boundary::zero
      : padding == "border" ? Boundary::clamp
                            : mirrored,
      x, coordinates, getAxes(2, rank), APFloat(-0.75F));
}

static Tensor importAffineGrid(Tensor theta, Node &node) {
  Dims sizes = node.builder.readElements(node.input(1));
  bool alignsCorners = node.getInt("align_corners", 0);
  int64_t rank = std::ssize(sizes) - 2;
  if (rank < 1)
    return node.fail("expected at least 3 sizes, got ", toString(sizes));
  if (failed(checkRank(theta, "theta", 3)))
    return theta;
  Dims shape(rank + 1, 1);
  shape[0] = sizes[0];
  shape.push_back(rank);
  // Terms that cancel would leave their rounding errors.
  Tensor wide = theta.cast(node.builder.getF64Type());
  auto getColumn = [&](int64_t j) {
    return wide.slice(2, j, 1).reshape(shape);
  };
  Tensor grid = getColumn(rank);
  for (int64_t j : llvm::seq(rank)) {
    const Dim &size = sizes[rank + 1 - j];
    Tensor i =
        node.builder.iota(size, rank - j, rank + 2).cast(wide.elementType());
    Tensor at = alignsCorners ? i * 2 / numberLike(i, max(size - 1, 1))
                              : (i * 2 + 1) / numberLike(i, size);
    grid = grid + getColumn(j) * (at - 1);
  }
  return grid;
}

static Tensor importRoiAlign(Tensor x, Node &node) {
  Tensor regions = node.input(1).cast(x.elementType());
  bool isMax = node.getChoice("mode", {"avg", "max"}) == "max";
  bool isCentered =
      node.opset >= 16 &&
      node.getChoice("coordinate_transformation_mode",
                     {"half_pixel", "output_half_pixel"}) == "half_pixel";
  if (failed(checkRank(x, "X", 4)) || failed(checkRank(regions, "rois", 2)))
    return x;
  Tensor images = checkRange(node.input(2), Dim(0), x.dims()[0] - 1,
                             "a batch index names no image of the input");
  SmallVector<int64_t> bins{node.getInt("output_height", 1),
                            node.getInt("output_width", 1)};
  return node.builder.create<RoiAlignOp>(
      x, regions, images, bins, APFloat(node.getFloat("spatial_scale", 1)),
      static_cast<uint64_t>(
          std::max<int64_t>(node.getInt("sampling_ratio", 0), 0)),
      isCentered, isMax);
}

/// The bins are rectangles, so this takes the maxima along one axis at a time.
static Tensor importMaxRoiPool(Tensor x, Node &node) {
  Builder &builder = node.builder;
  Tensor regions = node.input(1).cast(x.elementType());
  SmallVector<int64_t> bins = node.getInts("pooled_shape");
  float scale = node.getFloat("spatial_scale", 1);
  if (failed(checkRank(x, "X", 4)) || failed(checkRank(regions, "rois", 2)))
    return x;
  if (bins.size() != 2)
    return node.fail("expected a 'pooled_shape' of two sizes");
  auto getColumn = [&](int64_t i) {
    return along(regions.slice(1, i, 1), 0, 5);
  };
  auto getCorner = [&](int64_t i) {
    Tensor at = getColumn(i) * scale;
    return apply(UnaryKind::sign, at) * apply(UnaryKind::floor, abs(at) + 0.5);
  };
  Tensor images =
      checkRange(toPositions(flatten(getColumn(0))), Dim(0), x.dims()[0] - 1,
                 "a batch index names no image of the input");
  Tensor y = take(x, images, 0);
  for (int64_t axis : {3, 2}) {
    Tensor first = getCorner(4 - axis),
           width = maximum(getCorner(6 - axis) - first + 1, 1) /
                   static_cast<double>(bins[axis - 2]);
    Tensor bin = builder.iota(bins[axis - 2], axis, 5).cast(x.elementType()),
           place =
               builder.iota(x.dims()[axis], axis + 1, 5).cast(x.elementType()) -
               first;
    Tensor isInside = ~(place < apply(UnaryKind::floor, bin * width)) &
                      (place < apply(UnaryKind::ceil, (bin + 1) * width));
    y = where(isInside, insertAxis(y, axis), -kInfinity)
            .reduce(ReduceKind::max, axis + 1)
            .squeeze(axis + 1);
  }
  return where(equal(y, y.scalar(-kInfinity)), y.scalar(0), y);
}

/// TensorFlow's operator. A box has its corners as fractions of the image.
static Tensor importCropAndResize(Tensor x, Node &node) {
  Builder &builder = node.builder;
  Tensor boxes = node.input(1).widen();
  Dims size = node.readShape(3);
  bool isNearest = node.getChoice("mode", {"bilinear", "nearest"}) == "nearest";
  if (failed(checkRank(x, "X", 4)) || failed(checkRank(boxes, "rois", 2)) ||
      size.size() != 2)
    return node.fail("expected a 'crop_size' of two elements");
  builder.require(
      isEqual(boxes.dims()[1], 4) *
          isEqual(product(node.input(2).dims()), boxes.dims()[0]),
      "expected four coordinates and a batch index for each box, got " +
          toString(boxes.dims()) + " and " + toString(node.input(2).dims()));
  Tensor images = checkRange(node.input(2), Dim(0), x.dims()[0] - 1,
                             "a batch index is out of range");
  SmallVector<Value> coordinates{
      along(images.cast(builder.getI64Type()), 0, 4)};
  Tensor isInside;
  for (int64_t i : {0, 1}) {
    Tensor first = along(boxes.slice(1, i, 1), 0, 4),
           last = along(boxes.slice(1, 2 + i, 1), 0, 4),
           end = numberLike(boxes, x.dims()[2 + i] - 1),
           gaps = numberLike(boxes, size[i] - 1);
    Tensor steps = builder.iota(size[i], 2 + i, 4).cast(boxes.elementType());
    Tensor at =
        where(gaps > 0, first * end + steps * ((last - first) * end / gaps),
              (first + last) * 0.5 * end);
    // The last sample is the corner itself, whatever the steps add up to.
    at = where((gaps > 0) & equal(steps, gaps), last * end, at);
    Tensor fits = ~(at < 0) & ~(at > end);
    isInside = isInside ? isInside & fits : fits;
    coordinates.push_back(isNearest ? toPositions(at + 0.5) : at);
  }
  Tensor crops =
      builder.create<SampleOp>(Interpolation::linear, Boundary::clamp, x,
                               coordinates, Axes{0, 2, 3}, APFloat(0.0F));
  return where(isInside, crops, node.getFloat("extrapolation_value", 0));
}

void addSamplingOperators(Operators &operators) {
  operators[microsoft("CropAndResize")] = widened(importCropAndResize);
  operators["AffineGrid"] = widened(importAffineGrid);
  operators["GridSample"] = importGridSample;
  operators["MaxRoiPool"] = widened(importMaxRoiPool);
  operators["RoiAlign"] = widened(importRoiAlign);
}

} // namespace mlir::trt::importer
