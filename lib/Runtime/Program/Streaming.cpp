//===- Streaming.cpp - Copying weights ahead of their use -----------------===//
//
// A batch is a run of commands whose streamed weights fit one stage together.
// Its copies go in front of it. A second stream lets them start as soon as the
// batch before the last is done with that stage.
//
//===----------------------------------------------------------------------===//

#include "Streaming.h"

using namespace trt;
using namespace trt::runtime;

namespace {

class Stager {
public:
  Stager(const LoadedProgram &loaded, const Residency &residency)
      : loaded(loaded), residency(residency) {}

  std::vector<Command> run(std::vector<Command> commands) {
    for (Command &command : commands) {
      bool isControl = std::holds_alternative<Control>(command);
      if (auto *launch = std::get_if<Launch>(&command))
        stage(*launch);
      else if (auto *copy = std::get_if<Copy>(&command))
        copy->isFetch = getStreamedBytes(copy->source.region) != 0;
      batch.push_back(std::move(command));
      // What one side of a control has fetched, the other cannot count on.
      if (isControl)
        endBatch();
    }
    endBatch();
    return std::move(result);
  }

private:
  size_t getStreamedBytes(Region region) const {
    size_t slot = region - loaded.getFirstWeight();
    return slot < residency.streamedBytes.size() ? residency.streamedBytes[slot]
                                                 : 0;
  }

  void endBatch() {
    std::ranges::move(batch, std::back_inserter(result));
    batch.clear();
    if (used)
      turn = (turn + 1) % Stages::kCount;
    used = 0;
    offsets.clear();
  }

  void stage(Launch &launch) {
    auto fits = [&] {
      size_t needed = used;
      for (Region region : launch.reads)
        needed += offsets.contains(region) ? 0 : getStreamedBytes(region);
      return needed <= residency.stages.bytes[turn];
    };
    if (!fits())
      endBatch();
    if (!fits())
      turn = 0;

    Region stage = loaded.getFirstStage() + turn;
    for (Region &region : launch.reads) {
      size_t bytes = getStreamedBytes(region);
      // A weight that reaches a launch only through a loop's later iterations
      // may find no room. The kernel then reads it from the host.
      if (bytes && !offsets.contains(region) &&
          used + bytes <= residency.stages.bytes[turn]) {
        offsets[region] = std::exchange(used, used + bytes);
        result.emplace_back(Copy{{stage, offsets[region]},
                                 {region},
                                 int64_t(bytes),
                                 /*isFetch=*/true});
      }
      if (offsets.contains(region))
        region = stage;
    }
    auto redirect = [&](Reference &reference) {
      if (auto found = offsets.find(reference.region); found != offsets.end())
        reference = {stage, found->second + reference.offset};
    };
    for (Argument &argument : launch.arguments)
      if (auto *pointer = std::get_if<Reference>(&argument))
        redirect(*pointer);
      else if (auto *map = std::get_if<TensorMap>(&argument))
        redirect(map->base);
  }

  const LoadedProgram &loaded;
  const Residency &residency;
  std::vector<Command> result, batch;
  /// Where the weights of this batch lie in its stage.
  std::map<Region, int64_t> offsets;
  size_t used = 0;
  Region turn = 0;
};

} // namespace

void runtime::stageWeights(Segment &segment, const LoadedProgram &loaded,
                           const Residency &residency) {
  if (std::ranges::any_of(residency.streamedBytes, std::identity()))
    segment.commands =
        Stager(loaded, residency).run(std::move(segment.commands));
}
