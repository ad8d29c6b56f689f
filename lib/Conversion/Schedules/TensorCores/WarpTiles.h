//===- WarpTiles.h - Ampere's copies and tensor cores -----------*- C++ -*-===//
//
// There is no copy engine: all threads of a block start copies of 16 bytes into
// shared memory, from where each warp loads its operands into registers.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WARPTILES_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WARPTILES_H

#include "Epilogue.h"

namespace mlir::trt {

/// The threads of a block, which all have the same role.
class Warps {
public:
  Warps(ThreadBuilder &b, int64_t count);

  /// `resident` such blocks are to fit on a multiprocessor.
  void finish(const Dim &blocks, int64_t resident);

  /// Closes a group of copies.
  void commitCopies();
  /// Waits until at most `pending` of this thread's groups still run.
  void awaitCopies(int64_t pending);
  /// Shows each thread the copies that any of them has waited for.
  void synchronize();

  int64_t threads;
  Dim thread, warp, lane;

private:
  ThreadBuilder &b;
};

/// `stages` buffers for a matrix in shared memory, whose rows are a multiple of
/// 32 bytes long. The 16-byte pieces of a row are permuted, so that those of
/// one column in any 8 neighbouring rows lie in different banks.
class SwizzledTile {
public:
  SwizzledTile(ThreadBuilder &b, const Warps &warps, Type type, int64_t rows,
               int64_t columns, int64_t stages);

  /// Where a piece comes from, in elements. It has the first `length` elements
  /// from there on if it `exists`, and zeros for the rest.
  struct Source {
    Dim offset, exists, length;
  };
  using Locator = function_ref<Source(const Dim &row, const Dim &column)>;

  /// The rows of which this thread copies pieces.
  Dims getOwnRows() const;

  /// One of `count` equal parts of a thread's copies, which are made only where
  /// `isWanted` holds.
  struct Part {
    Dim isWanted = 1;
    int64_t index = 0, count = 1;
  };
  /// Starts to fill a buffer from the kernel's `input`.
  void copy(const Dim &stage, Value input, Locator locate, const Part &part);
  /// The same, for the box at `corner` of a view whose last axis is contiguous.
  void copyBox(const Dim &stage, Value input, kernel::ViewAttr view,
               ArrayRef<Dim> corner, const Part &part);

  /// The four registers of a left operand: 16 rows by 32 bytes.
  Fragment loadLeft(const Dim &stage, const Dim &row, const Dim &column);
  /// Those of two right operands, each of 8 rows by 32 bytes.
  Fragment loadRight(const Dim &stage, const Dim &row, const Dim &column);
  /// The same from 16 rows along the sum, by 16 columns of 16-bit elements.
  Fragment loadTransposed(const Dim &stage, const Dim &row, const Dim &column);

private:
  Value getAddress(const Dim &stage, const Dim &row, const Dim &piece);
  Fragment loadMatrices(Value address, bool isTransposed);
  void copyPiece(Value target, Value input, const Source &source,
                 const Dim &isWanted);

  ThreadBuilder &b;
  const Warps &warps;
  Type type;
  /// The elements in a piece, and the pieces in a row and in a permuted group.
  int64_t rows, unit, pieces, group;
  Value memory;
};

/// Makes operand registers what tensor cores take, which for `f32` is TF32.
Fragment roundOperand(ThreadBuilder &b, Fragment registers, Type type);

/// `sums += lhs * rhs` for 16 rows, 32 bytes of depth, and the 8 columns for
/// each four registers of `sums` and two of `rhs`.
void multiplyInWarp(ThreadBuilder &b, MutableArrayRef<Value> sums,
                    ArrayRef<Value> lhs, ArrayRef<Value> rhs, Type lhsType,
                    Type rhsType);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_WARPTILES_H
