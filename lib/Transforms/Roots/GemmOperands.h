//===- GemmOperands.h - Operands as TMA reads them --------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_GEMMOPERANDS_H
#define TRT_LIB_TRANSFORMS_ROOTS_GEMMOPERANDS_H

#include "StridedView.h"
#include "TensorCoreGemms.h"

namespace mlir::trt {

/// The elements of `size` to copy and multiply in one step. Long steps are the
/// most efficient, but the last one is filled up with zeros.
int64_t chooseDepth(const Dim &size, Type type, bool isPerTap);

/// A left operand, as the tensors that it joins along its last axis if the copy
/// engine can take them in turn, and else whole.
class LeftParts {
public:
  /// Only constant weights can have zeros between the parts, so others need
  /// parts of `WholeSteps`.
  enum Split : uint8_t { None, WholeSteps, AnyParts };

  LeftParts(Value whole, Split split, bool isPerTap);

  int64_t getDepth() const { return depth; }
  /// Gives the last axis of `weights` zeros between the parts.
  Value spread(TensorBuilder &b, Value weights) const;
  SmallVector<StridedView, 1> getViews(TensorBuilder &b,
                                       size_t batchRank) const;
  /// Whether no part needs a copy, if all axes but its last become `outer`.
  bool areReadInPlace(ArrayRef<Dim> outer) const;

private:
  Value whole;
  SmallVector<Value> parts;
  int64_t depth;
  bool hasGaps = false;
};

/// Packs constant `[..., n, k]` weights as kernel.gemm's `run` says, times
/// `scale` if there is one.
StridedView packWeights(TensorBuilder &b, Value weights, int64_t run,
                        Value scale = {});

/// A right operand, with the attributes that kernel.gemm has for it.
struct RightOperand {
  /// Of `[..., n, k]` `weights`. Constants are packed, and others are read in
  /// place if TMA can do so.
  static RightOperand of(TensorBuilder &b, Value weights,
                         const GemmResults &results);

  StridedView view;
  int64_t run = 0;
  bool isInOrder = false, isTransposed = false;
};

/// `sizes` are those of all gates' results side by side.
kernel::GemmOp createGemm(TensorBuilder &b, Dims sizes,
                          const GemmResults &results,
                          ArrayRef<StridedView> left, const RightOperand &right,
                          int64_t depth, kernel::TapsAttr taps = {});

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_GEMMOPERANDS_H
