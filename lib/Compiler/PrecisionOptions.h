//===- PrecisionOptions.h - Pins and calibration in a build -----*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_PRECISIONOPTIONS_H
#define TRT_LIB_COMPILER_PRECISIONOPTIONS_H

#include "trt/Compiler/BuildOptions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Pins layers and, for INT8 or FP8, gives a float network Q/DQ. `network` must
/// be as it was imported, since both go by names.
LogicalResult applyPrecisionOptions(func::FuncOp network,
                                    const BuildOptions &options);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_PRECISIONOPTIONS_H
