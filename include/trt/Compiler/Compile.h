//===- Compile.h - From a network to a plan ---------------------*- C++ -*-===//

#ifndef TRT_COMPILER_COMPILE_H
#define TRT_COMPILER_COMPILE_H

#include "trt/Compiler/BuildOptions.h"

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace trt {
class IHostMemory;
} // namespace trt

namespace mlir::trt {

/// Registers the dialects and translations that the compiler uses.
void registerDialects(DialectRegistry &registry);

/// Registers the project's passes and pipelines for use from text.
void registerPasses();

/// The first step of `compile`, in place: verifies `network`, and bounds its
/// sizes by the profiles.
LogicalResult specialize(ModuleOp network, const BuildOptions &options);

/// Compiles `network`, which it leaves unchanged, to the bytes of a plan file.
/// Reports diagnostics through the module's context and returns null on
/// failure.
std::unique_ptr<::trt::IHostMemory> compile(ModuleOp network,
                                            const BuildOptions &options);

/// The same for what `--trt-fuse` or a later pipeline has made of a network,
/// which it changes. That has its target, its precision and its bounds already.
std::unique_ptr<::trt::IHostMemory> resume(ModuleOp module);

} // namespace mlir::trt

#endif // TRT_COMPILER_COMPILE_H
