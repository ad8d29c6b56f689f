//===- Workspace.cpp - The device memory of one context -------------------===//

#include "Workspace.h"

#include <bit>

using namespace trt;
using namespace trt::runtime;

size_t Workspace::getArenaCapacity() const {
  size_t size = borrowed ? borrowed->size : own.getSize();
  return size - std::min(size, getScratchSize());
}

void Workspace::dropOwn() {
  if (isOwnCaptured)
    retired.push_back(std::move(own));
  // Freeing waits for the work that still uses the memory.
  own = Buffer();
  isOwnCaptured = false;
}

void Workspace::close() {
  // Freeing waits for all streams, of which the caller may have destroyed some.
  placeholder = Buffer();
}

void Workspace::reserve(size_t size) {
  // The old memory and the new need not fit at once.
  dropOwn();
  own = Buffer(device, getScratchSize() + size);
}

void Workspace::borrow(Address address, size_t size) {
  // A caller who overlooks a refusal must not run in the memory before it.
  if (!std::exchange(borrowed, Borrowed{0, 0}))
    dropOwn();
  if (address % plan::kAlignment && device->getOrdinal() >= 0)
    fail("expected device memory that is aligned to ", plan::kAlignment,
         " bytes, got the address ", reinterpret_cast<void *>(address));
  borrowed = Borrowed{address, address ? size : 0};
}

void Workspace::beginRun(Stream runStream, bool isRunCaptured) {
  stream = runStream;
  isCapturing = isRunCaptured;
  while (!held.empty())
    release(held.begin()->first);
}

Address Workspace::findMemory(size_t arenaSize, bool isFirst) {
  size_t size = getScratchSize() + arenaSize;
  if (borrowed && size <= borrowed->size)
    return size ? borrowed->address : getPlaceholder();
  if (borrowed && isFirst)
    fail("these shapes need ", size,
         " bytes of device memory, but the context ", "was given ",
         borrowed->size, "; see setDeviceMemoryV2");
  if (size > own.getSize() || !own.getAddress()) {
    // Nothing may be freed, or waited for, during a capture.
    isOwnCaptured |= isCapturing;
    if (!isOwnCaptured)
      device->synchronize(stream);
    // Slack keeps a sequence that grows step by step from allocating each time.
    reserve(std::max(arenaSize, plan::alignUp(own.getSize() / 4 * 5)));
  }
  isOwnCaptured |= isCapturing;
  return own.getAddress();
}

void Workspace::place(const Segment &segment, const ArenaLayout &layout,
                      bool isFirst, Region firstStage,
                      std::vector<Address> &bases) {
  Address memory = findMemory(layout.size, isFirst);
  bases[firstStage] = memory;
  bases[firstStage + 1] = memory + stages.bytes[0];
  if (segment.errorWord) {
    if (!errorWord.getAddress())
      errorWord = ErrorWord(*device);
    bases[*segment.errorWord] = errorWord.getAddress();
  }
  Address arena = memory + getScratchSize();
  for (size_t i = 0; i < segment.allocations.size(); ++i) {
    const Allocation &allocation = segment.allocations[i];
    bases[allocation.region] =
        allocation.escapes ? acquire(allocation.region, allocation.bytes)
                           : arena + layout.offsets[i];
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
