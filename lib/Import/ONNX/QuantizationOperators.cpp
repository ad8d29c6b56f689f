//===- QuantizationOperators.cpp - Scales and zero points -----------------===//

#include "Formulas.h"

namespace mlir::trt::importer {

/// A scale or zero point of `x`, in a shape that broadcasts to it.
static Tensor spread(Node &node, Tensor parameter, Tensor x) {
  int64_t given = node.getInt("axis", 1), block = node.getInt("block_size", 0);
  if (!parameter)
    return parameter;
  if (product(parameter.dims()) == 1)
    return parameter.reshape(Dims(x.rank(), 1));
  FailureOr<int64_t> axis = node.resolveAxis(given, x.rank());
  if (failed(axis) ||
      failed(checkRank(parameter, "scale", block == 0 ? 1 : x.rank())))
    return parameter;
  if (block == 0)
    return along(parameter, *axis, x.rank());
  Dim size = x.dims()[*axis], blocks = parameter.dims()[*axis];
  node.builder.require(block > 0 ? isEqual(blocks, ceilDiv(size, block)) : 0,
                       "expected blocks of " + Twine(block) + " that cover " +
                           size.str() + " elements, got " + blocks.str());
  return repeatEach(parameter, *axis, block).slice(*axis, 0, size);
}

static Type getUInt8(Builder &builder) {
  return builder.getIntegerType(8, /*isSigned=*/false);
}

static Tensor importQuantizeLinear(Node &node) {
  Tensor x = node.input(0), scale = spread(node, node.input(1), x),
         zero = spread(node, node.optionalInput(2), x);
  Type type = getTypeAttribute(
      node, "output_dtype", zero ? zero.elementType() : getUInt8(node.builder));
  Type precision = getTypeAttribute(
      node, "precision",
      scale.isFloat() ? scale.elementType() : node.builder.getF64Type());
  x = x.cast(precision);
  scale = scale.cast(precision);
  if (node.getInt("saturate", 1) || !isa<FloatType>(type))
    return node.builder.create<QuantizeOp>(x, scale, zero, type);
  return (zero ? x / scale + zero.cast(precision) : x / scale).cast(type);
}

static Tensor importDequantizeLinear(Node &node) {
  Tensor x = node.input(0), scale = node.input(1);
  Type type = getTypeAttribute(node, "output_dtype", scale.elementType());
  if (type != scale.elementType())
    scale = scale.widen();
  scale = spread(node, scale, x);
  return node.builder
      .create<DequantizeOp>(x, scale, spread(node, node.optionalInput(2), x))
      .cast(type);
}

static Results importDynamicQuantizeLinear(Node &node) {
  Tensor x = node.input(0);
  Axes all = getAxes(0, x.rank());
  Tensor least = minimum(x.reduce(ReduceKind::min, all), 0);
  Tensor range = maximum(x.reduce(ReduceKind::max, all), 0) - least;
  Tensor scale = where(range > 0, range / 255, 1);
  Type type = getUInt8(node.builder);
  Tensor zero = node.builder.create<QuantizeOp>(-least, scale, Value(), type);
  return {node.builder.create<QuantizeOp>(x, scale, zero, type),
          scale.reshape({}), zero.reshape({})};
}

/// Puts a parameter with a value for each row, column or filter along `axis`,
/// which counts from the back of `rank` axes.
static Tensor orient(Tensor parameter, int64_t axis) {
  if (product(parameter.dims()) == 1)
    return parameter.reshape({});
  return parameter.rank() == 1 ? along(parameter, 0, -axis) : parameter;
}

/// Input `index` less its zero point, in a type that holds sums of products.
static Tensor center(Node &node, size_t index, size_t zeroIndex, int64_t axis,
                     Type wide) {
  Tensor x = node.input(index), zero = node.optionalInput(zeroIndex);
  if (x.isFloat())
    wide = node.builder.getF64Type();
  return zero ? x.cast(wide) - orient(zero, axis).cast(wide) : x.cast(wide);
}

/// Each takes the indices of an input and of its zero point.
using Indices = std::pair<size_t, size_t>;

static Tensor multiplyCentered(Node &node, Indices a, Indices b) {
  Type i32 = node.builder.getI32Type();
  Tensor left = center(node, a.first, a.second, -2, i32);
  return matmul(left, center(node, b.first, b.second, -1, i32));
}

/// Convolution takes floats, and f64 holds every sum of 32 bits exactly.
static Tensor convolveCentered(Node &node, Indices x, Indices filter) {
  Type f64 = node.builder.getF64Type();
  Tensor image =
      center(node, x.first, x.second, 1 - node.input(x.first).rank(), f64);
  return convolve(node, image,
                  center(node, filter.first, filter.second, -image.rank(), f64))
      .cast(node.builder.getI32Type());
}

/// Quantizes sums of products of inputs 0 and 3 by inputs 6 and 7.
static Tensor requantize(Node &node, Tensor sums, int64_t leftAxis,
                         int64_t rightAxis) {
  auto getScale = [&](size_t index, int64_t axis) {
    return orient(node.input(index), axis).widen();
  };
  Tensor scale = getScale(1, leftAxis);
  scale = scale * getScale(4, rightAxis);
  scale = scale / getScale(6, leftAxis);
  Tensor y = sums.cast(scale.elementType()) * scale;
  Tensor zero = orient(node.input(7), leftAxis).withRank(y.rank());
  return node.builder.create<QuantizeOp>(y, y.scalar(1), zero,
                                         zero.elementType());
}

void addQuantizationOperators(Operators &operators) {
  operators["ConvInteger"] = [](Node &node) {
    return convolveCentered(node, {0, 2}, {1, 3});
  };
  operators["DequantizeLinear"] = importDequantizeLinear;
  operators["DynamicQuantizeLinear"] = importDynamicQuantizeLinear;
  operators["MatMulInteger"] = [](Node &node) {
    return multiplyCentered(node, {0, 2}, {1, 3});
  };
  operators["QLinearConv"] = [](Node &node) {
    Tensor sums = addBias(node, convolveCentered(node, {0, 2}, {3, 5}), 8);
    return requantize(node, sums, 1 - sums.rank(), 1 - sums.rank());
  };
  operators["QLinearMatMul"] = [](Node &node) {
    return requantize(node, multiplyCentered(node, {0, 2}, {3, 5}), -2, -1);
  };
  operators["QuantizeLinear"] = importQuantizeLinear;
}

} // namespace mlir::trt::importer
