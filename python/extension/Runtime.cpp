//===- Runtime.cpp - Bindings of Runtime.h --------------------------------===//

#include "trt/Runtime.h"
#include "Bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/trampoline.h>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

namespace {

struct PythonProfiler : IProfiler {
  NB_TRAMPOLINE(IProfiler);

  void reportLayerTime(const char *name, float ms) noexcept override {
    callPython("IProfiler.report_layer_time", [&] {
      nb_trampoline.base().attr("report_layer_time")(decode(name), ms);
    });
  }
};

struct PythonAllocator : IOutputAllocator {
  NB_TRAMPOLINE(IOutputAllocator);

  void *reallocateOutputAsync(const char *name, void *current, uint64_t size,
                              uint64_t alignment,
                              Stream stream) noexcept override {
    return callPython("IOutputAllocator.reallocate_output", [&] {
      nb::handle self = nb_trampoline.base();
      nb::object address =
          nb::hasattr(self, "reallocate_output_async")
              ? self.attr("reallocate_output_async")(name, toInteger(current),
                                                     size, alignment,
                                                     toInteger(stream))
              : self.attr("reallocate_output")(name, toInteger(current), size,
                                               alignment);
      return address.is_none() ? nullptr
                               : toPointer(nb::cast<uintptr_t>(address));
    });
  }

  void notifyShape(const char *name, const Dims &dims) noexcept override {
    callPython("IOutputAllocator.notify_shape", [&] {
      nb::handle self = nb_trampoline.base();
      if (nb::hasattr(self, "notify_shape"))
        self.attr("notify_shape")(name, dims);
    });
  }
};

} // namespace

static void bindCallbacks(nb::module_ &module) {
  nb::class_<IProfiler, PythonProfiler>(
      module, "IProfiler", "A subclass defines report_layer_time(name, ms).")
      .def(nb::init<>());

  nb::class_<IOutputAllocator, PythonAllocator>(
      module, "IOutputAllocator",
      "A subclass defines reallocate_output(name, memory, size, alignment), "
      "and may define notify_shape(name, shape).")
      .def(nb::init<>());
}

static void bindContext(nb::module_ &module) {
  using Context = IExecutionContext;
  auto getProfiler = [](nb::handle self) {
    return nb::getattr(self, "_profiler", nb::none());
  };
  auto setProfiler = [](nb::pointer_and_handle<Context> self,
                        IProfiler *profiler) {
    self.h.attr("_profiler") = nb::cast(profiler, nb::rv_policy::none);
    self.p->setProfiler(profiler);
  };
  // Callbacks are held in attributes, where the garbage collector sees them:
  // an allocator often refers back to its context.
  auto setAllocator = [](nb::pointer_and_handle<Context> self, const char *name,
                         IOutputAllocator *allocator) {
    if (!self.p->setOutputAllocator(name, allocator))
      return false;
    if (!nb::hasattr(self.h, "_allocators"))
      self.h.attr("_allocators") = nb::dict();
    self.h.attr("_allocators")[name] = nb::cast(allocator, nb::rv_policy::none);
    return true;
  };
  auto executeV2 = [](nb::pointer_and_handle<Context> self,
                      const std::vector<uintptr_t> &addresses) {
    if (addresses.size() !=
        nb::cast<size_t>(self.h.attr("engine").attr("num_io_tensors")))
      throw nb::value_error("expected one address for each input and output");
    std::vector<void *> pointers;
    for (uintptr_t address : addresses)
      pointers.push_back(toPointer(address));
    nb::gil_scoped_release released;
    return self.p->executeV2(pointers.data());
  };

  withContextManager(
      nb::class_<Context>(module, "IExecutionContext", nb::dynamic_attr()))
      .def(
          "set_optimization_profile_async",
          [](Context &self, int32_t index, uintptr_t stream) {
            return self.setOptimizationProfileAsync(index,
                                                    toPointer<Stream>(stream));
          },
          "profile_index"_a, "stream_handle"_a)
      .def_prop_ro("active_optimization_profile",
                   &Context::getOptimizationProfile)
      .def("set_input_shape", &Context::setInputShape, "name"_a, "shape"_a)
      .def_prop_ro("all_binding_shapes_specified",
                   &Context::allInputDimensionsSpecified)
      .def("get_tensor_shape", &Context::getTensorShape, "name"_a)
      .def(
          "set_tensor_address",
          [](Context &self, const char *name, uintptr_t memory) {
            return self.setTensorAddress(name, toPointer(memory));
          },
          "name"_a, "memory"_a)
      .def(
          "get_tensor_address",
          [](Context &self, const char *name) {
            return toInteger(self.getTensorAddress(name));
          },
          "name"_a)
      .def("set_output_allocator", setAllocator, "name"_a,
           "output_allocator"_a.none())
      .def_prop_rw("profiler", getProfiler, setProfiler,
                   nb::for_setter(nb::arg().none()))
      .def(
          "execute_async_v3",
          [](Context &self, uintptr_t stream) {
            return self.enqueueV3(toPointer<Stream>(stream));
          },
          "stream_handle"_a, WithoutGIL())
      .def("execute_v2", executeV2, "bindings"_a);
}

static void bindEngine(nb::module_ &module) {
  using Engine = ICudaEngine;
  auto getProfileShapes = [](Engine &self, const char *name, int32_t profile) {
    using enum OptProfileSelector;
    std::vector<Dims> shapes;
    for (OptProfileSelector select : {kMIN, kOPT, kMAX}) {
      shapes.push_back(self.getProfileShape(name, profile, select));
      if (shapes.back().nbDims < 0)
        return std::vector<Dims>();
    }
    return shapes;
  };
  auto createContext = [](nb::pointer_and_handle<Engine> self) {
    IExecutionContext *context;
    {
      nb::gil_scoped_release released;
      context = self.p->createExecutionContext();
    }
    nb::object result = nb::cast(context, nb::rv_policy::take_ownership);
    if (context)
      result.attr("engine") = self.h;
    return result;
  };
  auto getItem = [](Engine &self, int32_t index) {
    if (index < 0 || index >= self.getNbIOTensors())
      throw nb::index_error();
    return self.getIOTensorName(index);
  };

  withContextManager(nb::class_<Engine>(module, "ICudaEngine"))
      .def_prop_ro("name", &Engine::getName)
      .def_prop_ro("target", &Engine::getTarget)
      .def_prop_ro("num_io_tensors", &Engine::getNbIOTensors)
      .def_prop_ro("num_layers", &Engine::getNbLayers)
      .def_prop_ro("num_optimization_profiles",
                   &Engine::getNbOptimizationProfiles)
      .def("__getitem__", getItem)
      .def("get_tensor_name", &Engine::getIOTensorName, "index"_a)
      .def("get_tensor_mode", &Engine::getTensorIOMode, "name"_a)
      .def("get_tensor_dtype", &Engine::getTensorDataType, "name"_a)
      .def("get_tensor_shape", &Engine::getTensorShape, "name"_a)
      .def("get_tensor_profile_shape", getProfileShapes, "name"_a,
           "profile_index"_a)
      .def("create_execution_context", createContext,
           nb::sig("def create_execution_context(self) -> "
                   "IExecutionContext | None"));
}

static void bindPlanInspector(nb::module_ &module) {
  using Inspector = IPlanInspector;
  auto getTargets = [](Inspector &self) {
    std::vector<std::string> targets;
    for (int32_t i = 0; i < self.getNbTargets(); ++i)
      targets.emplace_back(self.getTarget(i));
    return targets;
  };
  auto getLayers = [](Inspector &self, int32_t target) {
    std::vector<std::pair<nb::str, nb::str>> layers;
    for (int32_t i = 0; i < self.getNbLayers(target); ++i)
      layers.emplace_back(decode(self.getLayerName(target, i)),
                          decode(self.getLayerSchedule(target, i)));
    return layers;
  };
  nb::class_<Inspector>(module, "IPlanInspector")
      .def_prop_ro("targets", getTargets)
      .def("get_layers", getLayers, "target_index"_a,
           "The name and the schedule of each layer.");
}

void python::bindRuntime(nb::module_ &module) {
  bindTypes(module);
  bindCallbacks(module);
  bindContext(module);
  bindEngine(module);
  bindPlanInspector(module);

  auto deserialize = [](IRuntime &self, nb::handle plan,
                        std::optional<std::string> target) {
    Bytes bytes(plan);
    nb::gil_scoped_release released;
    return self.deserializeCudaEngine(bytes.data(), bytes.size(),
                                      target ? target->c_str() : nullptr);
  };
  auto inspect = [](IRuntime &self, nb::handle plan) {
    Bytes bytes(plan);
    nb::gil_scoped_release released;
    return self.createPlanInspector(bytes.data(), bytes.size());
  };
  withContextManager(nb::class_<IRuntime>(module, "Runtime"))
      .def(nb::new_([](ILogger &logger) { return createInferRuntime(logger); }),
           "logger"_a, nb::keep_alive<0, 2>())
      .def("deserialize_cuda_engine", deserialize, "serialized_engine"_a,
           "target"_a = nb::none(), nb::keep_alive<0, 1>())
      .def("create_plan_inspector", inspect, "serialized_engine"_a);
}
