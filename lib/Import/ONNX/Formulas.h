//===- Formulas.h - What several families of operators share ----*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_FORMULAS_H
#define TRT_LIB_IMPORT_ONNX_FORMULAS_H

#include "Node.h"

namespace mlir::trt::importer {

/// `value` as a tensor of rank 0 with the element type of `like`.
Tensor numberLike(Tensor like, const Dim &value);
/// The elements of `x` along `axis` of a tensor whose other sizes are 1.
Tensor along(Tensor x, int64_t axis, int64_t rank);
/// Moves axis `from`, which `x` has, to position `to`.
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
/// Repeats each element along `axis`, which `x` has, `count` times in a row.
Tensor repeatEach(Tensor x, int64_t axis, const Dim &count);
Tensor join(ArrayRef<Tensor> parts, int64_t axis);
/// The slices at `indices` along `axis`; zeros for an index past the end.
Tensor take(Tensor x, Tensor indices, int64_t axis);
/// Extends `axis` at its end with `fill`, or crops it, to `size`.
Tensor padTo(Tensor x, int64_t axis, const Dim &size, double fill = 0);
/// With NumPy's broadcasting, and its rules for vectors.
Tensor matmul(Tensor a, Tensor b);
Tensor logSoftmax(Tensor x, int64_t axis);
/// Whole floats as `i64`. NaN and huge values lie outside of any tensor.
Tensor toPositions(Tensor x);

/// Fails unless `x`, which the operator calls `name`, has `rank` axes.
LogicalResult checkRank(Tensor x, StringRef name, int64_t rank);
/// The type that the attribute `name` gives, if it is there and not 0.
Type getTypeAttribute(Node &node, StringRef name, Type fallback);

/// How a window moves over the axes of an image.
struct Window {
  SmallVector<int64_t> strides, dilations;
  Dims before, after;
};

/// Reads the window's attributes for an input of `sizes`, batch and channels
/// included.
FailureOr<Window> getWindow(Node &node, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> taps);
/// A convolution with the attributes of `node`, and no bias.
Tensor convolve(Node &node, Tensor x, Tensor filter);
/// Adds input `index`, if it is there, with one element for each channel.
Tensor addBias(Node &node, Tensor y, size_t index);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_FORMULAS_H
