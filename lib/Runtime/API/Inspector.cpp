//===- Inspector.cpp - Describing an engine -------------------------------===//
//
// "Layers" and "Bindings" are TensorRT's keys. "Launches" and "Memory" describe
// the first segment of a run with given shapes.
//
//===----------------------------------------------------------------------===//

#include "Json.h"
#include "Objects.h"

using namespace trt;
using namespace trt::runtime;

using Strings = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

static std::string toJson(const Strings *strings) {
  std::vector<std::string> items;
  for (size_t i = 0; strings && i < strings->size(); ++i)
    items.push_back(json::quote(strings->Get(i)->str()));
  return json::array(items);
}

namespace {

/// A run's first segment, in words.
class Description {
public:
  /// `runner` may be null.
  Description(const LoadedProgram &loaded, Runner *runner) : loaded(loaded) {
    bool hasShapes = runner && runner->findUnspecifiedInputs().empty();
    std::optional<InputShapes> inputs =
        hasShapes ? runner->getPrepared().inputs
                  : loaded.getProfileInputs(runner ? runner->getProfile() : 0,
                                            OptProfileSelector::kOPT);
    if (!inputs)
      return;
    try {
      Interpreter interpreter(loaded, *inputs, /*recordsShapes=*/true);
      segment = runner ? runner->evaluate(interpreter) : interpreter.advance();
      placement = place(segment, loaded,
                        runner ? runner->getArenaCapacity() : SIZE_MAX);
    } catch (const std::runtime_error &) {
      // Without a profile, the network may well refuse the shapes of size 1
      // that stand in for an optimum. Its layers can still be listed.
      segment = {};
    }
    for (size_t i = segment.commands.size(); i--;)
      if (const auto *launch = std::get_if<Launch>(&segment.commands[i]))
        firstLaunches[launch->layer] = i;
  }

  std::string describeLayer(uint32_t index) const {
    const plan::Layer &layer = getLayer(index);
    if (loaded.plan.verbosity() != plan::Verbosity::Detailed)
      return json::quote(getName(index));
    auto found = firstLaunches.find(index);
    return describe(layer, found == firstLaunches.end()
                               ? std::nullopt
                               : std::optional(found->second));
  }

  std::string describeLayerInLine(uint32_t index) const {
    const plan::Layer &layer = getLayer(index);
    if (loaded.plan.verbosity() != plan::Verbosity::Detailed)
      return getName(index);
    return concat("Name: ", getName(index),
                  ", Schedule: ", layer.schedule()->str(),
                  ", Precision: ", getPrecisionName(layer));
  }

  std::string describeEngine() const {
    std::vector<std::string> layers, bindings, launches;
    for (uint32_t i = 0; i < loaded.program.layers()->size(); ++i)
      layers.push_back(describeLayer(i));
    for (size_t i = 0; i < loaded.ioCount; ++i)
      bindings.push_back(json::quote(loaded.tensors[i].name));

    json::Object engine;
    engine.add("Layers", json::array(layers, ",\n"))
        .add("Bindings", json::array(bindings))
        .addText("Target", loaded.program.target()->str());
    if (loaded.plan.verbosity() == plan::Verbosity::None)
      return engine.str(",\n");

    for (size_t i = 0; i < segment.commands.size(); ++i)
      if (const auto *launch = std::get_if<Launch>(&segment.commands[i]))
        launches.push_back(describe(getLayer(launch->layer), i));
      else if (const auto *copy = std::get_if<Copy>(&segment.commands[i]))
        launches.push_back(describe(*copy, i));
    int64_t readBacks = 0;
    walk(loaded.program.body(), [&](const plan::Instruction &instruction) {
      readBacks += instruction.operation_as_ReadBack() != nullptr;
    });
    return engine.add("Launches", json::array(launches, ",\n"))
        .add("Memory", describeMemory())
        .add("ReadBacks", readBacks)
        .str(",\n");
  }

private:
  const plan::Layer &getLayer(uint32_t index) const {
    if (index >= loaded.program.layers()->size())
      fail("there is no layer ", int32_t(index), "; the engine has ",
           loaded.program.layers()->size());
    return *loaded.program.layers()->Get(index);
  }

  std::string getName(uint32_t layer) const {
    return loaded.plan.verbosity() == plan::Verbosity::None
               ? concat("layer ", layer)
               : getLayer(layer).name()->str();
  }

  std::string getRegionName(Region region) const {
    if (region < loaded.getFirstWeight())
      return loaded.tensors[region].name;
    if (region < loaded.getFirstStage())
      return concat("weight ", region - loaded.getFirstWeight());
    if (region < loaded.getErrorWord())
      return concat("stage ", region - loaded.getFirstStage());
    if (region < loaded.getFirstAllocation())
      return concat("generator ", region - loaded.getFirstGenerator());
    return concat("buffer ", region - loaded.getFirstAllocation());
  }

  uint32_t getStreamId(size_t command) const {
    const StreamAssignment &streams = placement.streams;
    return streams.places.empty() ? 0 : streams.places[command].stream;
  }

  /// `command` is a launch of `layer`, if the segment has one.
  std::string describe(const plan::Layer &layer,
                       std::optional<size_t> command) const {
    const Launch *launch =
        command ? &std::get<Launch>(segment.commands[*command]) : nullptr;
    std::vector<std::string> inputs, outputs;
    for (size_t i = 0; layer.operands() && i < layer.operands()->size(); ++i) {
      const plan::Operand &operand = *layer.operands()->Get(i);
      std::string name;
      if (launch)
        name = getRegionName(i < launch->reads.size()
                                 ? launch->reads[i]
                                 : launch->writes[i - launch->reads.size()]);
      (operand.is_result() ? outputs : inputs)
          .push_back(json::Object()
                         .addText("Name", name)
                         .addText("Location", "Device")
                         .add("Dimensions",
                              json::numbers(launch ? launch->shapes[i]
                                                   : toVector(operand.shape())))
                         .addText("Format/Datatype",
                                  describeFormat(toDataType(operand.type()),
                                                 TensorFormat::kLINEAR))
                         .str());
    }

    std::string schedule = layer.schedule()->str(), metadata;
    for (size_t i = 0; layer.metadata() && i < layer.metadata()->size(); ++i)
      metadata += (i ? "\x1f" : "") + layer.metadata()->Get(i)->str();
    json::Object object;
    object.addText("Name", layer.name()->str())
        .addText("LayerType", schedule.substr(0, schedule.find('<')))
        .addText("Schedule", schedule)
        .addText("TacticName", schedule)
        .addText("Precision", getPrecisionName(layer))
        .add("Nodes", toJson(layer.nodes()))
        .add("Ops", toJson(layer.ops()))
        .addText("Metadata", metadata)
        .add("Inputs", json::array(inputs))
        .add("Outputs", json::array(outputs));
    if (launch)
      object.add("Flops", launch->flops)
          .add("Bytes", launch->bytes)
          .add("StreamId", getStreamId(*command));
    return object.str();
  }

  std::string describe(const Copy &copy, size_t command) const {
    auto name = [&](Reference reference) {
      return json::array({json::Object()
                              .addText("Name", getRegionName(reference.region))
                              .str()});
    };
    return json::Object()
        .addText("Name", runtime::getName(copy))
        .addText("LayerType", "copy")
        .addText("Schedule", "copy")
        .addText("Precision", "")
        .add("Ops", "[]")
        .add("Inputs", name(copy.source))
        .add("Outputs", name(copy.target))
        .add("Flops", 0)
        .add("Bytes", getMovedBytes(copy))
        .add("StreamId", getStreamId(command))
        .str();
  }

  std::string describeMemory() const {
    std::map<Region, std::pair<int64_t, int64_t>> lifetimes;
    int64_t position = 0;
    for (const Command &command : segment.commands) {
      if (std::holds_alternative<Control>(command))
        continue;
      forEachRegion(command, [&](Region region) {
        lifetimes.try_emplace(region, position, 0).first->second.second =
            position;
      });
      ++position;
    }

    std::vector<std::string> buffers;
    for (size_t i = 0; i < segment.allocations.size(); ++i) {
      const Allocation &allocation = segment.allocations[i];
      auto found = lifetimes.find(allocation.region);
      if (!allocation.escapes && found != lifetimes.end())
        buffers.push_back(json::Object()
                              .addText("Name", getRegionName(allocation.region))
                              .add("Offset", placement.layout.offsets[i])
                              .add("Bytes", allocation.bytes)
                              .add("FirstLayer", found->second.first)
                              .add("LastLayer", found->second.second)
                              .str());
    }
    return json::Object()
        .add("ArenaBytes", placement.layout.size)
        .add("LivePeakBytes", placement.layout.livePeak)
        .add("WeightBytes", loaded.weights->getTotalSize())
        .add("Buffers", json::array(buffers, ",\n"))
        .str();
  }

  const LoadedProgram &loaded;
  Segment segment;
  Placement placement;
  /// By layer, a position in the segment.
  std::map<uint32_t, size_t> firstLaunches;
};

class Inspector final : public IEngineInspector {
public:
  Inspector(SharedProgram loaded, const Reporter &reporter)
      : loaded(std::move(loaded)), reporter(reporter) {}

  bool setExecutionContext(const IExecutionContext *next) noexcept override {
    return succeeds(reporter, [&] {
      if (next && getRunner(*next).loaded != loaded)
        fail("the context belongs to another engine");
      context = next;
    });
  }
  const IExecutionContext *getExecutionContext() const noexcept override {
    return context;
  }

  const char *
  getLayerInformation(int32_t index,
                      LayerInformationFormat format) const noexcept override {
    return answer([&](const Description &description) {
      return format == LayerInformationFormat::kJSON
                 ? description.describeLayer(index)
                 : description.describeLayerInLine(index);
    });
  }
  const char *
  getEngineInformation(LayerInformationFormat format) const noexcept override {
    return answer([&](const Description &description) {
      if (format == LayerInformationFormat::kJSON)
        return description.describeEngine();
      std::string lines = "Layers:\n";
      for (uint32_t i = 0; i < loaded->program.layers()->size(); ++i)
        lines += description.describeLayerInLine(i) + "\n";
      lines += "\nBindings:\n";
      for (size_t i = 0; i < loaded->ioCount; ++i)
        lines += concat(loaded->tensors[i].name, "\n");
      return lines;
    });
  }

  void setErrorRecorder(IErrorRecorder *recorder) noexcept override {
    reporter.setRecorder(recorder);
  }
  IErrorRecorder *getErrorRecorder() const noexcept override {
    return reporter.getRecorder();
  }

private:
  template <typename Describe>
  const char *answer(Describe describe) const noexcept {
    return guard(reporter, [&] {
      text = describe(
          Description(*loaded, context ? &getRunner(*context) : nullptr));
      return text.c_str();
    });
  }

  SharedProgram loaded;
  mutable Reporter reporter;
  const IExecutionContext *context = nullptr;
  mutable std::string text;
};

} // namespace

IEngineInspector *runtime::createInspector(SharedProgram loaded,
                                           const Reporter &reporter) {
  return new Inspector(std::move(loaded), reporter);
}

std::string runtime::describeProgram(const LoadedProgram &loaded) {
  return Description(loaded, nullptr).describeEngine();
}
