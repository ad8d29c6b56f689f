//===- Quantized.h - Tensors as narrow data and scales ----------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_QUANTIZED_H
#define TRT_LIB_TRANSFORMS_PRECISION_QUANTIZED_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// A tensor as `(data - zero) * scale`. Both parameters broadcast to the data,
/// and either may be null.
struct Quantized {
  Value data, scale, zero;
  /// Of the op that dequantizes.
  Location location;

  static Quantized of(DequantizeOp op);
  /// Looks through float casts, views, padding, concatenations and constant
  /// factors for a dequantize, or for a cast of narrow data less an integer.
  /// What it builds on the way may be left unused.
  static std::optional<Quantized> find(TensorBuilder &b, Value tensor,
                                       int depth = 16);
  /// The result of `op`, a view, gather or concatenation, on such operands.
  static std::optional<Quantized> after(TensorBuilder &b, Operation *op,
                                        ArrayRef<Quantized> operands);

  Type getType() const { return getElementTypeOrSelf(data); }
  /// Whether one positive scale and one zero, both literals, serve all
  /// elements. Then the data has the order of the values.
  bool isUniform() const;
  bool isUniformLike(const Quantized &other) const;

  /// Whether the parameters are the same within each `block` places of `axis`,
  /// or along all of it.
  bool isEvenInBlocks(size_t axis, const Dim &block) const;
  bool isEvenAlong(size_t axis) const {
    return isEvenInBlocks(axis, getDims(data)[axis]);
  }
  /// `parameter`, with size 1 on the axes along which both are even.
  Value shrink(TensorBuilder &b, Value parameter) const;
};

/// What the largest magnitude of a tensor becomes in `i8` or `f8E4M3FN`.
inline double getLimit(Type quantized) {
  return quantized.isInteger() ? 127 : 448;
}
/// Whether `type` has at most 8 bits, and `f16` holds all its values.
bool isNarrow(Type type);
/// Looks through casts between floats of 16 bits and more.
Value skipFloatCasts(Value value);
/// A copy of `op` whose first operands are `operands`, with their element type.
Value cloneOn(TensorBuilder &b, Operation *op, ValueRange operands);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_QUANTIZED_H
