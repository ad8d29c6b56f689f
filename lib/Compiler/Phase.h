//===- Phase.h - Reporting the progress of a build --------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_PHASE_H
#define TRT_LIB_COMPILER_PHASE_H

#include "trt/BuilderConfig.h"

#include "mlir/IR/Diagnostics.h"

namespace mlir::trt {

/// A phase of a progress monitor, which lasts as long as this object.
class Phase {
public:
  /// `monitor` may be null.
  Phase(MLIRContext *context, ::trt::IProgressMonitor *monitor,
        const Twine &name, size_t steps, const char *parentName = nullptr)
      : context(context), monitor(monitor), name(name.str()) {
    if (monitor)
      monitor->phaseStart(this->name.c_str(), parentName,
                          std::max<size_t>(steps, 1));
  }
  Phase(const Phase &parent, const Twine &name, size_t steps)
      : Phase(parent.context, parent.monitor, name, steps,
              parent.name.c_str()) {}
  Phase(const Phase &) = delete;
  Phase &operator=(const Phase &) = delete;
  ~Phase() {
    if (monitor)
      monitor->phaseFinish(name.c_str());
  }

  /// Completes a step. Fails, with a diagnostic, if the monitor cancels.
  LogicalResult step() {
    if (monitor && !monitor->stepComplete(name.c_str(), completed++))
      return emitError(UnknownLoc::get(context), "the build was cancelled");
    return success();
  }

private:
  MLIRContext *context;
  ::trt::IProgressMonitor *monitor;
  std::string name;
  int32_t completed = 0;
};

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_PHASE_H
