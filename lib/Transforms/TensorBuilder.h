//===- TensorBuilder.h - Shorthand for building networks --------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_TENSORBUILDER_H
#define TRT_LIB_TRANSFORMS_TENSORBUILDER_H

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::trt {

/// Visits the symbols that the attributes of `op` depend on.
void walkAttributeSymbols(Operation *op,
                          function_ref<void(const Atom &)> visit);

/// Knows which values are computed from constants alone.
class ConstantAnalysis {
public:
  bool isConstant(Value value);
  /// Call this before erasing `op`, as a new op may take its address.
  void forget(Operation *op);

private:
  DenseMap<Value, bool> known;
};

/// Builds folded ops in front of an op, with its location.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  explicit TensorBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}
  /// A pass that asks `isConstant` at every layer must share one analysis, or
  /// each question may visit the whole network before it.
  TensorBuilder(Operation *op, ConstantAnalysis &constants)
      : ImplicitLocOpBuilder(op->getLoc(), op), constants(&constants) {}

  bool isConstant(Value x) const {
    return constants ? constants->isConstant(x)
                     : ConstantAnalysis().isConstant(x);
  }

  Value reshape(Value x, ArrayRef<Dim> sizes);
  Value transpose(Value x, ArrayRef<int64_t> permutation);
  /// Moves axis `from` to position `to`; negative ones count from the end.
  Value moveAxis(Value x, int64_t from, int64_t to);
  Value broadcastTo(Value x, ArrayRef<Dim> sizes);
  Value slice(Value x, int64_t axis, const Dim &start, const Dim &size);
  Value reverse(Value x, int64_t axis);
  /// Pads with zeros.
  Value pad(Value x, ArrayRef<Dim> before, ArrayRef<Dim> after);
  /// Appends zeros until `axis` is a multiple of `multiple`.
  Value padToMultiple(Value x, int64_t axis, int64_t multiple);
  Value concat(ValueRange inputs, int64_t axis);
  Value elementwise(ElementwiseKind kind, Value lhs, Value rhs);
  Value cast(Value x, Type elementType);
  Value relaxedCast(Value x, Type elementType);
  /// A number with the rank and element type of `like`.
  Value scalarLike(Value like, double value);

private:
  ConstantAnalysis *constants = nullptr;
};

/// The tensor that `x` is made from by views, and by ops of the types `Others`.
template <typename... Others>
Value skipViews(Value x) {
  while (isa_and_present<ViewOpInterface, Others...>(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

/// Lets each kernel that needs `x`, the result of an op, compute it.
Value recomputed(Value x);

/// Erases the ops in `root` that nothing needs.
void eraseDeadOps(Operation *root);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_TENSORBUILDER_H
