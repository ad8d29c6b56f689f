//===- MLIRFile.h - Reading modules that users have written -----*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_PARSER_MLIRFILE_H
#define TRT_LIB_NETWORK_PARSER_MLIRFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"

namespace trt::compiler {

/// Parses text or bytecode of any stage, and checks what MLIR takes on trust.
/// Reports diagnostics through `context` and returns null on failure.
mlir::OwningOpRef<mlir::ModuleOp>
parseMLIR(std::unique_ptr<llvm::MemoryBuffer> file, mlir::MLIRContext *context);

/// The same for a network in the trt dialect.
mlir::OwningOpRef<mlir::ModuleOp>
importMLIR(std::unique_ptr<llvm::MemoryBuffer> file,
           mlir::MLIRContext *context);

} // namespace trt::compiler

#endif // TRT_LIB_NETWORK_PARSER_MLIRFILE_H
