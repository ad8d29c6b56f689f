//===- ParsedLayers.h - ONNX's nodes in TensorRT's terms --------*- C++ -*-===//

#ifndef TRT_LIB_NETWORK_PARSER_PARSEDLAYERS_H
#define TRT_LIB_NETWORK_PARSER_PARSEDLAYERS_H

#include "Network/Lowering/Site.h"

namespace mlir::trt::importer {

api::LayerType getLayerType(const Graph::Entry &node);

/// Gives `layer` the settings that `node` has. Returns whether the formula of
/// its type then computes what the node does.
bool describeNode(LayerRecord &layer, const Graph::Entry &node);

} // namespace mlir::trt::importer

#endif // TRT_LIB_NETWORK_PARSER_PARSEDLAYERS_H
