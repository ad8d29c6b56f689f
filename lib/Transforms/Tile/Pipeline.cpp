//===- Pipeline.cpp - Copies that run ahead of their use ------------------===//

#include "trt/Dialect/Tile/TileBuilder.h"
#include "trt/Transforms/Tile/Passes.h"

namespace mlir::trt::tile {
#define GEN_PASS_DEF_PIPELINEPASS
#include "trt/Transforms/Tile/Passes.h.inc"

namespace {

using Values = TileBuilder::Values;

/// Which of a fetch's copies a fill makes.
enum class Copies : uint8_t { All, Weights, Others };

/// The loops around `op`, from the innermost.
SmallVector<scf::ForOp> getLoops(Operation *op) {
  SmallVector<scf::ForOp> loops;
  while ((op = op->getParentOfType<scf::ForOp>()))
    loops.push_back(cast<scf::ForOp>(op));
  return loops;
}

/// The ops of `fetch`'s block that use its tiles, or slices of them, in order.
SmallVector<Operation *> getReaders(FetchOp fetch) {
  SmallVector<Operation *> readers, users(fetch->getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<SliceOp>(user))
      llvm::append_range(users, user->getUsers());
    readers.push_back(fetch->getBlock()->findAncestorOpInBlock(*user));
  }
  llvm::sort(readers,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return readers;
}

/// What both kinds of pipeline are made of.
class Pipeliner {
protected:
  explicit Pipeliner(GridOp grid) : grid(grid), b(grid) {
    grid.walk([&](FetchOp fetch) { fetches.push_back(fetch); });
    b.setInsertionPointToStart(grid.getBody());
    for (FetchOp fetch : fetches) {
      auto tiles =
          llvm::map_to_vector(fetch.getResultTypes(), llvm::CastTo<SharedType>);
      int64_t stages = getLoops(fetch).empty() ? 1 : fetch.getStages();
      rings[fetch] = RingOp::create(b, b.getType<RingType>(stages, tiles), 0, 1,
                                    /*remote=*/false, nullptr, nullptr);
    }
  }

  int64_t getStages(FetchOp fetch) {
    return rings[fetch].getType().getStages();
  }

  /// Starts `copies` of `fetch`, as they are where `mapping` holds.
  void fill(FetchOp fetch, IRMapping mapping, const Dim &condition = 1,
            Copies copies = Copies::All, Value step = {}) {
    if (condition == 0)
      return;
    step = step ? step : b.rebuild(fetch.getStep(), mapping);
    auto op = FillOp::create(b, rings[fetch], step,
                             condition == 1 ? Value() : b.holds(condition),
                             /*acquired=*/copies == Copies::Others);
    Operation *copy = b.cloneWithIndices(*fetch, mapping);
    op.getRegion().takeBody(copy->getRegion(0));
    copy->erase();
    op.walk([&](CopyOp each) {
      if (copies == (kernel::isConstantInput(each.getSource())
                         ? Copies::Others
                         : Copies::Weights))
        each.erase();
    });
    // It follows the indices that its body uses.
    op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  }

  /// Gives the users of `fetch` the tiles of its ring.
  void wait(FetchOp fetch) {
    IRMapping same;
    fetch->replaceAllUsesWith(WaitOp::create(b, fetch.getResultTypes(),
                                             rings[fetch],
                                             b.rebuild(fetch.getStep(), same)));
  }

  GridOp grid;
  TileBuilder b;
  SmallVector<FetchOp> fetches;
  DenseMap<Operation *, RingOp> rings;
};

/// A producer walks through the same loops as the consumers, and only copies.
class WarpSpecializer : Pipeliner {
public:
  explicit WarpSpecializer(GridOp grid) : Pipeliner(grid) {}

  void run() {
    b.setInsertionPointToEnd(grid.getBody());
    auto roles = RolesOp::create(b);
    Block *consumers = b.createBlock(&roles.getConsumers());
    for (Operation &op : llvm::make_early_inc_range(*grid.getBody()))
      if (!isa<RingOp, TurnsOp, PartialsOp, StagingOp, RolesOp>(op))
        op.moveBefore(consumers, consumers->end());

    b.createBlock(&roles.getProducer());
    for (FetchOp fetch : fetches) {
      countReaders(fetch);
      if (fetch.getEarly())
        fillWithWeights(fetch);
    }
    IRMapping mapping;
    produce(*consumers, mapping);
    for (FetchOp fetch : fetches)
      if (rings[fetch].getSharers() > 1)
        drain(fetch);

    for (FetchOp fetch : fetches)
      consume(fetch);
    consumers->walk([](PrefetchOp op) { op.erase(); });
  }

private:
  /// Whether the groups take the iterations of `loop` in turn.
  bool isDealt(scf::ForOp loop) {
    return loop.getLowerBound() == grid.getGroup();
  }

  void countReaders(FetchOp fetch) {
    RingOp ring = rings[fetch];
    fetch.walk([&](CopyOp copy) {
      ring.setSharers(std::max(ring.getSharers(), copy.getMulticast()));
    });
    SmallVector<scf::ForOp> loops = getLoops(fetch);
    if (!loops.empty() || ring.getSharers() > 1)
      ring.setReaders(
          llvm::any_of(loops, [&](scf::ForOp loop) { return isDealt(loop); })
              ? grid.getWarps()
              : grid.countWarps());
  }

  /// Fills the ring with weights while the last kernel still runs.
  void fillWithWeights(FetchOp fetch) {
    SmallVector<scf::ForOp> loops = getLoops(fetch);
    IRMapping first;
    for (scf::ForOp loop : loops)
      first.map(loop.getInductionVar(), b.get(0));
    if (loops.empty()) {
      fill(fetch, first, 1, Copies::Weights);
      earlySteps[fetch] = 1;
      return;
    }
    // Cached indices must not outlive the index of the loop.
    IRMapping outer = first;
    Dim count = min(b.read(b.rebuild(loops[0].getUpperBound(), outer)),
                    getStages(fetch));
    b.loop(count, [&](const Dim &i) {
      first.map(loops[0].getInductionVar(), b.get(i));
      fill(fetch, first, 1, Copies::Weights);
    });
    earlySteps[fetch] = count;
  }

  static bool concernsProducer(Operation &op) {
    return op
        .walk([](Operation *inner) {
          return isa<FetchOp, PrefetchOp, AwaitInputsOp>(inner)
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  }

  /// Repeats the copies of `block`, with the loops and indices that they need.
  void produce(Block &block, IRMapping &mapping) {
    for (Operation &op : llvm::make_filter_range(block, concernsProducer))
      if (auto loop = dyn_cast<scf::ForOp>(op))
        produce(loop, mapping);
      else if (auto fetch = dyn_cast<FetchOp>(op))
        produce(fetch, mapping);
      else
        b.cloneWithIndices(op, mapping);
  }

  void produce(scf::ForOp loop, IRMapping &mapping) {
    auto read = [&](Value x) { return b.read(b.rebuild(x, mapping)); };
    // Of what the loop carries, the producer has only the counters.
    SmallVector<BlockArgument> counters =
        llvm::filter_to_vector(loop.getRegionIterArgs(),
                               [](Value x) { return x.getType().isIndex(); });
    auto initial = llvm::map_to_vector(counters, [&](BlockArgument x) {
      return b.rebuild(loop.getTiedLoopInit(x)->get(), mapping);
    });
    auto body = [&](const Dim &i, ValueRange state) {
      IRMapping inner = mapping;
      inner.map(loop.getInductionVar(), b.get(i));
      inner.map(counters, state);
      produce(*loop.getBody(), inner);
      return llvm::map_to_vector(counters, [&](BlockArgument x) {
        return b.rebuild(loop.getTiedLoopYieldedValue(x)->get(), inner);
      });
    };
    b.loop(read(loop.getUpperBound()), initial, body);
  }

  void produce(FetchOp fetch, IRMapping &mapping) {
    if (!fetch.getEarly())
      return fill(fetch, mapping);
    Dim step = b.read(b.rebuild(fetch.getStep(), mapping));
    fill(fetch, mapping, isLessEqual(earlySteps[fetch], step), Copies::Weights);
    fill(fetch, mapping, 1, Copies::Others);
  }

  void drain(FetchOp fetch) {
    IRMapping last;
    SmallVector<scf::ForOp> loops = getLoops(fetch);
    for (scf::ForOp loop : llvm::reverse(loops))
      last.map(loop.getInductionVar(),
               b.get(b.read(b.rebuild(loop.getUpperBound(), last)) - 1));
    DrainOp::create(b, rings[fetch],
                    b.get(b.read(b.rebuild(fetch.getStep(), last)) + 1));
  }

  void consume(FetchOp fetch) {
    SmallVector<Operation *> readers = getReaders(fetch);
    // What is fetched once may be on its way while other things happen.
    b.setInsertionPoint(
        getLoops(fetch).empty() && !readers.empty() ? readers.front() : fetch);
    wait(fetch);
    if (rings[fetch].getReaders()) {
      b.setInsertionPointAfter(readers.empty() ? fetch : readers.back());
      ReleaseOp::create(b, rings[fetch], fetch.getStep());
    }
    fetch.erase();
  }

  /// How many steps have their weights from the start.
  DenseMap<Operation *, Dim> earlySteps;
};

/// Each iteration waits for its own step, and then refills the stage that the
/// one before has read.
class Multistager : Pipeliner {
public:
  explicit Multistager(GridOp grid) : Pipeliner(grid) {}

  LogicalResult run() {
    llvm::MapVector<Operation *, SmallVector<FetchOp>> byParent;
    for (FetchOp fetch : fetches)
      byParent[fetch->getParentOp()].push_back(fetch);
    for (auto &[parent, group] : byParent)
      if (parent != grid &&
          (!isa<scf::ForOp>(parent) || parent->getParentOp() != grid ||
           llvm::any_of(group, [&](FetchOp fetch) {
             return getStages(fetch) < 2 ||
                    getStages(fetch) != getStages(group[0]);
           })))
        return group[0].emitOpError(
            "expected at most one loop around it, and the same two or "
            "more stages as others there, without a producer");

    // All first copies start together, as soon as they may.
    auto awaits = grid.getOps<AwaitInputsOp>();
    if (awaits.empty())
      return grid.emitOpError("expected a tile.await_inputs");
    AwaitInputsOp await = *awaits.begin();
    for (FetchOp fetch : fetches)
      if (startsEarly(fetch)) {
        b.setInsertionPoint(await);
        for (int64_t step : llvm::seq(getStages(fetch)))
          fillAhead(fetch, step, 1, Copies::Weights);
      }
    b.setInsertionPointAfter(await);
    for (auto &[parent, group] : byParent)
      for (int64_t step : llvm::seq(getStages(group[0]))) {
        // The loop's first iteration commits the last of these.
        if (step > 0)
          CommitOp::create(b);
        for (FetchOp fetch : group)
          fillAhead(fetch, step, 1,
                    startsEarly(fetch) ? Copies::Others : Copies::All);
      }

    for (auto &[parent, group] : byParent)
      parent == grid ? waitOnce(group)
                     : waitInLoop(cast<scf::ForOp>(parent), group);
    for (FetchOp fetch : fetches)
      fetch.erase();
    return success();
  }

private:
  /// cp.async groups could not tell the two halves of a stage apart.
  bool startsEarly(FetchOp fetch) {
    return fetch.getEarly() && kernel::hasTMA(grid);
  }

  /// Fills the stage of the iteration `index`, if there is one.
  void fillAhead(FetchOp fetch, const Dim &index, const Dim &condition,
                 Copies copies) {
    auto loop = dyn_cast<scf::ForOp>(fetch->getParentOp());
    IRMapping exact, bounded;
    if (!loop)
      return fill(fetch, exact, condition, copies);
    Dim count = b.read(b.rebuild(loop.getUpperBound(), bounded));
    exact.map(loop.getInductionVar(), b.get(index));
    bounded.map(loop.getInductionVar(), b.get(b.bind(index, count)));
    fill(fetch, bounded, condition * isLess(index, count), copies,
         b.rebuild(fetch.getStep(), exact));
  }

  void waitOnce(ArrayRef<FetchOp> group) {
    Operation *first = &grid.getBody()->back();
    for (FetchOp fetch : group)
      if (auto readers = getReaders(fetch);
          !readers.empty() && readers[0]->isBeforeInBlock(first))
        first = readers[0];
    b.setInsertionPoint(first);
    CommitOp::create(b);
    for (FetchOp fetch : group)
      wait(fetch);
    gpu::BarrierOp::create(b);
  }

  void waitInLoop(scf::ForOp loop, ArrayRef<FetchOp> group) {
    b.setInsertionPoint(group[0]);
    for (FetchOp fetch : group)
      wait(fetch);
    // Once all warps are here, the last step's stage is free as well.
    gpu::BarrierOp::create(b);
    Dim i = b.read(loop.getInductionVar());
    for (FetchOp fetch : group)
      fillAhead(fetch, i - 1 + getStages(fetch), isLess(0, i), Copies::All);
    b.setInsertionPoint(loop.getBody()->getTerminator());
    CommitOp::create(b);
  }
};

struct PipelinePass : impl::PipelinePassBase<PipelinePass> {
  void runOnOperation() override {
    GridOp grid = findGrid(getOperation());
    if (!grid || !grid.walk([](FetchOp) { return WalkResult::interrupt(); })
                      .wasInterrupted())
      return;
    if (grid.getProducer())
      WarpSpecializer(grid).run();
    else if (failed(Multistager(grid).run()))
      return signalPassFailure();
    eraseDeadOps(grid);
  }
};

} // namespace
} // namespace mlir::trt::tile
