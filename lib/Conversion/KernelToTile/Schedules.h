//===- Schedules.h - The schedules for tensor cores -------------*- C++ -*-===//
//
// A schedule says which block computes which tile, and writes the loop over K
// as if each fetch and each MMA ended at once. It is the same for every target.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_KERNELTOTILE_SCHEDULES_H
#define TRT_LIB_CONVERSION_KERNELTOTILE_SCHEDULES_H

#include "../Scalar.h"
#include "trt/Dialect/Tile/TileBuilder.h"

namespace mlir::trt::tile {

using Values = TileBuilder::Values;

/// A new `tile.grid`, with the builder in its body.
struct Grid {
  struct Size {
    int64_t warps, groups = 1, resident = 1, cluster = 1;
    bool hasProducer = false;
  };
  /// There are `clusters` times `size.cluster` blocks.
  Grid(TileBuilder &b, const Dim &clusters, const Size &size);

  /// The index in `sizes` of the `ordinal`th of this cluster's pieces of work.
  /// The clusters take them in turn.
  Dims getWork(const Dim &ordinal, ArrayRef<Dim> sizes) const;
  /// How many of `total` such pieces this cluster has.
  Dim countWork(const Dim &total) const;
  /// Where this block's share of `total` steps starts, and its length.
  std::pair<Dim, Dim> split(const Dim &total, int64_t parts) const;

  TileBuilder &b;
  GridOp op;
  Dim clusters, cluster, rank, group, warp;
};

/// Each builds the grid that computes `op` and all that follows from it.
void buildGrid(TileBuilder &b, kernel::GemmOp op, Attribute schedule);
void buildGrid(TileBuilder &b, kernel::AttentionOp op, Attribute schedule);
void buildSkinnyGrid(TileBuilder &b, Operation *op,
                     kernel::SkinnyAttr schedule);
void buildRecurrentGrid(TileBuilder &b, Operation *op,
                        kernel::RecurrentAttr schedule);

/// An element's row and column, as `evaluate` and `iota` name them.
Dim getRow(Type tile);
Dim getColumn(Type tile);
Value evaluate(TileBuilder &b, Type tile, Value source, Dims index,
               const Dim &mask = 1, IntegerAttr fault = nullptr,
               bool isRemainder = false);
/// A tile of the shape of `like`. With one bit, it says whether `value` holds.
Scalar iota(TileBuilder &b, Type like, Dim value, unsigned bits = 32);
/// Element `position` of `indices`, which are below `count`.
Dim readIndex(TileBuilder &b, Value indices, const Dim &position,
              const Dim &count);
/// Whether `tile` holds anywhere in the warp.
Dim any(TileBuilder &b, Value tile);
/// A tile with the rows and the layout of `like`.
RankedTensorType getTile(Type like, int64_t columns, Type element = {});
/// `column`, as wide as `like`.
Scalar spread(TileBuilder &b, Value column, Value like);

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_KERNELTOTILE_SCHEDULES_H
