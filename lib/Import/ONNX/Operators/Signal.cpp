//===- Signal.cpp - Fourier transforms and their windows ------------------===//
//
// Transforms are computed in f64: their terms cancel, so a narrower type would
// drown the quiet frequencies.
//
//===----------------------------------------------------------------------===//

#include "Operators.h"

#include <numbers>

namespace mlir::trt::importer {

static constexpr double kTurn = 2 * std::numbers::pi;

static Tensor toF64(Tensor x) { return x.cast(x.getBuilder().getF64Type()); }

/// The factor that takes the real or imaginary part `from` of a number to part
/// `to` of its product with the `power` of a `size`th root of unity.
/// Multiplying by i is a quarter turn, so counting quarters gives all four one
/// formula.
static Tensor getTwiddles(Tensor power, const Dim &size, Tensor from,
                          Tensor to) {
  Tensor n = numberLike(power, size), quarters = power * 4 + (from - to) * n;
  return apply(UnaryKind::cos,
               toF64(apply(ElementwiseKind::mod, quarters, n * 4)) /
                   toF64(n * 4) * kTurn);
}

/// The radix of each stage of an FFT; none if `length` does not suit one.
static SmallVector<int64_t> chooseRadices(const Dim &length) {
  constexpr int64_t kBest = 8, kLargest = 64;
  SmallVector<int64_t> radices;
  int64_t rest = length.getConstant().value_or(1);
  for (int64_t radix : llvm::concat<const int64_t>(
           llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(2, kBest + 1))),
           llvm::to_vector(llvm::seq(kBest + 1, kLargest + 1))))
    for (; rest > 1 && rest % radix == 0; rest /= radix)
      radices.push_back(radix);
  return rest == 1 ? radices : SmallVector<int64_t>();
}

/// Stockham's FFT of `[row, sample, part]`. After each stage, `x` holds the
/// transforms of length `done` of all `rest` interleaved subsequences.
static Tensor transformInStages(Tensor x, ArrayRef<int64_t> radices,
                                double sign) {
  Builder &builder = x.getBuilder();
  Dim rows = x.dims()[0], rest = x.dims()[1], parts = x.dims()[2], done = 1;
  for (int64_t radix : radices) {
    rest = rest / radix;
    Tensor low = builder.iota(done, 2, 7);
    Tensor frequency = builder.iota(radix, 1, 7) * numberLike(low, done) + low;
    Tensor twiddles =
        getTwiddles(frequency * builder.iota(radix, 3, 7) * sign, done * radix,
                    builder.iota(parts, 5, 7), builder.iota(2, 6, 7));
    x = (x.reshape({rows, 1, done, radix, rest, parts, 1}) * twiddles)
            .reduce(ReduceKind::sum, {3, 5});
    done *= radix;
    parts = 2;
  }
  return x.reshape({rows, done, 2});
}

/// The first `outputs` frequencies of `[row, sample, part]`, by the definition.
static Tensor transformDirectly(Tensor x, const Dim &length, const Dim &outputs,
                                double sign) {
  Builder &builder = x.getBuilder();
  Dims sizes = x.dims();
  Tensor matrix = getTwiddles(
      builder.iota(sizes[1], 0, 4) * builder.iota(outputs, 2, 4) * sign, length,
      builder.iota(sizes[2], 1, 4), builder.iota(2, 3, 4));
  Dim depth = sizes[1] * sizes[2];
  return matmul(x.reshape({sizes[0], depth}),
                matrix.reshape({depth, outputs * 2}))
      .reshape({sizes[0], outputs, 2});
}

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

  x = toF64(x.slice(x.rank() - 2, 0, inputs))
          .reshape({product(sizes), inputs, parts});
  // The other half mirrors all frequencies but the first and the middle one.
  if (isFromHalf) {
    Tensor n = builder.iota(inputs, 1, 3);
    x = where(equal(n, 0) | equal(n * 2, numberLike(n, length)), x, x * 2);
  }
  if (builder.hasFailed())
    return x;
  double sign = isInverse ? 1 : -1;
  SmallVector<int64_t> radices = chooseRadices(length);
  Tensor y = radices.empty()
                 ? transformDirectly(x, length, outputs, sign)
                 : transformInStages(padTo(x, 1, length), radices, sign)
                       .slice(1, 0, outputs);
  sizes.append({outputs, outputParts});
  y = y.slice(2, 0, outputParts).reshape(sizes);
  return isInverse ? y / numberLike(y, length) : y;
}

static Tensor importDFT(Node &node) {
  Tensor x = node.input(0);
  bool isInverse = node.getInt("inverse", 0),
       isOneSided = node.getInt("onesided", 0);
  Dim given = node.opset < 20         ? node.getInt("axis", 1)
              : node.optionalInput(2) ? node.readScalar(2)
                                      : -2;
  Dims axes = node.resolveAnyAxes(given, x.rank()), sizes = x.dims();
  if (axes.empty())
    return {};
  node.builder.require(isLess(axes[0], x.rank() - 1),
                       "expected an axis before the last, got " + given.str());
  Dims split = splitAround(ArrayRef(sizes).drop_back(), axes[0]);
  Dim length = split[1];
  if (node.optionalInput(1))
    length = node.readScalar(1);
  else if (isInverse && isOneSided)
    length = 2 * (length - 1);
  split.push_back(sizes.back());
  Tensor y = transform(x.reshape(split).transpose({0, 2, 1, 3}), length,
                       isInverse, isOneSided);
  if (node.builder.hasFailed())
    return y;
  setAt(sizes, axes[0], y.dims()[2]);
  sizes.back() = y.dims()[3];
  return y.transpose({0, 2, 1, 3}).reshape(sizes).cast(x.elementType());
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

/// The last axis has the real and the imaginary part.
static Operator complexProduct(bool conjugates) {
  return widened([=](Tensor a, Node &node) {
    Tensor b = node.input(1).widen();
    for (Tensor x : {a, b})
      node.builder.require(x.rank() == 0 ? 0 : isEqual(x.dims().back(), 2),
                           "expected operands whose last axis has size 2");
    if (node.builder.hasFailed())
      return a;
    auto part = [](Tensor x, int64_t index) {
      return x.slice(x.rank() - 1, index, 1);
    };
    Tensor real = part(b, 0), imaginary = conjugates ? -part(b, 1) : part(b, 1);
    return concatenate({part(a, 0) * real - part(a, 1) * imaginary,
                        part(a, 0) * imaginary + part(a, 1) * real},
                       std::max(a.rank(), b.rank()) - 1);
  });
}

void addSignalOperators(Operators &operators) {
  operators[microsoft("ComplexMul")] = complexProduct(/*conjugates=*/false);
  operators[microsoft("ComplexMulConj")] = complexProduct(/*conjugates=*/true);
  operators["BlackmanWindow"] = cosineWindow(0.42, 0.5, 0.08);
  operators["DFT"] = importDFT;
  operators["HammingWindow"] = cosineWindow(25.0 / 46, 21.0 / 46, 0);
  operators["HannWindow"] = cosineWindow(0.5, 0.5, 0);
  operators["MelWeightMatrix"] = importMelWeightMatrix;
  operators["STFT"] = importSTFT;
}

} // namespace mlir::trt::importer
