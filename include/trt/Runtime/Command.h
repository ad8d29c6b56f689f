//===- Command.h - The work that a program asks of a device -----*- C++ -*-===//
//
// Commands hold sizes but no addresses. They name memory by region (an input,
// an output, a weight or an allocation), so one list serves every run with the
// same shapes, wherever the regions then lie.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_COMMAND_H
#define TRT_RUNTIME_COMMAND_H

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

namespace trt::plan {
struct TensorMapArgument;
} // namespace trt::plan

namespace trt::runtime {

using Address = uintptr_t;
using Region = uint32_t;

/// The address of each region.
using Bases = std::span<const Address>;

struct Reference {
  Region region;
  int64_t offset = 0;

  Address resolve(Bases bases) const { return bases[region] + offset; }
  bool operator==(const Reference &) const = default;
};

struct TensorMap {
  const plan::TensorMapArgument *layout;
  Reference base;
  std::vector<uint64_t> sizes, strides;

  bool operator==(const TensorMap &) const = default;
};

/// Scalars that the kernel takes as 32 bits are known to fit.
using Argument = std::variant<int64_t, Reference, TensorMap>;

struct Launch {
  uint32_t kernel;
  uint32_t blocks;
  std::vector<Argument> arguments;
  std::vector<Region> reads, writes;
  uint32_t layer;
  int64_t flops, bytes;
  /// Of the layer's operands, if the interpreter was asked for them.
  std::vector<std::vector<int64_t>> shapes;
  /// If set, this calls a plugin in place of a kernel. It then has shapes, and
  /// a pointer argument for each of its reads and writes.
  std::optional<uint32_t> plugin;
};

struct Copy {
  Reference target, source;
  int64_t bytes;
  /// Whether the source is a streamed weight, in pinned host memory.
  bool isFetch = false;
  /// Whether the source is a generator's counter, which goes up by 1 in the
  /// same atomic step.
  bool isDraw = false;
};

inline const char *getName(const Copy &copy) {
  return copy.isFetch ? "fetch weights" : copy.isDraw ? "draw a key" : "copy";
}
inline int64_t getMovedBytes(const Copy &copy) {
  return copy.isFetch ? copy.bytes : 2 * copy.bytes;
}

/// Brackets commands that the device decides about, as `If ... Else ... End` or
/// `While ... End`. Each of them names the int64 that decides.
struct Control {
  enum Kind : uint8_t { If, Else, While, End };
  Kind kind;
  Reference condition;
};

using Command = std::variant<Launch, Copy, Control>;

inline bool isCall(const Command &command) {
  const auto *launch = std::get_if<Launch>(&command);
  return launch && launch->plugin;
}

inline bool isDraw(const Command &command) {
  const auto *copy = std::get_if<Copy>(&command);
  return copy && copy->isDraw;
}

inline bool hasControls(std::span<const Command> commands) {
  return std::ranges::any_of(commands, [](const Command &command) {
    return std::holds_alternative<Control>(command);
  });
}

/// Which commands may run side by side. Each stream runs its own in order. The
/// order of the list is always valid too.
struct StreamAssignment {
  struct Place {
    uint32_t stream = 0;
    /// Commands of other streams that must have finished first.
    std::vector<uint32_t> waits;
    bool isAwaited = false;

    bool operator==(const Place &) const = default;
  };

  /// Whether command `first` has finished before command `second` starts.
  bool precedes(size_t first, size_t second) const {
    return places.empty()
               ? first < second
               : first < clocks[second * count + places[first].stream];
  }

  uint32_t count = 1;
  /// For each command; empty for a single stream.
  std::vector<Place> places;
  /// For each command and stream, a number of commands at the front of the
  /// list. Those of them in that stream have finished when the command starts.
  std::vector<uint32_t> clocks;
};

/// Calls `visit` with each region that `command` may touch.
template <typename Visitor>
void forEachRegion(const Command &command, Visitor visit) {
  if (const auto *copy = std::get_if<Copy>(&command)) {
    visit(copy->target.region);
    visit(copy->source.region);
    return;
  }
  if (const auto *control = std::get_if<Control>(&command)) {
    visit(control->condition.region);
    return;
  }
  for (const Argument &argument : std::get<Launch>(command).arguments) {
    if (const auto *pointer = std::get_if<Reference>(&argument))
      visit(pointer->region);
    else if (const auto *map = std::get_if<TensorMap>(&argument))
      visit(map->base.region);
  }
}

/// Calls `visit` with each region that `command` uses, and whether it writes.
template <typename Visitor>
void forEachAccess(const Command &command, Visitor visit) {
  if (const auto *launch = std::get_if<Launch>(&command)) {
    for (Region region : launch->reads)
      visit(region, false);
    for (Region region : launch->writes)
      visit(region, true);
  } else if (const auto *copy = std::get_if<Copy>(&command)) {
    visit(copy->source.region, copy->isDraw);
    visit(copy->target.region, true);
  } else {
    visit(std::get<Control>(command).condition.region, false);
  }
}

} // namespace trt::runtime

#endif // TRT_RUNTIME_COMMAND_H
