//===- MicrosoftQuantized.cpp - What ONNX Runtime's quantizer writes ------===//
//
// These operators are in the domain com.microsoft. Each is imported as the
// standard operators that it fuses, so that it reaches the same kernels.
//
//===----------------------------------------------------------------------===//

#include "Quantization.h"

namespace mlir::trt::importer {

/// An opset in which all the standard operators below mean what is needed.
constexpr int64_t kOpset = 19;

//===----------------------------------------------------------------------===//
// Weights in blocks
//===----------------------------------------------------------------------===//

/// 2, 4 or 8, even on failure.
static int64_t getBits(Node &node) {
  int64_t bits = node.getInt("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8)
    return bits;
  node.fail("expected 2, 4 or 8 bits, got ", bits);
  return 8;
}

/// The fields of `bits` in each byte, low ones first, along the last axis. With
/// `recenter`, they are signed and less the default zero point. On weights,
/// these ops run once, with the rest of the builder's work on them.
static Tensor unpack(Tensor bytes, int64_t bits, bool recenter) {
  Builder &builder = bytes.getBuilder();
  if (!bytes.elementType().isUnsignedInteger(8) || bytes.rank() == 0)
    return builder.fail("expected a tensor of packed bytes, got ",
                        bytes.getType());
  Dims split = bytes.dims(), joined = split;
  split.push_back(1);
  joined.back() *= 8 / bits;
  Tensor shifts = builder.iota(8 / bits, 0, 1).cast(bytes.elementType()) *
                  static_cast<double>(bits);
  Tensor fields =
      apply(ElementwiseKind::shift_right, bytes.reshape(split), shifts);
  Type type = builder.getIntegerType(bits, /*isSigned=*/false);
  if (recenter) {
    fields = apply(ElementwiseKind::bitwise_xor, fields, 1 << (bits - 1));
    type = builder.getIntegerType(bits);
  }
  return fields.cast(type).reshape(joined);
}

static LogicalResult checkBlocks(Node &node, int64_t depth, int64_t columns,
                                 int64_t block) {
  if (block < 16 || !llvm::isPowerOf2_64(block))
    node.fail("expected a block size that is a power of 2 from 16 on, got ",
              block);
  else if (!llvm::isUInt<31>(depth) || !llvm::isUInt<31>(columns) ||
           !llvm::isUInt<31>(block))
    node.fail("expected K, N and a block size below 2^31, got ", depth, ", ",
              columns, " and ", block);
  return failure(node.builder.hasFailed());
}

/// `x`, which may be flat, in the `shape` that its blocks have.
static Tensor arrange(Tensor x, StringRef name, const Dims &shape) {
  x.getBuilder().require(isEqual(product(x.dims()), product(shape)),
                         "expected " + name + " of shape " + toString(shape) +
                             " for this block size, got " + toString(x.dims()));
  return x.reshape(shape);
}

static Tensor importMatMulNBits(Node &node) {
  int64_t depth = node.getInt("K"), columns = node.getInt("N"),
          block = node.getInt("block_size"), bits = getBits(node);
  // It permits rounding the activations, which stay as they are.
  node.ignore({"accuracy_level"});
  if (node.getInt("weight_prepacked", 0) != 0)
    return node.fail("expected weights that are not prepacked");
  if (failed(checkBlocks(node, depth, columns, block)))
    return {};

  Dim blocks = ceilDiv(Dim(depth), block);
  Tensor zero = node.optionalInput(3);
  Tensor weights = unpack(
      arrange(node.input(1), "weights", {columns, blocks, block * bits / 8}),
      bits, /*recenter=*/!zero);
  Dims perBlock{columns, blocks, 1};
  Tensor scale = arrange(getScale(node, 2), "scales", perBlock);
  if (zero && zero.isFloat()) {
    zero = arrange(zero, "zero points", perBlock);
  } else if (zero) {
    zero = arrange(zero, "zero points", {columns, ceilDiv(blocks * bits, 8)});
    zero = unpack(zero, bits, /*recenter=*/false)
               .slice(1, 0, blocks)
               .reshape(perBlock);
  }
  // GPTQ's activation order gives each row its own block.
  if (Tensor order = node.optionalInput(4)) {
    order = checkRange(padTo(flatten(order), 0, blocks * block), Dim(0),
                       blocks - 1, "an entry of 'g_idx' names no block")
                .reshape({blocks, block});
    scale = take(scale.squeeze(2), order, 1);
    zero = zero ? take(zero.squeeze(2), order, 1) : zero;
  }
  if (zero && zero.isFloat()) {
    zero = zero.widen();
    weights = ((weights.cast(zero.elementType()) - zero) * scale.widen())
                  .cast(scale.elementType());
  } else {
    weights = node.builder.create<DequantizeOp>(weights, scale, zero);
  }
  weights = weights.reshape({columns, blocks * block}).slice(1, 0, depth);
  Tensor y = matmul(node.input(0), weights.transpose({1, 0}));
  return node.hasInput(5) ? y + node.input(5) : y;
}

/// Each code picks one of 16 levels, which its block's greatest magnitude
/// scales.
static Tensor importMatMulBnb4(Node &node) {
  // Those of bitsandbytes: its 4-bit floats, and quantiles of a normal
  // distribution.
  static constexpr float kLevels[2][16] = {
      {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5, 1 / 6.F, 0.25, -0.F, -1 / 192.F,
       -2 / 3.F, -1, -1 / 3.F, -0.5, -1 / 6.F, -0.25},
      {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F,
       -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
       0.44070983F, 0.562617F, 0.72295684F, 1}};
  Builder &builder = node.builder;
  int64_t depth = node.getInt("K"), columns = node.getInt("N"),
          block = node.getInt("block_size"), kind = node.getInt("quant_type");
  node.ignore({"training_mode"});
  if (!llvm::isUInt<1>(kind) || node.getInt("transB", 1) != 1)
    return node.fail("expected a 'quant_type' of 0 or 1, and a 'transB' of 1");
  if (failed(checkBlocks(node, depth, columns, block)))
    return {};
  Dim count = depth * columns;
  Tensor bytes = arrange(node.input(1), "weights", {ceilDiv(count, 2), 1}),
         scales = arrange(getScale(node, 2), "scales", {ceilDiv(count, block)});
  // The high half of a byte comes first.
  Tensor codes = unpack(bytes, 4, /*recenter=*/false).slice(1, 1, 2, -1);
  Tensor levels = builder.constant(DenseElementsAttr::get(
      getTensorType(Dim(16), builder.getF32Type()), ArrayRef(kLevels[kind])));
  Tensor weights =
      take(levels, flatten(codes.cast(builder.getI32Type())).slice(0, 0, count),
           0) *
      repeatEach(scales.widen(), 0, block).slice(0, 0, count);
  Tensor x = node.input(0);
  return matmul(x, weights.cast(x.elementType())
                       .reshape({columns, depth})
                       .transpose({1, 0}));
}

/// Gathers first, so that the table stays narrow.
static Tensor importGatherBlockQuantized(Node &node) {
  Tensor table = node.input(0), indices = node.input(1),
         scale = getScale(node, 2), zero = node.optionalInput(3);
  int64_t bits = getBits(node), block = node.getInt("block_size", 128),
          rank = table.rank();
  FailureOr<int64_t> gathered =
      node.resolveAxis(node.getInt("gather_axis", 0), rank);
  FailureOr<int64_t> blocked =
      node.resolveAxis(node.getInt("quantize_axis", 1), rank);
  if (failed(gathered) || failed(blocked) ||
      failed(checkRank(scale, "scales", rank)))
    return table;
  bool isPacked = table.elementType().isUnsignedInteger(8);
  if (isPacked && *gathered == rank - 1)
    return node.fail("expected to gather along an axis that is not packed");

  if (isPacked && zero)
    zero = unpack(zero, bits, /*recenter=*/false)
               .slice(rank - 1, 0, scale.dims().back());
  indices = checkIndices(indices, table.dims()[*gathered]);
  Tensor rows = take(table, indices, *gathered);
  if (isPacked)
    rows = unpack(rows, bits, /*recenter=*/!zero);
  auto select = [&](Tensor parameter, StringRef name) {
    if (!parameter)
      return parameter;
    if (*gathered == *blocked)
      return take(spreadBlocks(parameter, name, table, *blocked, block),
                  indices, *gathered);
    return spreadBlocks(
        take(parameter, indices, *gathered), name, rows,
        *blocked + (*blocked > *gathered ? indices.rank() - 1 : 0), block);
  };
  scale = select(scale, "scale");
  return node.builder.create<DequantizeOp>(rows, scale,
                                           select(zero, "zero point"));
}

//===----------------------------------------------------------------------===//
// Operators between DequantizeLinear and QuantizeLinear
//===----------------------------------------------------------------------===//

/// The scale at `index` and the zero point after it, as operands beside `x`.
static std::pair<Tensor, Tensor> getParameters(Node &node, size_t index,
                                               Tensor x) {
  Dims ones(x.rank(), 1);
  Tensor scale = getScale(node, index).reshape(ones);
  return {scale, node.hasInput(index + 1) ? node.input(index + 1).reshape(ones)
                                          : Tensor()};
}

/// Input `index`, by the scale and the zero point that follow it.
static Tensor dequantizeInput(Node &node, size_t index) {
  Tensor x = node.input(index);
  auto [scale, zero] = getParameters(node, index + 1, x);
  return node.builder.create<DequantizeOp>(x, scale, zero);
}

/// `y` in the type of `like`, by the scale and the zero point at `index`.
static Tensor quantizeResult(Node &node, Tensor y, size_t index, Tensor like) {
  auto [scale, zero] = getParameters(node, index, y);
  return node.builder.create<QuantizeOp>(y, scale, zero,
                                         (zero ? zero : like).elementType());
}

/// The one result of `standard` on `inputs`, with the attributes of `node`.
static Tensor callAs(Node &node, StringRef standard, ArrayRef<Tensor> inputs,
                     int64_t opset = kOpset) {
  Results results = node.delegate(standard, inputs, opset);
  return node.builder.hasFailed() ? node.input(0) : results.front();
}

/// `standard` on `count` quantized inputs, with a quantized result.
static Operator quantized(StringRef standard, size_t count) {
  return [=](Node &node) {
    SmallVector<Tensor> inputs;
    for (size_t i = 0; i < count; ++i)
      inputs.push_back(dequantizeInput(node, 3 * i));
    bool isChannelsLast =
        node.getInt("channels_last", 0) != 0 && inputs[0].rank() > 2;
    if (isChannelsLast)
      inputs[0] = moveAxis(inputs[0], inputs[0].rank() - 1, 1);
    Tensor y = callAs(node, standard, inputs, node.getInt("opset", kOpset));
    if (isChannelsLast)
      y = moveAxis(y, 1, y.rank() - 1);
    return quantizeResult(node, y, 3 * count, node.input(0));
  };
}

static Tensor importQLinearConcat(Node &node) {
  SmallVector<Tensor> parts;
  for (size_t i = 2; i == 2 || i < node.getNumInputs(); i += 3)
    parts.push_back(dequantizeInput(node, i));
  return quantizeResult(node, callAs(node, "Concat", parts), 0, node.input(2));
}

static Tensor importQLinearWhere(Node &node) {
  Tensor onTrue = dequantizeInput(node, 1), onFalse = dequantizeInput(node, 4);
  return quantizeResult(node, where(node.input(0), onTrue, onFalse), 7,
                        node.input(1));
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// `sums` of integer products as floats. A vector of scales is one for each
/// column, on either side, since the optimizer may swap the two.
static Tensor rescale(Tensor sums, Tensor leftScale, Tensor rightScale) {
  Tensor scale = orient(leftScale, -1).widen() * orient(rightScale, -1).widen();
  return sums.cast(scale.elementType()) * scale;
}

static Tensor importQGemm(Node &node) {
  Tensor a = node.input(0), b = node.input(3);
  if (failed(checkRank(a, "A", 2)) || failed(checkRank(b, "B", 2)))
    return a;
  a = node.getInt("transA", 0) ? a.transpose({1, 0}) : a;
  b = node.getInt("transB", 0) ? b.transpose({1, 0}) : b;
  Tensor sums = callAs(node, "MatMulInteger",
                       {a, b, node.optionalInput(2), node.optionalInput(5)});
  if (node.hasInput(6))
    sums = sums + node.input(6);
  Tensor y = rescale(sums, getScale(node, 1) * node.getFloat("alpha", 1),
                     getScale(node, 4));
  return node.hasInput(7) ? quantizeResult(node, y, 7, a) : y;
}

/// Takes the inputs of MatMulIntegerToFloat, of which the last three may be
/// null.
static Tensor multiplyToFloat(Node &node, ArrayRef<Tensor> x) {
  Tensor y = rescale(callAs(node, "MatMulInteger", {x[0], x[1], x[4], x[5]}),
                     x[2], x[3]);
  return (x[6] ? y + x[6].widen() : y).cast(x[3].elementType());
}

/// Keeps the activations in floating point, where ONNX Runtime rounds them anew
/// in each step.
static Results importDynamicQuantizeLSTM(Node &node) {
  SmallVector<Tensor> inputs;
  for (size_t i = 0; i < 8; ++i)
    inputs.push_back(node.optionalInput(i));
  for (size_t i : {1, 2}) {
    Tensor weights = node.input(i), scale = getScale(node, 6 + 2 * i),
           zero = node.input(7 + 2 * i);
    if (failed(checkRank(weights, i == 1 ? "W" : "R", 3)))
      return weights;
    Dims shape{weights.dims()[0], 1, scale.rank() == 2 ? scale.dims()[1] : 1};
    scale = scale.reshape(shape);
    inputs[i] =
        node.builder.create<DequantizeOp>(weights, scale, zero.reshape(shape))
            .transpose({0, 2, 1});
  }
  return node.delegate("LSTM", inputs, kOpset);
}

void addMicrosoftQuantizedOperators(Operators &operators) {
  auto add = [&](const Twine &name, Operator importer) {
    operators[microsoft(name)] = std::move(importer);
  };
  add("MatMulBnb4", importMatMulBnb4);
  add("MatMulNBits", importMatMulNBits);
  add("GatherBlockQuantized", importGatherBlockQuantized);
  for (StringRef name : {"QuantizeLinear", "DequantizeLinear"})
    add(name, [name](Node &node) { return findOperator(name)(node); });
  for (StringRef name : {"Add", "Mul"})
    add("QLinear" + name, quantized(name, 2));
  for (StringRef name :
       {"AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"})
    add("QLinear" + name, quantized(name, 1));
  add("QLinearConcat", importQLinearConcat);
  add("QLinearWhere", importQLinearWhere);
  add("QGemm", importQGemm);
  add("DynamicQuantizeLSTM", importDynamicQuantizeLSTM);
  add("MatMulIntegerToFloat", [](Node &node) {
    return multiplyToFloat(node,
                           {node.input(0), node.input(1), getScale(node, 2),
                            getScale(node, 3), node.optionalInput(4),
                            node.optionalInput(5), node.optionalInput(6)});
  });
  add("DynamicQuantizeMatMul", [](Node &node) {
    Results a = node.delegate("DynamicQuantizeLinear", node.input(0), kOpset);
    return multiplyToFloat(node,
                           {a[0], node.input(1), a[1], getScale(node, 2), a[2],
                            node.optionalInput(3), node.optionalInput(4)});
  });
}

} // namespace mlir::trt::importer
