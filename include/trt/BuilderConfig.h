//===- BuilderConfig.h - The settings of a build ----------------*- C++ -*-===//
//
// Clients rarely look at what a setter returns. So a setting that is refused
// also fails the build, unless an accepted value has replaced it by then. A
// setting that has no effect is kept, and the logger is told why it has none.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_BUILDERCONFIG_H
#define TRT_BUILDERCONFIG_H

#include "trt/Types.h"

namespace trt {

class IInt8Calibrator;
class ILayer;

/// The range of each dynamic input's shape, and the shape to tune for. Inputs
/// that it leaves out take any size. Its builder owns it.
class TRT_API IOptimizationProfile {
public:
  virtual bool setDimensions(const char *inputName, OptProfileSelector select,
                             const Dims &dims) noexcept = 0;
  virtual Dims getDimensions(const char *inputName,
                             OptProfileSelector select) const noexcept = 0;

  /// Bounds the values of a small integer input, which makes it a shape input:
  /// it is bound to host memory, and sizes follow from it without a wait.
  virtual bool setShapeValuesV2(const char *inputName,
                                OptProfileSelector select,
                                const int64_t *values,
                                int32_t nbValues) noexcept = 0;
  virtual bool setShapeValues(const char *inputName, OptProfileSelector select,
                              const int32_t *values,
                              int32_t nbValues) noexcept = 0;
  /// These give -1 and null for an input without values.
  virtual int32_t getNbShapeValues(const char *inputName) const noexcept = 0;
  virtual const int64_t *
  getShapeValuesV2(const char *inputName,
                   OptProfileSelector select) const noexcept = 0;

  /// Also null if a value needs more than 32 bits. The result lasts until the
  /// same part is asked for again.
  virtual const int32_t *
  getShapeValues(const char *inputName,
                 OptProfileSelector select) const noexcept = 0;

  /// Takes 0 to 1, and has no effect: all profiles share their weights.
  virtual bool setExtraMemoryTarget(float target) noexcept = 0;
  virtual float getExtraMemoryTarget() const noexcept = 0;

  /// Whether each range has all three parts, with min <= opt <= max.
  virtual bool isValid() const noexcept = 0;

protected:
  ~IOptimizationProfile() = default;
};

/// The schedules that tuned builds found fastest. A build at any optimization
/// level follows its cache, and needs no GPU for what it finds there. Threads
/// may share one.
class TRT_API ITimingCache {
public:
  virtual ~ITimingCache() = default;

  /// Every later release opens these bytes.
  virtual IHostMemory *serialize() const noexcept = 0;

  /// Adds the entries of `other`. Unless `ignoreMismatch` is set, this fails if
  /// the two were timed on different kinds of GPU.
  virtual bool combine(const ITimingCache &other,
                       bool ignoreMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

/// Follows the nested phases of a build, on the thread that started it.
class TRT_API IProgressMonitor {
public:
  virtual ~IProgressMonitor() = default;

  /// `parentPhase` is null for the outermost phase.
  virtual void phaseStart(const char *phaseName, const char *parentPhase,
                          int32_t nbSteps) noexcept = 0;
  /// Steps count from 0. Returning false cancels the build.
  virtual bool stepComplete(const char *phaseName, int32_t step) noexcept = 0;
  /// Comes for every phase that started, even in a build that fails.
  virtual void phaseFinish(const char *phaseName) noexcept = 0;
};

/// docs/builder.md says what each flag does.
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kERROR_ON_TIMING_CACHE_MISS,
  kBF16,
  kDISABLE_COMPILATION_CACHE,
  kSTRIP_PLAN,
  kREFIT_IDENTICAL,
  kWEIGHT_STREAMING,
  kINT4,
  kREFIT_INDIVIDUAL,
  kSTRICT_NANS,
  kMONITOR_MEMORY,
  kFP4,
  kEDITABLE_TIMING_CACHE,
  kDISTRIBUTIVE_INDEPENDENCE,
  kWEIGHTLESS = kSTRIP_PLAN,
};

/// Bits, each `1 << BuilderFlag`.
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY,
};

enum class PreviewFeature : int32_t {
  kPROFILE_SHARING_0806,
  kALIASED_PLUGIN_IO_10_03,
  kRUNTIME_ACTIVATION_RESIZE_10_10,
  kMULTIDEVICE_RUNTIME_10_16,
};

enum class DeviceType : int32_t { kGPU, kDLA };
enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION };
enum class RuntimePlatform : int32_t { kSAME_AS_BUILD, kWINDOWS_AMD64 };
enum class TilingOptimizationLevel : int32_t { kNONE, kFAST, kMODERATE, kFULL };

class TRT_API IBuilderConfig {
public:
  virtual ~IBuilderConfig() = default;

  /// Returns every setting to its default, and forgets the profiles.
  virtual void reset() noexcept = 0;

  /// Only kTF32 is set by default.
  virtual bool setFlag(BuilderFlag flag) noexcept = 0;
  virtual void clearFlag(BuilderFlag flag) noexcept = 0;
  virtual bool getFlag(BuilderFlag flag) const noexcept = 0;
  virtual bool setFlags(BuilderFlags flags) noexcept = 0;
  virtual BuilderFlags getFlags() const noexcept = 0;

  /// Chooses the programs in the plan, as a list such as "sm_90,host". A
  /// GPU's target may have its number of SMs, as in "sm_86:46". The default,
  /// "", is the GPU present, or without one "sm_90,sm_80,host".
  virtual bool setTargets(const char *targets) noexcept = 0;
  virtual const char *getTargets() const noexcept = 0;

  /// kAMPERE_PLUS adds "sm_80" to the targets.
  virtual bool
  setHardwareCompatibilityLevel(HardwareCompatibilityLevel level) noexcept = 0;
  virtual HardwareCompatibilityLevel
  getHardwareCompatibilityLevel() const noexcept = 0;

  /// Copies `profile` and returns its index, or -1 if it is not valid. One
  /// program serves all profiles, with size variants for their optima.
  virtual int32_t
  addOptimizationProfile(const IOptimizationProfile *profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;

  virtual bool setProfilingVerbosity(ProfilingVerbosity level) noexcept = 0;
  virtual ProfilingVerbosity getProfilingVerbosity() const noexcept = 0;

  /// How many more streams a run may use. The default, -1, leaves that open.
  virtual bool setMaxAuxStreams(int32_t count) noexcept = 0;
  virtual int32_t getMaxAuxStreams() const noexcept = 0;

  /// `monitor` must outlive the builds that use it, and may be null.
  virtual void setProgressMonitor(IProgressMonitor *monitor) noexcept = 0;
  virtual IProgressMonitor *getProgressMonitor() const noexcept = 0;

  //===--- Tuning ---------------------------------------------------------===//

  /// Takes 0 to 5. Levels 4 and 5 time schedules on the GPU. Lower ones build
  /// the plan of level 3, the default.
  virtual bool setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;

  /// How many schedules levels 4 and 5 time for each fusion. The default, -1,
  /// is 12 and 48.
  virtual bool setMaxNbTactics(int32_t count) noexcept = 0;
  virtual int32_t getMaxNbTactics() const noexcept = 0;

  /// How many times each schedule is timed. The default is 1.
  virtual bool setAvgTimingIterations(int32_t count) noexcept = 0;
  virtual int32_t getAvgTimingIterations() const noexcept = 0;

  /// Opens what `ITimingCache::serialize` gave. No bytes make an empty cache.
  virtual ITimingCache *createTimingCache(const void *blob,
                                          size_t size) const noexcept = 0;

  /// Builds read and add to `cache`, which must outlive them. Unless
  /// `ignoreMismatch` is set, this fails if the machine has a GPU of another
  /// kind than `cache` was timed on.
  virtual bool setTimingCache(const ITimingCache &cache,
                              bool ignoreMismatch) noexcept = 0;
  virtual const ITimingCache *getTimingCache() const noexcept = 0;

  //===--- Precision ------------------------------------------------------===//

  /// Beyond TensorRT: `ILayer::setPrecision` for each layer whose name matches
  /// `pattern`, which may hold a `*`.
  virtual bool setLayerPrecision(const char *pattern,
                                 DataType type) noexcept = 0;

  /// Beyond TensorRT: lets the tensor cores keep sums of up to 8,192 FP8
  /// products, which is faster, but shrinks a long sum by several percent.
  virtual void setFastAccumulation(bool enable) noexcept = 0;
  virtual bool getFastAccumulation() const noexcept = 0;

  /// `calibrator` must outlive the builds that use it, and may be null.
  virtual void setInt8Calibrator(IInt8Calibrator *calibrator) noexcept = 0;
  virtual IInt8Calibrator *getInt8Calibrator() const noexcept = 0;

  /// Calibration runs at the optimum shapes of `profile`, which is copied.
  virtual bool
  setCalibrationProfile(const IOptimizationProfile *profile) noexcept = 0;
  virtual const IOptimizationProfile *
  getCalibrationProfile() const noexcept = 0;

  //===--- Memory ---------------------------------------------------------===//

  /// kWORKSPACE limits what a plugin may ask for, since trt's own kernels need
  /// none. kTACTIC_SHARED_MEMORY limits each block of a kernel. kTACTIC_DRAM
  /// has no effect, and the pools of a DLA are refused.
  virtual bool setMemoryPoolLimit(MemoryPoolType pool,
                                  size_t bytes) noexcept = 0;
  virtual size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;

  //===--- Settings without effect ----------------------------------------===//

  virtual bool setL2LimitForTiling(int64_t bytes) noexcept = 0;
  virtual int64_t getL2LimitForTiling() const noexcept = 0;
  virtual void setPreviewFeature(PreviewFeature feature,
                                 bool enable) noexcept = 0;
  virtual bool getPreviewFeature(PreviewFeature feature) const noexcept = 0;

  virtual void setQuantizationFlag(QuantizationFlag flag) noexcept = 0;
  virtual void clearQuantizationFlag(QuantizationFlag flag) noexcept = 0;
  virtual bool getQuantizationFlag(QuantizationFlag flag) const noexcept = 0;

  virtual bool
  setTilingOptimizationLevel(TilingOptimizationLevel level) noexcept = 0;
  virtual TilingOptimizationLevel
  getTilingOptimizationLevel() const noexcept = 0;

  virtual void setProfileStream(Stream stream) noexcept = 0;
  virtual Stream getProfileStream() const noexcept = 0;

  //===--- Settings with one possible value -------------------------------===//

  virtual bool setDefaultDeviceType(DeviceType type) noexcept = 0;
  DeviceType getDefaultDeviceType() const noexcept { return DeviceType::kGPU; }
  virtual bool setDeviceType(const ILayer *layer, DeviceType type) noexcept = 0;
  void resetDeviceType(const ILayer *layer) noexcept {
    setDeviceType(layer, DeviceType::kGPU);
  }
  DeviceType getDeviceType(const ILayer *) const noexcept {
    return DeviceType::kGPU;
  }
  bool isDeviceTypeSet(const ILayer *) const noexcept { return false; }
  bool canRunOnDLA(const ILayer *) const noexcept { return false; }
  virtual bool setDLACore(int32_t core) noexcept = 0;
  int32_t getDLACore() const noexcept { return -1; }

  virtual bool setEngineCapability(EngineCapability capability) noexcept = 0;
  EngineCapability getEngineCapability() const noexcept {
    return EngineCapability::kSTANDARD;
  }

  virtual bool setRuntimePlatform(RuntimePlatform platform) noexcept = 0;
  RuntimePlatform getRuntimePlatform() const noexcept {
    return RuntimePlatform::kSAME_AS_BUILD;
  }

  /// Every kernel is generated, so any source is refused. The build goes on,
  /// since a source is only a permission.
  virtual bool setTacticSources(TacticSources sources) noexcept = 0;
  TacticSources getTacticSources() const noexcept { return 0; }
};

} // namespace trt

#endif // TRT_BUILDERCONFIG_H
