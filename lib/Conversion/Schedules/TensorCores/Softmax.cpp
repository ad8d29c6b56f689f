//===- Softmax.cpp - Attention's running softmax --------------------------===//

#include "Softmax.h"
#include "Operands.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

namespace mlir::trt {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A row's maximum and sum each take two chains, which halves their latency.
static size_t getChain(size_t i) { return i % 4; }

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

Value Softmax::readMask(Value mask, int64_t half, const Dim &key) {
  Dims own = getDims(mask), all{sizes[0], sizes[2], sizes[1], own.back()};
  Dims index{batch, head, clampQuery(getQuery(half)), key};
  return emitter.evaluate(mask, getBroadcastIndex(index, own, all));
}

Fragment Softmax::loadBias(const Dim &firstKey, int64_t keys) {
  if (!op.getBias())
    return Fragment(keys / 2, LLVM::UndefOp::create(b, b.getF32Type()));
  return llvm::map_to_vector(llvm::seq(keys / 2), [&](int64_t i) {
    return readMask(op.getBias(), getHalf(i), firstKey + getColumn(i));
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

double Softmax::getMaskedLimit() {
  return kernel::AttentionOp::kMasked / op.getScaleAttr().getValueAsDouble();
}

Fragment Softmax::findGreatest(ArrayRef<Value> scores, const Running &running) {
  SmallVector<Scalar> most;
  for (int64_t chain : llvm::seq(4))
    most.push_back(wrap(running.greatest[getHalf(chain)]));
  for (auto [i, score] : llvm::enumerate(scores))
    most[getChain(i)] = most[getChain(i)].max(score);
  return {most[0].max(most[1]), most[2].max(most[3])};
}

void Softmax::deselect(MutableArrayRef<Value> scores, const Dim &firstKey) {
  llvm::SaveAndRestore anchored(lane, readLaneHere(b));
  for (auto [score, bias] :
       llvm::zip_equal(scores, loadBias(firstKey, 2 * std::ssize(scores))))
    score = (wrap(bias) < getMaskedLimit()).choose(wrap(bias), score);
}

Softmax::Decay Softmax::exponentiate(Fragment &scores, Running &running,
                                     const Dim &firstKey) {
  double scale = getScale();
  // In a rare case, changes the scores and a value for each row.
  auto updateWhen = [&](Scalar condition, Fragment &rows,
                        function_ref<void()> update) {
    auto pack = [&] {
      return llvm::to_vector(llvm::concat<Value>(scores, rows));
    };
    Fragment all = b.updateWhen(b.bind(condition, 2), pack(), [&](Fragment &x) {
      update();
      x = pack();
    });
    scores.assign(all.begin(), all.end() - 2);
    rows.assign(all.end() - 2, all.end());
  };

  Fragment most = findGreatest(scores, running);
  // A masked score matters only if it is NaN or the greatest.
  auto isSuspect = [&](Value x) {
    Scalar score = wrap(x);
    return !(score < kInfinity) |
           ((score < getMaskedLimit()) & (score > -kInfinity));
  };
  if (op.getSelects())
    updateWhen(isSuspect(most[0]) | isSuspect(most[1]), most, [&] {
      deselect(scores, firstKey);
      most = findGreatest(scores, running);
    });

  Decay decay;
  Fragment greatest;
  SmallVector<Scalar> total;
  for (int64_t half : {0, 1}) {
    Scalar last = wrap(running.greatest[half]);
    Scalar next = wrap(acrossRow(wrap(most[half]),
                                 [](Scalar x, Scalar y) { return x.max(y); }));
    running.greatest[half] = next;
    greatest.push_back(next.equals(-kInfinity).choose(number(0), next));
    decay[half] = ((last - wrap(greatest[half])) * scale).apply<math::Exp2Op>();
    total.append({wrap(running.total[half]) * wrap(decay[half]), number(0)});
  }

  // One multiply-add makes each exponent, unless a row's maximum is so far from
  // 0 that the rounding of its product with the scale would matter.
  auto isHuge = [&](Value x) {
    return wrap(x).apply<math::AbsFOp>() > 256 / scale;
  };
  updateWhen(isHuge(greatest[0]) | isHuge(greatest[1]), greatest, [&] {
    for (int64_t i : llvm::seq<int64_t>(std::ssize(scores)))
      scores[i] = wrap(scores[i]) - wrap(greatest[getHalf(i)]);
    greatest.assign(2, number(0));
  });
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

Scalar Softmax::isSilent(int64_t half, Scalar total) {
  // Without any key, the sum over them is 0 whatever the weights would be.
  Scalar silent =
      op.getGuarded() ? !(total > 0) : b.holds(isEqual(keyCount, 0));
  if (Value silenced = op.getSilenced())
    silent = silent | wrap(readMask(silenced, half, 0));
  return silent;
}

void Softmax::writeSilentRow(const Dim &query) {
  kernel::ViewAttr view = op.getValueView();
  ArrayRef<Dim> own = view.getSizes().getDims();
  Dim first = b.bind(readLaneHere(b) % 4, 4);
  b.loop(sizes[3] / 4, [&](const Dim &i) {
    Dim channel = 4 * i + first;
    auto addKey = [&](const Dim &key, ValueRange sum) {
      Value value = readView(emitter, op.getValue(), view,
                             {getBroadcastIndex(batch, own[0], sizes[0])[0],
                              head / (sizes[2] / own[1]), key, channel});
      return Fragment{number(0) * value + sum[0]};
    };
    emitter.define(op, b.loop(keyCount, Value(number(0)), addKey)[0]);
    emitter.computeResults({batch, clampQuery(query), head, channel}, sizes);
    emitter.flush();
  });
}

void Softmax::writeOutput(const Running &running) {
  std::array<Dim, 2> isSpoilt;
  for (int64_t half : {0, 1}) {
    Scalar total = wrap(acrossRow(wrap(running.total[half]),
                                  [](Scalar x, Scalar y) { return x + y; }));
    Scalar silent = isSilent(half, total);
    Scalar factor =
        silent.choose(number(0), number(1).apply<arith::DivFOp>(
                                     Value(total), arith::FastMathFlags::afn));
    Dim query = getQuery(half), exists = isLess(query, sizes[1]);
    // Weights of NaN have spoilt the output, which a factor of 0 cannot undo.
    if (op.getGuarded() || op.getSilenced())
      isSpoilt[half] =
          b.bind(b.holds(exists) & silent & !total.equals(total), 2);
    auto write = [&](Value sum, const Dim &column) {
      emitter.define(op, wrap(sum) * factor);
      emitter.computeResults({batch, clampQuery(query), head, column}, sizes,
                             exists * isEqual(isSpoilt[half], 0));
    };
    Fragment row;
    for (int64_t i : llvm::seq<int64_t>(std::ssize(running.output)))
      if (getHalf(i) == half)
        row.push_back(running.output[i]);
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
  for (int64_t half : {0, 1})
    b.when(isSpoilt[half], [&] { writeSilentRow(getQuery(half)); });
}

} // namespace mlir::trt
