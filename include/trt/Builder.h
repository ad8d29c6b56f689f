//===- Builder.h - Compiling networks to plans ------------------*- C++ -*-===//
//
// The interface of trt::compiler, with TensorRT's names. Errors and ownership
// are as in Runtime.h, except where a comment names another owner.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_BUILDER_H
#define TRT_BUILDER_H

#include "trt/BuilderConfig.h"
#include "trt/Network.h"
#include "trt/Parser.h"
#include "trt/Plugin.h"
#include "trt/Runtime.h"

namespace trt {

/// Takes the bytes of a plan.
class TRT_API IStreamWriter {
public:
  virtual ~IStreamWriter() = default;
  /// Returns how many bytes it has written, which must be some.
  virtual int64_t write(const void *data, int64_t nbBytes) = 0;
};

class TRT_API IBuilder {
public:
  virtual ~IBuilder() = default;

  virtual INetworkDefinition *
  createNetworkV2(NetworkDefinitionCreationFlags flags = 0) noexcept = 0;
  virtual IBuilderConfig *createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile *createOptimizationProfile() noexcept = 0;

  /// Compiles `network` to the bytes of a plan file. This needs no GPU.
  virtual IHostMemory *
  buildSerializedNetwork(INetworkDefinition &network,
                         IBuilderConfig &config) noexcept = 0;

  virtual bool
  buildSerializedNetworkToStream(INetworkDefinition &network,
                                 IBuilderConfig &config,
                                 IStreamWriter &writer) noexcept = 0;

  /// Builds a plan and loads it; on the host only if `config` names that.
  virtual ICudaEngine *
  buildEngineWithConfig(INetworkDefinition &network,
                        IBuilderConfig &config) noexcept = 0;

  /// Whether the network is valid and suits the settings and the profiles. It
  /// compiles nothing, and logs what stands in the way.
  virtual bool isNetworkSupported(const INetworkDefinition &network,
                                  const IBuilderConfig &config) noexcept = 0;

  /// How many threads a build keeps busy. The default is one for each core.
  virtual bool setMaxThreads(int32_t count) noexcept = 0;
  virtual int32_t getMaxThreads() const noexcept = 0;

  /// While one is set, errors go to `recorder` in place of the logger, also
  /// those of the configs, profiles and caches that stem from this builder.
  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;
  virtual ILogger *getLogger() const noexcept = 0;

  /// Tuning, calibration and `buildEngineWithConfig` take their GPU memory from
  /// `allocator`, which must outlive them. With null, they ask the driver.
  virtual void setGpuAllocator(IGpuAllocator *allocator) noexcept = 0;

  /// Returns the number of threads, the allocator and the error recorder to
  /// their defaults.
  virtual void reset() noexcept = 0;

  /// The registry of the process: a builder has none of its own.
  IPluginRegistry &getPluginRegistry() noexcept {
    return *trt::getPluginRegistry();
  }

  /// Every GPU that a plan runs on has tensor cores for these types.
  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return true; }

  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }
};

TRT_API IBuilder *createInferBuilder(ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_BUILDER_H
