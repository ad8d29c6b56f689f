//===- TensorCoreProducts.h - Products for tensor cores ---------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_TENSORCOREPRODUCTS_H
#define TRT_LIB_TRANSFORMS_TENSORCOREPRODUCTS_H

#include "TensorBuilder.h"

namespace mlir::trt {

/// Each builds a kernel.product, and the views and packing around it, that
/// computes what its operands' op does.
Value buildProduct(TensorBuilder &builder, Value lhs, Value rhs);
/// For a channels-last convolution.
Value buildProduct(TensorBuilder &builder, ConvolutionOp op);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_TENSORCOREPRODUCTS_H
