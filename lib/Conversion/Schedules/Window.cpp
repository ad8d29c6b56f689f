//===- Window.cpp - A thread sums for a small tile ------------------------===//

#include "Schedules.h"

namespace mlir::trt {
namespace {

/// Sums for several elements at once, so that they share their loads.
class WindowSum {
public:
  WindowSum(ThreadBuilder &b, Emitter &emitter, linalg::GenericOp reduction,
            ArrayRef<Dims> elements)
      : b(b), emitter(emitter), reduction(reduction), elements(elements),
        sizes(Emitter::getInnerSizes(reduction)) {}

  ThreadBuilder::Values compute() {
    return sumFrom({}, ThreadBuilder::Values(elements.size(),
                                             emitter.getIdentity(reduction)));
  }

private:
  /// A window of up to this many taps, or the inner part of one, is unrolled.
  static constexpr int64_t kMaxUnrolled = 9;

  ThreadBuilder::Values sumFrom(const Dims &outer,
                                ThreadBuilder::Values totals) {
    ArrayRef<Dim> rest = ArrayRef(sizes).drop_front(outer.size());
    if (rest.empty()) {
      for (auto [total, index] : llvm::zip(totals, elements))
        total = emitter.combine(reduction, total,
                                emitter.evaluateTerm(reduction, index, outer));
      return totals;
    }
    auto step = [&](const Dim &i, ValueRange state) {
      Dims inner = outer;
      inner.push_back(i);
      return sumFrom(inner, state);
    };
    if (reduction.getInputs().size() > 1) {
      Value extent = reduction.getInputs()[1 + outer.size()];
      return emitter.accumulate(
          reduction, b.bind(emitter.evaluate(extent, elements[0]), rest[0] + 1),
          totals, step);
    }
    if (!rest[0].isConstant() || product(rest).getRange().max > kMaxUnrolled)
      return emitter.accumulate(reduction, rest[0], totals, step);
    for (int64_t i : llvm::seq(rest[0].getConstantTerm()))
      totals = step(i, totals);
    return totals;
  }

  ThreadBuilder &b;
  Emitter &emitter;
  linalg::GenericOp reduction;
  ArrayRef<Dims> elements;
  Dims sizes;
};

} // namespace

void applySchedule(kernel::WindowAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  linalg::GenericOp reduction = emitter.getReductions().front();
  Dims sizes = getDims(reduction.getResult(0)), tiles = sizes;
  size_t last = sizes.size() - 1, row = last > 0 ? last - 1 : 0;
  int64_t width = schedule.getVector(), rows = schedule.getRows();
  tiles[last] = ceilDiv(tiles[last], width);
  tiles[row] = ceilDiv(tiles[row], rows);

  b.forEachInGrid(product(tiles), [&](const Dim &thread) {
    Dims corner = delinearize(thread, tiles);
    for (auto [index, count] : llvm::zip(corner, tiles))
      index = b.bind(index, count);
    corner[last] *= width;
    corner[row] *= rows;
    // A last tile that overlaps the one before shares its loads as the others
    // do.
    bool overlaps = row != last && !sizes[row].isMultipleOf(rows) &&
                    isLessEqual(rows, sizes[row]) == 1;
    if (overlaps)
      corner[row] =
          b.bind(min(corner[row], sizes[row] - rows), sizes[row] - rows + 1);

    // Elements beyond an edge repeat the last one, and are not written.
    SmallVector<Dims, 0> elements;
    Dims masks;
    for (int64_t i : llvm::seq(rows * width)) {
      Dims index = advance(advance(corner, row, i / width), last, i % width);
      Dim mask = 1;
      for (auto [axis, step] : {std::pair(row, rows), std::pair(last, width)})
        if (!sizes[axis].isMultipleOf(step) && !(overlaps && axis == row)) {
          mask *= isLess(index[axis], sizes[axis]);
          index[axis] = min(index[axis], max(sizes[axis] - 1, 0));
        }
      elements.push_back(index);
      masks.push_back(mask);
    }

    for (auto [total, index, mask] :
         llvm::zip(WindowSum(b, emitter, reduction, elements).compute(),
                   elements, masks)) {
      emitter.define(reduction.getResult(0), total);
      emitter.computeResults(index, sizes, mask);
    }
    emitter.flush();
  });
}

} // namespace mlir::trt
