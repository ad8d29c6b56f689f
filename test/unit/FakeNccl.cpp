//===- FakeNccl.cpp - A nonblocking NCCL of one rank ----------------------===//

#include "FakeNccl.h"

#include <cstring>

using trt::test::FakeCommunicator;

constexpr int kSuccess = 0, kInvalidArgument = 4, kInProgress = 7;

extern "C" {

const char *ncclGetErrorString(int) { return "fake"; }

int ncclCommGetAsyncError(FakeCommunicator *communicator, int *state) {
  if (communicator->pollsLeft && --communicator->pollsLeft == 0)
    communicator->work();
  *state = communicator->pollsLeft ? kInProgress : communicator->outcome;
  return kSuccess;
}

int ncclCommCount(FakeCommunicator *communicator, int *count) {
  *count = 1;
  return communicator->pollsLeft ? kInvalidArgument : kSuccess;
}

int ncclAllGather(const void *input, void *output, size_t bytes, int,
                  FakeCommunicator *communicator, void *) {
  communicator->pollsLeft = 3;
  communicator->work = [=] { std::memcpy(output, input, bytes); };
  return kInProgress;
}
}
