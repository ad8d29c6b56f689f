//===- Command.h - The work that a program asks of a device -----*- C++ -*-===//
//
// Commands hold sizes but no addresses. They name memory by region (an input,
// an output, a weight or an allocation), so one list serves every run with the
// same shapes, wherever the regions then lie.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_RUNTIME_COMMAND_H
#define TRT_RUNTIME_COMMAND_H

#include <cstdint>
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
};

struct TensorMap {
  const plan::TensorMapArgument *layout;
  Reference base;
  std::vector<uint64_t> sizes, strides;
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
};

struct Copy {
  Reference target, source;
  int64_t bytes;
};

using Command = std::variant<Launch, Copy>;

/// Calls `visit` with each region that `command` may touch.
template <typename Visitor>
void forEachRegion(const Command &command, Visitor visit) {
  if (const auto *copy = std::get_if<Copy>(&command)) {
    visit(copy->target.region);
    visit(copy->source.region);
    return;
  }
  for (const Argument &argument : std::get<Launch>(command).arguments) {
    if (const auto *pointer = std::get_if<Reference>(&argument))
      visit(pointer->region);
    else if (const auto *map = std::get_if<TensorMap>(&argument))
      visit(map->base.region);
  }
}

} // namespace trt::runtime

#endif // TRT_RUNTIME_COMMAND_H
