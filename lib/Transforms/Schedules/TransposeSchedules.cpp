//===- TransposeSchedules.cpp - Maps that change the innermost axis -------===//

#include "../Roots/StridedView.h"
#include "CostModels.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {

/// A transpose whose elements become those of `x`, in the same order.
static TransposeOp findTranspose(Value x) {
  SetVector<Value> pending;
  pending.insert(x);
  for (size_t i = 0; i < pending.size(); ++i) {
    Operation *op = pending[i].getDefiningOp();
    if (!op || product(getDims(pending[i])) != product(getDims(x)))
      continue;
    if (auto transpose = dyn_cast<TransposeOp>(op))
      return transpose;
    if (op->hasTrait<Pointwise>() || isa<ReshapeOp>(op))
      pending.insert_range(op->getOperands());
  }
  return nullptr;
}

Attribute chooseTransposeSchedule(kernel::FusionOp fusion) {
  TransposeOp transpose = findTranspose(fusion.getBody()->back().getOperand(0));
  if (!transpose)
    return nullptr;
  // The axes that together run along the input's memory, and those after them.
  StridedView view = StridedView::of(transpose);
  Dim width = 1, height = 1;
  for (auto [size, stride] : llvm::zip_equal(llvm::reverse(view.sizes),
                                             llvm::reverse(view.strides))) {
    if (size != 1 && stride == height)
      height *= size;
    else if (height == 1)
      width *= size;
    else if (size != 1)
      break;
  }
  // Narrow matrices already fill the sectors of a plain map's warps.
  if (std::min(estimate(width, fusion), estimate(height, fusion)) < 16 ||
      estimate(product(view.sizes), fusion) < 1 << 16)
    return nullptr;

  auto getVector = [](const Dim &size, Value tensor) {
    return std::gcd(
        size.getDivisor(),
        std::min<int64_t>(16 / kernel::getElementBytes(tensor.getType()), 8));
  };
  Value result = fusion.getResult(0);
  Dims strides = kernel::getStrides(result);
  bool isPadded = strides.size() > 1 && getDims(result).back() == width;
  int64_t rows = getVector(height, view.source),
          vector =
              getVector(isPadded ? strides[strides.size() - 2] : width, result),
          lanes = 4;
  // The lanes go where there are no vectors, and each takes whole sectors of
  // the other side.
  if (vector <= 2)
    std::tie(rows, vector, lanes) = std::tuple(16, 1, 1);
  else if (rows <= 2)
    std::tie(rows, lanes) = std::pair(1, 16);
  Builder b(fusion);
  return b.getAttr<kernel::TransposeAttr>(b.getAttr<DimAttr>(height),
                                          b.getAttr<DimAttr>(width), rows,
                                          vector, lanes);
}

} // namespace mlir::trt
