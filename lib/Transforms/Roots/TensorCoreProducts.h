//===- TensorCoreProducts.h - Products for tensor cores ---------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREPRODUCTS_H
#define TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREPRODUCTS_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// What becomes of a product's sums.
struct ProductResults {
  Type type;
  int64_t gates = 1;
  /// Whether they are stored in bytes, so that 16 of them fill a vector.
  bool areBytes = false;
};

/// A kernel.product for a matrix product, with a result for each gate.
SmallVector<Value> buildProduct(TensorBuilder &b, Value lhs, Value rhs,
                                const ProductResults &results);
/// The same for a channels-last convolution, on operands in place of its own.
Value buildProduct(TensorBuilder &b, ConvolutionOp op, Value image,
                   Value filter, const ProductResults &results);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_TENSORCOREPRODUCTS_H
