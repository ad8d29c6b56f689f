//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//

#ifndef TRT_DIALECT_TILE_TILE_H
#define TRT_DIALECT_TILE_TILE_H

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

#include "trt/Dialect/Tile/TileDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "trt/Dialect/Tile/TileAttributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "trt/Dialect/Tile/TileTypes.h.inc"

namespace mlir::trt::tile {

/// The bytes along K of one tensor core instruction.
constexpr int64_t kSliceBytes = 32;

/// Whether `type` is a tensor with a layout.
bool isInRegisters(Type type);

/// What a tile of any of the three kinds has.
struct Shape {
  explicit Shape(Type tile);

  int64_t rows, columns;
  Type element;
  /// Null in shared memory.
  LayoutAttr layout;

  /// Of one warp: its blocks of 16 rows, and its columns.
  int64_t getBlocks() const { return rows / 16 / layout.getRowWarps(); }
  int64_t getWarpColumns() const { return columns / layout.getColumnWarps(); }
  /// Of each row of a tensor, the elements in one lane.
  int64_t getLaneColumns() const {
    return std::max<int64_t>(getWarpColumns() / 4, 1);
  }
};

/// The rows that `packed` steps along an inner axis take in a tile.
inline int64_t getPackedRows(uint64_t packed) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(packed));
}

/// Where a row of such a tile lies along the two axes.
struct PackedRow {
  PackedRow(const Dim &row, uint64_t packed) {
    Dim rows = getPackedRows(packed), count = static_cast<int64_t>(packed);
    outer = row / rows;
    inner = min(row % rows, count - 1);
    isPadding = isLessEqual(count, row % rows);
  }

  Dim outer, inner, isPadding;
};

/// The registers that a tensor or an operand takes in each lane.
int64_t countRegisters(Type tile);

} // namespace mlir::trt::tile

#define GET_OP_CLASSES
#include "trt/Dialect/Tile/TileOps.h.inc"

namespace mlir::trt::tile {

/// The grid in a kernel's module, or null.
GridOp findGrid(Operation *kernel);

} // namespace mlir::trt::tile

#endif // TRT_DIALECT_TILE_TILE_H
