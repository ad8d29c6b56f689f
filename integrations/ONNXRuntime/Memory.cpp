//===- Memory.cpp - A GPU's memory, for ONNX Runtime ----------------------===//

#include "Memory.h"

#include <bit>

namespace trt::ort {

/// Opens a GPU when it is first used.
static std::shared_ptr<runtime::Device> getGpu(const OrtMemoryDevice *memory) {
  static std::mutex mutex;
  static std::map<uint32_t, std::shared_ptr<runtime::Device>> gpus;
  std::scoped_lock lock(mutex);
  uint32_t ordinal = Ort::GetEpApi().MemoryDevice_GetDeviceId(memory);
  std::shared_ptr<runtime::Device> &gpu = gpus[ordinal];
  return gpu ? gpu : gpu = runtime::openGpu(ordinal);
}

Allocator::Allocator(const OrtMemoryInfo *info)
    : OrtAllocator{kOldestVersion}, info(info) {
  Alloc = Reserve = [](OrtAllocator *self, size_t size) {
    return static_cast<Allocator *>(self)->allocate(size);
  };
  Free = [](OrtAllocator *self, void *pointer) {
    static_cast<Allocator *>(self)->release(pointer);
  };
  Info = [](const OrtAllocator *self) {
    return static_cast<const Allocator *>(self)->info;
  };
}

void *Allocator::allocate(size_t size) noexcept {
  std::scoped_lock lock(mutex);
  size = std::bit_ceil(size);
  // If memory runs out, the second attempt has that of the unused blocks.
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      auto kept = unused.extract(size);
      runtime::Buffer buffer =
          kept ? std::move(kept.mapped())
               : runtime::Buffer(
                     getGpu(Ort::GetEpApi().MemoryInfo_GetMemoryDevice(info)),
                     size);
      void *pointer = buffer.getPointer();
      used[pointer] = std::move(buffer);
      return pointer;
    } catch (const std::exception &) {
      unused.clear();
    }
  }
  return nullptr;
}

void Allocator::release(void *pointer) noexcept {
  std::scoped_lock lock(mutex);
  if (auto block = used.extract(pointer))
    unused.emplace(block.mapped().getSize(), std::move(block.mapped()));
}

bool isOnHost(const OrtMemoryDevice *memory) {
  const OrtEpApi &api = Ort::GetEpApi();
  return api.MemoryDevice_GetDeviceType(memory) ==
             OrtMemoryInfoDeviceType_CPU ||
         api.MemoryDevice_GetMemoryType(memory) ==
             OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool isOnGpu(const OrtMemoryDevice *memory) {
  return !isOnHost(memory) &&
         Ort::GetEpApi().MemoryDevice_GetVendorId(memory) == kNVIDIA;
}

Transfer::Transfer() : OrtDataTransferImpl{kOldestVersion} {
  Release = [](OrtDataTransferImpl *self) noexcept {
    delete static_cast<Transfer *>(self);
  };
  CanCopy = [](const OrtDataTransferImpl *, const OrtMemoryDevice *from,
               const OrtMemoryDevice *to) noexcept {
    return isOnGpu(from) ? isOnGpu(to) || isOnHost(to)
                         : isOnHost(from) && isOnGpu(to);
  };
  CopyTensors = Callback<&Transfer::copy>::call;
}

void Transfer::copy(const OrtValue **sources, OrtValue **targets,
                    OrtSyncStream **, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const OrtMemoryDevice *from =
                              Ort::GetEpApi().Value_GetMemoryDevice(sources[i]),
                          *to =
                              Ort::GetEpApi().Value_GetMemoryDevice(targets[i]);
    const void *source = Ort::ConstValue(sources[i]).GetTensorRawData();
    void *target = Ort::UnownedValue(targets[i]).GetTensorMutableRawData();
    size_t bytes = Ort::ConstValue(sources[i]).GetTensorSizeInBytes();
    using runtime::Address;
    if (isOnHost(from)) {
      getGpu(to)->upload(Address(target), source, bytes, nullptr);
    } else if (isOnHost(to)) {
      getGpu(from)->download(target, Address(source), bytes, nullptr);
    } else {
      getGpu(to)->copy(Address(target), Address(source), bytes, nullptr);
      getGpu(to)->synchronize(nullptr);
    }
  }
}

} // namespace trt::ort
