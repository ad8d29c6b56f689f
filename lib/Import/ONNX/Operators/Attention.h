//===- Attention.h - Heads of attention -------------------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_OPERATORS_ATTENTION_H
#define TRT_LIB_IMPORT_ONNX_OPERATORS_ATTENTION_H

#include "Operators.h"

namespace mlir::trt::importer {

/// `[batch, head, position, channel]`, from that or from joined heads, whose
/// number `attribute` gives.
Tensor splitHeads(Node &node, Tensor x, StringRef attribute);
/// Undoes `splitHeads` if `original` had its heads joined.
Tensor joinHeads(Tensor x, Tensor original);
/// The scaled products of split heads, of which consecutive queries' share
/// their keys. By default the scale is one over the root of the head size.
Tensor getScores(Tensor q, Tensor k, std::optional<float> scale);
/// Bounds the scores by the node's `softcap`, if it has one.
Tensor applySoftCap(Node &node, Tensor scores);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_OPERATORS_ATTENTION_H
