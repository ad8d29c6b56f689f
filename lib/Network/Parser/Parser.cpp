//===- Parser.cpp - Filling a network from ONNX or MLIR -------------------===//

#include "trt/Parser.h"

#include "Checksums.h"
#include "Functions.h"
#include "MLIRFile.h"
#include "Network/Plugins/Plugin.h"
#include "ParsedLayers.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Import/ExternalData.h"
#include "trt/Support/Diagnostics.h"
#include "trt/Support/Files.h"
#include "trt/Transforms/Precision.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace trt;
using namespace trt::compiler;
using llvm::MemoryBuffer, llvm::StringRef;
using mlir::func::FuncOp;
using runtime::guard;
namespace importer = mlir::trt::importer;

//===----------------------------------------------------------------------===//
// ONNX's nodes as layers
//===----------------------------------------------------------------------===//

static LayerRecord &addNode(Network &network,
                            const importer::Graph::Entry &node,
                            llvm::ArrayRef<TensorRecord *> inputs) {
  LayerRecord &layer = network.addLayer(getLayerType(node), inputs, 0);
  layer.name = node.name;

  // An ordinary constant layer lets the user replace the weights.
  mlir::ShapedType type = node.value ? node.value.getShapedType() : nullptr;
  if (type && type.getRank() <= Dims::MAX_DIMS &&
      !llvm::is_contained({2U, 4U}, type.getElementTypeBitWidth())) {
    auto &constant = static_cast<IConstantLayer &>(*layer.interface);
    constant.setDimensions(toDims(type));
    constant.setWeights({*toDataType(type.getElementType()),
                         mlir::trt::getRawBytes(node.value).data(),
                         type.getNumElements()});
    layer.weightsName = node.outputs.front();
    // Only an initializer's layer has the name of its value. One number in a
    // Constant node is part of a formula, whatever its rank.
    layer.isLiteral =
        node.name != layer.weightsName && type.getNumElements() == 1;
    return layer;
  }
  layer.isEditable = describeNode(layer, node);
  layer.isParsed = true;
  layer.kind = node.type;
  layer.formula = [value = node.value,
                   name = node.value ? std::string(node.outputs.front()) : "",
                   import = node.import](importer::Site &site) {
    return value ? site.getWeights(value, name)
                 : import(site.builder, site.inputs);
  };
  return layer;
}

static TensorRecord *addArgument(Network &network, FuncOp main,
                                 unsigned index) {
  auto type =
      llvm::cast<mlir::RankedTensorType>(main.getArgumentTypes()[index]);
  TensorRecord &input = network.addTensor(
      getTensorName(main.getArgAttrDict(index)).str(), nullptr);
  input.type = toDataType(type.getElementType());
  input.dims = toDims(type);
  input.parsedType = type;
  input.hasParsedSizes = true;
  input.attributes = main.getArgAttrDict(index);
  if (type.getEncoding())
    for (auto [axis, size] : llvm::enumerate(mlir::trt::getDims(type)))
      if (size.getSymbol())
        input.sizeNames[axis] = size.getSymbol()->name;
  return network.inputs.emplace_back(&input);
}

/// The parameter that each of some weights is the transpose of. An exporter
/// merges equal weights, and those then stand for no one parameter.
static std::map<std::string, std::string>
findTransposes(const importer::Graph &graph) {
  std::map<StringRef, std::set<StringRef>> modules, weights;
  for (const importer::Graph::Entry &node : graph.entries)
    for (auto [i, name] : llvm::enumerate(node.inputs)) {
      StringRef module = i == 1 ? StringRef(node.linearModule) : StringRef();
      modules[name].insert(module);
      weights[module].insert(name);
    }
  std::map<std::string, std::string> transposes;
  for (const auto &[module, names] : weights) {
    std::string parameter = (module + ".weight").str();
    if (StringRef name = *names.begin(); !module.empty() && names.size() == 1 &&
                                         modules[name].size() == 1 &&
                                         !modules.contains(parameter))
      transposes[name.str()] = parameter;
  }
  return transposes;
}

/// Adds `graph`, of which `main` is the import, or without one `main` itself.
static void addModel(Network &network, Module module, FuncOp main,
                     const importer::Graph *graph) {
  network.invalidate();
  llvm::StringMap<TensorRecord *> tensors;
  std::vector<TensorRecord *> inputs;
  for (unsigned i : llvm::seq(main.getNumArguments())) {
    inputs.push_back(addArgument(network, main, i));
    tensors[inputs.back()->name] = inputs.back();
  }
  if (!graph) {
    if (mlir::Attribute unchecked = main->getAttr(mlir::trt::kUncheckedAttr))
      network.uncheckedLayers = unchecked;
    LayerRecord &layer =
        network.addLayer(LayerType::kCOMPOSITE, inputs, main.getNumResults());
    layer.name = layer.kind = "main";
    for (auto [i, output] : llvm::enumerate(layer.outputs)) {
      output->attributes = main.getResultAttrDict(i);
      output->name = getTensorName(output->attributes);
      network.outputs.push_back(output);
    }
    return setFunction(layer, std::move(module), main);
  }

  network.parsedGraphs.push_back(getChecksums(*graph, main));
  network.transposes.merge(findTransposes(*graph));
  for (const importer::Graph::Entry &node : graph->entries) {
    auto operands = llvm::map_to_vector(node.inputs, [&](StringRef name) {
      return name.empty() ? nullptr : tensors.lookup(name);
    });
    LayerRecord &layer = addNode(network, node, operands);
    for (const std::string &name : node.outputs)
      layer.outputs.push_back(
          name.empty() ? nullptr
                       : tensors[name] = &network.addTensor(name, &layer));
  }
  for (unsigned i : llvm::seq(main.getNumResults()))
    network.outputs.push_back(
        tensors.at(getTensorName(main.getResultAttrDict(i))));
}

//===----------------------------------------------------------------------===//
// IParser
//===----------------------------------------------------------------------===//

static void writeText(mlir::ModuleOp module, StringRef path, bool withWeights) {
  if (path.empty())
    return;
  mlir::OpPrintingFlags flags;
  flags.enableDebugInfo();
  if (!withWeights)
    flags.elideLargeResourceString(0);
  if (llvm::Error error = mlir::trt::writeWholeFile(
          path, [&](llvm::raw_ostream &os) { module.print(os, flags); }))
    emitError(mlir::UnknownLoc::get(module.getContext()), "cannot write ")
        << toString(std::move(error));
}

/// Throws if a text file would replace the model, its weights or the other one.
static void checkTextFiles(const IOnnxConfig &config) {
  std::vector<std::string> used = getModelFiles(config.getModelFileName());
  for (const char *path :
       {config.getTextFileName(), config.getFullTextFileName()}) {
    if (!*path)
      continue;
    for (const std::string &other : used)
      if (mlir::trt::isSameFile(path, other))
        runtime::fail("cannot write '", path, "', which would replace '", other,
                      "'");
    used.emplace_back(path);
  }
}

namespace {

struct ParserError final : IParserError {
  ParserErrorCode code() const noexcept override { return kind; }
  const char *desc() const noexcept override { return error.message.c_str(); }
  int32_t node() const noexcept override { return index; }
  const char *nodeName() const noexcept override { return error.node.c_str(); }
  const char *nodeOperator() const noexcept override { return type.c_str(); }
  const char *file() const noexcept override { return path.c_str(); }

  mlir::trt::DiagnosticLogger::Error error;
  ParserErrorCode kind;
  int32_t index;
  std::string type, path;
};

/// Passes on the messages up to a level.
struct QuietLogger final : ILogger {
  QuietLogger(ILogger &logger, int32_t level) : logger(logger), level(level) {}
  void log(Severity severity, const char *message) noexcept override {
    if (int32_t(severity) <= level)
      logger.log(severity, message);
  }

  ILogger &logger;
  int32_t level;
};

class Parser final : public IParser {
public:
  Parser(bool isONNX, INetworkDefinition &network, ILogger &logger)
      : isONNX(isONNX), network(static_cast<Network &>(network)),
        logger(logger) {}

  bool parse(const void *model, size_t size,
             const char *modelPath) noexcept override {
    return loadModelProto(model, size, modelPath) && parseModelProto();
  }

  bool loadModelProto(const void *model, size_t size,
                      const char *modelPath) noexcept override {
    StringRef bytes(static_cast<const char *>(model), model ? size : 0);
    return runtime::succeeds(logger, [&] {
      supplied.clear();
      loaded =
          MemoryBuffer::getMemBufferCopy(bytes, modelPath ? modelPath : "");
      if (!loaded)
        throw std::bad_alloc();
    });
  }

  bool loadInitializer(const char *name, const void *data,
                       size_t size) noexcept override {
    return runtime::succeeds(logger, [&] {
      if (!loaded || !isONNX || !name || (!data && size))
        runtime::fail(
            "expected a loaded ONNX model, and an initializer's name and data");
      supplied[name] = {static_cast<const char *>(data), size};
    });
  }

  bool parseModelProto() noexcept override {
    return guard(logger, [&] {
      if (!loaded)
        runtime::fail("expected a model from loadModelProto");
      std::string path = loaded->getBufferIdentifier().str();
      return import(std::move(loaded), path);
    });
  }

  bool parseFromFile(const char *modelPath, int32_t) noexcept override {
    StringRef path = modelPath ? modelPath : "";
    return guard(logger,
                 [&] { return import(MemoryBuffer::getFile(path), path); });
  }

  bool parseWithConfig(const IOnnxConfig &config) noexcept override {
    return guard(logger, [&] {
      DataType type = config.getModelDtype();
      if (type != DataType::kFLOAT &&
          (network.isStronglyTyped() ||
           !toElementType(type, network.getContext())))
        runtime::fail("expected a known model type, and for a strongly typed "
                      "network FLOAT");
      checkTextFiles(config);
      size_t first = network.layers.size();
      StringRef path = config.getModelFileName();
      if (!import(MemoryBuffer::getFile(path), path, &config))
        return false;
      for (LayerRecord &layer : llvm::drop_begin(network.layers, first)) {
        if (type != DataType::kFLOAT)
          layer.precision = type;
        if (config.getPrintLayerInfo())
          logger.log(ILogger::Severity::kINFO, describeOutputs(layer).c_str());
      }
      return true;
    });
  }

  bool supportsOperator(const char *name) const noexcept override {
    return isONNX && name &&
           (importer::isOperator(name) ||
            importer::isOperator(importer::getLibraryPluginName(name)) ||
            importer::findPlugin(name, /*mayConvert=*/true));
  }

  int64_t getNbSubgraphs() noexcept override { return std::ssize(subgraphs); }
  bool isSubgraphSupported(int64_t index) noexcept override {
    return size_t(index) < subgraphs.size() && subgraphs[index].isSupported;
  }
  int64_t *getSubgraphNodes(int64_t index, int64_t &length) noexcept override {
    length = size_t(index) < subgraphs.size()
                 ? std::ssize(subgraphs[index].nodes)
                 : 0;
    return length ? subgraphs[index].nodes.data() : nullptr;
  }

  const ITensor *getLayerOutputTensor(const char *name,
                                      int64_t index) noexcept override {
    for (const LayerRecord &layer : network.layers)
      if (name && layer.name == name && size_t(index) < layer.outputs.size())
        return layer.outputs[index];
    return nullptr;
  }

  int32_t getNbErrors() const noexcept override { return errors.size(); }
  const IParserError *getError(int32_t index) const noexcept override {
    return size_t(index) < errors.size() ? &errors[index] : nullptr;
  }
  void clearErrors() noexcept override { errors.clear(); }

  void setFlags(OnnxParserFlags newFlags) noexcept override {
    flags = newFlags;
  }
  OnnxParserFlags getFlags() const noexcept override { return flags; }

private:
  std::string describeOutputs(const LayerRecord &layer) {
    std::string text = layer.describe() + ":";
    for (TensorRecord *output : layer.outputs) {
      if (!output)
        continue;
      text += " '" + output->name + "'";
      try {
        text += " " + mlir::trt::toString(
                          mlir::trt::getDims(network.inferType(*output)));
      } catch (const std::runtime_error &) {
        text += " (no tensor)";
      }
    }
    return text;
  }

  void findSubgraphs(const importer::Graph &graph) {
    subgraphs.clear();
    for (int64_t node : llvm::seq(std::ssize(graph.hasOperators))) {
      bool isSupported = graph.hasOperators[node] && node != graph.currentNode;
      if (subgraphs.empty() || subgraphs.back().isSupported != isSupported)
        subgraphs.push_back({isSupported});
      subgraphs.back().nodes.push_back(node);
    }
  }

  /// Returns the module's function, if it can be added to the network.
  FuncOp check(mlir::ModuleOp module, const IOnnxConfig *config) {
    FuncOp main = getMain(module, /*needsNames=*/true);
    if (!main)
      return nullptr;
    for (unsigned i : llvm::seq(main.getNumArguments()))
      for (const TensorRecord *input : network.inputs)
        if (input->name == getTensorName(main.getArgAttrDict(i)))
          main.emitError("the network already has an input named '")
              << input->name << "'";
    if (config) {
      writeText(module, config->getTextFileName(), /*withWeights=*/false);
      writeText(module, config->getFullTextFileName(), /*withWeights=*/true);
    }
    return main;
  }

  bool import(llvm::ErrorOr<std::unique_ptr<MemoryBuffer>> model,
              StringRef path, const IOnnxConfig *config = nullptr) {
    mlir::MLIRContext *context = network.getContext();
    QuietLogger quiet(logger, config ? config->getVerbosityLevel() : INT32_MAX);
    mlir::trt::DiagnosticLogger diagnostics(context, quiet);
    importer::Graph graph{.supplied = std::exchange(supplied, {})};
    graph.findOther = [mayConvert =
                           !network.isStronglyTyped()](StringRef type) {
      return importer::findPlugin(type, mayConvert);
    };
    Module module;
    if (!model)
      emitError(mlir::UnknownLoc::get(context))
          << "cannot read '" << path << "': " << model.getError().message();
    else if (isONNX)
      module = importGraph(std::move(*model), path, context, graph);
    else
      module = importMLIR(std::move(*model), context);
    FuncOp main = module ? check(*module, config) : nullptr;

    findSubgraphs(graph);
    errors.clear();
    using enum ParserErrorCode;
    for (const auto &error : diagnostics.getErrors()) {
      ParserError &added = errors.emplace_back();
      added.error = error;
      added.index = graph.currentNode;
      added.type = added.index < 0 ? "" : graph.entries.back().type;
      added.path = path;
      added.kind = module               ? kINVALID_GRAPH
                   : !graph.isDecoded   ? kMODEL_DESERIALIZE_FAILED
                   : !graph.isSupported ? kUNSUPPORTED_NODE
                   : added.index < 0    ? kINVALID_GRAPH
                                        : kINVALID_NODE;
    }
    if (!main || !errors.empty())
      return false;
    addModel(network, std::move(module), main, isONNX ? &graph : nullptr);
    return true;
  }

  struct Subgraph {
    bool isSupported;
    std::vector<int64_t> nodes;
  };

  bool isONNX;
  Network &network;
  ILogger &logger;
  std::unique_ptr<MemoryBuffer> loaded;
  llvm::StringMap<StringRef> supplied;
  std::vector<Subgraph> subgraphs;
  std::vector<ParserError> errors;
  OnnxParserFlags flags = 1U << uint32_t(OnnxParserFlag::kNATIVE_INSTANCENORM);
};

} // namespace

IParser *trt::createParser(INetworkDefinition &network,
                           ILogger &logger) noexcept {
  return guard(logger,
               [&] { return new Parser(/*isONNX=*/true, network, logger); });
}

IParser *trt::createMLIRParser(INetworkDefinition &network,
                               ILogger &logger) noexcept {
  return guard(logger,
               [&] { return new Parser(/*isONNX=*/false, network, logger); });
}
