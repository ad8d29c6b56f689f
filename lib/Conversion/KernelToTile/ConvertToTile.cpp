//===- ConvertToTile.cpp - Giving tensor core kernels their grids ---------===//

#include "Schedules.h"
#include "trt/Conversion/Passes.h"
#include "trt/Dialect/Kernel/Recurrence.h"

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
    auto root = llvm::find_if(source.front(), [](Operation &op) {
      return isa<kernel::GemmOp, kernel::AttentionOp, kernel::SkinnyGemmOp>(op);
    });
    if (root == source.front().end())
      return;
    if (failed(kernel::verifySchedule(module, schedule, &*root)))
      return signalPassFailure();
    if (auto recurrent = dyn_cast<kernel::RecurrentAttr>(schedule)) {
      if (failed(kernel::verifyRecurrence(module, &*root)))
        return signalPassFailure();
      tile::buildRecurrentGrid(b, &*root, recurrent);
    } else if (auto skinny = dyn_cast<kernel::SkinnyAttr>(schedule))
      tile::buildSkinnyGrid(b, &*root, skinny);
    else if (auto gemm = dyn_cast<kernel::GemmOp>(*root))
      tile::buildGrid(b, gemm, schedule);
    else
      tile::buildGrid(b, cast<kernel::AttentionOp>(*root), schedule);
    tile::eraseDeadOps(tile::findGrid(module));
  }
};
} // namespace

} // namespace mlir::trt
