//===- Parser.cpp - Bindings of Parser.h ----------------------------------===//

#include "trt/ParserRefitter.h"

#include "Layers.h"
#include "trt/BuilderConfig.h"
#include "trt/Import/ExternalData.h"
#include "trt/Import/OperatorLayers.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

using Path = std::filesystem::path;

namespace {
/// Python gets a copy of an error, since the next parse drops the parser's.
struct ErrorCopy {
  ParserErrorCode code;
  int32_t node;
  nb::str desc, nodeName, nodeOperator, file;
};
} // namespace

static void bindError(nb::module_ &module) {
  bindEnum<ParserErrorCode>(
      module, "ErrorCode", "The kind of a parser's error.",
      "kSUCCESS, kINTERNAL_ERROR, kMEM_ALLOC_FAILED, "
      "kMODEL_DESERIALIZE_FAILED, kINVALID_VALUE, kINVALID_GRAPH, "
      "kINVALID_NODE, kUNSUPPORTED_GRAPH, kUNSUPPORTED_NODE, "
      "kUNSUPPORTED_NODE_ATTR, kUNSUPPORTED_NODE_INPUT, "
      "kUNSUPPORTED_NODE_DATATYPE, kUNSUPPORTED_NODE_DYNAMIC, "
      "kUNSUPPORTED_NODE_SHAPE, kREFIT_FAILED");

  nb::class_<ErrorCopy>(module, "ParserError", "One reason why parsing failed.")
      .def(
          "code", [](ErrorCopy &self) { return self.code; },
          "The kind of error.")
      .def(
          "node", [](ErrorCopy &self) { return self.node; },
          "The node's index in the graph, or -1.")
      .def(
          "desc", [](ErrorCopy &self) { return self.desc; }, "The message.")
      .def(
          "node_name", [](ErrorCopy &self) { return self.nodeName; },
          "The node's name.")
      .def(
          "node_operator", [](ErrorCopy &self) { return self.nodeOperator; },
          "The node's operator.")
      .def(
          "file", [](ErrorCopy &self) { return self.file; },
          "The model's path.")
      .def(
          "line", [](ErrorCopy &) { return 0; }, "Always 0.")
      .def(
          "func", [](ErrorCopy &) { return "parse"; }, "Always 'parse'.")
      .def("__str__", [](ErrorCopy &self) { return self.desc; })
      .def("__repr__", [](ErrorCopy &self) { return self.desc; });
}

static void bindConfig(nb::module_ &module) {
  using Config = IOnnxConfig;
  nb::class_<Config> type(module, "IOnnxConfig",
                          "What to parse, and what to tell of it.");
  auto addPath = [&](const char *name, auto get, auto set, const char *doc) {
    type.def_prop_rw(
        name, get,
        [set](Config &self, const Path &path) { (self.*set)(path.c_str()); },
        doc);
  };
  addPath("model_file_name", &Config::getModelFileName,
          &Config::setModelFileName, "The model.");
  addPath("text_file_name", &Config::getTextFileName, &Config::setTextFileName,
          "Where to write the network in the trt dialect, without weights.");
  addPath("full_text_file_name", &Config::getFullTextFileName,
          &Config::setFullTextFileName, "The same, with weights.");
  type.def(nb::new_([] { return createONNXConfig(); }))
      .def_prop_rw("model_dtype", &Config::getModelDtype,
                   &Config::setModelDtype,
                   "Any type but FLOAT becomes the precision of each layer.")
      .def_prop_rw("verbosity_level", &Config::getVerbosityLevel,
                   &Config::setVerbosityLevel,
                   "The highest severity that the parser logs.")
      .def("add_verbosity", &Config::addVerbosity, "Raises the level by one.")
      .def("reduce_verbosity", &Config::reduceVerbosity,
           "Lowers the level by one.")
      .def_prop_rw("print_layer_info", &Config::getPrintLayerInfo,
                   &Config::setPrintLayerInfo,
                   "Whether to log each layer and its outputs.");
}

template <typename Parser>
static std::optional<ErrorCopy> getError(Parser &self, int32_t index) {
  const IParserError *error = self.getError(index);
  if (!error)
    return std::nullopt;
  return ErrorCopy{error->code(),
                   error->node(),
                   decode(error->desc()),
                   decode(error->nodeName()),
                   decode(error->nodeOperator()),
                   decode(error->file())};
}

/// Binds a method that takes the bytes of a model, and its path.
template <typename Parser>
static auto takingModel(bool (Parser::*method)(const void *, size_t,
                                               const char *) noexcept) {
  return [method](Parser &self, nb::handle model, std::optional<Path> path) {
    Bytes bytes(model);
    nb::gil_scoped_release released;
    return (self.*method)(bytes.data(), bytes.size(),
                          path ? path->c_str() : nullptr);
  };
}

template <typename Parser>
static bool loadInitializer(Parser &self, const char *name, uintptr_t data,
                            size_t size) {
  return self.loadInitializer(name, toPointer<const void *>(data), size);
}

static void bindParserRefitter(nb::module_ &module) {
  using Refitter = IParserRefitter;
  auto fromFile = [](Refitter &self, const Path &path) {
    return self.refitFromFile(path.c_str());
  };
  withContextManager(
      nb::class_<Refitter>(module, "OnnxParserRefitter",
                           "Gives a Refitter the weights of an ONNX model."))
      .def(nb::new_([](IRefitter &refitter, ILogger &logger) {
             return createParserRefitter(refitter, logger);
           }),
           "refitter"_a, "logger"_a, nb::keep_alive<0, 2>(),
           nb::keep_alive<0, 3>(), nb::keep_alive<2, 3>())
      .def("refit_from_bytes", takingModel(&Refitter::refitFromBytes),
           "model"_a, "path"_a = nb::none(),
           "Sets all of the model's weights, or none. Then refit the engine.")
      .def("refit_from_file", fromFile, "model"_a, WithoutGIL(),
           "As refit_from_bytes, for a file.")
      .def("load_model_proto", takingModel(&Refitter::loadModelProto),
           "model"_a, "path"_a = nb::none(),
           "Keeps a model for `refit_model_proto`.")
      .def("load_initializer", loadInitializer<Refitter>, "name"_a, "data"_a,
           "size"_a,
           "Gives the address of an initializer's data, which must outlive the "
           "refit.")
      .def("refit_model_proto", &Refitter::refitModelProto, WithoutGIL(),
           "As refit_from_bytes, for the loaded model.")
      .def_prop_ro("num_errors", &Refitter::getNbErrors, "Of the last call.")
      .def("get_error", getError<Refitter>, "index"_a,
           "None for an index out of range.")
      .def("clear_errors", &Refitter::clearErrors,
           "Empties the list of errors.");
}

void python::bindParser(nb::module_ &module) {
  bindError(module);
  bindConfig(module);
  bindParserRefitter(module);
  module.def("_write_module", &compiler::writeModule);
  module.def(
      "_model_files",
      [](const Path &path) {
        std::vector<std::string> files = compiler::getModelFiles(path);
        return std::vector<Path>(files.begin(), files.end());
      },
      "path"_a, "The file of an ONNX model, and those of its external data.");
  nb::enum_<OnnxParserFlag>(
      module, "OnnxParserFlag", nb::is_arithmetic(),
      "None has an effect: there is no DLA, and every layer is native.")
      .value("NATIVE_INSTANCENORM", OnnxParserFlag::kNATIVE_INSTANCENORM)
      .value("ENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA",
             OnnxParserFlag::kENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA)
      .value("REPORT_CAPABILITY_DLA", OnnxParserFlag::kREPORT_CAPABILITY_DLA)
      .value("ADJUST_FOR_DLA", OnnxParserFlag::kADJUST_FOR_DLA);

  auto getSubgraphNodes = [](IParser &self, int64_t index) {
    int64_t length;
    int64_t *nodes = self.getSubgraphNodes(index, length);
    return std::vector(nodes, nodes + length);
  };
  auto supportsModel = [=](IParser &self, nb::handle model,
                           std::optional<Path> path) {
    bool isSupported =
        takingModel(&IParser::supportsModelV2)(self, model, std::move(path));
    nb::list subgraphs;
    for (int64_t i = 0; i < self.getNbSubgraphs(); ++i)
      subgraphs.append(nb::make_tuple(getSubgraphNodes(self, i),
                                      self.isSubgraphSupported(i)));
    return nb::make_tuple(isSupported, subgraphs);
  };
  auto parseFromFile = [](IParser &self, const Path &path) {
    return self.parseFromFile(path.c_str());
  };
  withContextManager(
      nb::class_<IParser>(
          module, "OnnxParser",
          "Adds a model's inputs, layers and outputs to a network."))
      .def(nb::new_([](INetworkDefinition &network, ILogger &logger) {
             return createParser(network, logger);
           }),
           "network"_a, "logger"_a, nb::keep_alive<0, 2>(),
           nb::keep_alive<0, 3>())
      .def("parse", takingModel(&IParser::parse), "model"_a,
           "path"_a = nb::none(),
           "Parses bytes. External data is looked up beside `path`.")
      .def("parse_from_file", parseFromFile, "model"_a, WithoutGIL(),
           "Parses a file.")
      .def("parse_with_config", &IParser::parseWithConfig, "config"_a,
           WithoutGIL(), "Parses the config's file.")
      .def("load_model_proto", takingModel(&IParser::loadModelProto), "model"_a,
           "path"_a = nb::none(), "Keeps a model for `parse_model_proto`.")
      .def("load_initializer", loadInitializer<IParser>, "name"_a, "data"_a,
           "size"_a,
           "Gives the address of an initializer's data, which must outlive the "
           "network.")
      .def("parse_model_proto", &IParser::parseModelProto, WithoutGIL(),
           "Parses the loaded model.")
      .def("supports_model", supportsModel, "model"_a, "path"_a = nb::none(),
           "As `parse`, and also gives each subgraph's nodes and whether it is "
           "supported.")
      .def("supports_model_v2", takingModel(&IParser::supportsModelV2),
           "model"_a, "path"_a = nb::none(),
           "As `parse`, after which the subgraphs can be queried.")
      .def_prop_ro("num_subgraphs", &IParser::getNbSubgraphs,
                   "The runs of nodes that are supported, or are not.")
      .def("is_subgraph_supported", &IParser::isSubgraphSupported, "index"_a,
           "False for an index out of range.")
      .def("get_subgraph_nodes", getSubgraphNodes, "index"_a,
           "The indices of a subgraph's nodes.")
      .def("get_layer_output_tensor", &IParser::getLayerOutputTensor, "name"_a,
           "i"_a, nb::rv_policy::reference_internal,
           "An output of the node `name`, or None.")
      .def(
          "get_used_vc_plugin_libraries",
          [](IParser &) { return std::vector<std::string>(); }, "Always empty.")
      .def("supports_operator", &IParser::supportsOperator, "op_name"_a,
           "Whether nodes may have this operator.")
      .def(
          "set_builder_config",
          [](IParser &, IBuilderConfig &) { return true; }, "builder_config"_a,
          "Has no effect: parsing does not depend on a build's settings.")
      .def_prop_ro("num_errors", &IParser::getNbErrors, "Of the last parse.")
      .def("get_error", getError<IParser>, "index"_a,
           "None for an index out of range.")
      .def("clear_errors", &IParser::clearErrors, "Empties the list of errors.")
      .def_prop_rw("flags", &IParser::getFlags, &IParser::setFlags,
                   "Bits, each `1 << OnnxParserFlag`.")
      .def("set_flag", &IParser::setFlag, "flag"_a, "Sets one bit of `flags`.")
      .def("clear_flag", &IParser::clearFlag, "flag"_a,
           "Clears one bit of `flags`.")
      .def("get_flag", &IParser::getFlag, "flag"_a,
           "Reads one bit of `flags`.");
}
