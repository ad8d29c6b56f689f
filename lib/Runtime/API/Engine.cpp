//===- Engine.cpp - The API around a loaded program -----------------------===//

#include "Objects.h"

#include <set>

using namespace trt;
using namespace trt::runtime;
using Strategy = ExecutionContextAllocationStrategy;

namespace {

class RuntimeConfig final : public IRuntimeConfig {
public:
  void setExecutionContextAllocationStrategy(Strategy next) noexcept override {
    strategy = next;
  }
  Strategy getExecutionContextAllocationStrategy() const noexcept override {
    return strategy;
  }

private:
  Strategy strategy = Strategy::kSTATIC;
};

class Engine final : public ICudaEngine {
public:
  Engine(SharedProgram program, const Reporter &reporter)
      : loaded(std::move(program)), weights(*loaded->weights),
        reporter(reporter) {
    for (const IOTensor &tensor : loaded->tensors)
      formatNames.push_back(describeFormat(tensor.type, tensor.format));
  }

  const char *getName() const noexcept override {
    return flatbuffers::GetCstring(loaded->plan.name());
  }
  const char *getTarget() const noexcept override {
    return loaded->program.target()->c_str();
  }
  int32_t getDevice() const noexcept override {
    return loaded->device->getOrdinal();
  }
  int32_t getNbLayers() const noexcept override {
    return loaded->program.layers()->size();
  }
  int32_t getNbAuxStreams() const noexcept override {
    return guard(reporter, [&] {
      return std::ranges::max_element(loaded->getNeeds(), {},
                                      &ProfileNeeds::streams)
                 ->streams -
             1;
    });
  }
  bool isRefittable() const noexcept override {
    return loaded->program.refit() != nullptr;
  }
  bool isDebugTensor(const char *name) const noexcept override {
    return loaded->findDebugTensor(name).has_value();
  }
  ProfilingVerbosity getProfilingVerbosity() const noexcept override {
    return ProfilingVerbosity(loaded->plan.verbosity());
  }
  HardwareCompatibilityLevel
  getHardwareCompatibilityLevel() const noexcept override {
    return std::string_view(getTarget()) == "sm_80"
               ? HardwareCompatibilityLevel::kAMPERE_PLUS
               : HardwareCompatibilityLevel::kNONE;
  }
  void setErrorRecorder(IErrorRecorder *recorder) noexcept override {
    reporter.setRecorder(recorder);
  }
  IErrorRecorder *getErrorRecorder() const noexcept override {
    return reporter.getRecorder();
  }
  IEngineInspector *createEngineInspector() const noexcept override {
    return guard(reporter, [&] { return createInspector(loaded, reporter); });
  }

  //===--- Inputs and outputs ---------------------------------------------===//

  int32_t getNbIOTensors() const noexcept override { return loaded->ioCount; }
  const char *getIOTensorName(int32_t index) const noexcept override {
    return guard(reporter, [&] {
      if (size_t(index) >= loaded->ioCount)
        fail("there is no I/O tensor ", index, "; the engine has ",
             loaded->ioCount);
      return loaded->tensors[index].name;
    });
  }
  TensorIOMode getTensorIOMode(const char *name) const noexcept override {
    // Clients use this to ask whether a name exists, so none is no error.
    auto found = loaded->tensorIndices.find(name ? name : "");
    if (found == loaded->tensorIndices.end())
      return TensorIOMode::kNONE;
    return found->second < loaded->inputCount ? TensorIOMode::kINPUT
                                              : TensorIOMode::kOUTPUT;
  }
  DataType getTensorDataType(const char *name) const noexcept override {
    return guard(reporter, [&] { return getTensor(name).type; });
  }
  Dims getTensorShape(const char *name) const noexcept override {
    auto get = [&] { return toDims(getTensor(name).shape); };
    return guard(reporter, get, kInvalidDims);
  }
  bool isShapeInferenceIO(const char *name) const noexcept override {
    return guard(reporter, [&] { return getTensor(name).isShapeInput; });
  }
  TensorLocation getTensorLocation(const char *name) const noexcept override {
    return isShapeInferenceIO(name) ? TensorLocation::kHOST
                                    : TensorLocation::kDEVICE;
  }
  TensorFormat getTensorFormat(const char *name,
                               int32_t profile) const noexcept override {
    return guard(reporter, [&] { return getTensor(name, profile).format; });
  }
  const char *getTensorFormatDesc(const char *name,
                                  int32_t profile) const noexcept override {
    auto get = [&] {
      loaded->checkProfile(profile);
      return formatNames[loaded->findTensor(name)].c_str();
    };
    return guard(reporter, get, "");
  }
  const char *getCacheInput(const char *name) const noexcept override {
    return guard(reporter, [&]() -> const char * {
      std::optional<size_t> past = getTensor(name).past;
      return past ? loaded->tensors[*past].name : nullptr;
    });
  }
  int32_t getCacheAxis(const char *name) const noexcept override {
    auto get = [&] { return int32_t(getTensor(name).cacheAxis.value_or(-1)); };
    return guard(reporter, get, -1);
  }
  int64_t getMaxCacheCapacity() const noexcept override {
    return loaded->program.max_cache_capacity();
  }
  int32_t getTensorVectorizedDim(const char *name,
                                 int32_t profile) const noexcept override {
    auto get = [&] { return getTensor(name, profile).getVectorizedAxis(); };
    return guard(reporter, get, -1);
  }
  int32_t
  getTensorComponentsPerElement(const char *name,
                                int32_t profile) const noexcept override {
    return getTensorVectorizedDim(name, profile) < 0
               ? -1
               : getTensor(name).layout->components;
  }
  int32_t getTensorBytesPerComponent(const char *name,
                                     int32_t profile) const noexcept override {
    return getTensorVectorizedDim(name, profile) < 0
               ? -1
               : (getBitWidth(getTensor(name).type) + 7) / 8;
  }

  //===--- Profiles -------------------------------------------------------===//

  int32_t getNbOptimizationProfiles() const noexcept override {
    return loaded->plan.profiles()->size();
  }
  Dims getProfileShape(const char *name, int32_t profile,
                       OptProfileSelector select) const noexcept override {
    auto get = [&] {
      return toDims(
          loaded->getProfileShape(loaded->findTensor(name), profile, select));
    };
    return guard(reporter, get, kInvalidDims);
  }
  const int64_t *
  getProfileTensorValuesV2(const char *name, int32_t profile,
                           OptProfileSelector select) const noexcept override {
    return guard(reporter,
                 [&] { return getValues(name, profile, select).data(); });
  }
  const int32_t *
  getProfileTensorValues(const char *name, int32_t profile,
                         OptProfileSelector select) const noexcept override {
    return guard(reporter, [&] {
      std::span values = getValues(name, profile, select);
      if (!std::ranges::all_of(values, std::in_range<int32_t, int64_t>))
        fail("the values of '", name, "' do not fit 32 bits");
      std::scoped_lock lock(mutex);
      return narrowValues.emplace(values.begin(), values.end()).first->data();
    });
  }

  //===--- Contexts -------------------------------------------------------===//

  IExecutionContext *
  createExecutionContext(Strategy strategy) const noexcept override {
    return guard(reporter,
                 [&] { return createContext(*this, strategy, reporter); });
  }
  IExecutionContext *
  createExecutionContext(IRuntimeConfig *config) const noexcept override {
    return createExecutionContext(
        config ? config->getExecutionContextAllocationStrategy()
               : Strategy::kSTATIC);
  }
  IRuntimeConfig *createRuntimeConfig() const noexcept override {
    return guard(reporter, [] { return new RuntimeConfig; });
  }
  int64_t getDeviceMemorySizeV2() const noexcept override {
    return guard(reporter, [&] {
      return loaded->getLargestArenaSize() + getScratch(weights.getBudget());
    });
  }
  int64_t
  getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept override {
    return guard(reporter, [&] {
      loaded->checkProfile(profile);
      return loaded->getNeeds()[profile].arenaSize +
             getScratch(weights.getBudget());
    });
  }

  //===--- Serializing ----------------------------------------------------===//

  IHostMemory *serialize() const noexcept override {
    return guard(reporter, [&] {
      return runtime::serialize(*loaded, weights.isStripped());
    });
  }
  ISerializationConfig *createSerializationConfig() const noexcept override {
    return guard(reporter, [&] {
      return runtime::createSerializationConfig(*loaded, reporter);
    });
  }
  IHostMemory *
  serializeWithConfig(ISerializationConfig &config) const noexcept override {
    return guard(reporter, [&] {
      return runtime::serialize(
          *loaded, config.getFlag(SerializationFlag::kEXCLUDE_WEIGHTS));
    });
  }

  int64_t getEngineStat(EngineStat stat) const noexcept override {
    if (stat == EngineStat::kSTRIPPED_WEIGHTS_SIZE)
      return weights.getStrippedSize();
    return stat == EngineStat::kTOTAL_WEIGHTS_SIZE ? weights.getTotalSize()
                                                   : -1;
  }

  //===--- Weight streaming -----------------------------------------------===//

  int64_t getStreamableWeightsSize() const noexcept override {
    return weights.getStreamableSize();
  }
  bool setWeightStreamingBudgetV2(int64_t bytes) noexcept override {
    return succeeds(reporter, [&] {
      if (bytes < 0)
        fail("expected a weight streaming budget of at least 0, got ", bytes);
      weights.setBudget(bytes);
    });
  }
  int64_t getWeightStreamingBudgetV2() const noexcept override {
    return weights.getBudget();
  }
  int64_t getWeightStreamingAutomaticBudget() const noexcept override {
    return guard(reporter, [&] {
      int64_t room = int64_t(weights.getAvailableMemory() / 10 * 9) -
                     int64_t(loaded->getLargestArenaSize());
      int64_t all = getStreamableWeightsSize();
      return room >= all ? all
                         : std::clamp<int64_t>(room - getScratch(0), 0, all);
    });
  }
  int64_t getWeightStreamingScratchMemorySize() const noexcept override {
    return guard(reporter, [&] { return getScratch(weights.getBudget()); });
  }

  bool setWeightStreamingBudget(int64_t bytes) noexcept override {
    return succeeds(reporter, [&] {
      int64_t all = getStreamableWeightsSize();
      int64_t least = getMinimumWeightStreamingBudget();
      if (bytes < -1 || (bytes > 0 && bytes < least))
        fail("expected a weight streaming budget of -1, 0 or at least ", least,
             ", got ", bytes);
      weights.setBudget(bytes == -1 ? getWeightStreamingAutomaticBudget()
                        : bytes == 0 || bytes >= all ? all
                                                     : bytes - least);
    });
  }
  int64_t getWeightStreamingBudget() const noexcept override {
    int64_t budget = getWeightStreamingBudgetV2();
    return budget == getStreamableWeightsSize()
               ? 0
               : budget + getMinimumWeightStreamingBudget();
  }
  int64_t getMinimumWeightStreamingBudget() const noexcept override {
    return guard(reporter, [&] {
      return std::min(getScratch(0), getStreamableWeightsSize());
    });
  }

  const SharedProgram loaded;

private:
  const IOTensor &getTensor(const char *name, int32_t profile = 0) const {
    loaded->checkProfile(profile);
    return loaded->tensors[loaded->findTensor(name)];
  }

  std::span<const int64_t> getValues(const char *name, int32_t profile,
                                     OptProfileSelector select) const {
    if (!getTensor(name).isShapeInput)
      fail("'", name, "' is not a shape input");
    return loaded->getProfileValues(loaded->findTensor(name), profile, select);
  }

  int64_t getScratch(size_t budget) const {
    return weights.getStages(budget).getTotal();
  }

  WeightStore &weights;
  mutable Reporter reporter;
  std::vector<std::string> formatNames;
  /// What `getProfileTensorValues` has pointed to.
  mutable std::set<std::vector<int32_t>> narrowValues;
  mutable Mutex mutex;
};

} // namespace

ICudaEngine *runtime::createEngine(SharedProgram loaded,
                                   const Reporter &reporter) {
  return new Engine(std::move(loaded), reporter);
}

const SharedProgram &runtime::getProgram(const ICudaEngine &engine) {
  return static_cast<const Engine &>(engine).loaded;
}

std::shared_ptr<Device> runtime::getDevice(const ICudaEngine &engine) {
  return getProgram(engine)->device;
}
