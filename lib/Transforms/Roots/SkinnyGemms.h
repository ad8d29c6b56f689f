//===- SkinnyGemms.h - GEMMs of few rows ------------------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_SKINNYGEMMS_H
#define TRT_LIB_TRANSFORMS_ROOTS_SKINNYGEMMS_H

#include "../Precision/Quantized.h"
#include "Gates.h"

namespace mlir::trt {

/// The rows that meet each matrix of the right operand.
Dim countRowsPerMatrix(MatMulOp op);

/// Whether `op`, whose right operand is constant, is best as a skinny GEMM
/// that reads 16-bit weights.
bool isSkinny(MatMulOp op);
/// Why a skinny GEMM cannot unpack `weights` for `op`; empty if it can.
std::string findUnpackingObstacle(MatMulOp op, const Quantized &weights);

/// A kernel.skinny_gemm in place of `op`, with a result for each gate. It reads
/// `rhs`, or unpacks that from `weights` if there are such. `indices` may
/// choose among its matrices.
SmallVector<Value> buildSkinnyGemm(TensorBuilder &b, MatMulOp op, Value rhs,
                                   const std::optional<Quantized> &weights,
                                   const Gates &gates, Value indices);

/// The inverse of that packing, for quantized weights of one matrix: the
/// elements at `[column, term]`, which are formulas in the indices of `sizes`.
Value unpackWeights(TensorBuilder &b, kernel::SkinnyGemmOp op,
                    ArrayRef<Dim> sizes, const Dim &column, const Dim &term);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_SKINNYGEMMS_H
