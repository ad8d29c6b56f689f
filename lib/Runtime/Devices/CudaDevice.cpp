//===- CudaDevice.cpp - The GPU's memory, streams and clock ---------------===//

#include "CudaDevice.h"

#include "CudaDriver.h"
#include "trt/Runtime/PlanFile.h"
#include "trt/Runtime/Support.h"
#include "trt/Runtime/Targets.h"

#include <atomic>
#include <mutex>
#include <pthread.h>

using namespace trt;
using namespace trt::runtime;

/// The driver does not work in the child of a process that has used it, and may
/// wait there for threads that are gone.
static std::atomic<bool> isDriverUsed = false, isDriverLost = false;

[[gnu::constructor]] static void watchForks() {
  pthread_atfork(nullptr, nullptr, [] { isDriverLost = isDriverUsed.load(); });
}

static void checkNotForked() {
  if (isDriverLost)
    fail("CUDA does not work in the child of a fork once the parent has used "
         "it; start the process with 'spawn' or 'forkserver'");
}

static void openDriver() {
  checkNotForked();
  // A fork may come while the driver is starting.
  isDriverUsed = true;
  try {
    cuda();
  } catch (...) {
    isDriverUsed = false;
    throw;
  }
}

static CUcontext getCurrentContext() {
  openDriver();
  CUcontext context = nullptr;
  check(cuda().cuCtxGetCurrent(&context), "query the CUDA context");
  return context;
}

static CUdevice getCurrentGpu() {
  CUdevice gpu;
  check(getCurrentContext() ? cuda().cuCtxGetDevice(&gpu)
                            : cuda().cuDeviceGet(&gpu, 0),
        "find a GPU");
  return gpu;
}

/// Like the CUDA runtime, this keeps the context until the process ends.
/// Creating it again for each engine would take a good part of a second.
static CUcontext getPrimaryContext(CUdevice gpu) {
  CUcontext context;
  check(cuda().cuDevicePrimaryCtxRetain(&context, gpu),
        "create a CUDA context");
  return context;
}

static int getAttribute(CUdevice gpu, CUdevice_attribute attribute) {
  int value;
  check(cuda().cuDeviceGetAttribute(&value, attribute, gpu), "query the GPU");
  return value;
}

int runtime::getComputeCapability() {
  CUdevice gpu = getCurrentGpu();
  return 10 * getAttribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         getAttribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

std::shared_ptr<void> runtime::selectGpu(int ordinal) {
  if (ordinal == -1)
    return nullptr;
  openDriver();
  int count = countGpus();
  if (ordinal < 0 || ordinal >= count)
    fail("there is no GPU ", ordinal, "; the machine has ", count);
  CUdevice gpu;
  check(cuda().cuDeviceGet(&gpu, ordinal), "find a GPU");
  return std::make_shared<CudaScope>(getPrimaryContext(gpu));
}

/// At the highest clock, and for dense operands.
static Peaks findPeaks() {
  auto get = [gpu = getCurrentGpu()](CUdevice_attribute attribute) -> double {
    return getAttribute(gpu, attribute);
  };
  double cycles = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) * 1e3 *
                  get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  double transfers = 2e3 * get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  int chip = getComputeCapability();
  return {.bytes =
              transfers * get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8,
          .fp32Flops = cycles * (chip == 80 ? 128 : 256),
          .fp16TensorFlops = cycles * (chip / 10 == 10 ? 8192
                                       : chip == 90    ? 4096
                                       : chip == 80    ? 2048
                                                       : 1024)};
}

std::string runtime::getGpuTarget() {
  return concat("sm_", getComputeCapability());
}

std::vector<std::string> runtime::getRunnableTargets() {
  int capability = getComputeCapability();
  int64_t memory = getAttribute(
      getCurrentGpu(), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  std::vector<std::string> targets;
  for (const Target &target : kTargets)
    if (target.blockMemory <= memory &&
        (target.isPortable() ? capability >= target.instructions
                             : capability == target.capability))
      targets.emplace_back(target.name);
  return targets;
}

std::string runtime::getDefaultTarget() {
  std::vector<std::string> targets = getRunnableTargets();
  if (targets.empty())
    fail("the GPU is ", getGpuTarget(), ", which runs no target");
  return concat(
      targets.front(), ":",
      getAttribute(getCurrentGpu(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

namespace {

class CudaDevice final : public Device {
public:
  explicit CudaDevice(IGpuAllocator *allocator)
      : gpu(getCurrentGpu()), context(getCurrentContext()),
        allocator(allocator) {
    if (!context)
      context = getPrimaryContext(gpu);
  }
  ~CudaDevice() override {
    if (unreturned.empty())
      return;
    // Returning one block returns all.
    void *last = unreturned.back();
    unreturned.pop_back();
    deallocate(reinterpret_cast<Address>(last));
  }

  int getOrdinal() const override { return gpu; }
  bool isLost() const override { return isDriverLost; }
  size_t getAlignment() const override { return 16; }

  Peaks getPeaks() const override {
    CudaScope scope = enter();
    // Asking for the clocks takes milliseconds.
    std::scoped_lock lock(mutex);
    return peaks ? *peaks : peaks.emplace(findPeaks());
  }
  size_t getFreeMemory() override {
    CudaScope scope = enter();
    size_t free, total;
    check(cuda().cuMemGetInfo(&free, &total), "query the GPU's memory");
    return free;
  }

  std::unique_ptr<Module> load(const plan::Program &program) override {
    checkNotForked();
    return loadCudaModule(*this, context, program);
  }

  Address allocate(size_t bytes) override {
    CudaScope scope = enter();
    if (allocator)
      return askAllocator(bytes);
    CUdeviceptr address;
    check(cuda().cuMemAlloc(&address, bytes),
          concat("allocate ", bytes, " bytes on the GPU"));
    return address;
  }
  void deallocate(Address address) noexcept override {
    if (isDriverLost)
      return;
    CudaScope scope(context);
    if (!allocator)
      return (void)cuda().cuMemFree(address);
    for (void *memory : retire(reinterpret_cast<void *>(address)))
      allocator->deallocateAsync(memory, nullptr);
  }

  std::shared_ptr<std::byte> allocatePinned(size_t bytes) override {
    CudaScope scope = enter();
    void *memory;
    check(cuda().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
          concat("pin ", bytes, " bytes of host memory"));
    return {static_cast<std::byte *>(memory), [owner = context](void *pinned) {
              if (isDriverLost)
                return;
              CudaScope scope(owner);
              cuda().cuMemFreeHost(pinned);
            }};
  }
  bool isOnHost(const void *pointer) override {
    checkNotForked();
    auto ask = [&](CUpointer_attribute attribute) {
      // The driver fails for memory that it does not know, which is the host's.
      unsigned value = 0;
      cuda().cuPointerGetAttribute(&value, attribute,
                                   reinterpret_cast<CUdeviceptr>(pointer));
      return value;
    };
    return ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE) != CU_MEMORYTYPE_DEVICE ||
           ask(CU_POINTER_ATTRIBUTE_IS_MANAGED);
  }

  void upload(Address target, const void *source, size_t bytes,
              Stream stream) override {
    CudaScope scope = enter();
    if (bytes)
      check(cuda().cuMemcpyHtoDAsync(target, source, bytes, stream),
            "copy to the GPU");
    synchronize(stream);
  }
  void download(void *target, Address source, size_t bytes,
                Stream stream) override {
    CudaScope scope = enter();
    if (bytes)
      check(cuda().cuMemcpyDtoHAsync(target, source, bytes, stream),
            "copy from the GPU");
    synchronize(stream);
  }
  void copy(Address target, Address source, size_t bytes,
            Stream stream) override {
    CudaScope scope = enter();
    if (bytes && target != source)
      check(cuda().cuMemcpyDtoDAsync(target, source, bytes, stream),
            "copy on the GPU");
  }

  void synchronize(Stream stream) override {
    CudaScope scope = enter();
    check(cuda().cuStreamSynchronize(stream), "finish the GPU's work");
  }
  bool isCapturing(Stream stream) override {
    CudaScope scope = enter();
    CUstreamCaptureStatus status;
    check(cuda().cuStreamIsCapturing(stream, &status), "query the stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }
  std::optional<uint64_t> getCaptureId(Stream stream) override {
    CudaScope scope = enter();
    CUstreamCaptureStatus status;
    cuuint64_t id = 0;
    check(cuda().cuStreamGetCaptureInfo(stream, &status, &id, nullptr, nullptr,
                                        nullptr, nullptr),
          "query the stream");
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
      return std::nullopt;
    return id;
  }

  void record(Event event, Stream stream) override {
    CudaScope scope = enter();
    check(cuda().cuEventRecord(event, stream), "record an event");
  }
  std::shared_ptr<CUstream_st> createStream() override {
    CudaScope scope = enter();
    return {makeStream().release(), [](CUstream stream) {
              if (!isDriverLost)
                CudaDeleter()(stream);
            }};
  }
  void activate(const std::function<void()> &body) override {
    CudaScope scope = enter();
    body();
  }

  std::vector<float> time(size_t count, Stream stream,
                          const std::function<void()> &enqueue) override {
    CudaScope scope = enter();
    std::vector<Owned<CUevent>> events(2 * count);
    for (Owned<CUevent> &event : events)
      event = makeEvent(CU_EVENT_DEFAULT);

    // Waiting only at the end lets the host run ahead of the GPU.
    for (size_t i = 0; i < events.size(); ++i) {
      if (i % 2)
        enqueue();
      check(cuda().cuEventRecord(events[i].get(), stream), "record an event");
    }
    synchronize(stream);

    std::vector<float> times(count);
    for (size_t i = 0; i < count; ++i)
      check(cuda().cuEventElapsedTime(&times[i], events[2 * i].get(),
                                      events[2 * i + 1].get()),
            "read an event's time");
    return times;
  }

private:
  CudaScope enter() const {
    checkNotForked();
    return CudaScope(context);
  }

  /// Returns the memory that no kernel uses any more. While the program
  /// captures a graph, nothing can wait for kernels, and `memory` is left for
  /// next time.
  std::vector<void *> retire(void *memory) {
    std::scoped_lock lock(mutex);
    unreturned.push_back(memory);
    // Holding this while waiting could keep a collective's peer from starting.
    getCaptureMutex().lock();
    getCaptureMutex().unlock();
    if (cuda().cuCtxSynchronize() == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
      return {};
    return std::exchange(unreturned, {});
  }

  Address askAllocator(size_t bytes) {
    void *memory =
        allocator->allocateAsync(bytes, plan::kAlignment, 0, nullptr);
    auto address = reinterpret_cast<Address>(memory);
    if (!memory)
      fail("the GPU allocator could not supply ", bytes, " bytes");
    // The memory is for any stream, not only for the one that it was ordered
    // on.
    CUresult result = cuda().cuStreamSynchronize(nullptr);
    if (result == CUDA_SUCCESS && address % plan::kAlignment == 0)
      return address;
    allocator->deallocateAsync(memory, nullptr);
    check(result, "wait for the GPU allocator");
    fail("expected the GPU allocator to align memory to ", plan::kAlignment,
         " bytes");
  }

  CUdevice gpu;
  CUcontext context;
  IGpuAllocator *allocator;
  /// The allocator's memory that kernels may still use.
  std::vector<void *> unreturned;
  mutable std::mutex mutex;
  mutable std::optional<Peaks> peaks;
};

} // namespace

std::shared_ptr<Device> runtime::openCudaDevice(IGpuAllocator *allocator) {
  return std::make_shared<CudaDevice>(allocator);
}

int runtime::countGpus() {
  try {
    openDriver();
  } catch (const std::runtime_error &) {
    return 0;
  }
  int count;
  check(cuda().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

std::shared_ptr<Device> runtime::openGpu(int ordinal) {
  std::shared_ptr<void> scope = selectGpu(ordinal);
  return openCudaDevice();
}
