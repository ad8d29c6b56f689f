//===- Layers.h - What the bindings of networks and layers share *- C++ -*-===//

#ifndef TRT_PYTHON_LAYERS_H
#define TRT_PYTHON_LAYERS_H

#include "Weights.h"
#include "trt/Network.h"

namespace trt::python {

constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

/// The view of `argument`, whose values then live as long as `network`.
Weights lend(INetworkDefinition &network, const WeightsArgument *argument);

void bindLayers(nb::module_ &module);
void bindParser(nb::module_ &module);

} // namespace trt::python

#endif // TRT_PYTHON_LAYERS_H
