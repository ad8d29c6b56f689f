//===- Refit.cpp - Bindings of Refit.h ------------------------------------===//

#include "trt/Refit.h"

#include "Weights.h"
#include "trt/Runtime/Support.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;
using Self = nb::pointer_and_handle<IRefitter>;

/// The `Weights` that are set, by name, which keep their values alive.
static nb::dict getOwners(Self self) {
  if (!nb::hasattr(self.h, "_owners"))
    self.h.attr("_owners") = nb::dict();
  return nb::cast<nb::dict>(self.h.attr("_owners"));
}

/// Weights are only a count, but an array can be told from its transpose.
static bool hasRightShape(IRefitter &refitter, const char *name,
                          nb::handle array) {
  runtime::Shape shape;
  if (!array || !nb::try_cast(nb::getattr(array, "shape", nb::none()), shape) ||
      shape.size() < 2)
    return true;
  Dims expected = refitter.getWeightsShape(name);
  if (expected.nbDims != std::ssize(shape) ||
      runtime::toShape(expected) == shape)
    return expected.nbDims >= 0;
  runtime::Reporter reporter(*refitter.getLogger());
  reporter.setRecorder(refitter.getErrorRecorder());
  return runtime::succeeds(reporter, [&] {
    runtime::fail("the weights '", name, "' need the shape ",
                  runtime::toString(runtime::toShape(expected)), ", got ",
                  runtime::toString(shape));
  });
}

static bool setNamedWeights(Self self, const char *name,
                            const WeightsArgument &given,
                            TensorLocation location) {
  if (!hasRightShape(*self.p, name, given.owner) ||
      !self.p->setNamedWeights(name, given.weights, location))
    return false;
  getOwners(self)[name] = nb::cast(given, nb::rv_policy::copy);
  return true;
}

static bool unsetNamedWeights(Self self, const char *name) {
  getOwners(self).attr("pop")(name, nb::none());
  return self.p->unsetNamedWeights(name);
}

static bool refit(Self self, uintptr_t stream) {
  // The caller may have changed an array that had to be copied.
  for (nb::handle weights : getOwners(self).values())
    if (auto &given = nb::cast<WeightsArgument &>(weights); given.original)
      given.owner[nb::ellipsis()] = given.original;
  nb::gil_scoped_release released;
  return self.p->refitCudaEngineAsync(toPointer<Stream>(stream));
}

template <auto List>
static std::vector<const char *> listNames(IRefitter &self) {
  std::vector<const char *> names((self.*List)(0, nullptr));
  (self.*List)(names.size(), names.data());
  return names;
}

template <auto List>
static auto listRoles(IRefitter &self) {
  std::vector<const char *> layers((self.*List)(0, nullptr, nullptr));
  std::vector<WeightsRole> roles(layers.size());
  (self.*List)(layers.size(), layers.data(), roles.data());
  return std::pair(layers, roles);
}

void python::bindRefit(nb::module_ &module) {
  auto create = [](ICudaEngine &engine, ILogger &logger) {
    if (!engine.isRefittable())
      throw nb::value_error(
          "the engine is not refittable: build it with the REFIT flag");
    nb::gil_scoped_release released;
    IRefitter *refitter = createInferRefitter(engine, logger);
    if (!refitter)
      throw std::runtime_error("cannot load the weight program; see the log");
    return refitter;
  };
  auto setWeights = [](Self self, const std::string &layer, WeightsRole role,
                       const WeightsArgument &given) {
    auto suffix = nb::cast<std::string>(nb::cast(role).attr("name"));
    return setNamedWeights(self, (layer + " " + suffix).c_str(), given,
                           TensorLocation::kHOST);
  };
  auto getNamedWeights = [](Self self, const char *name) {
    return WeightsArgument{self.p->getNamedWeights(name),
                           getOwners(self).get(name, self.h)};
  };
  auto getPrototype = [](IRefitter &self, const char *name) {
    Weights weights = self.getWeightsPrototype(name);
    return weights.count < 0 ? std::nullopt
                             : std::optional(WeightsArgument{weights});
  };

  withErrorRecorder(
      withContextManager(nb::class_<IRefitter>(
          module, "Refitter", nb::dynamic_attr(),
          "Replaces an engine's weights without building it again.")))
      .def(nb::new_(create), "engine"_a, "logger"_a, nb::keep_alive<0, 3>())
      .def("set_named_weights", setNamedWeights, "name"_a, "weights"_a,
           "location"_a = TensorLocation::kHOST,
           "Sets weights, of the type and size as built, which each refit "
           "reads.")
      .def("set_weights", setWeights, "layer_name"_a, "role"_a, "weights"_a,
           "Sets the weights of a layer that have no name of their own.")
      .def("unset_named_weights", unsetNamedWeights, "weights_name"_a,
           "Leaves these weights out of later refits. False if they were not "
           "set.")
      .def("get_named_weights", getNamedWeights, "weights_name"_a,
           "The weights that are set.")
      .def("get_weights_location", &IRefitter::getWeightsLocation,
           "weights_name"_a, "Where the weights that are set lie.")
      .def("get_weights_prototype", getPrototype, "weights_name"_a,
           "The type and size that these weights need, without values.")
      .def("get_weights_shape", &IRefitter::getWeightsShape, "name"_a,
           "The shape that these weights were built with.")
      .def("get_transposed_weights", &IRefitter::getTransposedWeights,
           "parameter"_a,
           "The name of the weights that are the transpose of this parameter "
           "of a PyTorch module, or None.")
      .def("get_all_weights", listNames<&IRefitter::getAllWeights>,
           "The names of all refittable weights.")
      .def("get_missing_weights", listNames<&IRefitter::getMissingWeights>,
           "Those that are folded with weights that are set, or stripped.")
      .def("get_all", listRoles<&IRefitter::getAll>,
           "The layers and roles of weights without a name of their own.")
      .def("get_missing", listRoles<&IRefitter::getMissing>,
           "Those of them that are missing.")
      .def(
          "refit_cuda_engine", [](Self self) { return refit(self, 0); },
          "Applies the weights that are set. If any are "
          "missing or refused, it leaves the engine as it was.")
      .def("refit_cuda_engine_async", refit, "stream_handle"_a,
           "As refit_cuda_engine, on a stream. It waits for the stream too.")
      .def_prop_rw("weights_validation", &IRefitter::getWeightsValidation,
                   &IRefitter::setWeightsValidation,
                   "Whether a refit refuses values that a build would.")
      .def_prop_ro("logger", &IRefitter::getLogger, nb::rv_policy::reference,
                   "The one that it was made with.");
}
