//===- Evaluate.h - Shape tensors as symbolic integers ----------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_EVALUATE_H
#define TRT_LIB_IMPORT_BUILDER_EVALUATE_H

#include "trt/Support/Dim.h"

#include "mlir/IR/Operation.h"

namespace mlir::trt::importer {

/// The elements of the result of `op`, given those of its operands, all of
/// which are integer or bool tensors of static shape, in row-major order.
/// Nothing wraps around at the width of its type.
std::optional<Dims> evaluate(Operation *op, ArrayRef<Dims> operands);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_EVALUATE_H
