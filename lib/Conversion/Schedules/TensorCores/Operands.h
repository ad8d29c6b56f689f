//===- Operands.h - Where a product's operands lie --------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// The right operand's view, with its contiguous axis last.
kernel::ViewAttr getStoredRightView(kernel::ProductOp op);

/// The index in an operand's `view` of an element of the matrix that serves
/// `batch` of the result.
Dims getCorner(kernel::ProductOp op, kernel::ViewAttr view, ArrayRef<Dim> batch,
               const Dim &row, const Dim &column);

/// Of a convolution: the batch and spatial sizes of the result, whose pixels
/// are the product's rows.
Dims getPixelSizes(kernel::ProductOp op);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H
