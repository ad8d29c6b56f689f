//===- Window.cpp - A thread sums for a small tile ------------------------===//

#include "Schedules.h"
#include "trt/Dialect/Kernel/Chains.h"

namespace mlir::trt {
namespace {

/// Sums for several elements at once, so that they share their loads.
class WindowSum {
public:
  WindowSum(ThreadBuilder &b, Emitter &emitter, linalg::GenericOp reduction,
            ArrayRef<Dims> elements)
      : b(b), emitter(emitter), reduction(reduction), elements(elements),
        sizes(Emitter::getInnerSizes(reduction)) {}

  ThreadBuilder::Values compute() {
    return sumFrom({}, ThreadBuilder::Values(elements.size(),
                                             emitter.getIdentity(reduction)));
  }

private:
  /// A window of up to this many taps, or the inner part of one, is unrolled.
  static constexpr int64_t kMaxUnrolled = 9;

  ThreadBuilder::Values sumFrom(const Dims &outer,
                                ThreadBuilder::Values totals) {
    ArrayRef<Dim> rest = ArrayRef(sizes).drop_front(outer.size());
    if (rest.empty()) {
      for (auto [total, index] : llvm::zip(totals, elements))
        total = emitter.combine(reduction, total,
                                emitter.evaluateTerm(reduction, index, outer));
      return totals;
    }
    auto step = [&](const Dim &i, ValueRange state) {
      Dims inner = outer;
      inner.push_back(i);
      return sumFrom(inner, state);
    };
    if (reduction.getInputs().size() > 1) {
      Value extent = reduction.getInputs()[1 + outer.size()];
      return emitter.accumulate(
          reduction, b.bind(emitter.evaluate(extent, elements[0]), rest[0] + 1),
          totals, step);
    }
    if (!rest[0].isConstant() || product(rest).getRange().max > kMaxUnrolled)
      return emitter.accumulate(reduction, rest[0], totals, step);
    for (int64_t i : llvm::seq(rest[0].getConstantTerm()))
      totals = step(i, totals);
    return totals;
  }

  ThreadBuilder &b;
  Emitter &emitter;
  linalg::GenericOp reduction;
  ArrayRef<Dims> elements;
  Dims sizes;
};

/// Left to itself, ptxas saves registers by waiting for each load in turn.
constexpr int64_t kResidentThreads = 512;

/// Computes the results at `elements`, where `masks` hold. Calls `visit` with
/// the number of each while the emitter knows it.
void computeTile(ThreadBuilder &b, Emitter &emitter, ArrayRef<Dims> elements,
                 ArrayRef<Dim> masks, function_ref<void(int64_t)> visit = {}) {
  linalg::GenericOp window = emitter.getReductions().front();
  ThreadBuilder::Values totals =
      WindowSum(b, emitter, window, elements).compute();
  for (auto [i, total] : llvm::enumerate(totals)) {
    emitter.define(window.getResult(0), total);
    emitter.computeResults(elements[i], getDims(window.getResult(0)), masks[i]);
    if (visit)
      visit(static_cast<int64_t>(i));
  }
  emitter.flush();
}

/// A block has a few vectors of channels of one band, with a thread for each
/// tile. It then reduces what those have computed.
class BandSchedule {
public:
  BandSchedule(kernel::WindowAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), reduction(emitter.getReductions().back()),
        kept(getDims(reduction.getResult(0))),
        band(Emitter::getInnerSizes(reduction)), width(schedule.getVector()),
        rows(schedule.getRows()), tiles(product(band).getConstantTerm() / rows),
        vectors(kept[3].getConstantTerm() / width) {
    // A block takes whole sectors of a pixel, and leaves few threads idle.
    constexpr int64_t kThreads = 288;
    lanes = std::min(std::clamp<int64_t>(kThreads / tiles, 2, 32), vectors);
    while (lanes > 2 && lanes < vectors &&
           (lanes * width % 16 != 0 ||
            (lanes - 1 - (vectors - 1) % lanes) * 14 > vectors))
      --lanes;
    threads = llvm::alignTo(lanes * std::max(tiles, width), 32);
  }

  void build() {
    Dims counts{kept[0], ceilDiv(vectors, lanes)};
    Dim blocks = product(counts);
    Dims at = delinearize(b.inOrder(b.getBlock(blocks), blocks), counts);
    number = b.bind(at[0], counts[0]);
    firstVector = b.bind(at[1], counts[1]) * lanes;
    thread = b.getThread(threads);
    partials = b.allocateShared(threads * width * 4, 16);
    b.releaseNextKernel();
    b.awaitLastKernel();
    b.when(isLess(thread, lanes * tiles), [&] { sumTile(); });
    b.synchronize();
    sumTiles();
    b.finish(blocks, threads, 1,
             std::max<int64_t>((kResidentThreads + 64) / threads, 1));
  }

private:
  Value getPartial(const Dim &index) {
    return b.offset(partials, index, b.getF32Type());
  }

  void sumTile() {
    Dims image = getDims(emitter.getReductions().front().getResult(0));
    Dim tile = b.bind(thread / lanes, tiles), across = band[2] / rows,
        bands = image[1] / band[1], vector = firstVector + thread % lanes;
    Dim y = b.bind(tile / across, band[1]),
        x = b.bind(tile % across, across) * rows,
        channel = b.bind(min(vector, vectors - 1), vectors) * width;
    Dims corner{b.bind(number / bands, image[0]),
                b.bind(number % bands * band[1] + y, image[1]), x, channel};
    SmallVector<Dims, 0> elements;
    for (int64_t i : llvm::seq(rows * width))
      elements.push_back(advance(advance(corner, 2, i / width), 3, i % width));
    Dims masks(elements.size(), vectors % lanes ? isLess(vector, vectors) : 1);
    ThreadBuilder::Values totals(width, emitter.getIdentity(reduction));
    computeTile(b, emitter, elements, masks, [&](int64_t i) {
      Value &total = totals[i % width];
      total = emitter.combine(
          reduction, total,
          emitter.evaluateTerm(reduction, {number, 0, 0, channel + i % width},
                               {0, y, x + i / width, 0}));
    });
    for (int64_t i : llvm::seq(width))
      LLVM::StoreOp::create(b, totals[i], getPartial(thread * width + i),
                            i ? 4 : std::min<int64_t>(4 * width, 16));
  }

  /// A team of neighbouring threads has each channel.
  void sumTiles() {
    int64_t channels = lanes * width,
            team = std::min<int64_t>(
                llvm::bit_floor<uint64_t>(threads / channels), 32);
    Dim member = b.bind(thread % team, team),
        own = b.bind(min(thread / team, channels - 1), channels);
    Value identity = emitter.getIdentity(reduction), total = identity;
    for (int64_t first = 0; first < tiles; first += team) {
      Dim tile = first + member;
      Scalar term(b, LLVM::LoadOp::create(
                         b, b.getF32Type(),
                         getPartial(min(tile, tiles - 1) * channels + own)));
      total = emitter.combine(
          reduction, total,
          b.holds(isLess(tile, tiles)).choose(term, Scalar(b, identity)));
    }
    for (int64_t distance = 1; distance < team; distance *= 2)
      total = emitter.combine(reduction, total, b.exchange(total, distance));
    Dim channel = firstVector * width + own;
    b.when(isEqual(member, 0) * isLess(thread, channels * team) *
               isLess(channel, kept[3]),
           [&] {
             emitter.isAtSecondRoot = true;
             emitter.define(reduction.getResult(0), total);
             emitter.computeResults({number, 0, 0, b.bind(channel, kept[3])},
                                    kept);
             emitter.flush();
           });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  linalg::GenericOp reduction;
  /// Both have four axes, with size 1 on those of the other.
  Dims kept, band;
  /// A band has `tiles` tiles, and a pixel `vectors` vectors, of which a block
  /// has `lanes`.
  int64_t width, rows, tiles, vectors, lanes, threads;
  /// `number` is that of the band.
  Dim number, firstVector, thread;
  /// What each thread has summed.
  Value partials;
};

} // namespace

void applySchedule(kernel::WindowAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  if (func::FuncOp source = emitter.getSource();
      source.getResultAttr(source.getNumResults() - 1, kernel::kChainedAttr))
    return BandSchedule(schedule, b, emitter).build();
  linalg::GenericOp reduction = emitter.getReductions().front();
  Dims sizes = getDims(reduction.getResult(0)), tiles = sizes;
  size_t last = sizes.size() - 1, row = last > 0 ? last - 1 : 0;
  int64_t width = schedule.getVector(), rows = schedule.getRows();
  tiles[last] = ceilDiv(tiles[last], width);
  tiles[row] = ceilDiv(tiles[row], rows);

  auto computeOwnTile = [&](const Dim &thread) {
    Dims corner = delinearize(thread, tiles);
    for (auto [index, count] : llvm::zip(corner, tiles))
      index = b.bind(index, count);
    corner[last] *= width;
    corner[row] *= rows;
    // A last tile that overlaps the one before shares its loads as the
    // others do.
    bool overlaps = row != last && !sizes[row].isMultipleOf(rows) &&
                    isLessEqual(rows, sizes[row]) == 1;
    if (overlaps)
      corner[row] =
          b.bind(min(corner[row], sizes[row] - rows), sizes[row] - rows + 1);

    // Elements beyond an edge repeat the last one, and are not written.
    SmallVector<Dims, 0> elements;
    Dims masks;
    for (int64_t i : llvm::seq(rows * width)) {
      Dims index = advance(advance(corner, row, i / width), last, i % width);
      Dim mask = 1;
      for (auto [axis, step] : {std::pair(row, rows), std::pair(last, width)})
        if (!sizes[axis].isMultipleOf(step) && !(overlaps && axis == row)) {
          mask *= isLess(index[axis], sizes[axis]);
          index[axis] = min(index[axis], max(sizes[axis] - 1, 0));
        }
      elements.push_back(index);
      masks.push_back(mask);
    }

    computeTile(b, emitter, elements, masks);
  };
  b.forEachInGrid(product(tiles), computeOwnTile, kResidentThreads);
}

} // namespace mlir::trt
