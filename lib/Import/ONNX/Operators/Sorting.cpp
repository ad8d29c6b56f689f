//===- Sorting.cpp - Scans, sorts and selections --------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

/// The part of `found` along `axis` that `count` says is in use.
static Tensor trim(Tensor found, int64_t axis, Tensor count) {
  Builder &builder = found.getBuilder();
  if (builder.hasFailed())
    return found;
  return found.slice(axis, 0, builder.readCount(count, found.dims()[axis]));
}

/// The axis that the attribute names. Without one, `x` becomes a list.
static FailureOr<int64_t> getAxisOrFlatten(Node &node, Tensor &x) {
  if (node.has("axis"))
    return node.resolveAxis(node.getInt("axis"), x.rank());
  x = flatten(x);
  return 0;
}

static Operator cumulative(ReduceKind kind) {
  return [kind](Node &node) -> Tensor {
    Tensor x = node.input(0);
    bool exclusive = node.getInt("exclusive", 0),
         reverse = node.getInt("reverse", 0);
    auto accumulate = [&](int64_t axis) {
      return node.builder.create<CumulativeOp>(kind, x, axis, exclusive,
                                               reverse);
    };
    Dims axes = node.resolveAnyAxes(node.readScalar(1), x.rank()),
         shape = x.dims();
    if (axes.empty())
      return {};
    if (axes[0].isConstant())
      return accumulate(axes[0].getConstantTerm());
    x = x.reshape(splitAround(shape, axes[0]));
    return accumulate(1).reshape(shape);
  };
}

static Results importTopK(Node &node) {
  Tensor x = node.input(0);
  Dim k = node.opset < 10 ? node.getInt("k") : node.readScalar(1);
  node.ignore({"sorted"});
  FailureOr<int64_t> axis = node.resolveAxis(node.getInt("axis", -1), x.rank());
  if (failed(axis))
    return {};
  // Bounds on the result's size then bound the memory and the sort's rounds.
  if (Dim size = x.dims()[*axis]; !k.isConstant()) {
    node.builder.require(isLessEqual(0, k) * isLessEqual(k, size),
                         "expected k from 0 to " + size.str());
    k = min(max(k, 0), size);
  }
  SmallVector<Tensor> best = node.builder.createAll<TopKOp>(
      2, x, k, *axis, !node.getInt("largest", 1));
  return {best[0], best[1]};
}

static Tensor findNonZero(Tensor x) {
  if (std::optional<Dims> known = x.getBuilder().getConstantElements(x);
      known && x.rank() > 0) {
    Dims indices;
    for (int64_t axis : llvm::seq(x.rank()))
      for (auto [position, element] : llvm::enumerate(*known))
        if (element != 0)
          indices.push_back(
              delinearize(static_cast<int64_t>(position), x.dims())[axis]);
    return x.getBuilder().integers(indices,
                                   {x.rank(), std::ssize(indices) / x.rank()});
  }
  SmallVector<Tensor> found = x.getBuilder().createAll<NonZeroOp>(2, x);
  return trim(found[0], 1, found[1]);
}

static Tensor importCompress(Node &node) {
  Tensor x = node.input(0), condition = flatten(node.input(1));
  FailureOr<int64_t> axis = getAxisOrFlatten(node, x);
  if (failed(axis) || node.builder.hasFailed())
    return {};
  condition = condition.slice(0, 0, min(condition.dims()[0], x.dims()[*axis]));
  return take(x, flatten(findNonZero(condition)), *axis);
}

static Results importUnique(Node &node) {
  Tensor x = node.input(0);
  FailureOr<int64_t> axis = getAxisOrFlatten(node, x);
  if (failed(axis))
    return {};
  SmallVector<Tensor> found =
      node.builder.createAll<UniqueOp>(4, x, *axis, node.getInt("sorted", 1));
  Tensor indices = trim(found[0], 0, found[3]);
  return {take(x, indices, *axis), indices, found[1],
          found[2].slice(0, 0, product(indices.dims()))};
}

static Tensor importNonMaxSuppression(Node &node) {
  Tensor boxes = node.input(0), scores = node.input(1).transpose({0, 2, 1});
  if (boxes.rank() != 3)
    return node.fail("expected boxes of rank 3, got ", toString(boxes.dims()));
  Dim maxPerClass = node.optionalInput(2) ? node.readScalar(2) : 0;
  Tensor iouThreshold = node.optionalInput(3);
  SmallVector<Tensor> found = node.builder.createAll<NMSOp>(
      2,
      node.getInt("center_point_box", 0) ? BoxFormat::center_size
                                         : BoxFormat::corners,
      boxes, scores, iouThreshold ? iouThreshold : boxes.scalar(0),
      node.optionalInput(4), maxPerClass, /*box_limit=*/IntegerAttr());
  return trim(found[0], 0, found[1]);
}

void addSortingOperators(Operators &operators) {
  operators["Compress"] = importCompress;
  operators["CumProd"] = cumulative(ReduceKind::prod);
  operators["CumSum"] = cumulative(ReduceKind::sum);
  operators["NonMaxSuppression"] = importNonMaxSuppression;
  operators["NonZero"] = [](Node &node) { return findNonZero(node.input(0)); };
  operators["TopK"] = importTopK;
  operators["Unique"] = importUnique;
}

} // namespace mlir::trt::importer
