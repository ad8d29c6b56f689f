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

  struct Kernel {
    Operation *module;
    /// What each of its faults means in this fusion; null if it has none.
    ArrayAttr faults;
  };

  /// The kernel takes inputs with `inputStrides` and gives results with
  /// `resultStrides`.
  Kernel outline(kernel::FusionOp fusion, Attribute schedule,
                 ArrayRef<Dims> inputStrides, ArrayRef<Dims> resultStrides);

private:
  ModuleOp module;
  /// By their text.
  llvm::StringMap<Operation *> kernels;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_TOPLAN_KERNELOUTLINER_H
