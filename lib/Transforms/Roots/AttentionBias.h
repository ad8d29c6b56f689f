//===- AttentionBias.h - What attention's kernel makes of a bias -*- C++
//-*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONBIAS_H
#define TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONBIAS_H

#include "../TensorBuilder.h"

namespace mlir::trt {

/// The kernel's sums start from the bias, so it is divided by the scale.
Value unscaleBias(TensorBuilder &b, Value bias, double scale);

/// Decides whether the bias of `op` is stored or computed in the kernel, and
/// gives the op spans if tiles of keys may be masked.
void prepareBias(kernel::AttentionOp op, ConstantAnalysis &constants);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONBIAS_H
