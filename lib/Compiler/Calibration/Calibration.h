//===- Calibration.h - Measuring the tensors of a network -------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_CALIBRATION_CALIBRATION_H
#define TRT_LIB_COMPILER_CALIBRATION_CALIBRATION_H

#include "Histogram.h"
#include "trt/Compiler/BuildOptions.h"
#include "trt/Transforms/Precision.h"

namespace mlir::trt {

/// Runs `network` on the batches of the options' calibrator, and returns a
/// histogram for each of `activations`. Throws on failure.
std::vector<::trt::compiler::Histogram>
measureActivations(func::FuncOp network, ArrayRef<Activation> activations,
                   const BuildOptions &options);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_CALIBRATION_CALIBRATION_H
