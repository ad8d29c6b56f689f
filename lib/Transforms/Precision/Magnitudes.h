//===- Magnitudes.h - How large and small constants are ---------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H
#define TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H

#include "trt/Dialect/TRT/TRT.h"

#include <cmath>

namespace mlir::trt {

/// Bounds on the absolute values of a tensor's elements.
struct Magnitudes {
  double least, greatest;

  /// Known for a splat, and for a constant of 32 or 64 bits behind any views
  /// and casts.
  static std::optional<Magnitudes> of(Value tensor);
};

/// Whether FP16 would lose most digits of `number`.
inline bool isTiny(double number) {
  return number != 0 && std::abs(number) < 1e-4;
}

/// Whether `operand` is a constant factor, divisor or scalar that is so huge or
/// so tiny that its user may leave the range or the digits of 16-bit floats.
bool isExtreme(OpOperand &operand);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_MAGNITUDES_H
