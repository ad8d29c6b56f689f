//===- Network.cpp - Bindings of Network.h and Parser.h -------------------===//

#include "trt/Parser.h"

#include "Bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

static void bindParser(nb::module_ &module) {
  nb::class_<IParserError>(module, "ParserError")
      .def("desc", &IParserError::desc)
      .def("node_name", &IParserError::nodeName)
      .def("__str__", &IParserError::desc);

  using Path = std::filesystem::path;
  auto parse = [](IParser &self, nb::handle model, std::optional<Path> path) {
    Bytes bytes(model);
    nb::gil_scoped_release released;
    return self.parse(bytes.data(), bytes.size(),
                      path ? path->c_str() : nullptr);
  };
  auto parseFromFile = [](IParser &self, const Path &path) {
    return self.parseFromFile(path.c_str());
  };
  withContextManager(nb::class_<IParser>(module, "OnnxParser"))
      .def(nb::new_([](INetworkDefinition &network, ILogger &logger) {
             return createParser(network, logger);
           }),
           "network"_a, "logger"_a, nb::keep_alive<0, 2>(),
           nb::keep_alive<0, 3>())
      .def("parse", parse, "model"_a, "path"_a = nb::none())
      .def("parse_from_file", parseFromFile, "model"_a, WithoutGIL())
      .def_prop_ro("num_errors", &IParser::getNbErrors)
      .def("get_error", &IParser::getError, "index"_a, kOwnedByParent)
      .def("clear_errors", &IParser::clearErrors);
}

void python::bindNetwork(nb::module_ &module) {
  using Flag = NetworkDefinitionCreationFlag;
  nb::enum_<Flag>(module, "NetworkDefinitionCreationFlag", nb::is_arithmetic())
      .value("EXPLICIT_BATCH", Flag::kEXPLICIT_BATCH)
      .value("STRONGLY_TYPED", Flag::kSTRONGLY_TYPED);

  nb::class_<ITensor>(module, "ITensor")
      .def_prop_ro("name", &ITensor::getName)
      .def_prop_ro("dtype", &ITensor::getType)
      .def_prop_ro("shape", &ITensor::getDimensions);

  using Network = INetworkDefinition;
  withContextManager(nb::class_<Network>(module, "INetworkDefinition"))
      .def_prop_ro("num_inputs", &Network::getNbInputs)
      .def_prop_ro("num_outputs", &Network::getNbOutputs)
      .def("get_input", &Network::getInput, "index"_a, kOwnedByParent)
      .def("get_output", &Network::getOutput, "index"_a, kOwnedByParent)
      .def("get_flag", &Network::getFlag, "flag"_a);

  bindParser(module);
}
