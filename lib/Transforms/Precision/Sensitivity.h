//===- Sensitivity.h - Values that must not be rounded ----------*- C++ -*-===//
//
// Most ops pass on a small relative error as a small one. An angle, a floor, a
// comparison or an index turns it into a large one, and an exponential, a
// logarithm or a divisor needs digits or tiny values that 16 bits lack. This
// analysis walks back from such uses, for as long as precision can still help.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_SENSITIVITY_H
#define TRT_LIB_TRANSFORMS_PRECISION_SENSITIVITY_H

#include "../TensorBuilder.h"
#include "Ranges.h"

namespace mlir::trt {

class SensitivityAnalysis {
public:
  /// Each level asks for all that the ones before it do.
  enum class Level : uint8_t {
    None,
    /// Stays in FP32, back to the last long sum. That has the noise of its
    /// rounded operands anyway.
    Unrounded,
    /// So do the operands of a contraction, if they have no such noise yet.
    Exact,
    /// The argument of a periodic function.
    Angle,
    /// An angle that is large or summed over time. All that it depends on
    /// stays in FP32.
    Phase,
  };

  SensitivityAnalysis(Operation *network, RangeAnalysis &ranges);

  bool mustStayWide(Value tensor) const { return levels.contains(tensor); }
  /// Whether `contraction` may not round its operands.
  bool needsFullPrecision(Operation *contraction) const {
    return exactContractions.contains(contraction);
  }

private:
  void trace(Operation *op);
  void seed(Operation *op, RangeAnalysis &ranges);
  void demand(Value tensor, Level level);
  void propagate(Value tensor, Level level);
  void propagateThroughRegions(Value tensor, Level level);

  ConstantAnalysis constants;
  /// Floats that are computed from wide integers and constants alone.
  DenseSet<Value> positions;
  /// Tensors that depend on a long contraction.
  DenseSet<Value> noisy;
  DenseMap<Value, Level> levels;
  DenseSet<Operation *> exactContractions;
  SmallVector<Value> pending;
};

/// Whether a matmul or a convolution has too few terms to gain by tensor cores.
bool isShortContraction(Operation *contraction);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_SENSITIVITY_H
