//===- ApplySchedule.cpp - From linalg to threads -------------------------===//

#include "Schedules.h"
#include "trt/Conversion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_APPLYSCHEDULEPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

/// How many elements each tensor spans, with the padding of its rows.
Dims listExtents(func::FuncOp source) {
  Dims extents;
  for (Value input : source.getArguments())
    extents.push_back(kernel::getBytes(input) /
                      kernel::getElementBytes(input.getType()));
  for (Operation &op : source.front())
    if (!isa<kernel::SplatOp>(op))
      for (Value tensor : op.getResults())
        extents.push_back(product(getDims(tensor)));
  for (auto [i, type] : llvm::enumerate(source.getResultTypes()))
    if (auto strides =
            source.getResultAttrOfType<ShapeAttr>(i, kernel::kStridesAttr))
      extents.push_back(getDims(type)[0] * strides.getDims()[0]);
  return extents;
}

/// Indices have 32 bits unless a tensor is known to be able to need more. Where
/// a size has no bound, the plan is left to assert that 32 are enough.
bool needsWideIndices(func::FuncOp source, SmallVectorImpl<Dim> &unbounded) {
  // Room for the overhang of the last tile.
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 20);
  for (const Dim &count : listExtents(source)) {
    int64_t most = count.getRange().max;
    if (most != Interval::kMax && most > kLimit)
      return true;
    if (Dim fits = isLessEqual(count, kLimit);
        fits != 1 && !llvm::is_contained(unbounded, fits))
      unbounded.push_back(fits);
  }
  return false;
}

struct ApplySchedulePass : impl::ApplySchedulePassBase<ApplySchedulePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto functions = module.getOps<func::FuncOp>();
    Attribute schedule = module->getAttr(kernel::kScheduleAttr);
    if (!schedule || !llvm::hasSingleElement(functions))
      return;
    func::FuncOp source = *functions.begin();
    Dims conditions;
    bool isWide = needsWideIndices(source, conditions);
    if (!isWide && !conditions.empty() && kernel::isForGPU(module))
      module->setAttr(kernel::kFitsAttr,
                      DimAttr::get(&getContext(), product(conditions)));

    ThreadBuilder builder(module, isWide);
    Emitter emitter(builder, source);
    TypeSwitch<Attribute>(schedule)
        .Case<kernel::MapAttr, kernel::ScatterAttr, kernel::WindowAttr,
              kernel::ReductionAttr, kernel::ScanAttr, kernel::SegmentsAttr,
              kernel::MergeAttr, kernel::SuppressAttr, kernel::WgmmaAttr,
              kernel::FlashAttr, kernel::ThinAttr, kernel::MmaSyncAttr,
              kernel::FlashSyncAttr>(
            [&](auto attr) { applySchedule(attr, builder, emitter); })
        .Default([&](Attribute) {
          module.emitError("has no schedule called ") << schedule;
          signalPassFailure();
        });
    source.erase();
  }
};

} // namespace
} // namespace mlir::trt
