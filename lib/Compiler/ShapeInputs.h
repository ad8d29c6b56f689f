//===- ShapeInputs.h - Inputs whose values are sizes ------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_SHAPEINPUTS_H
#define TRT_LIB_COMPILER_SHAPEINPUTS_H

#include "trt/Support/Profile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Reads each input whose values `profiles` bound into symbols, at the start of
/// `network`, and expresses by those symbols whatever was read from the input
/// later on. The sizes that follow are then bounded, and known before a run.
/// Nor does the host still wait for a formula that the bounds have made short.
LogicalResult bindShapeInputs(func::FuncOp network, ArrayRef<Profile> profiles);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_SHAPEINPUTS_H
