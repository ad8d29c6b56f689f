//===- Skinny.h - What the skinny GEMM schedule runs ------------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_SKINNY_H
#define TRT_DIALECT_KERNEL_SKINNY_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::kernel {

/// A `kernel.skinny_gemm`, or a `kernel.gemm` whose weights a warp can load as
/// they lie or has packed. The second lets one copy of them serve few rows and
/// many.
struct SkinnyGemm {
  /// With more rows, sharing the weights through shared memory is faster.
  static constexpr int64_t kMaxRows = 16;
  /// The same for quantized weights, which would have to be widened first.
  static constexpr int64_t kMaxQuantizedRows = 128;

  /// Nothing, for any other op.
  static std::optional<SkinnyGemm> of(Operation *op);

  int64_t getMaxRows() const { return scales ? kMaxQuantizedRows : kMaxRows; }

  Dim batch, rows, depth;
  /// Of `SkinnyGemmOp::kTile` columns, and of its `kStep` terms.
  int64_t tiles, steps;
  Value weights, scales, zeros, indices;
  int64_t bits = 16, block = 0;
  /// How many numbers of 16 bits stand for each of the left operand.
  int64_t terms = 1;
};

/// The bytes of shared memory in which warps leave `parts` partial sums of a
/// tile. Its rows are padded, so that a warp's stores meet no bank twice.
constexpr int64_t kPartialsPadding = 4;
constexpr int64_t getPartialsBytes(int64_t rows, int64_t columns,
                                   int64_t parts) {
  return 4 * parts * rows * (columns + kPartialsPadding);
}

/// What a skinny GEMM with this result multiplies. An `f32` becomes the sum of
/// two `bf16`, which have its range, and more digits than TF32.
Type getSkinnyOperandType(Type result);

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_SKINNY_H
