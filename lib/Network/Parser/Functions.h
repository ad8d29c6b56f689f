//===- Functions.h - A function of the dialect as a layer -------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_PARSER_FUNCTIONS_H
#define TRT_LIB_NETWORK_PARSER_FUNCTIONS_H

#include "Network/Network.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace trt::compiler {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

/// The name among the attributes of an argument or a result, or null.
llvm::StringRef getTensorName(mlir::DictionaryAttr attributes);

/// Returns `@main`, or reports why the API cannot express its signature.
mlir::func::FuncOp getMain(mlir::ModuleOp module, bool needsNames);

/// Makes `main`, which lies in `module`, the formula of `layer`.
void setFunction(LayerRecord &layer, Module module, mlir::func::FuncOp main);

} // namespace trt::compiler

#endif // TRT_LIB_NETWORK_PARSER_FUNCTIONS_H
