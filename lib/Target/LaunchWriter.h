//===- LaunchWriter.h - Launches, calls and their layers --------*- C++ -*-===//

#ifndef TRT_LIB_TARGET_LAUNCHWRITER_H
#define TRT_LIB_TARGET_LAUNCHWRITER_H

#include "InstructionWriter.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Target/Kernels.h"

namespace mlir::trt {

class LaunchWriter {
public:
  /// `module` holds the modules that `kernels` were compiled from.
  LaunchWriter(InstructionWriter &out, Operation *module,
               const CompiledKernels &kernels, bool describesLayers)
      : out(out), modules(module), kernels(kernels),
        describesLayers(describesLayers) {}

  void write(plan::LaunchOp op);
  void write(plan::CanLaunchOp op);
  LogicalResult write(plan::CallOp op);

private:
  schema::TensorMapArgumentT describe(kernel::TensorMapAttr attr,
                                      uint32_t buffer);
  void describeOperands(FunctionType signature, schema::LayerT &layer);
  uint32_t addKernel(Operation *module);
  int64_t addFaults(plan::LaunchOp op);

  InstructionWriter &out;
  SymbolTable modules;
  const CompiledKernels &kernels;
  bool describesLayers;
  /// By name.
  llvm::StringMap<uint32_t> kernelIndices;
};

} // namespace mlir::trt

#endif // TRT_LIB_TARGET_LAUNCHWRITER_H
