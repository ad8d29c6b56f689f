//===- Operands.cpp - Where a product's operands lie ----------------------===//

#include "Operands.h"

namespace mlir::trt {

kernel::ViewAttr getStoredRightView(kernel::ProductOp op) {
  kernel::ViewAttr view = op.getRhsView();
  if (!op.isRhsTransposed())
    return view;
  auto swapLastAxes = [&](ShapeAttr list) {
    Dims dims(list.getDims());
    std::swap(dims.back(), dims[dims.size() - 2]);
    return dims;
  };
  return kernel::ViewAttr::get(op.getContext(), view.getOffset(),
                               swapLastAxes(view.getSizes()),
                               swapLastAxes(view.getStrides()));
}

Dims getCorner(kernel::ProductOp op, kernel::ViewAttr view, ArrayRef<Dim> batch,
               const Dim &row, const Dim &column) {
  Dims corner = getBroadcastIndex(batch, view.getSizes().getDims().drop_back(2),
                                  op.getBatch());
  corner.append({row, column});
  return corner;
}

Dims getPixelSizes(kernel::ProductOp op) {
  kernel::TapsAttr taps = op.getTapsAttr();
  Dims sizes(op.getLhsView().getSizes().getDims().drop_back());
  for (size_t i : llvm::seq(sizes.size() - 1)) {
    Dim padded = sizes[i + 1] + taps.getBefore()[i] + taps.getAfter()[i];
    int64_t extent = (taps.getSizes()[i] - 1) * taps.getDilations()[i] + 1;
    sizes[i + 1] = (padded - extent) / taps.getStrides()[i] + 1;
  }
  return sizes;
}

} // namespace mlir::trt
