//===- Magnitudes.h - How large and small constants are ---------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H
#define TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H

#include "trt/Dialect/TRT/TRT.h"

#include <cmath>

namespace mlir::trt {

/// What one pass over a constant finds. It sees the constant as a matrix, whose
/// rows are the positions on the first axis that is longer than 1.
struct Magnitudes {
  double min, max;
  /// The least absolute value, and the root of the mean square.
  double least, rms;
  /// The greatest L2 norm of a row, and of a column.
  double rowNorm, columnNorm;
  /// The least RMS of a row or a column that is not all zeros.
  double weakest;

  double getGreatest() const { return std::max(-min, max); }

  /// For refittable weights, these are of the values that the build was given.
  static std::optional<Magnitudes> of(ConstantOp constant);
};

/// Whether a refit can replace `constant`.
bool isRefittable(ConstantOp constant);

/// Whether FP16 would lose most digits of `number`.
inline bool isTiny(double number) {
  return number != 0 && std::abs(number) < 1e-4;
}

/// Whether `operand` is a constant factor, divisor or scalar that is so huge or
/// so tiny that its user may leave the range or the digits of 16-bit floats.
bool isExtreme(OpOperand &operand);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H
