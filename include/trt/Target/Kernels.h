//===- Kernels.h - From LLVM dialect to machine code ------------*- C++ -*-===//

#ifndef TRT_TARGET_KERNELS_H
#define TRT_TARGET_KERNELS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <string>
#include <vector>

namespace mlir::trt {

/// A cubin, or an object for the host.
struct CompiledKernel {
  /// Of its function. Kernels of one name have the same code.
  std::string name;
  std::vector<uint8_t> code;
  /// The source of a cubin, if later chips can run that too.
  std::string ptx;
};

/// By the name of the kernel's module.
using CompiledKernels = llvm::StringMap<CompiledKernel>;

/// Compiles the kernel modules in `module` side by side, or takes them from the
/// cache on disk. The calling thread runs `onCompiled` once for each kernel,
/// and gives up if that fails.
FailureOr<CompiledKernels>
compileKernels(ModuleOp module, bool usesCache = true,
               function_ref<LogicalResult()> onCompiled = nullptr);

/// What code for the host is compiled for.
std::string getHostTriple();
StringRef getHostCPU();

} // namespace mlir::trt

#endif // TRT_TARGET_KERNELS_H
