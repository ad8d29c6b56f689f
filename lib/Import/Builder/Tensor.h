//===- Tensor.h - Formulas on tensors ---------------------------*- C++ -*-===//
//
// Adds NumPy's conventions to the dialect, so that an operator reads like its
// definition. Everything here takes any shape and type, and reports misuse to
// the builder.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_IMPORT_BUILDER_TENSOR_H
#define TRT_LIB_IMPORT_BUILDER_TENSOR_H

#include "trt/Dialect/TRT/TRT.h"

namespace mlir::trt::importer {

class Builder;
using Axes = SmallVector<int64_t, 4>;

/// The axes from `begin` up to `end`, if there are any.
Axes getAxes(int64_t begin, int64_t end);

/// A value, and the builder that adds its users.
class Tensor : public Value {
public:
  Tensor() = default;
  Tensor(Builder &builder, Value value) : Value(value), builder(&builder) {}

  Builder &getBuilder() const { return *builder; }
  Dims dims() const { return getDims(*this); }
  int64_t rank() const { return getRank(*this); }
  Type elementType() const { return getElementTypeOrSelf(*this); }
  bool isFloat() const { return isa<FloatType>(elementType()); }

  /// A constant of this tensor's rank and element type.
  Tensor scalar(double value) const;
  Tensor cast(Type type) const;
  /// Casts floats that are narrower than f32 to it, so that a composition of
  /// several ops rounds only once.
  Tensor widen() const;

  Tensor reshape(ArrayRef<Dim> shape) const;
  /// Adds axes of size 1 in front, up to `newRank`.
  Tensor withRank(int64_t newRank) const;
  /// Adds axes of size 1 behind, so that this starts at axis 1 of `newRank`.
  Tensor alongChannels(int64_t newRank) const;
  Tensor transpose(ArrayRef<int64_t> permutation) const;
  Tensor broadcast(ArrayRef<Dim> shape) const;
  Tensor slice(int64_t axis, const Dim &start, const Dim &size,
               const Dim &stride = 1) const;
  /// Keeps `axes`, with size 1.
  Tensor reduce(ReduceKind kind, ArrayRef<int64_t> axes) const;
  /// Removes `axes`, which have size 1.
  Tensor squeeze(ArrayRef<int64_t> axes) const;

private:
  Builder *builder = nullptr;
};

/// The outputs of a node or a region, which nothing reads if the builder has
/// failed.
struct Results : SmallVector<Tensor, 1> {
  using SmallVector::SmallVector;
  Results(Tensor only) { push_back(only); } // NOLINT(*-explicit-*)
};

/// The second operand of a function: a tensor, or a number of the first's type.
class Operand {
public:
  Operand(Tensor tensor) : tensor(tensor) {} // NOLINT(*-explicit-*)
  Operand(double number) : number(number) {} // NOLINT(*-explicit-*)
  Tensor like(Tensor x) const { return tensor ? tensor : x.scalar(number); }

private:
  Tensor tensor;
  double number = 0;
};

Tensor apply(UnaryKind kind, Tensor x);
Tensor apply(ActivationKind kind, Tensor x, std::optional<float> alpha = {},
             std::optional<float> beta = {});
Tensor apply(ElementwiseKind kind, Tensor a, Operand b);
Tensor where(Tensor condition, Tensor a, Operand b);

inline Tensor abs(Tensor x) { return apply(UnaryKind::abs, x); }
inline Tensor exp(Tensor x) { return apply(UnaryKind::exp, x); }
inline Tensor log(Tensor x) { return apply(UnaryKind::log, x); }
inline Tensor sqrt(Tensor x) { return apply(UnaryKind::sqrt, x); }
inline Tensor operator-(Tensor x) { return apply(UnaryKind::neg, x); }
inline Tensor operator~(Tensor x) { return apply(UnaryKind::logical_not, x); }

#define TRT_DEFINE_BINARY(name, kind)                                          \
  inline Tensor name(Tensor a, Operand b) {                                    \
    return apply(ElementwiseKind::kind, a, b);                                 \
  }
TRT_DEFINE_BINARY(operator+, add)
TRT_DEFINE_BINARY(operator-, sub)
TRT_DEFINE_BINARY(operator*, mul)
TRT_DEFINE_BINARY(operator/, div)
TRT_DEFINE_BINARY(operator&, logical_and)
TRT_DEFINE_BINARY(operator|, logical_or)
TRT_DEFINE_BINARY(operator<, less)
TRT_DEFINE_BINARY(operator>, greater)
TRT_DEFINE_BINARY(equal, equal)
TRT_DEFINE_BINARY(pow, pow)
TRT_DEFINE_BINARY(minimum, min)
TRT_DEFINE_BINARY(maximum, max)
#undef TRT_DEFINE_BINARY

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_TENSOR_H
