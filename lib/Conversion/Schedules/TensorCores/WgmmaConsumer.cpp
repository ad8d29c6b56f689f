//===- WgmmaConsumer.cpp - Multiplying tiles, and their epilogue ----------===//

#include "WgmmaBlock.h"
#include "trt/Dialect/Kernel/Hopper.h"

namespace mlir::trt {
namespace {

using Tile = WgmmaBlock::Tile;

/// A run of sums in one row that a thread holds: of its `slab`th 64 rows, the
/// `half`th, and of the tile's columns, the `chunk`th chunk.
struct Unit {
  Dim slab, half, chunk;
};

class Consumer {
public:
  explicit Consumer(WgmmaBlock &block)
      : block(block), b(block.b), schedule(block.schedule), op(block.op),
        roles(block.roles), ring(block.ring), m(schedule.getM()),
        n(schedule.getN()), slabs(m / 64 / schedule.getGroups()),
        epilogue(b, block.emitter, op, roles.lane, n),
        team(b.bind(roles.warpgroup / schedule.getGroups(),
                    schedule.getTeams())),
        group(b.bind(roles.warpgroup % schedule.getGroups(),
                     schedule.getGroups())) {}

  void build() {
    if (block.stationaryWeights)
      block.stationaryWeights->wait();
    b.awaitLastKernel();
    if (block.partialSums)
      return computeSplitTile();
    int64_t teams = schedule.getTeams();
    b.loop(ceilDiv(block.ownTiles - team, teams),
           [&](const Dim &turn) { computeTile(turn * teams + team, turn); });
  }

private:
  Fragment multiplyTile(const Dim &ordinal) {
    int64_t depth = block.depth, rowBytes = block.rowBytes,
            unroll = schedule.getUnroll();
    // A sum that is shorter than a step needs only the slices that it has.
    Dim length = op.getRhsView().getSizes().getDims().back();
    int64_t slices = llvm::divideCeil(std::min(length.getRange().max, depth),
                                      depth * 32 / rowBytes);
    Value rightStart =
        block.stationaryWeights
            ? block.stationaryWeights->getSlot().buffer
            : b.offset(ring.getStart(), block.leftRows * rowBytes);
    auto left = SharedMatrix::alongDepth(
        b, b.offset(ring.getStart(), group * slabs * 64 * rowBytes), rowBytes);
    auto right = op.isRhsTransposed()
                     ? SharedMatrix::acrossDepth(b, rightStart, depth)
                     : SharedMatrix::alongDepth(b, rightStart, rowBytes);
    // Starts the `j`th slice of the `i`th round, for one slab.
    auto start = [&](ValueRange sums, const Dim &i, const Ring::Cursor &cursor,
                     int64_t j, int64_t slab, bool accumulates) {
      Dim offset = ring.getOffset(cursor) + j / slices * block.stepBytes;
      Dim rightOffset = block.stationaryWeights
                            ? (i * unroll + j / slices) * n * rowBytes
                            : offset;
      Value rows =
          left.getDescriptor(j % slices, offset + slab * 64 * rowBytes);
      return multiply(b, sums, rows, right, j % slices, op.getLhsType(),
                      op.getRhsType(), accumulates, rightOffset);
    };
    auto getSlab = [&](Fragment &sums, int64_t slab) {
      return MutableArrayRef(sums).slice(slab * n / 2, n / 2);
    };
    auto multiplyRound = [&](const Dim &i, const Ring::Cursor &cursor,
                             ValueRange state) {
      ring.wait(cursor);
      Fragment next = fenceRegisters(b, state);
      for (int64_t j : llvm::seq(unroll * slices))
        for (int64_t slab : llvm::seq(slabs))
          llvm::copy(start(getSlab(next, slab), i, cursor, j, slab, true),
                     getSlab(next, slab).begin());
      commitProducts(b);
      b.when(isLess(0, i), [&] {
        awaitProducts(b, {}, 1);
        ring.release(ring.getPrevious(cursor));
      });
      return next;
    };
    // One slab's partial sums at a time. While a warpgroup adds them, another
    // has the tensor cores.
    auto promoteRound = [&](const Dim &i, const Ring::Cursor &cursor,
                            ValueRange state) {
      constexpr int64_t kSlices = kernel::ProductOp::kPromotionInterval / 32;
      ring.wait(cursor);
      Fragment next = state;
      for (int64_t first = 0; first < unroll * slices; first += kSlices)
        for (int64_t slab : llvm::seq(slabs)) {
          int64_t end = std::min(first + kSlices, unroll * slices);
          Fragment part = fenceRegisters(
              b, Fragment(n / 2, LLVM::UndefOp::create(b, b.getF32Type())));
          for (int64_t j : llvm::seq(first, end))
            part = start(part, i, cursor, j, slab, j > first);
          commitProducts(b);
          part = awaitProducts(b, part);
          if (end == unroll * slices && slab == slabs - 1)
            ring.release(cursor);
          for (auto [sum, term] : llvm::zip_equal(getSlab(next, slab), part))
            sum = Scalar(b, sum) + term;
        }
      return next;
    };
    Dim base = ordinal * block.rounds;
    Fragment zeros(slabs * n / 2, makeScalar(b, op.getSumType(), 0));
    if (op.getPromoted()) {
      Fragment sums = ring.walk(base, block.rounds, zeros, promoteRound);
      block.turns.pass(team);
      return sums;
    }
    Fragment sums = ring.walk(base, block.rounds, zeros, multiplyRound);
    block.turns.pass(team);
    sums = awaitProducts(b, sums);
    if (block.ownTiles != 1 || schedule.getMulticast() > 1)
      b.when(isLess(0, block.rounds),
             [&] { ring.release(ring.locate(base + block.rounds - 1)); });
    return sums;
  }

  int64_t countUnits() const { return slabs * 2 * n / epilogue.getChunk(); }

  /// Units that share columns come together, as they share a bias.
  Unit getUnit(const Dim &ordinal) const {
    Dims index = delinearize(ordinal, {n / epilogue.getChunk(), slabs, 2});
    return {index[1], index[2], index[0]};
  }

  Fragment getSums(ArrayRef<Value> sums, int64_t ordinal) const {
    Unit unit = getUnit(ordinal);
    return epilogue.getSums(
        sums.drop_front(unit.slab.getConstantTerm() * n / 2),
        unit.half.getConstantTerm(), unit.chunk.getConstantTerm());
  }

  /// `warp` counts through all of a team's.
  Epilogue::Place getPlace(const Tile &tile, const Unit &unit,
                           const Dim &warp) {
    return {tile.batch,
            tile.row * m + (warp / 4 * slabs + unit.slab) * 64 + warp % 4 * 16 +
                unit.half * 8,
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
        (slabs + op.getPromoted()) * n / 2 - 24;
    Tile tile = block.getTile(ordinal);
    int64_t fetched = 0, rows = 2 * slabs;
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
    block.turns.take(team, turn);
    Fragment sums = multiplyTile(ordinal);
    int64_t refill = fetched / 2;
    for (int64_t unit : llvm::seq(countUnits())) {
      if (unit >= refill) {
        fetchMore(unit);
        refill = (unit + fetched + 1) / 2;
      }
      finishUnit(tile, getUnit(unit), getWarp(), getSums(sums, unit));
    }
    Fragment samples;
    for (int64_t unit : llvm::seq(rows))
      samples.push_back(getSums(sums, unit).front());
    epilogue.repair(samples, countUnits(), [&](const Dim &unit) {
      return getPlace(tile, getUnit(unit), getWarp());
    });
  }

  /// Each block of the cluster has a part of the sum for the whole tile. It
  /// sends each warp's units to the block that is to finish them, which adds
  /// them in a fixed order.
  void computeSplitTile() {
    Tile tile = block.getTile(0);
    int64_t warps = 4 * schedule.getGroups(), pieces = countUnits() * warps;
    int64_t split = schedule.getSplit(), share = pieces / split;
    auto getPiece = [&](int64_t first) {
      return b.bind(min(first + getWarp(), share - 1) * split + roles.rank,
                    pieces);
    };
    for (int64_t first = 0; first < std::min(share, 4 * warps); first += warps)
      preloadUnit(tile, getUnit(getPiece(first) / warps),
                  getPiece(first) % warps);
    Fragment sums = multiplyTile(0);

    Inbox &inbox = *block.partialSums;
    auto getParcel = [&](const Dim &from, const Dim &piece) {
      return from * share + piece / split;
    };
    for (int64_t unit : llvm::seq(countUnits())) {
      Dim piece = unit * warps + getWarp();
      inbox.send(piece % split, getParcel(roles.rank, piece),
                 getSums(sums, unit));
    }
    inbox.wait(/*isRemote=*/true);

    for (int64_t first = 0; first < share; first += warps)
      b.when(isLess(first + getWarp(), share), [&] {
        Dim piece = getPiece(first);
        auto read = [&](int64_t from) {
          return inbox.read(getParcel(from, piece), epilogue.getRun(),
                            op.getSumType());
        };
        Fragment values = read(0);
        for (int64_t from : llvm::seq<int64_t>(1, split))
          for (auto [total, part] : llvm::zip(values, read(from)))
            total = Scalar(b, total) + part;
        finishUnit(tile, getUnit(piece / warps), piece % warps, values);
        epilogue.repair(values.front(), 1, [&](const Dim &) {
          return getPlace(tile, getUnit(piece / warps), piece % warps);
        });
      });
  }

  WgmmaBlock &block;
  ThreadBuilder &b;
  kernel::WgmmaAttr schedule;
  kernel::ProductOp op;
  Roles &roles;
  Ring &ring;
  /// A warpgroup has `slabs` times 64 of the tile's `m` rows.
  int64_t m, n, slabs;
  Epilogue epilogue;
  /// This warpgroup's team, and its place in that.
  Dim team, group;
};

} // namespace

void WgmmaBlock::consume() { Consumer(*this).build(); }

} // namespace mlir::trt
