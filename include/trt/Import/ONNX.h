//===- ONNX.h - Import of ONNX models ---------------------------*- C++ -*-===//

#ifndef TRT_IMPORT_ONNX_H
#define TRT_IMPORT_ONNX_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace mlir::trt {

/// Imports a serialized ONNX model as a module with one function, `@main`,
/// whose arguments and results carry their names in `trt.name`. External data
/// is looked up beside `path`, which may be empty for a model that has none.
/// Reports diagnostics through `context` and returns null on failure.
OwningOpRef<ModuleOp> importONNX(std::unique_ptr<llvm::MemoryBuffer> model,
                                 StringRef path, MLIRContext *context);

} // namespace mlir::trt

#endif // TRT_IMPORT_ONNX_H
