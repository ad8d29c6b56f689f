//===- Softmax.cpp - Attention's online softmax ---------------------------===//

#include "Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::trt::tile {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

Softmax::Softmax(TileBuilder &b, kernel::AttentionOp op, ArrayRef<Dim> corner)
    : b(b), op(op), sizes(getDims(op)), keyCount(op.getKeyCount()),
      batch(corner[0]), firstQuery(corner[1]), head(corner[2]),
      scale(op.getScaleAttr().getValueAsDouble() * std::numbers::log2e) {}

Scalar Softmax::reduce(ReduceKind kind, Value tile, int64_t columns,
                       Value initial) {
  return wrap(ReduceOp::create(b, getTile(tile.getType(), columns), kind, tile,
                               initial));
}

Running Softmax::start(RankedTensorType output) {
  return {makeScalar(b, getTile(output, 1), -kInfinity),
          makeScalar(b, getTile(output, 4), 0), makeScalar(b, output, 0)};
}

Value Softmax::readMask(Value mask, Type tile, const Dim &key) {
  Dims own = getDims(mask), all{sizes[0], sizes[2], sizes[1], own.back()};
  Dims index{batch, head, min(firstQuery + getRow(tile), max(sizes[1], 1) - 1),
             key};
  return evaluate(b, tile, mask, getBroadcastIndex(index, own, all));
}

Value Softmax::loadBias(Type scores, const Dim &firstKey) {
  if (!op.getBias())
    return {};
  Dim key = firstKey + getColumn(scores);
  if (!op.getPadded() && !keyCount.isMultipleOf(Shape(scores).columns)) {
    // Neighbours stay neighbours, so that they share a load.
    int64_t width = std::gcd(keyCount.getDivisor(), 2);
    key = min(key / width, max(keyCount / width, 1) - 1) * width +
          getColumn(scores) % width;
  }
  return readMask(op.getBias(), scores, key);
}

double Softmax::getMaskedLimit() {
  return kernel::AttentionOp::kMasked / op.getScaleAttr().getValueAsDouble();
}

Value Softmax::addBias(Value scores, const Dim &firstKey) {
  Scalar bias = wrap(loadBias(scores.getType(), firstKey)), sum = bias + scores;
  return op.getSelects() ? (bias < getMaskedLimit()).choose(bias, sum) : sum;
}

Value Softmax::maskTail(Value scores, const Dim &firstKey) {
  Type type = scores.getType();
  int64_t keys = Shape(type).columns;
  // A padded bias does that by itself, where it is always added.
  if ((op.getPadded() && !op.getSpans()) || keyCount.isMultipleOf(keys))
    return scores;
  return b.updateWhen(isLess(keyCount, firstKey + keys), {scores}, [&] {
    Dim first = keyCount.isConstant() ? keyCount / keys * keys : firstKey;
    return Values{predicate(b, type, isLess(first + getColumn(type), keyCount))
                      .choose(wrap(scores), -kInfinity)};
  })[0];
}

Value Softmax::findGreatest(Value &scores, const Running &running,
                            const Dim &firstKey) {
  Value before = spread(b, running.greatest, running.total);
  Scalar most = reduce(ReduceKind::max, scores, 4, before);
  if (!op.getSelects() || op.getSpans())
    return most;
  // A masked score must be restored where an infinity or a NaN has overwritten
  // it. That matters only if it is then NaN or the greatest.
  double limit = getMaskedLimit();
  Scalar isSuspect =
      !(most < kInfinity) | ((most < limit) & (most > -kInfinity));
  Values mended =
      b.updateWhen(AnyOp::create(b, isSuspect), {scores, most}, [&] {
        Scalar bias = wrap(loadBias(scores.getType(), firstKey));
        Value restored = (bias < limit).choose(bias, scores);
        restored = maskTail(restored, firstKey);
        return Values{restored, reduce(ReduceKind::max, restored, 4, before)};
      });
  scores = mended[0];
  return mended[1];
}

Value Softmax::apply(Value scores, Running &running, const Dim &firstKey) {
  Scalar last = wrap(running.greatest);
  Scalar next =
      reduce(ReduceKind::max, findGreatest(scores, running, firstKey), 1);
  Scalar shift = next.equals(-kInfinity).choose(next.like(0), next);
  Value decay = ((last - shift) * scale).apply<math::Exp2Op>();
  Value total = spread(b, decay, running.total) * running.total;

  // One multiply-add makes each exponent, unless a row's maximum is so far from
  // 0 that the rounding of its product with the scale would matter.
  Value isHuge = AnyOp::create(b, shift.apply<math::AbsFOp>() > 256 / scale);
  Values near = b.updateWhen(isHuge, {scores, shift}, [&] {
    return Values{wrap(scores) - spread(b, shift, scores), shift.like(0)};
  });
  Value offset = spread(b, wrap(near[1]) * -scale, scores);
  Value weights =
      wrap(near[0])
          .apply<math::FmaOp>(Value(wrap(scores).like(scale)), offset)
          .apply<math::Exp2Op>();
  running = {next, reduce(ReduceKind::sum, weights, 4, total),
             spread(b, decay, running.output) * running.output};
  return weights;
}

void Softmax::merge(Running &running, const Running &other) {
  Scalar next = wrap(running.greatest).apply<arith::MaxNumFOp>(other.greatest);
  auto getDecay = [&](Scalar x) -> Value {
    return x.equals(next).choose(x.like(1),
                                 ((x - next) * scale).apply<math::Exp2Op>());
  };
  Value own = getDecay(wrap(running.greatest)),
        others = getDecay(wrap(other.greatest));
  auto add = [&](Value x, Value y) -> Value {
    Scalar first = spread(b, own, x) * x;
    return first + spread(b, others, y) * y;
  };
  running = {next, add(running.total, other.total),
             add(running.output, other.output)};
}

/// Replaces `rows` of the output by what weights of 0 make of the values.
Value Softmax::addZeroWeights(Value output, Value rows) {
  kernel::ViewAttr view = op.getValueView();
  Scalar isReplaced = spread(b, rows, output), zero = wrap(output).like(0);
  auto addKey = [&](const Dim &key, ValueRange sum) {
    Dims index = op.getHeadIndex(view, batch, head);
    index.append({key, min(getColumn(output.getType()), sizes[3] - 1)});
    Value value = evaluate(b, output.getType(), op.getValue(),
                           view.getSourceIndex(op.getValue(), index));
    return Values{isReplaced.choose(zero * value + sum[0], sum[0])};
  };
  return b.loop(keyCount, Value(isReplaced.choose(zero, output)), addKey)[0];
}

Value Softmax::finish(const Running &running) {
  Scalar total = reduce(ReduceKind::sum, running.total, 1);
  // Whether all of a row's weights are replaced by 0. Without any key, the sum
  // over them is 0 whatever the weights would be.
  Scalar isSilent = op.getGuarded()
                        ? !(total > 0)
                        : predicate(b, total.getType(), isEqual(keyCount, 0));
  if (Value silenced = op.getSilenced())
    isSilent = isSilent | wrap(readMask(silenced, isSilent.getType(), 0));
  Scalar share = total.like(1).apply<arith::DivFOp>(Value(total),
                                                    arith::FastMathFlags::afn);
  Value output =
      spread(b, isSilent.choose(total.like(0), share), running.output) *
      running.output;
  if (!op.getGuarded() && !op.getSilenced())
    return output;
  // Weights of NaN have spoilt the output, which a factor of 0 cannot undo.
  Scalar exists =
      predicate(b, total.getType(),
                isLess(firstQuery + getRow(total.getType()), sizes[1]));
  Value isSpoilt = exists & isSilent & !total.equals(total);
  return b.updateWhen(AnyOp::create(b, isSpoilt), {output}, [&] {
    return Values{addZeroWeights(output, isSpoilt)};
  })[0];
}

} // namespace mlir::trt::tile
