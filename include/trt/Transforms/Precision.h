//===- Precision.h - Pinning and quantizing layers --------------*- C++ -*-===//

#ifndef TRT_TRANSFORMS_PRECISION_H
#define TRT_TRANSFORMS_PRECISION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <optional>
#include <string>

namespace mlir::trt {

/// The TypeAttr that pins an op: the least precision that it may compute in.
constexpr StringLiteral kPrecisionAttr = "trt.precision";

/// The FloatAttr, on an op or an input, that bounds a tensor's magnitudes.
constexpr StringLiteral kRangeAttr = "trt.range";

/// On a network that was narrowed to FP16: a dictionary of the layers that are
/// proved to stay in range, or that the network itself computes in FP16.
/// Kernels check what the other layers store.
constexpr StringLiteral kUncheckedAttr = "trt.unchecked";

/// On a refittable module: a dictionary with the `measureWeights` of each
/// resource that a refit can replace.
constexpr StringLiteral kMagnitudesAttr = "trt.magnitudes";

/// Sums up how large `weights` are, for a build that does not keep them.
Attribute measureWeights(ElementsAttr weights);

/// Pins the layers whose names match `pattern`, in which `*` is any text.
struct PrecisionPin {
  std::string pattern;
  Type type;
};

/// Records the pin of each layer, so that it also holds for the ops that later
/// replace the layer's. An op's own attribute wins, then the longest pattern.
/// Returns the patterns that match no layer.
SmallVector<StringRef> pinLayers(func::FuncOp network,
                                 ArrayRef<PrecisionPin> pins);

/// The widest pin of `op` and the layers that it stems from, or null.
Type getPinnedType(Operation *op);

/// A tensor that is worth quantizing.
struct Activation {
  Value tensor;
  /// Unique in the network, and on one line.
  std::string name;
  /// From `kRangeAttr`.
  std::optional<double> range;
  /// The uses that are to read the quantized values.
  SmallVector<OpOperand *> uses;
};

/// Decides where Q/DQ to `type` go in a float network, as it was imported.
SmallVector<Activation> chooseActivations(func::FuncOp network, Type type);

/// Inserts a symmetric Q/DQ to `type`, i8 or f8E4M3FN, that covers `range`.
/// `trt-quantize-weights` later does the same for the weights that it meets.
LogicalResult quantizeActivation(const Activation &activation, double range,
                                 Type type);

} // namespace mlir::trt

#endif // TRT_TRANSFORMS_PRECISION_H
