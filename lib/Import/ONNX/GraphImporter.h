//===- GraphImporter.h - From a graph's nodes to ops ------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_GRAPHIMPORTER_H
#define TRT_LIB_IMPORT_ONNX_GRAPHIMPORTER_H

#include "Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnx {
class ValueInfoProto;
} // namespace onnx

namespace mlir::trt::importer {

/// What the import of any of a model's nodes needs.
struct Source {
  std::shared_ptr<const onnx::ModelProto> model;
  std::string path;
  int64_t opset;
  OperatorFinder findOther;
};

/// Builds a graph's nodes in order, and keeps the values that their names have.
class GraphImporter {
public:
  GraphImporter(const Source &source, Builder &builder);

  /// Fills `function`, where the builder stands, and lists its nodes in
  /// `record`.
  LogicalResult run(func::FuncOp function, Graph &record);
  Results applyNode(const onnx::NodeProto &proto, ArrayRef<Tensor> inputs);
  /// Names `value` in the innermost graph.
  void define(StringRef name, Tensor value);

private:
  /// Makes `name` the subject of later ops and errors.
  Location enter(StringRef kind, StringRef name, const Twine &detail = "");
  Tensor lookup(StringRef name);
  Dims getInputDims(const onnx::ValueInfoProto &input);
  void importInput(const onnx::ValueInfoProto &input, func::FuncOp function);
  void importNode(const onnx::NodeProto &proto, size_t index);
  Results inlineGraph(const onnx::GraphProto &subgraph,
                      ArrayRef<Tensor> arguments);
  void importOutputs(func::FuncOp function);

  const Source &source;
  const onnx::GraphProto &graph;
  Builder &builder;
  WeightReader weights;
  /// The values of each graph around the present node, outermost first.
  SmallVector<llvm::StringMap<Tensor>> scopes;
  /// How often each subgraph has been imported.
  DenseMap<const onnx::GraphProto *, int> imports;
  SmallVector<DictionaryAttr> inputAttributes;
};

/// The entry for node `index` of a graph whose earlier nodes gave `values`.
Graph::Entry makeEntry(const Source &source, const onnx::NodeProto &proto,
                       size_t index, const llvm::StringMap<Tensor> &values);
/// The type of the value `name`; null if there is none, or it is no tensor.
RankedTensorType findType(const llvm::StringMap<Tensor> &values,
                          StringRef name);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_GRAPHIMPORTER_H
