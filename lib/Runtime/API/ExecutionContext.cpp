//===- ExecutionContext.cpp - The API around a runner ---------------------===//

#include "Objects.h"

using namespace trt;
using namespace trt::runtime;

/// The enumerators' own order is not that of their detail.
static int getDetail(ProfilingVerbosity verbosity) {
  return verbosity == ProfilingVerbosity::kNONE ? -1 : int(verbosity);
}

namespace {

class ExecutionContext final : public IExecutionContext {
public:
  ExecutionContext(const ICudaEngine &engine,
                   ExecutionContextAllocationStrategy strategy,
                   const Reporter &reporter)
      : runner(getProgram(engine), strategy), engine(engine),
        loaded(*runner.loaded), reporter(reporter) {}
  ~ExecutionContext() override {
    succeedsWithoutFault([&] { runner.close(); });
  }

  const ICudaEngine &getEngine() const noexcept override { return engine; }
  void setName(const char *newName) noexcept override {
    succeeds(reporter, [&] { contextName = newName ? newName : ""; });
  }
  const char *getName() const noexcept override { return contextName.c_str(); }
  void setErrorRecorder(IErrorRecorder *recorder) noexcept override {
    reporter.setRecorder(recorder);
  }
  IErrorRecorder *getErrorRecorder() const noexcept override {
    return reporter.getRecorder();
  }

  //===--- Shapes ---------------------------------------------------------===//

  bool setOptimizationProfileAsync(int32_t index, Stream) noexcept override {
    return succeeds(reporter, [&] {
      if (index != runner.getProfile())
        statedSize.reset();
      runner.setProfile(index);
    });
  }
  int32_t getOptimizationProfile() const noexcept override {
    return runner.getProfile();
  }
  bool setInputShape(const char *name, const Dims &dims) noexcept override {
    return succeeds(reporter,
                    [&] { runner.setShape(loaded.findTensor(name), dims); });
  }
  bool allInputDimensionsSpecified() const noexcept override {
    return std::ranges::all_of(
        std::span(runner.bindings).first(loaded.inputCount), isStatic,
        &Runner::Binding::shape);
  }
  bool allInputShapesSpecified() const noexcept override {
    for (size_t i = 0; i < loaded.inputCount; ++i)
      if (loaded.tensors[i].isShapeInput && !runner.bindings[i].address)
        return false;
    return true;
  }
  int32_t inferShapes(int32_t capacity, const char **names) noexcept override {
    auto infer = [&] {
      std::vector<const char *> missing = runner.findUnspecifiedInputs();
      if (missing.empty())
        runner.getPrepared();
      return fillList(missing, capacity, names);
    };
    return guard(reporter, infer, -1);
  }
  Dims getTensorShape(const char *name) const noexcept override {
    auto get = [&] { return toDims(getShape(loaded.findTensor(name))); };
    return guard(reporter, get, kInvalidDims);
  }
  Dims getTensorStrides(const char *name) const noexcept override {
    auto get = [&] {
      size_t index = loaded.findTensor(name);
      const IOTensor &tensor = loaded.tensors[index];
      return toDims(tensor.getStrides(
          runner.getCacheLayout().getStoredShape(tensor, getShape(index))));
    };
    return guard(reporter, get, kInvalidDims);
  }
  int64_t getMaxOutputSize(const char *name) const noexcept override {
    auto get = [&] {
      size_t index = loaded.findOutput(name);
      for (const Segment::Output &output : runner.getPrepared().segment.outputs)
        if (output.region == index)
          return output.bytes;
      return loaded.tensors[index].maxBytes;
    };
    return guard(reporter, get, -1);
  }

  //===--- Memory ---------------------------------------------------------===//

  bool setTensorAddress(const char *name, void *data) noexcept override {
    return succeeds(reporter, [&] { getBinding(name).address = data; });
  }
  bool setInputTensorAddress(const char *name,
                             const void *data) noexcept override {
    return succeeds(reporter, [&] {
      if (loaded.findTensor(name) >= loaded.inputCount)
        fail("expected an input, got the output '", name, "'");
      getBinding(name).address = const_cast<void *>(data);
    });
  }
  bool setOutputTensorAddress(const char *name, void *data) noexcept override {
    return succeeds(reporter, [&] { getOutput(name).address = data; });
  }
  const void *getTensorAddress(const char *name) const noexcept override {
    return guard(reporter, [&] { return getBinding(name).address; });
  }
  void *getOutputTensorAddress(const char *name) const noexcept override {
    return guard(reporter, [&] { return getOutput(name).address; });
  }
  bool setOutputAllocator(const char *name,
                          IOutputAllocator *allocator) noexcept override {
    return succeeds(reporter, [&] {
      runner.checkIdle();
      getOutput(name).allocator = allocator;
    });
  }
  IOutputAllocator *
  getOutputAllocator(const char *name) const noexcept override {
    return guard(reporter, [&] { return getOutput(name).allocator; });
  }

  bool setCachesInPlace(int64_t capacity) noexcept override {
    return succeeds(reporter,
                    [&] { runner.setCacheLayout({capacity, capacity, true}); });
  }
  bool setCacheCapacities(int64_t past, int64_t present) noexcept override {
    return succeeds(reporter, [&] { runner.setCacheLayout({past, present}); });
  }

  void setDeviceMemoryV2(void *memory, int64_t size) noexcept override {
    succeeds(reporter,
             [&] { runner.setMemory(memory, std::max<int64_t>(size, 0)); });
  }
  void setDeviceMemory(void *memory) noexcept override {
    succeeds(reporter, [&] {
      runner.setMemory(memory,
                       statedSize.value_or(runner.getProfileMemorySize()));
    });
  }
  size_t updateDeviceMemorySizeForShapes() noexcept override {
    return guard(reporter, [&] {
      return statedSize.emplace(runner.getShapesMemorySize());
    });
  }
  void setPersistentCacheLimit(size_t size) noexcept override {
    if (size)
      reporter.log(ILogger::Severity::kERROR,
                   "the persistent cache limit can only be 0: activations are "
                   "never pinned in L2");
  }

  //===--- Running --------------------------------------------------------===//

  bool enqueueV3(Stream stream) noexcept override {
    return succeedsWithoutFault([&] { enqueue(stream); });
  }
  bool executeV2(void *const *addresses) noexcept override {
    return succeedsWithoutFault([&] {
      if (!addresses)
        fail("expected an address for each input and output, got null");
      runner.checkIdle();
      for (size_t i = 0; i < loaded.ioCount; ++i)
        runner.bindings[i].address = addresses[i];
      enqueue(nullptr);
      loaded.device->synchronize(nullptr);
      runner.checkFaults();
    });
  }
  bool checkFaults() noexcept override {
    return succeedsWithoutFault([&] { runner.checkFaults(); });
  }
  bool setRandomSeed(uint64_t seed, Stream stream) noexcept override {
    return succeeds(reporter, [&] { runner.setSeed(seed, stream); });
  }
  void setAuxStreams(Stream *streams, int32_t count) noexcept override {
    succeeds(reporter, [&] {
      if (count < 0 || (count && !streams))
        fail("expected a list of auxiliary streams");
      std::span given(streams, count);
      for (Stream stream : given)
        if (!stream || std::ranges::count(given, stream) > 1)
          fail("auxiliary streams must differ from each other, and from the "
               "default stream");
      runner.setAuxStreams(given);
    });
  }
  bool setCommunicator(void *handle) noexcept override {
    return succeeds(reporter, [&] {
      runner.checkIdle();
      runner.caller.setCommunicator(handle);
    });
  }
  bool setInputConsumedEvent(Event event) noexcept override {
    runner.inputsConsumed = event;
    return true;
  }
  Event getInputConsumedEvent() const noexcept override {
    return runner.inputsConsumed;
  }

  //===--- Watching a run -------------------------------------------------===//

  void setProfiler(IProfiler *newProfiler) noexcept override {
    profiler = newProfiler;
    runner.times.reset();
    if (profiler)
      runner.times.emplace();
  }
  IProfiler *getProfiler() const noexcept override { return profiler; }
  void setEnqueueEmitsProfile(bool emits) noexcept override {
    emitsProfile = emits;
  }
  bool getEnqueueEmitsProfile() const noexcept override { return emitsProfile; }
  bool reportToProfiler() const noexcept override {
    return succeeds(reporter, [&] {
      if (!profiler || runner.times->empty())
        fail("there are no times to report: they need a profiler, and a run "
             "that is not captured");
      report();
    });
  }

  bool setNvtxVerbosity(ProfilingVerbosity verbosity) noexcept override {
    return succeeds(reporter, [&] {
      if (getDetail(verbosity) >
          getDetail(ProfilingVerbosity(loaded.plan.verbosity())))
        fail("the NVTX verbosity cannot exceed that of the engine");
      runner.nvtx = verbosity;
    });
  }
  ProfilingVerbosity getNvtxVerbosity() const noexcept override {
    return runner.nvtx;
  }
  void setDebugSync(bool sync) noexcept override {
    runner.synchronizesLaunches = sync;
  }
  bool getDebugSync() const noexcept override {
    return runner.synchronizesLaunches;
  }

  bool setDebugListener(IDebugListener *listener) noexcept override {
    runner.listener = listener;
    return true;
  }
  IDebugListener *getDebugListener() noexcept override {
    return runner.listener;
  }
  bool setTensorDebugState(const char *name, bool flag) noexcept override {
    return succeeds(reporter, [&] { getDebugTensor(name).isReported = flag; });
  }
  bool getDebugState(const char *name) const noexcept override {
    return guard(reporter, [&] { return getDebugTensor(name).isReported; });
  }
  bool setAllTensorsDebugState(bool flag) noexcept override {
    for (Runner::Binding &binding : runner.bindings)
      binding.isReported = flag;
    return true;
  }

  /// Queries of shapes evaluate the program, and keep the result.
  mutable Runner runner;

private:
  Runner::Binding &getBinding(const char *name) const {
    return runner.bindings[loaded.findTensor(name)];
  }
  Runner::Binding &getOutput(const char *name) const {
    return runner.bindings[loaded.findOutput(name)];
  }
  Runner::Binding &getDebugTensor(const char *name) const {
    std::optional<size_t> index = loaded.findDebugTensor(name);
    if (!index)
      fail("no debug tensor is named '", name ? name : "", "'");
    return runner.bindings[*index];
  }

  const Shape &getShape(size_t index) const {
    if (index < loaded.inputCount || !runner.findUnspecifiedInputs().empty())
      return runner.bindings[index].shape;
    return runner.getPrepared().shapes[index];
  }

  /// As `succeeds`. A recorder does not keep a fault from the logger, since the
  /// call that finds it may have no result to make anyone look there.
  template <typename Body>
  bool succeedsWithoutFault(Body body) noexcept {
    return guard(reporter, [&] {
      try {
        body();
        return true;
      } catch (const Fault &fault) {
        if (IErrorRecorder *recorder = reporter.getRecorder())
          recorder->reportError(ErrorCode::kFAILED_COMPUTATION, fault.what());
        reporter.getLogger().log(ILogger::Severity::kERROR, fault.what());
        return false;
      }
    });
  }

  void enqueue(Stream stream) {
    runner.enqueue(stream);
    if (profiler && emitsProfile)
      report();
  }

  void report() const {
    // The profiler may call back, and replace itself.
    for (const LayerProfile &layer : std::vector(*runner.times))
      if (profiler)
        profiler->reportLayer(layer);
  }

  const ICudaEngine &engine;
  const LoadedProgram &loaded;
  mutable Reporter reporter;
  std::string contextName;
  IProfiler *profiler = nullptr;
  bool emitsProfile = true;
  /// What `updateDeviceMemorySizeForShapes` last gave for this profile.
  std::optional<size_t> statedSize;
};

} // namespace

IExecutionContext *
runtime::createContext(const ICudaEngine &engine,
                       ExecutionContextAllocationStrategy strategy,
                       const Reporter &reporter) {
  return new ExecutionContext(engine, strategy, reporter);
}

Runner &runtime::getRunner(const IExecutionContext &context) {
  return static_cast<const ExecutionContext &>(context).runner;
}

bool runtime::drawsRandomValues(const ICudaEngine &engine) {
  return getProgram(engine)->getGeneratorCount() != 0;
}

void runtime::shareState(IExecutionContext &context, IExecutionContext &other) {
  getRunner(context).shareState(getRunner(other));
}

void runtime::ignoreFaults(IExecutionContext &context) {
  getRunner(context).ignoreFaults();
}
