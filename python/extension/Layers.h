//===- Layers.h - What the bindings of networks and layers share *- C++ -*-===//

#ifndef TRT_PYTHON_LAYERS_H
#define TRT_PYTHON_LAYERS_H

#include "Weights.h"
#include "trt/Network.h"

#include <sstream>

namespace trt::python {

constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

/// The view of `argument`, whose values then live as long as `network`.
Weights lend(INetworkDefinition &network, const WeightsArgument *argument);

/// `names` are like "kA, kB", and count from 0.
template <typename Enum>
void bindEnum(nb::module_ &module, const char *name, const char *doc,
              const char *names) {
  nb::enum_<Enum> type(module, name, nb::is_arithmetic(), doc);
  std::istringstream stream(names);
  int32_t number = 0;
  for (std::string item; std::getline(stream >> std::ws, item, ',');)
    type.value(item.c_str() + 1, Enum(number++));
}

void bindLayers(nb::module_ &module);
void bindParser(nb::module_ &module);
void bindPlugins(nb::module_ &module, nb::class_<INetworkDefinition> &network);

} // namespace trt::python

#endif // TRT_PYTHON_LAYERS_H
