//===- Places.h - Where the elements of a root end up -----------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_PLACES_H
#define TRT_DIALECT_KERNEL_PLACES_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::kernel {

/// The thread that finishes one position of a GEMM has that element of each of
/// its results. This finds the elements of later tensors that follow from those
/// alone, through slices, transposes and concatenations too. Each element of
/// such a tensor has exactly one position that it follows from.
class Places {
public:
  /// An element that exists where `mask` holds.
  struct Place {
    Dims index;
    Dim mask;
    bool operator==(const Place &) const = default;
  };

  /// Whether `op` is a GEMM. The host's matmuls count too, so that its tests
  /// cover this.
  static bool serves(Operation *op);

  explicit Places(Operation *root);
  /// As if one thread had each two columns of `x` that are `distance` apart, in
  /// blocks of twice that many.
  Places(Value x, int64_t distance);

  bool contains(Value tensor) const { return places.contains(tensor); }
  /// Adds the result of `op`, unless its elements have no one position each.
  bool follow(Operation *op);
  /// Follows all later ops of the block that it can and `may`, and gives them
  /// in order. It gives none unless they reach a cache: a `kernel.append`, or a
  /// scatter.
  SmallVector<Operation *> followToCache(function_ref<bool(Operation *)> may);

  /// In terms of the root's position `$0, $1, ...`. Those of a scatter are
  /// elements of its updates.
  SmallVector<Place> get(Value tensor) const;

private:
  using List = SmallVector<Place, 2>;

  /// A symbol for `index`, which lies in `[0, count)`. A quotient and a
  /// remainder would merge in a sum, which then would not divide again.
  Dim name(const Dim &index, const Dim &count);
  Dim expand(const Dim &index) const;
  /// A scatter stores no vectors, so it follows only a GEMM that has few rows.
  bool hasFewRows() const;
  List slice(SliceOp op) const;
  List concatenate(ConcatOp op) const;
  List combine(Operation *pointwise) const;

  SmallVector<Value> sources;
  DenseMap<Value, List> places;
  /// Each symbol, and what it stands for.
  SmallVector<std::pair<Dim, Dim>, 0> names;
};

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_PLACES_H
