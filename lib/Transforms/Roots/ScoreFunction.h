//===- ScoreFunction.h - Pointwise work on attention's scores ---*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_SCOREFUNCTION_H
#define TRT_LIB_TRANSFORMS_ROOTS_SCOREFUNCTION_H

#include "../TensorBuilder.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::trt {

/// Pointwise ops on the result of a matmul, like FlexAttention's `score_mod`.
/// Without any, it is the identity.
struct ScoreFunction {
  /// The function that ends in `result`, and its matmul, which is null if there
  /// is none.
  static std::pair<MatMulOp, ScoreFunction> match(Value result);

  explicit operator bool() const { return !ops.empty(); }

  /// Whether it could hide a key, as a large term or a replaced score does.
  bool mayMask() const;

  /// Builds the same ops in FP32, on `scores`.
  Value apply(TensorBuilder &b, Value scores) const;

  Value argument;
  /// In order.
  SmallVector<Operation *> ops;
  /// The other tensors that those read, each with what `apply` takes in its
  /// place.
  llvm::MapVector<Value, Value> operands;
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_SCOREFUNCTION_H
