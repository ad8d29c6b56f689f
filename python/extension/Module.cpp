//===- Module.cpp - The extension module trt._trt -------------------------===//

#include "Bindings.h"

NB_MODULE(_trt, module) {
  // Loggers and engines in global variables are no leak worth a warning.
  nanobind::set_leak_warnings(false);
  trt::python::bindRuntime(module);
  trt::python::bindNetwork(module);
  trt::python::bindRefit(module);
  trt::python::bindBuilder(module);
  trt::python::bindCalibrator(module);
  trt::python::bindMemory(module);
  trt::python::bindBinder(module);
  trt::python::bindReport(module);
}
