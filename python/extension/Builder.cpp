//===- Builder.cpp - Bindings of Builder.h --------------------------------===//

#include "trt/Builder.h"

#include "Progress.h"

#include <memory>

#include <nanobind/trampoline.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

/// Calls `Method` without the GIL, and raises what has cancelled it.
template <auto Method>
static auto build(IBuilder &self, INetworkDefinition &network,
                  IBuilderConfig &config) {
  auto *result = [&] {
    nb::gil_scoped_release released;
    return (self.*Method)(network, config);
  }();
  std::unique_ptr<std::remove_pointer_t<decltype(result)>> owner(result);
  raiseCancellation();
  return owner.release();
}

namespace {
struct PythonWriter : IStreamWriter {
  NB_TRAMPOLINE(IStreamWriter);

  int64_t write(const void *data, int64_t size) override {
    // Python gets a copy, since it may keep what it is given.
    constexpr int64_t kChunk = 1 << 26;
    return callPython("IStreamWriter.write", [&] {
      return nb::cast<int64_t>(nb_trampoline.base().attr("write")(
          nb::bytes(data, std::min(size, kChunk))));
    });
  }
};
} // namespace

static bool buildToStream(IBuilder &self, INetworkDefinition &network,
                          IBuilderConfig &config, IStreamWriter &writer) {
  bool isWritten = [&] {
    nb::gil_scoped_release released;
    return self.buildSerializedNetworkToStream(network, config, writer);
  }();
  raiseCancellation();
  return isWritten;
}

static IBuilderConfig *createConfig(IBuilder &self) {
  IBuilderConfig *config = self.createBuilderConfig();
  if (config)
    config->setProgressMonitor(&getDefaultMonitor());
  return config;
}

void python::bindBuilder(nb::module_ &module) {
  bindProgressMonitor(module);
  bindBuilderConfig(module);

  nb::class_<IStreamWriter, PythonWriter>(
      module, "IStreamWriter",
      "A subclass defines write(data), as a file does.")
      .def(nb::init<>());

  nb::class_<IBuilder> builder(module, "Builder", "Compiles networks to plans.",
                               nb::dynamic_attr());
  bindAllocator(builder, "Supplies the GPU memory of tuning, calibration and "
                         "build_engine_with_config.");
  withErrorRecorder(withContextManager(builder))
      .def(nb::new_([](ILogger &logger) { return createInferBuilder(logger); }),
           "logger"_a, nb::keep_alive<0, 2>())
      .def("create_network", &IBuilder::createNetworkV2, "flags"_a = 0,
           nb::keep_alive<0, 1>(),
           "An empty network. Each flag is `1 << "
           "NetworkDefinitionCreationFlag`.")
      .def("create_builder_config", createConfig, nb::keep_alive<0, 1>(),
           "The default settings of a build.")
      .def("create_optimization_profile", &IBuilder::createOptimizationProfile,
           nb::rv_policy::reference_internal, "An empty profile.")
      .def("build_serialized_network", build<&IBuilder::buildSerializedNetwork>,
           "network"_a, "config"_a,
           "The bytes of a plan, or None. Other threads run meanwhile, and "
           "Ctrl-C ends the build.")
      .def("build_serialized_network_to_stream", buildToStream, "network"_a,
           "config"_a, "writer"_a, "The same, into an IStreamWriter.")
      .def("build_engine_with_config", build<&IBuilder::buildEngineWithConfig>,
           "network"_a, "config"_a, nb::keep_alive<0, 1>(),
           "Builds a plan and loads it, or gives None.")
      .def("is_network_supported", &IBuilder::isNetworkSupported, "network"_a,
           "config"_a, WithoutGIL(),
           "Whether the network is valid and suits the config. It compiles "
           "nothing.")
      .def_prop_rw("max_threads", &IBuilder::getMaxThreads,
                   &IBuilder::setMaxThreads,
                   "How many threads a build keeps busy.")
      .def_prop_ro("logger", &IBuilder::getLogger, nb::rv_policy::reference,
                   "The logger that the builder was created with.")
      .def("get_plugin_registry", &IBuilder::getPluginRegistry,
           nb::rv_policy::reference, "The registry of the process.")
      .def(
          "reset",
          [](nb::pointer_and_handle<IBuilder> self) {
            self.h.attr("gpu_allocator") = nb::none();
            self.p->reset();
          },
          "Returns its settings to their defaults.")
      .def_prop_ro("platform_has_fast_fp16", &IBuilder::platformHasFastFp16,
                   "True, as for every GPU that a plan runs on.")
      .def_prop_ro("platform_has_fast_int8", &IBuilder::platformHasFastInt8,
                   "True, as for every GPU that a plan runs on.")
      .def_prop_ro("platform_has_tf32", &IBuilder::platformHasTf32,
                   "True, as for every GPU that a plan runs on.")
      .def_prop_ro("num_DLA_cores", &IBuilder::getNbDLACores, "0.")
      .def_prop_ro("max_DLA_batch_size", &IBuilder::getMaxDLABatchSize, "0.");
}
