//===- Builder.cpp - Bindings of Builder.h --------------------------------===//

#include "trt/Builder.h"

#include "Bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

static void bindProfile(nb::module_ &module) {
  using enum OptProfileSelector;
  using Profile = IOptimizationProfile;
  auto setShape = [](Profile &self, const char *input, const Dims &min,
                     const Dims &opt, const Dims &max) {
    return self.setDimensions(input, kMIN, min) &&
           self.setDimensions(input, kOPT, opt) &&
           self.setDimensions(input, kMAX, max);
  };
  auto getShape = [](Profile &self, const char *input) {
    std::vector<Dims> shapes;
    for (OptProfileSelector select : {kMIN, kOPT, kMAX})
      if (Dims dims = self.getDimensions(input, select); dims.nbDims >= 0)
        shapes.push_back(dims);
    return shapes;
  };
  nb::class_<Profile>(module, "IOptimizationProfile")
      .def("set_shape", setShape, "input"_a, "min"_a, "opt"_a, "max"_a)
      .def("get_shape", getShape, "input"_a)
      .def("__bool__", &Profile::isValid);
}

static void bindConfig(nb::module_ &module) {
  nb::enum_<BuilderFlag>(module, "BuilderFlag", nb::is_arithmetic())
      .value("FP16", BuilderFlag::kFP16)
      .value("BF16", BuilderFlag::kBF16)
      .value("TF32", BuilderFlag::kTF32)
      .value("INT8", BuilderFlag::kINT8);
  nb::enum_<MemoryPoolType>(module, "MemoryPoolType", nb::is_arithmetic())
      .value("WORKSPACE", MemoryPoolType::kWORKSPACE);

  using Config = IBuilderConfig;
  withContextManager(nb::class_<Config>(module, "IBuilderConfig"))
      .def("set_flag", &Config::setFlag, "flag"_a)
      .def("clear_flag", &Config::clearFlag, "flag"_a)
      .def("get_flag", &Config::getFlag, "flag"_a)
      .def_prop_rw("targets", &Config::getTargets, &Config::setTargets)
      .def("add_optimization_profile", &Config::addOptimizationProfile,
           "profile"_a)
      .def_prop_ro("num_optimization_profiles",
                   &Config::getNbOptimizationProfiles)
      .def("set_memory_pool_limit", &Config::setMemoryPoolLimit, "pool"_a,
           "pool_size"_a)
      .def("get_memory_pool_limit", &Config::getMemoryPoolLimit, "pool"_a)
      .def_prop_rw("builder_optimization_level",
                   &Config::getBuilderOptimizationLevel,
                   &Config::setBuilderOptimizationLevel);
}

void python::bindBuilder(nb::module_ &module) {
  bindProfile(module);
  bindConfig(module);

  withContextManager(nb::class_<IBuilder>(module, "Builder"))
      .def(nb::new_([](ILogger &logger) { return createInferBuilder(logger); }),
           "logger"_a, nb::keep_alive<0, 2>())
      .def("create_network", &IBuilder::createNetworkV2, "flags"_a = 0)
      .def("create_builder_config", &IBuilder::createBuilderConfig,
           nb::keep_alive<0, 1>())
      .def("create_optimization_profile", &IBuilder::createOptimizationProfile,
           kOwnedByParent)
      .def("build_serialized_network", &IBuilder::buildSerializedNetwork,
           "network"_a, "config"_a, WithoutGIL());
}
