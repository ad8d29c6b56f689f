//===- Import.cpp - From an ONNX file to a module -------------------------===//

#include "GraphImporter.h"
#include "Model.h"
#include "Normalize.h"
#include "trt/Import/ONNX.h"

#include "mlir/IR/Verifier.h"

#include <onnx-ml.pb.h>

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::importer;

OwningOpRef<ModuleOp>
importer::importGraph(std::unique_ptr<llvm::MemoryBuffer> bytes, StringRef path,
                      MLIRContext *context, Graph &graph) {
  context->loadDialect<TRTDialect, func::FuncDialect>();
  Location location =
      NameLoc::get(StringAttr::get(context, path.empty() ? "model" : path));
  auto model = std::make_shared<onnx::ModelProto>();
  graph.isDecoded = succeeded(parseModel(bytes->getBuffer(), *model, location));
  graph.isSupported =
      graph.isDecoded && succeeded(normalizeModel(*model, location)) &&
      succeeded(checkOperators(model->graph(), graph.findOther, location));
  if (!graph.isSupported)
    return nullptr;
  bytes.reset();
  FailureOr<int64_t> opset = getOpset(*model, location);
  if (failed(opset))
    return nullptr;

  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto function = func::FuncOp::create(location, "main",
                                       FunctionType::get(context, {}, {}));
  module->push_back(function);
  Source source{model, path.str(), *opset, graph.findOther};
  Builder builder(*function.addEntryBlock(), location);
  if (failed(GraphImporter(source, builder).run(function, graph)) ||
      failed(verify(*module)))
    return nullptr;
  return module;
}

OwningOpRef<ModuleOp> trt::importONNX(std::unique_ptr<llvm::MemoryBuffer> bytes,
                                      StringRef path, MLIRContext *context) {
  Graph graph;
  return importGraph(std::move(bytes), path, context, graph);
}
