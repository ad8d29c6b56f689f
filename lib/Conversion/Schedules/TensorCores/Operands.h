//===- Operands.h - Where a product's operands lie --------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H

#include "../Emitter.h"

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

/// The element at `index` in a view of the kernel's `input`.
Value readView(Emitter &emitter, Value input, kernel::ViewAttr view,
               ArrayRef<Dim> index);

/// An element of a convolution with `terms`, summed by one thread from global
/// memory.
Value sumTerms(ThreadBuilder &b, Emitter &emitter, kernel::ProductOp op,
               const Dim &pixel, const Dim &group, const Dim &column);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_OPERANDS_H
