//===- Mask.h - Attention's bias, for one tile of queries -------*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_KERNELTOTILE_MASK_H
#define TRT_LIB_CONVERSION_KERNELTOTILE_MASK_H

#include "Schedules.h"

namespace mlir::trt::tile {

/// The queries in a tile's rows, each for `heads` consecutive heads.
struct Queries {
  Dim batch, first, head;
  int64_t heads;

  Dim getQuery(Type tile) const {
    return first + PackedRow(getRow(tile), heads).outer;
  }
  Dim getHead(Type tile) const {
    return head + PackedRow(getRow(tile), heads).inner;
  }
};

/// Most tiles of scores are not masked at all, and should cost nothing more for
/// it. So only a bias that differs everywhere is always added.
class Mask {
public:
  Mask(TileBuilder &b, kernel::AttentionOp op, const Queries &queries,
       RankedTensorType scores);

  /// Starts to read the bias from `firstKey` on. Returns what the scores are to
  /// be added to, which costs no arithmetic, or null.
  Value begin(const Dim &firstKey);
  /// Applies the score function, adds the rest of the bias, and leaves no
  /// weight beyond the last key.
  Value apply(Value scores);
  /// Each lane's greatest of `before` and `scores`. Restores the masked scores
  /// that an infinity or a NaN has overwritten.
  Value findGreatest(Value &scores, Value before);
  /// Of `tensor`, which broadcasts to [batch, head, query, any size].
  Scalar read(Value tensor, Type tile, const Dim &last);

private:
  bool isSharedByQueries();
  bool isAlwaysAdded();
  /// A bias under this replaces its score, if it selects.
  double getMaskedLimit();
  /// Of each column. Those beyond the last key repeat it.
  Dim getExistingKey();
  Scalar loadBias();
  Value applyFunction(Value scores);
  Value addBias(Value scores);
  Value maskTail(Value scores);
  Value maskOutsideSpans(Value scores);

  TileBuilder &b;
  kernel::AttentionOp op;
  RankedTensorType type;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Queries queries;
  Dim keyCount, firstKey;
  /// With spans: the keys of each row, and whether that is not all there is to
  /// know of the warp's bias.
  Value first, end;
  Dim isIrregular;
  /// Of a bias that all queries share: each key's, once in each warp.
  Value sample;
};

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_KERNELTOTILE_MASK_H
