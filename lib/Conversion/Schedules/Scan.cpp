//===- Scan.cpp - Running totals, and totals of segments ------------------===//

#include "../ToLinalg/Element.h"
#include "Schedules.h"

namespace mlir::trt {
namespace {

using Values = ThreadBuilder::Values;

class RowScan {
public:
  RowScan(ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::ScanOp>()),
        sizes(getDims(op)), rows(sizes), axis(sizes.size() - 2),
        length(std::exchange(rows[axis], 1)),
        identity(makeScalar(b, op.getType().getElementType(),
                            op.getKind() == ReduceKind::prod)) {}

  void buildSerial() {
    b.forEachInGrid(product(rows), [&](const Dim &position) {
      row = delinearize(position, rows);
      b.loop(length, Value(identity), [&](const Dim &i, ValueRange state) {
        Scalar total = join({b, state[0]}, read(i));
        write(i, total);
        return Values{total};
      });
    });
  }

  void buildParallel(int64_t threads) {
    row = delinearize(b.getBlock(product(rows)), rows);
    Dim thread = b.getThread(threads);
    b.releaseNextKernel();
    b.awaitLastKernel();
    b.loop(ceilDiv(length, threads * kItems), Value(identity),
           [&](const Dim &tile, ValueRange state) {
             Dim first = (tile * threads + thread) * kItems;
             auto exists = [&](int64_t i) { return isLess(first + i, length); };
             SmallVector<Scalar> totals;
             for (int64_t i : llvm::seq(kItems)) {
               Scalar x = b.holds(exists(i)).choose(read(first + i, exists(i)),
                                                    identity);
               totals.push_back(i == 0 ? x : join(totals.back(), x));
             }
             auto [before, all] =
                 scanBlock(totals.back(), {b, state[0]}, thread, threads);
             for (int64_t i : llvm::seq(kItems))
               b.when(exists(i),
                      [&] { write(first + i, join(before, totals[i])); });
             return Values{all};
           });
    b.finish(product(rows), threads);
  }

private:
  /// The neighbouring elements that one thread of a block takes at a time.
  static constexpr int64_t kItems = 4;

  Scalar join(Scalar x, Scalar y) { return combine(op.getKind(), x, y); }

  Scalar read(const Dim &i, const Dim &mask = 1) {
    return {b, emitter.evaluate(op.getInput(), advance(row, axis, i), mask)};
  }

  void write(const Dim &i, Value total) {
    emitter.define(op, total);
    emitter.computeResults(advance(row, axis, i), sizes);
    emitter.flush();
  }

  /// Joins `start` with the `total` of each earlier thread, and of all threads.
  std::pair<Scalar, Scalar> scanBlock(Scalar total, Scalar start,
                                      const Dim &thread, int64_t threads) {
    // Groups of lanes double, and the upper half of each takes in the lower.
    Scalar inWarp = identity, lane = b.getI32(thread);
    for (int64_t half = 1; half < 32; half *= 2) {
      Scalar other(b, b.exchange(total, half));
      inWarp =
          (lane & b.getI32(half)).equals(0).choose(inWarp, join(other, inWarp));
      total = join(total, other);
    }
    if (threads == 32)
      return {join(start, inWarp), join(start, total)};

    Type type = total.getType();
    Dim warp = thread / 32;
    Value shared =
        b.allocateShared(threads / 32 * kernel::getElementBytes(type), 16);
    b.when(isEqual(thread % 32, 0), [&] {
      LLVM::StoreOp::create(b, total, b.offset(shared, warp, type));
    });
    b.synchronize();
    Scalar before = start, all = start;
    for (int64_t i : llvm::seq(threads / 32)) {
      before = b.holds(isEqual(warp, i)).choose(all, before);
      all = join(all,
                 {b, LLVM::LoadOp::create(b, type, b.offset(shared, i, type))});
    }
    // The next tile writes the same memory.
    b.synchronize();
    return {join(before, inWarp), all};
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::ScanOp op;
  /// The result's sizes, and the same with 1 on the axis of the scan.
  Dims sizes, rows;
  size_t axis;
  Dim length;
  Scalar identity;
  /// The index of the first element of this thread's row.
  Dims row;
};

} // namespace

void applySchedule(kernel::ScanAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  RowScan scan(b, emitter);
  if (schedule.getThreads() == 1)
    scan.buildSerial();
  else
    scan.buildParallel(schedule.getThreads());
}

void applySchedule(kernel::SegmentsAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  auto op = emitter.getRoot<kernel::ReduceSegmentsOp>();
  Dims sizes = getDims(op);
  Dim terms = getDims(op.getTerms())[1];
  int64_t threads = schedule.getThreads();
  ReduceKind kind = op.getKind();
  // The grid ends with a whole segment, so no exchange misses a lane.
  b.forEachInGrid(product(sizes) * threads, [&](const Dim &thread) {
    Dims index = delinearize(b.bind(thread / threads, product(sizes)), sizes);
    Dim member = b.bind(thread % threads, threads);
    auto getBound = [&](const Dim &i) {
      return b.bind(emitter.evaluate(op.getBounds(), i), terms + 1);
    };
    Dim begin = getBound(index[1]) + member, end = getBound(index[1] + 1);

    Scalar total(b, emitter.evaluate(op.getFirst(), index), op.getIsUnsigned());
    Value identity = arith::ConstantOp::create(b, getIdentity(kind, total));
    total = b.holds(isEqual(member, 0)).choose(total, identity);
    auto addTerm = [&](const Dim &step, ValueRange state) {
      Dims at{index[0], b.bind(begin + step * threads, terms), index[2]};
      return Values{combine(kind, total.like(state[0]),
                            total.like(emitter.evaluate(op.getTerms(), at)))};
    };
    total = total.like(b.loop(ceilDiv(max(end - begin, 0), threads),
                              Value(total), addTerm)[0]);
    for (int64_t distance = 1; distance < threads; distance *= 2)
      total = combine(kind, total, total.like(b.exchange(total, distance)));

    emitter.define(op, total);
    emitter.computeResults(index, sizes, isEqual(member, 0));
    emitter.flush();
  });
}

} // namespace mlir::trt
