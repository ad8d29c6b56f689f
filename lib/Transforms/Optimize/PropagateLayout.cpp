//===- PropagateLayout.cpp - Channels last --------------------------------===//
//
// Every convolution becomes channels-last between two transposes. Transposes
// then sink through the ops that can work on permuted axes, until they cancel
// or reach an op that absorbs them as a view.
//
//===----------------------------------------------------------------------===//

#include "../Roots/StridedView.h"
#include "trt/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PROPAGATELAYOUTPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Retypes `op` to yield its result with permuted axes, and transposes it back.
void permuteResult(Operation *op, ArrayRef<int64_t> permutation) {
  Value result = op->getResult(0);
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  result.setType(
      getTensorType(applyPermutation(ArrayRef<Dim>(getDims(result)), inverse),
                    getElementTypeOrSelf(result)));
  TensorBuilder b(op);
  b.setInsertionPointAfter(op);
  auto restored = TransposeOp::create(b, result, permutation);
  result.replaceAllUsesExcept(restored, restored);
}

void makeChannelsLast(ConvolutionOp op) {
  TensorBuilder b(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(b.moveAxis(operand.get(), 1, -1));
  op.setChannelsLast(true);
  int64_t rank = op.getType().getRank();
  SmallVector<int64_t> permutation{0, rank - 1};
  llvm::append_range(permutation, llvm::seq<int64_t>(1, rank - 1));
  permuteResult(op, permutation);
}

/// Renames the axes in the attributes of `op`, whose axis `i` becomes axis
/// `permutation[i]`. Fails, changing nothing, for an op that cannot follow.
LogicalResult permuteAttributes(Operation *op, ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse = invertPermutationVector(permutation);
  auto permuted = [&](auto list) { return applyPermutation(list, inverse); };
  auto dims = [&](ArrayRef<Dim> list) {
    return ShapeAttr::get(op->getContext(), permuted(list));
  };
  bool follows = true;
  TypeSwitch<Operation *>(op)
      .Case<ReduceOp, NormalizeOp>([&](auto reduction) {
        auto axes = llvm::map_to_vector(reduction.getAxes(), [&](int64_t axis) {
          return permutation[axis];
        });
        llvm::sort(axes);
        reduction.setAxes(axes);
      })
      .Case<SoftmaxOp, ConcatOp>(
          [&](auto along) { along.setAxis(permutation[along.getAxis()]); })
      .Case([&](SampleOp sample) {
        sample.setAxes(llvm::map_to_vector(
            sample.getAxes(), [&](int64_t axis) { return permutation[axis]; }));
      })
      .Case([&](PoolOp pool) {
        pool.setWindow(permuted(pool.getWindow()));
        pool.setStrides(permuted(pool.getStrides()));
        pool.setDilations(permuted(pool.getDilations()));
        pool.setPadBeforeAttr(dims(pool.getPadBefore()));
        pool.setPadAfterAttr(dims(pool.getPadAfter()));
      })
      .Case([&](PadOp pad) {
        pad.setBeforeAttr(dims(pad.getBefore()));
        pad.setAfterAttr(dims(pad.getAfter()));
      })
      .Case([&](SliceOp slice) {
        slice.setStartAttr(dims(slice.getStart()));
        slice.setSizeAttr(dims(slice.getSize()));
        slice.setStrideAttr(dims(slice.getStride()));
      })
      .Default([&](Operation *) { follows = op->hasTrait<Pointwise>(); });
  return success(follows);
}

/// Exporters update a cache along an inner axis by moving that axis to the
/// front. Without the transposes, the update can be made in place.
void sinkThroughScatter(ScatterOp op) {
  auto transpose = op.getData().getDefiningOp<TransposeOp>();
  Dims indices = getDims(op.getIndices());
  if (!transpose || op.getMode() != IndexingMode::nd || op.getAxis() != 0 ||
      indices.size() != 2 || indices[1] != 1)
    return;
  ArrayRef<int64_t> permutation = transpose.getPermutation();
  TensorBuilder b(op);
  op.setMode(IndexingMode::slices);
  op.setAxis(permutation[0]);
  op.getDataMutable().set(transpose.getInput());
  op.getIndicesMutable().set(b.reshape(op.getIndices(), indices[0]));
  op.getUpdatesMutable().set(
      b.transpose(op.getUpdates(), invertPermutationVector(permutation)));
  permuteResult(op, permutation);
}

void sinkThrough(Operation *op, ConstantAnalysis &constants) {
  if (op->getNumResults() != 1)
    return;
  for (Value operand : op->getOperands()) {
    auto transpose = operand.getDefiningOp<TransposeOp>();
    // A pad's value may have any rank.
    if (!transpose || constants.isConstant(operand) ||
        (isa<PadOp>(op) && operand != op->getOperand(0)) ||
        (op->hasTrait<Pointwise>() &&
         getDims(operand) != getDims(op->getResult(0))))
      continue;
    ArrayRef<int64_t> permutation = transpose.getPermutation();
    if (failed(permuteAttributes(op, permutation)))
      return;
    TensorBuilder b(op);
    for (OpOperand &use : op->getOpOperands())
      if (getDims(use.get()).size() == permutation.size())
        use.set(b.transpose(use.get(), invertPermutationVector(permutation)));
    return permuteResult(op, permutation);
  }
}

/// The reshape that `op` and the views before it amount to, if they keep the
/// order of the elements; else null.
Value asReshape(TransposeOp op) {
  StridedView view = StridedView::of(op);
  if (view.source == op || product(view.sizes) != product(getDims(view.source)))
    return {};
  for (auto [size, stride, dense] :
       llvm::zip(view.sizes, view.strides, getDenseStrides(view.sizes)))
    if (size != 1 && stride != dense)
      return {};
  return TensorBuilder(op).reshape(view.source, view.sizes);
}

struct PropagateLayoutPass
    : impl::PropagateLayoutPassBase<PropagateLayoutPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto transpose = dyn_cast<TransposeOp>(op)) {
        Value reshape = asReshape(transpose);
        transpose.replaceAllUsesWith(
            reshape ? reshape
                    : TensorBuilder(op).transpose(transpose.getInput(),
                                                  transpose.getPermutation()));
      } else if (auto conv = dyn_cast<ConvolutionOp>(op);
                 conv && !conv.getChannelsLast()) {
        makeChannelsLast(conv);
      } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
        sinkThroughScatter(scatter);
      } else {
        sinkThrough(op, constants);
      }
    }
    getOperation().walk([](TransposeOp transpose) {
      if (Value reshape = asReshape(transpose))
        transpose.replaceAllUsesWith(reshape);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
