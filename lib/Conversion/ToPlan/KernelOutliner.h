//===- KernelOutliner.h - Fusions into kernels ------------------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_TOPLAN_KERNELOUTLINER_H
#define TRT_LIB_CONVERSION_TOPLAN_KERNELOUTLINER_H

#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::trt {

/// Makes a kernel of each distinct fusion, at the end of a module.
class KernelOutliner {
public:
  explicit KernelOutliner(ModuleOp module) : module(module) {}

  /// The kernel takes inputs with `inputStrides` and gives results with
  /// `resultStrides`.
  ModuleOp outline(kernel::FusionOp fusion, ArrayRef<Dims> inputStrides,
                   ArrayRef<Dims> resultStrides);

private:
  ModuleOp module;
  /// By their text.
  llvm::StringMap<ModuleOp> kernels;
};

/// The names of the nodes that `location` stems from, joined by " + ".
std::string getNodeNames(Location location);

/// The floating-point operations of a fusion's contraction, or 0.
Dim countFlops(kernel::FusionOp fusion);

/// The type that a fusion multiplies in, else the widest that it stores.
Type getPrecision(kernel::FusionOp fusion);

/// The names of a fusion's ops, each once.
ArrayAttr getOpNames(kernel::FusionOp fusion);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_KERNELOUTLINER_H
