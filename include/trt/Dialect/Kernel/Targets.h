//===- Targets.h - What a module is compiled for ----------------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_TARGETS_H
#define TRT_DIALECT_KERNEL_TARGETS_H

#include "trt/Runtime/Targets.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::trt::kernel {

using ::trt::runtime::MMA;
using ::trt::runtime::Target;
using ::trt::runtime::TileCopy;

/// On a module or function: a `#kernel.target`, for all that it holds.
constexpr StringLiteral kTargetAttr = "kernel.target";

inline constexpr const Target &kHost = *::trt::runtime::findTarget("host");

/// Reads a target as users name it: "sm_86", or "sm_86:46" for one of 46 SMs.
llvm::Expected<Target> parseTarget(StringRef text);

/// The target that the nearest op around `op` names; the host if none does.
Target getTarget(Operation *op);
void setTarget(Operation *op, const Target &target);

/// The shared memory that each of `resident` blocks may use for tiles.
int64_t getTileMemory(Operation *op, int64_t resident);

inline bool isForGPU(Operation *op) { return getTarget(op).isGPU(); }
inline bool hasWgmma(Operation *op) { return getTarget(op).mma == MMA::Wgmma; }
inline bool hasTMA(Operation *op) {
  return getTarget(op).copy == TileCopy::TMA;
}

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_TARGETS_H
