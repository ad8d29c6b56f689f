//===- Allocate.cpp - Offsets in shared memory ----------------------------===//

#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Transforms/Tile/Passes.h"

namespace mlir::trt::tile {
#define GEN_PASS_DEF_ALLOCATEPASS
#include "trt/Transforms/Tile/Passes.h.inc"

namespace {

constexpr int64_t kBarrierBytes = 8;

struct AllocatePass : impl::AllocatePassBase<AllocatePass> {
  void runOnOperation() override {
    GridOp grid = findGrid(getOperation());
    if (!grid)
      return;
    int64_t end = 0;
    auto total = static_cast<int64_t>(grid.getSharedBytes());
    auto take = [&](int64_t bytes, int64_t alignment) {
      end = llvm::alignTo(end, alignment) + bytes;
      total = std::max(total, end);
      return end - bytes;
    };

    // Other blocks and TMA write to these at any time, so none can share
    // memory.
    for (RingOp ring : grid.getOps<RingOp>()) {
      RingType type = ring.getType();
      ring.setOffset(
          take(type.getStages() * type.getStageBytes(), type.getAlignment()));
      // Tensor cores also read the rows beyond a pitch.
      for (auto [i, tile] : llvm::enumerate(type.getTiles()))
        total = std::max(total, end - type.getStageBytes() + type.getOffset(i) +
                                    tile.getBytes() +
                                    (tile.getRows() - tile.getFilledRows()) *
                                        tile.getSwizzle());
    }
    for (StagingOp staging : grid.getOps<StagingOp>())
      staging.setOffset(
          take(staging.getType().getBytes(), staging.getType().getAlignment()));
    for (PartialsOp partials : grid.getOps<PartialsOp>())
      partials.setOffset(take(partials.getType().getBytes(), 16));

    // Barriers come last, where they cost no padding.
    auto takeBarriers = [&](auto op, int64_t count) {
      op.setBarriers(take(count * kBarrierBytes, kBarrierBytes));
    };
    for (RingOp ring : grid.getOps<RingOp>())
      if (kernel::hasTMA(grid))
        takeBarriers(ring,
                     ring.getType().getStages() * (ring.getReaders() ? 2 : 1));
    for (TurnsOp turns : grid.getOps<TurnsOp>())
      takeBarriers(turns, grid.getGroups());
    // A recurrent kernel keeps its partials to itself.
    for (PartialsOp partials : grid.getOps<PartialsOp>())
      if (grid.getCluster() > 1 && !kernel::findRecurrence(grid))
        takeBarriers(partials, 1);

    grid.setSharedBytes(total);
    kernel::Target target = kernel::getTarget(grid);
    if (total <= target.blockMemory)
      return;
    emitError(grid.getLoc(), "a kernel needs ")
        << total << " bytes of shared memory, but " << StringRef(target.name)
        << " allows " << target.blockMemory;
    signalPassFailure();
  }
};

} // namespace
} // namespace mlir::trt::tile
