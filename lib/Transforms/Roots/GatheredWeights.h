//===- GatheredWeights.h - Matrices that data chooses -----------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_GATHEREDWEIGHTS_H
#define TRT_LIB_TRANSFORMS_ROOTS_GATHEREDWEIGHTS_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// A matmul's right operand, as `matrices[indices]`. A kernel that follows the
/// indices itself reads only the chosen matrices, and copies none.
struct GatheredWeights {
  /// Nothing, unless each matrix that `op` takes from `rhs` is gathered from
  /// constants or inputs, by indices that are checked. What it builds on the
  /// way may be left unused.
  static std::optional<GatheredWeights> find(TensorBuilder &b, MatMulOp op,
                                             Value rhs);

  /// `[count, k, n]`.
  Value matrices;
  /// A list of `i32` from 0 up to `count`, even if their check fails.
  Value indices;
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_GATHEREDWEIGHTS_H
