//===- SortingBuilder.cpp - Scans and sorts of any length -----------------===//

#include "SortingBuilder.h"
#include "../Schedules/SortingSchedules.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {

/// The part of a long row that one block scans.
static constexpr int64_t kChunk = 4096;

/// An element takes `(ways - 1) * log2(run)` comparisons in a round, so more
/// ways trade work for launches. Single elements need no search.
static constexpr int64_t kFirstWays = 32, kWays = 8, kTaggedWays = 4;
/// The last round merges all that is left, which is more runs than usual only
/// beyond 2^22 elements.
static constexpr int64_t kLongestRun = 1 << 20;

Value SortingBuilder::iota(const Dim &size, int64_t axis, int64_t rank) {
  Dims sizes(rank, 1);
  sizes[axis] = size;
  return IotaOp::create(*this, ArrayRef(sizes), axis);
}

Value SortingBuilder::gather(Value data, Value indices, int64_t axis,
                             IndexingMode mode) {
  return createOrFold<GatherOp>(mode, data, indices, axis);
}

Value SortingBuilder::where(Value condition, Value onTrue, Value onFalse) {
  return createOrFold<SelectOp>(condition, onTrue, onFalse);
}

Value SortingBuilder::integerLike(Value like, const Dim &value) {
  SmallVector<int64_t> shape(getRank(like), 1);
  return cast(createOrFold<DimsOp>(ArrayRef(value), shape),
              getElementTypeOrSelf(like));
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

Value SortingBuilder::padWithIdentity(ReduceKind kind, Value x,
                                      const Dim &before, const Dim &after) {
  Value one = kind == ReduceKind::prod ? scalarLike(x, 1) : Value();
  return createOrFold<PadOp>(PadMode::fill, x, one, ArrayRef<Dim>{0, before, 0},
                             ArrayRef<Dim>{0, after, 0});
}

/// A few long rows are cut into chunks, each of which starts from the total of
/// those before it.
Value SortingBuilder::scanWithOverhang(ReduceKind kind, Value x) {
  Dims sizes = getDims(x);
  Dim outer = sizes[0], length = sizes[1], inner = sizes[2];
  Operation *op = &*getInsertionPoint();
  if (length.getRange().max <= 2 * kChunk ||
      estimate(outer * inner, op) >= getEnoughBlocks(op))
    return kernel::ScanOp::create(*this, kind, x);

  Dim chunks = ceilDiv(length, kChunk), chunk = min(length, kChunk);
  Value padded = padWithIdentity(kind, x, 0, chunks * chunk - length);
  Value cut = reshape(padded == x ? x : recomputed(padded),
                      {outer, chunks, chunk, inner});
  Value totals = reshape(ReduceOp::create(*this, kind, cut, int64_t{2}),
                         {outer, chunks, inner});
  Value starts =
      kernel::ScanOp::create(*this, kind, padWithIdentity(kind, totals, 1, -1));
  Value result = elementwise(kind == ReduceKind::sum ? ElementwiseKind::add
                                                     : ElementwiseKind::mul,
                             reshape(starts, {outer, chunks, 1, inner}),
                             kernel::ScanOp::create(*this, kind, cut));
  return reshape(result, {outer, chunks * chunk, inner});
}

Value SortingBuilder::scan(ReduceKind kind, Value x, bool isExclusive) {
  if (isExclusive)
    x = padWithIdentity(kind, x, 1, -1);
  return slice(scanWithOverhang(kind, x), 1, 0, getDims(x)[1]);
}

Value SortingBuilder::countUp(Value flags) {
  Value ones =
      reshape(cast(flags, getI32Type()), {1, product(getDims(flags)), 1});
  return flatten(scanWithOverhang(ReduceKind::sum, ones));
}

Value SortingBuilder::getTotal(Value counts) {
  Value last =
      createOrFold<DimsOp>(ArrayRef<Dim>(Dim(-1)), ArrayRef<int64_t>());
  return cast(gather(counts, last), getI64Type());
}

Value SortingBuilder::search(Value sorted, const Dim &size) {
  return kernel::SearchOp::create(*this, getTensorType(size, getI32Type()),
                                  sorted);
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

Value SortingBuilder::sort(Value keys, Order order, const Dim &keep) {
  constexpr int64_t kBlock = kernel::MergeOp::kMaxBlock;
  Dim rows = getDims(keys)[0], length = getDims(keys)[1];
  // Constants are sorted on the host, when the plan is built.
  bool usesTags = kernel::isForGPU(&*getInsertionPoint()) &&
                  !isConstant(keys) && getDims(keys)[2] == 1 &&
                  kernel::getElementBytes(keys.getType()) <= 4;
  int64_t firstWays = kFirstWays, laterWays = kWays;
  if (usesTags) {
    // Shorter runs put more SMs to work, which can be worth another round.
    Operation *op = &*getInsertionPoint();
    bool isSmall = keep == length && length.getRange().min > kBlock &&
                   estimate(rows * length, op) <
                       kBlock * kernel::getTarget(op).multiprocessors;
    firstWays = isSmall ? kBlock / 4 : kBlock;
    laterWays = std::max(kBlock / std::max<int64_t>(keep.getRange().max, 1),
                         kTaggedWays);
  }
  Value runs;
  // Each run stands for `span` keys, and holds the first `keep` of them.
  for (int64_t span = 1, ways = firstWays;; span *= ways, ways = laterWays) {
    int64_t merged = span * ways;
    bool isLast = merged >= length.getRange().max || span >= kLongestRun;
    Dim kept = isLast ? keep : min(keep, merged), count = kept;
    if (keep == length)
      count = length;
    else if (!isLast)
      count = length / merged * kept + min(max(length % merged, 0), kept);
    bool isTagged = usesTags && runs;
    runs = kernel::MergeOp::create(
        *this, getTensorType({rows, count}, getIntegerType(usesTags ? 64 : 32)),
        isTagged ? reshape(runs, {rows, getDims(runs)[1], 1}) : keys,
        isTagged ? Value() : runs, keep == length ? span : min(keep, span),
        isLast ? ceilDiv(length, span) : ways, kept,
        !isTagged && order == Order::Descending,
        !isTagged && getElementTypeOrSelf(keys).isUnsignedInteger(), isTagged);
    if (isLast)
      return cast(runs, getI32Type());
  }
}

Value SortingBuilder::sort(Value list) {
  Dim length = product(getDims(list));
  return flatten(sort(reshape(list, {1, length, 1}), Order::Ascending, length));
}

} // namespace mlir::trt
