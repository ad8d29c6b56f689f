//===- Reduction.cpp - Reductions, softmax and normalization --------------===//
//
// Some threads share each row. They run the kernel's reductions one after the
// other, and then compute its results. Short rows are unrolled, so the emitter
// keeps them in registers and memory is read once.
//
//===----------------------------------------------------------------------===//

#include "trt/Dialect/Kernel/Reduction.h"
#include "Schedules.h"

namespace mlir::trt {
namespace {

using Values = ThreadBuilder::Values;

class RowSchedule {
public:
  RowSchedule(kernel::ReductionAttr schedule, ThreadBuilder &b,
              Emitter &emitter)
      : b(b), emitter(emitter), reductions(emitter.getReductions()),
        kept(getDims(reductions[0].getResult(0))),
        reduced(Emitter::getInnerSizes(reductions[0])),
        threads(schedule.getThreads()), rowsPerBlock(schedule.getRows()) {
    if (kept.empty())
      kept = {1};
    axis = kernel::getInnermostAxis(kept, reduced);
    isVectorKept = reduced[axis] == 1;
    (isVectorKept ? keptWidth : reducedWidth) = schedule.getVector();
  }

  void build() {
    Dim rows = product(kept) / keptWidth;
    if (!b.isGPU())
      return b.forEachInGrid(rows, [&](const Dim &row) { computeRow(row, 1); });

    Dim blocks = ceilDiv(rows, rowsPerBlock);
    Dim thread = b.getThread(threads * rowsPerBlock);
    // Neighbouring threads take neighbouring addresses.
    member = b.bind(isVectorKept ? thread / rowsPerBlock : thread % threads,
                    threads);
    localRow = b.bind(isVectorKept ? thread % rowsPerBlock : thread / threads,
                      rowsPerBlock);
    Dim row = b.inOrder(b.getBlock(blocks), blocks) * rowsPerBlock + localRow;
    b.releaseNextKernel();
    b.awaitLastKernel();
    // Threads beyond the last row repeat it, since they must reach the
    // barriers.
    computeRow(b.bind(min(row, rows - 1), rows), isLess(row, rows));
    // Left to itself, ptxas saves registers by waiting for each load in turn.
    constexpr int64_t kResidentThreads = 512;
    b.finish(blocks, threads * rowsPerBlock, 1,
             reductions.size() > 1
                 ? 0
                 : kResidentThreads / (threads * rowsPerBlock));
  }

private:
  /// The index of the first element of vector `position` of `sizes`.
  Dims locate(const Dim &position, Dims sizes, int64_t width) {
    sizes[axis] = sizes[axis] / width;
    Dims index = delinearize(position, sizes);
    index[axis] *= width;
    return index;
  }

  /// Visits a vector of the row, and is told whether that exists or only
  /// repeats the last.
  using Visitor = function_ref<void(Dims, Dim)>;

  /// A thread goes through its part of a row in batches of this many vectors.
  int64_t getBatchSize() const {
    return isUnrolled() ? getSteps().getRange().max
                        : (b.isGPU() ? getLoadsInFlight() : 1);
  }
  int64_t getLoadsInFlight() const {
    return kernel::countLoadsInFlight(keptWidth * reducedWidth);
  }
  Dim countBatches() const {
    return isUnrolled() ? 1 : ceilDiv(getSteps(), getBatchSize());
  }
  Dim getVectors() const { return product(reduced) / reducedWidth; }
  Dim getSteps() const { return ceilDiv(getVectors(), threads); }
  /// Whether the row stays in registers.
  bool isUnrolled() const {
    return b.isGPU() && getSteps().getRange().max <= 2 * getLoadsInFlight() &&
           getVectors().getRange().min > 0;
  }

  void forEachInBatch(const Dim &batch, Visitor visit) {
    Dim vectors = getVectors();
    for (int64_t i : llvm::seq(getBatchSize())) {
      Dim position = (batch * getBatchSize() + i) * threads + member;
      Dim exists = b.isGPU() ? isLess(position, vectors) : 1;
      if (exists != 1)
        position = b.bind(min(position, vectors - 1), vectors);
      visit(locate(position, reduced, reducedWidth), exists);
    }
  }

  /// Tells the emitter the finished reductions of the row that `lane` is in.
  void selectLane(int64_t lane) {
    for (auto [reduction, totals] : llvm::zip(reductions, results))
      emitter.define(reduction.getResult(0), totals[lane % keptWidth]);
  }

  Values reduce(linalg::GenericOp reduction, const Dims &row) {
    Value identity = emitter.getIdentity(reduction);
    size_t rank = getRank(reduction.getResult(0));
    // The host keeps a sum for each lane, which is what lets LLVM vectorize.
    int64_t sums = keptWidth * (b.isGPU() ? 1 : reducedWidth);
    auto addVector = [&](const Dims &inner, const Dim &exists, Values &state) {
      Values next = state;
      for (int64_t lane : llvm::seq(keptWidth * reducedWidth)) {
        selectLane(lane);
        Dims index = advance(row, axis, lane % keptWidth);
        Value term =
            emitter.evaluateTerm(reduction, ArrayRef(index).take_front(rank),
                                 advance(inner, axis, lane % reducedWidth));
        next[lane % sums] = emitter.combine(reduction, next[lane % sums], term);
      }
      for (auto [total, sum] : llvm::zip(state, next))
        total = exists == 1
                    ? sum
                    : b.holds(exists).choose(Scalar(b, sum), Scalar(b, total));
    };
    auto addBatch = [&](const Dim &batch, ValueRange before) {
      Values state = before;
      forEachInBatch(batch, [&](const Dims &inner, const Dim &exists) {
        addVector(inner, exists, state);
      });
      return state;
    };
    // Small blocks make the host's one thread as exact as a GPU's many.
    using Blocks = SmallVector<int64_t>;
    Values totals =
        emitter.accumulate(reduction, countBatches(), Values(sums, identity),
                           addBatch, b.isGPU() ? Blocks{1024} : Blocks{32, 32});
    while (std::ssize(totals) > keptWidth) {
      Value last = totals.pop_back_val();
      totals[0] = emitter.combine(reduction, totals[0], last);
    }
    return shareAcrossThreads(reduction, totals);
  }

  /// Gives every thread of a row the combination of all their totals.
  Values shareAcrossThreads(linalg::GenericOp reduction, Values totals) {
    int64_t stride = isVectorKept ? rowsPerBlock : 1;
    int64_t inWarp = std::clamp<int64_t>(32 / stride, 1, threads);
    for (int64_t distance = 1; distance < inWarp; distance *= 2)
      for (Value &total : totals)
        total = emitter.combine(reduction, total,
                                b.exchange(total, distance * stride));
    int64_t warps = threads / inWarp;
    if (warps == 1)
      return totals;

    Type type = totals[0].getType();
    Value partials = b.allocateShared(
        warps * rowsPerBlock * keptWidth * kernel::getElementBytes(type), 16);
    auto address = [&](const Dim &warp, int64_t lane) {
      return b.offset(
          partials, (warp * keptWidth + lane) * rowsPerBlock + localRow, type);
    };
    b.when(isEqual(member % inWarp, 0), [&] {
      for (int64_t lane : llvm::seq(keptWidth))
        LLVM::StoreOp::create(b, totals[lane], address(member / inWarp, lane));
    });
    b.synchronize();

    // Each warp reads all partial totals, a share in each thread.
    int64_t readers = std::min(inWarp, warps);
    for (auto [lane, total] : llvm::enumerate(totals)) {
      total = emitter.getIdentity(reduction);
      for (int64_t first = 0; first < warps; first += readers)
        total = emitter.combine(
            reduction, total,
            LLVM::LoadOp::create(
                b, type,
                address(first + member % readers, static_cast<int64_t>(lane))));
      for (int64_t distance = 1; distance < readers; distance *= 2)
        total = emitter.combine(reduction, total,
                                b.exchange(total, distance * stride));
    }
    return totals;
  }

  void computeRow(const Dim &position, const Dim &rowExists) {
    Dims row = locate(position, kept, keptWidth);
    for (linalg::GenericOp reduction : reductions)
      results.push_back(reduce(reduction, row));

    if (product(getDims(emitter.getSource().getResultTypes()[0])) ==
        product(kept)) {
      return b.when(isEqual(member, 0) * rowExists, [&] {
        for (int64_t lane : llvm::seq(keptWidth)) {
          selectLane(lane);
          emitter.computeResults(advance(row, axis, lane), kept);
        }
        emitter.flush();
      });
    }
    Dims sizes;
    for (auto [outer, inner] : llvm::zip(kept, reduced))
      sizes.push_back(outer * inner);
    b.loop(countBatches(), [&](const Dim &batch) {
      forEachInBatch(batch, [&](Dims index, const Dim &exists) {
        for (auto [x, outer] : llvm::zip(index, row))
          x += outer;
        for (int64_t lane : llvm::seq(keptWidth * reducedWidth)) {
          selectLane(lane);
          emitter.computeResults(advance(index, axis, lane), sizes,
                                 exists * rowExists);
        }
      });
      emitter.flush();
    });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  SmallVector<linalg::GenericOp> reductions;
  SmallVector<Values> results;
  /// Both have all the input's axes, with size 1 on those of the other.
  Dims kept, reduced;
  int64_t threads, rowsPerBlock;
  /// The axis that vectors run along, and their width if it is kept or not.
  size_t axis;
  bool isVectorKept;
  int64_t keptWidth = 1, reducedWidth = 1;
  /// This thread's number in its row, and that row's in the block.
  Dim member, localRow;
};

} // namespace

void applySchedule(kernel::ReductionAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  RowSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
