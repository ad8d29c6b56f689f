//===- Overlaps.cpp - Outputs in the memory of inputs ---------------------===//

#include "Overlaps.h"

using namespace trt;
using namespace trt::runtime;

Overlaps::Overlaps(const Segment &segment, const LoadedProgram &loaded)
    : uses(loaded.ioCount), inputCount(loaded.inputCount),
      isLastSegment(!segment.readBack) {
  for (auto [input, bytes] : segment.inputBytes)
    uses[input].bytes = bytes;
  for (Region output = inputCount; output < uses.size(); ++output)
    uses[output].bytes = std::max<int64_t>(segment.regionSizes[output], 0);
  for (Region output : segment.appended)
    uses[output].extendedInput = loaded.tensors[output].past;
  noteUses(segment.commands);
}

void Overlaps::noteUses(std::span<const Command> commands) {
  // What the device decides about may repeat, so time stands still inside.
  size_t time = 0;
  int depth = 0;
  for (const Command &command : commands) {
    time += depth ? 0 : 2;
    if (const auto *control = std::get_if<Control>(&command);
        control && control->kind != Control::Else)
      depth += control->kind == Control::End ? -1 : 1;

    // Unlike a kernel, a copy onto itself is done reading when it writes.
    const auto *copy = std::get_if<Copy>(&command);
    std::optional<Region> copied;
    if (copy && !depth && copy->source.offset == copy->target.offset)
      copied = copy->source.region;
    forEachAccess(command, [&](Region region, bool writes) {
      if (region < inputCount) {
        uses[region].time = time - copied.has_value();
      } else if (region < uses.size() && writes && !uses[region].time) {
        uses[region].time = time;
        uses[region].tiedInput = copied;
      }
    });
  }
}

bool Overlaps::overwrites(Region output, Region input, Bases bases) const {
  const Use &write = uses[output], &read = uses[input];
  if (bases[output] + write.bytes <= bases[input] ||
      bases[input] + read.bytes <= bases[output] || !write.time ||
      !read.bytes || write.extendedInput == input)
    return false;
  // Streams keep their order only for an input and an output of one size.
  bool isSameMemory =
      bases[output] == bases[input] && write.bytes == read.bytes;
  bool isDead =
      read.time < write.time && (isLastSegment || write.tiedInput == input);
  return !isSameMemory || !isDead;
}

std::span<const Region> Overlaps::findOverwrittenInputs(Bases bases) {
  Bases given = bases.first(uses.size());
  if (std::ranges::equal(given, addresses))
    return overwritten;
  addresses.clear();
  overwritten.clear();
  for (Region input = 0; input < inputCount; ++input)
    for (Region output = inputCount; output < uses.size(); ++output)
      if (overwrites(output, input, bases)) {
        overwritten.push_back(input);
        break;
      }
  addresses.assign(given.begin(), given.end());
  return overwritten;
}
