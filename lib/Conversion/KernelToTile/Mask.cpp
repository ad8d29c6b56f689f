//===- Mask.cpp - Attention's bias, for one tile of queries ---------------===//

#include "Mask.h"

namespace mlir::trt::tile {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

Mask::Mask(TileBuilder &b, kernel::AttentionOp op, const Queries &queries,
           RankedTensorType scores)
    : b(b), op(op), type(scores), sizes(getDims(op)), queries(queries),
      keyCount(op.getKeyCount()) {
  if (!op.getRowSpans())
    return;
  Type column = getTile(type, 1, b.getI32Type());
  auto readEntry = [&](int64_t i) { return read(op.getRowSpans(), column, i); };
  Scalar begin = readEntry(0) * -1, stop = readEntry(1);
  Scalar isRegular = (stop - begin).equals(readEntry(2));
  isIrregular = any(b, !isRegular);
  first = isRegular.choose(begin, 0);
  end = isRegular.choose(stop, iota(b, column, keyCount));
}

bool Mask::isSharedByQueries() {
  return op.getPadded() && !op.getSpans() && getDims(op.getBias())[2] == 1 &&
         (queries.heads == 1 || getDims(op.getBias())[1] == 1);
}

bool Mask::isAlwaysAdded() {
  return op.getBias() && !op.getSpans() && !isSharedByQueries();
}

double Mask::getMaskedLimit() {
  return kernel::AttentionOp::kMasked / op.getScaleAttr().getValueAsDouble();
}

Scalar Mask::read(Value tensor, Type tile, const Dim &last) {
  Dims own = getDims(tensor), all{sizes[0], sizes[2], sizes[1], own.back()};
  Dims index{queries.batch, queries.getHead(tile),
             min(queries.getQuery(tile), max(sizes[1], 1) - 1), last};
  return {b, evaluate(b, tile, tensor, getBroadcastIndex(index, own, all))};
}

Dim Mask::getExistingKey() {
  Dim key = firstKey + getColumn(type);
  if (keyCount.isMultipleOf(Shape(type).columns))
    return key;
  // Neighbours stay neighbours, so that they share a load.
  int64_t width = std::gcd(keyCount.getDivisor(), 2);
  return min(key / width, max(keyCount / width, 1) - 1) * width +
         getColumn(type) % width;
}

Scalar Mask::loadBias() {
  return read(op.getBias(), type,
              op.getPadded() ? firstKey + getColumn(type) : getExistingKey());
}

Value Mask::begin(const Dim &key) {
  firstKey = key;
  if (isSharedByQueries()) {
    // A warp has 16 rows, so a few columns cover all keys.
    int64_t keys = Shape(type).columns, width = keys > 128 ? 16 : 8;
    Type tile = getTile(type, width);
    sample = read(op.getBias(), tile,
                  firstKey + getRow(tile) % 16 % (keys / width) * width +
                      getColumn(tile));
  }
  return isAlwaysAdded() && !op.getScores() ? Value(loadBias()) : Value();
}

Value Mask::addBias(Value scores) {
  Scalar bias = loadBias(), sum = bias + scores;
  return op.getSelects() ? (bias < getMaskedLimit()).choose(bias, sum) : sum;
}

Value Mask::maskTail(Value scores) {
  int64_t keys = Shape(type).columns;
  // A score function may make NaN of a key that does not exist.
  if ((op.getPadded() && !op.getScores()) || keyCount.isMultipleOf(keys))
    return scores;
  return b.updateWhen(isLess(keyCount, firstKey + keys), {scores}, [&] {
    Dim start = keyCount.isConstant() ? keyCount / keys * keys : firstKey;
    return Values{iota(b, type, isLess(start + getColumn(type), keyCount), 1)
                      .choose(Scalar(b, scores), -kInfinity)};
  })[0];
}

Value Mask::maskOutsideSpans(Value scores) {
  Scalar origin = iota(b, first.getType(), firstKey);
  Scalar before = Scalar(b, first) - origin, within = Scalar(b, end) - origin;
  auto hide = [&](Scalar isCut, Scalar border, bool isBefore) {
    scores = b.updateWhen(any(b, isCut), {scores}, [&] {
      Scalar key = iota(b, type, getColumn(type)),
             limit = spread(b, border, scores);
      return Values{(isBefore ? key >= limit : key < limit)
                        .choose(Scalar(b, scores), -kInfinity)};
    })[0];
  };
  hide(before > 0, before, /*isBefore=*/true);
  hide(within < static_cast<double>(Shape(type).columns), within, false);
  return scores;
}

Value Mask::applyFunction(Value scores) {
  Scalar result = read(op.getScores(), type, getExistingKey());
  Value(result).getDefiningOp<EvaluateOp>().getScoresMutable().assign(scores);
  return isAlwaysAdded() ? loadBias() + result : result;
}

Value Mask::apply(Value scores) {
  if (op.getScores())
    scores = applyFunction(scores);
  auto addBiasWhen = [&](const Dim &condition) {
    return b.updateWhen(condition, {scores},
                        [&] { return Values{addBias(scores)}; })[0];
  };
  if (op.getSpans())
    return maskOutsideSpans(addBiasWhen(isIrregular));
  if (isSharedByQueries())
    scores = addBiasWhen(any(b, !Scalar(b, sample).equals(0)));
  return maskTail(scores);
}

Value Mask::findGreatest(Value &scores, Value before) {
  auto find = [&](Value tile) -> Value {
    return ReduceOp::create(b, before.getType(), ReduceKind::max, tile, before);
  };
  Scalar most(b, find(scores));
  if (!op.getSelects() || !isAlwaysAdded())
    return most;
  // An overwritten score matters only if it is then NaN or the greatest.
  double limit = getMaskedLimit();
  Scalar isSuspect =
      !(most < kInfinity) | ((most < limit) & (most > -kInfinity));
  Values mended = b.updateWhen(any(b, isSuspect), {scores, most}, [&] {
    Scalar bias = loadBias();
    Value restored = maskTail((bias < limit).choose(bias, scores));
    return Values{restored, find(restored)};
  });
  scores = mended[0];
  return mended[1];
}

} // namespace mlir::trt::tile
