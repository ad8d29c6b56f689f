//===- Refitter.cpp - Running the weight program again --------------------===//
//
// A refittable plan holds a second plan, from named weights to those that the
// kernels read. A refit runs the part of it that the new weights reach, with
// its outputs bound to the engine's own memory.
//
//===----------------------------------------------------------------------===//

#include "trt/Refit.h"

#include "Objects.h"

#include <cstring>
#include <set>

using namespace trt;
using namespace trt::runtime;

/// In the order of WeightsRole.
constexpr std::string_view kRoles[] = {" KERNEL", " BIAS",     " SHIFT",
                                       " SCALE",  " CONSTANT", " ANY"};

static int64_t countElements(const plan::Tensor &tensor) {
  return getByteSize(DataType::kINT8, toVector(tensor.shape()));
}

/// Gives each element of `bits` bits a byte of its own.
static std::vector<uint8_t> unpack(const std::vector<uint8_t> &packed,
                                   size_t count, int bits) {
  std::vector<uint8_t> bytes(count);
  for (size_t i = 0; i < count; ++i)
    bytes[i] = packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  return bytes;
}

/// The bits of a float type's infinity, under which those of its positive
/// numbers lie.
static uint64_t getInfinityBits(plan::ElementType type) {
  switch (type) {
  case plan::ElementType::F16:
    return 0x7c00;
  case plan::ElementType::BF16:
    return 0x7f80;
  case plan::ElementType::F32:
    return 0x7f800000;
  case plan::ElementType::F64:
    return 0x7ff0000000000000;
  default:
    fail("the plan is invalid: it limits weights that are not floats");
  }
}

static SharedProgram loadRefitProgram(const LoadedProgram &engine) {
  const plan::Refit *refit = engine.program.refit();
  if (!refit)
    fail("the engine is not refittable: build it with the REFIT flag");
  plan::PlanFile file(engine.refitPlan);
  const plan::Program &program = *file.getPlan().programs()->Get(0);
  if (program.target()->str() != engine.program.target()->str() ||
      file.getPlan().inputs()->size() != refit->sources()->size() ||
      file.getPlan().outputs()->size() != refit->targets()->size() ||
      (refit->domains() &&
       refit->domains()->size() != refit->sources()->size()))
    fail("the plan is invalid: its weight program does not suit it");
  return std::make_shared<LoadedProgram>(std::move(file), engine.refitPlan,
                                         program, engine.device);
}

namespace {

class Refitter final : public IRefitter {
public:
  Refitter(const ICudaEngine &owner, ILogger &logger)
      : engine(getProgram(owner)), program(loadRefitProgram(*engine)),
        refit(*engine->program.refit()), device(*engine->device),
        reporter(logger), given(refit.sources()->size()) {
    InputShapes inputs;
    for (size_t i = 0; i < given.size(); ++i) {
      indices[getSource(i).name()->str()] = i;
      if (const flatbuffers::String *parameter = getSource(i).transpose_of())
        transposes.emplace(parameter->str(), getSource(i).name()->c_str());
      inputs.shapes.push_back(program->tensors[i].shape);
    }
    inputs.values.resize(given.size());
    whole = Interpreter(*program, inputs).advance();
    bool fits = !whole.readBack && !hasControls(whole.commands);
    for (const Segment::Output &output : whole.outputs)
      fits &= uint64_t(output.bytes) ==
              engine->plan.blobs()->Get(getTarget(output.region))->size();
    if (!fits)
      fail("the plan is invalid: its weight program does not suit it");
  }

  bool setNamedWeights(const char *name, Weights weights,
                       TensorLocation location) noexcept override {
    return succeeds(reporter, [&] { set(name, weights, location); });
  }
  bool setWeights(const char *layer, WeightsRole role,
                  Weights weights) noexcept override {
    return succeeds(reporter, [&] {
      if (!layer || size_t(role) >= std::size(kRoles))
        fail("expected a layer's name and a role");
      set(concat(layer, kRoles[size_t(role)]).c_str(), weights,
          TensorLocation::kHOST);
    });
  }
  bool unsetNamedWeights(const char *name) noexcept override {
    return guard(reporter, [&] {
      return std::exchange(given[find(name)], std::nullopt).has_value();
    });
  }
  Weights getNamedWeights(const char *name) const noexcept override {
    return guard(reporter, [&] { return getGiven(name).weights; });
  }
  TensorLocation getWeightsLocation(const char *name) const noexcept override {
    return guard(reporter, [&] { return getGiven(name).location; });
  }
  Weights getWeightsPrototype(const char *name) const noexcept override {
    return guard(reporter, [&] { return getPrototype(find(name)); },
                 {DataType::kFLOAT, nullptr, -1});
  }
  Dims getWeightsShape(const char *name) const noexcept override {
    auto get = [&] { return toDims(toVector(getSource(find(name)).shape())); };
    return guard(reporter, get, kInvalidDims);
  }

  const char *
  getTransposedWeights(const char *parameter) const noexcept override {
    auto found = parameter ? transposes.find(parameter) : transposes.end();
    return found == transposes.end() ? nullptr : found->second;
  }

  int32_t getAllWeights(int32_t size, const char **names) noexcept override {
    return guard(reporter, [&] { return fillList(listAll(), size, names); });
  }
  int32_t getAll(int32_t size, const char **layers,
                 WeightsRole *roles) noexcept override {
    return guard(reporter,
                 [&] { return fillRoles(listAll(), size, layers, roles); });
  }
  int32_t getMissingWeights(int32_t size,
                            const char **names) noexcept override {
    return guard(reporter,
                 [&] { return fillList(select().missing, size, names); });
  }
  int32_t getMissing(int32_t size, const char **layers,
                     WeightsRole *roles) noexcept override {
    return guard(reporter, [&] {
      return fillRoles(select().missing, size, layers, roles);
    });
  }

  void setWeightsValidation(bool enable) noexcept override {
    validates = enable;
  }
  bool getWeightsValidation() const noexcept override { return validates; }

  bool refitCudaEngineAsync(Stream stream) noexcept override {
    return succeeds(reporter, [&] { run(stream); });
  }

  ILogger *getLogger() const noexcept override { return &reporter.getLogger(); }
  void setErrorRecorder(IErrorRecorder *recorder) noexcept override {
    reporter.setRecorder(recorder);
  }
  IErrorRecorder *getErrorRecorder() const noexcept override {
    return reporter.getRecorder();
  }

  const plan::Refit &getTable() const { return refit; }
  void keep(const char *name, std::shared_ptr<void> owner) {
    if (std::optional<Given> &entry = given[find(name)])
      entry->owner = std::move(owner);
  }

private:
  struct Given {
    Weights weights;
    TensorLocation location;
    /// Of the values, unless they are the caller's.
    std::shared_ptr<void> owner;
  };

  /// The part of the program that a refit runs.
  struct Selection {
    Segment segment;
    std::vector<Region> sources;
    std::vector<const char *> missing;
    /// The outputs that it writes.
    std::vector<Segment::Output> written;
  };

  const plan::Tensor &getSource(size_t index) const {
    return *refit.sources()->Get(index);
  }
  uint32_t getTarget(Region output) const {
    return refit.targets()->Get(output - given.size());
  }
  Weights getPrototype(size_t index) const {
    return {toDataType(getSource(index).type()), nullptr,
            countElements(getSource(index))};
  }

  size_t find(const char *name) const {
    auto found = indices.find(name ? name : "");
    if (found == indices.end())
      fail("the engine has no refittable weights named '", name ? name : "",
           "'");
    return found->second;
  }

  const Given &getGiven(const char *name) const {
    const std::optional<Given> &entry = given[find(name)];
    if (!entry)
      fail("the weights '", name, "' have not been set");
    return *entry;
  }

  std::vector<const char *> listAll() const {
    std::vector<const char *> names;
    for (const plan::Tensor *source : *refit.sources())
      names.push_back(source->name()->c_str());
    return names;
  }

  int32_t fillRoles(const std::vector<const char *> &names, int32_t size,
                    const char **layers, WeightsRole *roles);
  void set(const char *name, Weights weights, TensorLocation location);
  Selection select() const;
  std::vector<uint8_t> read(Region source, Stream stream) const;
  void validate(Region source, Stream stream) const;
  void stage(Region source, Address target, size_t bytes, Stream stream) const;
  void run(Stream stream);

  SharedProgram engine, program;
  const plan::Refit &refit;
  Device &device;
  mutable Reporter reporter;
  bool validates = true;
  Segment whole;
  std::unordered_map<std::string, size_t> indices;
  std::unordered_map<std::string, const char *> transposes;
  /// For each source.
  std::vector<std::optional<Given>> given;
  /// What `fillRoles` has pointed to.
  std::set<std::string> layerNames;
};

} // namespace

int32_t Refitter::fillRoles(const std::vector<const char *> &names,
                            int32_t size, const char **layers,
                            WeightsRole *roles) {
  std::vector<const char *> foundLayers;
  std::vector<WeightsRole> foundRoles;
  for (std::string_view name : names)
    for (size_t role = 0; role < std::size(kRoles); ++role)
      if (name.ends_with(kRoles[role])) {
        name.remove_suffix(kRoles[role].size());
        foundLayers.push_back(layerNames.emplace(name).first->c_str());
        foundRoles.push_back(WeightsRole(role));
        break;
      }
  fillList(foundRoles, size, roles);
  return fillList(foundLayers, size, layers);
}

void Refitter::set(const char *name, Weights weights, TensorLocation location) {
  size_t index = find(name);
  Weights wanted = getPrototype(index);
  if (weights.type != wanted.type || weights.count != wanted.count)
    fail("the weights '", name, "' need ", wanted.count, " elements of ",
         getTypeName(wanted.type), ", got ", weights.count, " of ",
         getTypeName(weights.type));
  if (weights.count && !weights.values)
    fail("the weights '", name, "' have no values");
  if (weights.count && location == TensorLocation::kHOST &&
      !device.isOnHost(weights.values))
    fail("the weights '", name, "' lie on the GPU, but their location is HOST");
  given[index] = {weights, location, nullptr};
}

/// Weights that are folded together must be replaced together, since the engine
/// does not keep them as they came. That may bring in further ones in turn.
Refitter::Selection Refitter::select() const {
  size_t count = given.size();
  std::vector<bool> isNeeded(whole.regionSizes.size()),
      runs(whole.commands.size());
  for (size_t i = 0; i < count; ++i)
    isNeeded[i] = given[i].has_value();
  if (engine->weights->isStripped())
    for (const Segment::Output &output : whole.outputs)
      isNeeded[output.region] = true;

  // Only sources spread forwards: a constant that two weights share, or that
  // they are both computed with, does not tie them together.
  auto touches = [](const Command &command, const std::vector<bool> &regions,
                    bool asResult) {
    bool result = false;
    forEachAccess(command, [&](Region region, bool writes) {
      result |= writes == asResult && regions[region];
    });
    return result;
  };
  for (std::vector<bool> before; before != isNeeded;) {
    before = isNeeded;
    std::vector<bool> isChanged(isNeeded.begin(), isNeeded.begin() + count);
    isChanged.resize(whole.regionSizes.size());
    for (const Command &command : whole.commands)
      if (touches(command, isChanged, /*asResult=*/false))
        forEachAccess(command, [&](Region region, bool writes) {
          if (writes)
            isChanged[region] = isNeeded[region] = true;
        });
    for (size_t i = runs.size(); i--;)
      if ((runs[i] = touches(whole.commands[i], isNeeded, /*asResult=*/true)))
        forEachAccess(whole.commands[i],
                      [&](Region region, bool) { isNeeded[region] = true; });
  }

  Selection selection = {whole};
  selection.segment.commands.clear();
  for (size_t i = 0; i < runs.size(); ++i)
    if (runs[i])
      selection.segment.commands.push_back(whole.commands[i]);
  for (Region source = 0; source < count; ++source) {
    if (isNeeded[source])
      selection.sources.push_back(source);
    if (isNeeded[source] && !given[source])
      selection.missing.push_back(getSource(source).name()->c_str());
  }
  for (const Segment::Output &output : whole.outputs)
    if (isNeeded[output.region])
      selection.written.push_back(output);
  return selection;
}

std::vector<uint8_t> Refitter::read(Region source, Stream stream) const {
  const auto &[weights, location, owner] = *given[source];
  std::vector<uint8_t> bytes(getByteSize(weights.type, {{weights.count}}));
  if (location == TensorLocation::kHOST)
    std::copy_n(static_cast<const uint8_t *>(weights.values), bytes.size(),
                bytes.data());
  else
    device.download(bytes.data(), reinterpret_cast<Address>(weights.values),
                    bytes.size(), stream);
  return bytes;
}

void Refitter::validate(Region source, Stream stream) const {
  using enum plan::Domain;
  plan::Domain domain =
      refit.domains() ? plan::Domain(refit.domains()->Get(source)) : Any;
  if (domain == Any)
    return;
  uint64_t infinity = getInfinityBits(getSource(source).type());
  size_t size = getBitWidth(given[source]->weights.type) / 8;
  uint64_t sign = uint64_t{1} << (8 * size - 1);
  std::vector<uint8_t> bytes = read(source, stream);
  for (size_t i = 0; i < bytes.size() / size; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    if ((bits & ~sign) >= infinity)
      fail("the weights '", getSource(source).name()->c_str(),
           "' are scales, so they must be finite, but element ", i, " is not");
  }
}

void Refitter::stage(Region source, Address target, size_t bytes,
                     Stream stream) const {
  const auto &[weights, location, owner] = *given[source];
  auto address = reinterpret_cast<Address>(weights.values);
  bool isOnHost = location == TensorLocation::kHOST;
  int bits = getBitWidth(weights.type);
  if (bytes != size_t(weights.count) * std::max(bits / 8, 1))
    fail("the plan is invalid: its weight program does not suit it");
  if (bits >= 8)
    return isOnHost ? device.upload(target, weights.values, bytes, stream)
                    : device.copy(target, address, bytes, stream);
  device.upload(target, unpack(read(source, stream), bytes, bits).data(), bytes,
                stream);
}

void Refitter::run(Stream stream) {
  auto [segment, sources, missing, written] = select();
  if (!missing.empty())
    fail("the refit lacks ", missing.size(), " weights, such as '", missing[0],
         "'; getMissingWeights lists them");
  if (device.isCapturing(stream))
    fail("a refit cannot be captured in a CUDA graph");

  // All that may fail comes before the first write to the engine's weights.
  if (validates)
    for (Region source : sources)
      validate(source, stream);
  std::vector<Address> bases(segment.regionSizes.size());
  size_t size = 0;
  for (Region source : sources)
    bases[source] = std::exchange(
        size, size + plan::alignUp(segment.inputBytes[source].second));
  Buffer memory(engine->device, size);
  for (Region source : sources)
    stage(source, bases[source] += memory.getAddress(),
          segment.inputBytes[source].second, stream);

  std::ranges::copy(program->weights->getResidency()->addresses,
                    bases.begin() + program->getFirstWeight());
  Workspace workspace(engine->device, Stages());
  if (!validates)
    workspace.errorWord = ErrorWord::makeIgnored(engine->device);
  workspace.place(segment, layOutArena(segment, Sizing::Exact),
                  /*isFirst=*/true, program->getFirstStage(), bases);

  auto launch = [&] {
    program->module->prepare(segment.commands, StreamAssignment())
        ->run(bases, {stream});
  };
  // Only the kernels find an overflow, so they first run into other memory.
  if (validates && segment.errorWord) {
    std::vector<Buffer> trial;
    for (const Segment::Output &output : written)
      bases[output.region] =
          trial.emplace_back(engine->device, output.bytes).getAddress();
    launch();
    device.synchronize(stream);
    workspace.errorWord.check(program->program, "the refit is refused: ");
  }
  for (const Segment::Output &output : written)
    bases[output.region] = engine->weights->getHome(getTarget(output.region));
  launch();
  engine->weights->finishRefit(stream);
}

const plan::Refit &runtime::getRefitTable(const IRefitter &refitter) {
  return static_cast<const Refitter &>(refitter).getTable();
}

void runtime::keepWhileSet(IRefitter &refitter, const char *name,
                           std::shared_ptr<void> owner) {
  static_cast<Refitter &>(refitter).keep(name, std::move(owner));
}

IRefitter *trt::createInferRefitter(ICudaEngine &engine,
                                    ILogger &logger) noexcept {
  return guard(logger, [&] { return new Refitter(engine, logger); });
}
