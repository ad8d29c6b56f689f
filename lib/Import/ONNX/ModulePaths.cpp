//===- ModulePaths.cpp - Which module of PyTorch a node comes from --------===//

#include "ModulePaths.h"

#include "onnx-ml.pb.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::trt::importer {

/// `scopes` is a list of Python with each enclosing module's path, and then the
/// operator: "['', 'block', 'block.fc', 'linear_3']".
static StringRef readScopes(StringRef scopes) {
  auto [modules, last] = scopes.rsplit("', '");
  return last.starts_with("linear") ? modules.rsplit('\'').second : "";
}

/// TorchScript's name is like "/net/blocks/blocks.0/fc/MatMul". A child that
/// has a number in place of a name repeats that of its parent.
static std::string readName(StringRef name) {
  if (!name.consume_front("/") || !name.consume_back("/MatMul"))
    return "";
  SmallVector<StringRef> parts;
  for (StringRef part : llvm::split(name, '/')) {
    if (!parts.empty() && part.starts_with((parts.back() + ".").str()))
      parts.pop_back();
    parts.push_back(part);
  }
  return llvm::join(parts, ".");
}

std::string findLinearModule(const onnx::NodeProto &node) {
  // The exporters make these names up for the weights that they transpose.
  StringRef weights =
      node.input_size() == 2 ? StringRef(node.input(1)) : StringRef();
  if (node.op_type() != "MatMul" ||
      !(weights.starts_with("onnx::MatMul_") || weights.starts_with("val_")))
    return "";
  for (const onnx::StringStringEntryProto &entry : node.metadata_props())
    if (entry.key() == "pkg.torch.onnx.name_scopes")
      return readScopes(entry.value()).str();
  return readName(node.name());
}

} // namespace mlir::trt::importer
