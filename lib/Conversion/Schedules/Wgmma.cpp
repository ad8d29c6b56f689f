//===- Wgmma.cpp - Products and convolutions on tensor cores --------------===//
//
// A persistent kernel: each block walks over tiles of the result, and its
// producer runs ahead into the next tile while the epilogue writes the last.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "Tiles.h"
#include "trt/Dialect/Kernel/Hopper.h"

namespace mlir::trt {
namespace {

/// An operand of up to this size stays in L2 beside the others.
constexpr int64_t kCachedBytes = 16 << 20;

/// A tile of the result, counted in tiles.
struct Tile {
  Dims batch;
  Dim row, column;
};

/// A run of sums in one row that a thread holds: of its `block`th 64 rows, the
/// `half`th, and of the tile's columns, the `chunk`th chunk.
struct Unit {
  Dim block, half, chunk;
};

class WgmmaSchedule {
public:
  WgmmaSchedule(kernel::WgmmaAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), schedule(schedule),
        op(*emitter.getSource().getOps<kernel::ProductOp>().begin()),
        m(schedule.getM()), n(schedule.getN()),
        depth(static_cast<int64_t>(op.getDepth())), rowBytes(op.getStepBytes()),
        blocksPerGroup(m / 64 / schedule.getGroups()),
        multicast(schedule.getMulticast()), split(schedule.getSplit()),
        unroll(schedule.getUnroll()), leftRows(kernel::countLoadedRows(op, m)),
        isStationary(schedule.getStationary()),
        stepBytes((leftRows + (isStationary ? 0 : n)) * rowBytes),
        roles(b, schedule.getGroups() * schedule.getTeams(),
              schedule.getResident(), multicast * split),
        ring(b, roles, schedule.getStages(), unroll * stepBytes, multicast),
        turns(b, roles, schedule.getTeams()),
        epilogue(b, emitter, op, roles.lane, n), delivery(b, 1) {
    rowTiles = ceilDiv(op.getRows(), m * multicast);
    columnTiles = ceilDiv(op.getColumns(), n);
    tiles = product(op.getBatch()) * rowTiles * columnTiles;
    int64_t slots =
        hopper::kMultiprocessors * schedule.getResident() / multicast;
    clusters = split > 1 ? tiles : min(tiles, slots);
    Dim block = b.getBlock(clusters * multicast * split);
    cluster = b.bind(block / (multicast * split), clusters);
    ownTiles = clusters == tiles ? 1 : ceilDiv(tiles - cluster, clusters);
    Dim total = op.getSteps() / unroll;
    firstRound = split > 1 ? total * roles.rank / split : 0;
    rounds = total.isMultipleOf(split)
                 ? total / split
                 : b.bind(total * (roles.rank + 1) / split - firstRound,
                          ceilDiv(total, split) + 1);
    // Tensor cores read all rows of a tile, whatever lies there.
    b.allocateShared((m - leftRows) * rowBytes, 16);
    if (split > 1)
      inbox = b.allocateShared(m * n * 4, 16);
    else if (isStationary)
      inbox = b.allocateShared(getStationaryBytes(), 1024);
  }

  void build() {
    roles.run(
        [&] {
          ring.initialize(schedule.getGroups());
          turns.initialize(schedule.getGroups());
          if (inbox) {
            delivery.initialize(1);
            delivery.arriveExpecting(0, isStationary ? getStationaryBytes()
                                                     : m * n * 4);
          }
        },
        [&] { produce(); }, [&] { consume(); });
    roles.finish(clusters * multicast * split);
  }

private:
  int64_t getStationaryBytes() {
    return op.getSteps().getConstantTerm() * n * rowBytes;
  }

  /// Tiles that run at once should share operands in L2. So if the right
  /// operand is large, the result is walked in bands of columns, each from top
  /// to bottom.
  Tile getTile(const Dim &ordinal) {
    int64_t band = 8;
    while (band > 1 && !columnTiles.isMultipleOf(band))
      --band;
    bool isBanded =
        band >= 4 && !isStationary &&
        (op.getColumns() * op.getSteps() * rowBytes).getRange().max >
            kCachedBytes;
    Dims sizes = op.getBatch();
    size_t batchRank = sizes.size();
    sizes.append({isBanded ? columnTiles / band : 1, rowTiles,
                  isBanded ? band : columnTiles});
    Dims index =
        delinearize(b.inOrder(cluster + ordinal * clusters, tiles), sizes);
    for (auto [x, size] : llvm::zip(index, sizes))
      x = b.bind(x, size);
    return {Dims(ArrayRef(index).take_front(batchRank)),
            index[batchRank + 1] * multicast + (multicast > 1 ? roles.rank : 0),
            index[batchRank] * sizes.back() + index.back()};
  }

  //===--- The producer ---------------------------------------------------===//

  /// The coordinates of a box in a batch of matrices.
  Dims getCorner(kernel::ViewAttr view, const Tile &tile, const Dim &outer,
                 const Dim &inner) {
    Dims corner = getBroadcastIndex(
        tile.batch, view.getSizes().getDims().drop_back(2), op.getBatch());
    corner.append({outer, inner});
    return corner;
  }

  TileLoader makeLoader(Value input, kernel::ViewAttr view, int64_t outer,
                        int64_t inner) {
    SmallVector<int64_t> box(view.getSizes().getDims().size() - 2, 1);
    box.append({outer, inner});
    return {b, input, view, box};
  }

  TileLoader makeRightLoader() {
    kernel::ViewAttr view = op.getRhsView();
    if (!op.isRhsTransposed())
      return makeLoader(op.getRhs(), view, n / multicast, depth);
    auto swapped = [&](ShapeAttr list) {
      Dims dims(list.getDims());
      std::swap(dims.back(), dims[dims.size() - 2]);
      return b.getAttr<ShapeAttr>(ArrayRef(dims));
    };
    return makeLoader(op.getRhs(),
                      b.getAttr<kernel::ViewAttr>(view.getOffset(),
                                                  swapped(view.getSizes()),
                                                  swapped(view.getStrides())),
                      depth, 64);
  }

  /// The `j`th step of the `i`th round of this block.
  Dim getStep(const Dim &i, int64_t j) {
    return b.bind(firstRound + i, op.getSteps() / unroll) * unroll + j;
  }

  /// Blocks that share the right operand each copy a part of it for all.
  void loadRight(TileLoader &loader, Ring::Slot slot, const Tile &tile,
                 const Dim &round) {
    bool isTransposed = op.isRhsTransposed();
    int64_t width = isTransposed ? 64 : n / multicast;
    for (int64_t j : llvm::seq(unroll))
      for (int64_t first = 0; first < n; first += width * multicast) {
        Dim offset = first + (multicast > 1 ? roles.rank * width : 0);
        Dim column = tile.column * n + offset, k = getStep(round, j) * depth;
        loader.load(slot, j * stepBytes + (leftRows + offset) * rowBytes,
                    isTransposed ? getCorner(op.getRhsView(), tile, k, column)
                                 : getCorner(op.getRhsView(), tile, column, k),
                    {}, multicast);
      }
  }

  /// The coordinates of the first tap of the window of a tile's first pixel.
  Dims getWindowCorner(const Tile &tile) {
    kernel::TapsAttr taps = op.getTapsAttr();
    Dims sizes(op.getLhsView().getSizes().getDims().drop_back());
    for (size_t i : llvm::seq(sizes.size() - 1))
      sizes[i + 1] = (sizes[i + 1] + taps.getBefore()[i] + taps.getAfter()[i] -
                      (taps.getSizes()[i] - 1) * taps.getDilations()[i] - 1) /
                         taps.getStrides()[i] +
                     1;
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
        at = getCorner(view, tile, tile.row * m, own * depth);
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
    Tile tile = getTile(0);
    if (isStationary) {
      b.loop(op.getSteps(), [&](const Dim &step) {
        right.load(
            {inbox, delivery.get(0)}, step * n * rowBytes,
            getCorner(op.getRhsView(), tile, tile.column * n, step * depth));
      });
      return 0;
    }
    Dim early = min(rounds, schedule.getStages());
    b.loop(early, [&](const Dim &i) {
      loadRight(right, ring.acquire({i, 0}), tile, i);
    });

    constexpr int64_t kMaxPrefetches = 32;
    Dim stride = min(rowTiles, 16), turn = tile.row / multicast % stride;
    Dim column =
        tile.column * n + (multicast > 1 ? roles.rank * (n / multicast) : 0);
    Dim count = ceilDiv((rounds - early) * unroll - turn, stride);
    if (rounds != early)
      b.loop(min(count, kMaxPrefetches), [&](const Dim &i) {
        Dim step = (firstRound + early) * unroll + i * stride + turn;
        right.prefetch(getCorner(op.getRhsView(), tile, column, step * depth));
      });
    return early;
  }

  /// For the epilogue's operands that are as large as the result, such as a
  /// residual. Registers cannot hold enough of them to cover memory's latency.
  std::vector<TileLoader> makeEpilogueLoaders() {
    std::vector<TileLoader> loaders;
    Dims sizes{op.getRows(), op.getColumns()};
    if (product(op.getBatch()) != 1 || ownTiles == 1)
      return loaders;
    auto view = b.getAttr<kernel::ViewAttr>(
        Dim(0), b.getAttr<ShapeAttr>(ArrayRef<Dim>(sizes)),
        b.getAttr<ShapeAttr>(ArrayRef<Dim>(getDenseStrides(sizes))));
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

  void produce() {
    std::vector<TileLoader> left;
    for (auto [input, view] : op.getLeftParts()) {
      left.push_back(
          op.getTaps()
              ? TileLoader(b, input, view, {leftRows, depth}, op.getTapsAttr())
              : makeLoader(input, view, leftRows, depth));
      left.back().prefetchMap();
    }
    TileLoader right = makeRightLoader();
    right.prefetchMap();
    std::vector<TileLoader> residuals = makeEpilogueLoaders();
    Dim early = fetchWeights(right);
    b.awaitLastKernel();

    b.loop(ownTiles, [&](const Dim &ordinal) {
      Tile tile = getTile(ordinal);
      Dim base = ordinal * rounds;
      ring.walk(base, rounds, {},
                [&](const Dim &i, const Ring::Cursor &cursor, ValueRange) {
                  Ring::Slot slot = ring.getSlot(cursor);
                  b.when(isLessEqual(early, base + i), [&] {
                    ring.acquire(cursor);
                    if (!isStationary)
                      loadRight(right, slot, tile, i);
                  });
                  for (int64_t j : llvm::seq(unroll))
                    loadLeft(left, slot, j * stepBytes, tile, getStep(i, j));
                  return Fragment();
                });
      for (TileLoader &loader : residuals)
        loader.prefetch({tile.row * m, tile.column * n});
    });
    // The block must outlive the other one's signals to its barriers.
    if (multicast > 1)
      ring.drain(ownTiles * rounds);
  }

  //===--- The consumers --------------------------------------------------===//

  Fragment multiplyTile(const Dim &ordinal) {
    // A sum that is shorter than a step needs only the slices that it has.
    Dim length = op.getRhsView().getSizes().getDims().back();
    int64_t slices = llvm::divideCeil(std::min(length.getRange().max, depth),
                                      depth * 32 / rowBytes);
    Value rightStart =
        isStationary ? inbox : b.offset(ring.getStart(), leftRows * rowBytes);
    auto left = SharedMatrix::alongDepth(
        b, b.offset(ring.getStart(), group * blocksPerGroup * 64 * rowBytes),
        rowBytes);
    auto right = op.isRhsTransposed()
                     ? SharedMatrix::acrossDepth(b, rightStart, depth)
                     : SharedMatrix::alongDepth(b, rightStart, rowBytes);
    auto multiplyRound = [&](const Dim &i, const Ring::Cursor &cursor,
                             ValueRange state) {
      ring.wait(cursor);
      Fragment next = fenceRegisters(b, state);
      for (int64_t j : llvm::seq(unroll * slices))
        for (int64_t block : llvm::seq(blocksPerGroup)) {
          Dim offset = ring.getOffset(cursor) + j / slices * stepBytes;
          Dim rightOffset =
              isStationary ? (i * unroll + j / slices) * n * rowBytes : offset;
          auto part = MutableArrayRef(next).slice(block * n / 2, n / 2);
          Value rows =
              left.getDescriptor(j % slices, offset + block * 64 * rowBytes);
          llvm::copy(multiply(b, part, rows, right, j % slices, op.getLhsType(),
                              op.getRhsType(), true, rightOffset),
                     part.begin());
        }
      commitProducts(b);
      b.when(isLess(0, i), [&] {
        awaitProducts(b, {}, 1);
        ring.release(ring.getPrevious(cursor));
      });
      return next;
    };
    Dim base = ordinal * rounds;
    Fragment zeros(blocksPerGroup * n / 2, makeScalar(b, op.getSumType(), 0));
    Fragment sums = ring.walk(base, rounds, zeros, multiplyRound);
    turns.pass(team);
    sums = awaitProducts(b, sums);
    if (ownTiles != 1 || multicast > 1)
      b.when(isLess(0, rounds),
             [&] { ring.release(ring.locate(base + rounds - 1)); });
    return sums;
  }

  int64_t countUnits() const {
    return blocksPerGroup * 2 * n / epilogue.getChunk();
  }

  /// Units that share columns come together, as they share a bias.
  Unit getUnit(const Dim &ordinal) const {
    Dims index =
        delinearize(ordinal, {n / epilogue.getChunk(), blocksPerGroup, 2});
    return {index[1], index[2], index[0]};
  }

  Fragment getSums(ArrayRef<Value> sums, int64_t ordinal) const {
    Unit unit = getUnit(ordinal);
    return epilogue.getSums(
        sums.drop_front(unit.block.getConstantTerm() * n / 2),
        unit.half.getConstantTerm(), unit.chunk.getConstantTerm());
  }

  /// `warp` counts through all of a team's.
  Epilogue::Place getPlace(const Tile &tile, const Unit &unit,
                           const Dim &warp) {
    return {tile.batch,
            tile.row * m + (warp / 4 * blocksPerGroup + unit.block) * 64 +
                warp % 4 * 16 + unit.half * 8,
            tile.column * n + unit.chunk * epilogue.getChunk()};
  }

  void preloadUnit(const Tile &tile, const Unit &unit, const Dim &warp) {
    epilogue.preload(getPlace(tile, unit, warp));
  }

  void finishUnit(const Tile &tile, const Unit &unit, const Dim &warp,
                  ArrayRef<Value> sums) {
    epilogue.finish(getPlace(tile, unit, warp), sums);
  }

  Dim getWarp() const { return group * 4 + roles.warp; }

  void computeTile(const Dim &ordinal, const Dim &turn) {
    // The epilogue's operands are fetched before the products, as far as the
    // registers beside the sums allow. The rest follow in batches, because a
    // wait for one load is also a wait for those issued soon after it.
    int64_t spare =
        hopper::getConsumerRegisters(schedule.getGroups() * schedule.getTeams(),
                                     schedule.getResident()) -
        blocksPerGroup * n / 2 - 24;
    Tile tile = getTile(ordinal);
    int64_t fetched = 0, rows = 2 * blocksPerGroup;
    if (epilogue.countOperandRegisters(countUnits(), rows) * 3 / 2 > spare)
      epilogue.anchorLoads();
    // Each finished unit has freed the registers of its sums and its operands.
    auto fetchMore = [&](int64_t finished) {
      int64_t room =
          spare + finished * epilogue.getRun() +
          epilogue.countOperandRegisters(finished / rows * rows, rows);
      for (; fetched < countUnits() &&
             epilogue.countOperandRegisters(fetched + 1, rows) <= room;
           ++fetched)
        preloadUnit(tile, getUnit(fetched), getWarp());
    };
    fetchMore(0);
    turns.take(team, turn);
    Fragment sums = multiplyTile(ordinal);
    int64_t refill = fetched / 2;
    for (int64_t unit : llvm::seq(countUnits())) {
      if (unit >= refill) {
        fetchMore(unit);
        refill = (unit + fetched + 1) / 2;
      }
      finishUnit(tile, getUnit(unit), getWarp(), getSums(sums, unit));
    }
  }

  /// Each block of the cluster has a part of the sum for the whole tile. It
  /// sends each warp's units to the block that is to finish them, which adds
  /// them in a fixed order.
  void computeSplitTile() {
    Tile tile = getTile(0);
    int64_t warps = 4 * schedule.getGroups(), pieces = countUnits() * warps;
    int64_t share = pieces / split;
    auto getPiece = [&](int64_t first) {
      return b.bind(min(first + getWarp(), share - 1) * split + roles.rank,
                    pieces);
    };
    for (int64_t first = 0; first < std::min(share, 4 * warps); first += warps)
      preloadUnit(tile, getUnit(getPiece(first) / warps),
                  getPiece(first) % warps);
    Fragment sums = multiplyTile(0);

    auto vectorType = VectorType::get(4, op.getSumType());
    int64_t quads = epilogue.getRun() / 4;
    auto address = [&](const Dim &from, const Dim &piece, int64_t quad) {
      return b.offset(inbox,
                      ((from * share + piece / split) * quads + quad) * 32 +
                          roles.lane,
                      vectorType);
    };
    for (int64_t unit : llvm::seq(countUnits())) {
      Dim piece = unit * warps + getWarp();
      Fragment values = getSums(sums, unit);
      for (int64_t quad : llvm::seq(quads))
        sendToBlock(b, piece % split, address(roles.rank, piece, quad),
                    delivery.get(0), ArrayRef(values).slice(4 * quad, 4));
    }
    delivery.wait(0, 0, /*isRemote=*/true);

    for (int64_t first = 0; first < share; first += warps)
      b.when(isLess(first + getWarp(), share), [&] {
        Dim piece = getPiece(first);
        Fragment values;
        for (int64_t quad : llvm::seq(quads)) {
          Fragment totals =
              loadFour(b, address(0, piece, quad), op.getSumType());
          for (int64_t from : llvm::seq<int64_t>(1, split))
            for (auto [total, part] :
                 llvm::zip(totals, loadFour(b, address(from, piece, quad),
                                            op.getSumType())))
              total = Scalar(b, total) + part;
          values.append(totals);
        }
        finishUnit(tile, getUnit(piece / warps), piece % warps, values);
      });
  }

  void consume() {
    int64_t teams = schedule.getTeams();
    team = b.bind(roles.warpgroup / schedule.getGroups(), teams);
    group =
        b.bind(roles.warpgroup % schedule.getGroups(), schedule.getGroups());
    if (isStationary)
      delivery.wait(0, 0);
    b.awaitLastKernel();
    if (split > 1)
      return computeSplitTile();
    b.loop(ceilDiv(ownTiles - team, teams),
           [&](const Dim &turn) { computeTile(turn * teams + team, turn); });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::WgmmaAttr schedule;
  kernel::ProductOp op;
  int64_t m, n, depth, rowBytes, blocksPerGroup, multicast, split, unroll,
      leftRows;
  bool isStationary;
  int64_t stepBytes;
  Roles roles;
  Ring ring;
  /// These also keep a team from waiting on the ring more than a phase ahead,
  /// which parity cannot tell.
  Turns turns;
  Epilogue epilogue;
  /// Where the parts of a split sum or stationary weights arrive, and the
  /// barrier that counts them.
  Barriers delivery;
  Value inbox;
  Dim rowTiles, columnTiles, tiles, clusters;
  /// This block's cluster, and its number of tiles, and its part of the sum in
  /// rounds of `unroll` steps.
  Dim cluster, ownTiles, firstRound, rounds;
  Dim team, group;
};

} // namespace

void applySchedule(kernel::WgmmaAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  WgmmaSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
