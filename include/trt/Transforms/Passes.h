//===- Passes.h - From a network to fusions ---------------------*- C++ -*-===//

#ifndef TRT_TRANSFORMS_PASSES_H
#define TRT_TRANSFORMS_PASSES_H

#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Support/Profile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::trt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "trt/Transforms/Passes.h.inc"

/// The function attribute with the value of each symbol to optimize for.
constexpr StringLiteral kOptimumAttr = "trt.optimum";
/// Beside it, a list of the same for each profile after the first.
constexpr StringLiteral kLaterOptimaAttr = "trt.later_optima";

/// On a function that runs too seldom to repay kernels for several sizes.
constexpr StringLiteral kNoVariantsAttr = "kernel.no_variants";

/// On an argument or result of a network: the `TensorFormats` that it may have,
/// and the `TensorFormat` that it was given.
constexpr StringLiteral kFormatsAttr = "trt.formats",
                        kFormatAttr = "trt.format";

/// Bounds the symbols of `network`'s inputs by `profiles`, which may be none.
LogicalResult specializeShapes(func::FuncOp network,
                               ArrayRef<Profile> profiles);
/// Replaces symbols of `network`'s inputs, and infers all types again.
LogicalResult replaceSymbols(func::FuncOp network,
                             const llvm::StringMap<Dim> &values);

} // namespace mlir::trt

#endif // TRT_TRANSFORMS_PASSES_H
