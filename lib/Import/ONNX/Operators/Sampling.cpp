//===- Sampling.cpp - Grids and regions -----------------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

static Tensor sample(Tensor x, Boundary boundary, ArrayRef<Value> coordinates,
                     ArrayRef<int64_t> axes, bool isCubic = false) {
  return x.getBuilder().create<SampleOp>(
      isCubic ? Interpolation::cubic : Interpolation::linear, boundary, x,
      coordinates, axes, APFloat(-0.75F));
}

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
      at = where(abs(at) < std::numeric_limits<double>::infinity(), at, lost);
    else if (padding == "border" && !isCubic)
      at = where(apply(UnaryKind::is_nan, at), at.scalar(lost), at);
    coordinates.push_back(
        mode == "nearest" ? toPositions(apply(UnaryKind::round, at)) : at);
  }
  Boundary mirrored = alignsCorners ? Boundary::reflect : Boundary::symmetric;
  return sample(x,
                padding == "zeros"    ? Boundary::zero
                : padding == "border" ? Boundary::clamp
                                      : mirrored,
                coordinates, getAxes(2, rank), isCubic);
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

namespace {
/// The points that ROI align samples along one axis of the image. Each tensor
/// broadcasts to `[region, channel, row, point, column, point]`.
struct RegionAxis {
  Tensor at;
  /// The number of points in a bin, and whether this is one of them.
  Tensor count, isUsed;
  /// A point more than an element away from the image counts as 0.
  Tensor isNear;
};
} // namespace

static RegionAxis placePoints(Node &node, Tensor regions, bool isRows,
                              const Dim &size) {
  Builder &builder = node.builder;
  bool isCentered =
      node.opset >= 16 &&
      node.getChoice("coordinate_transformation_mode",
                     {"half_pixel", "output_half_pixel"}) == "half_pixel";
  auto getEdge = [&](int64_t column) {
    return along(regions.slice(1, column + isRows, 1), 0, 6) *
               node.getFloat("spatial_scale", 1) -
           (isCentered ? 0.5 : 0);
  };
  Tensor start = getEdge(0), length = getEdge(2) - start;
  Dim bins = node.getInt(isRows ? "output_height" : "output_width", 1);
  Tensor binSize =
      (isCentered ? length : maximum(length, 1)) / numberLike(start, bins);

  Dim most = node.getInt("sampling_ratio", 0);
  Tensor count = numberLike(start, most).withRank(6);
  if (isLess(0, most) == 0) {
    count = maximum(apply(UnaryKind::ceil, binSize), 0);
    most = max(product(builder.readElements(
                   toPositions(count.reduce(ReduceKind::max, 0)))),
               1);
  }
  int64_t axis = isRows ? 2 : 4;
  Tensor bin = builder.iota(bins, axis, 6).cast(start.elementType());
  Tensor point = builder.iota(most, axis + 1, 6).cast(start.elementType());
  Tensor at =
      start + bin * binSize + (point + 0.5) * binSize / maximum(count, 1);
  return {minimum(maximum(at, 0), numberLike(at, size - 1)), count,
          point < count, ~((at < -1) | (at > numberLike(at, size)))};
}

static Tensor importRoiAlign(Tensor x, Node &node) {
  Tensor regions = node.input(1).cast(x.elementType());
  bool isMax = node.getChoice("mode", {"avg", "max"}) == "max";
  if (failed(checkRank(x, "X", 4)) || failed(checkRank(regions, "rois", 2)))
    return x;
  Dims sizes = x.dims();
  Tensor batch = along(checkRange(node.input(2), Dim(0), sizes[0] - 1,
                                  "a batch index names no image of the input"),
                       0, 6);
  RegionAxis rows = placePoints(node, regions, /*isRows=*/true, sizes[2]),
             columns = placePoints(node, regions, /*isRows=*/false, sizes[3]);
  x = x.reshape({sizes[0], sizes[1], sizes[2], 1, sizes[3], 1});
  auto read = [&](Tensor row, Tensor column) {
    return sample(x, Boundary::clamp, {batch, row, column}, {0, 2, 4});
  };
  Tensor isUsed = rows.isUsed & columns.isUsed,
         isNear = rows.isNear & columns.isNear;
  Tensor count = rows.count * columns.count;
  if (!isMax)
    return (where(isUsed & isNear, read(rows.at, columns.at), 0)
                .reduce(ReduceKind::sum, {3, 5}) /
            maximum(count, 1))
        .squeeze({3, 5});

  // ONNX takes the greatest of the four weighted neighbours, not of their sums.
  auto getNeighbour = [](Tensor at, int step) {
    Tensor whole = apply(UnaryKind::floor, at) + step;
    return std::pair(toPositions(whole), -abs(at - whole) + 1);
  };
  Tensor lowest = x.scalar(-std::numeric_limits<double>::infinity()),
         greatest = lowest;
  for (int corner : llvm::seq(4)) {
    auto [row, rowWeight] = getNeighbour(rows.at, corner / 2);
    auto [column, columnWeight] = getNeighbour(columns.at, corner % 2);
    greatest =
        maximum(greatest, read(row, column) * (rowWeight * columnWeight));
  }
  greatest = where(isUsed, where(isNear, greatest, 0), lowest)
                 .reduce(ReduceKind::max, {3, 5});
  return where(count > 0, greatest, 0).squeeze({3, 5});
}

void addSamplingOperators(Operators &operators) {
  operators["AffineGrid"] = widened(importAffineGrid);
  operators["GridSample"] = importGridSample;
  operators["RoiAlign"] = widened(importRoiAlign);
}

} // namespace mlir::trt::importer
