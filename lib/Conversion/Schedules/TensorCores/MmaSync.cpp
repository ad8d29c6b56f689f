//===- MmaSync.cpp - Products and convolutions on Ampere ------------------===//
//
// A block computes one tile. Copies into shared memory run several steps ahead
// of the products, and loads into registers one slice of 32 bytes ahead. The
// epilogue hides behind the products of the multiprocessor's other blocks.
//
//===----------------------------------------------------------------------===//

#include "../Schedules.h"
#include "Operands.h"
#include "WarpTiles.h"
#include "trt/Dialect/Kernel/Ampere.h"

namespace mlir::trt {
namespace {

/// The first tap of an output pixel's window: its place on each spatial axis,
/// which may lie in the padding, and its offset in memory.
struct Window {
  Dims corner;
  Dim offset;
};

class MmaSyncSchedule {
public:
  MmaSyncSchedule(kernel::MmaSyncAttr schedule, ThreadBuilder &b,
                  Emitter &emitter)
      : b(b), schedule(schedule), op(emitter.getRoot<kernel::ProductOp>()),
        type(op.getLhsType()), m(schedule.getM()), n(schedule.getN()),
        k(schedule.getK()), warpM(schedule.getWarpM()),
        warpN(schedule.getWarpN()), stages(schedule.getStages()),
        slices(k * kernel::getElementBytes(type) / 32),
        isTransposed(op.isRhsTransposed()), warps(b, m / warpM * (n / warpN)),
        left(b, warps, type, m, k, stages),
        right(b, warps, type, isTransposed ? k : n, isTransposed ? n : k,
              stages),
        epilogue(b, emitter, op, warps.lane, n),
        steps(ceilDiv(op.getRhsView().getSizes().getDims().back(), k)),
        warpRow(warps.warp / (n / warpN) * warpM),
        warpColumn(b.bind(warps.warp % (n / warpN), n / warpN) * warpN) {}

  void build() {
    Dim tiles = locateTile();
    if (op.getTaps())
      for (const Dim &row : left.getOwnRows())
        windows[row] = locateWindow(firstRow + row);

    for (int64_t step : llvm::seq(stages)) {
      copy(step, step, {});
      warps.commitCopies();
    }

    // The epilogue's operands are fetched before the products as far as the
    // registers allow, and then into those that the products no longer need.
    int64_t spare = ampere::getSpareRegisters(op, schedule);
    int64_t perPlace = 4 * epilogue.countVectorOperands() + 1;
    preloadUpTo(spare / perPlace);
    Fragment sums = multiply();
    for (int64_t i : llvm::seq(countPlaces())) {
      preloadUpTo(i + 1 + (spare + (warpM + warpN) / 2) / perPlace);
      epilogue.finish(getPlace(i), getSums(sums, i));
    }
    Fragment samples;
    for (int64_t row : llvm::seq(warpM / 8))
      samples.push_back(getSums(sums, row * countChunks()).front());
    epilogue.repair(samples, countPlaces(),
                    [&](const Dim &i) { return getPlace(i); });
    warps.finish(tiles, schedule.getResident());
  }

private:
  /// Tiles that run at once should share operands in L2, so a wide result is
  /// walked in bands of columns. Returns the number of tiles.
  Dim locateTile() {
    Dim columnTiles = ceilDiv(op.getColumns(), n), band = columnTiles;
    if (columnTiles.isMultipleOf(8))
      band = 8;
    Dims sizes = op.getBatch();
    sizes.append({columnTiles / band, ceilDiv(op.getRows(), m), band});
    Dim tiles = product(sizes);
    batch = delinearize(b.inOrder(b.getBlock(tiles), tiles), sizes);
    for (auto [x, size] : llvm::zip(batch, sizes))
      x = b.bind(x, size);
    Dim inBand = batch.pop_back_val();
    firstRow = batch.pop_back_val() * m;
    firstColumn = (batch.pop_back_val() * band + inBand) * n;
    return tiles;
  }

  //===--- Copies ---------------------------------------------------------===//

  /// Computes `dim` here, and not again as a part of each sum that has it.
  Dim keep(const Dim &dim) { return b.bind(dim, Dim::symbol("unbounded")); }

  /// A pixel beyond the last repeats that one.
  Window locateWindow(const Dim &pixel) {
    kernel::TapsAttr taps = op.getTapsAttr();
    kernel::ViewAttr view = op.getLhsView();
    Dims sizes = getPixelSizes(op);
    Dims index =
        delinearize(b.bind(min(pixel, op.getRows() - 1), op.getRows()), sizes);
    Window window;
    Dim padding;
    ArrayRef<Dim> strides = view.getStrides().getDims().drop_back();
    for (size_t i : llvm::seq(sizes.size() - 1)) {
      index[i + 1] = b.bind(index[i + 1], sizes[i + 1]) * taps.getStrides()[i];
      window.corner.push_back(index[i + 1] - taps.getBefore()[i]);
      padding += taps.getBefore()[i] * strides[i + 1];
    }
    window.offset = keep(dot(index, strides)) - padding + view.getOffset();
    return window;
  }

  void copyWindows(const Dim &stage, const Dim &step,
                   const SwizzledTile::Part &part) {
    kernel::TapsAttr taps = op.getTapsAttr();
    ArrayRef<Dim> image = op.getLhsView().getSizes().getDims(),
                  strides = op.getLhsView().getStrides().getDims();
    Dim channels = image.back() / op.getBatch()[0];
    Dims sizes(taps.getSizes().asArrayRef().begin(),
               taps.getSizes().asArrayRef().end());
    sizes.push_back(roundUp(channels, static_cast<int64_t>(op.getDepth())) / k);
    Dims tap = delinearize(step, sizes);
    for (auto [x, size] : llvm::zip(tap, sizes))
      x = b.bind(x, size);
    Dim channel = tap.pop_back_val() * k;
    for (auto [x, dilation] : llvm::zip(tap, taps.getDilations().asArrayRef()))
      x *= dilation;
    Dim shift = keep(dot(tap, strides.drop_front().drop_back()) +
                     batch[0] * channels + channel);

    auto locate = [&](const Dim &row, const Dim &column) {
      const Window &window = windows.at(row);
      Dim isInside = 1;
      for (size_t i : llvm::seq(tap.size())) {
        if (taps.getBefore()[i] <= 0 && taps.getAfter()[i] <= 0)
          continue;
        // Compared without a sign, the padding before lies beyond the end.
        Scalar at(b, b.get(window.corner[i]) + b.get(tap[i]), true);
        isInside *= b.bind(at < Value(b.get(image[i + 1])), 2);
      }
      return SwizzledTile::Source{window.offset + shift + column, isInside,
                                  channels - channel - column};
    };
    left.copy(stage, op.getLhs(), locate, part);
  }

  void copy(const Dim &stage, const Dim &anyStep, SwizzledTile::Part part) {
    // The first step is multiplied even in an empty sum, so it needs its zeros.
    part.isWanted = anyStep == 0 ? 1 : isLess(anyStep, steps);
    if (part.isWanted == 0)
      return;
    Dim step = b.bind(anyStep, steps);
    kernel::ViewAttr lhs = op.getLhsView(), rhs = getStoredRightView(op);
    if (op.getTaps())
      copyWindows(stage, step, part);
    else
      left.copyBox(stage, op.getLhs(), lhs,
                   getCorner(op, lhs, batch, firstRow, step * k), part);
    right.copyBox(stage, op.getRhs(), rhs,
                  isTransposed
                      ? getCorner(op, rhs, batch, step * k, firstColumn)
                      : getCorner(op, rhs, batch, firstColumn, step * k),
                  part);
  }

  //===--- Products -------------------------------------------------------===//

  /// The warp's left operands and then its right ones.
  Fragment loadSlice(const Dim &stage, int64_t slice) {
    int64_t depth = slice * k / slices;
    Fragment operands;
    for (int64_t row = 0; row < warpM; row += 16)
      operands.append(left.loadLeft(stage, warpRow + row, depth));
    for (int64_t column = 0; column < warpN; column += 16)
      operands.append(
          isTransposed ? right.loadTransposed(stage, depth, warpColumn + column)
                       : right.loadRight(stage, warpColumn + column, depth));
    return operands;
  }

  /// Adds a slice's products to `sums`, and calls `between` after each 16 rows.
  void multiplySlice(Fragment &sums, const Fragment &operands,
                     function_ref<void()> between = nullptr) {
    Fragment rounded = roundOperand(b, operands, type);
    for (int64_t block : llvm::seq(warpM / 16)) {
      multiplyInWarp(
          b, MutableArrayRef(sums).slice(block * warpN / 2, warpN / 2),
          ArrayRef(rounded).slice(4 * block, 4),
          ArrayRef(rounded).drop_front(warpM / 4), type, op.getRhsType());
      if (between)
        between();
    }
  }

  /// An iteration starts with the barrier and multiplies the last slice of the
  /// step before, which covers the wait for its own first slice. Within one
  /// iteration, ptxas would move those products above the barrier.
  Fragment multiply() {
    warps.awaitCopies(stages - 1);
    warps.synchronize();
    int64_t count = warpM * warpN / 32;
    Fragment sums(count, makeScalar(b, op.getSumType(), 0));
    Fragment operands = loadSlice(0, 0);
    for (int64_t slice : llvm::seq<int64_t>(1, slices))
      multiplySlice(sums, std::exchange(operands, loadSlice(0, slice)));

    auto pack = [&](const Dim &stage) {
      Fragment state = sums;
      state.append(operands);
      state.push_back(b.get(stage));
      return state;
    };
    auto unpack = [&](ValueRange state) {
      sums = state.take_front(count);
      operands = state.drop_front(count).drop_back();
      return b.bind(state.back(), stages);
    };
    unpack(b.loop(
        max(steps - 1, 0), pack(0), [&](const Dim &last, ValueRange state) {
          Dim freed = unpack(state);
          Dim stage =
              b.bind(select(isEqual(freed, stages - 1), 0, freed + 1), stages);
          warps.awaitCopies(stages - 2);
          warps.synchronize();
          // Copies in one burst would hold up the loads that queue behind them.
          SwizzledTile::Part part{.count = std::min<int64_t>(slices, 3) *
                                           warpM / 16};
          for (int64_t slice : llvm::seq(slices))
            multiplySlice(
                sums, std::exchange(operands, loadSlice(stage, slice)), [&] {
                  if (part.index < part.count)
                    copy(freed, last + stages, part);
                  ++part.index;
                });
          warps.commitCopies();
          return pack(stage);
        }));
    multiplySlice(sums, operands);
    return sums;
  }

  //===--- The epilogue ---------------------------------------------------===//

  int64_t countChunks() const { return warpN / epilogue.getChunk(); }
  int64_t countPlaces() const { return warpM / 8 * countChunks(); }

  /// Places along a row come together, as they share lines of the cache.
  Epilogue::Place getPlace(const Dim &i) const {
    return {batch, firstRow + warpRow + i / countChunks() * 8,
            firstColumn + warpColumn + i % countChunks() * epilogue.getChunk()};
  }

  Fragment getSums(ArrayRef<Value> sums, int64_t place) const {
    int64_t row = place / countChunks();
    return epilogue.getSums(sums.drop_front(row / 2 * warpN / 2), row % 2,
                            place % countChunks());
  }

  void preloadUpTo(int64_t end) {
    while (preloaded < std::min(end, countPlaces()))
      epilogue.preload(getPlace(preloaded++));
  }

  ThreadBuilder &b;
  kernel::MmaSyncAttr schedule;
  kernel::ProductOp op;
  Type type;
  int64_t m, n, k, warpM, warpN, stages, slices;
  bool isTransposed;
  Warps warps;
  SwizzledTile left, right;
  Epilogue epilogue;
  Dim steps;
  /// The corner of this warp's part in the tile, and of that in the result.
  Dim warpRow, warpColumn, firstRow, firstColumn;
  Dims batch;
  /// By the row of the tile.
  std::unordered_map<Dim, Window, DimHash> windows;
  int64_t preloaded = 0;
};

} // namespace

void applySchedule(kernel::MmaSyncAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  MmaSyncSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
