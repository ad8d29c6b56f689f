//===- Progress.cpp - Python's part in a running build --------------------===//

#include "Progress.h"

#include <nanobind/trampoline.h>

#include <exception>
#include <utility>

using namespace trt;
using namespace trt::python;

/// Monitors are called on the thread that builds.
static thread_local std::exception_ptr cancellation;

/// Returns what `body` does, or false from the first exception on.
template <typename Body>
static bool callMonitor(Body body) noexcept {
  nb::gil_scoped_acquire gil;
  try {
    if (PyErr_CheckSignals())
      throw nb::python_error();
    return body() && !cancellation;
  } catch (...) {
    if (!cancellation)
      cancellation = std::current_exception();
    return false;
  }
}

namespace {

struct DefaultMonitor : IProgressMonitor {
  void phaseStart(const char *, const char *, int32_t) noexcept override {}
  bool stepComplete(const char *, int32_t) noexcept override {
    return callMonitor([] { return true; });
  }
  void phaseFinish(const char *) noexcept override {}
};

struct PythonMonitor : IProgressMonitor {
  NB_TRAMPOLINE(IProgressMonitor);

  void phaseStart(const char *name, const char *parent,
                  int32_t steps) noexcept override {
    callMonitor([&] {
      return call("phase_start", name, parent ? nb::cast(parent) : nb::none(),
                  steps);
    });
  }
  bool stepComplete(const char *name, int32_t step) noexcept override {
    return callMonitor([&] { return call("step_complete", name, step); });
  }
  void phaseFinish(const char *name) noexcept override {
    callMonitor([&] { return call("phase_finish", name); });
  }

  /// Whether to go on, as after a method that is missing or returns None.
  bool call(const char *method, const auto &...arguments) {
    nb::handle self = nb_trampoline.base();
    if (!nb::hasattr(self, method))
      return true;
    nb::object result = self.attr(method)(arguments...);
    return result.is_none() || bool(nb::bool_(result));
  }
};

} // namespace

IProgressMonitor &python::getDefaultMonitor() {
  static DefaultMonitor monitor;
  return monitor;
}

void python::raiseCancellation() {
  if (cancellation)
    std::rethrow_exception(std::exchange(cancellation, nullptr));
}

void python::bindProgressMonitor(nb::module_ &module) {
  nb::class_<IProgressMonitor, PythonMonitor>(
      module, "IProgressMonitor",
      "Follows the nested phases of a build.\n\n"
      "A subclass defines phase_start(phase_name, parent_phase, num_steps), "
      "step_complete(phase_name, step) and phase_finish(phase_name). If "
      "step_complete returns False, the build gives None. An exception also "
      "ends the build, which then raises it.")
      .def(nb::init<>());
}
