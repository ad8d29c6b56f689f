//===- StridedView.h - Views that need no kernel ----------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_STRIDEDVIEW_H
#define TRT_LIB_TRANSFORMS_ROOTS_STRIDEDVIEW_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// A tensor as an offset and strides into the memory of `source`. An axis that
/// has size 1 or is broadcast has stride 0.
struct StridedView {
  Value source;
  Dim offset;
  Dims sizes, strides;

  /// Looks through as many views as are strided together.
  static StridedView of(Value tensor) { return of(tensor, getDims(tensor)); }
  /// The same for a reshape of `tensor` to `sizes`.
  static StridedView of(Value tensor, ArrayRef<Dim> sizes);

  /// Whether TMA can read this, with `axis` contiguous. The first
  /// `batchRank` axes may be broadcast.
  bool isCopyable(size_t axis, size_t batchRank) const;

  /// Broadcast axes get size 1, and the contiguous axis is the only one with
  /// stride 1.
  kernel::ViewAttr getAttr(size_t contiguousAxis) const;
};

/// A view of `tensor` that TMA can read along the last axis. Where
/// there is none, it is a view of a copy.
StridedView makeCopyable(TensorBuilder &builder, Value tensor,
                         size_t batchRank);

/// How many elements fill the 16 bytes in which rows are copied.
int64_t getAlignedElements(Value tensor);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_STRIDEDVIEW_H
