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

  /// Another run of the group, which is empty if there is no such run.
  struct Other {
    Dim start, size, isEarlier;
  };

  /// How many elements of `others` precede the position `own`. Their searches
  /// go in step, so that their loads overlap.
  Scalar countPreceding(ArrayRef<Other> others, const Dim &own) {
    int64_t steps = llvm::bit_width<uint64_t>(
        std::min({run.getRange().max, count.getRange().max}));
    auto halve = [&](const Dim &, ValueRange state) {
      Scalar step(b, state.back());
      Values next;
      for (auto [other, before] : llvm::zip(others, state)) {
        Scalar found(b, before), probe = (found + step).min(b.get(other.size));
        Dim at = b.bind((b.get(other.start) + probe - 1).max(0), count);
        next.push_back(precedes(getPosition(at), own, b.holds(other.isEarlier))
                           .choose(probe, found));
      }
      next.push_back(step.apply<arith::ShRUIOp>(Value(step.like(1))));
      return next;
    };
    Values state(others.size(), b.get(0));
    state.push_back(b.get((int64_t{1} << steps) / 2));
    Scalar total = b.get(0);
    for (Value found :
         ValueRange(state = b.loop(steps, state, halve)).drop_back())
      total = total + found;
    return total;
  }

  void place(const Dim &i) {
    Dim own = getPosition(i);
    if (keys[2] == 1)
      getKey(own, 0); // Loaded once, before the loops.
    Dim ownRun = b.bind(i / run, count), group = b.bind(ownRun / ways, count);
    Dim firstRun = group * ways;
    Dim others = min(ways, ceilDiv(count, run) - firstRun) - 1;
    int64_t together =
        b.isGPU() ? std::clamp<int64_t>(ways.getRange().max - 1, 1, 3) : 1;
    auto addRuns = [&](const Dim &batch, ValueRange state) {
      SmallVector<Other, 0> runs;
      for (int64_t each : llvm::seq(together)) {
        Dim j = batch * together + each,
            isEarlier = isLess(firstRun + j, ownRun);
        Dim exists = each == 0 ? 1 : isLess(j, others);
        Dim start =
            b.bind(exists * (firstRun + j + 1 - isEarlier) * run, count);
        runs.push_back({start,
                        b.bind(exists * min(run, count - start), run + 1),
                        isEarlier});
      }
      return Values{countPreceding(runs, own) + state[0]};
    };
    Dim rank = b.bind(b.loop(ceilDiv(others, together),
                             Value(b.get(i - ownRun * run)), addRuns)[0],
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
