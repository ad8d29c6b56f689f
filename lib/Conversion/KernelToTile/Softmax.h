//===- Softmax.h - Attention's online softmax -------------------*- C++ -*-===//
//
// Scores never leave registers: each warp keeps a running maximum and sum for
// its queries, and rescales its output when the maximum grows.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H
#define TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H

#include "Schedules.h"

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

/// All of attention but its two MMAs, for one tile of queries.
class Softmax {
public:
  /// `corner` is the batch, the first query and the head.
  Softmax(TileBuilder &b, kernel::AttentionOp op, ArrayRef<Dim> corner);

  /// The state before any key.
  Running start(RankedTensorType output);
  /// Null if there is none.
  Value loadBias(Type scores, const Dim &firstKey);
  Value addBias(Value scores, const Dim &firstKey);
  /// Leaves no weight to the scores beyond the last key.
  Value maskTail(Value scores, const Dim &firstKey);
  /// Turns scores into weights, relative to the greatest score so far.
  Value apply(Value scores, Running &running, const Dim &firstKey);
  /// Adds the state of other keys to `running`.
  void merge(Running &running, const Running &other);
  /// The weighted mean of the values.
  Value finish(const Running &running);

private:
  Scalar wrap(Value value) { return {b, value}; }
  /// A bias under this replaces its score, if it selects.
  double getMaskedLimit();
  Scalar reduce(ReduceKind kind, Value tile, int64_t columns,
                Value initial = {});
  /// Of `mask`, which is the bias or the silenced rows.
  Value readMask(Value mask, Type tile, const Dim &key);
  /// Each lane's greatest score so far in each row.
  Value findGreatest(Value &scores, const Running &running,
                     const Dim &firstKey);
  Value addZeroWeights(Value output, Value rows);

  TileBuilder &b;
  kernel::AttentionOp op;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount, batch, firstQuery, head;
  /// Of scores, for powers of 2.
  double scale;
};

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_KERNELTOTILE_SOFTMAX_H
