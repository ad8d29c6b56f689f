//===- ExpandLayers.cpp - Layers that others compute well -----------------===//

#include "../Fusion/FusionGroups.h"
#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
#define GEN_PASS_DEF_EXPANDLAYERSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Puts `dilation - 1` zeros after each element along `axis`.
Value dilate(TensorBuilder &b, Value x, size_t axis, int64_t dilation) {
  Dims sizes = getDims(x), split = sizes;
  split.insert(split.begin() + axis + 1, 1);
  Value spread = b.padToMultiple(b.reshape(x, split),
                                 static_cast<int64_t>(axis) + 1, dilation);
  Dim extent = (sizes[axis] - 1) * dilation + 1;
  sizes[axis] *= dilation;
  return b.slice(b.reshape(spread, sizes), static_cast<int64_t>(axis), 0,
                 extent);
}

/// The outputs that are a whole number of strides apart use the same taps. So
/// each such phase is a convolution with a stride of 1. Phases with equally
/// many taps share one: to fill the others' filters up with zeros would make
/// NaNs of infinities that they never meet.
class Phases {
public:
  explicit Phases(DeconvolutionOp op)
      : b(op), op(op), input(op.getInput()), strides(op.getStrides()),
        rank(std::ssize(strides)),
        groups(static_cast<int64_t>(op.getGroups())) {}

  Value build() {
    Value filter = op.getFilter();
    Dims sizes = getDims(op), taps = getDims(filter), before, starts;
    Dims split{groups, taps[0] / groups, taps[1]};
    for (auto [i, stride, dilation, crop] :
         llvm::enumerate(strides, op.getDilations(), op.getCropBefore())) {
      // Where phases have no regular taps, the zeros go between the pixels.
      if (stride > 1 && (dilation > 1 || !taps[i + 2].isConstant()))
        input = dilate(b, input, i + 2, std::exchange(stride, 1));
      filter = b.padToMultiple(filter, static_cast<int64_t>(i) + 2, stride);
      Dim most = ceilDiv(taps[i + 2], stride), reach = (most - 1) * dilation;
      split.append({most, stride});
      longPhases.push_back((taps[i + 2] % stride).getConstantTerm());
      // Padding by the whole reach would compute every output, cropped or not.
      // Short phases need one less.
      before.push_back(
          max(reach - crop / stride, longPhases[i] > 0 && most != 1));
      starts.push_back(crop - (reach - before[i]) * stride);
      Dim places = ceilDiv(starts[i] + sizes[i + 2], stride);
      after.push_back(
          max(places + reach - getDims(input)[i + 2] - before[i], 0));
    }
    Value y = interleave(compute(b.reshape(filter, split), before, 0));
    for (auto [i, start] : llvm::enumerate(starts))
      y = b.slice(y, static_cast<int64_t>(i) + 1, start, sizes[i + 2]);
    return b.moveAxis(y, -1, 1);
  }

private:
  /// From `[group, input channel, channel, taps, phases, taps, ...]`, gives
  /// `[image, places..., group, phases..., channel]`. On the axes before
  /// `axis`, the filter's phases are all alike.
  Value compute(Value filter, Dims before, int64_t axis) {
    if (axis == rank)
      return convolve(filter, before);
    int64_t count = longPhases[axis], tapAxis = 3 + 2 * axis;
    if (count == 0)
      return compute(filter, before, axis + 1);
    Value first =
        compute(b.slice(filter, tapAxis + 1, 0, count), before, axis + 1);
    Dim taps = getDims(filter)[tapAxis] - 1;
    if (taps == 0)
      return b.padToMultiple(first, rank + 2 + axis, strides[axis]);
    filter = b.slice(b.slice(filter, tapAxis, 0, taps), tapAxis + 1, count,
                     strides[axis] - count);
    before[axis] += -1;
    return b.concat({first, compute(filter, before, axis + 1)},
                    rank + 2 + axis);
  }

  Value convolve(Value filter, ArrayRef<Dim> before) {
    Dims split = getDims(filter), channels{groups}, stacked{0, split[1]};
    SmallVector<int64_t> order{0}, tapAxes;
    for (int64_t axis = 3; axis < std::ssize(split); axis += 2) {
      filter = b.reverse(filter, axis);
      tapAxes.push_back(axis);
      stacked.push_back(split[axis]);
      order.push_back(axis + 1);
      channels.push_back(split[axis + 1]);
    }
    order.append({2, 1});
    order.append(tapAxes);
    channels.push_back(split[2]);
    stacked[0] = product(channels);
    Value y = ConvolutionOp::create(
        b, input, b.reshape(b.transpose(filter, order), stacked),
        SmallVector<int64_t>(rank, 1), op.getDilations(), before,
        ArrayRef(after), op.getGroups());
    y = b.moveAxis(y, 1, -1);
    Dims sizes = getDims(y);
    sizes.pop_back();
    sizes.append(channels);
    return b.reshape(y, sizes);
  }

  /// Moves the phases into the image. The result is channels-last too, so that
  /// whole rows of channels move.
  Value interleave(Value y) {
    Dims split = getDims(y), joined{split[0]};
    SmallVector<int64_t> order{0};
    for (int64_t i : llvm::seq(rank)) {
      order.append({i + 1, rank + 2 + i});
      joined.push_back(split[i + 1] * strides[i]);
    }
    order.append({rank + 1, 2 * rank + 2});
    joined.push_back(getDims(op)[1]);
    return b.reshape(b.transpose(y, order), joined);
  }

  TensorBuilder b;
  DeconvolutionOp op;
  Value input;
  SmallVector<int64_t> strides;
  int64_t rank, groups;
  /// For each axis: how many phases have one tap more than the rest.
  SmallVector<int64_t> longPhases;
  Dims after;
};

void expand(DeconvolutionOp op) { op.replaceAllUsesWith(Phases(op).build()); }

/// A convolution of an image whose pixels are repeated meets each several
/// times. With those taps summed, it is a transposed one of the small image,
/// with fewer terms.
void expand(ConvolutionOp op, ConstantAnalysis &constants) {
  // With fewer, memory is the limit.
  constexpr int64_t kLeastChannels = 32;
  // With fewer, summing the taps in each run would cost more than it saves.
  constexpr int64_t kLeastPixels = 1 << 13;
  auto joined = op.getInput().getDefiningOp<ReshapeOp>();
  auto repeated =
      joined ? joined.getInput().getDefiningOp<BroadcastOp>() : nullptr;
  auto isOne = [](int64_t x) { return x == 1; };
  Dims sizes = getDims(op.getInput()), taps = getDims(op.getFilter());
  if (!repeated || getRank(repeated) != 2 * std::ssize(sizes) ||
      op.getChannelsLast() || op.getGroups() != 1 ||
      !op.getFilter().getType().hasStaticShape() ||
      !llvm::all_of(op.getStrides(), isOne) ||
      !llvm::all_of(op.getDilations(), isOne) ||
      (!constants.isConstant(op.getFilter()) &&
       estimate(product(sizes) / max(sizes[1], 1), op) < kLeastPixels) ||
      skipViews<CastOp>(op.getFilter()).getDefiningOp<DequantizeOp>() ||
      taps[1].getConstantTerm() < kLeastChannels)
    return;
  Dims single = getDims(repeated.getInput()), many = getDims(repeated), small,
       before, after;
  SmallVector<int64_t> strides;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    int64_t count = many[2 * axis + 1].getConstant().value_or(0);
    small.push_back(single[2 * axis]);
    if (single[2 * axis + 1] != 1 || small.back() != many[2 * axis] ||
        small.back() * count != size ||
        (axis < 2 ? count != 1 : count < 2 || taps[axis].getConstantTerm() < 3))
      return;
    if (axis < 2)
      continue;
    strides.push_back(count);
    before.push_back(taps[axis] - 1 - op.getPadBefore()[axis - 2]);
    after.push_back(taps[axis] - 1 - op.getPadAfter()[axis - 2]);
  }

  TensorBuilder b(op);
  Type type = getElementTypeOrSelf(op);
  Value filter =
      b.cast(b.moveAxis(op.getFilter(), 0, 1), kernel::getComputeType(type));
  for (auto [i, stride] : llvm::enumerate(strides)) {
    Value reversed = b.reverse(filter, static_cast<int64_t>(i) + 2);
    for (int64_t shift : llvm::seq(stride)) {
      Dims first(sizes.size(), 0), last = first;
      first[i + 2] = shift;
      last[i + 2] = stride - 1 - shift;
      Value shifted = b.pad(reversed, first, last);
      filter = shift == 0
                   ? shifted
                   : b.elementwise(ElementwiseKind::add, filter, shifted);
    }
  }
  auto transposed = DeconvolutionOp::create(
      b, b.reshape(repeated.getInput(), small), b.cast(filter, type), strides,
      op.getDilations(), ArrayRef(before), ArrayRef(after), 1);
  op.replaceAllUsesWith(Phases(transposed).build());
}

void expand(RaggedSoftmaxOp op) {
  TensorBuilder b(op);
  Value x = op.getInput();
  Dims along(getRank(x), 1);
  along[op.getAxis()] = getDims(x)[op.getAxis()];
  Value positions = IotaOp::create(b, ArrayRef(along), op.getAxis());
  Value isInside = b.elementwise(ElementwiseKind::less, positions,
                                 b.cast(op.getBounds(), b.getI64Type()));
  Value masked = SelectOp::create(
      b, isInside, x,
      b.scalarLike(x, -std::numeric_limits<double>::infinity()));
  Value weights = SoftmaxOp::create(b, masked, op.getAxis());
  op.replaceAllUsesWith(
      Value(SelectOp::create(b, isInside, weights, b.scalarLike(x, 0))));
}

/// Makes a tree of a concatenation that has too many parts for one kernel.
void expand(ConcatOp op) {
  TensorBuilder b(op);
  SmallVector<Value> parts(op.getInputs());
  while (parts.size() > kMaxConcatParts) {
    SmallVector<Value> joined;
    ArrayRef<Value> rest = parts;
    for (; rest.size() >= kMaxConcatParts;
         rest = rest.drop_front(kMaxConcatParts))
      joined.push_back(b.concat(rest.take_front(kMaxConcatParts),
                                static_cast<int64_t>(op.getAxis())));
    llvm::append_range(joined, rest);
    parts = joined;
  }
  op->setOperands(parts);
}

struct ExpandLayersPass : impl::ExpandLayersPassBase<ExpandLayersPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    getOperation().walk([&](ConvolutionOp op) { expand(op, constants); });
    getOperation().walk([](DeconvolutionOp op) { expand(op); });
    getOperation().walk([](RaggedSoftmaxOp op) { expand(op); });
    getOperation().walk([](ConcatOp op) { expand(op); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
