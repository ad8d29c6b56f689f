//===- Progress.h - Python's part in a running build ------------*- C++ -*-===//

#ifndef TRT_PYTHON_PROGRESS_H
#define TRT_PYTHON_PROGRESS_H

#include "Bindings.h"
#include "trt/BuilderConfig.h"

namespace trt::python {

void bindProgressMonitor(nb::module_ &module);
void bindBuilderConfig(nb::module_ &module);

/// The monitor of a config that the user gave none. Like theirs, it runs
/// Python's signal handlers at each step, so that Ctrl-C ends a build.
IProgressMonitor &getDefaultMonitor();

/// Throws the exception that has cancelled this thread's build, if one has.
void raiseCancellation();

} // namespace trt::python

#endif // TRT_PYTHON_PROGRESS_H
