//===- LoadedPlan.h - Running a plan while building one ---------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_LOADEDPLAN_H
#define TRT_LIB_COMPILER_LOADEDPLAN_H

#include "trt/Runtime.h"
#include "trt/Target/PlanWriter.h"

namespace mlir::trt {

/// An engine and a context for the builder's own use.
class LoadedPlan : ::trt::ILogger {
public:
  LoadedPlan(PlanWriter &writer, const char *target,
             ::trt::IGpuAllocator *allocator = nullptr) {
    std::unique_ptr<::trt::IHostMemory> file = writer.write();
    std::unique_ptr<::trt::IRuntime> runtime(::trt::createInferRuntime(*this));
    runtime->setGpuAllocator(allocator);
    if (file)
      engine.reset(
          runtime->deserializeCudaEngine(file->data(), file->size(), target));
    if (engine)
      context.reset(engine->createExecutionContext());
  }

  /// Why a call has failed.
  std::string errors;
  /// Null if the plan did not load.
  std::unique_ptr<::trt::ICudaEngine> engine;
  std::unique_ptr<::trt::IExecutionContext> context;

private:
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kERROR)
      errors.append(errors.empty() ? "" : "; ").append(message);
  }
};

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_LOADEDPLAN_H
