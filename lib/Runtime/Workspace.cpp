//===- Workspace.cpp - The device memory of one context -------------------===//

#include "Workspace.h"

#include <bit>

using namespace trt;
using namespace trt::runtime;

Workspace::Workspace(std::shared_ptr<Device> device, size_t arenaSize)
    : device(device), arena(device, arenaSize) {}

ArenaLayout Workspace::layOut(const Segment &segment) const {
  // Exact sizes keep small shapes close together, which suits the caches. But
  // greedy placement is not monotonic: smaller blocks may pack worse.
  ArenaLayout exact = layOutArena(segment, Sizing::Exact);
  if (exact.size <= arena.getSize())
    return exact;
  ArenaLayout bounded = layOutArena(segment, Sizing::Bounded);
  return bounded.size <= arena.getSize() ? bounded : exact;
}

void Workspace::beginRun(Stream runStream, bool isRunCaptured) {
  stream = runStream;
  isCapturing = isRunCaptured;
  while (!held.empty())
    release(held.begin()->first);
}

void Workspace::growArena(size_t size) {
  // Slack keeps a sequence that grows step by step from allocating each time.
  size = std::max(size, plan::alignUp(arena.getSize() + arena.getSize() / 4));
  if (isArenaCaptured || isCapturing)
    outgrownArenas.push_back(std::move(arena));
  else
    device->synchronize(stream);
  // Both need not fit at once.
  arena = Buffer();
  arena = Buffer(device, size);
  isArenaCaptured = false;
}

void Workspace::place(const Segment &segment, const ArenaLayout &layout,
                      std::vector<Address> &bases) {
  if (layout.size > arena.getSize() || !arena.getAddress())
    growArena(layout.size);
  isArenaCaptured |= isCapturing;
  for (size_t i = 0; i < segment.allocations.size(); ++i) {
    const Allocation &allocation = segment.allocations[i];
    bases[allocation.region] =
        allocation.escapes ? acquire(allocation.region, allocation.bytes)
                           : arena.getAddress() + layout.offsets[i];
  }
}

Address Workspace::acquire(Region region, size_t bytes) {
  size_t size = std::bit_ceil(std::max(bytes, plan::kAlignment));
  auto free = pool.extract(size);
  Buffer buffer = free ? std::move(free.mapped()) : Buffer(device, size);
  return (held[region] = std::move(buffer)).getAddress();
}

void Workspace::release(Region region) {
  Buffer buffer = std::move(held.extract(region).mapped());
  size_t size = buffer.getSize();
  pool.emplace(size, std::move(buffer));
}
