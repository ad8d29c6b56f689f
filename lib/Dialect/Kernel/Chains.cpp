//===- Chains.cpp - Kernels with a second root ----------------------------===//

#include "trt/Dialect/Kernel/Chains.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt::kernel {

Operation *findChained(Operation *root) {
  while ((root = root->getNextNode()))
    if (root->hasAttr(kChainedAttr))
      return root;
  return nullptr;
}

static bool isOneMatrix(GemmOp op) {
  return op.getNumResults() == 1 && product(op.getBatch()) == 1 &&
         op.getColumns().isConstant() && op.getSteps().isConstant() &&
         op.getRun() > 0 && !op.getIndices() && op.getPacked().empty() &&
         !op.getTerms() && !op.getPromoted() && !op.isRhsTransposed();
}

int64_t getChainedColumns(GemmOp first) {
  return std::gcd(first.getColumns().getConstantTerm(), 64);
}

bool canChain(GemmOp first, GemmOp second) {
  constexpr int64_t kMaxColumns = 256;
  if (!hasWgmma(first) || !isOneMatrix(first) || !isOneMatrix(second) ||
      second.getTaps() || !second.getTails().empty() || second.getInOrder())
    return false;
  ViewAttr view = second.getLhsView();
  Dims sizes{first.getRows(), first.getColumns()};
  int64_t bytes = getElementBytes(second.getLhsType());
  return view.getStart().getValue() == 0 &&
         view.getSizes().getDims().take_back(2) == ArrayRef(sizes) &&
         view.getStrides().getDims().take_back(2) ==
             ArrayRef<Dim>(getDenseStrides(sizes)) &&
         bytes <= 2 && getChainedColumns(first) * bytes >= 64 &&
         getChainedColumns(first) % getChunkColumns(first.getRun()) == 0 &&
         getWholeColumns(second) <= kMaxColumns;
}

std::optional<Bands> Bands::of(Operation *convolution, Operation *reduction) {
  auto window = dyn_cast<ConvolutionOp>(convolution);
  auto reduce = dyn_cast<ReduceOp>(reduction);
  if (!window || !reduce || !window.getChannelsLast() || !isDepthwise(window) ||
      getRank(window) != 4 || getRank(reduce) != 4 ||
      reduce.getAxes() != ArrayRef<int64_t>{1, 2} ||
      !getComputeType(reduce.getType()).isF32())
    return std::nullopt;
  Dims image = getDims(window), sizes = getDims(reduce.getInput());
  int64_t pixels = (sizes[1] * sizes[2]).getConstant().value_or(0);
  if (pixels == 0 || pixels > kMaxPixels || sizes[2] != image[2] ||
      sizes[3] != image[3] || !sizes[3].isConstant() ||
      !image[1].isConstant() ||
      !image[1].isMultipleOf(sizes[1].getConstantTerm()))
    return std::nullopt;
  return Bands{sizes[0], sizes[1].getConstantTerm(), sizes[2].getConstantTerm(),
               sizes[3].getConstantTerm()};
}

} // namespace mlir::trt::kernel
