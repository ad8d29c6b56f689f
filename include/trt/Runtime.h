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

#include "trt/Types.h"

namespace trt {

/// The cost of one launch or copy.
struct LayerProfile {
  const char *name;
  const char *schedule;
  float milliseconds;
  int64_t flops;
  /// The fewest bytes that it has to move.
  int64_t bytes;
};

/// Receives the time of each launch, in order, before `enqueueV3` returns.
class TRT_API IProfiler {
public:
  virtual ~IProfiler() = default;
  virtual void reportLayerTime(const char *name, float ms) noexcept {}
  virtual void reportLayer(const LayerProfile &layer) noexcept {
    reportLayerTime(layer.name, layer.milliseconds);
  }
};

/// Supplies an output's memory once its size is known. From then on, the
/// context's `getTensorShape` gives its shape.
class TRT_API IOutputAllocator {
public:
  virtual ~IOutputAllocator() = default;

  /// Returns `size` bytes, or null to fail the run. `currentMemory` is the
  /// tensor's address so far. Null is a valid answer for a size of 0.
  virtual void *reallocateOutput(const char *tensorName, void *currentMemory,
                                 uint64_t size, uint64_t alignment) noexcept {
    return nullptr;
  }
  virtual void *reallocateOutputAsync(const char *tensorName,
                                      void *currentMemory, uint64_t size,
                                      uint64_t alignment,
                                      Stream stream) noexcept {
    return reallocateOutput(tensorName, currentMemory, size, alignment);
  }
  virtual void notifyShape(const char *tensorName,
                           const Dims &dims) noexcept = 0;
};

/// The shapes, addresses and working memory of one run at a time. Use one
/// context for each thread and each stream.
class TRT_API IExecutionContext {
public:
  virtual ~IExecutionContext() = default;

  /// Selects the profile that input shapes must lie in, and forgets the shapes
  /// of dynamic inputs if that is a change.
  virtual bool setOptimizationProfileAsync(int32_t profileIndex,
                                           Stream stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  virtual bool setInputShape(const char *tensorName,
                             const Dims &dims) noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;

  /// The shape that follows from the input shapes. A size that depends on data
  /// is -1 before a run, and that of the latest run afterwards.
  virtual Dims getTensorShape(const char *tensorName) const noexcept = 0;

  /// Binds dense row-major memory on the engine's target. On a GPU, an address
  /// that is not a multiple of 16 costs a copy. An empty tensor needs none.
  virtual bool setTensorAddress(const char *tensorName,
                                void *data) noexcept = 0;
  bool setInputTensorAddress(const char *tensorName,
                             const void *data) noexcept {
    return setTensorAddress(tensorName, const_cast<void *>(data));
  }
  virtual const void *
  getTensorAddress(const char *tensorName) const noexcept = 0;

  /// An output whose shape depends on data needs an allocator.
  virtual bool setOutputAllocator(const char *tensorName,
                                  IOutputAllocator *allocator) noexcept = 0;

  /// While a profiler is set, runs are synchronous and much slower.
  virtual void setProfiler(IProfiler *profiler) noexcept = 0;

  /// Starts a run on `stream`, which may be under capture. On the host target
  /// the run is over when this returns.
  virtual bool enqueueV3(Stream stream) noexcept = 0;

  /// Binds one address for each I/O tensor, runs, and waits.
  virtual bool executeV2(void *const *bindings) noexcept = 0;
};

/// One program of a plan, loaded on its device. Threads may share it.
class TRT_API ICudaEngine {
public:
  virtual ~ICudaEngine() = default;

  virtual const char *getName() const noexcept = 0;

  /// Where it runs, such as "sm_90" or "host".
  virtual const char *getTarget() const noexcept = 0;

  /// Inputs come before outputs.
  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char *getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode
  getTensorIOMode(const char *tensorName) const noexcept = 0;
  virtual DataType getTensorDataType(const char *tensorName) const noexcept = 0;
  virtual Dims getTensorShape(const char *tensorName) const noexcept = 0;

  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;

  /// A maximum of -1 means that the size has no bound.
  virtual Dims getProfileShape(const char *tensorName, int32_t profileIndex,
                               OptProfileSelector select) const noexcept = 0;

  virtual int32_t getNbLayers() const noexcept = 0;

  virtual IExecutionContext *createExecutionContext() const noexcept = 0;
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
};

class TRT_API IRuntime {
public:
  virtual ~IRuntime() = default;

  /// Verifies a plan and loads its program for `target`. Without a target, it
  /// takes the program that the GPU runs, else the host's with a warning. The
  /// GPU is that of the current CUDA context, else the first. The engine keeps
  /// no reference to `blob`.
  virtual ICudaEngine *
  deserializeCudaEngine(const void *blob, size_t size,
                        const char *target = nullptr) noexcept = 0;

  /// Verifies a plan without loading it on a device.
  virtual IPlanInspector *createPlanInspector(const void *blob,
                                              size_t size) noexcept = 0;
};

TRT_API IRuntime *createInferRuntime(ILogger &logger) noexcept;

} // namespace trt

#endif // TRT_RUNTIME_H
