//===- Workspace.h - The device memory of one context -----------*- C++ -*-===//
//
// A context runs on one stream at a time, so memory may be handed out again as
// soon as the last command that uses it is enqueued.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_EXECUTION_WORKSPACE_H
#define TRT_LIB_RUNTIME_EXECUTION_WORKSPACE_H

#include "ErrorWord.h"
#include "Runtime/Program/Arena.h"

#include <map>

namespace trt::runtime {

class Workspace {
public:
  /// The stages of streamed weights lie before the arena.
  Workspace(std::shared_ptr<Device> device, Stages stages)
      : device(std::move(device)), stages(stages),
        placeholder(this->device, 0) {}

  size_t getScratchSize() const { return stages.getTotal(); }
  size_t getArenaCapacity() const;

  /// Replaces the memory by its own, with an arena of `size` bytes.
  void reserve(size_t size);
  /// Replaces it by the caller's. Null leaves it with none, and none to grow.
  void borrow(Address address, size_t size);

  /// Takes back what the last run held.
  void beginRun(Stream stream, bool isCapturing);

  /// Finds memory for the stages, the error word and the allocations of
  /// `segment`, and records it in `bases`. The caller cannot know what a
  /// segment needs unless it `isFirst`, so the others may go beyond borrowed
  /// memory.
  void place(const Segment &segment, const ArenaLayout &layout, bool isFirst,
             Region firstStage, std::vector<Address> &bases);

  /// Gives `region` memory of its own, until it is released or the run ends.
  Address acquire(Region region, size_t bytes);
  void release(Region region);

  /// An address on the device, for what is never accessed.
  Address getPlaceholder() const { return placeholder.getAddress(); }

  /// Waits for the device's work, on whichever stream, as the last use of this.
  void close();

  /// `place` makes one if a segment needs it and there is none.
  ErrorWord errorWord;

private:
  struct Borrowed {
    Address address;
    size_t size;
  };

  Address findMemory(size_t size, bool isFirst);
  void dropOwn();

  std::shared_ptr<Device> device;
  Stages stages;
  Buffer placeholder, own;
  std::optional<Borrowed> borrowed;
  std::map<Region, Buffer> held;
  /// By size, a power of two.
  std::multimap<size_t, Buffer> pool;

  Stream stream = nullptr;
  /// A caller's graph may run at any later time, so memory that it refers to
  /// is kept when it is replaced.
  bool isOwnCaptured = false, isCapturing = false;
  std::vector<Buffer> retired;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_EXECUTION_WORKSPACE_H
