//===- TensorCoreConvolutions.cpp - Convolutions as GEMMs -----------------===//
//
// TMA gathers the windows of most convolutions as it loads them.
// Narrow groups and images of few channels are first rewritten so that it can
// do so in long rows. That puts zeros into their filters, which the GEMM is
// told of, since a zero times an infinite pixel is not zero.
//
//===----------------------------------------------------------------------===//

#include "GemmOperands.h"
#include "trt/Dialect/Kernel/Hopper.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

/// Whether no element of `x` can be beyond 1.
static bool isSquashed(Value x) {
  using enum ActivationKind;
  auto op = skipViews<CastOp>(x).getDefiningOp<ActivationOp>();
  return op && llvm::is_contained({sigmoid, hard_sigmoid, tanh}, op.getKind());
}

/// `(x * gate) . w` is `x . (gate * w)` for a gate that varies only by image
/// and channel, as in squeeze-and-excite. If an image has more pixels than
/// there are filters, scaling the weights is the smaller job. Null where that
/// is not so, or where they could overflow.
static Value buildGatedGemm(TensorBuilder &b, Value image, Value weights) {
  auto mul = image.getDefiningOp<ElementwiseOp>();
  if (!mul || mul.getKind() != ElementwiseKind::mul || !mul->hasOneUse())
    return {};
  Dims sizes = getDims(image), gateSizes(sizes.size(), 1);
  Dim batch = gateSizes.front() = sizes.front();
  Dim channels = gateSizes.back() = sizes.back();
  Dim pixels = product(ArrayRef(sizes).drop_front().drop_back());
  Dim filters = getDims(weights)[0];
  Value x = mul.getLhs(), gate = mul.getRhs();
  if (getDims(x) == gateSizes)
    std::swap(x, gate);
  if (getDims(gate) != gateSizes || getDims(x) != sizes ||
      isLess(filters, pixels) == 0 ||
      (getElementTypeOrSelf(x).isF16() && !isSquashed(gate)))
    return {};

  StridedView left =
      makeCopyable(b, b.reshape(x, {batch, pixels, channels}), 1);
  StridedView right = packWeights(b, b.reshape(weights, {1, filters, channels}),
                                  8, b.reshape(gate, {batch, 1, channels}));
  Type type = getElementTypeOrSelf(x);
  return createGemm(b, {batch, pixels, filters}, {type}, left, {right, 8},
                    chooseDepth(channels, type, false))
      .getResult(0);
}

/// Whether `x[index]` is an element of `source`, and not padding around it.
static Dim stemsFrom(Value source, Value x, Dims index) {
  if (x == source)
    return 1;
  if (auto view = x.getDefiningOp<ViewOpInterface>())
    return stemsFrom(source, view->getOperand(0), view.getSourceIndex(index));
  auto isFromPart = [&](Value part) {
    Dim isInside = 1;
    for (auto [i, size] : llvm::zip_equal(index, getDims(part)))
      isInside *= isLessEqual(0, i) * isLess(i, size);
    return isInside * stemsFrom(source, part, index);
  };
  if (auto pad = x.getDefiningOp<PadOp>()) {
    for (auto [i, before] : llvm::zip_equal(index, pad.getBefore()))
      i = i - before;
    return isFromPart(pad.getInput());
  }
  auto concat = x.getDefiningOp<ConcatOp>();
  // A view of a constant has been folded.
  if (!concat)
    return 1;
  Dim isFromAny = 0;
  for (Value part : concat.getInputs()) {
    isFromAny += isFromPart(part);
    index[concat.getAxis()] += -getDims(part)[concat.getAxis()];
  }
  return isFromAny;
}

namespace {

/// A channels-last convolution while it is being rewritten.
struct Convolution {
  Value image, filter;
  SmallVector<int64_t> strides, dilations;
  Dims before, after;
  int64_t groups;
  Dims result;
  GemmResults results;
  /// The filter as the network has it.
  Value original = filter;

  size_t getSpatialRank() const { return strides.size(); }
  Dim getTaps(size_t axis) const { return getDims(filter)[axis + 1]; }
  Dim getGroupChannels() const { return getDims(filter).back(); }
  Dim getPixels() const { return product(ArrayRef(result).drop_back()); }
  int64_t getAlignedChannels() const { return getAlignedElements(image); }

  bool isPointwise() const {
    return groups == 1 &&
           llvm::all_of(llvm::seq(getSpatialRank()), [&](size_t i) {
             return getTaps(i) == 1 && strides[i] == 1 && before[i] == 0 &&
                    after[i] == 0;
           });
  }

  /// Whether TMA can read the image in place, but not as a matrix
  /// with a row for each pixel.
  bool hasGapsBetweenPixels() const {
    LeftParts parts(image, LeftParts::AnyParts, /*isPerTap=*/true);
    return fitsTensorMap() &&
           parts.areReadInPlace(ArrayRef<Dim>(getDims(image)).drop_back()) &&
           !parts.areReadInPlace(getPixels());
  }

  /// Whether the fields of an im2col tensor map can hold the window.
  bool fitsTensorMap() const {
    int64_t limit = hopper::getCornerLimit(std::ssize(strides));
    auto fits = [&](const Dim &x) {
      return x.isConstant() && std::abs(x.getConstantTerm()) < limit;
    };
    for (size_t i : llvm::seq(getSpatialRank())) {
      Dim reach = (getTaps(i) - 1) * dilations[i];
      if (strides[i] > 8 || !fits(reach) || !fits(before[i]) ||
          !fits(after[i] - reach))
        return false;
    }
    return getGroupChannels().isConstant();
  }

  /// Pads the image in memory, along the spatial axes from `first` on.
  void padImage(TensorBuilder &b, size_t first) {
    Dims low(result.size(), 0), high = low;
    for (size_t i : llvm::seq(first, getSpatialRank())) {
      low[i + 1] = std::exchange(before[i], 0);
      high[i + 1] = std::exchange(after[i], 0);
    }
    image = b.pad(image, low, high);
  }

  /// Joins groups, with zeros between their filters, until a group's channels
  /// are aligned and fill a fair part of a step.
  void widenGroups(TensorBuilder &b) {
    Dim channels = getGroupChannels();
    int64_t joined = 1;
    while (joined < groups &&
           (groups % joined != 0 || (channels * joined).getRange().max < 32 ||
            !(channels * joined).isMultipleOf(getAlignedChannels())))
      ++joined;
    if (joined == 1)
      return;
    Dims sizes = getDims(filter);
    Dim outputs = sizes[0] / groups;
    Dim taps = product(ArrayRef(sizes).drop_front().drop_back());
    Value blocks = b.reshape(
        filter, {groups / joined, joined, outputs, taps, 1, channels});
    blocks = b.padToMultiple(blocks, 4, joined);
    Dims index = kernel::getLoopIndices(getDims(blocks));
    index[4] = (index[4] + joined - index[1]) % joined;
    sizes.back() *= joined;
    filter = b.reshape(
        kernel::RemapOp::create(b, blocks.getType(), blocks, index), sizes);
    groups /= joined;
  }

  /// Makes the rows between two strides more channels, which divides the taps
  /// on that axis by the stride. Copies cost by the tap, not by the byte.
  void foldStrideIntoChannels(TensorBuilder &b) {
    size_t axis = getSpatialRank() - 2;
    int64_t stride = strides[axis];
    Dim taps = ceilDiv(getTaps(axis), stride);
    Dims low(result.size(), 0), high = low;
    low[axis + 1] = std::exchange(before[axis], 0);
    high[axis + 1] = (result[axis + 1] + taps - 1) * stride - low[axis + 1] -
                     getDims(image)[axis + 1];
    after[axis] = 0;
    strides[axis] = 1;
    auto fold = [&](Value x) {
      Dims sizes = getDims(x);
      sizes[axis + 1] = sizes[axis + 1] / stride;
      Dims split = sizes;
      split.insert(split.begin() + axis + 2, stride);
      sizes.back() *= stride;
      return b.reshape(b.moveAxis(b.reshape(x, split), axis + 2, -2), sizes);
    };
    image = fold(b.pad(image, low, high));
    filter = fold(b.padToMultiple(filter, axis + 1, stride));
  }

  /// Computes two neighbouring pixels as one with twice the channels, from a
  /// window that covers both. That halves the rows to copy.
  void pairPixels(TensorBuilder &b) {
    Dims none(result.size(), 0), shift = none;
    shift[getSpatialRank()] = strides.back();
    filter =
        b.concat({b.pad(filter, none, shift), b.pad(filter, shift, none)}, 0);
    strides.back() *= 2;
    result[getSpatialRank()] = result[getSpatialRank()] / 2;
    result.back() *= 2;
  }

  /// An image of very few channels would fill each step with zeros. The taps
  /// along its last axis are contiguous, so a view with overlapping rows makes
  /// them the channels of a narrower window.
  void foldLastAxisIntoChannels(TensorBuilder &b) {
    size_t last = getSpatialRank() - 1;
    if (result[last + 1].isMultipleOf(2) && result.back().getRange().max <= 64)
      pairPixels(b);
    if (last > 0 && strides[last - 1] > 1 && dilations[last - 1] == 1 &&
        (getGroupChannels() * strides[last - 1]).getConstantTerm() <=
            2 * getAlignedChannels())
      foldStrideIntoChannels(b);
    int64_t unit =
        getAlignedChannels() / std::gcd(getAlignedChannels(), strides[last]);
    filter = b.padToMultiple(filter, -1, unit);
    padImage(b, last);
    image = b.padToMultiple(image, -1, unit);
    // TMA is slow to fill the end of a row with zeros, so the
    // window goes on to the end of its step.
    Dims filterSizes = getDims(filter), none(result.size(), 0), more = none;
    Dim channels = filterSizes.back(), window = getTaps(last) * channels;
    Dim width =
        roundUp(window, chooseDepth(window, getElementTypeOrSelf(image), true));
    more[last + 1] = ceilDiv(width - window, channels);
    image = b.padToMultiple(b.pad(image, none, more), -2,
                            getAlignedChannels() / unit);
    Dims sizes = getDims(image);
    Dims rows(ArrayRef(sizes).drop_back(2)), folded = rows;
    rows.push_back(sizes[last + 1] * channels);
    folded.append({result[last + 1], width});

    Dims index = kernel::getLoopIndices(folded);
    Dim offset = index.pop_back_val();
    index.back() = index.back() * strides[last] * channels + offset;
    image = b.reshape(kernel::PackOp::create(b, image, false), rows);
    image = kernel::RemapOp::create(
        b, getTensorType(folded, getElementTypeOrSelf(image)), image, index);
    filterSizes[last + 1] = 1;
    filterSizes.back() = window;
    filter = b.padToMultiple(b.reshape(filter, filterSizes), -1,
                             width.getConstantTerm());
    strides[last] = 1;
  }

  /// Gathers each window into a row of a matrix. This serves any convolution,
  /// and costs no more than a copy where windows do not overlap.
  Value buildOnPatches(TensorBuilder &b) {
    padImage(b, 0);
    size_t rank = getSpatialRank();
    Dims window(ArrayRef<Dim>(getDims(filter)).drop_front());
    Dims sizes{groups};
    llvm::append_range(sizes, ArrayRef(result).drop_back());
    llvm::append_range(sizes, window);
    Dims at = kernel::getLoopIndices(sizes), index{at[1]};
    for (size_t i : llvm::seq(rank))
      index.push_back(at[2 + i] * strides[i] + at[2 + rank + i] * dilations[i]);
    index.push_back(at[0] * window.back() + at.back());
    Value patches = kernel::RemapOp::create(
        b, getTensorType(sizes, getElementTypeOrSelf(image)), image, index);
    Dim depth = product(window);
    Value weights = b.reshape(filter, {groups, result.back() / groups, depth});
    Value flat = buildGemm(b, b.reshape(patches, {groups, getPixels(), depth}),
                           b.moveAxis(weights, -1, -2), results)[0];
    return b.reshape(b.moveAxis(flat, 0, 1), result);
  }

  /// TMA gathers the windows as it loads each step.
  Value buildImplicit(TensorBuilder &b) {
    Type type = getElementTypeOrSelf(image);
    auto constants = [&](ArrayRef<Dim> dims) {
      return b.getDenseI64ArrayAttr(
          llvm::map_to_vector(dims, std::mem_fn(&Dim::getConstantTerm)));
    };
    auto taps = kernel::TapsAttr::get(
        b.getContext(),
        constants(ArrayRef<Dim>(getDims(filter)).drop_front().drop_back()),
        b.getDenseI64ArrayAttr(strides), b.getDenseI64ArrayAttr(dilations),
        constants(before), constants(after));
    bool isWeights = b.isConstant(filter);
    // After a single group's channels, the copies themselves give zeros.
    bool zerosMeetPixels = filter != original || groups > 1;
    LeftParts parts(image,
                    zerosMeetPixels ? LeftParts::None
                    : isWeights     ? LeftParts::AnyParts
                                    : LeftParts::WholeSteps,
                    /*isPerTap=*/true);
    int64_t depth = groups == 1 ? parts.getDepth()
                                : chooseDepth(getGroupChannels(), type, true);
    Value weights = b.padToMultiple(parts.spread(b, filter), -1, depth);
    Dim outputs = result.back() / groups;
    weights = b.reshape(
        weights, {groups, outputs,
                  product(ArrayRef<Dim>(getDims(weights)).drop_front())});
    SmallVector<StridedView, 1> left = parts.getViews(b, 0);
    auto right = RightOperand::of(b, weights, results);
    kernel::GemmOp op = createGemm(b, {getPixels(), groups, outputs}, results,
                                   left, right, depth, taps);
    if (zerosMeetPixels && isa<FloatType>(type))
      if (Dim terms = stemsFrom(skipViews(original), weights,
                                kernel::getLoopIndices(getDims(weights)));
          terms != 1)
        op.setTerms(terms);
    return b.reshape(op.getResult(0), result);
  }
};

} // namespace

Value buildGemm(TensorBuilder &b, ConvolutionOp op, Value image, Value filter,
                const GemmResults &results) {
  Convolution conv{image,
                   filter,
                   llvm::to_vector(op.getStrides()),
                   llvm::to_vector(op.getDilations()),
                   Dims(op.getPadBefore()),
                   Dims(op.getPadAfter()),
                   static_cast<int64_t>(op.getGroups()),
                   getDims(op),
                   results};
  if (conv.isPointwise()) {
    Dim channels = conv.getGroupChannels();
    Value weights = b.reshape(filter, {conv.result.back(), channels});
    if (getElementTypeOrSelf(image) == results.type)
      if (Value gated = buildGatedGemm(b, image, weights))
        return b.reshape(gated, conv.result);
    if (!conv.hasGapsBetweenPixels()) {
      Value rows = b.reshape(image, {conv.getPixels(), channels});
      return b.reshape(
          buildGemm(b, rows, b.moveAxis(weights, 0, 1), results)[0],
          conv.result);
    }
  }
  if (!conv.fitsTensorMap())
    return conv.buildOnPatches(b);
  conv.widenGroups(b);
  if (conv.groups == 1 && conv.dilations.back() == 1 &&
      conv.getGroupChannels().getConstantTerm() < 2 * conv.getAlignedChannels())
    conv.foldLastAxisIntoChannels(b);
  return b.reshape(conv.buildImplicit(b), getDims(op));
}

} // namespace mlir::trt
