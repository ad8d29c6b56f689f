//===- SortingSchedules.cpp - How scans and sorts run ---------------------===//

#include "SortingSchedules.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

static int64_t chooseThreads(kernel::ScanOp op) {
  Dims sizes = getDims(op);
  const Dim &length = sizes[sizes.size() - 2];
  int64_t rows = estimate(product(sizes), op) / estimate(length, op);
  // Lone threads read along memory if neighbouring rows lie side by side.
  if (length.getRange().max <= 16 ||
      (estimate(sizes.back(), op) >= 32 && rows >= 32 * getEnoughBlocks(op)))
    return 1;
  int64_t most = std::min<int64_t>(length.getRange().max, 1024);
  return roundUp(ceilDiv(most, 4), 32).getConstantTerm();
}

static int64_t chooseThreads(kernel::ReduceSegmentsOp op) {
  int64_t terms = estimate(getDims(op.getTerms())[1], op);
  bool areLong = terms >= 32 * estimate(getDims(op)[1], op);
  // A thread's number has 32 bits.
  return areLong && product(getDims(op)).getRange().max < 1 << 25 ? 32 : 1;
}

Attribute chooseSortingSchedule(Operation *root) {
  Builder b(root);
  bool isGPU = kernel::isForGPU(root);
  return TypeSwitch<Operation *, Attribute>(root)
      .Case([&](kernel::ScanOp op) {
        return b.getAttr<kernel::ScanAttr>(isGPU ? chooseThreads(op) : 1);
      })
      .Case([&](kernel::ReduceSegmentsOp op) {
        return b.getAttr<kernel::SegmentsAttr>(isGPU ? chooseThreads(op) : 1);
      })
      .Case([&](kernel::MergeOp op) -> Attribute {
        int64_t most = std::min((op.getRun() * op.getWays()).getRange().max,
                                getDims(op.getKeys())[1].getRange().max);
        // Runs that are kept whole are quicker to merge.
        if (op.givesTags() && most <= kernel::MergeOp::kMaxBlock &&
            (!op.getTagged() || getDims(op)[1] != getDims(op.getKeys())[1]))
          return b.getAttr<kernel::BlockSortAttr>(
              llvm::bit_ceil<uint64_t>(most));
        return b.getAttr<kernel::MergeAttr>();
      })
      .Case(
          [&](kernel::SuppressOp) { return b.getAttr<kernel::SuppressAttr>(); })
      .Default(Attribute());
}

} // namespace mlir::trt
