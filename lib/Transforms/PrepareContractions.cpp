//===- PrepareContractions.cpp - Operands as schedules read them ----------===//

#include "TensorCoreProducts.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PREPARECONTRACTIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {
struct PrepareContractionsPass
    : impl::PrepareContractionsPassBase<PrepareContractionsPass> {
  using Base::Base;

  bool suitsTensorCores(Operation *op) {
    Type type = getElementTypeOrSelf(op->getResult(0));
    auto isEmpty = [](Value x) { return product(getDims(x)) == 0; };
    return kernel::isForGPU(op) && llvm::none_of(op->getOperands(), isEmpty) &&
           (type.isF16() || type.isBF16() || (type.isF32() && tf32));
  }

  void prepare(ConvolutionOp op) {
    if (!op.getChannelsLast())
      return;
    TensorBuilder b(op);
    bool isDepthwise =
        op.getGroups() > 1 && getDims(op.getFilter()).back() == 1;
    if (!isDepthwise && suitsTensorCores(op))
      return op.replaceAllUsesWith(buildProduct(b, op));
    // The window schedule's vectors run along the output channels.
    Value packed =
        kernel::PackOp::create(b, b.moveAxis(op.getFilter(), 0, -1), false);
    op.getFilterMutable().set(b.moveAxis(packed, -1, 0));
  }

  void prepare(MatMulOp op) {
    TensorBuilder b(op);
    if (suitsTensorCores(op))
      op.replaceAllUsesWith(buildProduct(b, op.getLhs(), op.getRhs()));
  }

  static void padBias(kernel::AttentionOp op) {
    Value bias = op.getBias();
    if (!bias)
      return;
    TensorBuilder b(op);
    if (auto broadcast = bias.getDefiningOp<BroadcastOp>())
      bias = broadcast.getInput();
    Dims sizes = getDims(bias), before(sizes.size(), 0), after = before;
    Dim keys = sizes.back() = op.getKeyView().getSizes().getDims()[2];
    after.back() = roundUp(keys, 8) + 256 - keys;
    Value masked = b.scalarLike(bias, -std::numeric_limits<double>::infinity());
    op.getBiasMutable().assign(
        PadOp::create(b, PadMode::fill, b.broadcastTo(bias, sizes), masked,
                      ArrayRef(before), ArrayRef(after)));
  }

  void runOnOperation() override {
    getOperation().walk(padBias);
    ConstantAnalysis constants;
    getOperation().walk([&](Operation *op) {
      // A product of constants is weight work, for the host.
      if (!isa<ConvolutionOp, MatMulOp>(op) ||
          constants.isConstant(op->getResult(0)))
        return;
      if (auto convolution = dyn_cast<ConvolutionOp>(op))
        prepare(convolution);
      else
        prepare(cast<MatMulOp>(op));
    });
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace mlir::trt
