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

Value readView(Emitter &emitter, Value input, kernel::ViewAttr view,
               ArrayRef<Dim> index) {
  Dims flat(getDims(input).size(), 0);
  flat.back() = view.getOffset() + dot(index, view.getStrides().getDims());
  return emitter.evaluate(input, flat);
}

/// The row of the right operand that stands for `column`.
static Dim getStoredRow(kernel::ProductOp op, const Dim &column) {
  auto run = static_cast<int64_t>(op.getRun());
  if (run == 0)
    return column;
  return column / (4 * run) * 4 * run + column % run / 2 * 8 +
         column / run % 4 * 2 + column % 2;
}

Value sumTerms(ThreadBuilder &b, Emitter &emitter, kernel::ProductOp op,
               const Dim &pixel, const Dim &group, const Dim &column) {
  kernel::TapsAttr taps = op.getTapsAttr();
  ArrayRef<Dim> image = op.getLhsView().getSizes().getDims();
  Dims window(taps.getSizes().asArrayRef().begin(),
              taps.getSizes().asArrayRef().end());
  Dim channels = image.back() / op.getBatch()[0];
  Dim length = op.getRhsView().getSizes().getDims().back();
  Dim row = b.bind(getStoredRow(op, column), Dim::symbol("unbounded"));

  auto addTap = [&](const Dim &tap, ValueRange sum) {
    Dims at = delinearize(pixel, getPixelSizes(op));
    Dim isInside = 1;
    for (auto [i, offset] : llvm::enumerate(delinearize(tap, window))) {
      Dim &x = at[i + 1];
      x = x * taps.getStrides()[i] + offset * taps.getDilations()[i] -
          taps.getBefore()[i];
      isInside *= isLessEqual(0, x) * isLess(x, image[i + 1]);
    }
    at.emplace_back();
    return b.loop(channels, sum, [&](const Dim &channel, ValueRange total) {
      Dim k = b.bind(tap * (length / product(window)) + channel, length);
      Dim isTerm =
          kernel::substituteLoopIndices(*op.getTerms(), {group, column, k});
      at.back() = group * channels + channel;
      Scalar x(b, b.valueWhen(isInside * isTerm, b.getF32Type(), [&] {
        return readView(emitter, op.getLhs(), op.getLhsView(), at);
      }));
      Value weight = readView(emitter, op.getRhs(), op.getRhsView(),
                              getCorner(op, op.getRhsView(), group, row, k));
      return ThreadBuilder::Values{x * weight + total[0]};
    });
  };
  return b.loop(product(window), Value(makeScalar(b, b.getF32Type(), 0)),
                addTap)[0];
}

} // namespace mlir::trt
