//===- Graph.cpp - ONNX's nodes, for networks that change -----------------===//

#include "Graph.h"
#include "GraphImporter.h"
#include "Model.h"
#include "ModulePaths.h"
#include "NodeOrder.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/xxhash.h"

#include <onnx-ml.pb.h>

namespace mlir::trt::importer {

static AttributeValue getValue(const onnx::AttributeProto &attribute) {
  switch (attribute.type()) {
  case onnx::AttributeProto::INT:
    return attribute.i();
  case onnx::AttributeProto::FLOAT:
    return attribute.f();
  case onnx::AttributeProto::INTS:
    return llvm::to_vector(attribute.ints());
  default:
    return attribute.s();
  }
}

RankedTensorType findType(const llvm::StringMap<Tensor> &values,
                          StringRef name) {
  Tensor value = values.lookup(name);
  return value ? dyn_cast<RankedTensorType>(value.getType()) : nullptr;
}

static uint64_t getChecksum(const onnx::NodeProto &node, int64_t opset) {
  if (node.op_type() == "Constant")
    return 0;
  uint64_t sum =
      llvm::xxh3_64bits(getOperatorName(node) + " " + std::to_string(opset));
  // In any order.
  for (const onnx::AttributeProto &attribute : node.attribute())
    sum += llvm::xxh3_64bits(attribute.SerializeAsString());
  return sum;
}

Graph::Entry makeEntry(const Source &source, const onnx::NodeProto &proto,
                       size_t index, const llvm::StringMap<Tensor> &values) {
  SetVector<StringRef> read;
  findReadNames(proto, read);
  auto captured = llvm::filter_to_vector<0>(
      read, [&](StringRef name) { return values.contains(name); });
  Graph::Entry entry{getNodeName(proto, index),
                     proto.op_type(),
                     {proto.input().begin(), proto.input().end()},
                     {proto.output().begin(), proto.output().end()}};
  entry.inputs.insert(entry.inputs.end(), captured.begin(), captured.end());
  entry.isStandard =
      isOperator(proto.op_type()) && isDefaultDomain(proto.domain());
  entry.opset = source.opset;
  entry.linearModule = findLinearModule(proto);
  entry.checksum = getChecksum(proto, source.opset);
  for (const onnx::AttributeProto &attribute : proto.attribute())
    entry.attributes[attribute.name()] = getValue(attribute);
  for (const std::string &name : proto.input())
    entry.inputTypes.push_back(findType(values, name));
  entry.import = [source, &proto, captured](Builder &builder,
                                            ArrayRef<Tensor> inputs) {
    GraphImporter again(source, builder);
    for (auto [name, value] :
         llvm::zip_equal(captured, inputs.take_back(captured.size())))
      again.define(name, value);
    return again.applyNode(proto, inputs.drop_back(captured.size()));
  };
  return entry;
}

static void setValue(onnx::AttributeProto &attribute,
                     const AttributeValue &value) {
  using Proto = onnx::AttributeProto;
  if (const auto *integer = std::get_if<int64_t>(&value)) {
    attribute.set_type(Proto::INT);
    attribute.set_i(*integer);
  } else if (const auto *real = std::get_if<float>(&value)) {
    attribute.set_type(Proto::FLOAT);
    attribute.set_f(*real);
  } else if (const auto *text = std::get_if<StringRef>(&value)) {
    attribute.set_type(Proto::STRING);
    attribute.set_s(text->str());
  } else if (const auto *integers = std::get_if<SmallVector<int64_t>>(&value)) {
    attribute.set_type(Proto::INTS);
    attribute.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto *reals = std::get_if<SmallVector<float>>(&value)) {
    attribute.set_type(Proto::FLOATS);
    attribute.mutable_floats()->Add(reals->begin(), reals->end());
  } else {
    attribute.set_type(Proto::STRINGS);
    for (StringRef item : std::get<SmallVector<StringRef>>(value))
      attribute.add_strings(item.str());
  }
}

Results applyOperator(Builder &builder, StringRef type, ArrayRef<Tensor> inputs,
                      Attributes attributes, size_t outputs) {
  static const Source source{std::make_shared<onnx::ModelProto>(), "",
                             kNewestOpset};
  if (builder.hasFailed())
    return Results(outputs, builder.fail());
  onnx::NodeProto proto;
  proto.set_op_type(type.str());
  for (size_t i = 0; i < outputs; ++i)
    proto.add_output("output");
  for (const auto &[name, value] : attributes) {
    onnx::AttributeProto &attribute = *proto.add_attribute();
    attribute.set_name(name.str());
    setValue(attribute, value);
  }
  return GraphImporter(source, builder).applyNode(proto, inputs);
}

Tensor call(StringRef type, ArrayRef<Tensor> inputs, Attributes attributes) {
  return applyOperator(inputs.front().getBuilder(), type, inputs, attributes, 1)
      .front();
}

bool isOperator(StringRef type) { return findOperator(type) != nullptr; }

} // namespace mlir::trt::importer
