//===- OverlapMMA.cpp - Keeping the tensor cores busy ---------------------===//

#include "RotateLoop.h"
#include "trt/Dialect/Tile/TileBuilder.h"
#include "trt/Transforms/Tile/Passes.h"

#include <deque>

namespace mlir::trt::tile {
#define GEN_PASS_DEF_OVERLAPMMAPASS
#include "trt/Transforms/Tile/Passes.h.inc"

namespace {

using Values = TileBuilder::Values;

/// The loop's argument that the result of `mma` becomes, if that is its one
/// use.
BlockArgument getCarrier(MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  if (!loop || !mma.getAccumulator() || !mma->hasOneUse() ||
      *mma->user_begin() != loop.getBody()->getTerminator() ||
      TileBuilder(loop).read(loop.getLowerBound()) != 0)
    return nullptr;
  return loop.getRegionIterArgs()[mma->use_begin()->getOperandNumber()];
}

/// Whether `mma` adds to a sum that nothing else in its loop looks at.
bool isChained(MmaOp mma) {
  BlockArgument carrier = getCarrier(mma);
  return carrier && carrier == mma.getAccumulator() && carrier.hasOneUse();
}

/// The wait that `tile` comes from, through any slices; null for registers.
WaitOp getWait(Value tile) {
  while (auto slice = tile.getDefiningOp<SliceOp>())
    tile = slice.getTile();
  return tile.getDefiningOp<WaitOp>();
}

bool reads(MmaOp mma, Value ring) {
  return llvm::any_of(ValueRange{mma.getLhs(), mma.getRhs()}, [&](Value tile) {
    WaitOp wait = getWait(tile);
    return wait && wait.getRing() == ring;
  });
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

/// Reads each slice of the operands while the slice before is multiplied. The
/// last slice of a step so covers the wait for the next step's first.
void readAhead(MmaOp mma) {
  TileBuilder b(mma);
  Shape sum(mma.getType());
  int64_t depth = kSliceBytes / kernel::getElementBytes(
                                    Shape(mma.getLhs().getType()).element);
  auto read = [&](Value tile, int64_t k, bool isRight) -> Value {
    int64_t rows = isRight ? sum.columns : sum.rows;
    bool isTransposed = isRight && mma.getTransposed();
    Type type = b.getType<OperandType>(
        rows, depth, Shape(tile.getType()).element, sum.layout, isRight,
        /*blocked=*/false, /*coalesced=*/false);
    return ReadOp::create(b, type,
                          isTransposed ? b.slice(tile, k, 0, depth, rows)
                                       : b.slice(tile, 0, k, rows, depth),
                          isTransposed);
  };
  auto readSlice = [&](int64_t k) {
    return Values{read(mma.getLhs(), k, false), read(mma.getRhs(), k, true)};
  };
  Value total = mma.getAccumulator();
  auto multiply = [&](const Values &slice) {
    total = MmaOp::create(b, mma.getType(), slice[0], slice[1], total);
  };
  Values slice = readSlice(0);
  Operation *anchor = slice[1].getDefiningOp();
  for (int64_t k = depth; k < mma.getDepth(); k += depth)
    multiply(std::exchange(slice, readSlice(k)));
  multiply(slice);
  mma.replaceAllUsesWith(total);
  mma.erase();
  auto last = total.getDefiningOp<MmaOp>();
  rotateLoop(cast<scf::ForOp>(last->getParentOp()), last, {{last, anchor}});
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// In a loop of two MMAs with work between them, starts the second together
/// with the next iteration's first. That work then runs beside it.
void pairMMAs(MmaOp first, MmaOp second) {
  Block *body = first->getBlock();
  BlockArgument carrier = getCarrier(second);
  WaitOp own = getWait(second.getRhs()), earlier = getWait(first.getRhs());
  if (!carrier || !own || !earlier || own == earlier ||
      own->getBlock() != body || earlier->getBlock() != body ||
      !isa<OperandType>(second.getLhs().getType()) ||
      second.getLhs().getDefiningOp<ReadOp>() || !own->hasOneUse() ||
      llvm::any_of(carrier.getUsers(), [&](Operation *user) {
        return !first->isBeforeInBlock(body->findAncestorOpInBlock(*user));
      }))
    return;
  SmallVector<Deferred> deferred{{own, earlier}};
  if (auto slice = second.getRhs().getDefiningOp<SliceOp>()) {
    if (slice.getTile().getDefiningOp() != own || !slice->hasOneUse())
      return;
    deferred.push_back({slice, earlier});
  }
  deferred.push_back({second, first});
  for (ReleaseOp release : body->getOps<ReleaseOp>())
    if (release.getRing() == own.getRing())
      deferred.push_back({release, first});
  rotateLoop(cast<scf::ForOp>(body->getParentOp()), second, deferred);
}

/// Makes the MMAs of one block async.
class Awaiter {
public:
  explicit Awaiter(Block &block) : block(block) {}

  void run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (auto release = dyn_cast<ReleaseOp>(op); release && defer(release))
        continue;
      awaitOperands(op);
      if (auto mma = dyn_cast<MmaOp>(op); mma && !mma.getPromoted())
        start(mma);
      else if (auto loop = dyn_cast<scf::ForOp>(op);
               !loop || !keepRunning(loop))
        for (Region &region : op->getRegions())
          for (Block &inner : region)
            Awaiter(inner).run();
    }
  }

private:
  /// An MMA that may still run, and what must wait for its end.
  struct Running {
    Value result;
    MmaOp mma;
    SmallVector<Operation *> followers;
  };

  /// A stage is free only once the MMAs that read it have ended.
  bool defer(ReleaseOp release) {
    for (Running &each : llvm::reverse(running))
      if (reads(each.mma, release.getRing())) {
        each.followers.push_back(release);
        return true;
      }
    return false;
  }

  /// Awaits what `op` uses. The end of the block and other MMAs' regions await
  /// all.
  void awaitOperands(Operation *op) {
    auto isNeeded = [&](const Running &each) {
      return op->hasTrait<OpTrait::IsTerminator>() ||
             llvm::any_of(
                 each.result.getUsers(),
                 [&](Operation *user) { return op->isAncestor(user); }) ||
             (op->getNumRegions() > 0 && op->walk([](MmaOp) {
                                             return WalkResult::interrupt();
                                           }).wasInterrupted());
    };
    while (llvm::any_of(running, isNeeded)) {
      Running oldest = std::move(running.front());
      running.pop_front();
      TileBuilder b(op);
      auto await = AwaitOp::create(b, oldest.result.getType(), oldest.result,
                                   running.size());
      oldest.result.replaceAllUsesExcept(await.getResult(0), await);
      for (Operation *follower : oldest.followers)
        follower->moveBefore(op);
    }
  }

  /// MMAs that follow each other share one fence.
  static void makeAsync(MmaOp mma) {
    mma.setAsync(true);
    Operation *first = mma;
    Operation *before = mma->getPrevNode();
    for (; isa_and_present<MmaOp, IndexOp, SliceOp>(before);
         before = before->getPrevNode())
      first = before;
    auto shared = dyn_cast_if_present<FenceOp>(before);
    Values tiles = shared ? Values(shared.getTiles()) : Values();
    size_t count = tiles.size();
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : mma->getOpOperands())
      if (!isa<SharedType>(use.get().getType())) {
        tiles.push_back(use.get());
        uses.push_back(&use);
      }
    TileBuilder b(shared ? first : mma.getOperation());
    auto fence = FenceOp::create(b, ValueRange(tiles).getTypes(), tiles);
    for (auto [use, result] :
         llvm::zip_equal(uses, fence.getResults().drop_front(count)))
      use->set(result);
    if (shared) {
      shared.replaceAllUsesWith(fence.getResults().take_front(count));
      shared.erase();
    }
  }

  void start(MmaOp mma) {
    makeAsync(mma);
    running.push_back({mma.getResult(), mma, {}});
  }

  /// A chained MMA runs on into the next iteration, which so releases the stage
  /// of the one before.
  bool keepRunning(scf::ForOp loop) {
    auto mmas = loop.getOps<MmaOp>();
    auto releases = loop.getOps<ReleaseOp>();
    if (!llvm::hasSingleElement(mmas) || !llvm::hasSingleElement(releases) ||
        !loop.getOps<scf::ForOp>().empty())
      return false;
    MmaOp mma = *mmas.begin();
    ReleaseOp release = *releases.begin();
    if (mma.getPromoted() || !isChained(mma))
      return false;
    running.push_back({loop.getTiedLoopResult(getCarrier(mma)), mma, {}});
    makeAsync(mma);

    TileBuilder b(release);
    auto releaseAt = [&](const Dim &i) {
      IRMapping mapping;
      mapping.map(loop.getInductionVar(), b.get(i));
      b.cloneWithIndices(*release, mapping);
    };
    Dim i = b.read(loop.getInductionVar()),
        count = b.read(loop.getUpperBound());
    b.when(isLess(0, i), [&] {
      AwaitOp::create(b, TypeRange(), ValueRange(), 1);
      releaseAt(i - 1);
    });
    // Nobody waits for the very last stage, unless another block does.
    if (loop->getParentOfType<scf::ForOp>() ||
        release.getRing().getDefiningOp<RingOp>().getSharers() > 1) {
      Operation *next = loop->getNextNode();
      b.setInsertionPoint(next);
      b.when(isLess(0, count), [&] { releaseAt(count - 1); });
      running.back().followers.push_back(next->getPrevNode());
    }
    release.erase();
    return true;
  }

  Block &block;
  std::deque<Running> running;
};

struct OverlapMMAPass : impl::OverlapMMAPassBase<OverlapMMAPass> {
  void runOnOperation() override {
    GridOp grid = findGrid(getOperation());
    if (!grid)
      return;
    SmallVector<MmaOp> mmas;
    grid.walk([&](MmaOp mma) { mmas.push_back(mma); });
    if (!grid.getProducer()) {
      // Partial sums need the registers that reading ahead would take.
      for (MmaOp mma : mmas)
        if (isChained(mma) && !mma.getPromoted() &&
            isa<SharedType>(mma.getLhs().getType()) &&
            isa<SharedType>(mma.getRhs().getType()))
          readAhead(mma);
    } else if (llvm::none_of(mmas, [](MmaOp mma) { return mma.getAsync(); })) {
      if (mmas.size() == 2 && mmas[0]->getBlock() == mmas[1]->getBlock())
        pairMMAs(mmas[0], mmas[1]);
      for (RolesOp roles : grid.getOps<RolesOp>())
        Awaiter(roles.getConsumers().front()).run();
    }
    eraseDeadOps(grid);
  }
};

} // namespace
} // namespace mlir::trt::tile
