//===- WgmmaProducer.cpp - Copying a product's operands -------------------===//

#include "Operands.h"
#include "WgmmaBlock.h"

namespace mlir::trt {
namespace {

using Tile = WgmmaBlock::Tile;

class Producer {
public:
  explicit Producer(WgmmaBlock &block)
      : block(block), b(block.b), emitter(block.emitter), op(block.op),
        ring(block.ring), m(block.schedule.getM()), n(block.schedule.getN()),
        depth(block.depth), rowBytes(block.rowBytes),
        multicast(block.schedule.getMulticast()),
        unroll(block.schedule.getUnroll()), rank(block.roles.rank) {}

  void build() {
    std::vector<TileLoader> left;
    for (auto [input, view] : op.getLeftParts()) {
      left.push_back(op.getTaps()
                         ? TileLoader(b, input, view, {block.leftRows, depth},
                                      op.getTapsAttr())
                         : makeLoader(input, view, block.leftRows, depth));
      left.back().prefetchMap();
    }
    TileLoader right = makeRightLoader();
    right.prefetchMap();
    std::vector<TileLoader> residuals = makeEpilogueLoaders();
    Dim early = fetchWeights(right);
    b.awaitLastKernel();

    b.loop(block.ownTiles, [&](const Dim &ordinal) {
      Tile tile = block.getTile(ordinal);
      Dim base = ordinal * block.rounds;
      ring.walk(base, block.rounds, {},
                [&](const Dim &i, const Ring::Cursor &cursor, ValueRange) {
                  Ring::Slot slot = ring.getSlot(cursor);
                  b.when(isLessEqual(early, base + i), [&] {
                    ring.acquire(cursor);
                    if (!block.stationaryWeights)
                      loadRight(right, slot, tile, i);
                  });
                  for (int64_t j : llvm::seq(unroll))
                    loadLeft(left, slot, j * block.stepBytes, tile,
                             getStep(i, j));
                  return Fragment();
                });
      for (TileLoader &loader : residuals)
        loader.prefetch({tile.row * m, tile.column * n});
    });
    // The block must outlive the other one's signals to its barriers.
    if (multicast > 1)
      ring.drain(block.ownTiles * block.rounds);
  }

private:
  TileLoader makeLoader(Value input, kernel::ViewAttr view, int64_t outer,
                        int64_t inner) {
    SmallVector<int64_t> box(view.getSizes().getDims().size() - 2, 1);
    box.append({outer, inner});
    return {b, input, view, box};
  }

  TileLoader makeRightLoader() {
    return op.isRhsTransposed()
               ? makeLoader(op.getRhs(), getStoredRightView(op), depth, 64)
               : makeLoader(op.getRhs(), op.getRhsView(), n / multicast, depth);
  }

  Dims getRightCorner(const Tile &tile, const Dim &column, const Dim &step) {
    Dim outer = column, inner = step * depth;
    if (op.isRhsTransposed())
      std::swap(outer, inner);
    return getCorner(op, op.getRhsView(), tile.batch, outer, inner);
  }

  /// The `j`th step of the `i`th round of this block.
  Dim getStep(const Dim &i, int64_t j) {
    return b.bind(block.firstRound + i, op.getSteps() / unroll) * unroll + j;
  }

  /// Blocks that share the right operand each copy a part of it for all.
  void loadRight(TileLoader &loader, Ring::Slot slot, const Tile &tile,
                 const Dim &round) {
    int64_t width = op.isRhsTransposed() ? 64 : n / multicast;
    for (int64_t j : llvm::seq(unroll))
      for (int64_t first = 0; first < n; first += width * multicast) {
        Dim offset = first + (multicast > 1 ? rank * width : 0);
        loader.load(
            slot, j * block.stepBytes + (block.leftRows + offset) * rowBytes,
            getRightCorner(tile, tile.column * n + offset, getStep(round, j)),
            {}, multicast);
      }
  }

  /// The coordinates of the first tap of the window of a tile's first pixel.
  Dims getWindowCorner(const Tile &tile) {
    kernel::TapsAttr taps = op.getTapsAttr();
    Dims sizes = getPixelSizes(op);
    // The last cluster may have a tile to spare, whose corner must still be
    // valid.
    Dims corner = delinearize(
        multicast > 1 ? min(tile.row * m, op.getRows() - 1) : tile.row * m,
        sizes);
    for (size_t i : llvm::seq(sizes.size() - 1))
      corner[i + 1] =
          corner[i + 1] * taps.getStrides()[i] - taps.getBefore()[i];
    return corner;
  }

  void loadLeft(MutableArrayRef<TileLoader> loaders, Ring::Slot slot,
                const Dim &place, const Tile &tile, const Dim &step) {
    kernel::TapsAttr taps = op.getTapsAttr();
    Dims tap{step}, corner;
    if (taps) {
      Dims sizes(taps.getSizes().asArrayRef().begin(),
                 taps.getSizes().asArrayRef().end());
      sizes.push_back(op.getSteps() / product(sizes));
      tap = delinearize(step, sizes);
      for (auto [offset, dilation] :
           llvm::zip(tap, taps.getDilations().asArrayRef()))
        offset *= dilation;
      corner = getWindowCorner(tile);
    }
    // The step within the part that has it.
    Dim own = tap.pop_back_val();
    for (auto [loader, part] : llvm::zip(loaders, op.getLeftParts())) {
      kernel::ViewAttr view = part.second;
      Dim channels = view.getSizes().getDims().back();
      Dims at = corner;
      if (taps)
        at.push_back(tile.batch[0] * (channels / op.getBatch()[0]) +
                     own * depth);
      else
        at = getCorner(op, view, tile.batch, tile.row * m, own * depth);
      Dim steps = ceilDiv(channels, depth);
      b.when(loaders.size() == 1 ? 1 : isLessEqual(0, own) * isLess(own, steps),
             [&] { loader.load(slot, place, at, tap); });
      own = own - steps;
    }
  }

  /// While the last kernel still runs, a block fills its ring with weights, and
  /// the blocks of a column of tiles pull the rest into L2 between them.
  /// Returns the number of rounds that have their weights.
  Dim fetchWeights(TileLoader &right) {
    if (!emitter.isConstant(op.getRhs()) || op.isRhsTransposed())
      return 0;
    Tile tile = block.getTile(0);
    if (block.stationaryWeights) {
      b.loop(op.getSteps(), [&](const Dim &step) {
        right.load(block.stationaryWeights->getSlot(), step * n * rowBytes,
                   getRightCorner(tile, tile.column * n, step));
      });
      return 0;
    }
    Dim early = min(block.rounds, block.schedule.getStages());
    b.loop(early, [&](const Dim &i) {
      loadRight(right, ring.acquire({i, 0}), tile, i);
    });

    constexpr int64_t kMaxPrefetches = 32;
    Dim stride = min(block.rowTiles, 16), turn = tile.row / multicast % stride;
    Dim column = tile.column * n + (multicast > 1 ? rank * (n / multicast) : 0);
    Dim count = ceilDiv((block.rounds - early) * unroll - turn, stride);
    if (block.rounds != early)
      b.loop(min(count, kMaxPrefetches), [&](const Dim &i) {
        Dim step = (block.firstRound + early) * unroll + i * stride + turn;
        right.prefetch(getRightCorner(tile, column, step));
      });
    return early;
  }

  /// For the epilogue's operands that are as large as the result, such as a
  /// residual. Registers cannot hold enough of them to cover memory's latency.
  std::vector<TileLoader> makeEpilogueLoaders() {
    std::vector<TileLoader> loaders;
    Dims sizes{op.getRows(), op.getColumns()};
    if (product(op.getBatch()) != 1 || block.ownTiles == 1)
      return loaders;
    auto view = b.getAttr<kernel::ViewAttr>(0, sizes, getDenseStrides(sizes));
    for (Value input : emitter.getSource().getArguments()) {
      Type type = getElementTypeOrSelf(input);
      int64_t bytes = kernel::getElementBytes(type);
      if ((bytes == 1 || (isa<FloatType>(type) && bytes <= 4)) &&
          (sizes[1] * bytes).isMultipleOf(16) && !emitter.isConstant(input) &&
          product(getDims(input)) == product(sizes) &&
          llvm::any_of(input.getUsers(), llvm::IsaPred<kernel::ExtractOp>))
        loaders.push_back(makeLoader(input, view, m, n));
    }
    return loaders;
  }

  WgmmaBlock &block;
  ThreadBuilder &b;
  Emitter &emitter;
  kernel::ProductOp op;
  Ring &ring;
  int64_t m, n, depth, rowBytes, multicast, unroll;
  Dim rank;
};

} // namespace

void WgmmaBlock::produce() { Producer(*this).build(); }

} // namespace mlir::trt
