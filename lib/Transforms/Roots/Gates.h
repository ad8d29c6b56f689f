//===- Gates.h - GEMMs that are used in equal slices ------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_GATES_H
#define TRT_LIB_TRANSFORMS_ROOTS_GATES_H

#include "../TensorBuilder.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::trt {

/// The gates of a recurrent cell or a gated linear unit are equal slices of one
/// GEMM's columns, which pointwise ops then combine. If the GEMM gives
/// each as a result of its own, those ops are its epilogue. The halves of
/// each head that a rotary embedding mixes are two gates as well.
class Gates {
public:
  /// Packing can interleave any gates, and TMA two halves of all columns.
  enum Kinds : uint8_t { None, Halves, Any };

  /// One gate, the GEMM itself, unless all that becomes of it through
  /// pointwise ops is two to four such slices, or such halves go to a cache.
  Gates(MatMulOp matmul, Kinds kinds);

  /// The number of results that the GEMM is to have, a power of two.
  int64_t getCount() const {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(count));
  }
  /// Reorders the last axis of weights so that the gates take turns.
  Value interleave(TensorBuilder &b, Value weights) const;
  void replaceBy(ValueRange gates);

private:
  bool follow(Value tensor);
  bool addSlice(SliceOp slice);

  MatMulOp matmul;
  int64_t count = 0;
  /// The width of half a head, if those are the gates.
  int64_t distance = 0;
  /// The ops between the GEMM and the slices.
  SetVector<Operation *> between;
  SetVector<SliceOp> slices;
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_GATES_H
