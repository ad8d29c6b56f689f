//===- Softmax.h - Attention's online softmax -------------------*- C++ -*-===//
//
// Scores never leave registers: each warp keeps a running sum for its queries,
// of weights that are relative to an earlier maximum. It looks for a new
// maximum, and rescales its output, only when a weight would be too large.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H
#define TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H

#include "Mask.h"

namespace mlir::trt::tile {

/// What a group carries from one tile of keys to the next. Each lane has its
/// own part of the `total`.
struct Running {
  Value greatest, total, output;

  static Running unpack(ValueRange state) {
    return {state[0], state[1], state[2]};
  }
  Values pack() const { return {greatest, total, output}; }
};

/// The work between the two MMAs and after them, for one tile of queries.
class Softmax {
public:
  Softmax(TileBuilder &b, kernel::AttentionOp op, const Queries &queries,
          Mask &mask);

  /// The state before any key.
  Running start(RankedTensorType output);
  /// Turns scores into the weights for the second MMA.
  Value apply(Value scores, Running &running, const Dim &isFirst);
  /// Adds the state of other keys to `running`.
  void merge(Running &running, const Running &other);
  /// The weighted mean of the values, whose channels start at `firstChannel`.
  Value finish(const Running &running, const Dim &firstChannel);

private:
  Scalar wrap(Value value) { return {b, value}; }
  Scalar reduce(ReduceKind kind, Value tile, int64_t columns);
  /// Whether the rounding of a maximum's product with the scale would matter.
  Scalar isHuge(Scalar greatest);
  /// The weights relative to `shift`, and each lane's `part` of their sum.
  Value weigh(Value scores, Scalar shift, Value &part);
  /// The same relative to the true maximum, to which it rescales `running`.
  Value rescaleAndWeigh(Value scores, Running &running);
  Value addZeroWeights(Value output, Value rows, const Dim &firstChannel);

  TileBuilder &b;
  kernel::AttentionOp op;
  Mask &mask;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount;
  Queries queries;
  /// Of scores, for powers of 2.
  double scale;
};

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H
