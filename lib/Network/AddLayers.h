//===- AddLayers.h - Adding a layer of a known class ------------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_ADDLAYERS_H
#define TRT_LIB_NETWORK_ADDLAYERS_H

#include "Network.h"

namespace trt::compiler {

/// What a layer has besides the inputs that it starts with.
struct Ports {
  size_t maxInputs = 0, outputs = 1;
};

/// `configure` takes the layer, and returns whether all its setters succeeded.
template <typename Layer, typename Configure>
Layer *add(INetworkDefinition *network, llvm::ArrayRef<ITensor *> inputs,
           Ports ports, Configure configure) {
  return static_cast<Layer *>(static_cast<Network *>(network)->tryAddLayer(
      Layer::kType, inputs, ports.outputs, ports.maxInputs,
      [&](LayerRecord &layer) {
        return configure(static_cast<Layer &>(*layer.interface));
      }));
}

template <typename Layer>
Layer *add(INetworkDefinition *network, llvm::ArrayRef<ITensor *> inputs,
           Ports ports = {}) {
  return add<Layer>(network, inputs, ports, [](Layer &) { return true; });
}

} // namespace trt::compiler

#endif // TRT_LIB_NETWORK_ADDLAYERS_H
