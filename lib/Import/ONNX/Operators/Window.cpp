//===- Window.cpp - What convolutions and pools share ---------------------===//

#include "Window.h"

namespace mlir::trt::importer {

StringRef getPadding(Node &node) {
  return node.getChoice("auto_pad",
                        {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void splitPadding(Node &node, Window &window, size_t i, const Dim &total) {
  window.before[i] =
      getPadding(node) == "SAME_UPPER" ? total / 2 : total - total / 2;
  window.after[i] = total - window.before[i];
}

FailureOr<Window> getWindow(Node &node, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> taps) {
  size_t rank = taps.size();
  Window window{node.getInts("strides", SmallVector<int64_t>(rank, 1)),
                node.getInts("dilations", SmallVector<int64_t>(rank, 1)),
                Dims(rank), Dims(rank)};
  SmallVector<int64_t> pads =
      node.getInts("pads", SmallVector<int64_t>(2 * rank, 0));
  if (sizes.size() != rank + 2)
    node.fail("expected an input of rank ", rank + 2, " for a window of ",
              toString(taps), ", got ", toString(sizes));
  if (window.strides.size() != rank || window.dilations.size() != rank ||
      pads.size() != 2 * rank)
    node.fail("expected ", rank,
              " strides, as many dilations and twice as many pads, got ",
              window.strides.size(), ", ", window.dilations.size(), " and ",
              pads.size());
  for (auto [count, stride, dilation] :
       llvm::zip(taps, window.strides, window.dilations))
    if (isLess(0, count) == 0 || std::min(stride, dilation) < 1 ||
        std::max({count.getRange().min, stride, dilation}) > INT32_MAX)
      node.fail(
          "expected a window, stride and dilation from 1 to 2^31 - 1, got ",
          count.str(), ", ", stride, " and ", dilation);
  StringRef mode = getPadding(node);
  if (node.builder.hasFailed())
    return failure();

  for (size_t i = 0; i < rank; ++i) {
    if (mode == "NOTSET") {
      window.before[i] = pads[i];
      window.after[i] = pads[i + rank];
    } else if (mode != "VALID") {
      const Dim &size = sizes[i + 2], stride = window.strides[i];
      Dim extent = (taps[i] - 1) * window.dilations[i] + 1;
      splitPadding(
          node, window, i,
          max((ceilDiv(size, stride) - 1) * stride + extent - size, 0));
    }
  }
  return window;
}

Tensor locateTaps(Builder &builder, const Window &window, int64_t i,
                  ArrayRef<Dim> taps, ArrayRef<Dim> places) {
  int64_t rank = std::ssize(taps);
  Tensor tap = builder.iota(taps[i], i, 2 * rank);
  Tensor place = builder.iota(places[i], rank + i, 2 * rank);
  return place * numberLike(place, window.strides[i]) +
         tap * numberLike(tap, window.dilations[i]) -
         numberLike(tap, window.before[i]);
}

} // namespace mlir::trt::importer
