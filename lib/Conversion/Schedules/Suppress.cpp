//===- Suppress.cpp - Greedy suppression of overlapping boxes -------------===//
//
// A candidate is compared only with the boxes that have been selected, which
// the result lists, and the work ends when that list is full. On the GPU, a
// block compares 32 candidates at a time with that list and with each other;
// only a few operations on bit masks per candidate are serial.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::trt {
namespace {

using Values = ThreadBuilder::Values;

class Suppression {
public:
  Suppression(ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::SuppressOp>()),
        classes(getDims(op)), room(classes.pop_back_val()),
        boxes(getDims(op.getBoxes())) {}

  void buildSerial() {
    enterClass(b.getBlock(product(classes)));
    Dim selected = whileThereIsRoom(count, [&](const Dim &i, const Dim &taken) {
      Dim candidate = getCandidate(i);
      Scalar isFree = !overlapsSelected(getBox(candidate), taken, 0, 1);
      b.when(b.bind(isFree, 2), [&] { select(taken, candidate); });
      return isFree.to(b.getI32Type());
    });
    fillRest(selected, 0, 1);
    b.finish(product(classes), 1);
  }

  void buildParallel() {
    Dim block = b.getBlock(product(classes)), thread = b.getThread(kThreads);
    warp = b.bind(thread / kTile, kTile);
    lane = b.bind(thread % kTile, kTile);
    shared = b.allocateShared(4 * (kNewlySelected + 1), 16);
    b.releaseNextKernel();
    b.awaitLastKernel();
    enterClass(block);
    Dim selected = whileThereIsRoom(
        ceilDiv(count, kTile), [&](const Dim &tile, const Dim &taken) {
          return selectFromTile(tile * kTile, taken);
        });
    fillRest(selected, thread, kThreads);
    b.finish(product(classes), kThreads);
  }

private:
  using Box = SmallVector<Scalar, 4>;

  /// A tile has a candidate for each lane, and a block a warp for each of them.
  static constexpr int64_t kTile = 32, kThreads = kTile * kTile;
  /// Words of shared memory. Each warp has one with the candidates that overlap
  /// its share of the selected boxes, and one with those that overlap its own
  /// candidate.
  static constexpr int64_t kSuppressed = 0, kRivals = kTile,
                           kNewlySelected = 2 * kTile;

  void enterClass(const Dim &position) {
    row = delinearize(position, classes);
    count = b.bind(emitter.evaluate(op.getCounts(), row), boxes[1] + 1);
    threshold = emitter.evaluate(op.getThreshold(), {});
    Value result = b.getArgument(
        b.getAttr<kernel::PointerAttr>(emitter.getSource().getNumArguments()));
    list = b.offset(result, position * room, b.getI32Type());
  }

  Dim getCandidate(const Dim &i) {
    return b.bind(emitter.evaluate(op.getOrder(), {row[0], row[1], i}),
                  boxes[1]);
  }

  Box getBox(const Dim &number) {
    Dim group = boxes[2] == 1 ? 0 : row[1];
    Box box;
    for (int64_t i : llvm::seq(4))
      box.emplace_back(
          b, emitter.evaluate(op.getBoxes(), {row[0], number, group, i}));
    return box;
  }

  Scalar load(Value words, const Dim &i) {
    Type type = b.getI32Type();
    return {b, LLVM::LoadOp::create(b, type, b.offset(words, i, type))};
  }

  void store(Value words, const Dim &i, Value word) {
    LLVM::StoreOp::create(b, word, b.offset(words, i, b.getI32Type()));
  }

  void select(const Dim &slot, const Dim &box) {
    store(list, slot, b.getI32(box));
  }

  Scalar overlap(const Box &p, const Box &q) {
    auto getCommon = [&](size_t axis) {
      return p[axis + 2].min(q[axis + 2]) - p[axis].max(q[axis]);
    };
    auto getArea = [](const Box &x) { return (x[2] - x[0]) * (x[3] - x[1]); };
    Scalar height = getCommon(0), width = getCommon(1);
    // Most pairs are apart, and skip the division.
    Dim intersect = b.bind((height > 0) & (width > 0), 2);
    return {b, b.valueWhen(intersect, b.getI1Type(), [&]() -> Value {
              Scalar common = height * width;
              Scalar ratio = common / (getArea(p) + getArea(q) - common);
              return ratio.to(threshold.getType()) > threshold;
            })};
  }

  /// Whether `box` overlaps one of the `taken` selected boxes, of which this
  /// thread looks at every `stride`th from `first` on.
  Scalar overlapsSelected(const Box &box, const Dim &taken, const Dim &first,
                          int64_t stride) {
    auto compare = [&](const Dim &i, ValueRange state) {
      Box other = getBox(b.bind(load(list, first + i * stride), boxes[1]));
      return Values{overlap(box, other) | Scalar(b, state[0])};
    };
    return {b, b.loop(ceilDiv(taken - first, stride), Value(b.holds(0)),
                      compare)[0]};
  }

  /// Calls `step` with each index below `steps` and the number of selected
  /// boxes, to which it says how many it adds. Returns the final number.
  Dim whileThereIsRoom(const Dim &steps,
                       function_ref<Value(const Dim &, const Dim &)> step) {
    auto body = [&](const Dim &i, ValueRange state) {
      Dim taken = b.bind(state[0], room + 1);
      Scalar added(b, b.valueWhen(isLess(taken, room), b.getI32Type(),
                                  [&] { return step(i, taken); }));
      return Values{(added + state[0]).min(b.getI32(room))};
    };
    return b.bind(b.loop(steps, Value(b.getI32(0)), body)[0], room + 1);
  }

  void fillRest(const Dim &selected, const Dim &thread, int64_t threads) {
    b.loop(ceilDiv(max(room - selected - thread, 0), threads),
           [&](const Dim &i) { select(selected + thread + i * threads, -1); });
  }

  /// The lanes in which `condition` holds, as bits.
  Scalar ballot(Value condition) {
    return {b, NVVM::VoteSyncOp::create(b, b.getI32Type(), b.getI32(-1),
                                        condition, NVVM::VoteSyncKind::ballot)};
  }

  Scalar countBits(Scalar bits) { return bits.apply<LLVM::CtPopOp>(); }

  /// Decides on the candidates from `first` on, and returns how many it selects
  /// if there is room for all.
  Value selectFromTile(const Dim &first, const Dim &taken) {
    // Those beyond the last candidate repeat it, and count as suppressed.
    auto getClamped = [&](const Dim &i) {
      return getCandidate(b.bind(min(first + i, count - 1), boxes[1]));
    };
    Dim candidate = getClamped(lane);
    Box box = getBox(candidate);
    Scalar rivals = ballot(overlap(box, getBox(getClamped(warp))) &
                           b.holds(isLess(warp, lane)));
    Scalar suppressed = ballot(overlapsSelected(box, taken, warp, kTile) |
                               b.holds(isLessEqual(count, first + lane)));
    b.when(isEqual(lane, 0), [&] {
      store(shared, kSuppressed + warp, suppressed);
      store(shared, kRivals + warp, rivals);
    });
    b.synchronize();

    b.when(isEqual(warp, 0), [&] {
      Scalar out = load(shared, kSuppressed + lane);
      for (int64_t distance = 1; distance < kTile; distance *= 2)
        out = out | out.like(b.exchange(out, distance));
      // By its turn, a candidate that is still in is selected.
      for (int64_t i : llvm::seq(kTile - 1))
        out = (out & b.getI32(1 << i))
                  .equals(0)
                  .choose(out | load(shared, kRivals + i), out);
      Scalar in = out ^ b.getI32(-1);
      Scalar own = b.getI32(1).apply<arith::ShLIOp>(Value(b.getI32(lane)));
      Dim slot = taken + b.bind(countBits(in & (own - 1)), kTile);
      b.when(b.bind((out & own).equals(0), 2) * isLess(slot, room),
             [&] { select(slot, candidate); });
      b.when(isEqual(lane, 0),
             [&] { store(shared, kNewlySelected, countBits(in)); });
    });
    // This also shows the longer list to the other warps.
    b.synchronize();
    return load(shared, kNewlySelected);
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::SuppressOp op;
  /// The numbers of batch items and classes, and the length of a class's list.
  Dims classes;
  Dim room;
  Dims boxes;
  /// This block's batch item and class, and its number of candidates.
  Dims row;
  Dim count, warp, lane;
  Value threshold, list, shared;
};

} // namespace

void applySchedule(kernel::SuppressAttr, ThreadBuilder &b, Emitter &emitter) {
  Suppression suppression(b, emitter);
  if (b.isGPU())
    suppression.buildParallel();
  else
    suppression.buildSerial();
}

} // namespace mlir::trt
