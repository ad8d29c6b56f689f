//===- SkinnyGemms.cpp - GEMMs of few rows --------------------------------===//

#include "SkinnyGemms.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {

using kernel::SkinnyGemmOp;

static Dim countMatrices(Value tensor) {
  return product(ArrayRef<Dim>(getDims(tensor)).drop_back(2));
}

Dim countRowsPerMatrix(MatMulOp op) {
  if (countMatrices(op.getRhs()) == countMatrices(op))
    return getDims(op)[getRank(op) - 2];
  return product(ArrayRef<Dim>(getDims(op)).drop_back()) /
         countMatrices(op.getRhs());
}

/// Whether the rows of each matrix of weights come together.
static bool hasPlainBatch(MatMulOp op) {
  return countMatrices(op.getRhs()) == 1 ||
         countMatrices(op.getRhs()) == countMatrices(op);
}

bool isSkinny(MatMulOp op) {
  return kernel::isHalf(op) && hasPlainBatch(op) &&
         countRowsPerMatrix(op).getRange().max <= kernel::SkinnyGemm::kMaxRows;
}

/// How many neighbours along the sum share their scale, or 0 if too few do.
static int64_t findBlock(const Quantized &weights) {
  size_t axis = getRank(weights.data) - 2;
  if (weights.isEvenAlong(axis))
    return roundUp(getDims(weights.data)[axis], SkinnyGemmOp::kStep)
        .getConstantTerm();
  for (int64_t block = 1024; block >= 32; block /= 2)
    if (weights.isEvenInBlocks(axis, block))
      return block;
  return 0;
}

std::string findUnpackingObstacle(MatMulOp op, const Quantized &weights) {
  if (!weights.getType().isInteger() &&
      !isa<Float8E4M3FNType, Float8E5M2Type>(weights.getType()))
    return "they are neither integers nor FP8 of type E4M3 or E5M2";
  if (weights.getType().isFloat() && weights.zero &&
      getSplatValue(weights.zero) != 0)
    return "they are floats with a zero point";
  if (!hasPlainBatch(op))
    return "they repeat along only a part of the batch";
  if (findBlock(weights) == 0)
    return "their blocks are not a multiple of 32 along the sum";
  if (int64_t rows = estimate(countRowsPerMatrix(op), op);
      rows > kernel::SkinnyGemm::kMaxQuantizedRows &&
      countMatrices(weights.data) != 1)
    return llvm::formatv("it has several matrices, with {0} rows each", rows);
  return "";
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

/// Brings `[batch, k, n]` into the order of kernel.skinny_gemm's `weights`.
///
/// A step is 16 registers of two elements: for each 32 of depth, the left
/// operands of two instructions. They take the depth in the order in which a
/// lane finds it in 16 bytes of the input. A word holds the first elements of
/// its registers in its low half, so that one shift and one mask give a pair.
static Value packCodes(TensorBuilder &b, Value codes, int64_t bits) {
  codes = b.padToMultiple(b.padToMultiple(codes, -1, SkinnyGemmOp::kTile), -2,
                          SkinnyGemmOp::kStep);
  Dims from = getDims(codes);
  int64_t perWord = 16 / bits;
  Dims sizes{from[0], from[2] / SkinnyGemmOp::kTile,
             from[1] / SkinnyGemmOp::kStep, bits / 4, 32};
  Dims all = sizes;
  all.append({4, 2, perWord});
  Dims at = kernel::getLoopIndices(all);
  Dim lane = at[4], slot = (at[3] * 4 + at[5]) * perWord + at[7];
  Dims index{at[0],
             at[2] * SkinnyGemmOp::kStep + slot / 8 * 32 + lane % 4 * 8 +
                 slot / 2 % 4 * 2 + at[6],
             at[1] * SkinnyGemmOp::kTile + slot % 2 * 8 + lane / 4};
  Value packed = kernel::RemapOp::create(
      b, getTensorType(all, getElementTypeOrSelf(codes)), codes, index);
  sizes.push_back(bits == 16 ? 8 : 16);
  if (bits == 4) {
    packed = b.reshape(packed, {product(sizes), 2});
    packed = b.elementwise(ElementwiseKind::add, b.slice(packed, 1, 0, 1),
                           b.elementwise(ElementwiseKind::mul,
                                         b.slice(packed, 1, 1, 1),
                                         b.scalarLike(packed, 16)));
  }
  return b.reshape(packed, sizes);
}

/// Brings `[batch, k, n]` into the order of `scales` and `zeros`.
static Value packParameter(TensorBuilder &b, Value parameter, int64_t block) {
  Dims sizes = getDims(parameter), start(3, 0), strides{1, block, 1};
  Dim blocks = ceilDiv(roundUp(sizes[1], SkinnyGemmOp::kStep), block);
  sizes[1] = ceilDiv(sizes[1], block);
  parameter = SliceOp::create(b, parameter, ArrayRef(start), ArrayRef(sizes),
                              ArrayRef(strides));
  parameter =
      b.padToMultiple(b.padToMultiple(parameter, 1, blocks.getConstantTerm()),
                      2, SkinnyGemmOp::kTile);
  Dim tiles = ceilDiv(sizes[2], SkinnyGemmOp::kTile);
  return b.transpose(b.reshape(parameter, {sizes[0], blocks, tiles, 2, 8}),
                     {0, 2, 1, 4, 3});
}

Value unpackWeights(TensorBuilder &b, SkinnyGemmOp op, ArrayRef<Dim> sizes,
                    const Dim &column, const Dim &term) {
  using enum ElementwiseKind;
  auto read = [&](Value x, ArrayRef<Dim> index) -> Value {
    return kernel::RemapOp::create(
        b, getTensorType(sizes, getElementTypeOrSelf(x)), x, index);
  };
  // Two registers in a row differ only in which half of the tile they hold.
  Dim tile = column / SkinnyGemmOp::kTile, upper = column / 8 % 2;
  Dim pair = term % SkinnyGemmOp::kStep / 32 * 4 + term % 8 / 2;
  int64_t pairsPerWord = 8 / op.getBitsAttr().getInt();
  Dim word = pair / pairsPerWord;
  Dim place = (word % 4 * 2 + term % 2) * pairsPerWord + pair % pairsPerWord;
  Value codes =
      read(op.getWeights(), {0, tile, term / SkinnyGemmOp::kStep, word / 4,
                             column % 8 * 4 + term % 32 / 8,
                             op.getBits() == 4 ? place : place * 2 + upper});
  if (op.getBits() == 4) {
    codes = b.cast(codes, b.getI32Type());
    Value shift =
        b.cast(read(IotaOp::create(b, ArrayRef<Dim>(5), 0), 4 * upper),
               b.getI32Type());
    codes = b.elementwise(bitwise_and, b.elementwise(shift_right, codes, shift),
                          b.scalarLike(codes, 15));
  }

  Dims at{0, tile, term / op.getBlockAttr().getInt(), column % 8, upper};
  codes = b.cast(codes, b.getF32Type());
  if (getElementTypeOrSelf(op.getWeights()).isInteger())
    codes = b.elementwise(sub, codes,
                          op.getZeros()
                              ? b.cast(read(op.getZeros(), at), b.getF32Type())
                              : b.scalarLike(codes, 1 << (op.getBits() - 1)));
  Value scales = b.cast(read(op.getScales(), at), b.getF32Type());
  return b.cast(b.elementwise(mul, codes, scales),
                getElementTypeOrSelf(op.getResult(0)));
}

SmallVector<Value> buildSkinnyGemm(TensorBuilder &b, MatMulOp op, Value rhs,
                                   const std::optional<Quantized> &weights,
                                   const Gates &gates, Value indices) {
  Type type = getElementTypeOrSelf(op);
  Dims result = getDims(op), right = getDims(rhs), left = result;
  Dim batch = countMatrices(op.getRhs()), rows = countRowsPerMatrix(op);
  Dim depth = left.back() = right[right.size() - 2];
  Value lhs = b.reshape(b.broadcastTo(op.getLhs(), left), {batch, rows, depth});
  auto arrange = [&](Value x) {
    return gates.interleave(
        b, b.reshape(b.broadcastTo(x, right),
                     {countMatrices(rhs), depth, right.back()}));
  };

  Value codes = rhs, scales, zeros;
  int64_t bits = 16, block = 0;
  if (weights) {
    bits = weights->getType().getIntOrFloatBitWidth() <= 4 ? 4 : 8;
    block = findBlock(*weights);
    codes = weights->data;
    scales = weights->scale;
    if (!kernel::isHalf(scales))
      scales = b.cast(scales, b.getF32Type());
    scales = packParameter(b, arrange(scales), block);
  }
  if (weights && weights->getType().isInteger()) {
    int64_t middle = 1 << (bits - 1);
    int64_t offset = weights->getType().isUnsignedInteger() ? 0 : middle;
    auto makeUnsigned = [&](Value x, Type to) {
      x = b.cast(x, b.getI32Type());
      return b.cast(
          b.elementwise(ElementwiseKind::add, x, b.scalarLike(x, offset)), to);
    };
    codes = makeUnsigned(codes, b.getIntegerType(8, false));
    Value zero = weights->zero ? weights->zero : b.scalarLike(codes, 0);
    if (getSplatValue(zero) != middle - offset)
      zeros = packParameter(
          b, arrange(makeUnsigned(zero, kernel::getSkinnyOperandType(type))),
          block);
  }
  codes = arrange(codes);
  result.back() = getDims(codes).back() / gates.getCount();
  SmallVector<Type> types(gates.getCount(),
                          getTensorType({batch, rows, result.back()}, type));
  auto skinny = SkinnyGemmOp::create(b, types, lhs, packCodes(b, codes, bits),
                                     scales, zeros, indices, bits, block);
  return llvm::map_to_vector(skinny.getResults(),
                             [&](Value x) { return b.reshape(x, result); });
}

} // namespace mlir::trt
