//===- Node.cpp - One ONNX node, as its operator sees it ------------------===//

#include "Node.h"
#include "Import/Builder/Composite.h"
#include "Import/Builder/Limits.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

#include <onnx-ml.pb.h>

using onnx::AttributeProto;

namespace mlir::trt::importer {

size_t Node::getNumOutputs() const { return proto.output_size(); }

bool Node::hasInput(size_t index) const {
  return index < inputs.size() && inputs[index];
}

StringRef Node::getOutputName() const {
  return proto.output().empty() ? StringRef() : proto.output(0);
}

Tensor Node::anyInput(size_t index) {
  readInputs.insert(index);
  return hasInput(index) ? inputs[index]
                         : fail("expected input ", index, ", got none");
}

Tensor Node::input(size_t index) {
  return expectTensor(anyInput(index), "input " + Twine(index));
}

Tensor Node::broadcastInput(size_t index) {
  const RankGuess *guess = builder.findRankGuess(anyInput(index));
  auto decidesRank = [&](Tensor other) {
    return other && isa<RankedTensorType>(other.getType()) &&
           !builder.findRankGuess(other) &&
           other.rank() >= guess->aligned.rank();
  };
  if (!guess || llvm::none_of(inputs, decidesRank))
    return input(index);
  builder.require(guess->isAligned, guess->message);
  return guess->aligned;
}

Tensor Node::optionalInput(size_t index) {
  return hasInput(index) ? input(index) : Tensor();
}

bool Node::has(StringRef name) const {
  return llvm::any_of(proto.attribute(), [&](const AttributeProto &attribute) {
    return attribute.name() == name;
  });
}

const AttributeProto *Node::find(StringRef name, int type, bool isRequired) {
  readAttributes.insert(name);
  for (const AttributeProto &attribute : proto.attribute()) {
    if (attribute.name() != name)
      continue;
    // As a plugin's field, a number and a list of one are the same.
    if (attribute.type() == type ||
        (type == AttributeProto::INT && attribute.ints_size() == 1) ||
        (type == AttributeProto::FLOAT && attribute.floats_size() == 1))
      return &attribute;
    fail(
        "expected attribute '", name, "' of type ",
        AttributeProto::AttributeType_Name(AttributeProto::AttributeType(type)),
        ", got ", AttributeProto::AttributeType_Name(attribute.type()));
  }
  if (isRequired)
    fail("expected attribute '", name, "', got none");
  return nullptr;
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> fallback) {
  const auto *attribute = find(name, AttributeProto::INT, !fallback);
  if (!attribute)
    return fallback.value_or(0);
  return attribute->ints().empty() ? attribute->i() : attribute->ints(0);
}

float Node::getFloat(StringRef name, std::optional<float> fallback) {
  const auto *attribute = find(name, AttributeProto::FLOAT, !fallback);
  if (!attribute)
    return fallback.value_or(0);
  return attribute->floats().empty() ? attribute->f() : attribute->floats(0);
}

SmallVector<int64_t>
Node::getInts(StringRef name, std::optional<SmallVector<int64_t>> fallback) {
  if (const auto *attribute = find(name, AttributeProto::INTS, !fallback))
    return {attribute->ints().begin(), attribute->ints().end()};
  return fallback.value_or(SmallVector<int64_t>());
}

SmallVector<float> Node::getFloats(StringRef name) {
  if (const auto *attribute =
          find(name, AttributeProto::FLOATS, /*isRequired=*/true))
    return {attribute->floats().begin(), attribute->floats().end()};
  return {};
}

Tensor Node::getTensor(StringRef name) {
  const auto *attribute =
      find(name, AttributeProto::TENSOR, /*isRequired=*/true);
  return weights.read(attribute ? attribute->t()
                                : onnx::TensorProto::default_instance(),
                      proto.output().empty() ? name : proto.output(0));
}

Tensor Node::getFloatTensor(StringRef name) {
  if (isa_and_present<ElementsAttr>(getAny(name)))
    return getTensor(name);
  SmallVector<float> values = getFloats(name);
  return builder.constant(DenseElementsAttr::get(
      getTensorType(Dim(values.size()), builder.getF32Type()),
      ArrayRef(values)));
}

SmallVector<StringRef> Node::getStrings(StringRef name) {
  if (const auto *attribute =
          find(name, AttributeProto::STRINGS, /*isRequired=*/false))
    return {attribute->strings().begin(), attribute->strings().end()};
  return {};
}

Results Node::inlineGraph(StringRef name, ArrayRef<Tensor> arguments) {
  const auto *attribute =
      find(name, AttributeProto::GRAPH, /*isRequired=*/true);
  return builder.hasFailed() ? Results() : inliner(attribute->g(), arguments);
}

int64_t Node::getGraphInputRank(StringRef name, size_t index) {
  const auto *attribute =
      find(name, AttributeProto::GRAPH, /*isRequired=*/true);
  if (!attribute || std::cmp_greater_equal(index, attribute->g().input_size()))
    return 0;
  const auto &input = attribute->g().input(static_cast<int>(index));
  return input.type().tensor_type().shape().dim_size();
}

Tensor Node::getSparseTensor(StringRef name) {
  const auto *attribute =
      find(name, AttributeProto::SPARSE_TENSOR, /*isRequired=*/true);
  return weights.read(attribute ? attribute->sparse_tensor()
                                : onnx::SparseTensorProto::default_instance(),
                      getOutputName());
}

StringRef Node::getString(StringRef name) {
  const auto *attribute =
      find(name, AttributeProto::STRING, /*isRequired=*/true);
  return attribute ? attribute->s() : StringRef();
}

StringRef Node::getChoice(StringRef name, ArrayRef<StringRef> choices) {
  const auto *attribute =
      find(name, AttributeProto::STRING, /*isRequired=*/false);
  if (attribute && llvm::is_contained(choices, attribute->s()))
    return attribute->s();
  if (attribute && !attribute->s().empty())
    fail("expected '", name, "' to be '", llvm::join(choices, "' or '"),
         "', got '", attribute->s(), "'");
  return choices.front();
}

Type Node::getType(StringRef name, Type fallback) {
  int64_t type = getInt(name, 0);
  return type == 0 ? fallback : getElementType(builder, type);
}

Attribute Node::getAny(StringRef name) {
  auto found = llvm::find_if(proto.attribute(), [&](auto &attribute) {
    return attribute.name() == name;
  });
  if (found == proto.attribute().end())
    return {};
  Attribute tensor;
  switch (found->type()) {
  case AttributeProto::INT:
    return builder.getI64ArrayAttr(getInt(name));
  case AttributeProto::INTS:
    return builder.getI64ArrayAttr(getInts(name));
  case AttributeProto::FLOAT:
    return builder.getF32ArrayAttr(getFloat(name));
  case AttributeProto::FLOATS:
    return builder.getF32ArrayAttr(getFloats(name));
  case AttributeProto::STRING:
    return builder.getStringAttr(getString(name));
  default:
    matchPattern(getTensor(name), m_Constant(&tensor));
    return tensor;
  }
}

SmallVector<StringRef> Node::ignoreRest() {
  SmallVector<StringRef> names;
  for (const AttributeProto &attribute : proto.attribute())
    if (readAttributes.insert(attribute.name()).second)
      names.push_back(attribute.name());
  return names;
}

void Node::ignore(ArrayRef<StringRef> names) {
  readAttributes.insert_range(names);
}

std::optional<Dims> Node::getList(StringRef name, int64_t since, size_t index) {
  if (opset >= since) {
    Tensor list = optionalInput(index);
    return list ? std::optional(builder.readElements(list)) : std::nullopt;
  }
  if (!has(name))
    return std::nullopt;
  return llvm::to_vector_of<Dim, 4>(getInts(name));
}

Dims Node::readShape(size_t index) {
  Dims sizes = builder.readElements(input(index));
  std::string error = checkLimits(sizes);
  if (error.empty())
    return sizes;
  fail(error);
  return {};
}

Dim Node::readScalar(size_t index) {
  Dims elements = builder.readElements(input(index));
  if (elements.size() == 1)
    return elements.front();
  fail("expected one element in input ", index, ", got ", elements.size());
  return 0;
}

FailureOr<int64_t> Node::resolveAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return axis < 0 ? axis + rank : axis;
  fail("expected an axis in [", -rank, ", ", rank, "), got ", axis);
  return failure();
}

Axes Node::resolveAxes(ArrayRef<Dim> axes, int64_t rank) {
  Axes resolved;
  for (const Dim &given : axes) {
    if (!given.isConstant()) {
      fail("expected constant axes, got some that are computed at run time");
      return {};
    }
    FailureOr<int64_t> axis = resolveAxis(given.getConstantTerm(), rank);
    if (failed(axis) || llvm::is_contained(resolved, *axis)) {
      fail("expected distinct axes, got ", toString(axes));
      return {};
    }
    resolved.push_back(*axis);
  }
  return resolved;
}

Dims Node::resolveAnyAxes(ArrayRef<Dim> axes, int64_t rank) {
  if (llvm::all_of(axes, std::mem_fn(&Dim::isConstant)))
    return llvm::to_vector_of<Dim, 4>(resolveAxes(axes, rank));
  builder.require(std::ssize(axes) <= rank,
                  "expected at most " + Twine(rank) + " axes");
  Dims resolved;
  for (const Dim &given : axes) {
    builder.require(isLessEqual(-rank, given) * isLess(given, rank),
                    "expected an axis of a tensor of rank " + Twine(rank));
    Dim axis = given + isLess(given, 0) * rank;
    if (builder.hasFailed())
      return {};
    for (const Dim &earlier : resolved)
      builder.require(1 - isEqual(axis, earlier), "expected distinct axes");
    resolved.push_back(axis);
  }
  return resolved;
}

Axes Node::getAxesAttribute(int64_t rank, std::optional<Axes> fallback) {
  SmallVector<int64_t> axes =
      getInts("axes", fallback.value_or(getAxes(0, rank)));
  return resolveAxes(llvm::to_vector_of<Dim>(axes), rank);
}

Results Node::delegate(StringRef other, ArrayRef<Tensor> otherInputs,
                       int64_t otherOpset) {
  Node node(proto, otherOpset, otherInputs, builder, weights, inliner);
  Results results = findOperator(other)(node);
  readAttributes.insert_range(node.readAttributes.keys());
  return results;
}

void Node::checkAllRead() {
  // Once a hint that an operator may work in place.
  ignore({"consumed_inputs"});
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input && !readInputs.contains(index))
      fail("input ", index, " is not supported in opset ", opset);
  for (const AttributeProto &attribute : proto.attribute())
    if (!readAttributes.contains(attribute.name()))
      fail("attribute '", attribute.name(), "' is not supported in opset ",
           opset);
}

} // namespace mlir::trt::importer
