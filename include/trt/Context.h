//===- Context.h - Running an engine ----------------------------*- C++ -*-===//
//
// Part of Runtime.h.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_CONTEXT_H
#define TRT_CONTEXT_H

#include "trt/Types.h"

struct CUevent_st;

namespace trt {

class ICudaEngine;

/// The same type as cudaEvent_t and CUevent. The host target ignores it.
using Event = CUevent_st *;

/// The cost of one launch or copy.
struct LayerProfile {
  const char *name;
  const char *schedule;
  float milliseconds;
  int64_t flops;
  /// The fewest bytes that it has to move.
  int64_t bytes;
  /// The type that it multiplies in, else the widest that it stores, such as
  /// "FP16" or "TF32". Empty for a copy.
  const char *precision = "";
  /// The time that the GPU's peak arithmetic and memory would take, over
  /// `milliseconds`. Operands in L2 can take it above 1. It is 0 on the host.
  float rooflineShare = 0;
};

/// Receives the time of each launch, in order.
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
  /// tensor's address so far. `size` is never 0: an empty tensor asks for 1
  /// byte, which it does not use, so it also accepts null.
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

/// Receives the tensors that the network marked for debugging, once a run has
/// finished. They are dense and row-major, and valid during the call.
class TRT_API IDebugListener {
public:
  virtual ~IDebugListener() = default;

  /// Returning false fails the run.
  virtual bool processDebugTensor(const void *address, TensorLocation location,
                                  DataType type, const Dims &shape,
                                  const char *name, Stream stream) = 0;
};

/// The shapes, addresses and working memory of one run at a time. Use one
/// context for each thread and each stream.
class TRT_API IExecutionContext {
public:
  virtual ~IExecutionContext() = default;

  /// Valid for as long as that engine lives.
  virtual const ICudaEngine &getEngine() const noexcept = 0;
  virtual void setName(const char *name) noexcept = 0;
  virtual const char *getName() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder *recorder) noexcept = 0;
  virtual IErrorRecorder *getErrorRecorder() const noexcept = 0;

  //===--- Shapes ---------------------------------------------------------===//

  /// Selects the profile that input shapes must lie in, and forgets the shapes
  /// of dynamic inputs if that is a change. Contexts may share a profile.
  virtual bool setOptimizationProfileAsync(int32_t profileIndex,
                                           Stream stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  virtual bool setInputShape(const char *tensorName,
                             const Dims &dims) noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  /// Whether every shape input has an address.
  virtual bool allInputShapesSpecified() const noexcept = 0;

  /// Returns how many inputs lack a shape, or as shape inputs an address, and
  /// names up to `nbMaxNames` of them. Returns -1 if the network refuses the
  /// shapes.
  virtual int32_t inferShapes(int32_t nbMaxNames,
                              const char **tensorNames) noexcept = 0;

  /// The shape that follows from the input shapes. A size that depends on data
  /// is -1 before a run, and that of the latest run afterwards.
  virtual Dims getTensorShape(const char *tensorName) const noexcept = 0;

  /// In elements, each of which has the format's number of components.
  virtual Dims getTensorStrides(const char *tensorName) const noexcept = 0;

  /// A bound on an output's bytes, or -1 if it has none.
  virtual int64_t getMaxOutputSize(const char *tensorName) const noexcept = 0;

  //===--- Memory ---------------------------------------------------------===//

  /// Binds memory in the tensor's format and location. On a GPU, an address
  /// that is not a multiple of 16 costs a copy. An empty tensor needs none.
  /// An output may overlap inputs, at the cost of a copy of each one that is
  /// still needed when the output is written. It may not overlap other outputs.
  virtual bool setTensorAddress(const char *tensorName,
                                void *data) noexcept = 0;
  virtual bool setInputTensorAddress(const char *tensorName,
                                     const void *data) noexcept = 0;
  virtual bool setOutputTensorAddress(const char *tensorName,
                                      void *data) noexcept = 0;
  virtual const void *
  getTensorAddress(const char *tensorName) const noexcept = 0;
  virtual void *
  getOutputTensorAddress(const char *tensorName) const noexcept = 0;

  /// An output whose shape depends on data needs an allocator, or else an
  /// address with room for `getMaxOutputSize` bytes.
  virtual bool setOutputAllocator(const char *tensorName,
                                  IOutputAllocator *allocator) noexcept = 0;
  virtual IOutputAllocator *
  getOutputAllocator(const char *tensorName) const noexcept = 0;

  /// Says that the input and the output of each cache have one address, where
  /// there is room for `capacity` rows. A run then writes only the new ones. An
  /// output that outgrows it is dense, and needs an allocator.
  virtual bool setCachesInPlace(int64_t capacity) noexcept = 0;
  /// Says that they lie apart, each with its capacity, and a run copies the
  /// rows. 0 stands for a dense tensor, as in a new context.
  virtual bool setCacheCapacities(int64_t past, int64_t present) noexcept = 0;

  /// Lends the context its working memory, aligned to 256 bytes. Contexts that
  /// do not run at once may share it. A run that needs more fails.
  virtual void setDeviceMemoryV2(void *memory, int64_t size) noexcept = 0;
  /// Trusts that `memory` has the size that `updateDeviceMemorySizeForShapes`
  /// last gave, or else the engine's size for the present profile.
  virtual void setDeviceMemory(void *memory) noexcept = 0;
  /// The working memory that the present shapes need.
  virtual size_t updateDeviceMemorySizeForShapes() noexcept = 0;

  /// Refuses any size but 0: activations are never pinned in L2.
  virtual void setPersistentCacheLimit(size_t size) noexcept = 0;
  size_t getPersistentCacheLimit() const noexcept { return 0; }

  //===--- Running --------------------------------------------------------===//

  /// Starts a run on `stream`, which may be under capture. On the host target
  /// the run is over when this returns. It fails, and starts nothing, if an
  /// earlier run has met a fault that nothing has reported yet.
  virtual bool enqueueV3(Stream stream) noexcept = 0;

  /// Binds one address for each I/O tensor, runs, and waits.
  virtual bool executeV2(void *const *bindings) noexcept = 0;

  /// Returns false if a kernel has met a fault, such as an index out of range,
  /// that nothing has reported yet. It does not wait, so call it once the runs
  /// or graph replays in question have finished. The logger and the error
  /// recorder receive each fault, and the context stays usable.
  virtual bool checkFaults() noexcept = 0;

  /// Restarts the sequence of random values, after the earlier work on
  /// `stream`, for which it waits. A new context takes a seed of its own. A
  /// node that has a seed restarts too, but keeps that seed.
  virtual bool setRandomSeed(uint64_t seed, Stream stream) noexcept = 0;

  /// The streams on which branches are launched into a caller's capture. The
  /// context makes its own for those that it is not given.
  virtual void setAuxStreams(Stream *auxStreams,
                             int32_t nbStreams) noexcept = 0;

  /// Gives collectives their peers: an `ncclComm_t` on a GPU, and on the host
  /// an `MPI_Comm` cast to a pointer. It must have as many ranks as the plan,
  /// and outlive its use.
  virtual bool setCommunicator(void *communicator) noexcept = 0;

  /// Each run records `event` once it is done with the inputs.
  virtual bool setInputConsumedEvent(Event event) noexcept = 0;
  virtual Event getInputConsumedEvent() const noexcept = 0;

  //===--- Watching a run -------------------------------------------------===//

  /// While a profiler is set, runs are synchronous and much slower.
  virtual void setProfiler(IProfiler *profiler) noexcept = 0;
  virtual IProfiler *getProfiler() const noexcept = 0;

  /// True by default. If false, times wait for `reportToProfiler`.
  virtual void setEnqueueEmitsProfile(bool emits) noexcept = 0;
  virtual bool getEnqueueEmitsProfile() const noexcept = 0;
  virtual bool reportToProfiler() const noexcept = 0;

  /// kNONE turns NVTX ranges off. It cannot exceed the engine's verbosity.
  virtual bool setNvtxVerbosity(ProfilingVerbosity verbosity) noexcept = 0;
  virtual ProfilingVerbosity getNvtxVerbosity() const noexcept = 0;

  /// Waits after each launch, so that a fault is reported with its layer.
  virtual void setDebugSync(bool sync) noexcept = 0;
  virtual bool getDebugSync() const noexcept = 0;

  /// Every debug tensor is reported, unless its state is set to false.
  virtual bool setDebugListener(IDebugListener *listener) noexcept = 0;
  virtual IDebugListener *getDebugListener() noexcept = 0;
  virtual bool setTensorDebugState(const char *name, bool flag) noexcept = 0;
  virtual bool getDebugState(const char *name) const noexcept = 0;
  virtual bool setAllTensorsDebugState(bool flag) noexcept = 0;
  /// The unfused tensors are debug tensors like the others.
  bool setUnfusedTensorsDebugState(bool flag) noexcept {
    return setAllTensorsDebugState(flag);
  }
};

} // namespace trt

#endif // TRT_CONTEXT_H
