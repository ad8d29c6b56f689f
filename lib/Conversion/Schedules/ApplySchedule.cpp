//===- ApplySchedule.cpp - From linalg to threads -------------------------===//

#include "Schedules.h"
#include "trt/Conversion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_APPLYSCHEDULEPASS
#include "trt/Conversion/Passes.h.inc"

namespace {

struct ApplySchedulePass : impl::ApplySchedulePassBase<ApplySchedulePass> {
  void runOnOperation() override {
    Operation *module = getOperation();
    func::FuncOp source = kernel::getSource(module);
    if (!source)
      return;
    Attribute schedule = module->getAttr(kernel::kScheduleAttr);
    ThreadBuilder builder(source);
    Emitter emitter(builder, source);
    TypeSwitch<Attribute>(schedule)
        .Case<kernel::MapAttr, kernel::TransposeAttr, kernel::BlockSortAttr,
              kernel::ScatterAttr, kernel::WindowAttr, kernel::ReductionAttr,
              kernel::ScanAttr, kernel::SegmentsAttr, kernel::MergeAttr,
              kernel::SuppressAttr>(
            [&](auto attr) { applySchedule(attr, builder, emitter); })
        .Default([&](Attribute) {
          module->emitError("has no schedule of one thread called ")
              << schedule;
          signalPassFailure();
        });
    source.erase();
  }
};

} // namespace
} // namespace mlir::trt
