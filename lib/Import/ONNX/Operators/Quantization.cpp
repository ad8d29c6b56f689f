//===- Quantization.cpp - Scales and zero points --------------------------===//

#include "Quantization.h"
#include "Window.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/Refit.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Endian.h"

namespace mlir::trt::importer {

/// Fails if `scale` is a constant with an element that cannot be a scale.
static void checkScale(Tensor scale) {
  auto constant = scale.getDefiningOp<ConstantOp>();
  auto type = dyn_cast<FloatType>(scale.elementType());
  if (!constant || !type || type.getWidth() < 16)
    return;
  if (constant->hasAttr(kNameAttr))
    constant->setAttr(kFiniteAttr, UnitAttr::get(type.getContext()));
  // There may be millions, so this compares bits.
  const llvm::fltSemantics &format = type.getFloatSemantics();
  uint64_t infinity = APFloat::getInf(format).bitcastToAPInt().getZExtValue();
  uint64_t sign = uint64_t{1} << (type.getWidth() - 1);
  size_t size = type.getWidth() / 8;
  ArrayRef<char> bytes = getRawBytes(constant.getValue());
  for (size_t offset = 0; offset < bytes.size(); offset += size) {
    using namespace llvm::support::endian;
    const char *at = &bytes[offset];
    uint64_t bits = size == 2   ? read16le(at)
                    : size == 4 ? read32le(at)
                                : read64le(at);
    if ((bits & ~sign) < infinity)
      continue;
    SmallString<16> text;
    APFloat(format, APInt(type.getWidth(), bits)).toString(text, 6);
    scale.getBuilder().fail("expected a finite scale, got ", text, " at index ",
                            offset / size);
    return;
  }
}

Tensor getScale(Node &node, size_t index) {
  Tensor scale = node.input(index);
  checkScale(scale);
  return isa<Float8E8M0FNUType>(scale.elementType()) ? scale.widen() : scale;
}

/// `block` has a size for each axis of `x`, in which -1 is the whole axis.
static Tensor spreadBlocks(Tensor parameter, StringRef name, Tensor x,
                           ArrayRef<int64_t> block) {
  Builder &builder = x.getBuilder();
  if (!parameter || failed(checkRank(parameter, name, x.rank())) ||
      failed(checkBlock(x, block)))
    return parameter;
  Dims expected = x.dims();
  for (auto [count, size] : llvm::zip_equal(expected, block))
    count = size == -1 ? 1 : ceilDiv(count, size);
  builder.require(
      hasShape(parameter, expected),
      "expected a " + name + " of shape " + toString(expected) +
          " for blocks of " + toString(Dims(block.begin(), block.end())) +
          " in " + toString(x.dims()) + ", got " + toString(parameter.dims()));
  for (auto [axis, size] : llvm::enumerate(block))
    if (size != 1 && expected[axis] != 1 && !builder.hasFailed())
      parameter =
          repeatEach(parameter, axis, size).slice(axis, 0, x.dims()[axis]);
  return parameter;
}

Tensor spreadBlocks(Tensor parameter, StringRef name, Tensor x, int64_t axis,
                    int64_t size) {
  if (size <= 0)
    return x.getBuilder().fail("expected a positive block size, got ", size);
  SmallVector<int64_t> block(x.rank(), 1);
  block[axis] = size;
  return spreadBlocks(parameter, name, x, block);
}

/// TensorRT needs no `block_size`, since it divides the shapes.
static SmallVector<int64_t> inferBlock(Tensor parameter, Tensor x) {
  SmallVector<int64_t> block;
  for (auto [count, size] : llvm::zip_equal(parameter.dims(), x.dims())) {
    std::optional<int64_t> ratio =
        count != 0 && size % count == 0 ? (size / count).getConstant() : 1;
    block.push_back(count == 1 ? -1 : std::max<int64_t>(ratio.value_or(1), 1));
  }
  return block;
}

/// A scale or zero point of `x`, in a shape that broadcasts to it.
static Tensor spread(Node &node, Tensor parameter, StringRef name, Tensor x) {
  int64_t given = node.getInt("axis", 1), block = node.getInt("block_size", 0);
  if (!parameter)
    return parameter;
  if (node.has("block_shape"))
    return spreadBlocks(parameter, name, x, node.getInts("block_shape"));
  if (product(parameter.dims()) == 1)
    return parameter.reshape(Dims(x.rank(), 1));
  if (block == 0 && x.rank() > 1 && parameter.rank() == x.rank())
    return spreadBlocks(parameter, name, x, inferBlock(parameter, x));
  FailureOr<int64_t> axis = node.resolveAxis(given, x.rank());
  if (failed(axis))
    return parameter;
  if (block != 0)
    return spreadBlocks(parameter, name, x, *axis, block);
  if (failed(checkRank(parameter, name, 1)))
    return parameter;
  Dim size = x.dims()[*axis], count = parameter.dims().front();
  node.builder.require(isEqual(count, size),
                       "expected a " + name + " for each of the " + size.str() +
                           " elements along axis " + Twine(*axis) + ", got " +
                           count.str());
  return along(parameter, *axis, x.rank());
}

static Type getUInt8(Builder &builder) {
  return builder.getIntegerType(8, /*isSigned=*/false);
}

static Tensor importQuantizeLinear(Node &node, Type fallback) {
  Tensor x = node.input(0), scale = spread(node, getScale(node, 1), "scale", x),
         zero = spread(node, node.optionalInput(2), "zero point", x);
  Type type =
      node.getType("output_dtype", zero ? zero.elementType() : fallback);
  Type precision =
      node.getType("precision", scale.isFloat() ? scale.elementType()
                                                : node.builder.getF64Type());
  x = x.cast(precision);
  scale = scale.cast(precision);
  if (node.getInt("saturate", 1) || !isa<FloatType>(type))
    return node.builder.create<QuantizeOp>(x, scale, zero, type);
  return (zero ? x / scale + zero.cast(precision) : x / scale).cast(type);
}

static Tensor importDequantizeLinear(Node &node) {
  Tensor x = node.input(0), scale = getScale(node, 1);
  Type type = node.getType("output_dtype", scale.elementType());
  if (type != scale.elementType())
    scale = scale.widen();
  scale = spread(node, scale, "scale", x);
  Tensor zero = spread(node, node.optionalInput(2), "zero point", x);
  return node.builder.create<DequantizeOp>(x, scale, zero).cast(type);
}

static Results importDynamicQuantizeLinear(Node &node) {
  Tensor x = node.input(0);
  // One reduction finds both extremes.
  Tensor signs = node.builder.iota(2, 0, x.rank() + 1) * -2 + 1;
  Tensor both = x * signs.cast(x.elementType());
  both = both.reduce(ReduceKind::max, getAxes(1, x.rank() + 1));
  Tensor below = maximum(both.slice(0, 1, 1).squeeze(0), 0),
         range = maximum(both.slice(0, 0, 1).squeeze(0), 0) + below;
  Tensor scale = where(range > 0, range / 255, 1);
  Type type = getUInt8(node.builder);
  Tensor zero = node.builder.create<QuantizeOp>(below, scale, Value(), type);
  return {node.builder.create<QuantizeOp>(x, scale, zero, type),
          scale.reshape({}), zero.reshape({})};
}

Tensor orient(Tensor parameter, int64_t axis) {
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

static Tensor convolveCentered(Node &node, Indices x, Indices filter) {
  Type i32 = node.builder.getI32Type();
  Tensor image =
      center(node, x.first, x.second, 1 - node.input(x.first).rank(), i32);
  return convolve(
      node, image,
      center(node, filter.first, filter.second, -image.rank(), i32));
}

/// Quantizes sums of products of inputs 0 and 3 by inputs 6 and 7.
static Tensor requantize(Node &node, Tensor sums, int64_t leftAxis,
                         int64_t rightAxis) {
  auto read = [&](size_t index, int64_t axis) {
    return orient(getScale(node, index), axis).widen();
  };
  Tensor scale = read(1, leftAxis);
  scale = scale * read(4, rightAxis);
  scale = scale / read(6, leftAxis);
  Tensor y = sums.cast(scale.elementType()) * scale;
  Tensor zero = orient(node.input(7), leftAxis).withRank(y.rank());
  return node.builder.create<QuantizeOp>(y, y.scalar(1), zero,
                                         zero.elementType());
}

/// Blocks of `size` elements along `axis`, unless the node has other ones.
static SmallVector<int64_t> getBlock(Node &node, int64_t axis, int64_t size) {
  int64_t rank = node.input(0).rank();
  SmallVector<int64_t> block(std::max<int64_t>(rank, 1), 1);
  block[node.resolveAxis(node.getInt("axis", axis), rank).value_or(0)] =
      node.getInt("block_size", size);
  return block;
}

/// The scales are E8M0, which a file holds as bytes.
static Tensor importMXDequantize(Node &node) {
  Builder &builder = node.builder;
  Tensor x = node.input(0), scale = node.input(1);
  if (!scale.isFloat())
    scale =
        builder.create<BitcastOp>(scale, builder.getType<Float8E8M0FNUType>());
  scale = spreadBlocks(scale.widen(), "scale", x, getBlock(node, -1, 32));
  return builder.create<DequantizeOp>(x, scale, Value())
      .cast(node.getType("output_dtype", builder.getF32Type()));
}

/// NVIDIA's Model Optimizer writes these where the opset lacks a format.
static void addModelOptimizerOperators(Operators &operators) {
  auto getFP8 = [](Node &node) {
    return node.builder.getType<Float8E4M3FNType>();
  };
  operators["trt.TRT_BlockQuantize"] = operators["trt.TRT_FP8QuantizeLinear"] =
      [=](Node &node) { return importQuantizeLinear(node, getFP8(node)); };
  operators["trt.TRT_INT4QuantizeLinear"] = [](Node &node) {
    return importQuantizeLinear(node, node.builder.getIntegerType(4));
  };
  for (const char *name :
       {"trt.TRT_BlockDequantize", "trt.TRT_FP8DequantizeLinear",
        "trt.TRT_INT4DequantizeLinear"})
    operators[name] = importDequantizeLinear;
  operators["trt.TRT_DynamicQuantize"] = [=](Node &node) {
    return quantizeInBlocks(
        node.input(0), node.getInts("block_shape"),
        node.getType("output_type", getFP8(node)),
        node.getType("scale_type", node.builder.getF32Type()),
        node.hasInput(1) ? getScale(node, 1) : Tensor());
  };
  operators["trt.TRT_FP4DynamicQuantize"] = [=](Node &node) {
    Tensor x = node.input(0), outer = getScale(node, 1);
    SmallVector<int64_t> block = getBlock(node, 1, 16);
    return quantizeInBlocks(x, block, node.builder.getType<Float4E2M1FNType>(),
                            node.getType("scale_type", getFP8(node)), outer);
  };
  operators["trt.TRT_MXFP8DynamicQuantize"] = [=](Node &node) {
    SmallVector<int64_t> block = getBlock(node, -1, 32);
    return quantizeInBlocks(node.input(0), block,
                            node.getType("output_dtype", getFP8(node)),
                            node.builder.getType<Float8E8M0FNUType>(), {});
  };
  operators["trt.TRT_MXFP8DequantizeLinear"] = importMXDequantize;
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
  operators[microsoft("MatMulInteger16")] = [](Node &node) {
    Tensor a = node.input(0), b = node.input(1);
    Type wide = a.elementType().isUnsignedInteger() &&
                        b.elementType().isUnsignedInteger()
                    ? node.builder.getIntegerType(32, /*isSigned=*/false)
                    : node.builder.getI32Type();
    return matmul(a.cast(wide), b.cast(wide));
  };
  operators["QLinearConv"] = [](Node &node) {
    Tensor sums = addBias(node, convolveCentered(node, {0, 2}, {3, 5}), 8);
    return requantize(node, sums, 1 - sums.rank(), 1 - sums.rank());
  };
  operators["QLinearMatMul"] = [](Node &node) {
    return requantize(node, multiplyCentered(node, {0, 2}, {3, 5}), -2, -1);
  };
  operators["QuantizeLinear"] = [](Node &node) {
    return importQuantizeLinear(node, getUInt8(node.builder));
  };

  addModelOptimizerOperators(operators);
}

} // namespace mlir::trt::importer
