//===- Device.cpp - Devices that work in host memory ----------------------===//

#include "trt/Runtime/Device.h"

#include "Runtime/Program/LoadedProgram.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

using namespace trt;
using namespace trt::runtime;

static Mutex hostDeviceMutex;
constinit static std::shared_ptr<Device> hostDevice;

void runtime::registerHostDevice(std::shared_ptr<Device> device) {
  std::scoped_lock lock(hostDeviceMutex);
  hostDevice = std::move(device);
}

std::shared_ptr<Device> runtime::getHostDevice() {
  std::scoped_lock lock(hostDeviceMutex);
  return hostDevice;
}

/// Returns the position of the next control that is not nested further, going
/// by `step` from `position`.
static size_t findPartner(std::span<const Command> commands, size_t position,
                          int step) {
  for (int depth = 0;;) {
    position += step;
    const auto *control = std::get_if<Control>(&commands[position]);
    if (!control)
      continue;
    if (control->kind != Control::Else)
      depth += control->kind == Control::End ? -step : step;
    if (depth < 0 || (depth == 0 && control->kind == Control::Else))
      return position;
  }
}

void Device::follow(std::span<const Command> commands, Bases bases,
                    Stream stream, const std::function<void(size_t)> &run) {
  for (size_t i = 0; i < commands.size();) {
    const auto *control = std::get_if<Control>(&commands[i]);
    if (!control) {
      run(i++);
    } else if (control->kind == Control::End) {
      size_t start = findPartner(commands, i, -1);
      bool repeats = std::get<Control>(commands[start]).kind == Control::While;
      i = repeats ? start : i + 1;
    } else {
      int64_t enters = 0;
      if (control->kind != Control::Else)
        download(&enters, control->condition.resolve(bases), sizeof(enters),
                 stream);
      i = (enters ? i : findPartner(commands, i, 1)) + 1;
    }
  }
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

std::shared_ptr<std::byte> SynchronousDevice::allocatePinned(size_t bytes) {
  return {reinterpret_cast<std::byte *>(allocate(bytes)), std::free};
}

size_t SynchronousDevice::getFreeMemory() {
  return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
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
