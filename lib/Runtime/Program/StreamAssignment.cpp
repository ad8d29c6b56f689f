//===- StreamAssignment.cpp - Running branches side by side ---------------===//
//
// List scheduling: each command goes to the stream where it could start first,
// by a rough estimate of times. Only a launch that leaves most of the GPU idle
// may open a branch. Larger ones would only take turns, and evict each other's
// operands from L2.
//
//===----------------------------------------------------------------------===//

#include "StreamAssignment.h"

using namespace trt;
using namespace trt::runtime;

/// In microseconds: the least that a command takes, what a wait for another
/// stream adds, and the longest that counts as small.
constexpr double kLatency = 3, kWaitCost = 1, kSmall = 7;

/// A graph with branches takes the host a microsecond or two longer to launch.
/// Unless the plan asks for them, they must bring its time down to this share.
constexpr double kWorthwhile = 0.9;

/// With branches, the arena's layout takes time quadratic in the commands.
constexpr size_t kMaxBranchingCommands = 4096;

static double estimateTime(const Command &command) {
  constexpr double kBytesPerMicrosecond = 2e6, kFlopsPerMicrosecond = 5e8;
  const auto *launch = std::get_if<Launch>(&command);
  int64_t bytes =
      launch ? launch->bytes : getMovedBytes(std::get<Copy>(command));
  return kLatency + std::max(bytes / kBytesPerMicrosecond,
                             launch ? launch->flops / kFlopsPerMicrosecond : 0);
}

/// Whether `command` copies an input to an output, as for a cache. Callers bind
/// both to one address, so that it takes no time and is worth no branch.
static bool isUsuallyEmpty(const Command &command, const Segment &segment) {
  const auto *copy = std::get_if<Copy>(&command);
  return copy &&
         std::ranges::any_of(
             segment.inputBytes,
             [&](auto input) { return input.first == copy->source.region; }) &&
         std::ranges::count(segment.outputs, copy->target.region,
                            &Segment::Output::region);
}

bool runtime::fillsStage(const Command &command, const LoadedProgram &loaded) {
  const auto *copy = std::get_if<Copy>(&command);
  return copy && copy->target.region - loaded.getFirstStage() < Stages::kCount;
}

namespace {

/// Finds the earlier commands that each one must follow.
class Hazards {
public:
  explicit Hazards(const Segment &segment)
      : storage(segment.regionSizes.size()),
        states(segment.regionSizes.size()) {
    for (Region region = 0; region < storage.size(); ++region)
      storage[region] = region;
    // The caller may bind an output to the memory of an input of its size.
    std::map<int64_t, Region> bySize;
    for (auto [region, bytes] : segment.inputBytes)
      storage[region] = bySize.try_emplace(bytes, region).first->second;
    for (const Segment::Output &output : segment.outputs)
      if (auto input = bySize.find(output.bytes); input != bySize.end())
        storage[output.region] = input->second;
  }

  /// Commands must come in order. The result has the latest first.
  std::vector<uint32_t> add(const Command &command, uint32_t index) {
    std::vector<uint32_t> earlier;
    forEachAccess(command, [&](Region region, bool writes) {
      State &state = states[storage[region]];
      if (state.writer)
        earlier.push_back(*state.writer);
      if (!writes)
        return state.readers.push_back(index);
      earlier.insert(earlier.end(), state.readers.begin(), state.readers.end());
      state = {index, {}};
    });
    std::erase(earlier, index);
    std::ranges::sort(earlier, std::greater());
    return earlier;
  }

private:
  struct State {
    std::optional<uint32_t> writer;
    std::vector<uint32_t> readers;
  };
  std::vector<Region> storage;
  std::vector<State> states;
};

class Scheduler {
public:
  explicit Scheduler(uint32_t count) : lasts(count) { streams.count = count; }

  /// The stream in which a command that follows `earlier` could start first.
  uint32_t findEarliestStream(std::span<const uint32_t> earlier) const {
    uint32_t best = 0;
    for (uint32_t stream = 1; stream < streams.count; ++stream)
      if (getStart(stream, earlier) < getStart(best, earlier))
        best = stream;
    return best;
  }

  void append(uint32_t stream, std::span<const uint32_t> earlier, double time) {
    uint32_t index = streams.places.size();
    finishes.push_back(getStart(stream, earlier) + time);
    streams.places.push_back({stream});
    streams.clocks.resize(streams.clocks.size() + streams.count);
    if (std::optional<uint32_t> last = std::exchange(lasts[stream], index))
      follow(index, *last);
    for (uint32_t other : earlier) {
      if (streams.precedes(other, index))
        continue;
      streams.places[index].waits.push_back(other);
      streams.places[other].isAwaited = true;
      follow(index, other);
    }
  }

  uint32_t countUsedStreams() const {
    uint32_t count = streams.count;
    while (count > 1 && !lasts[count - 1])
      --count;
    return count;
  }

  double getTotalTime() const {
    return finishes.empty() ? 0 : std::ranges::max(finishes);
  }

  StreamAssignment streams;

private:
  double getStart(uint32_t stream, std::span<const uint32_t> earlier) const {
    double start = lasts[stream] ? finishes[*lasts[stream]] : 0;
    for (uint32_t other : earlier)
      start = std::max(
          start, finishes[other] +
                     (streams.places[other].stream == stream ? 0 : kWaitCost));
    return start;
  }

  void follow(uint32_t index, uint32_t other) {
    uint32_t *clock = &streams.clocks[size_t(index) * streams.count];
    for (uint32_t stream = 0; stream < streams.count; ++stream)
      clock[stream] = std::max(
          clock[stream],
          stream == streams.places[other].stream
              ? other + 1
              : streams.clocks[size_t(other) * streams.count + stream]);
  }

  /// The last command of each stream.
  std::vector<std::optional<uint32_t>> lasts;
  std::vector<double> finishes;
};

} // namespace

StreamAssignment runtime::assignStreams(const Segment &segment,
                                        const LoadedProgram &loaded,
                                        uint32_t maxStreams) {
  const std::vector<Command> &commands = segment.commands;
  auto isFetch = [&](const Command &command) {
    return fillsStage(command, loaded);
  };
  bool streamsWeights = std::ranges::any_of(commands, isFetch);
  if (streamsWeights)
    maxStreams = 2;
  if (maxStreams == 1 || commands.size() > kMaxBranchingCommands ||
      hasControls(commands) || std::ranges::any_of(commands, isCall))
    return {};

  Scheduler scheduler(maxStreams);
  Hazards hazards(segment);
  uint32_t stream = 0;
  double serialTime = 0;
  for (uint32_t i = 0; i < commands.size(); ++i) {
    std::vector<uint32_t> earlier = hazards.add(commands[i], i);
    bool isEmpty = isUsuallyEmpty(commands[i], segment);
    double time = isEmpty ? 0 : estimateTime(commands[i]);
    if (streamsWeights)
      stream = isFetch(commands[i]);
    else if (time <= kSmall && !isEmpty)
      stream = scheduler.findEarliestStream(earlier);
    scheduler.append(stream, earlier, time);
    serialTime += time;
  }
  if (!streamsWeights && loaded.plan.max_aux_streams() < 0 &&
      scheduler.getTotalTime() > kWorthwhile * serialTime)
    return {};
  // Streams open in order, so those that stayed empty are the last.
  uint32_t used = scheduler.countUsedStreams();
  return used == maxStreams ? std::move(scheduler.streams)
                            : assignStreams(segment, loaded, used);
}
