//===- ParserRefitter.cpp - New weights from an ONNX model ----------------===//
//
// The model takes the way that a refittable build does, up to the first pass.
// So its weights have the names and its literals the values that a build sees.
//
//===----------------------------------------------------------------------===//

#include "trt/ParserRefitter.h"

#include "Network/Network.h"
#include "Weights.h"
#include "trt/Builder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Runtime/Device.h"

using namespace trt;
using namespace trt::runtime;
using mlir::trt::ConstantOp;

static bool contains(const flatbuffers::Vector<uint64_t> *sorted,
                     uint64_t checksum) {
  return sorted && std::binary_search(sorted->begin(), sorted->end(), checksum);
}

namespace {

class Error final : public IParserError {
public:
  Error(ParserErrorCode kind, std::string message, std::string path)
      : kind(kind), message(std::move(message)), path(std::move(path)) {}

  ParserErrorCode code() const noexcept override { return kind; }
  const char *desc() const noexcept override { return message.c_str(); }
  int32_t node() const noexcept override { return -1; }
  const char *nodeName() const noexcept override { return ""; }
  const char *nodeOperator() const noexcept override { return ""; }
  const char *file() const noexcept override { return path.c_str(); }

private:
  ParserErrorCode kind;
  std::string message, path;
};

/// Owns the values that a refitter is given.
struct Model {
  explicit Model(ILogger &logger)
      : builder(createInferBuilder(logger)),
        network(builder ? builder->createNetworkV2() : nullptr),
        parser(network ? createParser(*network, logger) : nullptr) {
    if (!parser)
      throw std::bad_alloc();
  }

  /// The compiler gives a byte to each element of fewer bits.
  Weights getWeights(ConstantOp constant) {
    llvm::ArrayRef<char> bytes = mlir::trt::getRawBytes(constant.getValue());
    Weights weights = {
        *compiler::toDataType(constant.getType().getElementType()),
        bytes.data(), constant.getType().getNumElements()};
    if (int bits = getBitWidth(weights.type); bits < 8) {
      std::string &own = packed.emplace_back((bytes.size() * bits + 7) / 8, 0);
      for (auto [i, byte] : llvm::enumerate(bytes))
        own[i * bits / 8] |= (byte & ((1 << bits) - 1)) << (i * bits % 8);
      weights.values = own.data();
    }
    return weights;
  }

  std::unique_ptr<IBuilder> builder;
  std::unique_ptr<INetworkDefinition> network;
  std::unique_ptr<IParser> parser;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::deque<std::string> packed;
};

class ParserRefitter final : public IParserRefitter {
public:
  ParserRefitter(IRefitter &refitter, ILogger &logger)
      : refitter(refitter), logger(logger) {}

  bool refitFromBytes(const void *model, size_t size,
                      const char *path) noexcept override {
    return refit(
        path, [&](IParser &parser) { return parser.parse(model, size, path); });
  }
  bool refitFromFile(const char *path) noexcept override {
    return refit(path,
                 [&](IParser &parser) { return parser.parseFromFile(path); });
  }

  bool loadModelProto(const void *model, size_t size,
                      const char *path) noexcept override {
    return guard(logger, [&] {
      loaded = std::make_shared<Model>(logger);
      loadedPath = path ? path : "";
      return loaded->parser->loadModelProto(model, size, path);
    });
  }
  bool loadInitializer(const char *name, const void *data,
                       size_t size) noexcept override {
    return guard(logger, [&] {
      return getLoaded()->parser->loadInitializer(name, data, size);
    });
  }
  bool refitModelProto() noexcept override {
    return guard(logger, [&] {
      return refit(
          loadedPath.c_str(),
          [](IParser &parser) { return parser.parseModelProto(); },
          std::move(getLoaded()));
    });
  }

  int32_t getNbErrors() const noexcept override { return errors.size(); }
  const IParserError *getError(int32_t index) const noexcept override {
    return size_t(index) < errors.size() ? &errors[index] : nullptr;
  }
  void clearErrors() noexcept override { errors.clear(); }

private:
  std::shared_ptr<Model> &getLoaded() {
    if (!loaded)
      fail("expected a model from loadModelProto");
    return loaded;
  }

  bool refit(const char *file, llvm::function_ref<bool(IParser &)> parse,
             std::shared_ptr<Model> model = nullptr) noexcept {
    return guard(logger, [&] {
      std::string path = file ? file : "";
      errors.clear();
      if (!model)
        model = std::make_shared<Model>(logger);
      if (!parse(*model->parser)) {
        for (int32_t i = 0; i < model->parser->getNbErrors(); ++i)
          errors.emplace_back(model->parser->getError(i)->code(),
                              model->parser->getError(i)->desc(), path);
        return false;
      }
      try {
        return apply(model);
      } catch (const std::runtime_error &error) {
        errors.emplace_back(ParserErrorCode::kREFIT_FAILED, error.what(), path);
        throw;
      }
    });
  }

  bool apply(const std::shared_ptr<Model> &model) {
    auto &network = static_cast<compiler::Network &>(*model->network);
    model->module = network.createModule(/*isRefittable=*/true);
    std::vector<ConstantOp> constants;
    model->module->walk([&](ConstantOp op) { constants.push_back(op); });
    std::vector<const char *> names(refitter.getAllWeights(0, nullptr));
    refitter.getAllWeights(names.size(), names.data());
    std::set<std::string> known(names.begin(), names.end());

    std::map<std::string, Weights> found;
    for (ConstantOp constant : constants) {
      auto name =
          constant->getAttrOfType<mlir::StringAttr>(mlir::trt::kNameAttr);
      if (name && known.contains(name.str()))
        found[name.str()] = check(name.str(), constant, *model);
      else
        checkLiteral(constant);
    }
    checkGraph(network.parsedGraphs.front());

    for (const auto &[name, weights] : found) {
      known.erase(name);
      if (!refitter.setNamedWeights(name.c_str(), weights))
        return false;
      keepWhileSet(refitter, name.c_str(), model);
    }
    if (!known.empty())
      logger.log(ILogger::Severity::kWARNING,
                 concat("the model lacks ", known.size(),
                        " of the engine's weights, such as '", *known.begin(),
                        "'")
                     .c_str());
    return true;
  }

  Weights check(const std::string &name, ConstantOp constant, Model &model) {
    Weights weights = model.getWeights(constant);
    Shape shape = constant.getType().getShape(),
          expected = toShape(refitter.getWeightsShape(name.c_str()));
    if (shape != expected)
      fail("the weights '", name, "' need the shape ", toString(expected),
           ", got ", toString(shape));
    if (weights.type != refitter.getWeightsPrototype(name.c_str()).type)
      fail("the weights '", name, "' have another type than the engine's");
    return weights;
  }

  /// An export for other sizes may have other integers, which are shapes.
  void checkGraph(const compiler::GraphChecksums &graph) {
    const auto *known = getRefitTable(refitter).graphs();
    if (!known)
      return;
    if (!contains(known, graph.nodes))
      fail("the model has another graph than the engine was built from: an "
           "operator, an attribute, a connection or the opset differs");
    if (contains(known, graph.withShapes) &&
        !contains(known, graph.withIntegers))
      fail("the model has another graph than the engine was built from: a "
           "constant shape, axis or index differs");
  }

  void checkLiteral(ConstantOp constant) {
    std::optional<uint64_t> checksum = mlir::trt::getLiteralChecksum(constant);
    if (!checksum || contains(getRefitTable(refitter).literals(), *checksum))
      return;
    auto place = constant.getLoc()->findInstanceOf<mlir::NameLoc>();
    fail("the engine cannot take a constant at '",
         place ? place.getName().str() : "",
         "': it has no refittable weights of that name, and was built with "
         "other values");
  }

  IRefitter &refitter;
  ILogger &logger;
  std::vector<Error> errors;
  std::shared_ptr<Model> loaded;
  std::string loadedPath;
};

} // namespace

IParserRefitter *trt::createParserRefitter(IRefitter &refitter,
                                           ILogger &logger) noexcept {
  return guard(logger, [&] { return new ParserRefitter(refitter, logger); });
}
