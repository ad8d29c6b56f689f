//===- Refit.h - What a refittable module says to a refit -------*- C++ -*-===//

#ifndef TRT_DIALECT_TRT_REFIT_H
#define TRT_DIALECT_TRT_REFIT_H

#include "llvm/ADT/StringRef.h"

namespace mlir::trt {

/// On a module: the checksums of the ONNX graphs that it was parsed from.
constexpr llvm::StringLiteral kGraphsAttr = "trt.graphs";

/// On a module: for the names of some weights, that of the parameter of PyTorch
/// whose transpose they are.
constexpr llvm::StringLiteral kTransposesAttr = "trt.transposes";

/// On a named constant, if it holds scales, which must be finite.
constexpr llvm::StringLiteral kFiniteAttr = "trt.finite";

} // namespace mlir::trt

#endif // TRT_DIALECT_TRT_REFIT_H
