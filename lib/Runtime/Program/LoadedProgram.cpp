//===- LoadedProgram.cpp - A program loaded on its device -----------------===//

#include "LoadedProgram.h"

#include "Arena.h"

using namespace trt;
using namespace trt::runtime;

/// For plans that leave the number to the runtime.
constexpr uint32_t kDefaultAuxStreams = 3;
/// More would only add to the cost of a change of shapes.
constexpr uint32_t kMaxAuxStreams = 7;

Shape CacheLayout::getStoredShape(const IOTensor &tensor, Shape shape) const {
  if (tensor.cacheAxis && shape[*tensor.cacheAxis] >= 0)
    shape[*tensor.cacheAxis] = std::max(
        shape[*tensor.cacheAxis], tensor.past ? presentCapacity : pastCapacity);
  return shape;
}

bool CacheLayout::isExceeded(const IOTensor &tensor, const Shape &shape) const {
  int64_t capacity = tensor.past ? presentCapacity : pastCapacity;
  return tensor.cacheAxis && capacity && shape[*tensor.cacheAxis] > capacity;
}

static std::unique_ptr<Module> loadModule(Device &device,
                                          const plan::Program &program) {
  // Linking takes the locks of other libraries, so a fork must wait for it.
  Mutex againstForks;
  std::scoped_lock lock(againstForks);
  return device.load(program);
}

LoadedProgram::LoadedProgram(plan::PlanFile &&planFile,
                             std::span<const std::byte> bytes,
                             const plan::Program &program,
                             std::shared_ptr<Device> programDevice)
    : file(std::move(planFile)), plan(file.getPlan()), program(program),
      inputCount(plan.inputs()->size()), device(std::move(programDevice)),
      module(device ? loadModule(*device, program) : nullptr),
      weights(std::make_unique<WeightStore>(device, file, bytes, program)) {
  for (const auto *list : {plan.inputs(), plan.outputs()}) {
    for (const plan::Tensor *tensor : *list) {
      if (!tensor->is_debug())
        tensorIndices[tensor->name()->c_str()] = tensors.size();
      tensors.emplace_back(*tensor);
    }
  }
  ioCount = tensorIndices.size();
  for (size_t i = 0; i < inputCount; ++i)
    tensors[i].isShapeInput =
        !getProfileValues(i, 0, OptProfileSelector::kMIN).empty();
  for (size_t i = 0; program.caches() && i < program.caches()->size(); ++i) {
    const plan::Cache &cache = *program.caches()->Get(i);
    IOTensor &present = tensors[inputCount + cache.output()];
    present.past = cache.input();
    present.cacheAxis = tensors[cache.input()].cacheAxis = cache.axis();
  }
  if (!device)
    return;
  for (size_t i = 0; program.plugins() && i < program.plugins()->size(); ++i)
    device->activate(
        [&] { plugins.push_back(loadPlugin(*program.plugins()->Get(i))); });
  if (const plan::Refit *refit = program.refit()) {
    std::span blob = file.getBlob(bytes, refit->plan());
    refitPlan.assign(blob.begin(), blob.end());
  }
}

size_t LoadedProgram::findTensor(const char *name) const {
  if (!name)
    fail("expected a tensor's name, got null");
  if (auto found = tensorIndices.find(name); found != tensorIndices.end())
    return found->second;
  std::string names;
  for (const IOTensor &tensor : std::span(tensors).first(ioCount))
    names += concat(names.empty() ? "'" : ", '", tensor.name, "'");
  fail("no input or output is named '", name, "'; the engine has ", names);
}

size_t LoadedProgram::findOutput(const char *name) const {
  size_t index = findTensor(name);
  if (index < inputCount)
    fail("expected an output, got the input '", name, "'");
  return index;
}

std::optional<size_t> LoadedProgram::findDebugTensor(const char *name) const {
  for (size_t i = ioCount; name && i < tensors.size(); ++i)
    if (std::string_view(name) == tensors[i].name)
      return i;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Profiles
//===----------------------------------------------------------------------===//

void LoadedProgram::checkProfile(int32_t profile) const {
  if (uint32_t(profile) >= plan.profiles()->size())
    fail("there is no profile ", profile, "; the engine has ",
         plan.profiles()->size());
}

const plan::ShapeRange &LoadedProgram::getRange(size_t input,
                                                int32_t profile) const {
  if (input >= inputCount)
    fail("'", tensors[input].name, "' is an output, which has no profile");
  checkProfile(profile);
  return *plan.profiles()->Get(profile)->ranges()->Get(input);
}

Shape LoadedProgram::getProfileShape(size_t input, int32_t profile,
                                     OptProfileSelector select) const {
  const plan::ShapeRange &range = getRange(input, profile);
  return toVector(select == OptProfileSelector::kMIN   ? range.min()
                  : select == OptProfileSelector::kOPT ? range.opt()
                                                       : range.max());
}

std::span<const int64_t>
LoadedProgram::getProfileValues(size_t input, int32_t profile,
                                OptProfileSelector select) const {
  const plan::ShapeRange &range = getRange(input, profile);
  const auto *values = select == OptProfileSelector::kMIN ? range.min_values()
                       : select == OptProfileSelector::kOPT
                           ? range.opt_values()
                           : range.max_values();
  if (!values)
    return {};
  return {values->data(), values->size()};
}

std::optional<InputShapes>
LoadedProgram::getProfileInputs(int32_t profile,
                                OptProfileSelector select) const {
  InputShapes inputs;
  for (size_t input = 0; input < inputCount; ++input) {
    inputs.shapes.push_back(getProfileShape(input, profile, select));
    if (!isStatic(inputs.shapes.back()))
      return std::nullopt;
    std::span values = getProfileValues(input, profile, select);
    inputs.values.emplace_back(values.begin(), values.end());
  }
  return inputs;
}

//===----------------------------------------------------------------------===//
// What contexts need
//===----------------------------------------------------------------------===//

uint32_t LoadedProgram::getMaxStreams() const {
  if (program.target()->string_view() == "host")
    return 1;
  int32_t wanted = plan.max_aux_streams();
  return 1 + (wanted < 0 ? kDefaultAuxStreams
                         : std::min<uint32_t>(wanted, kMaxAuxStreams));
}

/// The first segments at a profile's min, opt and max.
static std::vector<Segment> evaluateProfile(const LoadedProgram &loaded,
                                            int32_t profile) {
  using enum OptProfileSelector;
  std::vector<Segment> segments;
  std::optional<InputShapes> previous;
  for (OptProfileSelector select : {kMIN, kOPT, kMAX}) {
    std::optional<InputShapes> inputs =
        loaded.getProfileInputs(profile, select);
    if (!inputs || inputs == previous)
      continue;
    previous = inputs;
    try {
      segments.push_back(Interpreter(loaded, std::move(*inputs)).advance());
    } catch (const std::runtime_error &) {
      // The network need not accept every shape in range. Those that it
      // refuses are reported when someone runs them.
    }
  }
  return segments;
}

/// The arena serves every shape within a bounded profile, unless one leads
/// through a branch that none of the profile's own shapes do.
static ProfileNeeds findNeeds(const LoadedProgram &loaded, int32_t profile) {
  std::vector<Segment> segments = evaluateProfile(loaded, profile);
  ProfileNeeds needs;
  // The plan's bounds combine the largest sizes of all profiles.
  if (loaded.plan.profiles()->size() > 1)
    for (const Segment &segment : segments)
      for (const Allocation &allocation : segment.allocations)
        needs.maxBytes[allocation.instruction] =
            std::max(needs.maxBytes[allocation.instruction], allocation.bytes);

  for (Segment &segment : segments) {
    tightenBounds(segment, needs);
    Placement best = place(segment, loaded, SIZE_MAX);
    needs.streams = std::max(needs.streams, best.streams.count);
    needs.arenaSize = std::max({needs.arenaSize, best.layout.size,
                                layOutArena(segment, Sizing::Bounded).size});
  }
  return needs;
}

const std::vector<ProfileNeeds> &LoadedProgram::getNeeds() const {
  std::scoped_lock lock(needsMutex);
  while (needs.size() < plan.profiles()->size())
    needs.push_back(findNeeds(*this, needs.size()));
  return needs;
}

size_t LoadedProgram::getLargestArenaSize() const {
  return std::ranges::max_element(getNeeds(), {}, &ProfileNeeds::arenaSize)
      ->arenaSize;
}
