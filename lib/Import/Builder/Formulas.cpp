//===- Formulas.cpp - Compositions that several layers share --------------===//

#include "Formulas.h"
#include "trt/Dialect/TRT/Constants.h"

#include "llvm/Support/xxhash.h"

namespace mlir::trt::importer {

Tensor numberLike(Tensor like, const Dim &value) {
  return like.getBuilder().integers(value, Dims()).cast(like.elementType());
}

Tensor along(Tensor x, int64_t axis, int64_t rank) {
  Dims shape(std::max(rank, axis + 1), 1);
  shape[axis] = product(x.dims());
  return x.reshape(shape);
}

Tensor flatten(Tensor x) { return x.reshape(product(x.dims())); }

Tensor insertAxis(Tensor x, int64_t axis) {
  Dims shape = x.dims();
  shape.insert(shape.begin() + std::min(axis, x.rank()), 1);
  return x.reshape(shape);
}

Tensor moveAxis(Tensor x, int64_t from, int64_t to) {
  if (x.getBuilder().hasFailed())
    return x;
  Axes order = getAxes(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return x.transpose(order);
}

Tensor repeatEach(Tensor x, int64_t axis, const Dim &count) {
  if (x.getBuilder().hasFailed() || count == 1)
    return x;
  Dims joined = x.dims(), split = joined;
  joined[axis] *= count;
  split.insert(split.begin() + axis + 1, 1);
  x = x.reshape(split);
  split[axis + 1] = count;
  return x.broadcast(split).reshape(joined);
}

Tensor concatenate(ArrayRef<Tensor> parts, int64_t axis) {
  return parts.front().getBuilder().create<ConcatOp>(
      llvm::to_vector_of<Value>(parts), axis);
}

Tensor take(Tensor x, Tensor indices, int64_t axis) {
  return x.getBuilder().create<GatherOp>(IndexingMode::slices, x, indices,
                                         axis);
}

/// The values that the host knows `x` to have, or the ends of their range.
static std::optional<Dims> getKnownIntegers(Tensor x) {
  if (auto iota = x.getDefiningOp<IotaOp>())
    return Dims{0, x.dims()[iota.getAxis()] - 1};
  return x.getBuilder().getElements(x);
}

Tensor checkRange(Tensor x, ArrayRef<Dim> least, ArrayRef<Dim> most,
                  const Twine &message) {
  Builder &builder = x.getBuilder();
  if (!builder.followsONNX)
    return x;
  std::optional<Dims> known = getKnownIntegers(x);
  if (known && least.size() == 1 && llvm::all_of(*known, [&](const Dim &y) {
        return isLessEqual(least[0], y) * isLessEqual(y, most[0]) == 1;
      }))
    return x;
  Dims shape(x.rank(), 1);
  if (!shape.empty())
    shape.back() = std::ssize(least);
  return builder.create<CheckOp>(x, builder.integers(least, shape),
                                 builder.integers(most, shape), message.str());
}

Tensor checkIndices(Tensor indices, ArrayRef<Dim> sizes) {
  Dims least, most;
  for (const Dim &size : sizes) {
    least.push_back(-size);
    most.push_back(size - 1);
  }
  // The message is fixed when the plan is built, so it can name no other size.
  std::string axes = !product(sizes).isConstant()
                         ? "an axis whose size depends on the inputs' shapes"
                     : sizes.size() == 1
                         ? "an axis of size " + sizes[0].str()
                         : "axes of the sizes " + toString(sizes);
  return checkRange(indices, least, most,
                    "an index is out of range for " + axes +
                        ". Check the inputs that the indices come from");
}

Tensor checkLengths(Tensor lengths, const Dim &most) {
  return checkRange(lengths, Dim(0), most,
                    "a sequence's length is negative, or greater than the "
                    "padded length of " +
                        most.str());
}

Tensor padTo(Tensor x, int64_t axis, const Dim &size, double fill) {
  if (x.getBuilder().hasFailed())
    return x;
  Dims before(x.rank()), after(x.rank());
  after[axis] = size - x.dims()[axis];
  return x.getBuilder().create<PadOp>(
      PadMode::fill, x, fill == 0 ? Tensor() : x.scalar(fill), before, after);
}

Tensor matmul(Tensor a, Tensor b) {
  Builder &builder = a.getBuilder();
  if (a.rank() == 0 || b.rank() == 0)
    return builder.fail("expected ranks of at least 1, got ", a.rank(), " and ",
                        b.rank());
  // A vector is a row on the left and a column on the right.
  int64_t rank = std::max<int64_t>({a.rank(), b.rank(), 2});
  Axes added;
  if (a.rank() == 1)
    added.push_back(rank - 2);
  if (b.rank() == 1) {
    added.push_back(rank - 1);
    b = b.reshape({b.dims().front(), 1});
  }
  a = a.withRank(rank);
  return builder.create<MatMulOp>(a, b.withRank(rank)).squeeze(added);
}

Tensor logSoftmax(Tensor x, int64_t axis) {
  Tensor shifted = x.widen();
  shifted = shifted - shifted.reduce(ReduceKind::max, axis);
  return (shifted - log(exp(shifted).reduce(ReduceKind::sum, axis)))
      .cast(x.elementType());
}

Tensor castToE8M0(Tensor x, Rounding rounding, bool saturates) {
  Builder &builder = x.getBuilder();
  Type f32 = builder.getF32Type();
  x = x.cast(f32);
  Tensor clamped = minimum(maximum(x, 0x1p-127), 0x1p127);
  Tensor bits = builder.create<BitcastOp>(clamped, builder.getI32Type());
  int carry = rounding == Rounding::Up        ? (1 << 23) - 1
              : rounding == Rounding::Nearest ? 1 << 22
                                              : 0;
  Tensor power = builder.create<BitcastOp>(
      apply(ElementwiseKind::bitwise_and, bits + carry, 0xff << 23), f32);
  // The least power is subnormal in f32, and so lacks a bit in the exponent.
  power = where(clamped > 0x1p-127, maximum(power, 0x1p-127), 0x1p-127);
  Tensor isValid = equal(x, saturates ? x : clamped);
  return where(isValid, power, std::numeric_limits<double>::quiet_NaN())
      .cast(builder.getType<Float8E8M0FNUType>());
}

LogicalResult checkBlock(Tensor x, ArrayRef<int64_t> block) {
  Builder &builder = x.getBuilder();
  if (std::ssize(block) != x.rank())
    builder.fail("expected a block of rank ", x.rank(), ", got ", block.size());
  for (int64_t size : block)
    if (size < 1 && size != -1)
      builder.fail("expected a block of positive sizes or -1, got ", size);
  return failure(builder.hasFailed());
}

Results quantizeInBlocks(Tensor x, ArrayRef<int64_t> block, Type type,
                         Type scaleType, Tensor outer) {
  Builder &builder = x.getBuilder();
  Dims sizes = x.dims(), split, counts;
  if (failed(checkBlock(x, block)))
    return {};
  Axes within;
  for (auto [size, given] : llvm::zip_equal(sizes, block)) {
    Dim extent = given == -1 ? size : given,
        count = given == -1 ? 1 : size / extent;
    builder.require(isEqual(count * extent, size),
                    "expected a multiple of " + extent.str() +
                        " elements, got " + size.str());
    split.push_back(counts.emplace_back(count));
    if (extent != 1) {
      within.push_back(std::ssize(split));
      split.push_back(extent);
    }
  }

  if (!isa<FloatType>(scaleType))
    return builder.fail("expected scales of a float type, got ", scaleType);
  x = x.widen().reshape(split);
  Tensor exact =
      abs(x).reduce(ReduceKind::max, within) / getFiniteRange(type).second;
  outer = outer ? outer.cast(x.elementType()).reshape(Dims(x.rank(), 1))
                : x.scalar(1);
  Tensor stored =
      isa<Float8E8M0FNUType>(scaleType)
          ? castToE8M0(exact / outer, Rounding::Up, /*saturates=*/true)
      : scaleType.getIntOrFloatBitWidth() <= 8
          ? builder.create<QuantizeOp>(exact, outer, Value(), scaleType)
          : (exact / outer).cast(scaleType);
  Tensor scale = stored.cast(x.elementType()) * outer;
  return {
      builder.create<QuantizeOp>(x, where(scale > 0, scale, 1), Value(), type)
          .reshape(sizes),
      stored.reshape(counts)};
}

Tensor toPositions(Tensor x) {
  return where(x > -0x1p40, minimum(x, 0x1p40), -0x1p40)
      .cast(x.getBuilder().getI64Type());
}

Tensor drawRandom(Builder &builder, Distribution distribution,
                  ArrayRef<Dim> shape, StringRef generator,
                  std::optional<uint64_t> seed) {
  // Nothing fuses across a draw, so it goes in front of all other work.
  ImplicitLocOpBuilder front = builder.getOps();
  front.setInsertionPointToStart(front.getBlock());
  Value key = DrawOp::create(front, getTensorType({}, front.getI64Type()),
                             generator, seed.has_value());
  // Counters start alike, so generators without a seed differ by their names.
  return builder.create<RandomOp>(
      distribution, shape, seed.value_or(llvm::xxh3_64bits(generator)), key);
}

Dim hasShape(Tensor x, ArrayRef<Dim> shape) {
  Dim isSame = x.rank() == std::ssize(shape);
  for (auto [size, own] : llvm::zip(shape, x.dims()))
    isSame *= isEqual(size, own);
  return isSame;
}

LogicalResult checkRank(Tensor x, StringRef name, int64_t rank) {
  if (x.rank() != rank)
    x.getBuilder().fail("expected '", name, "' of rank ", rank, ", got ",
                        toString(x.dims()));
  return failure(x.getBuilder().hasFailed());
}

} // namespace mlir::trt::importer
