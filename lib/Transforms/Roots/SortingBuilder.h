//===- SortingBuilder.h - Scans and sorts of any length ---------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_SORTINGBUILDER_H
#define TRT_LIB_TRANSFORMS_ROOTS_SORTINGBUILDER_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// Builds scans and sorts from a fixed number of launches. Positions and counts
/// are `i32`.
class SortingBuilder : public TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;

  /// Running totals along axis 1 of three, in which `x` has its compute type.
  Value scan(ReduceKind kind, Value x, bool isExclusive = false);
  /// How many of the `flags` up to each one are set. The list may go on past
  /// their end, repeating the total.
  Value countUp(Value flags);
  /// The last element of a list, as an `i64` scalar; 0 if there is none.
  Value getTotal(Value counts);
  /// For each `j` below `size`, how many elements of `sorted` are at most `j`.
  /// After `countUp`, that is the position of the set flag number `j`.
  Value search(Value sorted, const Dim &size);

  enum class Order : uint8_t { Ascending, Descending };
  /// The first `keep` positions of each row in stable sorted order. `keys` is
  /// `[row, position, column]`, and has at least `keep` positions.
  Value sort(Value keys, Order order, const Dim &keep);
  /// All positions of a list, in stable ascending order.
  Value sort(Value list);

  Value flatten(Value x) { return reshape(x, product(getDims(x))); }
  /// 0, 1, ... along `axis` of a tensor of `rank` whose other sizes are 1.
  Value iota(const Dim &size, int64_t axis = 0, int64_t rank = 1);
  /// Takes slices, or with `elements` single elements, along `axis`.
  Value gather(Value data, Value indices, int64_t axis = 0,
               IndexingMode mode = IndexingMode::slices);
  Value where(Value condition, Value onTrue, Value onFalse);
  /// An integer with the rank and element type of `like`.
  Value integerLike(Value like, const Dim &value);

  /// The right operand of these is a tensor, a Dim or an integer.
#define TRT_DEFINE_BINARY(name, kind)                                          \
  template <typename T>                                                        \
  Value name(Value lhs, T rhs) {                                               \
    return elementwise(ElementwiseKind::kind, lhs, asTensor(lhs, rhs));        \
  }
  TRT_DEFINE_BINARY(add, add)
  TRT_DEFINE_BINARY(sub, sub)
  TRT_DEFINE_BINARY(mul, mul)
  TRT_DEFINE_BINARY(div, div)
  TRT_DEFINE_BINARY(minimum, min)
  TRT_DEFINE_BINARY(maximum, max)
  TRT_DEFINE_BINARY(equal, equal)
  TRT_DEFINE_BINARY(less, less)
  TRT_DEFINE_BINARY(lessEqual, less_equal)
  TRT_DEFINE_BINARY(greater, greater)
  TRT_DEFINE_BINARY(greaterEqual, greater_equal)
  TRT_DEFINE_BINARY(logicalAnd, logical_and)
  TRT_DEFINE_BINARY(logicalOr, logical_or)
#undef TRT_DEFINE_BINARY

private:
  Value asTensor(Value, Value x) { return x; }
  Value asTensor(Value like, const Dim &x) { return integerLike(like, x); }
  Value scanWithOverhang(ReduceKind kind, Value x);
  Value padWithIdentity(ReduceKind kind, Value x, const Dim &before,
                        const Dim &after);
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_SORTINGBUILDER_H
