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

Fragment Softmax::loadBias(const Dim &firstKey, int64_t keys) {
  Value bias = op.getBias();
  if (!bias)
    return Fragment(keys / 2, LLVM::UndefOp::create(b, b.getF32Type()));
  Dims own = getDims(bias), all{sizes[0], sizes[2], sizes[1], own.back()};
  return llvm::map_to_vector(llvm::seq(keys / 2), [&](int64_t i) {
    Dims index{batch, head, clampQuery(getQuery(getHalf(i))),
               firstKey + getColumn(i)};
    return emitter.evaluate(bias, getBroadcastIndex(index, own, all));
  });
}

void Softmax::maskTail(Fragment &scores, const Dim &firstKey) {
  if (op.getBias())
    return;
  for (int64_t i : llvm::seq<int64_t>(std::ssize(scores)))
    if (Dim exists = isLess(firstKey + getColumn(i), keyCount); exists != 1)
      scores[i] = b.holds(exists).choose(wrap(scores[i]), -kInfinity);
}

double Softmax::getScale() {
  return op.getScaleAttr().getValueAsDouble() * std::numbers::log2e;
}

Softmax::Decay Softmax::exponentiate(Fragment &scores, Running &running) {
  double scale = getScale();
  auto greater = [](Scalar x, Scalar y) {
    return x.apply<arith::MaxNumFOp>(Value(y));
  };
  // Two chains for each row, to halve the latency.
  auto getChain = [](size_t i) { return i % 4; };
  SmallVector<Scalar> most, total;
  for (int64_t chain : llvm::seq(4))
    most.push_back(wrap(running.greatest[getHalf(chain)]));
  for (auto [i, score] : llvm::enumerate(scores))
    most[getChain(i)] = greater(most[getChain(i)], wrap(score));

  Decay decay;
  Fragment greatest;
  for (int64_t half : {0, 1}) {
    Scalar last = wrap(running.greatest[half]);
    Scalar next =
        wrap(acrossRow(greater(most[2 * half], most[2 * half + 1]), greater));
    running.greatest[half] = next;
    greatest.push_back(next.equals(-kInfinity).choose(number(0), next));
    decay[half] = ((last - wrap(greatest[half])) * scale).apply<math::Exp2Op>();
    total.append({wrap(running.total[half]) * wrap(decay[half]), number(0)});
  }

  // One multiply-add makes each exponent, unless a row is masked so far down
  // that the rounding of its scaled maximum would matter.
  if (op.getBias()) {
    Scalar isHuge =
        wrap(greatest[0])
            .apply<math::AbsFOp>()
            .max(wrap(greatest[1]).apply<math::AbsFOp>()) > 256 / scale;
    llvm::append_range(scores, greatest);
    scores = b.updateWhen(b.bind(isHuge, 2), scores, [&](Fragment &values) {
      for (int64_t i : llvm::seq<int64_t>(std::ssize(values) - 2))
        values[i] = wrap(values[i]) - wrap(greatest[getHalf(i)]);
      values.back() = values[values.size() - 2] = number(0);
    });
    greatest[1] = scores.pop_back_val();
    greatest[0] = scores.pop_back_val();
  }
  for (Value &shift : greatest)
    shift = wrap(shift) * -scale;
  for (int64_t i : llvm::seq<int64_t>(std::ssize(scores))) {
    Value exponent =
        math::FmaOp::create(b, scores[i], number(scale), greatest[getHalf(i)]);
    scores[i] = wrap(exponent).apply<math::Exp2Op>();
    total[getChain(i)] = total[getChain(i)] + wrap(scores[i]);
  }
  running.total = {total[0] + total[1], total[2] + total[3]};
  return decay;
}

void Softmax::rescale(Running &running, const Decay &decay) {
  for (int64_t i : llvm::seq<int64_t>(std::ssize(running.output)))
    running.output[i] = wrap(running.output[i]) * wrap(decay[getHalf(i)]);
}

void Softmax::merge(Running &running, const Running &other) {
  Decay own, others;
  for (int64_t half : {0, 1}) {
    Scalar last = wrap(running.greatest[half]);
    Scalar next = last.apply<arith::MaxNumFOp>(other.greatest[half]);
    running.greatest[half] = next;
    auto getDecay = [&](Scalar x) {
      return x.equals(next).choose(
          number(1), ((x - next) * getScale()).apply<math::Exp2Op>());
    };
    own[half] = getDecay(last);
    others[half] = getDecay(wrap(other.greatest[half]));
    running.total[half] = wrap(running.total[half]) * own[half] +
                          wrap(other.total[half]) * others[half];
  }
  rescale(running, own);
  for (auto [i, sum, part] : llvm::enumerate(running.output, other.output))
    sum = wrap(part) * others[getHalf(static_cast<int64_t>(i))] + sum;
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
    auto write = [&](Value sum, const Dim &column) {
      emitter.define(op, wrap(sum) * factor);
      emitter.computeResults({batch, clampQuery(query), head, column}, sizes,
                             isLess(query, sizes[1]));
    };
    Fragment row;
    for (int64_t i : llvm::seq<int64_t>(std::ssize(running.output)))
      if (getHalf(i) == half)
        row.push_back(isDefined.choose(wrap(running.output[i]), 0));
    factor = isDefined.choose(factor, 0);
    for (int64_t i = 0; i < std::ssize(row); i += 4)
      if (i + 4 <= std::ssize(row))
        for (auto [j, sum] :
             llvm::enumerate(joinPairs(b, lane, ArrayRef(row).slice(i, 4))))
          write(sum,
                4 * i + getJoinedColumn(b, lane) + static_cast<int64_t>(j));
      else
        for (int64_t j : {0, 1})
          write(row[i + j], getColumn(2 * i + j));
    emitter.flush();
  }
}

} // namespace mlir::trt
