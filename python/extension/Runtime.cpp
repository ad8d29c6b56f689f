//===- Runtime.cpp - Bindings of Runtime.h --------------------------------===//

#include "trt/Runtime.h"
#include "Bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/trampoline.h>

#include <numeric>

using namespace trt;
using namespace trt::python;
using namespace nb::literals;
using Engine = ICudaEngine;
using Strategy = ExecutionContextAllocationStrategy;

constexpr OptProfileSelector kSelectors[] = {OptProfileSelector::kMIN,
                                             OptProfileSelector::kOPT,
                                             OptProfileSelector::kMAX};

namespace {

struct PythonGpuAllocator : IGpuAsyncAllocator {
  NB_TRAMPOLINE(IGpuAsyncAllocator);

  void *allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags,
                      Stream stream) noexcept override {
    return callPython("IGpuAllocator.allocate", [&] {
      nb::object address = call("allocate", stream, size, alignment, flags);
      return address.is_none() ? nullptr
                               : toPointer(nb::cast<uintptr_t>(address));
    });
  }
  bool deallocateAsync(void *memory, Stream stream) noexcept override {
    return callPython("IGpuAllocator.deallocate", [&] {
      return !call("deallocate", stream, toInteger(memory)).is(Py_False);
    });
  }

  /// Prefers the form of the method that takes a stream.
  nb::object call(const std::string &name, Stream stream, auto... arguments) {
    nb::handle self = nb_trampoline.base();
    std::string async = name + "_async";
    return nb::hasattr(self, async.c_str())
               ? self.attr(async.c_str())(arguments..., toInteger(stream))
               : self.attr(name.c_str())(arguments...);
  }
};

struct PythonReader : IStreamReader {
  NB_TRAMPOLINE(IStreamReader);

  int64_t read(void *destination, int64_t size) override {
    return callPython("IStreamReader.read",
                      [&] {
                        nb::object chunk = readChunk(size);
                        Bytes bytes(chunk);
                        std::memcpy(destination, bytes.data(),
                                    std::min<size_t>(bytes.size(), size));
                        return std::optional<int64_t>(bytes.size());
                      })
        .value_or(-1);
  }
  nb::object readChunk(int64_t size) {
    nb::handle self = nb_trampoline.base();
    return nb::isinstance(
               self,
               nb::module_::import_("trt._streams").attr("IStreamReaderV2"))
               ? self.attr("read")(size, 0)
               : self.attr("read")(size);
  }
};

} // namespace

static void bindConfigs(nb::module_ &module) {
  nb::enum_<EngineStat>(module, "EngineStat", nb::is_arithmetic(),
                        "What get_engine_stat measures.")
      .value("TOTAL_WEIGHTS_SIZE", EngineStat::kTOTAL_WEIGHTS_SIZE)
      .value("STRIPPED_WEIGHTS_SIZE", EngineStat::kSTRIPPED_WEIGHTS_SIZE);
  nb::enum_<Strategy>(module, "ExecutionContextAllocationStrategy",
                      nb::is_arithmetic(),
                      "Who allocates a context's working memory, and when.")
      .value("STATIC", Strategy::kSTATIC)
      .value("ON_PROFILE_CHANGE", Strategy::kON_PROFILE_CHANGE)
      .value("USER_MANAGED", Strategy::kUSER_MANAGED);
  withContextManager(nb::class_<IRuntimeConfig>(module, "IRuntimeConfig",
                                                "The settings of a context."))
      .def("set_execution_context_allocation_strategy",
           &IRuntimeConfig::setExecutionContextAllocationStrategy,
           "strategy"_a = Strategy::kSTATIC, "Sets who allocates memory.")
      .def("get_execution_context_allocation_strategy",
           &IRuntimeConfig::getExecutionContextAllocationStrategy,
           "Who allocates memory.");

  using Config = ISerializationConfig;
  nb::enum_<SerializationFlag>(module, "SerializationFlag", nb::is_arithmetic(),
                               "What a serialized engine leaves out.")
      .value("EXCLUDE_WEIGHTS", SerializationFlag::kEXCLUDE_WEIGHTS)
      .value("EXCLUDE_LEAN_RUNTIME", SerializationFlag::kEXCLUDE_LEAN_RUNTIME)
      .value("INCLUDE_REFIT", SerializationFlag::kINCLUDE_REFIT);
  withContextManager(
      nb::class_<Config>(module, "ISerializationConfig",
                         "The settings of serialize_with_config."))
      .def_prop_rw("flags", &Config::getFlags, &Config::setFlags,
                   "Bits, each 1 << int(flag).")
      .def("set_flag", &Config::setFlag, "flag"_a, "Sets one flag.")
      .def("clear_flag", &Config::clearFlag, "flag"_a, "Clears one flag.")
      .def("get_flag", &Config::getFlag, "flag"_a, "Whether a flag is set.");
}

static void bindEngineInspector(nb::module_ &module) {
  using Inspector = IEngineInspector;
  using Format = LayerInformationFormat;
  nb::enum_<Format>(module, "LayerInformationFormat", nb::is_arithmetic(),
                    "The form of an inspector's answers.")
      .value("ONELINE", Format::kONELINE)
      .value("JSON", Format::kJSON);

  auto toText = [](const char *text) {
    return text ? std::optional(decode(text)) : std::nullopt;
  };
  auto setContext = [](nb::pointer_and_handle<Inspector> self,
                       IExecutionContext *context) {
    if (self.p->setExecutionContext(context))
      self.h.attr("_context") = nb::cast(context, nb::rv_policy::none);
  };
  withErrorRecorder(
      withContextManager(nb::class_<Inspector>(
          module, "EngineInspector", nb::dynamic_attr(),
          "Describes an engine, as far as its profiling verbosity allows.")))
      .def_prop_rw("execution_context", &Inspector::getExecutionContext,
                   setContext, nb::for_setter(nb::arg().none()),
                   nb::for_getter(nb::rv_policy::reference),
                   "Its shapes are described, in place of the optimum.")
      .def(
          "get_layer_information",
          [=](Inspector &self, int32_t index, Format format) {
            return toText(self.getLayerInformation(index, format));
          },
          "layer_index"_a, "format"_a, "Describes one layer.")
      .def(
          "get_engine_information",
          [=](Inspector &self, Format format) {
            return toText(self.getEngineInformation(format));
          },
          "format"_a, "Describes all layers, their launches and the memory.");
}

static void bindTensorQueries(nb::class_<Engine> &type) {
  auto getItem = [](Engine &self, int32_t index) {
    if (index < 0 || index >= self.getNbIOTensors())
      throw nb::index_error();
    return self.getIOTensorName(index);
  };
  auto getProfileShapes = [](Engine &self, const char *name, int32_t profile) {
    std::vector<Dims> shapes;
    for (OptProfileSelector select : kSelectors) {
      shapes.push_back(self.getProfileShape(name, profile, select));
      if (shapes.back().nbDims < 0)
        return std::vector<Dims>();
    }
    return shapes;
  };
  auto getProfileValues = [](Engine &self, int32_t profile, const char *name) {
    std::vector<std::vector<int64_t>> lists;
    for (OptProfileSelector select : kSelectors) {
      const int64_t *values =
          self.getProfileTensorValuesV2(name, profile, select);
      if (!values)
        break;
      Dims shape = self.getTensorShape(name);
      lists.emplace_back(
          values, values + std::accumulate(shape.d, shape.d + shape.nbDims,
                                           int64_t(1), std::multiplies()));
    }
    return lists;
  };
  auto defineForFormat = [&](const char *name, auto method, const char *doc) {
    type.def(name, method, "name"_a, "profile_index"_a = 0, doc);
  };
  defineForFormat("get_tensor_format", &Engine::getTensorFormat,
                  "How the tensor lies in memory.");
  defineForFormat("get_tensor_format_desc", &Engine::getTensorFormatDesc,
                  "Its format, in words.");
  defineForFormat("get_tensor_vectorized_dim", &Engine::getTensorVectorizedDim,
                  "The axis whose elements its format keeps together, or -1.");
  defineForFormat("get_tensor_components_per_element",
                  &Engine::getTensorComponentsPerElement,
                  "How many its format keeps together, or -1.");
  defineForFormat("get_tensor_bytes_per_component",
                  &Engine::getTensorBytesPerComponent,
                  "The size of each of those, or -1.");
  type.def_prop_ro("num_io_tensors", &Engine::getNbIOTensors,
                   "Inputs come before outputs.")
      .def("__getitem__", getItem)
      .def("__len__", &Engine::getNbIOTensors)
      .def("get_tensor_name", &Engine::getIOTensorName, "index"_a,
           "The name of an input or output.")
      .def("get_tensor_mode", &Engine::getTensorIOMode, "name"_a,
           "NONE for a name that is neither input nor output.")
      .def("get_tensor_dtype", &Engine::getTensorDataType, "name"_a,
           "The type of its elements.")
      .def("get_tensor_shape", &Engine::getTensorShape, "name"_a,
           "Its shape, with -1 for each dynamic size.")
      .def("get_tensor_location", &Engine::getTensorLocation, "name"_a,
           "HOST for a shape input.")
      .def("is_shape_inference_io", &Engine::isShapeInferenceIO, "name"_a,
           "Whether the profiles bound its values, which then decide shapes.")
      .def("is_debug_tensor", &Engine::isDebugTensor, "name"_a,
           "Whether the network marked it for debugging.")
      .def_prop_ro("num_optimization_profiles",
                   &Engine::getNbOptimizationProfiles, "At least 1.")
      .def("get_tensor_profile_shape", getProfileShapes, "name"_a,
           "profile_index"_a, "An input's min, opt and max shapes.")
      .def("get_tensor_profile_values", getProfileValues, "profile_index"_a,
           "name"_a, "A shape input's min, opt and max values.")
      .def(
          "get_tensor_profile_values",
          [=](Engine &self, const char *name, int32_t profile) {
            return getProfileValues(self, profile, name);
          },
          "name"_a, "profile_index"_a);
}

static void bindEngineMemory(nb::class_<Engine> &type) {
  // A context keeps its engine alive, and with it the logger, to which it may
  // report a fault when it is destroyed.
  auto create = [](Engine &self, Strategy strategy) {
    nb::gil_scoped_release released;
    return self.createExecutionContext(strategy);
  };
  type.def("create_execution_context", create, "strategy"_a = Strategy::kSTATIC,
           nb::keep_alive<0, 1>(),
           "Makes a context, of which each thread and stream needs its own.")
      .def(
          "create_execution_context",
          [=](Engine &self, IRuntimeConfig *config) {
            return create(
                self, config ? config->getExecutionContextAllocationStrategy()
                             : Strategy::kSTATIC);
          },
          "runtime_config"_a.none(), nb::keep_alive<0, 1>())
      .def(
          "create_execution_context_without_device_memory",
          [=](Engine &self) { return create(self, Strategy::kUSER_MANAGED); },
          nb::keep_alive<0, 1>(),
          "Makes a context that needs set_device_memory.")
      .def("create_runtime_config", &Engine::createRuntimeConfig,
           "Makes settings for create_execution_context.");
  for (const char *name : {"device_memory_size", "device_memory_size_v2"})
    type.def_prop_ro(name, &Engine::getDeviceMemorySizeV2,
                     "A context's working memory, for any profile.");
  for (const char *name : {"get_device_memory_size_for_profile",
                           "get_device_memory_size_for_profile_v2"})
    type.def(name, &Engine::getDeviceMemorySizeForProfileV2, "profile_index"_a,
             "A context's working memory, for one profile.");

  type.def_prop_ro("streamable_weights_size", &Engine::getStreamableWeightsSize,
                   "0 unless the plan was built with WEIGHT_STREAMING.")
      .def_prop_rw("weight_streaming_budget_v2",
                   &Engine::getWeightStreamingBudgetV2,
                   &Engine::setWeightStreamingBudgetV2,
                   "The bytes of weights that stay on the device. It cannot "
                   "change while a context exists.")
      .def("get_weight_streaming_automatic_budget",
           &Engine::getWeightStreamingAutomaticBudget,
           "A budget that leaves room for a context.")
      .def_prop_ro("weight_streaming_scratch_memory_size",
                   &Engine::getWeightStreamingScratchMemorySize,
                   "The working memory that streamed weights pass through.")
      .def_prop_rw("weight_streaming_budget", &Engine::getWeightStreamingBudget,
                   &Engine::setWeightStreamingBudget,
                   "The older form, with the scratch memory included: 0 for no "
                   "streaming, and -1 for the automatic budget.")
      .def_prop_ro("minimum_weight_streaming_budget",
                   &Engine::getMinimumWeightStreamingBudget,
                   "The least budget of the older form.");
}

static void bindEngine(nb::class_<Engine> &type) {
  withErrorRecorder(withContextManager(type))
      .def_prop_ro("name", &Engine::getName, "That of the network.")
      .def_prop_ro("target", &Engine::getTarget, "Such as 'sm_90' or 'host'.")
      .def_prop_ro("device", &Engine::getDevice,
                   "CUDA's number for its GPU, or -1 on the host.")
      .def_prop_ro("num_layers", &Engine::getNbLayers,
                   "One for each kernel call.")
      .def_prop_ro("num_aux_streams", &Engine::getNbAuxStreams,
                   "How many branches may run beside the first.")
      .def_prop_ro("refittable", &Engine::isRefittable,
                   "Whether a Refitter can replace its weights.")
      .def_prop_ro("profiling_verbosity", &Engine::getProfilingVerbosity,
                   "As it was built.")
      .def_prop_ro("hardware_compatibility_level",
                   &Engine::getHardwareCompatibilityLevel,
                   "AMPERE_PLUS for the target sm_80.")
      .def_prop_ro("engine_capability", &Engine::getEngineCapability,
                   "Always STANDARD.")
      .def_prop_ro("tactic_sources", &Engine::getTacticSources, "Always 0.")
      .def_prop_ro("has_implicit_batch_dimension",
                   &Engine::hasImplicitBatchDimension, "Always False.")
      .def("get_engine_stat", &Engine::getEngineStat,
           "stat"_a = EngineStat::kTOTAL_WEIGHTS_SIZE, "A size in bytes.")
      .def("get_aliased_input_tensor", &Engine::getAliasedInputTensor, "name"_a,
           "None: any output may share an input's memory, but none has to.")
      .def("get_cache_input", &Engine::getCacheInput, "name"_a,
           "The input that an output extends with more rows, or None.")
      .def("get_cache_axis", &Engine::getCacheAxis, "name"_a,
           "The axis along which a cache grows, or -1.")
      .def_prop_ro("max_cache_capacity", &Engine::getMaxCacheCapacity,
                   "The most rows that a context's caches may have room for.")
      .def("create_engine_inspector", &Engine::createEngineInspector,
           nb::keep_alive<0, 1>(), "Makes an EngineInspector.")
      .def("serialize", &Engine::serialize, WithoutGIL(),
           "A plan of this program alone, with the weights as they are now.")
      .def("create_serialization_config", &Engine::createSerializationConfig,
           nb::keep_alive<0, 1>(), "Makes settings for serialize_with_config.")
      .def("serialize_with_config", &Engine::serializeWithConfig, "config"_a,
           WithoutGIL(), "As serialize, which may leave out the weights.");
  bindTensorQueries(type);
  bindEngineMemory(type);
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
  nb::class_<Inspector>(module, "IPlanInspector",
                        "What a plan holds, whether or not it can run here.")
      .def_prop_ro("targets", getTargets, "Those that it has programs for.")
      .def("get_layers", getLayers, "target_index"_a,
           "The name and the schedule of each layer.")
      .def("get_engine_information", &Inspector::getEngineInformation,
           "target_index"_a, "The JSON that an engine's inspector would give.");
}

void python::bindRuntime(nb::module_ &module) {
  bindTypes(module);
  nb::class_<Engine> engine(module, "ICudaEngine",
                            "One program of a plan, loaded on its device.");
  bindContext(module);
  bindConfigs(module);
  bindEngineInspector(module);
  bindEngine(engine);
  bindPlanInspector(module);

  module.attr("IGpuAsyncAllocator") =
      nb::class_<IGpuAsyncAllocator, PythonGpuAllocator>(
          module, "IGpuAllocator",
          "A subclass defines allocate(size, alignment, flags) and "
          "deallocate(memory), or their _async forms, which also take a "
          "stream.")
          .def(nb::init<>());
  nb::class_<IStreamReader, PythonReader>(
      module, "IStreamReader", "A subclass defines read(size), as a file does.")
      .def(nb::init<>());

  auto deserialize = [](IRuntime &self, nb::handle plan,
                        const std::optional<std::string> &name) {
    const char *target = name ? name->c_str() : nullptr;
    if (nb::isinstance<IStreamReader>(plan))
      return self.deserializeCudaEngine(nb::cast<IStreamReader &>(plan),
                                        target);
    Bytes bytes(plan);
    nb::gil_scoped_release released;
    return self.deserializeCudaEngine(bytes.data(), bytes.size(), target);
  };
  auto inspect = [](IRuntime &self, nb::handle plan) {
    Bytes bytes(plan);
    nb::gil_scoped_release released;
    return self.createPlanInspector(bytes.data(), bytes.size());
  };
  nb::class_<IRuntime> runtime(module, "Runtime", "Loads plans.",
                               nb::dynamic_attr());
  bindAllocator(runtime, "Supplies the memory of later engines on a GPU.");
  withErrorRecorder(withContextManager(runtime))
      .def(nb::new_([](ILogger &logger) { return createInferRuntime(logger); }),
           "logger"_a, nb::keep_alive<0, 2>())
      .def("deserialize_cuda_engine", deserialize, "serialized_engine"_a,
           "target"_a = nb::none(), nb::keep_alive<0, 1>(),
           "Verifies a plan, from bytes or an IStreamReader, and loads its "
           "program for the target, or else the best for this machine.")
      .def("create_plan_inspector", inspect, "serialized_engine"_a,
           nb::keep_alive<0, 1>(),
           "Verifies a plan without loading it on a device.")
      .def_prop_rw("device", &IRuntime::getDevice, &IRuntime::setDevice,
                   "CUDA's number for the GPU of later engines; -1 for that of "
                   "the current CUDA context.")
      .def("get_plugin_registry", &IRuntime::getPluginRegistry,
           nb::rv_policy::reference, "The registry of the process.")
      .def_prop_ro("logger", &IRuntime::getLogger, nb::rv_policy::reference,
                   "The one that it was made with.")
      .def_prop_rw("DLA_core", &IRuntime::getDLACore, &IRuntime::setDLACore,
                   "It can only be -1.")
      .def_prop_ro("num_DLA_cores", &IRuntime::getNbDLACores, "Always 0.")
      .def_prop_rw("max_threads", &IRuntime::getMaxThreads,
                   &IRuntime::setMaxThreads, "Loading uses one thread.")
      .def_prop_rw("engine_host_code_allowed",
                   &IRuntime::getEngineHostCodeAllowed,
                   &IRuntime::setEngineHostCodeAllowed,
                   "Whether a plan's host program may be loaded without being "
                   "asked for by name.");
}
