//===- Recurrence.h - What the recurrent schedule runs ----------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_RECURRENCE_H
#define TRT_DIALECT_KERNEL_RECURRENCE_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::kernel {

/// A GEMM of 16-bit floats whose left operand is an input of its kernel, with
/// the shape of each result.
struct RecurrentGemm {
  /// Nothing, for any other op.
  static std::optional<RecurrentGemm> of(Operation *op);

  /// Whether the blocks of a cluster have all columns between them.
  bool isCoveredBy(RecurrentAttr schedule) const;

  BlockArgument state;
  Dim batch, rows;
  /// The columns of each result, and the steps of `SkinnyGemmOp::kStep` in
  /// which that many terms are summed.
  int64_t width, steps, gates;
};

/// The body of a loop, where that is a single fusion around such a GEMM.
struct RecurrentStep {
  /// Nothing, unless `loop` has a count, and each element of its recurrences is
  /// read only by the GEMM and at its own position in the epilogue. What the
  /// body asserts needs to be checked only in the first iteration and the last.
  static std::optional<RecurrentStep> of(LoopOp loop);

  FusionOp fusion;
  /// For each result of the loop, the fusion's result that it takes.
  SmallVector<unsigned> results;
  RecurrenceAttr recurrence;
};

/// `dim`, with `iteration` in place of the index of `loop`.
Dim atIteration(const Dim &dim, LoopOp loop, const Dim &iteration);

/// That of the kernel which is `op` or holds it; null if that runs no loop.
RecurrenceAttr findRecurrence(Operation *op);
/// Reports at `kernel` unless it has a loop that feeds the GEMM `root`.
LogicalResult verifyRecurrence(Operation *kernel, Operation *root);

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_RECURRENCE_H
