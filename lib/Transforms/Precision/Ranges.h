//===- Ranges.h - How large the elements of tensors are ---------*- C++ -*-===//
//
// A forward analysis with two results for each tensor.
//
// Bounds are proofs. They start at constants, narrow integers, normalizations
// and bounded activations. Through a GEMM, the L2 norm of a row times that of
// a weight column is far tighter than intervals, so norms are tracked too.
//
// The typical magnitude is an estimate, for inputs of about 1. It says how much
// of a loose bound is worth having, and where values are tiny. It errs on the
// low side: a scale that is too small ends in an overflow, which kernels
// report, but one that is too large would lose digits silently.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_RANGES_H
#define TRT_LIB_TRANSFORMS_PRECISION_RANGES_H

#include "trt/Dialect/TRT/TRT.h"

#include <cmath>

namespace mlir::trt {

struct Range {
  /// Of the elements that are not NaN.
  double min = -INFINITY, max = INFINITY;
  /// For each axis, a bound on the L2 norm of the vectors along it. May be
  /// empty.
  SmallVector<double, 4> norms;
  /// A bound on the L1 norm of the vectors along the last axis.
  double rowSum = INFINITY;
  /// An estimate of the root of the mean square.
  double typical = 1;
  /// Through how many more contractions `typical` can be trusted to grow. Only
  /// a normalization says how large a tensor really is.
  int reach = 0;
  /// Of a constant: how far its weakest row or column lies below `typical`.
  double spread = 1;
  /// Whether huge values, such as those of a mask, stand beside far smaller
  /// ones that matter. No one scale serves both.
  bool isMixed = false;
  /// Whether the bounds rest on weights that a refit can replace.
  bool isProvisional = false;

  double getBound() const { return std::max(-min, max); }
  /// Whether FP16 can hold the bound and still has all its digits for values
  /// that are well below the typical ones.
  bool isTight() const { return getBound() <= typical * 0x1p22; }
};

/// Computes ranges as they are asked for.
class RangeAnalysis {
public:
  /// The result is valid until the next call.
  const Range &get(Value tensor);

private:
  DenseMap<Value, Range> ranges;
};

/// The number of terms in each sum of a matmul or a convolution.
Dim getDepth(Operation *contraction);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_RANGES_H
