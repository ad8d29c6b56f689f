//===- Session.h - An engine with memory for its tensors --------*- C++ -*-===//

#ifndef TRT_TOOLS_TRT_EXEC_SESSION_H
#define TRT_TOOLS_TRT_EXEC_SESSION_H

#include "Tools/Common/HostTensor.h"
#include "Tools/Common/Tool.h"
#include "trt/Runtime/Device.h"

#include <map>

namespace trt::tools {

/// The times of one run, in milliseconds.
struct RunTimes {
  double getEnqueue() const { return enqueueEnd - enqueueStart; }
  double getLatency() const { return upload + compute + download; }

  double enqueueStart, enqueueEnd, compute, upload, download;
};

class Session final : private IOutputAllocator {
public:
  /// `inputs` are in row-major order, and must outlive the session.
  Session(const ICudaEngine &engine, int32_t profile,
          llvm::ArrayRef<HostTensor> inputs, ILogger &logger,
          ExecutionContextAllocationStrategy strategy = {});

  bool isOnHost() const { return device->getOrdinal() < 0; }

  /// Runs `count` times on a stream of the calling thread's own, and waits.
  std::vector<RunTimes> time(size_t count, const Stopwatch &clock);

  /// These copy all inputs or all outputs, and return the milliseconds.
  double timeUpload();
  double timeDownload();

  /// Runs once, and waits.
  void profile(IProfiler &profiler);

  /// Makes the latest run, and that for debug tensors, the first from a seed.
  /// Until then, the random values are those that follow from a seed of 0.
  void repeatWithSeed(uint64_t newSeed);

  /// Fetches the results of the latest run, in row-major order.
  std::vector<HostTensor> getOutputs();

  /// Runs once, and fetches the tensors that were marked for debugging.
  std::vector<HostTensor> getDebugTensors();

  IExecutionContext &getContext() const { return *context; }

private:
  /// A tensor's bytes, in the engine's format, on both sides.
  struct Binding {
    void resize(const std::shared_ptr<runtime::Device> &device, size_t bytes);
    std::span<char> getHost() const {
      return {reinterpret_cast<char *>(pinned.get()), size};
    }

    size_t size = 0;
    std::shared_ptr<std::byte> pinned;
    runtime::Buffer buffer;
  };

  void *reallocateOutput(const char *name, void *current, uint64_t size,
                         uint64_t alignment) noexcept override;
  void notifyShape(const char *, const Dims &) noexcept override {}

  const ICudaEngine &engine;
  ILogger &logger;
  std::shared_ptr<runtime::Device> device;
  std::map<std::string, Binding> inputs, outputs;
  runtime::Buffer workingMemory;
  uint64_t seed = 0;
  std::unique_ptr<IExecutionContext> context;
};

/// The names of the inputs or of the outputs, in order.
std::vector<std::string> getTensorNames(const ICudaEngine &engine,
                                        TensorIOMode mode);

} // namespace trt::tools

#endif // TRT_TOOLS_TRT_EXEC_SESSION_H
