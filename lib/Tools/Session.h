//===- Session.h - An engine with memory for its tensors --------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_SESSION_H
#define TRT_LIB_TOOLS_SESSION_H

#include "HostTensor.h"
#include "Tool.h"
#include "trt/Runtime/Device.h"

#include <map>

namespace trt::tools {

class Session final : private IOutputAllocator {
public:
  Session(const ICudaEngine &engine, ILogger &logger);

  /// An input takes its profile's optimum shape unless `shapes` has another,
  /// and random values unless `files` names a file of raw bytes.
  void bindInputs(const PerInputFlag &shapes, const PerInputFlag &files);

  /// Runs `count` times, and returns the device's milliseconds for each.
  std::vector<float> time(size_t count);

  /// Runs once, and waits.
  void profile(IProfiler &profiler);

  /// Fetches the results of the latest run.
  std::vector<HostTensor> getOutputs() const;

private:
  void *reallocateOutput(const char *name, void *current, uint64_t size,
                         uint64_t alignment) noexcept override;
  void notifyShape(const char *, const Dims &) noexcept override {}

  Shape getDefaultShape(const char *input) const;

  const ICudaEngine &engine;
  ILogger &logger;
  std::shared_ptr<runtime::Device> device;
  std::vector<std::string> inputs, outputs;
  std::map<std::string, runtime::Buffer> buffers;
  std::unique_ptr<IExecutionContext> context;
};

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_SESSION_H
