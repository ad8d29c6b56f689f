//===- Softmax.cpp - Attention's online softmax ---------------------------===//

#include "Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::trt::tile {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

Softmax::Softmax(TileBuilder &b, kernel::AttentionOp op, const Queries &queries,
                 Mask &mask)
    : b(b), op(op), mask(mask), sizes(getDims(op)), keyCount(op.getKeyCount()),
      queries(queries),
      scale(op.getScaleAttr().getValueAsDouble() * std::numbers::log2e) {}

Scalar Softmax::reduce(ReduceKind kind, Value tile, int64_t columns) {
  return wrap(ReduceOp::create(b, getTile(tile.getType(), columns), kind, tile,
                               Value()));
}

Running Softmax::start(RankedTensorType output) {
  return {makeScalar(b, getTile(output, 1), -kInfinity),
          makeScalar(b, getTile(output, 4), 0), makeScalar(b, output, 0)};
}

Scalar Softmax::isHuge(Scalar greatest) {
  return greatest.apply<math::AbsFOp>() > 256 / scale;
}

static Value pack(TileBuilder &b, Value tile, Type element) {
  Shape shape(tile.getType());
  return PackOp::create(
      b,
      b.getType<OperandType>(shape.rows, shape.columns, element, shape.layout,
                             /*right=*/false, /*blocked=*/false,
                             /*coalesced=*/false),
      tile);
}

Value Softmax::weigh(Value scores, Scalar shift, Value &part) {
  Value offset = spread(b, shift * -scale, scores);
  Value weights =
      wrap(scores)
          .apply<math::FmaOp>(Value(wrap(scores).like(scale)), offset)
          .apply<math::Exp2Op>();
  part = reduce(ReduceKind::sum, weights, 4);
  return pack(b, weights, getElementTypeOrSelf(op));
}

Value Softmax::rescaleAndWeigh(Value scores, Running &running) {
  Scalar last = wrap(running.greatest);
  Scalar next =
      reduce(ReduceKind::max,
             mask.findGreatest(scores, spread(b, last, running.total)), 1);
  Scalar shift = next.equals(-kInfinity).choose(next.like(0), next);
  Value decay = ((last - shift) * scale).apply<math::Exp2Op>();
  Values near = b.updateWhen(any(b, isHuge(shift)), {scores, shift}, [&] {
    return Values{wrap(scores) - spread(b, shift, scores), shift.like(0)};
  });
  Value part, weights = weigh(near[0], wrap(near[1]), part);
  running = {next, spread(b, decay, part) * running.total + part,
             spread(b, decay, running.output) * running.output};
  return weights;
}

Value Softmax::apply(Value scores, Running &running, const Dim &isFirst) {
  // No weight in a smaller sum overflows FP16.
  constexpr double kMaxPart = 1 << 15;
  // The output passes through, so that the last MMA has let go of its weights.
  Values tried = b.updateWhen(
      1 - isFirst,
      {running.total, running.output,
       pack(b, wrap(scores).like(0), getElementTypeOrSelf(op)), b.get(1)},
      [&] {
        Scalar last = wrap(running.greatest);
        Value part, weights = weigh(scores, last, part);
        Scalar isStale =
            !(wrap(part) < kMaxPart) | spread(b, isHuge(last), part);
        return Values{wrap(running.total) + part, running.output, weights,
                      b.get(any(b, isStale))};
      });
  running.output = tried[1];
  Values state = b.updateWhen(
      b.bind(tried[3], 2), {running.greatest, tried[0], tried[1], tried[2]},
      [&] {
        Value weights = rescaleAndWeigh(scores, running);
        return Values{running.greatest, running.total, running.output, weights};
      });
  running = Running::unpack(state);
  return state.back();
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
Value Softmax::addZeroWeights(Value output, Value rows,
                              const Dim &firstChannel) {
  kernel::ViewAttr view = op.getValueView();
  Scalar isReplaced = spread(b, rows, output), zero = wrap(output).like(0);
  auto addKey = [&](const Dim &key, ValueRange sum) {
    Dims index = op.getHeadIndex(view, queries.batch, queries.head);
    index.append(
        {key, min(firstChannel + getColumn(output.getType()), sizes[3] - 1)});
    Value value = evaluate(b, output.getType(), op.getValue(),
                           view.getSourceIndex(op.getValue(), index));
    return Values{isReplaced.choose(zero * value + sum[0], sum[0])};
  };
  return b.loop(keyCount, Value(isReplaced.choose(zero, output)), addKey)[0];
}

Value Softmax::finish(const Running &running, const Dim &firstChannel) {
  Scalar total = reduce(ReduceKind::sum, running.total, 1);
  // Whether all of a row's weights are replaced by 0. Without any key, the sum
  // over them is 0 whatever the weights would be.
  Scalar isSilent = op.getGuarded()
                        ? !(total > 0)
                        : iota(b, total.getType(), isEqual(keyCount, 0), 1);
  if (Value silenced = op.getSilenced())
    isSilent = isSilent | mask.read(silenced, isSilent.getType(), 0);
  if (Value sinks = op.getSinks())
    total =
        total + (mask.read(sinks, total.getType(), 0) * std::numbers::log2e -
                 wrap(running.greatest) * scale)
                    .apply<math::Exp2Op>();
  Scalar share = total.like(1).apply<arith::DivFOp>(Value(total),
                                                    arith::FastMathFlags::afn);
  Value output =
      spread(b, isSilent.choose(total.like(0), share), running.output) *
      running.output;
  if (!op.getGuarded() && !op.getSilenced())
    return output;
  // Weights of NaN have spoilt the output, which a factor of 0 cannot undo.
  Scalar exists = iota(b, total.getType(),
                       isLess(queries.getQuery(total.getType()), sizes[1]), 1);
  Value isSpoilt = exists & isSilent & !total.equals(total);
  return b.updateWhen(any(b, isSpoilt), {output}, [&] {
    return Values{addZeroWeights(output, isSpoilt, firstChannel)};
  })[0];
}

} // namespace mlir::trt::tile
