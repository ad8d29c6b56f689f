//===- RotateLoop.h - Moving work into the next iteration -------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_TILE_ROTATELOOP_H
#define TRT_LIB_TRANSFORMS_TILE_ROTATELOOP_H

#include "trt/Dialect/Tile/Tile.h"

namespace mlir::trt::tile {

/// An op of a loop's body that is to run one iteration later, after `anchor`.
struct Deferred {
  Operation *op, *anchor;
};

/// Replaces `loop`, which counts from 0, by its first iteration without the
/// `deferred` ops, a loop in which each iteration runs those of the one before,
/// and those of the last. They include `mma`, whose result the loop carries.
void rotateLoop(scf::ForOp loop, MmaOp mma, ArrayRef<Deferred> deferred);

} // namespace mlir::trt::tile

#endif // TRT_LIB_TRANSFORMS_TILE_ROTATELOOP_H
