//===- Softmax.cpp - Attention's running softmax --------------------------===//

#include "Softmax.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::trt {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

Softmax::Softmax(ThreadBuilder &b, Emitter &emitter, kernel::AttentionOp op,
                 Dim lane, Dim batch, Dim head, Dim firstQuery)
    : b(b), emitter(emitter), op(op), sizes(getDims(op)),
      keyCount(op.getKeyView().getSizes().getDims()[2]), lane(std::move(lane)),
      batch(std::move(batch)), head(std::move(head)),
      firstQuery(std::move(firstQuery)) {}

Dim Softmax::getColumn(int64_t i) {
  return i / 4 * 8 + b.bind(lane % 4, 4) * 2 + i % 2;
}

Dim Softmax::getQuery(int64_t half) const {
  return firstQuery + half * 8 + lane / 4;
}

Dim Softmax::clampQuery(const Dim &query) {
  return b.bind(min(query, sizes[1] - 1), sizes[1]);
}

Value Softmax::acrossRow(Scalar x,
                         function_ref<Scalar(Scalar, Scalar)> combine) {
  for (int64_t bit : {1, 2})
    x = combine(x, wrap(b.exchange(x, bit)));
  return x;
}

Running Softmax::start() {
  Value zero = number(0), lowest = number(-kInfinity);
  return {Fragment(sizes[3].getConstantTerm() / 2, zero),
          {lowest, lowest},
          {zero, zero}};
}

Fragment Softmax::loadBias(const Dim &firstKey, int64_t keys, bool isPartial) {
  Value bias = op.getBias();
  if (!bias)
    return Fragment(keys / 2, LLVM::UndefOp::create(b, b.getF32Type()));
  Dims all{sizes[0], sizes[2], sizes[1], keyCount};
  return llvm::map_to_vector(llvm::seq(keys / 2), [&](int64_t i) {
    Dim key = firstKey + getColumn(i);
    Dims index{batch, head, clampQuery(getQuery(getHalf(i))), key};
    Dim exists = isPartial ? isLess(key, keyCount) : 1;
    return emitter.evaluate(bias, getBroadcastIndex(index, getDims(bias), all),
                            exists);
  });
}

void Softmax::maskTail(Fragment &scores, const Dim &firstKey) {
  for (int64_t i : llvm::seq<int64_t>(std::ssize(scores)))
    if (Dim exists = isLess(firstKey + getColumn(i), keyCount); exists != 1)
      scores[i] = b.holds(exists).choose(wrap(scores[i]), -kInfinity);
}

void Softmax::apply(Fragment &scores, Running &running) {
  double scale = op.getScaleAttr().getValueAsDouble() * std::numbers::log2e;
  auto greater = [](Scalar x, Scalar y) {
    return x.apply<arith::MaxNumFOp>(Value(y));
  };
  for (int64_t half : {0, 1}) {
    auto own = [&](const Fragment &fragment) {
      return llvm::filter_to_vector(
          llvm::seq<int64_t>(std::ssize(fragment)),
          [&](int64_t i) { return getHalf(i) == half; });
    };
    // Two chains, to halve the latency.
    Scalar last = wrap(running.greatest[half]);
    std::array<Scalar, 2> most{last, last};
    for (int64_t i : own(scores))
      most[i % 2] = greater(most[i % 2], wrap(scores[i]));
    Scalar greatest = wrap(acrossRow(greater(most[0], most[1]), greater));
    running.greatest[half] = greatest;
    greatest = greatest.equals(-kInfinity).choose(number(0), greatest);

    Scalar decay = ((last - greatest) * scale).apply<math::Exp2Op>();
    Scalar shift = greatest * -scale;
    std::array<Scalar, 2> total{wrap(running.total[half]) * decay, number(0)};
    for (int64_t i : own(scores)) {
      // Beside a huge bias, the rounding of `shift` would be a huge exponent.
      Scalar x = wrap(scores[i]);
      x = (op.getBias() ? (x - greatest) * scale : x * scale + shift)
              .apply<math::Exp2Op>();
      total[i % 2] = total[i % 2] + x;
      scores[i] = x;
    }
    running.total[half] = total[0] + total[1];
    for (int64_t i : own(running.output))
      running.output[i] = wrap(running.output[i]) * decay;
  }
}

Fragment Softmax::narrow(const Fragment &weights) {
  Fragment pairs;
  for (size_t i = 0; i < weights.size(); i += 2)
    pairs.push_back(buildPTX(b, b.getI32Type(),
                             getElementTypeOrSelf(op).isF16()
                                 ? "cvt.rn.f16x2.f32 $0, $1, $2;"
                                 : "cvt.rn.bf16x2.f32 $0, $1, $2;",
                             "=r,f,f", {weights[i + 1], weights[i]}));
  return pairs;
}

void Softmax::writeOutput(const Running &running) {
  for (int64_t half : {0, 1}) {
    Scalar total = wrap(acrossRow(wrap(running.total[half]),
                                  [](Scalar x, Scalar y) { return x + y; }));
    Scalar factor =
        number(1).apply<arith::DivFOp>(Value(total), arith::FastMathFlags::afn);
    // Without any key, the sum over them is 0 whatever the weights would be.
    Scalar isDefined =
        op.getGuarded() ? total > 0 : b.holds(isLess(0, keyCount));
    Dim query = getQuery(half);
    for (int64_t i : llvm::seq<int64_t>(std::ssize(running.output))) {
      if (getHalf(i) != half)
        continue;
      emitter.define(op, isDefined.choose(wrap(running.output[i]) * factor, 0));
      emitter.computeResults({batch, clampQuery(query), head, getColumn(i)},
                             sizes, isLess(query, sizes[1]));
    }
    emitter.flush();
  }
}

} // namespace mlir::trt
