//===- Window.h - What convolutions and pools share -------------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_ONNX_OPERATORS_WINDOW_H
#define TRT_LIB_IMPORT_ONNX_OPERATORS_WINDOW_H

#include "Operators.h"

namespace mlir::trt::importer {

/// How a window moves over the axes of an image.
struct Window {
  SmallVector<int64_t> strides, dilations;
  Dims before, after;
};

/// Reads the window's attributes for an input of `sizes`, batch and channels
/// included.
FailureOr<Window> getWindow(Node &node, ArrayRef<Dim> sizes,
                            ArrayRef<Dim> taps);
/// The attribute `auto_pad`.
StringRef getPadding(Node &node);
/// Gives axis `i` the padding `total`, whose odd element `auto_pad` places.
void splitPadding(Node &node, Window &window, size_t i, const Dim &total);
/// Where each tap of each window lies along image axis `i`, as a tensor with
/// the axes `[taps..., places...]`.
Tensor locateTaps(Builder &builder, const Window &window, int64_t i,
                  ArrayRef<Dim> taps, ArrayRef<Dim> places);

/// A convolution with the attributes of `node`, and no bias.
Tensor convolve(Node &node, Tensor x, Tensor filter);
/// Adds input `index`, if it is there, with one element for each channel.
Tensor addBias(Node &node, Tensor y, size_t index);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_OPERATORS_WINDOW_H
