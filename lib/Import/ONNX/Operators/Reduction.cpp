//===- Reduction.cpp - Reductions and softmax -----------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

/// Combines the elements along ascending axes, which stay with size 1.
using Reducer = std::function<Tensor(Tensor, ArrayRef<int64_t>)>;

static Tensor sum(Tensor x, ArrayRef<int64_t> axes) {
  return x.reduce(ReduceKind::sum, axes);
}

static Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  Tensor peak = x.reduce(ReduceKind::max, axes);
  peak = where(~apply(UnaryKind::is_inf, peak), peak, 0);
  return log(sum(exp(x - peak), axes)) + peak;
}

static Reducer plain(ReduceKind kind) {
  return [kind](Tensor x, ArrayRef<int64_t> axes) {
    if (!x.elementType().isInteger(1))
      return x.reduce(kind, axes);
    // Unsigned, so that the maximum of no elements is false.
    Type byte = x.getBuilder().getIntegerType(8, /*isSigned=*/false);
    return x.cast(byte).reduce(kind, axes).cast(x.elementType());
  };
}

/// Runs `reducer` on floats of at least 32 bits.
static Reducer inFloats(const Reducer &reducer) {
  return [reducer](Tensor x, ArrayRef<int64_t> axes) {
    Tensor wide = x.isFloat() ? x.widen() : x.cast(x.getBuilder().getF64Type());
    return reducer(wide, axes).cast(x.elementType());
  };
}

/// Splits each axis into one that is kept and one that is reduced. The run
/// decides which of them has size 1.
static Tensor reduceAnyAxes(Node &node, const Reducer &reducer,
                            ArrayRef<Dim> axes) {
  node.ignore({"noop_with_empty_axes"});
  Tensor x = node.input(0);
  Dims sizes = x.dims(), kept, split;
  Axes reduced;
  for (int64_t axis : llvm::seq(x.rank())) {
    Dim isReduced = isListed(axes, axis);
    kept.push_back(select(isReduced, 1, sizes[axis]));
    split.append({kept.back(), select(isReduced, sizes[axis], 1)});
    reduced.push_back(2 * axis + 1);
  }
  return reducer(x.reshape(split), reduced)
      .reshape(node.getInt("keepdims", 1) ? kept : dropAxes(sizes, axes));
}

/// An operator whose axes are an input from opset `since` on.
static Operator reduction(const Reducer &reducer, int64_t since = 18) {
  return [=](Node &node) {
    Tensor x = node.input(0);
    Dims given = node.getList("axes", since, 1).value_or(Dims());
    if (!llvm::all_of(given, std::mem_fn(&Dim::isConstant)))
      return reduceAnyAxes(node, reducer, node.resolveAnyAxes(given, x.rank()));
    Axes axes = node.resolveAxes(given, x.rank());
    if (!node.getInt("noop_with_empty_axes", 0) && axes.empty())
      axes = getAxes(0, x.rank());
    llvm::sort(axes);
    Tensor result = reducer(x, axes);
    return node.getInt("keepdims", 1) ? result : result.squeeze(axes);
  };
}

/// The position of the first or last extreme along `axis`. NaN counts as one.
static Tensor findExtreme(Tensor x, ReduceKind kind, int64_t axis, bool last) {
  Builder &builder = x.getBuilder();
  if (builder.hasFailed())
    return x;
  Dim size = x.dims()[axis];
  Tensor isExtreme = equal(x, x.reduce(kind, axis));
  if (x.isFloat())
    isExtreme = isExtreme | apply(UnaryKind::is_nan, x);
  Tensor positions = builder.iota(size, axis, x.rank());
  return where(isExtreme, positions, builder.integers(last ? -1 : size, Dims()))
      .reduce(last ? ReduceKind::max : ReduceKind::min, axis);
}

static Operator argExtreme(ReduceKind kind) {
  return [kind](Node &node) -> Tensor {
    Tensor x = node.input(0);
    FailureOr<int64_t> axis =
        node.resolveAxis(node.getInt("axis", 0), x.rank());
    if (failed(axis))
      return {};
    Tensor result =
        findExtreme(x, kind, *axis, node.getInt("select_last_index", 0));
    return node.getInt("keepdims", 1) ? result : result.squeeze(*axis);
  };
}

/// Softmax and its kin, which before opset 13 join all axes from `axis` on.
static Operator alongRows(Tensor (*function)(Tensor, int64_t axis)) {
  return [function](Node &node) -> Tensor {
    Tensor x = node.input(0);
    FailureOr<int64_t> axis = node.resolveAxis(
        node.getInt("axis", node.opset < 13 ? 1 : -1), x.rank());
    if (failed(axis))
      return {};
    if (node.opset >= 13)
      return function(x, *axis);
    Dims sizes = x.dims(), rows(ArrayRef(sizes).take_front(*axis));
    rows.push_back(product(ArrayRef(sizes).drop_front(*axis)));
    return function(x.reshape(rows), *axis).reshape(sizes);
  };
}

static Tensor softmax(Tensor x, int64_t axis) {
  return x.getBuilder().create<SoftmaxOp>(x, axis);
}

static Tensor hardmax(Tensor x, int64_t axis) {
  if (x.getBuilder().hasFailed())
    return x;
  Tensor positions = x.getBuilder().iota(x.dims()[axis], axis, x.rank());
  return equal(positions, findExtreme(x, ReduceKind::max, axis, /*last=*/false))
      .cast(x.elementType());
}

static Operator globalPool(ReduceKind kind) {
  return [kind](Node &node) {
    Tensor x = node.input(0);
    return x.reduce(kind, getAxes(2, x.rank()));
  };
}

void addReductionOperators(Operators &operators) {
  using Along = ArrayRef<int64_t>;
  operators["ReduceSum"] = reduction(sum, /*since=*/13);
  operators["ReduceProd"] = reduction(plain(ReduceKind::prod));
  operators["ReduceMin"] = reduction(plain(ReduceKind::min));
  operators["ReduceMax"] = reduction(plain(ReduceKind::max));
  operators["ReduceMean"] = reduction(plain(ReduceKind::mean));
  operators["ReduceL1"] =
      reduction([](Tensor x, Along axes) { return sum(abs(x), axes); });
  operators["ReduceSumSquare"] = reduction([](Tensor x, Along axes) {
    Tensor wide = x.widen();
    return sum(wide * wide, axes).cast(x.elementType());
  });
  operators["ReduceL2"] = reduction(
      inFloats([](Tensor x, Along axes) { return sqrt(sum(x * x, axes)); }));
  operators["ReduceLogSum"] = reduction(
      inFloats([](Tensor x, Along axes) { return log(sum(x, axes)); }));
  operators["ReduceLogSumExp"] = reduction(inFloats(logSumExp));
  operators["ArgMax"] = argExtreme(ReduceKind::max);
  operators["ArgMin"] = argExtreme(ReduceKind::min);
  operators["Softmax"] = alongRows(softmax);
  operators["LogSoftmax"] = alongRows(logSoftmax);
  operators["Hardmax"] = alongRows(hardmax);
  operators["GlobalAveragePool"] = globalPool(ReduceKind::mean);
  operators["GlobalMaxPool"] = globalPool(ReduceKind::max);
  operators["GlobalLpPool"] = widened([](Tensor x, Node &node) {
    double p = getNormOrder(node);
    return pow(sum(pow(abs(x), p), getAxes(2, x.rank())), 1 / p);
  });
}

} // namespace mlir::trt::importer
