//===- Wgmma.cpp - Products and convolutions on Hopper --------------------===//

#include "../Schedules.h"
#include "WgmmaBlock.h"

namespace mlir::trt {

WgmmaBlock::WgmmaBlock(kernel::WgmmaAttr schedule, ThreadBuilder &b,
                       Emitter &emitter)
    : b(b), emitter(emitter), schedule(schedule),
      op(emitter.getRoot<kernel::ProductOp>()),
      depth(static_cast<int64_t>(op.getDepth())), rowBytes(op.getStepBytes()),
      leftRows(kernel::countLoadedRows(op, schedule.getM())),
      stepBytes((leftRows + (schedule.getStationary() ? 0 : schedule.getN())) *
                rowBytes),
      roles(b, schedule.getGroups() * schedule.getTeams(),
            schedule.getResident(),
            schedule.getMulticast() * schedule.getSplit()),
      ring(b, roles, schedule.getStages(), schedule.getUnroll() * stepBytes,
           schedule.getMulticast()),
      turns(b, roles, schedule.getTeams()) {
  int64_t m = schedule.getM(), n = schedule.getN();
  int64_t multicast = schedule.getMulticast(), split = schedule.getSplit();
  rowTiles = ceilDiv(op.getRows(), m * multicast);
  columnTiles = ceilDiv(op.getColumns(), n);
  tiles = product(op.getBatch()) * rowTiles * columnTiles;
  int64_t slots = kernel::getTarget(op).multiprocessors *
                  schedule.getResident() / multicast;
  clusters = split > 1 ? tiles : min(tiles, slots);
  Dim block = b.getBlock(clusters * multicast * split);
  cluster = b.bind(block / (multicast * split), clusters);
  ownTiles = clusters == tiles ? 1 : ceilDiv(tiles - cluster, clusters);
  Dim total = op.getSteps() / schedule.getUnroll();
  firstRound = split > 1 ? total * roles.rank / split : 0;
  rounds = total.isMultipleOf(split)
               ? total / split
               : b.bind(total * (roles.rank + 1) / split - firstRound,
                        ceilDiv(total, split) + 1);
  // Tensor cores read all rows of a tile, whatever lies there.
  b.allocateShared((m - leftRows) * rowBytes, 16);
  if (split > 1)
    partialSums.emplace(b, roles, m * n * 4, 16);
  if (schedule.getStationary())
    stationaryWeights.emplace(
        b, roles, op.getSteps().getConstantTerm() * n * rowBytes, 1024);
}

/// Tiles that run at once should share operands in L2. So if the right
/// operand is large, the result is walked in bands of columns, each from top
/// to bottom.
WgmmaBlock::Tile WgmmaBlock::getTile(const Dim &ordinal) {
  // An operand of up to this size stays in L2 beside the others.
  constexpr int64_t kCachedBytes = 16 << 20;
  int64_t multicast = schedule.getMulticast();
  int64_t band = 8;
  while (band > 1 && !columnTiles.isMultipleOf(band))
    --band;
  bool isBanded = band >= 4 && !stationaryWeights &&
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

void applySchedule(kernel::WgmmaAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  WgmmaBlock block(schedule, b, emitter);
  block.roles.run(
      [&] {
        block.ring.initialize(schedule.getGroups());
        block.turns.initialize(schedule.getGroups());
        if (block.partialSums)
          block.partialSums->initialize();
        if (block.stationaryWeights)
          block.stationaryWeights->initialize();
      },
      [&] { block.produce(); }, [&] { block.consume(); });
  block.roles.finish(block.clusters * schedule.getMulticast() *
                     schedule.getSplit());
}

} // namespace mlir::trt
