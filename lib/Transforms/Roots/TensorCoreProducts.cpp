//===- TensorCoreProducts.cpp - Products for tensor cores -----------------===//
//
// Every valid matrix product and convolution is brought into a form that the
// copy engine can read. The usual ones already are; the others pay for a copy.
//
//===----------------------------------------------------------------------===//

#include "TensorCoreProducts.h"
#include "StridedView.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

using kernel::getElementBytes;

/// A tensor map has five axes, two of which are the matrix.
static constexpr size_t kMaxBatchRank = 3;

/// The elements of `size` to copy and multiply in one step. Long steps are the
/// most efficient, but the last one is filled up with zeros.
static int64_t chooseDepth(const Dim &size, Type type, bool isPerTap) {
  int64_t element = getElementBytes(type);
  int64_t bytes = size.getConstant().value_or(128) * element;
  if (bytes <= 32)
    return 32 / element;
  bool wastesMuch =
      llvm::alignTo(bytes, 128) * 4 > llvm::alignTo(bytes, 64) * 5;
  return (bytes <= 64 || (isPerTap && wastesMuch) ? 64 : 128) / element;
}

/// The `run` of a kernel.product whose weights are packed.
static int64_t chooseRun(const Dim &columns, const ProductResults &results) {
  return results.areBytes && columns.isMultipleOf(64) ? 16 : 8;
}

static kernel::ProductOp createProduct(TensorBuilder &b, Dims sizes,
                                       const ProductResults &results,
                                       ArrayRef<StridedView> left,
                                       const StridedView &right, int64_t depth,
                                       int64_t run, kernel::TapsAttr taps = {},
                                       bool isRightTransposed = false) {
  sizes.back() = sizes.back() / results.gates;
  SmallVector<Value> parts;
  SmallVector<Attribute> views;
  for (const StridedView &part : left) {
    parts.push_back(part.source);
    views.push_back(part.getAttr(part.sizes.size() - 1));
  }
  return kernel::ProductOp::create(
      b, SmallVector<Type>(results.gates, getTensorType(sizes, results.type)),
      parts[0], right.source, ArrayRef(parts).drop_front(),
      cast<kernel::ViewAttr>(views[0]),
      right.getAttr(right.sizes.size() - 1 - isRightTransposed),
      views.size() > 1 ? b.getArrayAttr(ArrayRef(views).drop_front()) : nullptr,
      getElementTypeOrSelf(parts[0]), getElementTypeOrSelf(right.source), depth,
      taps, run);
}

namespace {

/// A left operand, as the tensors that it joins along its last axis if the copy
/// engine can take them in turn, and else whole.
class LeftParts {
public:
  LeftParts(TensorBuilder &b, Value whole, bool maySplit, bool isPerTap)
      : parts{whole} {
    constexpr size_t kMaxParts = 8;
    Type type = getElementTypeOrSelf(whole);
    Dims sizes = getDims(whole);
    depth = chooseDepth(sizes.back(), type, isPerTap);
    auto concat = kernel::getStorage(whole).getDefiningOp<ConcatOp>();
    if (!maySplit || !concat || !kernel::isForHopper(concat) ||
        concat.getAxis() + 1 != getDims(concat).size() ||
        getDims(concat).back() != sizes.back() ||
        concat.getInputs().size() > kMaxParts ||
        llvm::any_of(concat.getInputs(), [&](Value part) {
          return getDims(part).back().getConstant().value_or(0) *
                     getElementBytes(type) <
                 32;
        }))
      return;
    parts.clear();
    for (Value part : concat.getInputs()) {
      sizes.back() = getDims(part).back();
      parts.push_back(b.reshape(part, sizes));
      depth = std::min(depth, chooseDepth(sizes.back(), type, true));
    }
  }

  /// Gives the last axis of `weights` zeros between the parts.
  Value spread(TensorBuilder &b, Value weights) const {
    if (parts.size() == 1)
      return weights;
    int64_t axis = getRank(weights) - 1;
    Dim start = 0;
    return b.concat(
        llvm::map_to_vector(parts,
                            [&](Value part) {
                              Dim size = getDims(part).back();
                              start += size;
                              return b.padToMultiple(
                                  b.slice(weights, axis, start - size, size),
                                  axis, depth);
                            }),
        axis);
  }

  SmallVector<StridedView, 1> getViews(TensorBuilder &b,
                                       size_t batchRank) const {
    return llvm::map_to_vector<1>(
        parts, [&](Value part) { return makeCopyable(b, part, batchRank); });
  }

  bool areReadInPlace() const {
    return llvm::all_of(parts, [](Value part) {
      StridedView view = StridedView::of(part);
      return view.isCopyable(getRank(part) - 1, 0) &&
             !kernel::getStorage(view.source).getDefiningOp<ViewOpInterface>();
    });
  }

  int64_t depth;

private:
  SmallVector<Value> parts;
};

} // namespace

/// Packs constant `[..., n, k]` weights as kernel.product's `run` says, times
/// `scale` if there is one.
static StridedView packWeights(TensorBuilder &b, Value weights, int64_t run,
                               Value scale = {}) {
  int64_t unit = 16 / getElementBytes(weights.getType());
  Dim depth = getDims(weights).back();
  weights = b.padToMultiple(b.padToMultiple(weights, -2, 4 * run), -1, unit);
  Dims sizes = getDims(weights);
  Dim blocks = product(ArrayRef(sizes).drop_back()) / (4 * run);
  weights = b.reshape(weights, {blocks, 4, run / 2, 2, sizes.back()});
  weights = b.reshape(b.transpose(weights, {0, 2, 1, 3, 4}), sizes);
  if (scale)
    weights = b.elementwise(ElementwiseKind::mul, weights,
                            b.padToMultiple(scale, -1, unit));
  StridedView view = StridedView::of(kernel::PackOp::create(b, weights, false));
  view.sizes.back() = depth;
  return view;
}

/// `(x * gate) . w` is `x . (gate * w)` for a gate that varies only by image
/// and channel, as in squeeze-and-excite. If an image has more pixels than
/// there are filters, scaling the weights is the smaller job. Null where that
/// is not so.
static Value buildGatedProduct(TensorBuilder &b, Value image, Value weights) {
  auto mul = image.getDefiningOp<ElementwiseOp>();
  if (!mul || mul.getKind() != ElementwiseKind::mul || !mul->hasOneUse() ||
      !ConstantAnalysis().isConstant(weights))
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
      isLess(filters, pixels) == 0)
    return {};

  StridedView left =
      makeCopyable(b, b.reshape(x, {batch, pixels, channels}), 1);
  StridedView right = packWeights(b, b.reshape(weights, {1, filters, channels}),
                                  8, b.reshape(gate, {batch, 1, channels}));
  Type type = getElementTypeOrSelf(x);
  return createProduct(b, {batch, pixels, filters}, {type}, left, right,
                       chooseDepth(channels, type, false), 8)
      .getResult(0);
}

SmallVector<Value> buildProduct(TensorBuilder &b, Value lhs, Value rhs,
                                const ProductResults &results) {
  Type type = getElementTypeOrSelf(lhs);
  Dims left = getDims(lhs), right = getDims(rhs), result;
  Dim depth = left.back(), rows = left[left.size() - 2], columns = right.back();
  for (size_t axis : llvm::seq(left.size() - 2))
    result.push_back(broadcast(left[axis], right[axis]));
  Dims batch = result;
  result.append({rows, columns});

  if (product(ArrayRef(right).drop_back(2)) == 1) {
    // All batches meet one matrix, so they are just more rows.
    rows *= product(batch);
    batch.clear();
    lhs = b.reshape(lhs, {rows, depth});
    rhs = b.reshape(rhs, {depth, columns});
  } else if (batch.size() > kMaxBatchRank) {
    auto flatten = [&](Value x, const Dim &height, const Dim &width) {
      Dims sizes = batch;
      sizes.append({height, width});
      return b.reshape(b.broadcastTo(x, sizes),
                       {product(batch), height, width});
    };
    lhs = flatten(lhs, rows, depth);
    rhs = flatten(rhs, depth, columns);
    batch = {product(batch)};
  }

  size_t last = batch.size() + 1;
  bool isWeights = ConstantAnalysis().isConstant(rhs);
  LeftParts parts(b, lhs, isWeights, /*isPerTap=*/false);
  SmallVector<StridedView, 1> leftViews = parts.getViews(b, batch.size());
  rhs = parts.spread(b, b.moveAxis(rhs, -1, -2));
  StridedView rightView = StridedView::of(rhs);
  bool isTransposed = false;
  int64_t run = 0;
  if (isWeights) {
    run = chooseRun(columns, results);
    rightView = packWeights(b, rhs, run);
  } else if (!rightView.isCopyable(last, batch.size())) {
    // Tensor cores transpose 16-bit operands themselves.
    if (getElementBytes(type) == 2 && rightView.strides[last - 1] == 1) {
      rightView = makeCopyable(b, b.moveAxis(rhs, -1, -2), batch.size());
      std::swap(rightView.sizes[last - 1], rightView.sizes[last]);
      std::swap(rightView.strides[last - 1], rightView.strides[last]);
      isTransposed = true;
    } else {
      rightView = makeCopyable(b, rhs, batch.size());
    }
  }
  batch.append({rows, columns});
  kernel::ProductOp flat =
      createProduct(b, batch, results, leftViews, rightView, parts.depth, run,
                    {}, isTransposed);
  result.back() = columns / results.gates;
  return llvm::map_to_vector(flat.getResults(),
                             [&](Value x) { return b.reshape(x, result); });
}

namespace {

/// A channels-last convolution while it is being rewritten.
struct Convolution {
  Value image, filter;
  SmallVector<int64_t> strides, dilations;
  Dims before, after;
  int64_t groups;
  Dims result;
  ProductResults results;

  size_t getSpatialRank() const { return strides.size(); }
  Dim getTaps(size_t axis) const { return getDims(filter)[axis + 1]; }
  Dim getGroupChannels() const { return getDims(filter).back(); }
  Dim getPixels() const { return product(ArrayRef(result).drop_back()); }
  int64_t getAlignedChannels() const {
    return 16 / getElementBytes(image.getType());
  }

  bool isPointwise() const {
    return groups == 1 &&
           llvm::all_of(llvm::seq(getSpatialRank()), [&](size_t i) {
             return getTaps(i) == 1 && strides[i] == 1 && before[i] == 0 &&
                    after[i] == 0;
           });
  }

  /// Whether the copy engine can read the image in place, but not as `rows`.
  bool hasGapsBetween(TensorBuilder &b, Value rows) const {
    return fitsTensorMap() &&
           LeftParts(b, image, true, true).areReadInPlace() &&
           !LeftParts(b, rows, true, false).areReadInPlace();
  }

  /// Whether the fields of an im2col tensor map can hold the window.
  bool fitsTensorMap() const {
    static constexpr int64_t cornerLimits[] = {1 << 15, 1 << 7, 1 << 4};
    int64_t limit = cornerLimits[getSpatialRank() - 1];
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
    auto counter = [&](int64_t axis) {
      Dims shape(6, 1);
      shape[axis] = joined;
      return IotaOp::create(b, ArrayRef(shape), static_cast<uint64_t>(axis));
    };
    Value isDiagonal =
        b.elementwise(ElementwiseKind::equal, counter(1), counter(4));
    sizes.back() *= joined;
    filter = b.reshape(
        SelectOp::create(b, isDiagonal, blocks, b.scalarLike(blocks, 0)),
        sizes);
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
    if (result[last + 1].isMultipleOf(2) &&
        result.back().getRange().max <= 64 &&
        ConstantAnalysis().isConstant(filter))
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
    // The copy engine is slow to fill the end of a row with zeros, so the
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
    Value flat =
        buildProduct(b, b.reshape(patches, {groups, getPixels(), depth}),
                     b.moveAxis(weights, -1, -2), results)[0];
    return b.reshape(b.moveAxis(flat, 0, 1), result);
  }

  /// The copy engine gathers the windows as it loads each step.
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
    bool isWeights = ConstantAnalysis().isConstant(filter);
    LeftParts parts(b, image, isWeights && groups == 1, /*isPerTap=*/true);
    int64_t depth =
        groups == 1 ? parts.depth : chooseDepth(getGroupChannels(), type, true);
    Value weights = b.padToMultiple(parts.spread(b, filter), -1, depth);
    Dim outputs = result.back() / groups;
    weights = b.reshape(
        weights, {groups, outputs,
                  product(ArrayRef<Dim>(getDims(weights)).drop_front())});
    int64_t run = isWeights ? chooseRun(outputs, results) : 0;
    SmallVector<StridedView, 1> left = parts.getViews(b, 0);
    StridedView right =
        isWeights ? packWeights(b, weights, run) : makeCopyable(b, weights, 1);
    return b.reshape(createProduct(b, {getPixels(), groups, outputs}, results,
                                   left, right, depth, run, taps)
                         .getResult(0),
                     result);
  }
};

} // namespace

Value buildProduct(TensorBuilder &b, ConvolutionOp op, Value image,
                   Value filter, const ProductResults &results) {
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
      if (Value gated = buildGatedProduct(b, image, weights))
        return b.reshape(gated, conv.result);
    Value rows = b.reshape(image, {conv.getPixels(), channels});
    if (!conv.hasGapsBetween(b, rows))
      return b.reshape(
          buildProduct(b, rows, b.moveAxis(weights, 0, 1), results)[0],
          conv.result);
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
