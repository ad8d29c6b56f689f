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

/// A tile of the result, counted in tiles.
struct Tile {
  Dims batch;
  Dim row, column;
};

/// Eight sums of one row that a thread holds: of its `block`th 64 rows, the
/// `half`th, and of the tile's columns, the `chunk`th 32.
struct Unit {
  Dim block, half, chunk;
};

class WgmmaSchedule {
public:
  WgmmaSchedule(kernel::WgmmaAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), schedule(schedule),
        op(*emitter.getSource().getOps<kernel::ProductOp>().begin()),
        type(getElementTypeOrSelf(op)), m(schedule.getM()), n(schedule.getN()),
        depth(static_cast<int64_t>(op.getDepth())),
        rowBytes(depth * kernel::getElementBytes(type)),
        blocksPerGroup(m / 64 / schedule.getGroups()),
        multicast(schedule.getMulticast()), split(schedule.getSplit()),
        roles(b, schedule.getGroups() * schedule.getTeams(),
              schedule.getResident(), multicast * split),
        ring(b, roles, schedule.getStages(), (m + n) * rowBytes, multicast),
        turns(b, schedule.getTeams()), epilogue(b, emitter, op, roles.lane, n) {
    rowTiles = ceilDiv(op.getRows(), m * multicast);
    columnTiles = ceilDiv(op.getColumns(), n);
    tiles = product(op.getBatch()) * rowTiles * columnTiles;
    int64_t slots =
        hopper::kMultiprocessors * schedule.getResident() / multicast;
    clusters = split > 1 ? tiles : min(tiles, slots);
    Dim block = b.getBlock(clusters * multicast * split);
    cluster = b.bind(block / (multicast * split), clusters);
    ownTiles = clusters == tiles ? 1 : ceilDiv(tiles - cluster, clusters);
    Dim total = op.getSteps();
    firstStep = split > 1 ? total * roles.rank / split : 0;
    steps = total.isMultipleOf(split)
                ? total / split
                : b.bind(total * (roles.rank + 1) / split - firstStep,
                         ceilDiv(total, split) + 1);
    if (split > 1)
      inbox = b.allocateShared(m * n * 4, 16);
  }

  void build() {
    roles.run(
        [&] {
          ring.initialize(schedule.getGroups());
          if (schedule.getTeams() > 1)
            turns.initialize(4 * schedule.getGroups());
        },
        [&] { produce(); }, [&] { consume(); });
    roles.finish(clusters * multicast * split);
  }

private:
  /// Tiles that run at once should share operands in L2. So a wide result is
  /// walked in bands of columns, each from top to bottom.
  Tile getTile(const Dim &ordinal) {
    int64_t band = 8;
    while (band > 1 && !columnTiles.isMultipleOf(band))
      --band;
    bool isBanded = band >= 4 && columnTiles.getRange().max > 12;
    Dims sizes = op.getBatch();
    size_t batchRank = sizes.size();
    sizes.append({isBanded ? columnTiles / band : 1, rowTiles,
                  isBanded ? band : columnTiles});
    Dims index =
        delinearize(b.bind(cluster + ordinal * clusters, tiles), sizes);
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

  /// Blocks that share the right operand each copy a part of it for all.
  void loadRight(TileLoader &loader, Ring::Slot slot, const Tile &tile,
                 const Dim &step) {
    bool isTransposed = op.isRhsTransposed();
    int64_t width = isTransposed ? 64 : n / multicast;
    for (int64_t first = 0; first < n; first += width * multicast) {
      Dim offset = first + (multicast > 1 ? roles.rank * width : 0);
      Dim column = tile.column * n + offset, k = step * depth;
      loader.load(slot, (m + offset) * rowBytes,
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
    Dims corner = delinearize(tile.row * m, sizes);
    for (size_t i : llvm::seq(sizes.size() - 1))
      corner[i + 1] =
          corner[i + 1] * taps.getStrides()[i] - taps.getBefore()[i];
    return corner;
  }

  void loadWindows(TileLoader &loader, Ring::Slot slot, const Tile &tile,
                   const Dim &step) {
    kernel::TapsAttr taps = op.getTapsAttr();
    Dim channels =
        op.getLhsView().getSizes().getDims().back() / op.getBatch()[0];
    Dims sizes(taps.getSizes().asArrayRef().begin(),
               taps.getSizes().asArrayRef().end());
    sizes.push_back(ceilDiv(channels, depth));
    Dims tap = delinearize(step, sizes), corner = getWindowCorner(tile);
    corner.push_back(tile.batch[0] * channels + tap.pop_back_val() * depth);
    for (auto [offset, dilation] :
         llvm::zip(tap, taps.getDilations().asArrayRef()))
      offset *= dilation;
    loader.load(slot, 0, corner, tap);
  }

  void produce() {
    TileLoader left = op.getTaps()
                          ? TileLoader(b, op.getLhs(), op.getLhsView(),
                                       {m, depth}, op.getTapsAttr())
                          : makeLoader(op.getLhs(), op.getLhsView(), m, depth);
    TileLoader right = makeRightLoader();
    left.prefetchMap();
    right.prefetchMap();
    if (op.getInterleaved()) {
      // While the last kernel still runs, the blocks of a column of tiles pull
      // its weights into L2 between them.
      constexpr int64_t kMaxPrefetches = 32;
      Tile tile = getTile(0);
      Dim turn = tile.row / multicast, stride = min(rowTiles, 16);
      Dim column =
          tile.column * n + (multicast > 1 ? roles.rank * (n / multicast) : 0);
      b.when(isLess(turn, stride), [&] {
        b.loop(min(ceilDiv(steps - turn, stride), kMaxPrefetches),
               [&](const Dim &i) {
                 right.prefetch(
                     getCorner(op.getRhsView(), tile, column,
                               (firstStep + i * stride + turn) * depth));
               });
      });
    }
    b.awaitLastKernel();

    b.loop(ownTiles, [&](const Dim &ordinal) {
      Tile tile = getTile(ordinal);
      b.loop(steps, [&](const Dim &i) {
        Ring::Slot slot = ring.acquire(ordinal * steps + i);
        Dim step = b.bind(firstStep + i, op.getSteps());
        if (op.getTaps())
          loadWindows(left, slot, tile, step);
        else
          left.load(
              slot, 0,
              getCorner(op.getLhsView(), tile, tile.row * m, step * depth));
        loadRight(right, slot, tile, step);
      });
    });
  }

  //===--- The consumers --------------------------------------------------===//

  Fragment multiplyTile(const Dim &ordinal) {
    // A sum that is shorter than a step needs only the slices that it has.
    Dim length = op.getRhsView().getSizes().getDims().back();
    int64_t slices = llvm::divideCeil(std::min(length.getRange().max, depth),
                                      depth * 32 / rowBytes);
    Dim base = ordinal * steps;
    Fragment zeros(blocksPerGroup * n / 2, makeScalar(b, b.getF32Type(), 0));
    Fragment sums = b.loop(steps, zeros, [&](const Dim &i, ValueRange state) {
      Value buffer = ring.wait(base + i),
            rightStart = b.offset(buffer, m * rowBytes);
      auto left = SharedMatrix::alongDepth(
          b, b.offset(buffer, group * blocksPerGroup * 64 * rowBytes),
          rowBytes);
      auto right = op.isRhsTransposed()
                       ? SharedMatrix::acrossDepth(b, rightStart, depth)
                       : SharedMatrix::alongDepth(b, rightStart, rowBytes);
      Fragment next = fenceRegisters(b, state);
      for (int64_t slice : llvm::seq(slices))
        for (int64_t block : llvm::seq(blocksPerGroup)) {
          auto part = MutableArrayRef(next).slice(block * n / 2, n / 2);
          llvm::copy(multiply(b, part,
                              left.getDescriptor(slice, block * 64 * rowBytes),
                              right, slice, type),
                     part.begin());
        }
      commitProducts(b);
      b.when(isLess(0, i), [&] {
        awaitProducts(b, {}, 1);
        ring.release(base + i - 1);
      });
      return next;
    });
    if (schedule.getTeams() > 1)
      b.when(isEqual(roles.lane, 0),
             [&] { turns.arrive((team + 1) % schedule.getTeams()); });
    sums = awaitProducts(b, sums);
    b.when(isLess(0, steps), [&] { ring.release(base + steps - 1); });
    return sums;
  }

  int64_t countUnits() const { return blocksPerGroup * 2 * n / 32; }

  /// Units that share columns come together, as they share a bias.
  Unit getUnit(const Dim &ordinal) const {
    Dims index = delinearize(ordinal, {n / 32, blocksPerGroup, 2});
    return {index[1], index[2], index[0]};
  }

  Fragment getSums(ArrayRef<Value> sums, int64_t ordinal) const {
    Unit unit = getUnit(ordinal);
    Dim first = unit.block * (n / 2) + unit.chunk * 16 + unit.half * 2;
    return llvm::map_to_vector(llvm::seq(8), [&](int i) {
      return sums[first.getConstantTerm() + i / 2 * 4 + i % 2];
    });
  }

  /// `warp` counts through all of a team's.
  Epilogue::Place getPlace(const Tile &tile, const Unit &unit,
                           const Dim &warp) {
    return {tile.batch,
            tile.row * m + (warp / 4 * blocksPerGroup + unit.block) * 64 +
                warp % 4 * 16 + unit.half * 8,
            tile.column * n + unit.chunk * 32};
  }

  void preloadUnit(const Tile &tile, int64_t ordinal) {
    if (ordinal < countUnits())
      epilogue.preload(getPlace(tile, getUnit(ordinal), getWarp()));
  }

  void finishUnit(const Tile &tile, const Unit &unit, const Dim &warp,
                  ArrayRef<Value> sums) {
    epilogue.finish(getPlace(tile, unit, warp), sums);
  }

  Dim getWarp() const { return group * 4 + roles.warp; }

  void computeTile(const Dim &ordinal, const Dim &turn) {
    // The epilogue's operands are fetched this many units ahead, as far as the
    // registers beside the sums allow; the first of them before the products.
    int64_t spare =
        hopper::getConsumerRegisters(schedule.getGroups() * schedule.getTeams(),
                                     schedule.getResident()) -
        blocksPerGroup * n / 2 - 32;
    int64_t ahead = std::clamp<int64_t>(
        spare / (4 * epilogue.countVectorOperands() + 4), 0, 8);
    Tile tile = getTile(ordinal);
    for (int64_t unit : llvm::seq(ahead))
      preloadUnit(tile, unit);
    if (schedule.getTeams() > 1)
      turns.wait(team, turn - isEqual(team, 0));
    Fragment sums = multiplyTile(ordinal);
    for (int64_t unit : llvm::seq(countUnits())) {
      preloadUnit(tile, unit + ahead);
      finishUnit(tile, getUnit(unit), getWarp(), getSums(sums, unit));
    }
  }

  /// Each block of the cluster has a part of the sum for the whole tile. It
  /// sends each warp's units to the block that is to finish them, which adds
  /// them in a fixed order.
  void computeSplitTile() {
    Tile tile = getTile(0);
    Fragment sums = multiplyTile(0);
    int64_t warps = 4 * schedule.getGroups(), pieces = countUnits() * warps;
    int64_t share = pieces / split;
    auto vectorType = VectorType::get(4, b.getF32Type());
    auto address = [&](const Dim &from, const Dim &piece, int64_t half) {
      return b.offset(inbox,
                      ((from * share + piece) * 2 + half) * 32 + roles.lane,
                      vectorType);
    };
    for (int64_t unit : llvm::seq(countUnits())) {
      Dim piece = unit * warps + getWarp();
      Fragment values = getSums(sums, unit);
      for (int64_t half : {0, 1})
        storeInCluster(b, address(roles.rank, piece / split, half),
                       piece % split, ArrayRef(values).slice(4 * half, 4));
    }
    roles.arriveInCluster();
    roles.waitInCluster();

    for (int64_t first = 0; first < share; first += warps)
      b.when(isLess(first + getWarp(), share), [&] {
        Dim own = first + getWarp(),
            piece = b.bind(own * split + roles.rank, pieces);
        Fragment values;
        for (int64_t half : {0, 1}) {
          Value total =
              LLVM::LoadOp::create(b, vectorType, address(0, own, half), 16);
          for (int64_t from : llvm::seq<int64_t>(1, split))
            total = LLVM::FAddOp::create(
                b, total,
                LLVM::LoadOp::create(b, vectorType, address(from, own, half),
                                     16));
          for (int64_t i : llvm::seq(4))
            values.push_back(
                LLVM::ExtractElementOp::create(b, total, b.getI32(i)));
        }
        finishUnit(tile, getUnit(piece / warps), piece % warps, values);
      });
  }

  void consume() {
    int64_t teams = schedule.getTeams();
    team = b.bind(roles.warpgroup / schedule.getGroups(), teams);
    group =
        b.bind(roles.warpgroup % schedule.getGroups(), schedule.getGroups());
    b.awaitLastKernel();
    if (split > 1)
      return computeSplitTile();
    b.loop(ceilDiv(ownTiles - team, teams),
           [&](const Dim &turn) { computeTile(turn * teams + team, turn); });
    if (multicast > 1) {
      // The other block may still signal this one's barriers.
      roles.arriveInCluster();
      roles.waitInCluster();
    }
  }

  ThreadBuilder &b;
  kernel::WgmmaAttr schedule;
  kernel::ProductOp op;
  Type type;
  int64_t m, n, depth, rowBytes, blocksPerGroup, multicast, split;
  Roles roles;
  Ring ring;
  /// Passes the tensor cores from team to team. It also keeps a team from
  /// waiting on the ring more than a phase ahead, which parity cannot tell.
  Barriers turns;
  Epilogue epilogue;
  Value inbox;
  Dim rowTiles, columnTiles, tiles, clusters;
  /// This block's cluster, and its number of tiles and part of the sum.
  Dim cluster, ownTiles, firstStep, steps;
  Dim team, group;
};

} // namespace

void applySchedule(kernel::WgmmaAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  WgmmaSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
