//===- WgmmaBlock.h - What a product's two roles share ----------*- C++ -*-===//
//
// The kernel is persistent: each block walks over tiles of the result, and its
// producer runs ahead into the next tile while its consumers finish the last.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WGMMABLOCK_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WGMMABLOCK_H

#include "HopperTiles.h"

namespace mlir::trt {

/// A block's share of a product, and its shared memory.
struct WgmmaBlock {
  WgmmaBlock(kernel::WgmmaAttr schedule, ThreadBuilder &b, Emitter &emitter);

  /// A tile of the result, counted in tiles.
  struct Tile {
    Dims batch;
    Dim row, column;
  };
  /// The `ordinal`th of this block's tiles.
  Tile getTile(const Dim &ordinal);

  /// The program of the thread that fills the ring.
  void produce();
  /// The program of the warpgroups that multiply and run the epilogue.
  void consume();

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::WgmmaAttr schedule;
  kernel::ProductOp op;
  /// A step of the sum is `depth` elements or `rowBytes` long. In the ring it
  /// takes `stepBytes`, starting with `leftRows` rows of the left operand.
  int64_t depth, rowBytes, leftRows, stepBytes;
  Roles roles;
  Ring ring;
  /// These also keep a team from waiting on the ring more than a phase ahead,
  /// which parity cannot tell.
  Turns turns;
  /// For weights that the block copies only once, and so not through the ring.
  std::optional<Inbox> stationaryWeights;
  /// For the other blocks' parts of a split sum.
  std::optional<Inbox> partialSums;
  Dim rowTiles, columnTiles, tiles, clusters;
  /// This block's cluster and its number of tiles.
  Dim cluster, ownTiles;
  /// Its part of the sum, in rounds of `unroll` steps.
  Dim firstRound, rounds;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WGMMABLOCK_H
