//===- Runtime.h - Loading and running plans --------------------*- C++ -*-===//
//
// The interface of trt::runtime, with TensorRT's names. Nothing here throws: a
// call that fails returns null or false and tells the logger why. The caller
// owns what a `create` or `deserialize` call returns, and may delete those
// objects in any order. The logger must outlive them all.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_H
#define TRT_RUNTIME_H

#include "trt/Allocator.h"
#include "trt/Context.h"
#include "trt/Plugin.h"

namespace trt {

/// Who allocates a context's working memory, and when.
enum class ExecutionContextAllocationStrategy : int32_t {
  /// The context, once, for all profiles.
  kSTATIC,
  /// The context, for its present profile.
  kON_PROFILE_CHANGE,
  /// The caller, through `IExecutionContext::setDeviceMemoryV2`.
  kUSER_MANAGED,
};

class TRT_API IRuntimeConfig {
public:
  virtual ~IRuntimeConfig() = default;
  virtual void setExecutionContextAllocationStrategy(
      ExecutionContextAllocationStrategy strategy) noexcept = 0;
  virtual ExecutionContextAllocationStrategy
  getExecutionContextAllocationStrategy() const noexcept = 0;
};

enum class SerializationFlag : int32_t {
  /// Leaves out what a refit computes. The engine must be refittable.
  kEXCLUDE_WEIGHTS,
  /// These two always hold: a plan has no runtime, and stays refittable.
  kEXCLUDE_LEAN_RUNTIME,
  kINCLUDE_REFIT,
};
/// Bits, each `1 << SerializationFlag`.
using SerializationFlags = uint32_t;

class TRT_API ISerializationConfig {
public:
  virtual ~ISerializationConfig() = default;
  virtual bool setFlags(SerializationFlags flags) noexcept = 0;
  virtual SerializationFlags getFlags() const noexcept = 0;
  virtual bool setFlag(SerializationFlag flag) noexcept = 0;
  virtual bool clearFlag(SerializationFlag flag) noexcept = 0;
  virtual bool getFlag(SerializationFlag flag) const noexcept = 0;
};

enum class EngineStat : int32_t {
  kTOTAL_WEIGHTS_SIZE,
  /// Of the weights that the plan left out, until a refit supplies them.
  kSTRIPPED_WEIGHTS_SIZE,
};

enum class LayerInformationFormat : int32_t { kONELINE, kJSON };

/// Describes an engine, as far as its profiling verbosity allows. Text is valid
/// until the next call.
class TRT_API IEngineInspector {
public:
  virtual ~IEngineInspector() = default;

  /// Describes the shapes of `context`, in place of the first profile's
  /// optimum. It must be of the same engine, and outlive its use.
  virtual bool
  setExecutionContext(const IExecutionContext *context) noexcept = 0;
  virtual const IExecutionContext *getExecutionContext() const noexcept = 0;

  virtual const char *
  getLayerInformation(int32_t layerIndex,
                      LayerInformationFormat format) const noexcept = 0;
  virtual const char *
  getEngineInformation(LayerInformationFormat format) const noexcept = 0;

  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;
};

/// One program of a plan, loaded on its device. Threads may share it.
class TRT_API ICudaEngine {
public:
  virtual ~ICudaEngine() = default;

  virtual const char *getName() const noexcept = 0;
  /// Where it runs, such as "sm_90" or "host".
  virtual const char *getTarget() const noexcept = 0;
  /// The number that CUDA gives its GPU, or -1 on the host.
  virtual int32_t getDevice() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbAuxStreams() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  virtual bool isDebugTensor(const char *name) const noexcept = 0;
  virtual ProfilingVerbosity getProfilingVerbosity() const noexcept = 0;
  virtual HardwareCompatibilityLevel
  getHardwareCompatibilityLevel() const noexcept = 0;
  EngineCapability getEngineCapability() const noexcept {
    return EngineCapability::kSTANDARD;
  }
  TacticSources getTacticSources() const noexcept { return 0; }
  bool hasImplicitBatchDimension() const noexcept { return false; }

  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;

  virtual IEngineInspector *createEngineInspector() const noexcept = 0;

  /// In bytes; -1 for an unknown `stat`.
  virtual int64_t getEngineStat(EngineStat stat) const noexcept = 0;
  /// Null: any output may share an input's memory, but none has to.
  const char *getAliasedInputTensor(const char *) const noexcept {
    return nullptr;
  }

  //===--- Inputs and outputs ---------------------------------------------===//

  /// Inputs come before outputs.
  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char *getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(const char *name) const noexcept = 0;
  virtual DataType getTensorDataType(const char *name) const noexcept = 0;
  virtual Dims getTensorShape(const char *name) const noexcept = 0;

  /// Whether this is a shape input: one whose values the profiles bound. Such
  /// an input lies in host memory, and is read when a run is enqueued.
  virtual bool isShapeInferenceIO(const char *name) const noexcept = 0;
  virtual TensorLocation getTensorLocation(const char *name) const noexcept = 0;

  /// A cache is an input that comes back as an output, with more rows along one
  /// axis. Of such an output, these give the input and the axis; else null and
  /// -1.
  virtual const char *getCacheInput(const char *name) const noexcept = 0;
  virtual int32_t getCacheAxis(const char *name) const noexcept = 0;
  /// The most rows that a context's caches may have room for.
  virtual int64_t getMaxCacheCapacity() const noexcept = 0;

  /// A tensor has one format in all profiles.
  virtual TensorFormat getTensorFormat(const char *name,
                                       int32_t profile = 0) const noexcept = 0;
  virtual const char *
  getTensorFormatDesc(const char *name, int32_t profile = 0) const noexcept = 0;
  /// These three give -1 unless the format keeps several channels together.
  virtual int32_t
  getTensorVectorizedDim(const char *name,
                         int32_t profile = 0) const noexcept = 0;
  virtual int32_t
  getTensorComponentsPerElement(const char *name,
                                int32_t profile = 0) const noexcept = 0;
  virtual int32_t
  getTensorBytesPerComponent(const char *name,
                             int32_t profile = 0) const noexcept = 0;

  //===--- Profiles -------------------------------------------------------===//

  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;

  /// A maximum of -1 means that the size has no bound.
  virtual Dims getProfileShape(const char *name, int32_t profile,
                               OptProfileSelector select) const noexcept = 0;

  /// The values of a shape input. The first is null unless they fit 32 bits.
  virtual const int32_t *
  getProfileTensorValues(const char *name, int32_t profile,
                         OptProfileSelector select) const noexcept = 0;
  virtual const int64_t *
  getProfileTensorValuesV2(const char *name, int32_t profile,
                           OptProfileSelector select) const noexcept = 0;

  //===--- Contexts -------------------------------------------------------===//

  virtual IExecutionContext *createExecutionContext(
      ExecutionContextAllocationStrategy strategy =
          ExecutionContextAllocationStrategy::kSTATIC) const noexcept = 0;
  virtual IExecutionContext *
  createExecutionContext(IRuntimeConfig *config) const noexcept = 0;
  IExecutionContext *
  createExecutionContextWithoutDeviceMemory() const noexcept {
    return createExecutionContext(
        ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }
  virtual IRuntimeConfig *createRuntimeConfig() const noexcept = 0;

  /// A context's working memory, within the bounds that the profiles give.
  virtual int64_t getDeviceMemorySizeV2() const noexcept = 0;
  virtual int64_t
  getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
  size_t getDeviceMemorySize() const noexcept {
    return getDeviceMemorySizeV2();
  }
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
    return getDeviceMemorySizeForProfileV2(profile);
  }

  //===--- Serializing ----------------------------------------------------===//

  /// A plan of this program alone, with the weights as they are now. Where the
  /// host stands in for a missing GPU, one that cannot be refitted stays whole.
  virtual IHostMemory *serialize() const noexcept = 0;
  virtual ISerializationConfig *createSerializationConfig() const noexcept = 0;
  virtual IHostMemory *
  serializeWithConfig(ISerializationConfig &config) const noexcept = 0;

  //===--- Weight streaming -----------------------------------------------===//

  /// 0 unless the plan was built for weight streaming.
  virtual int64_t getStreamableWeightsSize() const noexcept = 0;

  /// Keeps at most `bytes` of weights on the device, and copies the others
  /// from pinned host memory in each run. It fails while a context exists.
  virtual bool setWeightStreamingBudgetV2(int64_t bytes) noexcept = 0;
  virtual int64_t getWeightStreamingBudgetV2() const noexcept = 0;

  /// A budget that leaves room for a context, and a tenth of the free memory.
  virtual int64_t getWeightStreamingAutomaticBudget() const noexcept = 0;

  /// The part of a context's working memory that streamed weights pass through.
  virtual int64_t getWeightStreamingScratchMemorySize() const noexcept = 0;

  /// The older form, whose budget includes the scratch memory. It takes 0 for
  /// no streaming and -1 for the automatic budget.
  virtual bool setWeightStreamingBudget(int64_t bytes) noexcept = 0;
  virtual int64_t getWeightStreamingBudget() const noexcept = 0;
  virtual int64_t getMinimumWeightStreamingBudget() const noexcept = 0;
};

/// What a plan holds, whether or not this machine can run it. An index out of
/// range gives null or 0.
class TRT_API IPlanInspector {
public:
  virtual ~IPlanInspector() = default;
  virtual int32_t getNbTargets() const noexcept = 0;
  virtual const char *getTarget(int32_t target) const noexcept = 0;
  virtual int32_t getNbLayers(int32_t target) const noexcept = 0;
  virtual const char *getLayerName(int32_t target,
                                   int32_t layer) const noexcept = 0;
  virtual const char *getLayerSchedule(int32_t target,
                                       int32_t layer) const noexcept = 0;
  /// The JSON of an `IEngineInspector`, which is valid until the next call.
  virtual const char *getEngineInformation(int32_t target) const noexcept = 0;
};

/// Supplies the bytes of a plan.
class TRT_API IStreamReader {
public:
  virtual ~IStreamReader() = default;
  /// Returns how many bytes it has read: 0 at the end, and -1 on failure.
  virtual int64_t read(void *destination, int64_t nbBytes) = 0;
};

enum class SeekPosition : int32_t { kSET, kCUR, kEND };

/// The same, for TensorRT's later interface. A plan is read once, in order and
/// into host memory, so `seek` is never called and `stream` is null.
class TRT_API IStreamReaderV2 : public IStreamReader {
public:
  virtual int64_t read(void *destination, int64_t nbBytes,
                       Stream stream) noexcept = 0;
  virtual bool seek(int64_t offset, SeekPosition where) noexcept = 0;

private:
  int64_t read(void *destination, int64_t nbBytes) final {
    return read(destination, nbBytes, nullptr);
  }
};

class TRT_API IRuntime {
public:
  virtual ~IRuntime() = default;

  /// Verifies a plan and loads its program for `target`. Without a target, it
  /// takes the program that the GPU runs, else the host's if host code is
  /// allowed. The engine keeps no reference to `blob`.
  virtual ICudaEngine *
  deserializeCudaEngine(const void *blob, size_t size,
                        const char *target = nullptr) noexcept = 0;
  /// Reads `reader` to its end.
  virtual ICudaEngine *
  deserializeCudaEngine(IStreamReader &reader,
                        const char *target = nullptr) noexcept = 0;

  /// Verifies a plan without loading it on a device.
  virtual IPlanInspector *createPlanInspector(const void *blob,
                                              size_t size) noexcept = 0;

  /// Chooses the GPU of later engines, by CUDA's number. With -1, the default,
  /// it is that of the current CUDA context, else the first.
  virtual bool setDevice(int32_t ordinal) noexcept = 0;
  virtual int32_t getDevice() const noexcept = 0;

  /// Later engines on a GPU take their memory from `allocator`, which must
  /// outlive them and their contexts. With null, they ask the driver.
  virtual void setGpuAllocator(IGpuAllocator *allocator) noexcept = 0;

  virtual ILogger *getLogger() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;

  /// The registry of the process: a runtime has none of its own.
  IPluginRegistry &getPluginRegistry() noexcept {
    return *trt::getPluginRegistry();
  }

  /// No plan runs on a DLA, so any core but -1 is refused.
  virtual void setDLACore(int32_t core) noexcept = 0;
  int32_t getDLACore() const noexcept { return -1; }
  int32_t getNbDLACores() const noexcept { return 0; }

  /// Loading uses one thread, which is within any valid limit.
  virtual bool setMaxThreads(int32_t count) noexcept = 0;
  virtual int32_t getMaxThreads() const noexcept = 0;

  /// A plan's host program is machine code that runs inside this process. It
  /// is loaded only if this allows it, or if the target "host" is named.
  virtual void setEngineHostCodeAllowed(bool allowed) noexcept = 0;
  virtual bool getEngineHostCodeAllowed() const noexcept = 0;
};

TRT_API IRuntime *createInferRuntime(ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_RUNTIME_H
