//===- Halo.h - Taps that share one copy of the image -----------*- C++ -*-===//
//
// Along a line of the image, one tap's pixels are those of the tap before, a
// few rows of the tile further on. So one copy serves them all, if the tile's
// rows also count the positions at each line's end that give no result.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_HALO_H
#define TRT_DIALECT_KERNEL_HALO_H

#include "trt/Dialect/Kernel/Hopper.h"

namespace mlir::trt::kernel {

struct Halo {
  /// The rows that a copy has beyond its tile.
  static constexpr int64_t kRows = 8;

  static std::optional<Halo> of(GemmOp op) {
    TapsAttr window = op.getTapsAttr();
    if (!window || op.getTerms() || !op.getSteps().isConstant())
      return std::nullopt;
    Halo halo{window.getSizes().asArrayRef().back(),
              window.getDilations().asArrayRef().back(),
              window.getPixelSizes(op.getLhsView())};
    if (halo.taps == 1 || halo.getExtra() > kRows ||
        window.getStrides().asArrayRef().back() != 1 ||
        window.getAfter().asArrayRef().back() >=
            hopper::getCornerLimit(window.getSizes().size()))
      return std::nullopt;
    return halo;
  }

  /// The window of such a copy: the first of each line of `window`'s taps.
  static TapsAttr narrow(TapsAttr window) {
    auto sizes = llvm::to_vector(window.getSizes().asArrayRef());
    sizes.back() = 1;
    return TapsAttr::get(window.getContext(),
                         DenseI64ArrayAttr::get(window.getContext(), sizes),
                         window.getStrides(), window.getDilations(),
                         window.getBefore(), window.getAfter());
  }

  /// The rows of each line that give no result.
  int64_t getExtra() const { return (taps - 1) * dilation; }
  Dim getLine() const { return pixels.back() + getExtra(); }
  /// Of all tiles together.
  Dim getRows() const {
    return product(ArrayRef(pixels).drop_back()) * getLine();
  }
  /// Whether `row` gives a result, and which row of the result that is.
  Dim exists(const Dim &row) const {
    return isLess(row, getRows()) * isLess(row % getLine(), pixels.back());
  }
  Dim getPixel(const Dim &row) const {
    return row - row / getLine() * getExtra();
  }

  /// Along a line.
  int64_t taps, dilation;
  /// The result's batch and spatial sizes.
  Dims pixels;
};

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_HALO_H
