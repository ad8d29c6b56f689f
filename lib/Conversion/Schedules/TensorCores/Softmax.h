//===- Softmax.h - Attention's running softmax ------------------*- C++ -*-===//
//
// Scores never leave registers: each warp keeps a running maximum and sum for
// its queries, and rescales its output when the maximum grows.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_SOFTMAX_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_SOFTMAX_H

#include "Epilogue.h"

namespace mlir::trt {

/// What a thread carries from one tile of keys to the next, for its two rows.
struct Running {
  Fragment output;
  std::array<Value, 2> greatest, total;

  static Running unpack(ValueRange state) {
    return {state.drop_front(4), {state[0], state[1]}, {state[2], state[3]}};
  }
  Fragment pack() const {
    Fragment state{greatest[0], greatest[1], total[0], total[1]};
    llvm::append_range(state, output);
    return state;
  }
};

/// All of attention but its two products, for 16 queries of one warp.
class Softmax {
public:
  Softmax(ThreadBuilder &b, Emitter &emitter, kernel::AttentionOp op, Dim lane,
          Dim batch, Dim head, Dim firstQuery);

  /// The state before any key.
  Running start();
  /// The bias is the first value of the sums, so it costs no arithmetic.
  Fragment loadBias(const Dim &firstKey, int64_t keys);
  /// Leaves no weight to the scores beyond the last key.
  void maskTail(Fragment &scores, const Dim &firstKey);
  /// Turns scores into weights, relative to the greatest score so far.
  void apply(Fragment &scores, Running &running, const Dim &firstKey) {
    rescale(running, exponentiate(scores, running, firstKey));
  }
  /// The two parts of `apply`, of which only the second touches the output.
  using Decay = std::array<Value, 2>;
  Decay exponentiate(Fragment &scores, Running &running, const Dim &firstKey);
  void rescale(Running &running, const Decay &decay);
  /// Adds the state of other keys to `running`.
  void merge(Running &running, const Running &other);
  /// Rounds pairs of weights into the registers of a left operand, whose layout
  /// is that of sums.
  Fragment narrow(const Fragment &weights);
  void writeOutput(const Running &running);

private:
  Scalar number(double value) { return makeScalar(b, b.getF32Type(), value); }
  Scalar wrap(Value value) { return {b, value}; }

  double getScale();
  double getMaskedLimit();
  /// The element of `mask`, the bias or the silenced rows, for one score.
  Value readMask(Value mask, int64_t half, const Dim &key);
  /// This thread's greatest score so far in each row.
  Fragment findGreatest(ArrayRef<Value> scores, const Running &running);
  /// Restores the masked scores that an infinity or a NaN has overwritten.
  void deselect(MutableArrayRef<Value> scores, const Dim &firstKey);
  /// Whether all of a row's weights are replaced by 0.
  Scalar isSilent(int64_t half, Scalar total);
  /// Writes what weights of 0 make of the values.
  void writeSilentRow(const Dim &query);
  /// Of the element in register `i` of a fragment.
  static int64_t getHalf(int64_t i) { return i / 2 % 2; }
  Dim getColumn(int64_t i);
  Dim getQuery(int64_t half) const;
  Dim clampQuery(const Dim &query);
  /// Combines a value over the four threads that share a row.
  Value acrossRow(Scalar x, function_ref<Scalar(Scalar, Scalar)> combine);

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::AttentionOp op;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount, lane, batch, head, firstQuery;
};

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_SOFTMAX_H
