//===- Runner.h - Running an engine for a host program ----------*- C++ -*-===//

#ifndef TRT_INTEGRATIONS_SERVING_RUNNER_H
#define TRT_INTEGRATIONS_SERVING_RUNNER_H

#include "trt/Runtime/Device.h"
#include "trt/Runtime/Support.h"

#include <exception>
#include <functional>
#include <map>

namespace trt::serving {

using runtime::fail;
using runtime::Shape;

/// Keeps each thread's errors for `check`, and passes other messages on.
class Logger final : public ILogger {
public:
  explicit Logger(std::function<void(Severity, const char *)> sink)
      : sink(std::move(sink)) {}
  void log(Severity severity, const char *message) noexcept override;

private:
  std::function<void(Severity, const char *)> sink;
};

/// Returns the errors that this thread has logged, and forgets them.
std::string takeErrors();

/// Throws those errors if a call has failed.
template <typename T>
T check(T result) {
  if (!result)
    fail(takeErrors());
  return result;
}

template <typename T>
std::unique_ptr<T> own(T *object) {
  return std::unique_ptr<T>(check(object));
}

std::vector<const char *> getTensorNames(const ICudaEngine &engine,
                                         TensorIOMode mode);

/// An execution context with a stream of its own. One thread uses it at a time.
class Runner final : IOutputAllocator {
public:
  /// Gives memory on the device for an output.
  using Allocator =
      std::function<void *(const char *name, const Shape &shape, size_t bytes)>;

  explicit Runner(const ICudaEngine &engine);

  Stream getStream() const { return stream.get(); }
  /// Memory on the device for a tensor, until the next call with its name.
  void *reserve(const char *name, size_t bytes);
  void setInput(const char *name, const Shape &shape, const void *data);
  /// The same for `bytes` in the host's memory, which this copies.
  void uploadInput(const char *name, const Shape &shape, const void *data,
                   size_t bytes);
  /// Waits for the stream on which the host program has made the inputs.
  void await(Stream producer) { device->synchronize(producer); }
  /// Runs and waits. Throws if the inputs are refused, or a kernel meets a
  /// fault.
  void run(const Allocator &allocate);

private:
  void *reallocateOutput(const char *name, void *, uint64_t size,
                         uint64_t) noexcept override;
  void notifyShape(const char *, const Dims &) noexcept override {}

  std::shared_ptr<runtime::Device> device;
  std::shared_ptr<CUstream_st> stream;
  std::map<std::string, runtime::Buffer> buffers;
  std::unique_ptr<IExecutionContext> context;
  const Allocator *allocator = nullptr;
  std::exception_ptr failure;
};

} // namespace trt::serving

#endif // TRT_INTEGRATIONS_SERVING_RUNNER_H
