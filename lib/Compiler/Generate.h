//===- Generate.h - From scheduled fusions to machine code ------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_GENERATE_H
#define TRT_LIB_COMPILER_GENERATE_H

#include "Phase.h"
#include "trt/Compiler/BuildOptions.h"
#include "trt/Target/Kernels.h"

namespace mlir::trt {

/// Lowers a fused module to plan programs, and compiles their kernels. Each
/// kernel is a step of a phase within `parent`.
FailureOr<CompiledKernels> generateKernels(ModuleOp module,
                                           const BuildOptions &options,
                                           const Phase &parent);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_GENERATE_H
