//===- ExternalData.cpp - The files that belong to a model ----------------===//
//
// To decode the model would copy all its weights, so this skips through the
// wire format.
//
//===----------------------------------------------------------------------===//

#include "trt/Import/ExternalData.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <filesystem>
#include <google/protobuf/wire_format_lite.h>
#include <onnx-ml.pb.h>
#include <set>

using llvm::StringRef;
using Wire = google::protobuf::internal::WireFormatLite;

namespace {
enum Message : uint8_t {
  Model,
  Function,
  Graph,
  Node,
  Attribute,
  Sparse,
  Tensor,
  Entry
};

struct Field {
  Message owner;
  int number;
  Message type;
};
} // namespace

/// Every way from a model to an entry of a tensor's `external_data`.
constexpr Field kFields[] = {
    {Model, onnx::ModelProto::kGraphFieldNumber, Graph},
    {Model, onnx::ModelProto::kFunctionsFieldNumber, Function},
    {Function, onnx::FunctionProto::kNodeFieldNumber, Node},
    {Function, onnx::FunctionProto::kAttributeProtoFieldNumber, Attribute},
    {Graph, onnx::GraphProto::kNodeFieldNumber, Node},
    {Graph, onnx::GraphProto::kInitializerFieldNumber, Tensor},
    {Graph, onnx::GraphProto::kSparseInitializerFieldNumber, Sparse},
    {Node, onnx::NodeProto::kAttributeFieldNumber, Attribute},
    {Attribute, onnx::AttributeProto::kGFieldNumber, Graph},
    {Attribute, onnx::AttributeProto::kGraphsFieldNumber, Graph},
    {Attribute, onnx::AttributeProto::kTFieldNumber, Tensor},
    {Attribute, onnx::AttributeProto::kTensorsFieldNumber, Tensor},
    {Attribute, onnx::AttributeProto::kSparseTensorFieldNumber, Sparse},
    {Attribute, onnx::AttributeProto::kSparseTensorsFieldNumber, Sparse},
    {Sparse, onnx::SparseTensorProto::kValuesFieldNumber, Tensor},
    {Sparse, onnx::SparseTensorProto::kIndicesFieldNumber, Tensor},
    {Tensor, onnx::TensorProto::kExternalDataFieldNumber, Entry},
};

/// Passes over what is damaged, which the parser reports.
static std::set<std::string> findLocations(StringRef model) {
  std::set<std::string> locations;
  std::vector<std::pair<Message, StringRef>> pending = {{Model, model}};
  while (!pending.empty()) {
    auto [type, bytes] = pending.back();
    pending.pop_back();
    if (type == Entry) {
      onnx::StringStringEntryProto entry;
      if (entry.ParseFromArray(bytes.data(), bytes.size()) &&
          entry.key() == "location")
        locations.insert(entry.value());
      continue;
    }
    google::protobuf::io::CodedInputStream stream(bytes.bytes_begin(),
                                                  bytes.size());
    while (uint32_t tag = stream.ReadTag()) {
      const Field *field = llvm::find_if(kFields, [&](const Field &known) {
        return known.owner == type &&
               tag ==
                   Wire::MakeTag(known.number, Wire::WIRETYPE_LENGTH_DELIMITED);
      });
      int size;
      if (field != std::end(kFields) && stream.ReadVarintSizeAsInt(&size)) {
        pending.emplace_back(field->type,
                             bytes.substr(stream.CurrentPosition(), size));
        stream.Skip(size);
      } else if (!Wire::SkipField(&stream, tag)) {
        break;
      }
    }
  }
  return locations;
}

std::vector<std::string> trt::compiler::getModelFiles(const std::string &path) {
  std::vector<std::string> files = {path};
  if (!llvm::sys::fs::is_regular_file(path))
    return files;
  auto model = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                           /*RequiresNullTerminator=*/false);
  if (!model)
    return files;
  for (const std::string &location :
       findLocations((*model)->getBuffer().take_front(INT_MAX)))
    files.push_back(std::filesystem::path(path).parent_path() / location);
  return files;
}
