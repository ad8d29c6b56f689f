//===- ConvertToTile.cpp - Giving tensor core kernels their grids ---------===//

#include "Schedules.h"
#include "trt/Conversion/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTOTILEPASS
#include "trt/Conversion/Passes.h.inc"

namespace {
struct ConvertToTilePass : impl::ConvertToTilePassBase<ConvertToTilePass> {
  void runOnOperation() override {
    Operation *module = getOperation();
    func::FuncOp source = kernel::getSource(module);
    if (!source || tile::findGrid(module))
      return;
    Attribute schedule = module->getAttr(kernel::kScheduleAttr);
    tile::TileBuilder b(&source.front().back());
    for (Operation &op : source.front())
      TypeSwitch<Operation *>(&op)
          .Case<kernel::GemmOp, kernel::AttentionOp, kernel::SkinnyGemmOp>(
              [&](auto root) {
                if (failed(kernel::verifySchedule(module, schedule, root)))
                  return signalPassFailure();
                tile::buildGrid(b, root, schedule);
                tile::eraseDeadOps(tile::findGrid(module));
              });
  }
};
} // namespace

} // namespace mlir::trt
