//===- ExecutionContext.cpp - Binding tensors and running -----------------===//
//
// The first segment of a program depends on the input shapes alone, so it is
// evaluated once for each change of them. For most networks it is all there is.
//
//===----------------------------------------------------------------------===//

#include "Engine.h"
#include "Workspace.h"

using namespace trt;
using namespace trt::runtime;

static bool isStatic(const Shape &shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

/// Returns an arena size that serves every shape within bounded profiles,
/// unless one leads through a branch that none of the profiles' own shapes do.
static size_t getArenaBound(const LoadedProgram &loaded) {
  using enum OptProfileSelector;
  size_t size = 0;
  std::optional<std::vector<Shape>> previous;
  for (size_t profile = 0; profile < loaded.plan.profiles()->size();
       ++profile) {
    for (OptProfileSelector select : {kMIN, kOPT, kMAX}) {
      std::vector<Shape> shapes;
      for (size_t input = 0; input < loaded.inputCount; ++input)
        shapes.push_back(loaded.getProfileShape(input, profile, select));
      if (shapes == previous || !std::ranges::all_of(shapes, isStatic))
        continue;
      previous = shapes;
      try {
        Segment segment = Interpreter(loaded, std::move(shapes)).advance();
        size = std::max(size, layOutArena(segment, Sizing::Bounded).size);
      } catch (const std::runtime_error &) {
        // The network need not accept every shape in range. Those that it
        // refuses are reported when someone runs them.
      }
    }
  }
  return size;
}

namespace {

class ExecutionContext final : public IExecutionContext {
public:
  explicit ExecutionContext(std::shared_ptr<const LoadedProgram> program)
      : loaded(std::move(program)), device(*loaded->device),
        workspace(loaded->device, getArenaBound(*loaded)),
        bases(loaded->tensors.size()) {
    for (const IOTensor &tensor : loaded->tensors)
      bindings.push_back({tensor.shape});
    bases.insert(bases.end(), loaded->weights.begin(), loaded->weights.end());
  }

  bool setOptimizationProfileAsync(int32_t index, Stream) noexcept override {
    return succeeds([&] { setProfile(index); });
  }
  int32_t getOptimizationProfile() const noexcept override { return profile; }

  bool setInputShape(const char *name, const Dims &dims) noexcept override {
    return succeeds([&] { setShape(loaded->findTensor(name), toShape(dims)); });
  }
  bool allInputDimensionsSpecified() const noexcept override {
    return std::all_of(
        bindings.begin(), bindings.begin() + loaded->inputCount,
        [](const Binding &input) { return isStatic(input.shape); });
  }
  Dims getTensorShape(const char *name) const noexcept override {
    auto get = [&] {
      size_t index = loaded->findTensor(name);
      if (index < loaded->inputCount || !allInputDimensionsSpecified())
        return toDims(bindings[index].shape);
      return toDims(getPrepared().shapes[index]);
    };
    return guard(loaded->logger, get, kInvalidDims);
  }

  bool setTensorAddress(const char *name, void *data) noexcept override {
    return succeeds([&] { bindings[loaded->findTensor(name)].address = data; });
  }
  const void *getTensorAddress(const char *name) const noexcept override {
    return guard(loaded->logger,
                 [&] { return bindings[loaded->findTensor(name)].address; });
  }
  bool setOutputAllocator(const char *name,
                          IOutputAllocator *allocator) noexcept override {
    return succeeds([&] {
      size_t index = loaded->findTensor(name);
      if (index < loaded->inputCount)
        fail("'", name, "' is an input, which cannot have an allocator");
      bindings[index].allocator = allocator;
    });
  }
  void setProfiler(IProfiler *newProfiler) noexcept override {
    profiler = newProfiler;
  }

  bool enqueueV3(Stream stream) noexcept override {
    return succeeds([&] { enqueue(stream); });
  }
  bool executeV2(void *const *addresses) noexcept override {
    return succeeds([&] {
      if (!addresses)
        fail("expected an address for each input and output, got null");
      for (size_t i = 0; i < bindings.size(); ++i)
        bindings[i].address = addresses[i];
      enqueue(nullptr);
      device.synchronize(nullptr);
    });
  }

private:
  struct Binding {
    /// An output keeps the shape that the plan declares.
    Shape shape;
    void *address = nullptr;
    IOutputAllocator *allocator = nullptr;
  };

  /// What follows from the input shapes.
  struct Prepared {
    /// Stands at the end of `segment`.
    Interpreter interpreter;
    Segment segment;
    /// Of all I/O tensors.
    std::vector<Shape> shapes;
    ArenaLayout layout;
    std::unique_ptr<Executable> executable;
  };

  /// The state of one call to `enqueue`.
  struct Run {
    struct StagedOutput {
      Address target, source;
      size_t bytes;
    };
    Stream stream;
    bool isCapturing;
    std::vector<StagedOutput> stagedOutputs;
  };

  template <typename Body>
  bool succeeds(Body body) const noexcept {
    return guard(loaded->logger, [&] {
      body();
      return true;
    });
  }

  void setProfile(int32_t index);
  void setShape(size_t index, Shape shape);
  Prepared &getPrepared() const;
  void enqueue(Stream stream);
  void bindTensor(Region region, size_t bytes, Run &run);
  void bindOutput(const Segment::Output &output, bool dependsOnData, Run &run);
  void runSegment(const Segment &segment, const ArenaLayout &layout,
                  Executable &executable, const Run &run);
  void runAfterReadBack(Run &run);
  void report(const Command &command, float milliseconds) const;

  std::shared_ptr<const LoadedProgram> loaded;
  Device &device;
  Workspace workspace;
  std::vector<Binding> bindings;
  std::vector<Address> bases;
  int32_t profile = 0;
  IProfiler *profiler = nullptr;
  mutable std::unique_ptr<Prepared> prepared;
};

} // namespace

void ExecutionContext::setProfile(int32_t index) {
  size_t count = loaded->plan.profiles()->size();
  if (size_t(index) >= count)
    fail("there is no profile ", index, "; the engine has ", count);
  if (std::exchange(profile, index) == index)
    return;
  for (size_t i = 0; i < loaded->inputCount; ++i)
    bindings[i].shape = loaded->tensors[i].shape;
  prepared.reset();
}

void ExecutionContext::setShape(size_t index, Shape shape) {
  const IOTensor &tensor = loaded->tensors[index];
  if (index >= loaded->inputCount)
    fail("'", tensor.name, "' is an output, whose shape cannot be set");
  if (shape == bindings[index].shape && isStatic(shape))
    return;

  // A caller who overlooks a refusal must not run with the shape before it.
  bindings[index].shape = tensor.shape;
  prepared.reset();

  auto matches = [](int64_t size, int64_t declared) {
    return size >= 0 && (declared < 0 || size == declared);
  };
  if (!std::ranges::equal(shape, tensor.shape, matches))
    fail("input '", tensor.name, "' expects the shape ", toString(tensor.shape),
         ", got ", toString(shape));

  Shape min = loaded->getProfileShape(index, profile, OptProfileSelector::kMIN);
  Shape max = loaded->getProfileShape(index, profile, OptProfileSelector::kMAX);
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] < min[i] || (max[i] >= 0 && shape[i] > max[i]))
      fail("input '", tensor.name, "' has the shape ", toString(shape),
           ", which is outside the profile's range of ", toString(min), " to ",
           toString(max));
  bindings[index].shape = std::move(shape);
}

ExecutionContext::Prepared &ExecutionContext::getPrepared() const {
  if (prepared)
    return *prepared;

  std::vector<Shape> shapes;
  for (size_t i = 0; i < bindings.size(); ++i) {
    if (i < loaded->inputCount && !isStatic(bindings[i].shape))
      fail("the shape of input '", loaded->tensors[i].name, "', ",
           toString(bindings[i].shape), ", has not been set");
    shapes.push_back(bindings[i].shape);
  }
  Interpreter interpreter(*loaded, shapes);
  Segment segment = interpreter.advance();
  for (const Segment::Output &output : segment.outputs)
    shapes[output.region] = output.shape;
  ArenaLayout layout = workspace.layOut(segment);
  prepared.reset(new Prepared{std::move(interpreter), std::move(segment),
                              std::move(shapes), std::move(layout)});
  return *prepared;
}

void ExecutionContext::enqueue(Stream stream) {
  Prepared &first = getPrepared();
  Run run = {stream, device.isCapturing(stream)};
  if (run.isCapturing && first.segment.readBack)
    fail("this network cannot be captured in a CUDA graph: it reads a size or "
         "a condition back from the GPU");
  workspace.beginRun(stream, run.isCapturing);

  for (Region i = 0; i < loaded->inputCount; ++i)
    bindTensor(i, getByteSize(loaded->tensors[i].type, first.shapes[i]), run);
  for (const Segment::Output &output : first.segment.outputs)
    bindOutput(output, /*dependsOnData=*/false, run);

  if (!first.executable)
    first.executable = loaded->module->prepare(first.segment.commands);
  runSegment(first.segment, first.layout, *first.executable, run);
  if (first.segment.readBack)
    runAfterReadBack(run);

  for (auto [target, source, bytes] : run.stagedOutputs)
    device.copy(target, source, bytes, stream);
}

void ExecutionContext::runAfterReadBack(Run &run) {
  Interpreter interpreter = prepared->interpreter;
  std::optional<Segment::ReadBack> readBack = prepared->segment.readBack;
  while (readBack) {
    std::vector<int64_t> values(readBack->count);
    device.download(values.data(), readBack->source.resolve(bases),
                    values.size() * sizeof(int64_t), run.stream);

    Segment segment = interpreter.advance(values);
    for (const Segment::Output &output : segment.outputs) {
      prepared->shapes[output.region] = output.shape;
      bindOutput(output, !isStatic(bindings[output.region].shape), run);
    }
    runSegment(segment, workspace.layOut(segment),
               *loaded->module->prepare(segment.commands), run);
    readBack = segment.readBack;
  }
}

void ExecutionContext::bindTensor(Region region, size_t bytes, Run &run) {
  auto address = reinterpret_cast<Address>(bindings[region].address);
  if (bytes == 0) {
    // Nothing is accessed, but a tensor map needs a real address.
    bases[region] = loaded->weightMemory.getAddress();
    return;
  }
  if (!address)
    fail("the address of '", loaded->tensors[region].name,
         "' has not been set");
  if (address % device.getAlignment() == 0) {
    bases[region] = address;
    return;
  }

  bases[region] = workspace.acquire(region, bytes);
  if (region < loaded->inputCount)
    device.copy(bases[region], address, bytes, run.stream);
  else
    run.stagedOutputs.push_back({address, bases[region], bytes});
}

void ExecutionContext::bindOutput(const Segment::Output &output,
                                  bool dependsOnData, Run &run) {
  const IOTensor &tensor = loaded->tensors[output.region];
  Binding &binding = bindings[output.region];
  size_t bytes = getByteSize(tensor.type, output.shape);
  if (binding.allocator) {
    binding.address = binding.allocator->reallocateOutputAsync(
        tensor.name, binding.address, bytes, plan::kAlignment, run.stream);
    if (bytes && !binding.address)
      fail("the allocator of '", tensor.name, "' did not supply ", bytes,
           " bytes");
    binding.allocator->notifyShape(tensor.name, toDims(output.shape));
  } else if (dependsOnData) {
    fail("the shape of '", tensor.name,
         "' depends on data, so it needs an output allocator");
  }
  bindTensor(output.region, bytes, run);
}

void ExecutionContext::runSegment(const Segment &segment,
                                  const ArenaLayout &layout,
                                  Executable &executable, const Run &run) {
  bases.resize(segment.regionCount);
  workspace.place(segment, layout, bases);
  if (profiler && !run.isCapturing) {
    std::vector<float> times = executable.profile(bases, run.stream);
    for (size_t i = 0; i < times.size(); ++i)
      report(segment.commands[i], times[i]);
  } else {
    executable.run(bases, run.stream);
  }
  for (Region region : segment.released)
    workspace.release(region);
}

void ExecutionContext::report(const Command &command,
                              float milliseconds) const {
  if (const auto *copy = std::get_if<Copy>(&command))
    return profiler->reportLayer(
        {"copy", "copy", milliseconds, 0, 2 * copy->bytes});
  const auto &launch = std::get<Launch>(command);
  const plan::Layer &layer = *loaded->program.layers()->Get(launch.layer);
  profiler->reportLayer({layer.name()->c_str(), layer.schedule()->c_str(),
                         milliseconds, launch.flops, launch.bytes});
}

IExecutionContext *
runtime::createContext(std::shared_ptr<const LoadedProgram> loaded) {
  return new ExecutionContext(std::move(loaded));
}
