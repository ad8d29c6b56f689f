//===- SmallFloats.h - Floats of at most 8 bits -----------------*- C++ -*-===//
//
// LLVM has no such types, so conversions work on their bits. Every constant
// comes from the type's semantics, which makes one routine serve all formats.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SMALLFLOATS_H
#define TRT_LIB_CONVERSION_SMALLFLOATS_H

#include "Scalar.h"

namespace mlir::trt {

inline bool isSmallFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8;
}

/// The `f32` that equals `x`.
Scalar extendSmallFloat(Scalar x);
/// Rounds an `f32` to nearest even. What is too large becomes infinite, or in a
/// type that lacks infinities NaN, or in one that lacks both the largest value.
Scalar roundToSmallFloat(Scalar x, FloatType type);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SMALLFLOATS_H
