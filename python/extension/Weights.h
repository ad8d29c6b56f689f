//===- Weights.h - Arrays as Weights ----------------------------*- C++ -*-===//

#ifndef TRT_PYTHON_WEIGHTS_H
#define TRT_PYTHON_WEIGHTS_H

#include "Bindings.h"

namespace trt::python {

/// Python's `Weights`. An array or None converts to one.
struct WeightsArgument {
  Weights weights = {DataType::kFLOAT, nullptr, 0};
  /// What keeps the values alive, if anything does.
  nb::object owner;
  /// The array that `owner` is a contiguous copy of, if it is one.
  nb::object original;
};

/// A read-only array of `weights`, which keeps `owner` alive. Packed types have
/// no arrays, and give `Weights`.
nb::object toArray(const Weights &weights, nb::handle owner);

void bindWeights(nb::module_ &module);

} // namespace trt::python

#endif // TRT_PYTHON_WEIGHTS_H
