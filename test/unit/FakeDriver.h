//===- FakeDriver.h - A CUDA driver that runs on the host -------*- C++ -*-===//
//
// Its memory is host memory, and it finishes each call before it returns,
// unless it is told to defer work. Every kernel is `addToEach`, but for one
// named "check". A graph runs its nodes as far from the order of their capture
// as its edges allow, so that a missing edge changes the result. It has two
// GPUs, and is also a tool that NVTX attaches to.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_TEST_UNIT_FAKEDRIVER_H
#define TRT_TEST_UNIT_FAKEDRIVER_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace trt::test {

/// Takes (int64_t *target, const int64_t *source, int64_t addend).
inline void addToEach(const int64_t *arguments, int64_t block) {
  reinterpret_cast<int64_t *>(arguments[0])[block] =
      reinterpret_cast<const int64_t *>(arguments[1])[block] + arguments[2];
}

/// Takes (uint32_t *errorWord, const int64_t *source, int64_t code), and
/// reports an element that is negative.
inline void checkEach(const int64_t *arguments, int64_t block) {
  auto *word = reinterpret_cast<uint32_t *>(arguments[0]);
  if (reinterpret_cast<const int64_t *>(arguments[1])[block] < 0 && !*word)
    *word = arguments[2];
}

/// Each thread has its own, and must free what it allocates.
struct DriverState {
  int computeCapability = 90, version = 13000, multiprocessors = 1;
  /// What loading a module returns.
  int loadResult = 0;
  size_t allocations = 0, frees = 0, allocatedBytes = 0, synchronizations = 0;
  /// The first byte of the last image to be loaded.
  char image = 0;
  size_t launches = 0, dependentLaunches = 0;
  size_t instantiations = 0, replays = 0, patches = 0;
  size_t liveBytes = 0, freeBytes = size_t(1) << 30, uploadedBytes = 0;
  /// How often a graph has run a node before one that was captured earlier.
  size_t overtakings = 0;
  size_t pinnedAllocations = 0;
  /// Whether another thread captures a graph, or synchronizes during a capture.
  bool othersCapture = false, othersSynchronize = false;
  /// Whether work waits in `pending` until something synchronizes or frees.
  bool defersWork = false;
  std::vector<std::function<void()>> pending;
  /// The first that were opened.
  std::vector<std::string> ranges;
};

__attribute__((visibility("default"))) DriverState &getDriverState();

} // namespace trt::test

#endif // TRT_TEST_UNIT_FAKEDRIVER_H
