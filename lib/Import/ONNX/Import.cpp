//===- Import.cpp - From an ONNX model to a function ----------------------===//

#include "Composite.h"
#include "Graph.h"
#include "Limits.h"
#include "Normalize.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Import/ONNX.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>
#include <onnx-ml.pb.h>

using namespace mlir;
using namespace mlir::trt;
using namespace mlir::trt::importer;

/// Earlier opsets broadcast by other rules.
constexpr int64_t kOldestOpset = 7;
/// Later ones may change what an operator means.
constexpr int64_t kNewestOpset = 28;

static bool isDefaultDomain(StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}

static std::string getOperatorName(const onnx::NodeProto &node) {
  return (isDefaultDomain(node.domain()) ? "" : node.domain() + ".") +
         node.op_type();
}

static const Operator *findOperator(StringRef name) {
  static const Operators operators = [] {
    Operators table;
    addAttentionOperators(table);
    addContractionOperators(table);
    addControlFlowOperators(table);
    addIndexOperators(table);
    addLossOperators(table);
    addNormalizationOperators(table);
    addPointwiseOperators(table);
    addQuantizationOperators(table);
    addRecurrentOperators(table);
    addReductionOperators(table);
    addResizeOperators(table);
    addSamplingOperators(table);
    addSequenceOperators(table);
    addShapeOperators(table);
    addSignalOperators(table);
    addSortingOperators(table);
    addViewOperators(table);
    addWindowOperators(table);
    return table;
  }();
  auto entry = operators.find(name);
  return entry != operators.end() ? &entry->second : nullptr;
}

using Finder = decltype(Graph::findOther);

static Operator findOperator(const onnx::NodeProto &node,
                             const Finder &findOther) {
  if (const Operator *known = findOperator(getOperatorName(node)))
    return *known;
  return findOther ? findOther(node.op_type()) : nullptr;
}

bool importer::isOperator(StringRef type) { return findOperator(type); }

static std::string getNodeName(const onnx::NodeProto &node, size_t index) {
  return node.name().empty() ? node.op_type() + "_" + std::to_string(index)
                             : node.name();
}

//===----------------------------------------------------------------------===//
// Checks of the whole model
//===----------------------------------------------------------------------===//

static LogicalResult parseModel(StringRef bytes, onnx::ModelProto &model,
                                Location location) {
  auto fail = [&](const Twine &reason) {
    return emitError(location) << "expected an ONNX model, got " << reason;
  };
  if (StringRef other = describeOtherFile(bytes); !other.empty())
    return fail(other);
  if (!llvm::isInt<32>(bytes.size()))
    return fail(
        "a file above protobuf's 2 GB; save the weights as external data");
  // A file that is cut between two fields still parses, but lacks the last.
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !model.has_graph() || model.opset_import().empty())
    return fail(Twine(bytes.size()) +
                " bytes that are truncated or in another format");
  return success();
}

using NodesByOperator = std::map<std::string, SmallVector<std::string>>;

static void findUnsupported(const onnx::GraphProto &graph,
                            const Finder &findOther,
                            NodesByOperator &unsupported) {
  for (auto [index, node] : llvm::enumerate(graph.node())) {
    if (!findOperator(node, findOther))
      unsupported[getOperatorName(node)].push_back(getNodeName(node, index));
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (attribute.has_g())
        findUnsupported(attribute.g(), findOther, unsupported);
  }
}

/// Lists every unsupported operator, with some of its nodes.
static LogicalResult checkOperators(const onnx::GraphProto &graph,
                                    const Finder &findOther,
                                    Location location) {
  NodesByOperator unsupported;
  findUnsupported(graph, findOther, unsupported);
  if (unsupported.empty())
    return success();

  constexpr size_t kListedNodes = 8;
  InFlightDiagnostic error = emitError(location, "unsupported operators:");
  for (auto &[name, nodes] : unsupported) {
    error << "\n  " << name
          << (nodes.size() == 1 ? " in node '" : " in nodes '")
          << llvm::join(ArrayRef(nodes).take_front(kListedNodes), "', '")
          << "'";
    if (nodes.size() > kListedNodes)
      error << " and " << nodes.size() - kListedNodes << " more";
  }
  return error;
}

static FailureOr<int64_t> getOpset(const onnx::ModelProto &model,
                                   Location location) {
  int64_t opset = kNewestOpset;
  bool isImported = false;
  for (const onnx::OperatorSetIdProto &set : model.opset_import())
    if (isDefaultDomain(set.domain())) {
      opset = set.version();
      isImported = true;
    }
  if (isImported && opset >= kOldestOpset && opset <= kNewestOpset)
    return opset;
  return emitError(location)
         << "expected an opset from " << kOldestOpset << " to " << kNewestOpset
         << ", got " << (isImported ? std::to_string(opset) : "none");
}

//===----------------------------------------------------------------------===//
// GraphImporter
//===----------------------------------------------------------------------===//

namespace {

/// What the import of any of a model's nodes needs.
struct Source {
  std::shared_ptr<const onnx::ModelProto> model;
  std::string path;
  int64_t opset;
  Finder findOther;
};

class GraphImporter {
public:
  GraphImporter(const Source &source, importer::Builder &builder)
      : source(source), graph(source.model->graph()), builder(builder),
        weights(builder, source.model, source.path), scopes(1) {}

  /// Fills `function`, where the builder stands.
  LogicalResult run(func::FuncOp function, Graph &record);
  Results applyNode(const onnx::NodeProto &proto, ArrayRef<Tensor> inputs);

private:
  Location enter(StringRef kind, StringRef name, const Twine &detail = "");
  Tensor lookup(StringRef name);
  RankedTensorType findType(StringRef name) const;
  void define(StringRef name, Tensor value);
  Dims getInputDims(const onnx::ValueInfoProto &input);
  void importInput(const onnx::ValueInfoProto &input, func::FuncOp function);
  void importNode(const onnx::NodeProto &proto, size_t index);
  Graph::Entry describe(const onnx::NodeProto &proto, size_t index);
  Results inlineGraph(const onnx::GraphProto &subgraph,
                      ArrayRef<Tensor> arguments);
  void importOutputs(func::FuncOp function);

  const Source &source;
  const onnx::GraphProto &graph;
  importer::Builder &builder;
  WeightReader weights;
  /// The values of each graph around the present node, outermost first.
  SmallVector<llvm::StringMap<Tensor>> scopes;
  DenseMap<const onnx::GraphProto *, int> imports;
  SmallVector<DictionaryAttr> inputAttributes;
};

} // namespace

static DictionaryAttr makeNameAttribute(mlir::Builder &builder,
                                        StringRef name) {
  return builder.getDictionaryAttr(
      builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
}

Location GraphImporter::enter(StringRef kind, StringRef name,
                              const Twine &detail) {
  Location location = NameLoc::get(builder.getStringAttr(name));
  builder.setSubject(location, kind + " '" + name + "'" + detail);
  return location;
}

Tensor GraphImporter::lookup(StringRef name) {
  for (const auto &values : llvm::reverse(scopes))
    if (Tensor value = values.lookup(name))
      return value;
  return builder.fail(
      "expected '", name,
      "' to be an input, an initializer or an earlier node's output");
}

void GraphImporter::define(StringRef name, Tensor value) {
  if (!scopes.back().try_emplace(name, value).second)
    builder.fail("expected a new name, got '", name, "' a second time");
}

Dims GraphImporter::getInputDims(const onnx::ValueInfoProto &input) {
  Dims dims;
  for (const auto &dim : input.type().tensor_type().shape().dim()) {
    // Some exporters write -1 or "?" for any size.
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      dims.push_back(dim.dim_value());
    else if (!dim.dim_param().empty() && dim.dim_param() != "?")
      dims.push_back(Dim::symbol(dim.dim_param()));
    else
      dims.push_back(
          builder.makeSymbol(input.name() + "_" + Twine(dims.size())));
  }
  return dims;
}

void GraphImporter::importInput(const onnx::ValueInfoProto &input,
                                func::FuncOp function) {
  Location location = enter("input", input.name());
  if (!input.type().has_tensor_type())
    builder.fail("expected a tensor, got a sequence, a map or another type");
  const auto &type = input.type().tensor_type();
  if (!type.has_shape())
    builder.fail("expected a tensor of known rank, got one without a shape");
  if (std::cmp_greater(type.shape().dim_size(), kMaxRank))
    builder.fail("expected a rank of at most 8, got ", type.shape().dim_size());
  ShapeRule rule(builder.getContext(), std::nullopt);
  if (failed(rule.yield(getInputDims(input),
                        getElementType(builder, type.elem_type())))) {
    builder.fail(rule.getError());
    return;
  }
  define(input.name(), {builder, function.front().addArgument(
                                     rule.getResultTypes().front(), location)});
  inputAttributes.push_back(makeNameAttribute(builder, input.name()));
}

Results GraphImporter::applyNode(const onnx::NodeProto &proto,
                                 ArrayRef<Tensor> inputs) {
  auto inliner = std::bind_front(&GraphImporter::inlineGraph, this);
  Node node(proto, source.opset, inputs, builder, weights, inliner);
  Operator import = findOperator(proto, source.findOther);
  Results results =
      import ? import(node) : node.fail("its plugin is no longer registered");
  node.checkAllRead();
  for (auto [i, name] : llvm::enumerate(proto.output()))
    if (!name.empty() && i >= results.size())
      node.fail("output ", i, " is not supported");
  if (builder.hasFailed())
    results.assign(proto.output_size(), node.fail());
  return results;
}

void GraphImporter::importNode(const onnx::NodeProto &proto, size_t index) {
  enter("node", getNodeName(proto, index), " (" + proto.op_type() + ")");
  SmallVector<Tensor> inputs;
  for (const std::string &name : proto.input())
    inputs.push_back(name.empty() ? Tensor() : lookup(name));

  Results results = applyNode(proto, inputs);
  for (auto [name, result] : llvm::zip(proto.output(), results)) {
    if (name.empty() || builder.hasFailed())
      continue;
    define(name, result);
    if (result)
      setTensorName(result, name);
  }
}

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

RankedTensorType GraphImporter::findType(StringRef name) const {
  Tensor value = scopes.front().lookup(name);
  return value ? dyn_cast<RankedTensorType>(value.getType()) : nullptr;
}

/// Adds every name that the subgraphs of `node` read, their own included.
static void findReadNames(const onnx::NodeProto &node,
                          SetVector<StringRef> &names) {
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    for (const onnx::NodeProto &inner : attribute.g().node()) {
      names.insert_range(inner.input());
      findReadNames(inner, names);
    }
    for (const onnx::ValueInfoProto &output : attribute.g().output())
      names.insert(output.name());
  }
}

Graph::Entry GraphImporter::describe(const onnx::NodeProto &proto,
                                     size_t index) {
  SetVector<StringRef> read;
  findReadNames(proto, read);
  auto captured = llvm::filter_to_vector<0>(
      read, [&](StringRef name) { return scopes.front().contains(name); });
  Graph::Entry entry{getNodeName(proto, index),
                     proto.op_type(),
                     {proto.input().begin(), proto.input().end()},
                     {proto.output().begin(), proto.output().end()}};
  entry.inputs.insert(entry.inputs.end(), captured.begin(), captured.end());
  entry.isStandard =
      isOperator(proto.op_type()) && isDefaultDomain(proto.domain());
  entry.opset = source.opset;
  for (const onnx::AttributeProto &attribute : proto.attribute())
    entry.attributes[attribute.name()] = getValue(attribute);
  for (const std::string &name : proto.input())
    entry.inputTypes.push_back(findType(name));
  entry.import = [source = source, &proto, captured](importer::Builder &builder,
                                                     ArrayRef<Tensor> inputs) {
    GraphImporter again(source, builder);
    for (auto [name, value] :
         llvm::zip_equal(captured, inputs.take_back(captured.size())))
      again.define(name, value);
    return again.applyNode(proto, inputs.drop_back(captured.size()));
  };
  return entry;
}

Results GraphImporter::inlineGraph(const onnx::GraphProto &subgraph,
                                   ArrayRef<Tensor> arguments) {
  Location location = builder.getOps().getLoc();
  std::string subject(builder.getSubject());
  if (scopes.size() > 1 && ++imports[&subgraph] > kMaxImportsOfNestedGraph)
    return builder.fail("expected loops and branches that nest less deeply: "
                        "finding their shapes takes over ",
                        kMaxImportsOfNestedGraph, " passes");
  scopes.emplace_back();
  for (const onnx::TensorProto &tensor : subgraph.initializer())
    define(tensor.name(), weights.read(tensor, tensor.name()));
  SmallVector<StringRef> inputs;
  for (const onnx::ValueInfoProto &input : subgraph.input())
    if (!scopes.back().contains(input.name()))
      inputs.push_back(input.name());
  if (inputs.size() != arguments.size())
    builder.fail("expected a subgraph with ", arguments.size(), " inputs, got ",
                 inputs.size());
  for (auto [name, argument] : llvm::zip(inputs, arguments))
    define(name, argument);
  for (auto [index, node] : llvm::enumerate(subgraph.node()))
    if (!builder.hasFailed())
      importNode(node, index);

  builder.setSubject(location, subject);
  Results results;
  for (const onnx::ValueInfoProto &output : subgraph.output())
    results.push_back(lookup(output.name()));
  scopes.pop_back();
  return results;
}

void GraphImporter::importOutputs(func::FuncOp function) {
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> attributes;
  for (const onnx::ValueInfoProto &output : graph.output()) {
    enter("output", output.name());
    Tensor result = expectTensor(lookup(output.name()), "an output");
    // The declared shape is often stale, but callers allocate by the type.
    if (int declared = output.type().tensor_type().elem_type())
      if (Type type = getElementType(builder, declared);
          type != result.elementType())
        builder.fail("expected the declared element type ", type, ", got ",
                     result.elementType());
    results.push_back(result);
    attributes.push_back(makeNameAttribute(builder, output.name()));
  }
  Block &body = function.front();
  OpBuilder end = OpBuilder::atBlockEnd(&body);
  func::ReturnOp::create(end, function.getLoc(), results);
  function.setFunctionType(builder.getFunctionType(
      body.getArgumentTypes(), ValueRange(results).getTypes()));
  function.setAllArgAttrs(inputAttributes);
  function.setAllResultAttrs(attributes);
}

LogicalResult GraphImporter::run(func::FuncOp function, Graph &record) {
  if (graph.output().empty())
    return emitError(function.getLoc(),
                     "expected a graph with outputs, got none");
  auto recordValue = [&](StringRef name) {
    if (Tensor value = scopes.front().lookup(name))
      matchPattern(value, m_Constant(&record.entries.back().value));
  };

  llvm::StringSet<> initializers;
  for (const onnx::TensorProto &tensor : graph.initializer()) {
    enter("initializer", tensor.name());
    define(tensor.name(), weights.read(tensor, tensor.name()));
    initializers.insert(tensor.name());
    record.entries.push_back({tensor.name(), "Constant", {}, {tensor.name()}});
    recordValue(tensor.name());
  }
  for (const onnx::ValueInfoProto &input : graph.input())
    for (const auto &dim : input.type().tensor_type().shape().dim())
      builder.reserveSymbol(dim.dim_param());
  // Old files list their weights as inputs too.
  for (const onnx::ValueInfoProto &input : graph.input())
    if (!initializers.contains(input.name()))
      importInput(input, function);
  for (auto [index, node] : llvm::enumerate(graph.node())) {
    if (builder.hasFailed())
      break;
    record.currentNode = static_cast<int32_t>(index);
    record.entries.push_back(describe(node, index));
    importNode(node, index);
    if (!node.output().empty())
      record.entries.back().resultType = findType(node.output(0));
    if (getOperatorName(node) == "Constant" && node.output_size() == 1)
      recordValue(node.output(0));
  }
  if (builder.hasFailed())
    return failure();
  record.currentNode = -1;
  importOutputs(function);
  eraseUnusedOps(function.getBody());
  return failure(builder.hasFailed());
}

void importer::eraseUnusedOps(Region &region) {
  region.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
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
  } else {
    attribute.set_type(Proto::STRINGS);
    for (StringRef item : std::get<SmallVector<StringRef>>(value))
      attribute.add_strings(item.str());
  }
}

Results importer::applyOperator(Builder &builder, StringRef type,
                                ArrayRef<Tensor> inputs, Attributes attributes,
                                size_t outputs) {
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
