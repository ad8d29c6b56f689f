//===- Skinny.cpp - What the skinny GEMM schedule runs --------------------===//

#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Dialect/Kernel/Chains.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt::kernel {

std::optional<SkinnyGemm> SkinnyGemm::of(Operation *root) {
  constexpr int64_t kTile = SkinnyGemmOp::kTile, kStep = SkinnyGemmOp::kStep;
  auto countTerms = [&] {
    return getElementTypeOrSelf(root->getResult(0)).isF32() ? 2 : 1;
  };
  if (auto op = dyn_cast<SkinnyGemmOp>(root)) {
    Dims left = getDims(op.getLhs());
    return SkinnyGemm{left[0],
                      left[1],
                      left[2],
                      op.getTiles(),
                      op.getSteps(),
                      op.getWeights(),
                      op.getScales(),
                      op.getZeros(),
                      op.getIndices(),
                      op.getBitsAttr().getInt(),
                      op.getBlockAttr().getInt(),
                      countTerms()};
  }
  if (findChained(root))
    return std::nullopt;
  auto op = dyn_cast<GemmOp>(root);
  if (ValueRange packed = op ? ValueRange(op.getPacked()) : ValueRange();
      !packed.empty()) {
    ArrayRef<int64_t> sizes = cast<ShapedType>(packed[0].getType()).getShape();
    return SkinnyGemm{1,
                      op.getRows(),
                      op.getRhsView().getSizes().getDims().back(),
                      sizes[1],
                      sizes[2],
                      packed[0],
                      packed[1],
                      packed.size() > 2 ? packed[2] : Value(),
                      Value(),
                      4 * sizes[3],
                      op.getBlockAttr().getInt(),
                      countTerms()};
  }
  if (!op || op.getTaps() || !op.getTails().empty() || !op.getBatch().empty() ||
      getElementBytes(op.getLhsType()) != 2)
    return std::nullopt;
  ViewAttr view = op.getRhsView();
  Dim depth = view.getSizes().getDims()[1];
  if (!depth.isConstant() || !depth.isMultipleOf(kStep) ||
      !op.getColumns().isConstant() || getRank(op.getRhs()) != 2 ||
      getDims(op.getRhs())[1] != depth || view.getOffset() != 0 ||
      view.getStrides().getDims() != ArrayRef(Dims{depth, 1}) ||
      !view.getSizes().getDims()[0].isMultipleOf(kTile))
    return std::nullopt;
  return SkinnyGemm{1,
                    op.getRows(),
                    depth,
                    ceilDiv(op.getColumns(), kTile).getConstantTerm(),
                    depth.getConstantTerm() / kStep,
                    op.getRhs()};
}

Type getSkinnyOperandType(Type result) {
  return result.isF32() ? BFloat16Type::get(result.getContext()) : result;
}

} // namespace mlir::trt::kernel
