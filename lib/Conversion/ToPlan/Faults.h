//===- Faults.h - What a kernel can report ----------------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOPLAN_FAULTS_H
#define TRT_LIB_CONVERSION_TOPLAN_FAULTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::trt {

/// Gives `kernel::kFaultAttr` to each check of `kernel`, which was outlined
/// from `network`, and to each place where it narrows a value that may
/// overflow. Returns their messages, or null. The kernel keeps only the
/// numbers, so that equal layers can share it.
ArrayAttr numberFaults(func::FuncOp kernel, func::FuncOp network);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_FAULTS_H
