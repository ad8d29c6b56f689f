//===- Device.cpp - Devices that work in host memory ----------------------===//

#include "trt/Runtime/Device.h"

#include "Engine.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>

using namespace trt;
using namespace trt::runtime;

static std::mutex hostDeviceMutex;
constinit static std::shared_ptr<Device> hostDevice;

void runtime::registerHostDevice(std::shared_ptr<Device> device) {
  std::scoped_lock lock(hostDeviceMutex);
  hostDevice = std::move(device);
}

std::shared_ptr<Device> runtime::getHostDevice() {
  std::scoped_lock lock(hostDeviceMutex);
  return hostDevice;
}

Address SynchronousDevice::allocate(size_t bytes) {
  void *memory = nullptr;
  if (posix_memalign(&memory, plan::kAlignment, bytes))
    fail("cannot allocate ", bytes, " bytes of host memory");
  return reinterpret_cast<Address>(memory);
}

void SynchronousDevice::deallocate(Address address) noexcept {
  std::free(reinterpret_cast<void *>(address));
}

void SynchronousDevice::upload(Address target, const void *source, size_t bytes,
                               Stream stream) {
  copy(target, reinterpret_cast<Address>(source), bytes, stream);
}

void SynchronousDevice::download(void *target, Address source, size_t bytes,
                                 Stream stream) {
  copy(reinterpret_cast<Address>(target), source, bytes, stream);
}

void SynchronousDevice::copy(Address target, Address source, size_t bytes,
                             Stream) {
  if (bytes && target != source)
    std::memmove(reinterpret_cast<void *>(target),
                 reinterpret_cast<const void *>(source), bytes);
}

std::vector<float>
SynchronousDevice::time(size_t count, Stream,
                        const std::function<void()> &enqueue) {
  using Clock = std::chrono::steady_clock;
  std::vector<float> times(count);
  for (float &time : times) {
    Clock::time_point start = Clock::now();
    enqueue();
    time =
        std::chrono::duration<float, std::milli>(Clock::now() - start).count();
  }
  return times;
}
