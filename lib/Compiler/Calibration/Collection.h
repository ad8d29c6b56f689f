//===- Collection.h - All values that a tensor takes in a run ---*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_CALIBRATION_COLLECTION_H
#define TRT_LIB_COMPILER_CALIBRATION_COLLECTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Replaces the outputs of `network` by one FP32 tensor for each of `tensors`.
/// For one in a loop, it has the values of all iterations. For one in a branch
/// that is not taken, it is empty.
void returnAllValues(func::FuncOp network, ArrayRef<Value> tensors);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_CALIBRATION_COLLECTION_H
