//===- Resize.cpp - Resize and Upsample -----------------------------------===//
//
// Coordinates are computed in f64, and scales are kept as quotients, so that a
// point halfway between two elements is exactly that.
//
//===----------------------------------------------------------------------===//

#include "Operators.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

namespace mlir::trt::importer {

namespace {

struct ResizedAxis {
  int64_t axis;
  Dim from, to;
  /// The scale is their quotient.
  Tensor numerator, denominator;
  /// Whether the scale is a float that may only be near what was meant.
  bool isInexact = false;
  /// Whether it is exactly `to / from`.
  bool isRatio = false;
  /// The region of interest; null unless it applies.
  Tensor start, end;
};

class Resizer {
public:
  explicit Resizer(Node &node);
  Tensor run(Tensor scales, Tensor sizes);

private:
  Tensor number(const Dim &value) {
    return builder.integers(value, Dims()).cast(builder.getF64Type());
  }
  Tensor element(Tensor list, size_t index) {
    return list.slice(0, static_cast<int64_t>(index), 1)
        .reshape({})
        .cast(builder.getF64Type());
  }
  void applyScales(Tensor scales);
  void applySizes(ArrayRef<Dim> sizes);
  Tensor getCoordinates(const ResizedAxis &a);
  Tensor roundCoordinates(const ResizedAxis &a, Tensor at);
  Tensor weigh(Tensor distance);
  Tensor filter(Tensor x, const ResizedAxis &a);
  Tensor sample(Tensor x, ArrayRef<ResizedAxis> axes);
  Tensor repeat();

  Node &node;
  Builder &builder;
  Tensor input;
  SmallVector<ResizedAxis, 0> resized;
  StringRef mode, transform = "asymmetric", rounding;
  float coefficient;
  bool antialias, excludesOutside;
};

} // namespace

Resizer::Resizer(Node &node)
    : node(node), builder(node.builder), input(node.input(0)),
      mode(node.getChoice("mode", {"nearest", "linear", "cubic", "bilinear"})),
      coefficient(node.getFloat("cubic_coeff_a", -0.75F)),
      antialias(node.getInt("antialias", 0)),
      excludesOutside(node.getInt("exclude_outside", 0)) {
  if (node.opset >= 11) {
    transform =
        node.getChoice("coordinate_transformation_mode",
                       {"half_pixel", "half_pixel_symmetric",
                        "pytorch_half_pixel", "align_corners", "asymmetric",
                        "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding =
        node.getChoice("nearest_mode", {"round_prefer_floor",
                                        "round_prefer_ceil", "floor", "ceil"});
  }
  Dims sizes = input.dims();
  for (int64_t axis : node.getAxesAttribute(input.rank()))
    resized.push_back({axis, sizes[axis]});
}

/// `floor(size * scale)` with the product in f32, if the host can compute it.
static std::optional<Dim> scaleSize(const Dim &size, float scale) {
  if (size.isConstant())
    return static_cast<int64_t>(
        std::min(static_cast<float>(size.getConstantTerm()) * scale, 0x1p62F));
  for (int64_t denominator = 1; denominator <= 1024; ++denominator) {
    double numerator =
        std::round(double{scale} * static_cast<double>(denominator));
    double fraction = numerator / static_cast<double>(denominator);
    // If the scale falls any shorter, some products round to just below a whole
    // number, as 90 * 1.3 does.
    if (static_cast<float>(fraction) == scale &&
        scale > fraction * (1 - 0x1p-25))
      return size * static_cast<int64_t>(numerator) / denominator;
  }
  return std::nullopt;
}

void Resizer::applyScales(Tensor scales) {
  scales = scales.cast(builder.getF32Type());
  DenseFPElementsAttr known;
  bool isKnown = matchPattern(scales, m_Constant(&known));
  Dims from;
  for (const ResizedAxis &a : resized)
    from.push_back(a.from);
  Tensor computed =
      (builder.integers(from, Dim(from.size())).cast(scales.elementType()) *
       scales)
          .cast(builder.getI64Type());
  for (auto [i, a] : llvm::enumerate(resized)) {
    std::optional<Dim> size;
    a.isInexact = true;
    if (isKnown) {
      float scale = known.getValues<float>()[i];
      if (!(scale > 0 && scale < 1e9))
        builder.fail("expected positive scales, got ", scale);
      else
        size = scaleSize(a.from, scale);
      a.isInexact = scale != std::trunc(scale);
      a.isRatio = !a.isInexact;
      if (scale == 1 && !a.start)
        continue;
    }
    if (builder.hasFailed())
      return;
    a.to = size ? *size : builder.readElements(computed)[i];
    a.numerator = element(scales, i);
    a.denominator = number(1);
  }
}

void Resizer::applySizes(ArrayRef<Dim> sizes) {
  StringRef policy = node.getChoice("keep_aspect_ratio_policy",
                                    {"stretch", "not_larger", "not_smaller"});
  Dim to = sizes.front(), from = resized.front().from;
  for (auto [a, size] : llvm::zip_equal(resized, sizes)) {
    if (policy == "stretch")
      break;
    Dim isSmaller = isLess(size * from, to * a.from);
    Dim wins = policy == "not_larger" ? isSmaller : 1 - isSmaller;
    to = select(wins, size, to);
    from = select(wins, a.from, from);
  }
  for (auto [a, size] : llvm::zip_equal(resized, sizes)) {
    if (policy == "stretch") {
      a.isRatio = true;
      a.to = to = size;
      from = a.from;
    } else {
      a.to = (2 * to * a.from + from) / (2 * from);
    }
    if (to == from && !a.start)
      continue;
    a.numerator = number(to);
    a.denominator = number(from);
  }
}

Tensor Resizer::getCoordinates(const ResizedAxis &a) {
  Tensor i = builder.iota(a.to, 0, 1).cast(builder.getF64Type());
  auto unscale = [&](Tensor x) {
    x = x * a.denominator / a.numerator;
    // Rounding to f32 takes the scale's own error out again. Without it, 6
    // / 1.2 is just below 5, and the nearest element would be the wrong one.
    return a.isInexact && mode == "nearest"
               ? x.cast(builder.getF32Type()).cast(x.elementType())
               : x;
  };
  Tensor last = number(a.from - 1), steps = number(max(a.to - 1, 1));
  Tensor isSingle = equal(number(a.to), 1);
  if (transform == "asymmetric")
    return unscale(i);
  if (transform == "align_corners")
    return i * last / steps;
  if (transform == "tf_half_pixel_for_nn")
    return unscale(i + 0.5);
  if (transform == "tf_crop_and_resize")
    return (a.start + (a.end - a.start) * where(~isSingle, i / steps, 0.5)) *
           last;
  Tensor at = unscale(i + 0.5) - 0.5;
  if (transform == "pytorch_half_pixel")
    return where(~isSingle, at, 0);
  if (transform == "half_pixel_symmetric")
    return at + (number(a.from) - unscale(number(a.to))) * 0.5;
  return at;
}

Tensor Resizer::roundCoordinates(const ResizedAxis &a, Tensor at) {
  // What is this near to a tie counts as one, as in ONNX Runtime.
  double half = a.isInexact ? 0.5 + 1e-6 : 0.5;
  Tensor down =
      apply(UnaryKind::floor, rounding == "round_prefer_ceil" ? at + half : at);
  Tensor up =
      apply(UnaryKind::ceil, rounding == "round_prefer_floor" ? at - half : at);
  // Before there was a choice, shrinking rounded up.
  if (rounding.empty())
    return toPositions(where(a.numerator < a.denominator, up, down));
  return toPositions(
      rounding == "floor" || rounding == "round_prefer_ceil" ? down : up);
}

Tensor Resizer::weigh(Tensor distance) {
  Tensor d = abs(distance);
  if (mode != "cubic")
    return maximum(-d + 1, 0);
  double a = coefficient;
  return where(d < 1, (d * (a + 2) - (a + 3)) * d * d + 1,
               where(d < 2, (d - 1) * (d - 2) * (d - 2) * a, 0));
}

/// A weighted mean of any number of elements, which `trt.sample` cannot give.
Tensor Resizer::filter(Tensor x, const ResizedAxis &a) {
  // The size was rounded from the scale, which bounds how far that stretches.
  Dim stretch = antialias ? ceilDiv(2 * a.from, max(2 * a.to - 1, 1)) : 1;
  Dim reach = (mode == "cubic" ? 2 : 1) * stretch;
  Tensor at = getCoordinates(a).reshape({a.to, 1});
  Tensor taps = apply(UnaryKind::floor, at) + number(1 - reach) +
                builder.iota(2 * reach, 1, 2).cast(at.elementType());
  Tensor weights =
      weigh(antialias ? (taps - at) * minimum(a.numerator / a.denominator, 1)
                      : taps - at);
  Tensor inside = maximum(minimum(taps, number(a.from - 1)), 0);
  if (excludesOutside)
    weights = where(equal(inside, taps), weights, 0);
  weights = weights / weights.reduce(ReduceKind::sum, 1);

  Dims shape{a.to, 2 * reach};
  shape.resize(input.rank() - a.axis + 1, 1);
  Tensor terms = take(x, toPositions(inside), a.axis).widen();
  weights = weights.cast(terms.elementType()).reshape(shape);
  // `reach` is only a bound, and an infinity beyond the filter is no term.
  return where(equal(weights, 0), terms.scalar(0), terms * weights)
      .reduce(ReduceKind::sum, a.axis + 1)
      .squeeze(a.axis + 1)
      .cast(x.elementType());
}

Tensor Resizer::sample(Tensor x, ArrayRef<ResizedAxis> axes) {
  SmallVector<Value> coordinates;
  Axes numbers;
  for (const ResizedAxis &a : axes) {
    Tensor at = getCoordinates(a);
    if (mode == "nearest")
      at = roundCoordinates(a, at);
    else if (!x.elementType().isF64())
      at = at.cast(builder.getF32Type());
    coordinates.push_back(along(at, a.axis, input.rank()));
    numbers.push_back(a.axis);
  }
  return builder.create<SampleOp>(
      mode == "cubic" ? Interpolation::cubic : Interpolation::linear,
      Boundary::clamp, x, coordinates, numbers, APFloat(coefficient));
}

/// Null unless each element is merely repeated, which is a view.
Tensor Resizer::repeat() {
  bool isFloored =
      transform == "asymmetric" && (rounding.empty() || rounding == "floor");
  bool isCentred = transform == "half_pixel" && rounding.starts_with("round");
  Dims sizes = input.dims(), single, repeated;
  for (const Dim &size : sizes) {
    single.append({size, 1});
    repeated.append({size, 1});
  }
  for (const ResizedAxis &a : resized) {
    Dim count = a.from == 0 ? 0 : a.to / a.from;
    if (mode != "nearest" || !(isFloored || isCentred) || !a.isRatio ||
        count.getConstant().value_or(0) < 1 || count * a.from != a.to)
      return {};
    repeated[2 * a.axis + 1] = count;
    sizes[a.axis] = a.to;
  }
  return resized.empty() || input.rank() > 5
             ? Tensor()
             : input.reshape(single).broadcast(repeated).reshape(sizes);
}

static bool isGiven(Tensor list) { return list && product(list.dims()) != 0; }

Tensor Resizer::run(Tensor scales, Tensor sizes) {
  node.ignore({"keep_aspect_ratio_policy"});
  Tensor region = node.opset >= 11 ? node.optionalInput(1) : Tensor();
  float extrapolation = node.getFloat("extrapolation_value", 0);
  Dim count = std::ssize(resized);
  Tensor list = isGiven(sizes) ? sizes : scales;
  if (isGiven(scales) == isGiven(sizes) || list.dims() != Dims{count})
    return node.fail("expected either ", count, " scales or as many sizes");
  if (transform == "tf_crop_and_resize") {
    if (!region || region.dims() != Dims{2 * count})
      return node.fail("expected ", 2 * count, " entries in 'roi'");
    for (auto [i, a] : llvm::enumerate(resized)) {
      a.start = element(region, i);
      a.end = element(region, i + resized.size());
    }
  }
  if (list == scales)
    applyScales(scales);
  else if (Dims given = builder.readElements(sizes); !builder.hasFailed())
    applySizes(given);
  llvm::erase_if(resized, [](const ResizedAxis &a) { return !a.numerator; });

  if (Tensor repeated = builder.hasFailed() ? Tensor() : repeat())
    return repeated;

  // Integers are interpolated as floats that hold them exactly.
  Type type = input.elementType();
  bool isConverted = mode != "nearest" && !input.isFloat();
  Tensor y = !isConverted ? input
                          : input.cast(type.getIntOrFloatBitWidth() <= 16
                                           ? builder.getF32Type()
                                           : builder.getF64Type());
  bool needsFilter = mode != "nearest" && (antialias || excludesOutside);
  // Axes are independent. More of them at once store less, but read more.
  size_t most = needsFilter ? 1 : mode == "nearest" ? resized.size() : 2;
  for (ArrayRef rest = ArrayRef(resized); !rest.empty();) {
    size_t taken = std::min(most, rest.size());
    y = needsFilter ? filter(y, rest.back()) : sample(y, rest.take_back(taken));
    rest = rest.drop_back(taken);
  }
  for (const ResizedAxis &a : resized)
    if (a.start) {
      Tensor at = along(getCoordinates(a), a.axis, input.rank());
      y = where(~((at < 0) | (at > number(a.from - 1))), y, extrapolation);
    }
  if (!isConverted)
    return y;
  auto [least, greatest] = getFiniteRange(type);
  return minimum(maximum(apply(UnaryKind::round, y), least), greatest)
      .cast(type);
}

void addResizeOperators(Operators &operators) {
  operators["Resize"] = operators["Upsample"] = [](Node &node) {
    if (node.opset >= 11)
      return Resizer(node).run(node.optionalInput(2), node.optionalInput(3));
    if (node.opset >= 9)
      return Resizer(node).run(node.input(1), {});
    return Resizer(node).run(node.getFloatTensor("scales"), {});
  };
}

} // namespace mlir::trt::importer
