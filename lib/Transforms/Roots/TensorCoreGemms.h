//===- TensorCoreGemms.h - GEMMs for tensor cores ---------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREGEMMS_H
#define TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREGEMMS_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// What becomes of a GEMM's accumulators.
struct GemmResults {
  Type type;
  int64_t gates = 1;
  /// Whether they are stored in bytes, so that 16 of them fill a vector.
  bool areBytes = false;
  /// Whether the gates take turns among the weights, which are then packed.
  bool areInterleaved = false;
};

/// A kernel.gemm for a matmul, with a result for each gate. With `indices` into
/// the matrices of `rhs`, both operands have three axes.
SmallVector<Value> buildGemm(TensorBuilder &b, Value lhs, Value rhs,
                             const GemmResults &results, Value indices = {});
/// The same for a channels-last convolution, on operands in place of its own.
Value buildGemm(TensorBuilder &b, ConvolutionOp op, Value image, Value filter,
                const GemmResults &results);

/// Whether TMA can bring the rows of `[..., n, k]` `weights` into the order
/// that packing would give them, and interleave their halves.
bool isPermutedByCopies(TensorBuilder &b, Value weights);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREGEMMS_H
