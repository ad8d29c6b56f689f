//===- Element.h - Defining tensors element by element ----------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOLINALG_ELEMENT_H
#define TRT_LIB_CONVERSION_TOLINALG_ELEMENT_H

#include "../Scalar.h"
#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// The body of a linalg.generic while it is being built.
class Element {
public:
  Element(ImplicitLocOpBuilder &builder, const IRMapping &lowered,
          ArrayRef<Dim> loops, ArrayRef<Dim> sizes)
      : index(loops.take_front(sizes.size())),
        inner(loops.drop_front(sizes.size())), builder(builder),
        lowered(lowered), sizes(sizes) {}

  /// The element's place in the result, and the place within its reduction.
  const Dims index, inner;

  /// `tensor[at]`, or 0 where `mask` is 0.
  Scalar read(Value tensor, ArrayRef<Dim> at, const Dim &mask = 1);
  /// The element of `tensor` that is broadcast to this one.
  Scalar readBroadcast(Value tensor);
  /// Whether `at`, which is this element's index with some axes changed, lies
  /// in `tensor`. Axes that are as in the result need no test.
  Dim isInside(Value tensor, ArrayRef<Dim> at) const;
  /// As `i64`, and as `i1`.
  Scalar value(const Dim &dim);
  Scalar holds(const Dim &condition);
  Scalar constant(Type type, double number);
  /// Makes an integer that is data, and lies in `[0, size)`, usable as an
  /// index.
  Dim asIndex(Scalar integer, const Dim &size);

  ImplicitLocOpBuilder &builder;

private:
  const IRMapping &lowered;
  Dims sizes;
  SmallVector<Value> symbols;
};

/// Lowers the ops of one kernel. Its tensors are those of the trt ops, or ones
/// that `map` and `reduce` have made.
class TensorDefiner {
public:
  using Formula = function_ref<Scalar(Element &)>;

  TensorDefiner(ImplicitLocOpBuilder &builder, IRMapping &lowered)
      : builder(builder), lowered(lowered) {}

  /// The tensor whose elements `formula` gives.
  Value map(ArrayRef<Dim> sizes, Formula formula);
  Value map(Value like, Formula formula) { return map(getDims(like), formula); }

  /// The tensor whose elements combine `formula` over all indices into `inner`.
  /// A mean is left as a sum. `extents` may end each inner loop early. They
  /// have `sizes`, but do not vary along the last two, and need the window
  /// schedule.
  Value reduce(ReduceKind kind, ArrayRef<Dim> sizes, ArrayRef<Dim> inner,
               Formula formula, ValueRange extents = {});

  ImplicitLocOpBuilder &builder;
  IRMapping &lowered;

private:
  Value define(ArrayRef<Dim> sizes, ArrayRef<Dim> inner, Formula formula,
               std::optional<ReduceKind> kind, ValueRange extents = {});
};

/// The value that leaves others unchanged when `kind` combines it with them.
TypedAttr getIdentity(ReduceKind kind, Scalar like);
Scalar combine(ReduceKind kind, Scalar total, Scalar term);

/// The flags for functions whose result is rounded to `type`: a 16-bit result
/// hides the error of the hardware's approximations.
arith::FastMathFlags getAccuracy(Type type);

Scalar computeSample(SampleOp op, Element &e);
Scalar computeRandom(RandomOp op, Element &e);

/// Each lowers the ops of one class, and returns null for an op that it lacks.
Value lowerPointwise(TensorDefiner &definer, Operation *op);
Value lowerIndexMap(TensorDefiner &definer, Operation *op);
Value lowerRoot(TensorDefiner &definer, Operation *op);
Value lowerRoiAlign(TensorDefiner &definer, RoiAlignOp op);
Value lowerScatter(TensorDefiner &definer, ScatterOp op);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOLINALG_ELEMENT_H
