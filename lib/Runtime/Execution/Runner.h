//===- Runner.h - Binding tensors and running -------------------*- C++ -*-===//
//
// The first segment of a program depends on the inputs' shapes alone, so it is
// evaluated once for each set of them. For most networks it is all there is.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_RUNNER_H
#define TRT_LIB_RUNTIME_EXECUTION_RUNNER_H

#include "Calls.h"
#include "Generators.h"
#include "Overlaps.h"
#include "Workspace.h"

namespace trt::runtime {

/// The work behind an execution context. Its methods throw.
class Runner {
public:
  struct Binding {
    /// An output keeps the shape that the plan declares.
    Shape shape;
    void *address = nullptr;
    IOutputAllocator *allocator = nullptr;
    /// Of a debug tensor.
    bool isReported = true;
  };

  /// What follows from the input shapes.
  struct Prepared {
    InputShapes inputs;
    /// Stands at the end of `segment`.
    Interpreter interpreter;
    Segment segment;
    /// Of all tensors.
    std::vector<Shape> shapes;
    Overlaps overlaps;
    /// These two wait for the first run, as they depend on the memory at hand.
    std::optional<Placement> placement;
    std::unique_ptr<Executable> executable;
  };

  Runner(SharedProgram loaded, ExecutionContextAllocationStrategy strategy);

  int32_t getProfile() const { return profile; }
  void setProfile(int32_t index);
  void setShape(size_t index, const Dims &dims);
  const CacheLayout &getCacheLayout() const { return cacheLayout; }
  void setCacheLayout(const CacheLayout &layout);
  /// The inputs that lack a shape, or as shape inputs an address.
  std::vector<const char *> findUnspecifiedInputs() const;
  Prepared &getPrepared();
  /// Throws during a run, whose callbacks must not change what it works with.
  void checkIdle() const;

  /// The next segment of `interpreter`, as this would run it.
  Segment evaluate(Interpreter &interpreter,
                   std::span<const int64_t> values = {}) const;
  size_t getArenaCapacity() const { return workspace.getArenaCapacity(); }

  /// The working memory for the present profile, and for the present shapes.
  size_t getProfileMemorySize() const;
  size_t getShapesMemorySize();
  void setMemory(void *address, size_t size);

  void setAuxStreams(std::span<const Stream> streams);
  void enqueue(Stream stream);

  /// Throws the Fault of a run that has finished, if there was one.
  void checkFaults(std::string_view prefix = "") const;
  /// Waits for all runs, and throws the Fault that nothing has reported. No run
  /// may follow.
  void close();
  void ignoreFaults();
  void setSeed(uint64_t seed, Stream stream);
  /// Takes on the error word and the generators of `other`.
  void shareState(const Runner &other);

  const SharedProgram loaded;
  Caller caller{*loaded};
  /// For each tensor.
  std::vector<Binding> bindings;
  /// If set, a run waits for each launch, and leaves its time here.
  std::optional<std::vector<LayerProfile>> times;
  bool synchronizesLaunches = false;
  IDebugListener *listener = nullptr;
  Event inputsConsumed = nullptr;
  ProfilingVerbosity nvtx;

private:
  /// The state of one call to `enqueue`.
  struct Run {
    struct StagedOutput {
      Address target, source;
      size_t bytes;
    };
    struct BoundOutput {
      Address begin, end;
      Region region;
    };
    Stream stream;
    bool isCapturing;
    std::vector<StagedOutput> stagedOutputs;
    std::vector<BoundOutput> boundOutputs;
  };

  /// The work after a read-back, as it last ran.
  struct Continuation {
    Segment segment;
    Placement placement;
    std::unique_ptr<Executable> executable;
  };

  bool hasPlugins() const { return !loaded->plugins.empty(); }
  Prepared &prepare();
  void setPreparedAside();
  Shape readValues(size_t input) const;
  bool canReuse(const Placement &placement, const Segment &earlier,
                const Segment &segment) const;
  Placement placeFirst(const Segment &segment) const;
  void stageInput(Region input, size_t bytes, const Run &run);
  void bindTensor(Region region, size_t bytes, Run &run);
  void bindOutput(const Segment::Output &output, bool dependsOnData, Run &run);
  void checkOutputsApart(Run &run) const;
  void checkCachesInPlace(const Segment &segment) const;
  std::span<const Stream> getAuxStreams(const StreamAssignment &streams,
                                        const Run &run);
  void runSegment(const Segment &segment, const Placement &placement,
                  Overlaps &overlaps, Executable &executable, const Run &run);
  void runStepwise(const Segment &segment, Executable &executable,
                   const Run &run);
  float time(const Segment &segment, size_t command, Executable &executable,
             Stream stream);
  void runAfterReadBack(Run &run);
  void resume(Segment segment, std::unique_ptr<Continuation> &last,
              const Run &run);
  void checkEarlierRuns(const Run &run);
  /// Returns whether there were any, for which it has waited.
  bool reportDebugTensors(Stream stream);

  Device &device;
  ExecutionContextAllocationStrategy strategy;
  std::shared_ptr<const Residency> residency;
  bool streamsWeights;
  Workspace workspace;
  Generators generators;
  std::vector<size_t> shapeInputs;
  std::vector<Address> bases;
  int32_t profile = 0;
  CacheLayout cacheLayout;
  std::atomic<bool> isRunning = false;
  /// The caller's, and then those of `ownStreams`.
  std::vector<Stream> auxStreams;
  std::vector<std::shared_ptr<CUstream_st>> ownStreams;
  std::unique_ptr<Prepared> prepared;
  /// For earlier shapes, with their graphs. The latest comes last.
  std::vector<std::unique_ptr<Prepared>> recent;
  /// For a run's first read-backs. The later ones share the last.
  std::array<std::unique_ptr<Continuation>, 8> continuations;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_RUNNER_H
