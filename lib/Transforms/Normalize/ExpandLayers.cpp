//===- ExpandLayers.cpp - Layers that others compute well -----------------===//

#include "../Fusion/FusionGroups.h"
#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"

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
/// each such phase is a convolution with a stride of 1, and this stacks their
/// filters as `[group x phases x channel, input channel, taps]`.
Value stackPhases(TensorBuilder &b, DeconvolutionOp op) {
  Value filter = op.getFilter();
  Dims sizes = getDims(filter);
  auto groups = static_cast<int64_t>(op.getGroups());
  Dims split{groups, sizes[0] / groups, sizes[1]};
  Dims stacked{groups * sizes[1], sizes[0] / groups};
  SmallVector<int64_t> order{0}, tapAxes;
  for (auto [i, stride, dilation] :
       llvm::enumerate(op.getStrides(), op.getDilations())) {
    if (stride > 1 && dilation > 1)
      filter = dilate(b, filter, i + 2, dilation);
    filter = b.padToMultiple(filter, static_cast<int64_t>(i) + 2, stride);
    Dim taps = getDims(filter)[i + 2] / stride;
    tapAxes.push_back(std::ssize(split));
    order.push_back(std::ssize(split) + 1);
    split.append({taps, stride});
    stacked[0] *= stride;
    stacked.push_back(taps);
  }
  filter = b.reshape(filter, split);
  for (int64_t axis : tapAxes)
    filter = b.reverse(filter, axis);
  order.append({2, 1});
  order.append(tapAxes);
  return b.reshape(b.transpose(filter, order), stacked);
}

/// Moves the phases from the channels of `y` into its image. Both `y` and the
/// result are channels-last, so that whole rows of channels move.
Value interleavePhases(TensorBuilder &b, DeconvolutionOp op, Value y) {
  Dims split = getDims(y), joined = split;
  auto rank = std::ssize(op.getStrides());
  split.back() = static_cast<int64_t>(op.getGroups());
  SmallVector<int64_t> order{0};
  for (auto [i, stride] : llvm::enumerate(op.getStrides())) {
    order.append({static_cast<int64_t>(i) + 1, std::ssize(split)});
    split.push_back(stride);
    joined[i + 1] *= stride;
  }
  order.append({rank + 1, std::ssize(split)});
  split.push_back(getDims(op.getFilter())[1]);
  joined.back() = getDims(op)[1];
  return b.reshape(b.transpose(b.reshape(y, split), order), joined);
}

void expand(DeconvolutionOp op) {
  TensorBuilder b(op);
  Value filter = stackPhases(b, op);
  Dims inputSizes = getDims(op.getInput()), sizes = getDims(op),
       taps = getDims(filter), before, after, starts;
  SmallVector<int64_t> ones(op.getStrides().size(), 1), dilations;
  for (auto [i, stride, dilation, crop] : llvm::enumerate(
           op.getStrides(), op.getDilations(), op.getCropBefore())) {
    dilations.push_back(stride > 1 ? 1 : dilation);
    // Padding by the whole reach would compute every output, cropped or not.
    Dim reach = (taps[i + 2] - 1) * dilations[i];
    before.push_back(max(reach - crop / stride, 0));
    starts.push_back(crop - (reach - before[i]) * stride);
    Dim places = ceilDiv(starts[i] + sizes[i + 2], stride);
    after.push_back(max(places + reach - inputSizes[i + 2] - before[i], 0));
  }
  Value y = ConvolutionOp::create(b, op.getInput(), filter, ones, dilations,
                                  before, after, op.getGroups());
  y = interleavePhases(b, op, b.moveAxis(y, 1, -1));
  for (auto [i, start] : llvm::enumerate(starts))
    y = b.slice(y, static_cast<int64_t>(i) + 1, start, sizes[i + 2]);
  op.replaceAllUsesWith(b.moveAxis(y, -1, 1));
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
    getOperation().walk([](DeconvolutionOp op) { expand(op); });
    getOperation().walk([](RaggedSoftmaxOp op) { expand(op); });
    getOperation().walk([](ConcatOp op) { expand(op); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
