//===- Checksums.h - Telling ONNX graphs apart ------------------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_PARSER_CHECKSUMS_H
#define TRT_LIB_NETWORK_PARSER_CHECKSUMS_H

#include "Import/ONNX/Graph.h"
#include "Network/Network.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace trt::compiler {

/// `main` is the import of `graph`. Plans keep the result, so it must stay the
/// same in every release.
GraphChecksums getChecksums(const mlir::trt::importer::Graph &graph,
                            mlir::func::FuncOp main);

} // namespace trt::compiler

#endif // TRT_LIB_NETWORK_PARSER_CHECKSUMS_H
