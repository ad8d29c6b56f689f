//===- SortingBuilder.cpp - Scans and sorts of any length -----------------===//

#include "SortingBuilder.h"
#include "trt/Dialect/Kernel/Hopper.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

/// The part of a long row that one block scans.
static constexpr int64_t kChunk = 4096;
/// About as many rows as keep the GPU busy with a block each.
static constexpr int64_t kEnoughBlocks = 2 * hopper::kMultiprocessors;

/// An element takes `(ways - 1) * log2(run)` comparisons in a round, so more
/// ways trade work for launches. Single elements need no search.
static constexpr int64_t kFirstWays = 32, kWays = 8;
/// The last round merges all that is left, which is more than `kWays` runs only
/// beyond 2^23 elements.
static constexpr int64_t kLongestRun = 1 << 20;

Value SortingBuilder::convert(Value x, Type elementType) {
  return createOrFold<CastOp>(x, elementType, /*relaxed=*/false);
}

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
  return convert(createOrFold<DimsOp>(ArrayRef(value), shape),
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
  if (length.getRange().max <= 2 * kChunk ||
      estimate(outer * inner, &*getInsertionPoint()) >= kEnoughBlocks)
    return kernel::ScanOp::create(*this, kind, x);

  Dim chunks = ceilDiv(length, kChunk), chunk = min(length, kChunk);
  Value cut = reshape(padWithIdentity(kind, x, 0, chunks * chunk - length),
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
      reshape(convert(flags, getI32Type()), {1, product(getDims(flags)), 1});
  return flatten(scanWithOverhang(ReduceKind::sum, ones));
}

Value SortingBuilder::getTotal(Value counts) {
  Value last =
      createOrFold<DimsOp>(ArrayRef<Dim>(Dim(-1)), ArrayRef<int64_t>());
  return convert(gather(counts, last), getI64Type());
}

Value SortingBuilder::search(Value sorted, const Dim &size) {
  return kernel::SearchOp::create(*this, getTensorType(size, getI32Type()),
                                  sorted);
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

Value SortingBuilder::sort(Value keys, Order order, const Dim &keep) {
  Dim rows = getDims(keys)[0], length = getDims(keys)[1];
  Value positions;
  // Each run stands for `span` keys, and holds the first `keep` of them.
  for (int64_t span = 1, ways = kFirstWays;; span *= ways, ways = kWays) {
    int64_t merged = span * ways;
    bool isLast = merged >= length.getRange().max || span >= kLongestRun;
    Dim kept = isLast ? keep : min(keep, merged), count = kept;
    if (keep == length)
      count = length;
    else if (!isLast)
      count = length / merged * kept + min(max(length % merged, 0), kept);
    positions = kernel::MergeOp::create(
        *this, getTensorType({rows, count}, getI32Type()), keys, positions,
        keep == length ? span : min(keep, span),
        isLast ? ceilDiv(length, span) : ways, kept, order == Order::Descending,
        getElementTypeOrSelf(keys).isUnsignedInteger());
    if (isLast)
      return positions;
  }
}

Value SortingBuilder::sort(Value list) {
  Dim length = product(getDims(list));
  return flatten(sort(reshape(list, {1, length, 1}), Order::Ascending, length));
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

static int64_t chooseThreads(kernel::ScanOp op) {
  Dims sizes = getDims(op);
  const Dim &length = sizes[sizes.size() - 2];
  int64_t rows = estimate(product(sizes), op) / estimate(length, op);
  // Lone threads read along memory if neighbouring rows lie side by side.
  if (length.getRange().max <= 16 ||
      (estimate(sizes.back(), op) >= 32 && rows >= 32 * kEnoughBlocks))
    return 1;
  int64_t most = std::min<int64_t>(length.getRange().max, 1024);
  return roundUp(ceilDiv(most, 4), 32).getConstantTerm();
}

static int64_t chooseThreads(kernel::ReduceSegmentsOp op) {
  int64_t terms = estimate(getDims(op.getTerms())[1], op);
  bool areLong = terms >= 32 * estimate(getDims(op)[1], op);
  // A thread's number has 32 bits.
  return areLong && product(getDims(op)).getRange().max < 1 << 25 ? 32 : 1;
}

Attribute chooseSortingSchedule(Operation *root) {
  Builder b(root);
  bool isGPU = kernel::isForGPU(root);
  return TypeSwitch<Operation *, Attribute>(root)
      .Case([&](kernel::ScanOp op) {
        return b.getAttr<kernel::ScanAttr>(isGPU ? chooseThreads(op) : 1);
      })
      .Case([&](kernel::ReduceSegmentsOp op) {
        return b.getAttr<kernel::SegmentsAttr>(isGPU ? chooseThreads(op) : 1);
      })
      .Case([&](kernel::MergeOp) { return b.getAttr<kernel::MergeAttr>(); })
      .Case(
          [&](kernel::SuppressOp) { return b.getAttr<kernel::SuppressAttr>(); })
      .Default(Attribute());
}

} // namespace mlir::trt
