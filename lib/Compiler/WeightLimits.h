//===- WeightLimits.h - Refusing huge computed constants --------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_WEIGHTLIMITS_H
#define TRT_LIB_COMPILER_WEIGHTLIMITS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::trt {

/// Fails if `@weights` computes a tensor that is out of all proportion to the
/// constants that it reads, which would take the builder's memory or hours.
LogicalResult checkWeightSizes(ModuleOp module);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_WEIGHTLIMITS_H
