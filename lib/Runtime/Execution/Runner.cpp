//===- Runner.cpp - Binding tensors and running ---------------------------===//

#include "Runner.h"

#include "Runtime/Devices/Nvtx.h"
#include "Runtime/Program/Streaming.h"

#include <cstring>

using namespace trt;
using namespace trt::runtime;
using Strategy = ExecutionContextAllocationStrategy;

Runner::Runner(SharedProgram program, Strategy strategy)
    : loaded(std::move(program)),
      nvtx(ProfilingVerbosity(loaded->plan.verbosity())),
      device(*loaded->device), strategy(strategy),
      residency(loaded->weights->getResidency()),
      streamsWeights(residency->stages.getTotal() != 0),
      workspace(loaded->device, residency->stages), generators(*loaded),
      bases(loaded->tensors.size()) {
  for (const IOTensor &tensor : loaded->tensors) {
    if (tensor.isShapeInput)
      shapeInputs.push_back(bindings.size());
    bindings.push_back({tensor.shape});
  }
  bases.insert(bases.end(), residency->addresses.begin(),
               residency->addresses.end());
  bases.resize(loaded->getFirstAllocation());
  generators.bind(bases);
  if (loaded->reportsFaults())
    workspace.errorWord = ErrorWord(device);

  if (strategy == Strategy::kSTATIC)
    workspace.reserve(loaded->getLargestArenaSize());
  else if (strategy == Strategy::kON_PROFILE_CHANGE)
    workspace.reserve(loaded->getNeeds()[0].arenaSize);
  else if (strategy == Strategy::kUSER_MANAGED)
    workspace.borrow(0, 0);
  else
    fail("unknown allocation strategy ", int32_t(strategy));
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

void Runner::setProfile(int32_t index) {
  checkIdle();
  loaded->checkProfile(index);
  if (std::exchange(profile, index) == index)
    return;
  for (size_t i = 0; i < loaded->inputCount; ++i)
    bindings[i].shape = loaded->tensors[i].shape;
  prepared.reset();
  recent.clear();
  if (strategy == Strategy::kON_PROFILE_CHANGE)
    workspace.reserve(loaded->getNeeds()[profile].arenaSize);
}

void Runner::setShape(size_t index, const Dims &dims) {
  checkIdle();
  const IOTensor &tensor = loaded->tensors[index];
  if (index >= loaded->inputCount)
    fail("'", tensor.name, "' is an output, whose shape cannot be set");
  const Shape &current = bindings[index].shape;
  if (isStatic(current) && dims.nbDims == std::ssize(current) &&
      std::equal(current.begin(), current.end(), dims.d))
    return;

  // A caller who overlooks a refusal must not run with the shape before it.
  bindings[index].shape = tensor.shape;
  setPreparedAside();
  Shape shape = toShape(dims);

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
           toString(max), "; build the plan with a wider range");
  bindings[index].shape = std::move(shape);
}

void Runner::setCacheLayout(const CacheLayout &layout) {
  checkIdle();
  if (layout == cacheLayout)
    return;
  int64_t most = loaded->program.max_cache_capacity();
  if (!most)
    fail("the engine has no cache: none of its outputs extends an input");
  for (int64_t capacity : {layout.pastCapacity, layout.presentCapacity})
    if (capacity < int64_t(layout.isInPlace) || capacity > most)
      fail("expected a capacity from ", int64_t(layout.isInPlace), " to ", most,
           ", the longest cache of the profiles, got ", capacity);
  cacheLayout = layout;
  setPreparedAside();
}

std::vector<const char *> Runner::findUnspecifiedInputs() const {
  std::vector<const char *> names;
  for (size_t i = 0; i < loaded->inputCount; ++i)
    if (!isStatic(bindings[i].shape) ||
        (loaded->tensors[i].isShapeInput && !bindings[i].address))
      names.push_back(loaded->tensors[i].name);
  return names;
}

Shape Runner::readValues(size_t input) const {
  const IOTensor &tensor = loaded->tensors[input];
  const auto *address = static_cast<const char *>(bindings[input].address);
  if (!address)
    fail("the address of the shape input '", tensor.name, "' has not been set");
  if (!device.isOnHost(address))
    fail("the shape input '", tensor.name, "' must lie in host memory");
  std::span min =
      loaded->getProfileValues(input, profile, OptProfileSelector::kMIN);
  std::span max =
      loaded->getProfileValues(input, profile, OptProfileSelector::kMAX);

  Shape values(min.size());
  for (size_t i = 0; i < values.size(); ++i) {
    auto read = [&](auto element) -> int64_t {
      std::memcpy(&element, address + i * sizeof(element), sizeof(element));
      return element;
    };
    values[i] =
        tensor.type == DataType::kINT32 ? read(int32_t()) : read(int64_t());
    if (values[i] < min[i] || values[i] > max[i])
      fail("element ", i, " of the shape input '", tensor.name, "' is ",
           values[i], ", which is outside the profile's range of ", min[i],
           " to ", max[i]);
  }
  return values;
}

/// A mask grows with the cache. If it seldom outgrows its block, most steps
/// keep the layout of the step before, and so the addresses in their launches.
static void leaveRoomToGrow(Segment &segment) {
  constexpr int64_t kMaxPadded = 4 << 20;
  for (Allocation &allocation : segment.allocations)
    if (allocation.bytes > 0 && allocation.bytes <= kMaxPadded) {
      int64_t most = allocation.maxBytes < 0 ? kMaxPadded : allocation.maxBytes;
      allocation.bytes = std::max(
          allocation.bytes,
          std::min<int64_t>(std::bit_ceil<uint64_t>(allocation.bytes), most));
    }
}

Segment Runner::evaluate(Interpreter &interpreter,
                         std::span<const int64_t> values) const {
  Segment segment = interpreter.advance(values);
  tightenBounds(segment, loaded->getNeeds()[profile]);
  // A caller may have sized its memory before it laid out the caches.
  if (cacheLayout.isInPlace && strategy != Strategy::kUSER_MANAGED)
    leaveRoomToGrow(segment);
  stageWeights(segment, *loaded, *residency);
  return segment;
}

Runner::Prepared &Runner::getPrepared() {
  return isRunning && prepared ? *prepared : prepare();
}

void Runner::setPreparedAside() {
  constexpr size_t kMaxRecent = 64;
  // A plugin is told of its shapes when they are prepared, and knows only the
  // last.
  if (prepared && prepared->executable && !hasPlugins()) {
    if (recent.size() == kMaxRecent)
      recent.erase(recent.begin());
    recent.push_back(std::move(prepared));
  }
  prepared.reset();
}

Runner::Prepared &Runner::prepare() {
  if (prepared && std::ranges::all_of(shapeInputs, [&](size_t input) {
        return readValues(input) == prepared->inputs.values[input];
      }))
    return *prepared;

  setPreparedAside();
  InputShapes inputs = {.caches = cacheLayout};
  std::vector<Shape> shapes;
  for (size_t i = 0; i < bindings.size(); ++i) {
    shapes.push_back(bindings[i].shape);
    if (i >= loaded->inputCount)
      continue;
    if (!isStatic(shapes[i]))
      fail("the shape of input '", loaded->tensors[i].name, "', ",
           toString(shapes[i]), ", has not been set");
    inputs.shapes.push_back(shapes[i]);
    inputs.values.push_back(loaded->tensors[i].isShapeInput ? readValues(i)
                                                            : Shape());
  }
  auto known = std::ranges::find_if(
      recent, [&](auto &each) { return each->inputs == inputs; });
  if (known != recent.end()) {
    prepared = std::move(*known);
    recent.erase(known);
    return *prepared;
  }

  Interpreter interpreter(*loaded, inputs);
  Segment segment = evaluate(interpreter);
  for (const Segment::Output &output : segment.outputs)
    shapes[output.region] = output.shape;
  Overlaps overlaps(segment, *loaded);
  prepared.reset(new Prepared{std::move(inputs), std::move(interpreter),
                              std::move(segment), std::move(shapes),
                              std::move(overlaps)});
  return *prepared;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

size_t Runner::getProfileMemorySize() const {
  return workspace.getScratchSize() + loaded->getNeeds()[profile].arenaSize;
}

size_t Runner::getShapesMemorySize() {
  // Where the profile has a bound, that is all that any shape is to take.
  size_t bound = loaded->getNeeds()[profile].arenaSize;
  return workspace.getScratchSize() +
         place(getPrepared().segment, *loaded, bound).layout.size;
}

void Runner::setMemory(void *address, size_t size) {
  checkIdle();
  strategy = Strategy::kUSER_MANAGED;
  workspace.borrow(reinterpret_cast<Address>(address), size);
}

/// Whether the `placement` of `earlier` serves `segment` too.
bool Runner::canReuse(const Placement &placement, const Segment &earlier,
                      const Segment &segment) const {
  return placement.streams.count == 1 &&
         placement.layout.size <= workspace.getArenaCapacity() &&
         haveSameBlocks(segment, earlier);
}

/// While a cache grows, most steps can keep the layout of the step before. They
/// take one stream, since each would have to find its branches again.
Placement Runner::placeFirst(const Segment &segment) const {
  if (const Prepared *last = recent.empty() ? nullptr : recent.back().get();
      last && canReuse(*last->placement, last->segment, segment))
    return *last->placement;
  return place(segment, *loaded, workspace.getArenaCapacity(),
               /*mayBranch=*/!cacheLayout.isInPlace);
}

/// Makes the run read a copy of an input.
void Runner::stageInput(Region input, size_t bytes, const Run &run) {
  Address copy = workspace.acquire(input, bytes);
  device.copy(copy, std::exchange(bases[input], copy), bytes, run.stream);
}

void Runner::bindTensor(Region region, size_t bytes, Run &run) {
  auto address = reinterpret_cast<Address>(bindings[region].address);
  // Nothing of an empty tensor is accessed, but a tensor map needs an address.
  if (bytes == 0 || region >= loaded->ioCount) {
    bases[region] =
        bytes ? workspace.acquire(region, bytes) : workspace.getPlaceholder();
    return;
  }
  if (!address)
    fail("the address of '", loaded->tensors[region].name,
         "' has not been set");
  bases[region] = address;
  if (region >= loaded->inputCount)
    run.boundOutputs.push_back({address, address + bytes, region});
  if (address % device.getAlignment() == 0)
    return;
  if (region < loaded->inputCount)
    return stageInput(region, bytes, run);
  bases[region] = workspace.acquire(region, bytes);
  run.stagedOutputs.push_back({address, bases[region], bytes});
}

void Runner::bindOutput(const Segment::Output &output, bool dependsOnData,
                        Run &run) {
  const IOTensor &tensor = loaded->tensors[output.region];
  Binding &binding = bindings[output.region];
  if (binding.allocator) {
    // Allocators written for TensorRT take null for a failure, which is what
    // they would get for 0 bytes.
    binding.address = binding.allocator->reallocateOutputAsync(
        tensor.name, binding.address, std::max<int64_t>(output.bytes, 1),
        plan::kAlignment, run.stream);
    if (output.bytes && !binding.address)
      fail("the allocator of '", tensor.name, "' did not supply ", output.bytes,
           " bytes");
    binding.allocator->notifyShape(tensor.name, toDims(output.shape));
  } else if (cacheLayout.isExceeded(tensor, output.shape)) {
    fail("the cache '", tensor.name, "' would have the shape ",
         toString(output.shape), ", which exceeds its capacity of ",
         cacheLayout.presentCapacity);
  } else if (dependsOnData && output.region < loaded->ioCount &&
             (!binding.address || output.bytes > tensor.maxBytes)) {
    fail("the shape of '", tensor.name,
         "' depends on data, so it needs an output allocator");
  }
  bindTensor(output.region, output.bytes, run);
}

/// Later launches read outputs, so sharing would spoil other results too.
void Runner::checkOutputsApart(Run &run) const {
  std::ranges::sort(run.boundOutputs, {}, &Run::BoundOutput::begin);
  auto first = std::ranges::adjacent_find(
      run.boundOutputs, [](auto &a, auto &b) { return a.end > b.begin; });
  if (first != run.boundOutputs.end())
    fail("the outputs '", loaded->tensors[first->region].name, "' and '",
         loaded->tensors[std::next(first)->region].name,
         "' are bound to memory that overlaps");
}

void Runner::checkCachesInPlace(const Segment &segment) const {
  for (Region output : segment.appended)
    if (size_t past = *loaded->tensors[output].past;
        bases[output] != bases[past])
      fail("to grow in place, '", loaded->tensors[past].name, "' and '",
           loaded->tensors[output].name,
           "' need one address, which is a multiple of ",
           device.getAlignment());
}

//===----------------------------------------------------------------------===//
// Faults and random values
//===----------------------------------------------------------------------===//

constexpr char kEarlierRun[] = "an earlier run gave wrong results: ";

void Runner::checkFaults(std::string_view prefix) const {
  if (!device.isLost())
    workspace.errorWord.check(loaded->program, prefix);
}

void Runner::checkEarlierRuns(const Run &run) {
  if (!workspace.errorWord.isSet())
    return;
  // A run that is still under way would set the word again.
  if (!run.isCapturing)
    device.synchronize(run.stream);
  checkFaults(kEarlierRun);
}

void Runner::close() {
  // Destroying its graph would call the driver.
  if (device.isLost()) {
    std::ignore = prepared.release();
    for (std::unique_ptr<Prepared> &each : recent)
      std::ignore = each.release();
    for (std::unique_ptr<Continuation> &each : continuations)
      std::ignore = each.release();
  }
  workspace.close();
  checkFaults(kEarlierRun);
}

void Runner::ignoreFaults() {
  workspace.errorWord = ErrorWord::makeIgnored(loaded->device);
}

void Runner::setSeed(uint64_t seed, Stream stream) {
  checkIdle();
  generators.restart(seed, stream);
}

void Runner::shareState(const Runner &other) {
  workspace.errorWord = other.workspace.errorWord;
  generators = other.generators;
  generators.bind(bases);
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

void Runner::setAuxStreams(std::span<const Stream> streams) {
  auxStreams.assign(streams.begin(), streams.end());
  ownStreams.clear();
}

/// Launching across streams costs the host more than branches save, so runs
/// that no graph records stay on one stream, unless they stream weights.
std::span<const Stream> Runner::getAuxStreams(const StreamAssignment &streams,
                                              const Run &run) {
  if (!run.isCapturing && !streamsWeights)
    return {};
  while (auxStreams.size() + 1 < streams.count)
    auxStreams.push_back(ownStreams.emplace_back(device.createStream()).get());
  return std::span(auxStreams).first(streams.count - 1);
}

constexpr char kBusy[] =
    "the context is in the middle of a run; each thread needs one of its own, "
    "and a callback cannot change or run it";

void Runner::checkIdle() const {
  if (isRunning)
    fail(kBusy);
}

void Runner::enqueue(Stream stream) {
  if (isRunning.exchange(true))
    fail(kBusy);
  auto finish = [](Runner *runner) { runner->isRunning = false; };
  std::unique_ptr<Runner, decltype(finish)> finisher(this);
  NvtxRange range("ExecutionContext::enqueue", nvtx);
  if (loaded->weights->isStripped())
    fail("the engine was stripped of its weights, and must be refitted first");
  Prepared &first = prepare();
  Run run = {stream, device.isCapturing(stream)};
  if (run.isCapturing && first.segment.readBack)
    fail("this network cannot be captured in a CUDA graph: it reads a size or "
         "a condition back from the GPU");
  checkEarlierRuns(run);
  workspace.beginRun(stream, run.isCapturing);
  if (times)
    times->clear();

  for (auto [region, bytes] : first.segment.inputBytes)
    bindTensor(region, bytes, run);
  for (const Segment::Output &output : first.segment.outputs)
    bindOutput(output, /*dependsOnData=*/false, run);
  checkOutputsApart(run);
  checkCachesInPlace(first.segment);

  if (!first.executable ||
      first.placement->layout.size > workspace.getArenaCapacity()) {
    first.executable.reset();
    first.placement = placeFirst(first.segment);
    first.executable =
        caller.prepare(first.segment.commands, first.placement->streams);
    // A cache only grows, so the shapes of its last step will not come back.
    if (!recent.empty() &&
        first.executable->succeed(*recent.back()->executable) &&
        recent.back()->inputs.caches.isInPlace)
      recent.pop_back();
  }
  runSegment(first.segment, *first.placement, first.overlaps, *first.executable,
             run);
  if (first.segment.readBack)
    runAfterReadBack(run);

  if (inputsConsumed)
    device.record(inputsConsumed, stream);
  for (auto [target, source, bytes] : run.stagedOutputs)
    device.copy(target, source, bytes, stream);
  if (run.isCapturing)
    return;
  // The tensors may help to find the cause of a fault, so they come first.
  bool hasWaited = reportDebugTensors(stream);
  if (hasWaited || times || synchronizesLaunches || device.getOrdinal() < 0)
    checkFaults();
}

void Runner::runAfterReadBack(Run &run) {
  Interpreter interpreter = prepared->interpreter;
  std::optional<Segment::ReadBack> readBack = prepared->segment.readBack;
  for (size_t i = 0; readBack; i = std::min(i + 1, continuations.size() - 1)) {
    std::vector<int64_t> values(readBack->count);
    device.download(values.data(), readBack->source.resolve(bases),
                    values.size() * sizeof(int64_t), run.stream);
    checkFaults();

    Segment segment = evaluate(interpreter, values);
    for (const Segment::Output &output : segment.outputs) {
      prepared->shapes[output.region] = output.shape;
      bindOutput(output, !isStatic(bindings[output.region].shape), run);
    }
    checkOutputsApart(run);
    checkCachesInPlace(segment);
    readBack = segment.readBack;
    resume(std::move(segment), continuations[i], run);
  }
}

/// The work after a read-back is often much like `last`, whose layout and graph
/// it then takes over.
void Runner::resume(Segment segment, std::unique_ptr<Continuation> &last,
                    const Run &run) {
  size_t capacity = workspace.getArenaCapacity();
  auto next = std::make_unique<Continuation>(std::move(segment));
  next->placement =
      last && canReuse(last->placement, last->segment, next->segment)
          ? last->placement
          : place(next->segment, *loaded, capacity, /*mayBranch=*/false);
  next->executable =
      caller.prepare(next->segment.commands, next->placement.streams);
  if (last && !hasPlugins())
    next->executable->succeed(*last->executable);
  last = std::move(next);
  Overlaps overlaps(last->segment, *loaded);
  runSegment(last->segment, last->placement, overlaps, *last->executable, run);
}

void Runner::runSegment(const Segment &segment, const Placement &placement,
                        Overlaps &overlaps, Executable &executable,
                        const Run &run) {
  for (Region input : overlaps.findOverwrittenInputs(bases))
    stageInput(input, segment.regionSizes[input], run);
  bases.resize(segment.regionSizes.size());
  workspace.place(segment, placement.layout, &segment == &prepared->segment,
                  loaded->getFirstStage(), bases);
  if ((times || synchronizesLaunches) && !run.isCapturing)
    runStepwise(segment, executable, run);
  else
    executable.run(bases,
                   {run.stream, getAuxStreams(placement.streams, run), nvtx});
  for (Region region : segment.released)
    workspace.release(region);
}
