//===- Shape.cpp - Constants, shapes and what they generate ---------------===//

#include "Operators.h"
#include "trt/Dialect/TRT/Constants.h"

#include <cmath>

namespace mlir::trt::importer {

static Tensor makeVector(Builder &builder, ArrayRef<Dim> values) {
  return builder.integers(values, Dim(values.size()));
}

static Tensor importConstant(Node &node) {
  Builder &builder = node.builder;
  if (node.has("value_int"))
    return builder.integers(Dim(node.getInt("value_int")), Dims());
  if (node.has("value_ints"))
    return makeVector(builder,
                      llvm::to_vector_of<Dim>(node.getInts("value_ints")));
  if (node.has("value_float"))
    return builder.constant(DenseElementsAttr::get(
        getTensorType({}, builder.getF32Type()), node.getFloat("value_float")));
  if (node.has("value_floats"))
    return node.getFloatTensor("value_floats");
  if (node.has("sparse_value"))
    return node.getSparseTensor("sparse_value");
  return node.getTensor("value");
}

static Tensor importShape(Node &node) {
  Dims dims = node.input(0).dims();
  int64_t rank = dims.size();
  auto getBound = [&](StringRef name, int64_t fallback) {
    int64_t bound = node.getInt(name, fallback);
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  int64_t start = getBound("start", 0), end = getBound("end", rank);
  return makeVector(node.builder, ArrayRef(dims).take_front(end).drop_front(
                                      std::min(start, end)));
}

static Tensor importConstantOfShape(Node &node) {
  Builder &builder = node.builder;
  Tensor value =
      node.has("value")
          ? node.getTensor("value")
          : builder.integers(Dim(0), Dims()).cast(builder.getF32Type());
  return value.reshape({}).broadcast(builder.readElements(node.input(0)));
}

static Dim countIntegerSteps(Node &node) {
  Dim start = node.readScalar(0), limit = node.readScalar(1);
  Dim span = limit - start, delta = node.readScalar(2);
  // A plan checks its arithmetic for overflow, but constants wrap around.
  if (span.isConstant() && isLess(span, 0) != isLess(limit, start))
    node.fail("expected a 'limit' within 2^63 of the 'start'");
  node.builder.require(1 - isEqual(delta, 0),
                       "expected a 'delta' other than 0");
  return select(isLess(delta, 0), ceilDiv(-span, -delta), ceilDiv(span, delta));
}

static Dim countFloatSteps(Node &node, Tensor start, Tensor limit,
                           Tensor delta) {
  Type f64 = node.builder.getF64Type();
  Tensor steps = (limit - start).cast(f64) / delta.cast(f64);
  std::optional<double> known = getSplatValue(steps);
  if (!known) {
    Dims count = node.builder.readElements(
        apply(UnaryKind::ceil, steps).cast(node.builder.getI64Type()));
    return count.empty() ? 0 : count.front();
  }
  if (std::abs(*known) < 0x1p60)
    return static_cast<int64_t>(std::ceil(*known));
  node.fail("expected a finite number of steps, got ", *known);
  return 0;
}

static Tensor importRange(Node &node) {
  node.ignore({"stash_type"});
  auto getScalar = [&](size_t index) {
    return node.input(index).reshape({}).widen();
  };
  Tensor start = getScalar(0), limit = getScalar(1), delta = getScalar(2);
  Dim count = start.isFloat() ? countFloatSteps(node, start, limit, delta)
                              : countIntegerSteps(node);
  Tensor steps =
      node.builder.iota(max(count, 0), 0, 1).cast(start.elementType());
  return (steps * delta + start).cast(node.input(0).elementType());
}

/// How far above the main diagonal each element of a matrix is.
static Tensor getDiagonals(Node &node, Tensor matrices) {
  Dims dims = matrices.dims();
  if (dims.size() < 2)
    return node.fail("expected a rank of at least 2, got ", dims.size());
  Tensor rows = node.builder.iota(dims[dims.size() - 2], 0, 2);
  return node.builder.iota(dims.back(), 1, 2) - rows;
}

static Tensor importEyeLike(Node &node) {
  Tensor x = node.input(0);
  Type type = node.getType("dtype", x.elementType());
  Tensor k = makeVector(node.builder, Dim(node.getInt("k", 0)));
  return equal(getDiagonals(node, x), k).cast(type);
}

static Tensor importTrilu(Node &node) {
  Tensor x = node.input(0), k = node.optionalInput(1);
  auto keeps = node.getInt("upper", 1) ? ElementwiseKind::greater_equal
                                       : ElementwiseKind::less_equal;
  return where(
      apply(keeps, getDiagonals(node, x), k ? Operand(k.reshape({})) : 0), x,
      0);
}

static Tensor importOneHot(Node &node) {
  Builder &builder = node.builder;
  Tensor indices = node.input(0).cast(builder.getI64Type()),
         values = node.input(2);
  Tensor depth = node.input(1).reshape({}).cast(builder.getI64Type());
  Dims dims = indices.dims(), count = builder.readElements(depth);
  FailureOr<int64_t> axis =
      node.resolveAxis(node.getInt("axis", -1), dims.size() + 1);
  if (builder.hasFailed())
    return {};
  if (node.opset >= 11)
    indices = where(indices < 0, indices + depth, indices);
  dims.insert(dims.begin() + *axis, 1);
  Tensor classes = builder.iota(count.front(), *axis, dims.size());
  Tensor isHot = equal(indices.reshape(dims), classes);
  Tensor off = values.slice(0, 0, 1);
  return where(isHot, values.slice(0, 1, 1), off);
}

void addShapeOperators(Operators &operators) {
  operators[microsoft("Range")] = [](Node &node) {
    Tensor start = node.input(0);
    return call("Range", {start, node.input(1),
                          node.hasInput(2) ? node.input(2) : start.scalar(1)});
  };
  operators["Constant"] = importConstant;
  operators["ConstantOfShape"] = importConstantOfShape;
  operators["EyeLike"] = importEyeLike;
  operators["OneHot"] = importOneHot;
  operators["Range"] = importRange;
  operators["Shape"] = importShape;
  operators["Size"] = [](Node &node) {
    return node.builder.integers(product(node.input(0).dims()), Dims());
  };
  operators["Trilu"] = importTrilu;
}

} // namespace mlir::trt::importer
