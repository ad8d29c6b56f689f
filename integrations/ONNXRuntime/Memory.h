//===- Memory.h - A GPU's memory, for ONNX Runtime --------------*- C++ -*-===//

#ifndef TRT_INTEGRATIONS_ONNXRUNTIME_MEMORY_H
#define TRT_INTEGRATIONS_ONNXRUNTIME_MEMORY_H

#include "Interface.h"

#include <mutex>

namespace trt::ort {

/// The PCI vendor by which ONNX Runtime knows CUDA's memory.
constexpr uint32_t kNVIDIA = 0x10de;

bool isOnHost(const OrtMemoryDevice *memory);

/// Keeps freed blocks for later runs, since freeing waits for the device. Sizes
/// are rounded up to a power of 2, so that varying shapes need few blocks.
class Allocator final : public OrtAllocator {
public:
  explicit Allocator(const OrtMemoryInfo *info);

private:
  void *allocate(size_t size) noexcept;
  void release(void *pointer) noexcept;

  const OrtMemoryInfo *info;
  std::mutex mutex;
  std::map<void *, runtime::Buffer> used;
  std::multimap<size_t, runtime::Buffer> unused;
};

/// Copies to, from and within GPUs, and waits.
class Transfer final : public OrtDataTransferImpl {
public:
  Transfer();

private:
  void copy(const OrtValue **sources, OrtValue **targets, OrtSyncStream **,
            size_t count);
};

} // namespace trt::ort

#endif // TRT_INTEGRATIONS_ONNXRUNTIME_MEMORY_H
