//===- Signal.cpp - Fourier transforms and their windows ------------------===//
//
// A transform is a product with a matrix of sines, in f64: its terms cancel, so
// TF32 or FP16 would drown the quiet frequencies.
//
//===----------------------------------------------------------------------===//

#include "Operators.h"

#include <numbers>

namespace mlir::trt::importer {

static constexpr double kTurn = 2 * std::numbers::pi;

static Tensor toF64(Tensor x) { return x.cast(x.getBuilder().getF64Type()); }

/// Transforms `[..., samples, 1 or 2]`, as if cut or padded to `length`.
static Tensor transform(Tensor x, const Dim &length, bool isInverse,
                        bool isOneSided) {
  Builder &builder = x.getBuilder();
  Dims sizes = x.dims();
  if (sizes.size() < 2 || (sizes.back() != 1 && sizes.back() != 2))
    return builder.fail("expected a last axis of size 1 or 2, got ",
                        toString(sizes));
  builder.require(isLess(0, length),
                  "expected a positive length, got " + length.str());
  bool isFromHalf = isOneSided && isInverse,
       isToHalf = isOneSided && !isInverse;
  Dim half = length / 2 + 1, parts = sizes.pop_back_val();
  Dim inputs = min(sizes.pop_back_val(), isFromHalf ? half : length);
  Dim outputs = isToHalf ? half : length, outputParts = isFromHalf ? 1 : 2;

  // The matrix is [input, its part, output, its part]. Multiplying by i is a
  // quarter turn, so counting quarters gives all four products one formula.
  Tensor n = builder.iota(inputs, 0, 4), size = numberLike(n, length);
  Tensor quarters =
      n * builder.iota(outputs, 2, 4) * (isInverse ? 4 : -4) +
      (builder.iota(parts, 1, 4) - builder.iota(outputParts, 3, 4)) * size;
  Tensor angle = toF64(apply(ElementwiseKind::mod, quarters, size * 4)) /
                 toF64(size * 4) * kTurn;
  Tensor matrix = apply(UnaryKind::cos, angle);
  if (isInverse)
    matrix = matrix / toF64(size);
  // The other half mirrors all frequencies but the first and the middle one.
  if (isFromHalf)
    matrix = where(equal(n, 0) | equal(n * 2, size), matrix, matrix * 2);

  Tensor rows = x.slice(x.rank() - 2, 0, inputs)
                    .reshape({product(sizes), inputs * parts});
  sizes.append({outputs, outputParts});
  return matmul(toF64(rows),
                matrix.reshape({inputs * parts, outputs * outputParts}))
      .reshape(sizes);
}

static Tensor importDFT(Node &node) {
  Tensor x = node.input(0);
  bool isInverse = node.getInt("inverse", 0),
       isOneSided = node.getInt("onesided", 0);
  Dim given = node.opset < 20         ? node.getInt("axis", 1)
              : node.optionalInput(2) ? node.readScalar(2)
                                      : -2;
  Axes axes = node.resolveAxes(given, x.rank());
  if (axes.empty() || axes[0] == x.rank() - 1)
    return node.fail("expected an axis before the last, got ", given.str());
  Dim length = x.dims()[axes[0]];
  if (node.optionalInput(1))
    length = node.readScalar(1);
  else if (isInverse && isOneSided)
    length = 2 * (length - 1);
  Tensor y = transform(moveAxis(x, axes[0], x.rank() - 2), length, isInverse,
                       isOneSided);
  return moveAxis(y, x.rank() - 2, axes[0]).cast(x.elementType());
}

static Tensor importSTFT(Node &node) {
  Builder &builder = node.builder;
  Tensor x = node.input(0), window = node.optionalInput(2);
  // The TorchScript exporter leaves out the last axis of a real signal.
  if (x.rank() == 2)
    x = insertAxis(x, 2);
  if (failed(checkRank(x, "signal", 3)))
    return {};
  Dim samples = x.dims()[1], step = node.readScalar(1);
  Dim length = node.optionalInput(3) ? node.readScalar(3)
               : window              ? product(window.dims())
                                     : samples;
  builder.require(
      isLess(0, step) * isLessEqual(length, samples),
      "expected a positive step, and frames no longer than the signal");
  Tensor frame = builder.iota((samples - length) / step + 1, 0, 2);
  Tensor frames = toF64(
      take(x, frame * numberLike(frame, step) + builder.iota(length, 1, 2), 1));
  if (window)
    frames = frames * toF64(window.reshape({length, 1}));
  return transform(frames, length, /*isInverse=*/false,
                   node.getInt("onesided", 1))
      .cast(x.elementType());
}

static Type getOutputType(Node &node) {
  return node.getType("output_datatype", node.builder.getF32Type());
}

/// `a - b * cos(angle) + c * cos(2 * angle)` over one turn.
static Operator cosineWindow(double a, double b, double c) {
  return [=](Node &node) {
    Dim size = node.readScalar(0);
    Tensor i = toF64(node.builder.iota(size, 0, 1));
    Tensor angle =
        i * kTurn / numberLike(i, node.getInt("periodic", 1) ? size : size - 1);
    return (apply(UnaryKind::cos, angle * 2) * c -
            apply(UnaryKind::cos, angle) * b + a)
        .cast(getOutputType(node));
  };
}

static Tensor importMelWeightMatrix(Node &node) {
  Dim bands = node.readScalar(0), length = node.readScalar(1);
  auto read = [&](size_t index) {
    return toF64(node.input(index).reshape({}));
  };
  // The mel scale is a multiple of this, and only its spacing matters.
  Tensor low = log(read(3) / 700 + 1), high = log(read(4) / 700 + 1);
  Tensor band = toF64(node.builder.iota(bands, 1, 2));
  auto getEdge = [&](int offset) {
    Tensor mel =
        low + (band + offset) * (high - low) / numberLike(low, bands + 2);
    return apply(ElementwiseKind::floor_div,
                 (exp(mel) - 1) * 700 * numberLike(low, length + 1), read(2));
  };
  Tensor left = getEdge(0), peak = getEdge(1), right = getEdge(2);
  Tensor bin = toF64(node.builder.iota(length / 2 + 1, 0, 2));
  Tensor slope = where(bin < peak, (bin - left) / (peak - left),
                       (right - bin) / (right - peak));
  return where(~equal(bin, peak), where((bin > left) & (bin < right), slope, 0),
               1)
      .cast(getOutputType(node));
}

void addSignalOperators(Operators &operators) {
  operators["BlackmanWindow"] = cosineWindow(0.42, 0.5, 0.08);
  operators["DFT"] = importDFT;
  operators["HammingWindow"] = cosineWindow(25.0 / 46, 21.0 / 46, 0);
  operators["HannWindow"] = cosineWindow(0.5, 0.5, 0);
  operators["MelWeightMatrix"] = importMelWeightMatrix;
  operators["STFT"] = importSTFT;
}

} // namespace mlir::trt::importer
