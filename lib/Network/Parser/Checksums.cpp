//===- Checksums.cpp - Telling ONNX graphs apart --------------------------===//
//
// A value's checksum covers its node and the checksums of that node's inputs,
// so those of the outputs cover all that matters, in any order of the nodes.
//
//===----------------------------------------------------------------------===//

#include "Checksums.h"
#include "Functions.h"
#include "ParsedLayers.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TensorNames.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace trt;
using namespace trt::compiler;
using llvm::StringRef;
using mlir::trt::importer::Graph;

template <typename... Parts>
static uint64_t hash(const Parts &...parts) {
  std::string text;
  llvm::raw_string_ostream os(text);
  ((os << parts << ' '), ...);
  return llvm::xxh3_64bits(text);
}

/// Weights count by their names, and the numbers in formulas by their values.
static uint64_t hashConstant(const Graph::Entry &node, bool isScale,
                             bool countsIntegers) {
  mlir::ShapedType type = node.value.getShapedType();
  bool isNumber = type.getNumElements() == 1 && !isScale &&
                  (type.getRank() == 0 || node.name != node.outputs.front());
  bool isShape = type.getElementType().isInteger(64) &&
                 type.getNumElements() <= mlir::trt::kMaxLiteralElements;
  if (isShape && !countsIntegers)
    return 0;
  if (!isShape && !isNumber)
    return hash(node.outputs.front());
  llvm::ArrayRef<char> bytes = mlir::trt::getRawBytes(node.value);
  return hash(type, StringRef(bytes.data(), bytes.size()));
}

static uint64_t hashGraph(const Graph &graph, mlir::func::FuncOp main,
                          bool countsIntegers) {
  llvm::StringSet<> scales;
  for (const Graph::Entry &node : graph.entries)
    if (LayerType type = getLayerType(node);
        type == LayerType::kQUANTIZE || type == LayerType::kDEQUANTIZE)
      scales.insert_range(llvm::ArrayRef(node.inputs).take_front(2));

  llvm::StringMap<uint64_t> values;
  for (mlir::BlockArgument input : main.getArguments()) {
    StringRef name = mlir::trt::getTensorName(input);
    values[name] = hash(name, mlir::getElementTypeOrSelf(input));
  }
  for (const Graph::Entry &node : graph.entries) {
    uint64_t own =
        node.value ? hashConstant(node, scales.contains(node.outputs.front()),
                                  countsIntegers)
                   : node.checksum;
    for (const std::string &input : node.inputs)
      own = hash(own, values.lookup(input));
    for (auto [i, output] : llvm::enumerate(node.outputs))
      if (!output.empty())
        values[output] = hash(own, i);
  }
  uint64_t all = 0;
  for (unsigned i : llvm::seq(main.getNumResults()))
    all = hash(all, values.lookup(getTensorName(main.getResultAttrDict(i))));
  return all;
}

GraphChecksums compiler::getChecksums(const Graph &graph,
                                      mlir::func::FuncOp main) {
  uint64_t nodes = hashGraph(graph, main, /*countsIntegers=*/false);
  uint64_t withShapes = hash(nodes);
  for (mlir::Value input : main.getArguments())
    for (const mlir::trt::Dim &size : mlir::trt::getDims(input))
      withShapes = hash(withShapes, size.getConstant().value_or(-1));
  return {nodes, withShapes,
          hash(withShapes, hashGraph(graph, main, /*countsIntegers=*/true))};
}
