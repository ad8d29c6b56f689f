//===- BuilderConfig.cpp - From settings to build options -----------------===//

#include "BuilderConfig.h"
#include "BuilderFlags.h"
#include "Compiler/Tuning/TimingCache.h"
#include "OptimizationProfile.h"
#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Runtime/Device.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace trt;
using namespace trt::compiler;
using namespace trt::runtime;
using mlir::trt::BuildOptions;
using mlir::trt::TimingCache;

constexpr int32_t kDefaultLevel = 3, kMaxLevel = 5;
constexpr const char *kNoDLA = "trt does not compile for a DLA";

/// Whether one of `targets` is `name`, with any number of SMs.
static bool hasTarget(llvm::ArrayRef<std::string> targets,
                      llvm::StringRef name) {
  return llvm::any_of(targets, [&](llvm::StringRef target) {
    return target.split(':').first.trim() == name;
  });
}

static std::vector<std::string> parseTargets(llvm::StringRef list) {
  std::vector<std::string> targets;
  if (list.empty())
    return targets;
  for (llvm::StringRef item : llvm::split(list, ',')) {
    std::string text = item.trim().str();
    llvm::Expected<Target> target = mlir::trt::kernel::parseTarget(text);
    if (!target)
      fail(llvm::toString(target.takeError()));
    if (llvm::is_contained(targets, text))
      continue;
    if (hasTarget(targets, target->name))
      fail("a plan has one program for ", target->name,
           ", but the targets name it twice");
    targets.push_back(text);
  }
  return targets;
}

/// Empty on a machine without a GPU.
static std::string findGpu() {
  try {
    return getGpuTarget();
  } catch (const std::runtime_error &) {
    return "";
  }
}

static void require(bool condition, const auto &...message) {
  if (!condition)
    fail(message...);
}

template <typename Enum>
static Enum checkEnum(Enum value, Enum last, const char *what) {
  require(uint32_t(value) <= uint32_t(last), "unknown ", what, " ",
          int32_t(value));
  return value;
}

static OptimizationProfile copyProfile(const IOptimizationProfile *given) {
  require(given, "expected a profile, got null");
  const auto &profile = static_cast<const OptimizationProfile &>(*given);
  profile.check();
  return profile;
}

static bool isDLAPool(MemoryPoolType pool) {
  return pool >= MemoryPoolType::kDLA_MANAGED_SRAM &&
         pool <= MemoryPoolType::kDLA_GLOBAL_DRAM;
}

namespace {

struct Settings {
  std::set<BuilderFlag> flags = {BuilderFlag::kTF32};
  std::string targets;
  bool fastAccumulation = false;
  HardwareCompatibilityLevel compatibility = {};
  std::vector<OptimizationProfile> profiles;
  ProfilingVerbosity verbosity = ProfilingVerbosity::kLAYER_NAMES_ONLY;
  int32_t maxAuxStreams = -1;
  IProgressMonitor *monitor = nullptr;

  int32_t level = kDefaultLevel, maxTactics = -1, timingIterations = 1;
  TimingCache *timingCache = nullptr;

  std::vector<std::pair<std::string, DataType>> layerPrecisions;
  IInt8Calibrator *calibrator = nullptr;
  std::optional<OptimizationProfile> calibrationProfile;

  std::map<MemoryPoolType, size_t> limits;
  std::set<PreviewFeature> previews;
  std::set<QuantizationFlag> quantizationFlags;
  TilingOptimizationLevel tiling = {};
  int64_t l2Limit = -1;
  Stream profileStream = nullptr;

  /// Why the latest value of a setting was refused, by the setting's name.
  std::map<std::string, std::string> refusals;
};

class BuilderConfig final : public IBuilderConfig, Settings {
public:
  explicit BuilderConfig(std::shared_ptr<ILogger> logger)
      : logger(std::move(logger)) {}

  BuildOptions getOptions(const INetworkDefinition &network) const;
  bool checksOverflow = true;

  void reset() noexcept override { static_cast<Settings &>(*this) = {}; }

  bool setFlag(BuilderFlag flag) noexcept override {
    return set(concat("flag ", int32_t(flag)), [&] {
      if (!getFlag(flag))
        checkFlag(flag, *logger);
      flags.insert(flag);
    });
  }
  void clearFlag(BuilderFlag flag) noexcept override {
    set(concat("flag ", int32_t(flag)), [&] { flags.erase(flag); });
  }
  bool getFlag(BuilderFlag flag) const noexcept override {
    return flags.contains(flag);
  }
  bool setFlags(BuilderFlags bits) noexcept override {
    bool isAccepted = true;
    for (int32_t bit = 0; bit < 32; ++bit)
      if (bits >> bit & 1)
        isAccepted &= setFlag(BuilderFlag(bit));
      else
        clearFlag(BuilderFlag(bit));
    return isAccepted;
  }
  BuilderFlags getFlags() const noexcept override {
    BuilderFlags bits = 0;
    for (BuilderFlag flag : flags)
      bits |= 1u << int32_t(flag);
    return bits;
  }

  bool setTargets(const char *list) noexcept override {
    return set("targets", [&] {
      parseTargets(list);
      targets = list ? list : "";
    });
  }
  const char *getTargets() const noexcept override { return targets.c_str(); }

  bool setHardwareCompatibilityLevel(
      HardwareCompatibilityLevel value) noexcept override {
    return set("compatibility", [&] {
      compatibility =
          checkEnum(value, HardwareCompatibilityLevel::kSAME_COMPUTE_CAPABILITY,
                    "hardware compatibility level");
    });
  }
  HardwareCompatibilityLevel
  getHardwareCompatibilityLevel() const noexcept override {
    return compatibility;
  }

  int32_t addOptimizationProfile(
      const IOptimizationProfile *profile) noexcept override {
    auto add = [&] { profiles.push_back(copyProfile(profile)); };
    int32_t index = profiles.size();
    return set(concat("profile ", index), add) ? index : -1;
  }
  int32_t getNbOptimizationProfiles() const noexcept override {
    return profiles.size();
  }

  bool setProfilingVerbosity(ProfilingVerbosity value) noexcept override {
    return set("verbosity", [&] {
      verbosity = checkEnum(value, ProfilingVerbosity::kDETAILED,
                            "profiling verbosity");
    });
  }
  ProfilingVerbosity getProfilingVerbosity() const noexcept override {
    return verbosity;
  }

  bool setMaxAuxStreams(int32_t count) noexcept override {
    return set("streams", [&] {
      require(count >= -1, "expected a number of streams or -1, got ", count);
      maxAuxStreams = count;
    });
  }
  int32_t getMaxAuxStreams() const noexcept override { return maxAuxStreams; }

  void setProgressMonitor(IProgressMonitor *value) noexcept override {
    monitor = value;
  }
  IProgressMonitor *getProgressMonitor() const noexcept override {
    return monitor;
  }

  bool setBuilderOptimizationLevel(int32_t value) noexcept override {
    return set("level", [&] {
      require(value >= 0 && value <= kMaxLevel,
              "expected an optimization level from 0 to ", kMaxLevel, ", got ",
              value);
      level = value;
      if (level < kDefaultLevel)
        warn("optimization level ", level, " has no effect: levels up to ",
             kDefaultLevel, " build alike");
    });
  }
  int32_t getBuilderOptimizationLevel() const noexcept override {
    return level;
  }

  bool setMaxNbTactics(int32_t count) noexcept override {
    return set("tactics", [&] {
      require(count >= -1, "expected a number of tactics or -1, got ", count);
      maxTactics = count;
    });
  }
  int32_t getMaxNbTactics() const noexcept override { return maxTactics; }

  bool setAvgTimingIterations(int32_t count) noexcept override {
    return set("iterations", [&] {
      require(count >= 1, "expected at least 1 timing iteration, got ", count);
      timingIterations = count;
    });
  }
  int32_t getAvgTimingIterations() const noexcept override {
    return timingIterations;
  }

  ITimingCache *createTimingCache(const void *blob,
                                  size_t size) const noexcept override {
    return guard(*logger, [&] {
      require(blob || !size, "expected the bytes of a timing cache, got null");
      return new TimingCache({static_cast<const char *>(blob), size}, logger);
    });
  }
  bool setTimingCache(const ITimingCache &given,
                      bool ignoreMismatch) noexcept override {
    return set("timing cache", [&] {
      // TensorRT's signature has the const, though builds add to the cache.
      auto &cache =
          static_cast<TimingCache &>(const_cast<ITimingCache &>(given));
      if (!ignoreMismatch)
        cache.checkGpu(findGpu());
      timingCache = &cache;
    });
  }
  const ITimingCache *getTimingCache() const noexcept override {
    return timingCache;
  }

  bool setLayerPrecision(const char *pattern, DataType type) noexcept override {
    return set("layer precision", [&] {
      require(pattern, "expected a layer's name, got null");
      layerPrecisions.emplace_back(pattern, type);
    });
  }

  void setFastAccumulation(bool enable) noexcept override {
    fastAccumulation = enable;
  }
  bool getFastAccumulation() const noexcept override {
    return fastAccumulation;
  }

  void setInt8Calibrator(IInt8Calibrator *value) noexcept override {
    calibrator = value;
  }
  IInt8Calibrator *getInt8Calibrator() const noexcept override {
    return calibrator;
  }

  bool
  setCalibrationProfile(const IOptimizationProfile *profile) noexcept override {
    return set("calibration profile",
               [&] { calibrationProfile = copyProfile(profile); });
  }
  const IOptimizationProfile *getCalibrationProfile() const noexcept override {
    return calibrationProfile ? &*calibrationProfile : nullptr;
  }

  bool setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept override {
    return set(concat("pool ", int32_t(pool)), [&] {
      checkEnum(pool, MemoryPoolType::kTACTIC_SHARED_MEMORY, "memory pool");
      require(!isDLAPool(pool) || bytes == 0, kNoDLA);
      limits[pool] = bytes;
      if (pool == MemoryPoolType::kTACTIC_DRAM)
        warn("the limit on the DRAM of tactics has no effect: only tuning "
             "takes any");
    });
  }
  size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept override {
    if (auto found = limits.find(pool); found != limits.end())
      return found->second;
    return isDLAPool(pool) ? 0 : std::numeric_limits<size_t>::max();
  }

  void setPreviewFeature(PreviewFeature feature,
                         bool enable) noexcept override {
    if (!enable)
      previews.erase(feature);
    else if (previews.insert(feature).second)
      warn("preview features have no effect: nothing is held back as one");
  }
  bool getPreviewFeature(PreviewFeature feature) const noexcept override {
    return previews.contains(feature);
  }

  void setQuantizationFlag(QuantizationFlag flag) noexcept override {
    if (quantizationFlags.insert(flag).second)
      warn("quantization flags have no effect: calibration always precedes "
           "fusion");
  }
  void clearQuantizationFlag(QuantizationFlag flag) noexcept override {
    quantizationFlags.erase(flag);
  }
  bool getQuantizationFlag(QuantizationFlag flag) const noexcept override {
    return quantizationFlags.contains(flag);
  }

  bool
  setTilingOptimizationLevel(TilingOptimizationLevel value) noexcept override {
    return set("tiling", [&] {
      tiling = checkEnum(value, TilingOptimizationLevel::kFULL, "tiling level");
      if (tiling != TilingOptimizationLevel::kNONE)
        warn("the tiling level has no effect: tiles never span kernels");
    });
  }
  TilingOptimizationLevel getTilingOptimizationLevel() const noexcept override {
    return tiling;
  }

  bool setL2LimitForTiling(int64_t bytes) noexcept override {
    l2Limit = bytes;
    warn("the L2 limit has no effect: tiles never span kernels");
    return true;
  }
  int64_t getL2LimitForTiling() const noexcept override { return l2Limit; }

  void setProfileStream(Stream stream) noexcept override {
    profileStream = stream;
    if (stream)
      warn("the profile stream has no effect: the tuner has its own");
  }
  Stream getProfileStream() const noexcept override { return profileStream; }

  bool setDefaultDeviceType(DeviceType type) noexcept override {
    return set("device", [&] { require(type == DeviceType::kGPU, kNoDLA); });
  }
  bool setDeviceType(const ILayer *layer, DeviceType type) noexcept override {
    return set(concat("device of ", layer),
               [&] { require(type == DeviceType::kGPU, kNoDLA); });
  }
  bool setDLACore(int32_t core) noexcept override {
    return set("core", [&] {
      // Clients set core 0 even if no layer is to run on it.
      require(core == -1 || core == 0, kNoDLA);
      if (core == 0)
        warn("the DLA core has no effect: every layer runs on the GPU");
    });
  }
  bool setEngineCapability(EngineCapability capability) noexcept override {
    return set("capability", [&] {
      require(capability == EngineCapability::kSTANDARD,
              "engines have only the standard capability: trt is not "
              "certified for safety, and does not compile for a DLA");
    });
  }
  bool setRuntimePlatform(RuntimePlatform platform) noexcept override {
    return set("platform", [&] {
      require(platform == RuntimePlatform::kSAME_AS_BUILD,
              "the runtime exists only for Linux");
    });
  }
  bool setTacticSources(TacticSources sources) noexcept override {
    if (sources)
      warn("tactic sources are refused: trt generates every kernel itself");
    return !sources;
  }

private:
  /// Runs `change`, and remembers until the next one whether it was refused.
  bool set(const std::string &setting, llvm::function_ref<void()> change) {
    return succeeds(*logger, [&] {
      refusals.erase(setting);
      try {
        change();
      } catch (const std::runtime_error &error) {
        refusals[setting] = error.what();
        throw;
      }
    });
  }

  void warn(const auto &...message) const {
    logger->log(ILogger::Severity::kWARNING, concat(message...).c_str());
  }

  std::vector<std::string> chooseTargets() const;
  mlir::trt::TuningOptions
  chooseTuning(llvm::ArrayRef<std::string> chosen) const;

  std::shared_ptr<ILogger> logger;
};

} // namespace

std::vector<std::string> BuilderConfig::chooseTargets() const {
  std::vector<std::string> chosen = parseTargets(targets);
  if (chosen.empty()) {
    try {
      chosen = {getDefaultTarget()};
    } catch (const std::runtime_error &error) {
      // The plan is likely to be tried here, and then to be taken to a GPU.
      logger->log(
          ILogger::Severity::kINFO,
          concat("building for sm_90, sm_80 and host, since ", error.what())
              .c_str());
      chosen = {"sm_90", "sm_80", "host"};
    }
  }
  if (compatibility == HardwareCompatibilityLevel::kAMPERE_PLUS &&
      !hasTarget(chosen, "sm_80"))
    chosen.emplace_back("sm_80");
  return chosen;
}

mlir::trt::TuningOptions
BuilderConfig::chooseTuning(llvm::ArrayRef<std::string> chosen) const {
  using enum BuilderFlag;
  mlir::trt::TuningOptions tuning = {
      .iterations = size_t(timingIterations),
      .cache = getFlag(kDISABLE_TIMING_CACHE) ? nullptr : timingCache,
      .failsOnMiss = getFlag(kERROR_ON_TIMING_CACHE_MISS)};
  if (level <= kDefaultLevel) {
    if (maxTactics >= 0 || timingIterations > 1 || tuning.failsOnMiss)
      warn("the numbers of tactics and of timing iterations, and errors on "
           "timing cache misses, have no effect below optimization level ",
           kDefaultLevel + 1);
  } else if (llvm::is_contained(chosen, "host") &&
             (chosen.size() == 1 || targets.empty())) {
    warn("optimization level ", level, " has no effect: the host is not tuned",
         chosen.size() == 1 ? "" : ", and there is no GPU to time on");
  } else {
    tuning.candidates = maxTactics >= 0      ? maxTactics
                        : level == kMaxLevel ? 48
                                             : 12;
  }
  return tuning;
}

BuildOptions
BuilderConfig::getOptions(const INetworkDefinition &network) const {
  using enum BuilderFlag;
  using enum mlir::trt::Precision;
  if (!refusals.empty())
    fail("a setting was refused: ", refusals.begin()->second);
  if (network.getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED))
    for (BuilderFlag flag :
         {kFP16, kBF16, kINT8, kFP8, kOBEY_PRECISION_CONSTRAINTS,
          kPREFER_PRECISION_CONSTRAINTS})
      require(!getFlag(flag), "the flags for precisions and their constraints "
                              "cannot change a strongly typed network");

  if (getFlag(kFP16) && getFlag(kBF16))
    warn("the BF16 flag has no effect beside FP16");
  if (getFlag(kINT8) && getFlag(kFP8))
    warn("the FP8 flag has no effect beside INT8");

  BuildOptions options;
  for (const OptimizationProfile &profile : profiles)
    options.profiles.push_back(profile.resolve(network));
  options.targets = chooseTargets();
  options.fastAccumulation = fastAccumulation;

  options.precision = getFlag(kFP16) ? FP16 : getFlag(kBF16) ? BF16 : FP32;
  options.checksOverflow = checksOverflow;
  options.layerPrecisions = layerPrecisions;
  options.obeyPrecisions = getFlag(kOBEY_PRECISION_CONSTRAINTS);
  options.tf32 = getFlag(kTF32);
  options.int8 = getFlag(kINT8);
  options.fp8 = getFlag(kFP8);
  options.calibrator = calibrator;
  if (calibrationProfile)
    options.calibrationProfile = calibrationProfile->resolve(network);

  options.stripPlan = getFlag(kSTRIP_PLAN);
  options.refitIndividual = getFlag(kREFIT_INDIVIDUAL);
  options.refit = options.stripPlan || options.refitIndividual ||
                  getFlag(kREFIT) || getFlag(kREFIT_IDENTICAL);
  options.weightStreaming = getFlag(kWEIGHT_STREAMING);
  options.maxAuxStreams = maxAuxStreams;
  options.profilingVerbosity = verbosity;

  auto getLimit = [&](MemoryPoolType pool) {
    return std::min<size_t>(getMemoryPoolLimit(pool), INT64_MAX);
  };
  options.maxWorkspace = getLimit(MemoryPoolType::kWORKSPACE);
  options.maxSharedMemory = getLimit(MemoryPoolType::kTACTIC_SHARED_MEMORY);

  options.tuning = chooseTuning(options.targets);
  options.usesKernelCache = !getFlag(kDISABLE_COMPILATION_CACHE);
  options.monitor = monitor;
  return options;
}

IBuilderConfig *compiler::createConfig(std::shared_ptr<ILogger> logger) {
  return new BuilderConfig(std::move(logger));
}

void compiler::allowOverflow(IBuilderConfig &config) {
  static_cast<BuilderConfig &>(config).checksOverflow = false;
}

BuildOptions compiler::getOptions(const IBuilderConfig &config,
                                  const INetworkDefinition &network) {
  return static_cast<const BuilderConfig &>(config).getOptions(network);
}
