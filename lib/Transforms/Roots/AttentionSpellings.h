//===- AttentionSpellings.h - How models write attention --------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONSPELLINGS_H
#define TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONSPELLINGS_H

#include "ScoreFunction.h"

namespace mlir::trt {

/// Attention's weights as `softmax(scale * function(matmul) + bias)`. The
/// last four fields are as in `kernel.attention`.
struct AttentionWeights {
  MatMulOp matmul;
  /// The GEMM's batch, as reshapes have regrouped it.
  Dims batch;
  double scale = 1;
  ScoreFunction function;
  /// In FP32; may be null.
  Value bias;
  bool selects = false;
  bool isGuarded = false;
  Value silenced, sinks;

  /// The tensors beside the GEMM, some of them null, that broadcast to the
  /// weights.
  SmallVector<Value *> getOperands();
};

/// The softmax along the last axis that `weights` come from, if that takes the
/// scores of a matmul. Else null.
SoftmaxOp findAttentionSoftmax(Value weights);

/// Null if a step between the matmul and `weights` does not fit that form.
std::optional<AttentionWeights> matchAttentionWeights(Value weights,
                                                      TensorBuilder &b);

/// The sizes of `x` but for the last two.
Dims getBatch(Value x);

/// `x`, whose batch broadcasts to `from`, with as many matrices in the batch
/// `to`. Null stays null.
Value regroupBatch(TensorBuilder &b, Value x, Dims from, Dims to);

/// Rebuilds the views that lead to `value` in `type`, without the scalars among
/// them, which go into `scale`. Null if it does not come from that type.
Value removeScales(Value value, Type type, double &scale, TensorBuilder &b);

/// If `value` is FP8 data times a positive scalar, gives that data and
/// multiplies `scale` by the scalar. Else null.
Value findFP8Data(Value value, double &scale, TensorBuilder &b);

/// `weights` before they were rounded to FP8, if that type's range was scaled
/// to about [0, 1]. Else `weights`. A kernel has them only before they are
/// normalized, and so cannot round them alike.
Value skipFP8Rounding(Value weights);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_ROOTS_ATTENTIONSPELLINGS_H
