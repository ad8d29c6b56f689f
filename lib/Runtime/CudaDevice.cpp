//===- CudaDevice.cpp - The GPU's memory, streams and clock ---------------===//

#include "CudaDevice.h"

#include "CudaDriver.h"
#include "trt/Runtime/Support.h"

using namespace trt;
using namespace trt::runtime;

static CUcontext getCurrentContext() {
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

int runtime::getComputeCapability() {
  auto get = [gpu = getCurrentGpu()](CUdevice_attribute attribute) {
    int value;
    check(cuda().cuDeviceGetAttribute(&value, attribute, gpu), "query the GPU");
    return value;
  };
  return 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

std::string runtime::getGpuTarget() {
  return concat("sm_", getComputeCapability());
}

std::vector<std::string> runtime::getRunnableTargets() {
  int capability = getComputeCapability();
  std::vector<std::string> targets;
  // No later chip has Hopper's tensor core instructions.
  if (capability == 90)
    targets.emplace_back("sm_90");
  if (capability >= 80)
    targets.emplace_back("sm_80");
  return targets;
}

namespace {

class CudaDevice final : public Device {
public:
  CudaDevice() : gpu(getCurrentGpu()), context(getCurrentContext()) {
    // Like the CUDA runtime, keep the primary context until the process ends.
    // Creating it again for each engine would take a good part of a second.
    if (!context)
      check(cuda().cuDevicePrimaryCtxRetain(&context, gpu),
            "create a CUDA context");
  }

  int getOrdinal() const override { return gpu; }
  size_t getAlignment() const override { return 16; }

  std::unique_ptr<Module> load(const plan::Program &program) override {
    return loadCudaModule(*this, context, program);
  }

  Address allocate(size_t bytes) override {
    CudaScope scope(context);
    CUdeviceptr address;
    check(cuda().cuMemAlloc(&address, bytes),
          concat("allocate ", bytes, " bytes on the GPU"));
    return address;
  }
  void deallocate(Address address) noexcept override {
    CudaScope scope(context);
    cuda().cuMemFree(address);
  }

  void upload(Address target, const void *source, size_t bytes,
              Stream stream) override {
    CudaScope scope(context);
    if (bytes)
      check(cuda().cuMemcpyHtoDAsync(target, source, bytes, stream),
            "copy to the GPU");
    synchronize(stream);
  }
  void download(void *target, Address source, size_t bytes,
                Stream stream) override {
    CudaScope scope(context);
    if (bytes)
      check(cuda().cuMemcpyDtoHAsync(target, source, bytes, stream),
            "copy from the GPU");
    synchronize(stream);
  }
  void copy(Address target, Address source, size_t bytes,
            Stream stream) override {
    CudaScope scope(context);
    if (bytes && target != source)
      check(cuda().cuMemcpyDtoDAsync(target, source, bytes, stream),
            "copy on the GPU");
  }

  void synchronize(Stream stream) override {
    CudaScope scope(context);
    check(cuda().cuStreamSynchronize(stream), "finish the GPU's work");
  }
  bool isCapturing(Stream stream) override {
    CudaScope scope(context);
    CUstreamCaptureStatus status;
    check(cuda().cuStreamIsCapturing(stream, &status), "query the stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  std::vector<float> time(size_t count, Stream stream,
                          const std::function<void()> &enqueue) override {
    CudaScope scope(context);
    std::vector<Owned<CUevent>> events(2 * count);
    for (Owned<CUevent> &event : events) {
      CUevent handle;
      check(cuda().cuEventCreate(&handle, CU_EVENT_DEFAULT), "create an event");
      event.reset(handle);
    }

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
  CUdevice gpu;
  CUcontext context;
};

} // namespace

std::shared_ptr<Device> runtime::openCudaDevice() {
  return std::make_shared<CudaDevice>();
}
