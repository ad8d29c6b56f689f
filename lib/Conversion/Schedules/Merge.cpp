//===- Merge.cpp - A round of a merge sort --------------------------------===//
//
// An element's place in the merged run is the number of elements that precede
// it, which one binary search in each other run finds. That takes more
// comparisons than a serial merge, but threads share nothing; and neighbours,
// being sorted, probe the same addresses.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

namespace mlir::trt {
namespace {

using Values = ThreadBuilder::Values;

class MergeRound {
public:
  MergeRound(ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::MergeOp>()),
        keys(getDims(op.getKeys())),
        count(op.getOrder() ? getDims(op.getOrder())[1] : keys[1]),
        run(max(op.getRun(), 1)), ways(max(op.getWays(), 1)) {}

  void build() {
    b.forEachInGrid(keys[0] * count, [&](const Dim &thread) {
      Dims index = delinearize(thread, {keys[0], count});
      row = b.bind(index[0], keys[0]);
      place(b.bind(index[1], count));
    });
  }

private:
  /// The position that stands at `i` in the runs.
  Dim getPosition(const Dim &i) {
    if (!op.getOrder())
      return i;
    return b.bind(emitter.evaluate(op.getOrder(), {row, i}), keys[1]);
  }

  Scalar getKey(const Dim &position, const Dim &column) {
    return {b, emitter.evaluate(op.getKeys(), {row, position, column}),
            op.getIsUnsigned()};
  }

  Scalar comesFirst(Scalar x, Scalar y) {
    if (op.getDescending())
      std::swap(x, y);
    return x.isFloat() ? x.equals(x) & !(y <= x) : x < y;
  }

  /// Whether the key at `other` comes before that at `own`, or else `winsTie`
  /// and does not come after it.
  Scalar precedes(const Dim &other, const Dim &own, Value winsTie) {
    if (op.getTagged())
      return getKey(other, 0) < getKey(own, 0);
    // From the last column, so that the first difference has the last word.
    auto compare = [&](const Dim &i, ValueRange state) {
      Dim column = keys[2] - 1 - i;
      Scalar x = getKey(other, column), y = getKey(own, column);
      return Values{comesFirst(x, y) |
                    (Scalar(b, state[0]) & !comesFirst(y, x))};
    };
    return {b, b.loop(keys[2], winsTie, compare)[0]};
  }

  /// How many elements of the run at `start` precede the position `own`.
  Scalar countPreceding(const Dim &start, const Dim &own, Value winsTie) {
    Scalar size = b.get(min(run, count - start));
    int64_t steps = llvm::bit_width<uint64_t>(
        std::min({run.getRange().max, count.getRange().max}));
    auto halve = [&](const Dim &, ValueRange state) {
      Scalar found(b, state[0]), step(b, state[1]);
      Scalar probe = (found + step).min(size);
      Dim other = getPosition(b.bind(b.get(start) + probe - 1, count));
      return Values{precedes(other, own, winsTie).choose(probe, found),
                    step.apply<arith::ShRUIOp>(Value(step.like(1)))};
    };
    Value widest = b.get((int64_t{1} << steps) / 2);
    return {b, b.loop(steps, {b.get(0), widest}, halve)[0]};
  }

  void place(const Dim &i) {
    Dim own = getPosition(i);
    if (keys[2] == 1)
      getKey(own, 0); // Loaded once, before the loops.
    Dim ownRun = b.bind(i / run, count), group = b.bind(ownRun / ways, count);
    Dim firstRun = group * ways;
    Dim others = min(ways, ceilDiv(count, run) - firstRun) - 1;
    auto addRun = [&](const Dim &j, ValueRange state) {
      Dim isEarlier = isLess(firstRun + j, ownRun);
      Dim start = b.bind((firstRun + j + 1 - isEarlier) * run, count);
      return Values{countPreceding(start, own, b.holds(isEarlier)) + state[0]};
    };
    Dim rank = b.bind(b.loop(others, Value(b.get(i - ownRun * run)), addRun)[0],
                      count);

    b.when(isLess(rank, op.getKeep()), [&] {
      Dims sizes = getDims(op);
      emitter.define(op, op.getTagged() ? getKey(own, 0) : b.getI32(own));
      emitter.computeResults(
          {row, b.bind(group * op.getKeep() + rank, sizes[1])}, sizes);
      emitter.flush();
    });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::MergeOp op;
  Dims keys;
  /// `count` is the number of positions in all runs of a row.
  Dim count, run, ways, row;
};

} // namespace

void applySchedule(kernel::MergeAttr, ThreadBuilder &b, Emitter &emitter) {
  MergeRound(b, emitter).build();
}

} // namespace mlir::trt
