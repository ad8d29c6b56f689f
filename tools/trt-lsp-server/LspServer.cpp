//===- LspServer.cpp - trt-lsp-server -------------------------------------===//

#include "trt/Compiler/Compile.h"
#include "trt/Tools/Tools.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int trt::tools::lspServerMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::trt::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
