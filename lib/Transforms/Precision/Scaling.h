//===- Scaling.h - Fitting tensors into FP16 --------------------*- C++ -*-===//
//
// Scaling by a power of two is exact, and costs a multiplication in an
// epilogue. FP16 has 30 binades, so a bound may be far too high at no loss.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_TRANSFORMS_PRECISION_SCALING_H
#define TRT_LIB_TRANSFORMS_PRECISION_SCALING_H

#include "../TensorBuilder.h"
#include "Ranges.h"

namespace mlir::trt {

/// Whether the elements of `range`, divided by `2^exponent`, are at most the
/// largest FP16. That leaves room for the roundings on the way to them.
bool fitsFP16(const Range &range, int exponent = 0);

/// Whether typical elements of `range` are near the end of FP16's digits.
bool isFaint(const Range &range);

/// The `e` for which FP16 should hold a tensor as `x / 2^e`: 0 if that will do.
/// A network sets no limit to what it only normalizes, so where no bound is
/// known, such a tensor gets more room.
int chooseExponent(const Range &range, bool isNormalized = false);

/// `x * 2^exponent`.
Value scaleBy(TensorBuilder &b, Value x, int exponent);

/// The greatest power of two up to the FP32 `x`, from 2^-120 to 2^120.
Value roundDownToPower(TensorBuilder &b, Value x);

/// Divides the constant `operand` of a contraction by a power of two for each
/// output channel, which brings it into the range of FP16 whatever its values.
/// Returns those factors, in a shape that broadcasts to the contraction.
Value scaleChannels(TensorBuilder &b, OpOperand &operand);

/// The narrow `result` of an op in FP32, as that op has computed it.
Value takeUnrounded(TensorBuilder &b, Value result);

/// On the product that `applyChannelScales` gives.
constexpr StringLiteral kChannelScalesAttr = "trt.channel_scales";

/// The unrounded `contraction` times the factors of `scaleChannels`.
Value applyChannelScales(TensorBuilder &b, Value contraction, Value scales);

/// If `value` is only that, narrowed again, this returns the factors and makes
/// `value` the contraction. Otherwise it returns null.
Value matchChannelScales(Value &value);

/// Where all slices of an FP32 tensor are narrowed alike, narrows the tensor.
/// The kernel that computes it can then do that.
void narrowBeforeSlicing(Operation *network);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_PRECISION_SCALING_H
