//===- Saturation.h - Rounding into 8 bits ----------------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SATURATION_H
#define TRT_LIB_CONVERSION_SATURATION_H

#include "Scalar.h"
#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// PTX's name for a type that tensor cores multiply; empty for others.
StringRef getTensorCoreName(Type type);
/// Whether `target` has instructions that convert to the 8-bit `type` and back.
bool convertsBytes(const kernel::Target &target, Type type);

/// What kernel.saturate gives for `x`, on any target.
Scalar saturate(Scalar x, Type type);
/// The same for up to four values, as the bytes of a word. Needs a target that
/// converts bytes.
Value saturateIntoWord(ImplicitLocOpBuilder &b, ArrayRef<Value> values,
                       Type type);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SATURATION_H
