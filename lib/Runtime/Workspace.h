//===- Workspace.h - The device memory of one context -----------*- C++ -*-===//
//
// A context runs on one stream at a time, so memory may be handed out again as
// soon as the last command that uses it is enqueued.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_WORKSPACE_H
#define TRT_LIB_RUNTIME_WORKSPACE_H

#include "Arena.h"

#include <map>

namespace trt::runtime {

class Workspace {
public:
  Workspace(std::shared_ptr<Device> device, size_t arenaSize);

  /// Lays out `segment`, within the present arena if possible.
  ArenaLayout layOut(const Segment &segment) const;

  /// Takes back what the last run held.
  void beginRun(Stream stream, bool isCapturing);

  /// Finds memory for the allocations of `segment`, and records it in `bases`.
  void place(const Segment &segment, const ArenaLayout &layout,
             std::vector<Address> &bases);

  /// Gives `region` memory of its own, until it is released or the run ends.
  Address acquire(Region region, size_t bytes);
  void release(Region region);

private:
  void growArena(size_t size);

  std::shared_ptr<Device> device;
  Buffer arena;
  std::map<Region, Buffer> held;
  /// By size, a power of two.
  std::multimap<size_t, Buffer> pool;

  Stream stream = nullptr;
  /// A caller's graph may run at any later time, so the arenas that it refers
  /// to are kept when they are outgrown.
  bool isArenaCaptured = false, isCapturing = false;
  std::vector<Buffer> outgrownArenas;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_WORKSPACE_H
