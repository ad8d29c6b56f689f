//===- Arena.cpp - Placement of activations by liveness -------------------===//
//
// The largest block goes first, each into the tightest gap that the blocks
// which are live beside it leave.
//
//===----------------------------------------------------------------------===//

#include "Arena.h"

#include <limits>

using namespace trt;
using namespace trt::runtime;

namespace {

struct Block {
  size_t allocation;
  size_t size;
  /// The last command that uses it.
  size_t end;
  /// The blocks that are live at some time when this one is.
  std::vector<Block *> conflicts;
  std::optional<size_t> offset;
};

} // namespace

/// Beyond any machine's memory, yet far from overflowing a sum of two.
constexpr size_t kMaxArenaSize = size_t(1) << 56;

/// Returns a block for each allocation that a command uses, by first use.
static std::vector<Block> findBlocks(const Segment &segment, Sizing sizing) {
  std::vector<size_t> lastUses(segment.regionCount);
  for (size_t i = 0; i < segment.commands.size(); ++i)
    forEachRegion(segment.commands[i],
                  [&](Region region) { lastUses[region] = i; });

  std::vector<const Allocation *> unused(segment.regionCount);
  for (const Allocation &allocation : segment.allocations)
    if (!allocation.escapes)
      unused[allocation.region] = &allocation;

  std::vector<Block> blocks;
  blocks.reserve(segment.allocations.size());
  std::vector<Block *> live;
  for (size_t i = 0; i < segment.commands.size(); ++i) {
    std::erase_if(live, [&](Block *block) { return block->end < i; });
    forEachRegion(segment.commands[i], [&](Region region) {
      const Allocation *allocation = std::exchange(unused[region], nullptr);
      if (!allocation)
        return;
      int64_t bytes =
          std::max(allocation->bytes,
                   sizing == Sizing::Bounded ? allocation->maxBytes : 0);
      blocks.push_back({size_t(allocation - segment.allocations.data()),
                        plan::alignUp(bytes), lastUses[region], live});
      for (Block *other : live)
        other->conflicts.push_back(&blocks.back());
      live.push_back(&blocks.back());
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

ArenaLayout runtime::layOutArena(const Segment &segment, Sizing sizing) {
  std::vector<Block> blocks = findBlocks(segment, sizing);
  std::vector<Block *> order;
  for (Block &block : blocks)
    order.push_back(&block);
  std::ranges::sort(order, [](Block *lhs, Block *rhs) {
    return lhs->size != rhs->size ? lhs->size > rhs->size : lhs < rhs;
  });

  ArenaLayout layout = {std::vector<size_t>(segment.allocations.size())};
  for (Block *block : order) {
    size_t offset = findOffset(*block);
    block->offset = layout.offsets[block->allocation] = offset;
    layout.size = std::max(layout.size, offset + block->size);
    if (layout.size > kMaxArenaSize)
      fail("the activations need more than ", kMaxArenaSize, " bytes");
  }
  return layout;
}
