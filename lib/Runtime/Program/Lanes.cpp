//===- Lanes.cpp - Running independent branches side by side --------------===//
//
// List scheduling: each command goes to the lane where it could start first, by
// a rough estimate of times. Only a launch that leaves most of the GPU idle may
// open a branch. Larger ones would only take turns, and evict each other's
// operands from L2.
//
//===----------------------------------------------------------------------===//

#include "Lanes.h"

using namespace trt;
using namespace trt::runtime;

/// In microseconds: the least that a command takes, what a wait for another
/// lane adds, and the longest that counts as small.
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
  explicit Scheduler(uint32_t count) : lasts(count) { lanes.count = count; }

  /// The lane in which a command that follows `earlier` could start first.
  uint32_t findEarliestLane(std::span<const uint32_t> earlier) const {
    uint32_t best = 0;
    for (uint32_t lane = 1; lane < lanes.count; ++lane)
      if (getStart(lane, earlier) < getStart(best, earlier))
        best = lane;
    return best;
  }

  void append(uint32_t lane, std::span<const uint32_t> earlier, double time) {
    uint32_t index = lanes.places.size();
    finishes.push_back(getStart(lane, earlier) + time);
    lanes.places.push_back({lane});
    lanes.clocks.resize(lanes.clocks.size() + lanes.count);
    if (std::optional<uint32_t> last = std::exchange(lasts[lane], index))
      follow(index, *last);
    for (uint32_t other : earlier) {
      if (lanes.precedes(other, index))
        continue;
      lanes.places[index].waits.push_back(other);
      lanes.places[other].isAwaited = true;
      follow(index, other);
    }
  }

  uint32_t countUsedLanes() const {
    uint32_t count = lanes.count;
    while (count > 1 && !lasts[count - 1])
      --count;
    return count;
  }

  double getTotalTime() const {
    return finishes.empty() ? 0 : std::ranges::max(finishes);
  }

  Lanes lanes;

private:
  double getStart(uint32_t lane, std::span<const uint32_t> earlier) const {
    double start = lasts[lane] ? finishes[*lasts[lane]] : 0;
    for (uint32_t other : earlier)
      start = std::max(start,
                       finishes[other] +
                           (lanes.places[other].lane == lane ? 0 : kWaitCost));
    return start;
  }

  void follow(uint32_t index, uint32_t other) {
    uint32_t *clock = &lanes.clocks[size_t(index) * lanes.count];
    for (uint32_t lane = 0; lane < lanes.count; ++lane)
      clock[lane] = std::max(
          clock[lane], lane == lanes.places[other].lane
                           ? other + 1
                           : lanes.clocks[size_t(other) * lanes.count + lane]);
  }

  /// The last command of each lane.
  std::vector<std::optional<uint32_t>> lasts;
  std::vector<double> finishes;
};

} // namespace

Lanes runtime::assignLanes(const Segment &segment, const LoadedProgram &loaded,
                           uint32_t maxLanes) {
  const std::vector<Command> &commands = segment.commands;
  auto isFetch = [&](const Command &command) {
    return fillsStage(command, loaded);
  };
  bool streams = std::ranges::any_of(commands, isFetch);
  if (streams)
    maxLanes = 2;
  if (maxLanes == 1 || commands.size() > kMaxBranchingCommands ||
      hasControls(commands) || std::ranges::any_of(commands, isCall))
    return {};

  Scheduler scheduler(maxLanes);
  Hazards hazards(segment);
  uint32_t lane = 0;
  double serialTime = 0;
  for (uint32_t i = 0; i < commands.size(); ++i) {
    std::vector<uint32_t> earlier = hazards.add(commands[i], i);
    double time = estimateTime(commands[i]);
    if (streams)
      lane = isFetch(commands[i]);
    else if (time <= kSmall)
      lane = scheduler.findEarliestLane(earlier);
    scheduler.append(lane, earlier, time);
    serialTime += time;
  }
  if (!streams && loaded.plan.max_aux_streams() < 0 &&
      scheduler.getTotalTime() > kWorthwhile * serialTime)
    return {};
  // Lanes open in order, so those that stayed empty are the last.
  uint32_t used = scheduler.countUsedLanes();
  return used == maxLanes ? std::move(scheduler.lanes)
                          : assignLanes(segment, loaded, used);
}
