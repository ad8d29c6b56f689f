//===- Graph.h - ONNX's nodes, for networks that change ---------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_GRAPH_H
#define TRT_LIB_IMPORT_ONNX_GRAPH_H

#include "Node.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <variant>

namespace mlir::trt::importer {

using AttributeValue =
    std::variant<int64_t, float, StringRef, SmallVector<int64_t>,
                 SmallVector<float>, SmallVector<StringRef>>;
using Attributes = ArrayRef<std::pair<StringRef, AttributeValue>>;

/// Applies an operator of the newest opset, as a node with `outputs` would.
Results applyOperator(Builder &builder, StringRef type, ArrayRef<Tensor> inputs,
                      Attributes attributes, size_t outputs);
/// The first output of the same. Any input but the first may be null.
Tensor call(StringRef type, ArrayRef<Tensor> inputs,
            Attributes attributes = {});
bool isOperator(StringRef type);

/// A model's graph, whose nodes can be imported again with other inputs.
struct Graph {
  struct Entry {
    std::string name, type;
    /// Those that are left out are "". What subgraphs use of the enclosing
    /// graph follows the node's own inputs.
    std::vector<std::string> inputs, outputs;
    /// An initializer or a Constant has this, and any other node `import`.
    ElementsAttr value;
    std::function<Results(Builder &, ArrayRef<Tensor>)> import;

    /// Whether the operator is one of ONNX's own.
    bool isStandard = true;
    int64_t opset = 0;
    /// The path of the linear layer of PyTorch whose weights are the second
    /// input.
    std::string linearModule;
    /// Of the operator, its opset and its attributes; 0 for a Constant.
    uint64_t checksum = 0;
    /// Those that are numbers, integers or text. `import` keeps them alive.
    llvm::StringMap<AttributeValue> attributes;
    /// As they were imported, of the node's own inputs and its first output.
    SmallVector<RankedTensorType> inputTypes;
    RankedTensorType resultType;
  };

  /// May be given, to look up the operators that the importer lacks by their
  /// name in any domain.
  OperatorFinder findOther;

  /// May be given: the data of initializers, in place of the model's own. It
  /// must outlive the module.
  llvm::StringMap<StringRef> supplied;
  std::vector<Entry> entries;
  /// Whether the bytes were a model, and all its operators are supported.
  bool isDecoded = false, isSupported = false;
  /// For each node, whether the importer has its operator and those inside it.
  std::vector<bool> hasOperators;
  /// The node that was last begun, which is the last entry too, or -1.
  int32_t currentNode = -1;
};

/// As `importONNX`, and describes the model in `graph`.
OwningOpRef<ModuleOp> importGraph(std::unique_ptr<llvm::MemoryBuffer> bytes,
                                  StringRef path, MLIRContext *context,
                                  Graph &graph);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_GRAPH_H
