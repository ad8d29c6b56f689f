//===- BuilderConfig.cpp - Bindings of BuilderConfig.h --------------------===//

#include "Progress.h"
#include "trt/Layers.h"

using namespace trt;
using namespace trt::python;
using namespace nb::literals;

using Config = IBuilderConfig;
using ConfigClass = nb::class_<Config>;
using Self = nb::pointer_and_handle<Config>;

static void bindEnums(nb::module_ &module) {
  nb::enum_<BuilderFlag>(module, "BuilderFlag", nb::is_arithmetic(),
                         "The switches of a build.")
      .value("FP16", BuilderFlag::kFP16)
      .value("INT8", BuilderFlag::kINT8)
      .value("DEBUG", BuilderFlag::kDEBUG)
      .value("GPU_FALLBACK", BuilderFlag::kGPU_FALLBACK)
      .value("REFIT", BuilderFlag::kREFIT)
      .value("DISABLE_TIMING_CACHE", BuilderFlag::kDISABLE_TIMING_CACHE)
      .value("TF32", BuilderFlag::kTF32)
      .value("SPARSE_WEIGHTS", BuilderFlag::kSPARSE_WEIGHTS)
      .value("SAFETY_SCOPE", BuilderFlag::kSAFETY_SCOPE)
      .value("OBEY_PRECISION_CONSTRAINTS",
             BuilderFlag::kOBEY_PRECISION_CONSTRAINTS)
      .value("PREFER_PRECISION_CONSTRAINTS",
             BuilderFlag::kPREFER_PRECISION_CONSTRAINTS)
      .value("DIRECT_IO", BuilderFlag::kDIRECT_IO)
      .value("REJECT_EMPTY_ALGORITHMS", BuilderFlag::kREJECT_EMPTY_ALGORITHMS)
      .value("VERSION_COMPATIBLE", BuilderFlag::kVERSION_COMPATIBLE)
      .value("EXCLUDE_LEAN_RUNTIME", BuilderFlag::kEXCLUDE_LEAN_RUNTIME)
      .value("FP8", BuilderFlag::kFP8)
      .value("ERROR_ON_TIMING_CACHE_MISS",
             BuilderFlag::kERROR_ON_TIMING_CACHE_MISS)
      .value("BF16", BuilderFlag::kBF16)
      .value("DISABLE_COMPILATION_CACHE",
             BuilderFlag::kDISABLE_COMPILATION_CACHE)
      .value("STRIP_PLAN", BuilderFlag::kSTRIP_PLAN)
      .value("WEIGHTLESS", BuilderFlag::kWEIGHTLESS)
      .value("REFIT_IDENTICAL", BuilderFlag::kREFIT_IDENTICAL)
      .value("WEIGHT_STREAMING", BuilderFlag::kWEIGHT_STREAMING)
      .value("INT4", BuilderFlag::kINT4)
      .value("REFIT_INDIVIDUAL", BuilderFlag::kREFIT_INDIVIDUAL)
      .value("STRICT_NANS", BuilderFlag::kSTRICT_NANS)
      .value("MONITOR_MEMORY", BuilderFlag::kMONITOR_MEMORY)
      .value("FP4", BuilderFlag::kFP4)
      .value("EDITABLE_TIMING_CACHE", BuilderFlag::kEDITABLE_TIMING_CACHE)
      .value("DISTRIBUTIVE_INDEPENDENCE",
             BuilderFlag::kDISTRIBUTIVE_INDEPENDENCE);

  nb::enum_<MemoryPoolType>(module, "MemoryPoolType", nb::is_arithmetic(),
                            "What a memory limit applies to.")
      .value("WORKSPACE", MemoryPoolType::kWORKSPACE)
      .value("DLA_MANAGED_SRAM", MemoryPoolType::kDLA_MANAGED_SRAM)
      .value("DLA_LOCAL_DRAM", MemoryPoolType::kDLA_LOCAL_DRAM)
      .value("DLA_GLOBAL_DRAM", MemoryPoolType::kDLA_GLOBAL_DRAM)
      .value("TACTIC_DRAM", MemoryPoolType::kTACTIC_DRAM)
      .value("TACTIC_SHARED_MEMORY", MemoryPoolType::kTACTIC_SHARED_MEMORY);

  nb::enum_<PreviewFeature>(module, "PreviewFeature", nb::is_arithmetic(),
                            "None has an effect.")
      .value("PROFILE_SHARING_0806", PreviewFeature::kPROFILE_SHARING_0806)
      .value("ALIASED_PLUGIN_IO_10_03",
             PreviewFeature::kALIASED_PLUGIN_IO_10_03)
      .value("RUNTIME_ACTIVATION_RESIZE_10_10",
             PreviewFeature::kRUNTIME_ACTIVATION_RESIZE_10_10)
      .value("MULTIDEVICE_RUNTIME_10_16",
             PreviewFeature::kMULTIDEVICE_RUNTIME_10_16);

  nb::enum_<DeviceType>(module, "DeviceType", nb::is_arithmetic(),
                        "Only GPU is accepted.")
      .value("GPU", DeviceType::kGPU)
      .value("DLA", DeviceType::kDLA);

  nb::enum_<QuantizationFlag>(module, "QuantizationFlag", nb::is_arithmetic(),
                              "None has an effect.")
      .value("CALIBRATE_BEFORE_FUSION",
             QuantizationFlag::kCALIBRATE_BEFORE_FUSION);

  nb::enum_<RuntimePlatform>(module, "RuntimePlatform", nb::is_arithmetic(),
                             "Only SAME_AS_BUILD is accepted.")
      .value("SAME_AS_BUILD", RuntimePlatform::kSAME_AS_BUILD)
      .value("WINDOWS_AMD64", RuntimePlatform::kWINDOWS_AMD64);

  nb::enum_<TilingOptimizationLevel>(module, "TilingOptimizationLevel",
                                     nb::is_arithmetic(), "None has an effect.")
      .value("NONE", TilingOptimizationLevel::kNONE)
      .value("FAST", TilingOptimizationLevel::kFAST)
      .value("MODERATE", TilingOptimizationLevel::kMODERATE)
      .value("FULL", TilingOptimizationLevel::kFULL);
}

static void bindProfile(nb::module_ &module) {
  using enum OptProfileSelector;
  using Profile = IOptimizationProfile;
  using Values = std::vector<int64_t>;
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
  auto setValues = [](Profile &self, const char *input, const Values &min,
                      const Values &opt, const Values &max) {
    if (min.size() != opt.size() || opt.size() != max.size())
      throw nb::value_error("expected min, opt and max of one length");
    return self.setShapeValuesV2(input, kMIN, min.data(), min.size()) &&
           self.setShapeValuesV2(input, kOPT, opt.data(), opt.size()) &&
           self.setShapeValuesV2(input, kMAX, max.data(), max.size());
  };
  auto getValues = [](Profile &self, const char *input) {
    std::vector<Values> parts;
    for (OptProfileSelector select : {kMIN, kOPT, kMAX})
      if (const int64_t *values = self.getShapeValuesV2(input, select))
        parts.emplace_back(values, values + self.getNbShapeValues(input));
    return parts;
  };
  nb::class_<Profile>(module, "IOptimizationProfile",
                      "The ranges of dynamic inputs. It is true if valid.")
      .def("set_shape", setShape, "input"_a, "min"_a, "opt"_a, "max"_a,
           "Bounds an input's shape. Schedules are chosen for `opt`.")
      .def("get_shape", getShape, "input"_a, "[min, opt, max], or [].")
      .def("set_shape_input", setValues, "input"_a, "min"_a, "opt"_a, "max"_a,
           "Bounds the values of a small integer input, which is then bound to "
           "host memory.")
      .def("get_shape_input", getValues, "input"_a, "[min, opt, max], or [].")
      .def_prop_rw("extra_memory_target", &Profile::getExtraMemoryTarget,
                   &Profile::setExtraMemoryTarget,
                   "From 0 to 1. It has no effect.")
      .def("__bool__", &Profile::isValid);
}

static void bindTimingCache(nb::module_ &module) {
  withContextManager(nb::class_<ITimingCache>(
                         module, "ITimingCache", nb::dynamic_attr(),
                         "The schedules that tuned builds found fastest."))
      .def("serialize", &ITimingCache::serialize,
           "Bytes that every later release opens.")
      .def("combine", &ITimingCache::combine, "input_cache"_a,
           "ignore_mismatch"_a,
           "Adds another cache's entries. It fails for those of another kind "
           "of GPU, unless `ignore_mismatch` is set.")
      .def("reset", &ITimingCache::reset, "Forgets all entries.");
}

static void bindPlanSettings(ConfigClass &config) {
  auto reset = [](Self self) {
    self.p->reset();
    self.p->setProgressMonitor(&getDefaultMonitor());
    self.h.attr("__dict__").attr("clear")();
  };
  auto getMonitor = [](nb::handle self) {
    return nb::getattr(self, "_progress_monitor", nb::none());
  };
  auto setMonitor = [](Self self, IProgressMonitor *monitor) {
    self.p->setProgressMonitor(monitor ? monitor : &getDefaultMonitor());
    self.h.attr("_progress_monitor") = nb::cast(monitor, nb::rv_policy::none);
  };
  config.def("reset", reset, "Returns every setting to its default.")
      .def("set_flag", &Config::setFlag, "flag"_a,
           "Sets a flag, or gives False if it is refused.")
      .def("clear_flag", &Config::clearFlag, "flag"_a, "Clears a flag.")
      .def("get_flag", &Config::getFlag, "flag"_a, "Whether a flag is set.")
      .def_prop_rw("flags", &Config::getFlags, &Config::setFlags,
                   "All flags, each as `1 << BuilderFlag`.")
      .def_prop_rw("targets", &Config::getTargets, &Config::setTargets,
                   "The programs in the plan, such as \"sm_90,host\". The "
                   "default, \"\", is the GPU present, or without one "
                   "\"sm_90,sm_80,host\".")
      .def_prop_rw("fast_accumulation", &Config::getFastAccumulation,
                   &Config::setFastAccumulation,
                   "Whether tensor cores may keep sums of FP8 products, in "
                   "about 14 bits.")
      .def_prop_rw("hardware_compatibility_level",
                   &Config::getHardwareCompatibilityLevel,
                   &Config::setHardwareCompatibilityLevel,
                   "AMPERE_PLUS adds sm_80 to the targets.")
      .def("add_optimization_profile", &Config::addOptimizationProfile,
           "profile"_a, "Copies a profile, and gives its index or -1.")
      .def_prop_ro("num_optimization_profiles",
                   &Config::getNbOptimizationProfiles,
                   "How many profiles were added.")
      .def("set_layer_precision", &Config::setLayerPrecision, "pattern"_a,
           "dtype"_a,
           "Sets the precision of the layers whose names match a pattern, "
           "which may hold a `*`.")
      .def("set_calibration_profile", &Config::setCalibrationProfile,
           "profile"_a, "Calibration runs at the optimum shapes of a profile.")
      .def("get_calibration_profile", &Config::getCalibrationProfile,
           nb::rv_policy::reference_internal,
           "The config's copy of that profile, or None.")
      .def_prop_rw("profiling_verbosity", &Config::getProfilingVerbosity,
                   &Config::setProfilingVerbosity,
                   "How much an engine tells of its layers.")
      .def_prop_rw("max_aux_streams", &Config::getMaxAuxStreams,
                   &Config::setMaxAuxStreams,
                   "How many more streams a run may use; -1 leaves that open.")
      .def("set_memory_pool_limit", &Config::setMemoryPoolLimit, "pool"_a,
           "pool_size"_a,
           "WORKSPACE limits plugins, and TACTIC_SHARED_MEMORY kernels.")
      .def("get_memory_pool_limit", &Config::getMemoryPoolLimit, "pool"_a,
           "What was set.")
      .def_prop_rw("progress_monitor", getMonitor, setMonitor,
                   nb::for_setter(nb::arg().none()),
                   "An IProgressMonitor, or None.");
}

static void bindTuningSettings(ConfigClass &config) {
  auto createCache = [](Self self, nb::handle serialized) {
    Bytes bytes(serialized);
    nb::object cache =
        nb::cast(self.p->createTimingCache(bytes.data(), bytes.size()),
                 nb::rv_policy::take_ownership);
    // This keeps the logger alive, in a cycle that the garbage collector sees.
    if (!cache.is_none())
      cache.attr("_config") = self.h;
    return cache;
  };
  auto setCache = [](Self self, const ITimingCache &cache,
                     bool ignoreMismatch) {
    if (!self.p->setTimingCache(cache, ignoreMismatch))
      return false;
    self.h.attr("_timing_cache") = nb::cast(cache, nb::rv_policy::none);
    return true;
  };
  config
      .def_prop_rw("builder_optimization_level",
                   &Config::getBuilderOptimizationLevel,
                   &Config::setBuilderOptimizationLevel,
                   "0 to 3 build alike; 4 and 5 time schedules on the GPU.")
      .def_prop_rw("max_num_tactics", &Config::getMaxNbTactics,
                   &Config::setMaxNbTactics,
                   "How many schedules are timed for each fusion, or -1.")
      .def_prop_rw("avg_timing_iterations", &Config::getAvgTimingIterations,
                   &Config::setAvgTimingIterations,
                   "How many times each schedule is timed.")
      .def("create_timing_cache", createCache, "serialized_timing_cache"_a,
           nb::sig("def create_timing_cache(self, serialized_timing_cache: "
                   "object) -> ITimingCache | None"),
           "Opens a saved cache, or gives None. b\"\" makes an empty one.")
      .def("set_timing_cache", setCache, "cache"_a, "ignore_mismatch"_a,
           "Makes builds read and add to a cache. It fails for one of another "
           "kind of GPU, unless `ignore_mismatch` is set.")
      .def("get_timing_cache", &Config::getTimingCache,
           nb::rv_policy::reference, "The cache that was set, or None.");
}

/// What TensorRT's clients read and set, but means nothing here.
static void bindForeignSettings(ConfigClass &config) {
  constexpr const char *kNoEffect = "Has no effect, and logs that.";
  constexpr const char *kAsSet = "What was set.";
  constexpr const char *kOnlyDefault = "Any value but the default is refused.";
  auto getStream = [](const Config &self) {
    return toInteger(self.getProfileStream());
  };
  auto setStream = [](Config &self, uintptr_t stream) {
    self.setProfileStream(toPointer<Stream>(stream));
  };
  config
      .def_prop_rw("l2_limit_for_tiling", &Config::getL2LimitForTiling,
                   &Config::setL2LimitForTiling, kNoEffect)
      .def("set_preview_feature", &Config::setPreviewFeature, "feature"_a,
           "enable"_a, kNoEffect)
      .def("get_preview_feature", &Config::getPreviewFeature, "feature"_a,
           kAsSet)
      .def("set_quantization_flag", &Config::setQuantizationFlag, "flag"_a,
           kNoEffect)
      .def("clear_quantization_flag", &Config::clearQuantizationFlag, "flag"_a,
           "Clears a flag.")
      .def("get_quantization_flag", &Config::getQuantizationFlag, "flag"_a,
           kAsSet)
      .def_prop_rw("tiling_optimization_level",
                   &Config::getTilingOptimizationLevel,
                   &Config::setTilingOptimizationLevel, kNoEffect)
      .def_prop_rw("profile_stream", getStream, setStream, kNoEffect)
      .def_prop_rw("default_device_type", &Config::getDefaultDeviceType,
                   &Config::setDefaultDeviceType, kOnlyDefault)
      .def("set_device_type", &Config::setDeviceType, "layer"_a,
           "device_type"_a, kOnlyDefault)
      .def("reset_device_type", &Config::resetDeviceType, "layer"_a,
           "Forgets a refused device type.")
      .def("get_device_type", &Config::getDeviceType, "layer"_a, "GPU.")
      .def("is_device_type_set", &Config::isDeviceTypeSet, "layer"_a, "False.")
      .def("can_run_on_DLA", &Config::canRunOnDLA, "layer"_a, "False.")
      .def_prop_rw("DLA_core", &Config::getDLACore, &Config::setDLACore,
                   kOnlyDefault)
      .def_prop_rw("engine_capability", &Config::getEngineCapability,
                   &Config::setEngineCapability, kOnlyDefault)
      .def_prop_rw("runtime_platform", &Config::getRuntimePlatform,
                   &Config::setRuntimePlatform, kOnlyDefault)
      .def("set_tactic_sources", &Config::setTacticSources, "tactic_sources"_a,
           "Gives False for any source, but lets the build go on.")
      .def("get_tactic_sources", &Config::getTacticSources,
           "0, since trt generates every kernel.");
}

void python::bindBuilderConfig(nb::module_ &module) {
  bindEnums(module);
  bindProfile(module);
  bindTimingCache(module);
  auto config = withContextManager(ConfigClass(
      module, "IBuilderConfig", nb::dynamic_attr(),
      "The settings of a build. One that is refused also fails the build, "
      "unless an accepted value has replaced it."));
  bindPlanSettings(config);
  bindTuningSettings(config);
  bindForeignSettings(config);
}
