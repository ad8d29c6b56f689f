//===- Arena.cpp - Placement of activations by liveness -------------------===//
//
// The largest block goes first, each into the tightest gap that the blocks
// which are live beside it leave.
//
//===----------------------------------------------------------------------===//

#include "Arena.h"

#include "StreamAssignment.h"

#include <limits>

using namespace trt;
using namespace trt::runtime;

namespace {

struct Block {
  size_t allocation;
  size_t size;
  /// The last command that uses it in each stream, while blocks are being
  /// found.
  std::span<const std::optional<size_t>> ends;
  /// The blocks that are live at some time when this one is.
  std::vector<Block *> conflicts;
  std::optional<size_t> offset;
};

} // namespace

/// Beyond any machine's memory, yet far from overflowing a sum of two.
constexpr size_t kMaxArenaSize = size_t(1) << 56;

/// Branches may make the arena this much larger than the live peak.
constexpr double kMaxOverhead = 1.2;

/// For each region and stream, the last command that needs the region there.
static std::vector<std::optional<size_t>>
findLastUses(const Segment &segment, const StreamAssignment &streams) {
  std::vector<std::optional<size_t>> lastUses(segment.regionSizes.size() *
                                              streams.count);
  // What a loop on the device takes from outside, its next iteration needs
  // again.
  struct Scope {
    std::optional<size_t> loopStart;
    std::vector<Region> outer;
  };
  std::vector<Scope> scopes;
  std::vector<std::optional<size_t>> firstUses(segment.regionSizes.size());
  for (size_t i = 0; i < segment.commands.size(); ++i) {
    uint32_t stream = streams.places.empty() ? 0 : streams.places[i].stream;
    forEachRegion(segment.commands[i], [&](Region region) {
      lastUses[region * streams.count + stream] = i;
      firstUses[region] = firstUses[region].value_or(i);
      for (Scope &scope : scopes)
        if (firstUses[region] < scope.loopStart)
          scope.outer.push_back(region);
    });
    const auto *control = std::get_if<Control>(&segment.commands[i]);
    if (control && control->kind == Control::End) {
      for (Region region : scopes.back().outer)
        lastUses[region * streams.count] = i;
      scopes.pop_back();
    } else if (control && control->kind != Control::Else) {
      scopes.emplace_back();
      if (control->kind == Control::While)
        scopes.back().loopStart = i;
    }
  }
  return lastUses;
}

/// Returns a block for each allocation that a command uses, by first use.
static std::vector<Block> findBlocks(const Segment &segment, Sizing sizing,
                                     const StreamAssignment &streams,
                                     size_t &livePeak) {
  std::vector<std::optional<size_t>> lastUses = findLastUses(segment, streams);
  std::vector<const Allocation *> unused(segment.regionSizes.size());
  for (const Allocation &allocation : segment.allocations)
    if (!allocation.escapes)
      unused[allocation.region] = &allocation;

  std::vector<Block> blocks;
  blocks.reserve(segment.allocations.size());
  // With one stream, what is dead for a command is dead for all that follow it.
  std::vector<Block *> candidates;
  for (size_t i = 0; i < segment.commands.size(); ++i) {
    auto isDead = [&](const Block *block) {
      return std::ranges::all_of(block->ends, [&](std::optional<size_t> end) {
        return !end || streams.precedes(*end, i);
      });
    };
    if (streams.count == 1)
      std::erase_if(candidates, isDead);
    forEachRegion(segment.commands[i], [&](Region region) {
      const Allocation *allocation = std::exchange(unused[region], nullptr);
      if (!allocation)
        return;
      int64_t bytes =
          std::max(allocation->bytes,
                   sizing == Sizing::Bounded ? allocation->maxBytes : 0);
      blocks.push_back(
          {size_t(allocation - segment.allocations.data()),
           plan::alignUp(bytes),
           std::span(lastUses).subspan(region * streams.count, streams.count)});
      Block &block = blocks.back();
      size_t live = block.size;
      for (Block *other : candidates) {
        if (isDead(other))
          continue;
        other->conflicts.push_back(&block);
        block.conflicts.push_back(other);
        live += other->size;
      }
      livePeak = std::max(livePeak, live);
      candidates.push_back(&block);
    });
  }
  return blocks;
}

static size_t findOffset(Block &block) {
  std::erase_if(block.conflicts, [](Block *other) { return !other->offset; });
  std::ranges::sort(block.conflicts, {},
                    [](Block *other) { return *other->offset; });

  std::optional<size_t> best;
  size_t bestGap = std::numeric_limits<size_t>::max(), end = 0;
  for (Block *other : block.conflicts) {
    size_t gap = std::max(*other->offset, end) - end;
    if (gap >= block.size && gap < bestGap) {
      best = end;
      bestGap = gap;
    }
    end = std::max(end, *other->offset + other->size);
  }
  return best.value_or(end);
}

ArenaLayout runtime::layOutArena(const Segment &segment, Sizing sizing,
                                 const StreamAssignment &streams) {
  ArenaLayout layout = {std::vector<size_t>(segment.allocations.size())};
  std::vector<Block> blocks =
      findBlocks(segment, sizing, streams, layout.livePeak);
  std::vector<Block *> order;
  for (Block &block : blocks)
    order.push_back(&block);
  std::ranges::sort(order, [](Block *lhs, Block *rhs) {
    return lhs->size != rhs->size ? lhs->size > rhs->size : lhs < rhs;
  });

  for (Block *block : order) {
    size_t offset = findOffset(*block);
    block->offset = layout.offsets[block->allocation] = offset;
    layout.size = std::max(layout.size, offset + block->size);
    if (layout.size > kMaxArenaSize)
      fail("the activations need more than ", kMaxArenaSize, " bytes");
  }
  return layout;
}

bool runtime::haveSameBlocks(const Segment &a, const Segment &b) {
  auto describe = [](const Allocation &x) {
    return std::tuple(x.region, plan::alignUp(x.bytes), x.escapes);
  };
  auto listUses = [](const Segment &segment) {
    std::vector<std::pair<size_t, Region>> uses;
    for (size_t i = 0; i < segment.commands.size(); ++i)
      forEachRegion(segment.commands[i],
                    [&](Region region) { uses.emplace_back(i, region); });
    return uses;
  };
  return std::ranges::equal(a.allocations, b.allocations, {}, describe,
                            describe) &&
         !hasControls(a.commands) && !hasControls(b.commands) &&
         listUses(a) == listUses(b);
}

void runtime::tightenBounds(Segment &segment, const ProfileNeeds &needs) {
  for (Allocation &allocation : segment.allocations)
    if (auto found = needs.maxBytes.find(allocation.instruction);
        found != needs.maxBytes.end())
      allocation.maxBytes = std::min(allocation.maxBytes, found->second);
}

Placement runtime::place(const Segment &segment, const LoadedProgram &loaded,
                         size_t capacity, bool mayBranch) {
  // Exact sizes keep small shapes close together, which suits the caches. But
  // greedy placement is not monotonic: smaller blocks may pack worse.
  ArenaLayout serial = layOutArena(segment, Sizing::Exact);
  if (serial.size > capacity) {
    ArenaLayout bounded = layOutArena(segment, Sizing::Bounded);
    bounded.livePeak = serial.livePeak;
    if (bounded.size <= capacity)
      return {assignStreams(segment, loaded, 1), std::move(bounded)};
    capacity = SIZE_MAX;
  }

  size_t limit = std::max(
      serial.size, std::min<size_t>(kMaxOverhead * serial.livePeak, capacity));
  for (uint32_t count = mayBranch ? loaded.getMaxStreams() : 1; count > 1;) {
    StreamAssignment streams = assignStreams(segment, loaded, count);
    if (streams.count == 1)
      break;
    ArenaLayout layout = layOutArena(segment, Sizing::Exact, streams);
    layout.livePeak = serial.livePeak;
    if (layout.size <= limit)
      return {std::move(streams), std::move(layout)};
    count = std::min(count, streams.count) - 1;
  }
  // The copies of streamed weights touch no activation, so they still get
  // their own stream.
  return {assignStreams(segment, loaded, 1), std::move(serial)};
}
