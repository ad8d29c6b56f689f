//===- FakeNccl.h - A nonblocking NCCL of one rank --------------*- C++ -*-===//

#ifndef TRT_TEST_UNIT_FAKENCCL_H
#define TRT_TEST_UNIT_FAKENCCL_H

#include <functional>

namespace trt::test {

/// An operation takes effect only when its state has been asked for a few
/// times. A new communicator is in the middle of its creation.
struct FakeCommunicator {
  int pollsLeft = 3;
  std::function<void()> work = [] {};
  /// The `ncclResult_t` that operations end with.
  int outcome = 0;
};

} // namespace trt::test

#endif // TRT_TEST_UNIT_FAKENCCL_H
