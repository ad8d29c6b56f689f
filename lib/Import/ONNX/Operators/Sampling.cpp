//===- Sampling.cpp - Grids and regions -----------------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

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

void addSamplingOperators(Operators &operators) {
  operators["AffineGrid"] = widened(importAffineGrid);
  operators["GridSample"] = importGridSample;
  operators["RoiAlign"] = widened(importRoiAlign);
}

} // namespace mlir::trt::importer
