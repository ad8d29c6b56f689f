//===- ApplyFormats.cpp - Inputs and outputs with channels moved ----------===//
//
// A format is a pad, a reshape and a transpose at the network's edge. They fuse
// with their neighbours, and cancel where a convolution wants that very layout.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Runtime/Support.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_APPLYFORMATSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

using ::trt::TensorFormat;
using ::trt::runtime::ChannelLayout;
using ::trt::runtime::getChannelLayout;

/// Converts between a tensor and its memory in a format.
class Formatting {
public:
  Formatting(TensorBuilder &b, Type tensor, TensorFormat format)
      : b(b), layout(*getChannelLayout(format)), sizes(getDims(tensor)),
        element(getElementTypeOrSelf(tensor)),
        axis(std::ssize(sizes) - 1 - layout.spatialRank), padded(sizes) {
    padded[axis] = roundUp(sizes[axis], layout.components);
    split = padded;
    if (!layout.isChannelsLast) {
      split[axis] = ceilDiv(sizes[axis], layout.components);
      split.insert(split.begin() + axis + 1, layout.components);
    }
  }

  Type getStoredType() const {
    Dims stored = split;
    std::rotate(&stored[getLaneAxis()], &stored[getLaneAxis() + 1],
                stored.end());
    return getTensorType(stored, element);
  }

  // Channels-last formats pad on the far side of the transpose, so that nothing
  // stands between it and the one that it may cancel.
  Value load(Value x) {
    if (layout.isChannelsLast)
      return b.moveAxis(b.slice(x, getRank(x) - 1, 0, sizes[axis]), -1, axis);
    x = b.reshape(b.moveAxis(x, -1, getLaneAxis()), padded);
    return b.slice(x, axis, 0, sizes[axis]);
  }

  Value store(Value x) {
    if (layout.isChannelsLast)
      return b.padToMultiple(b.moveAxis(x, axis, -1), -1, layout.components);
    x = b.reshape(b.padToMultiple(x, axis, layout.components), split);
    return b.moveAxis(x, getLaneAxis(), -1);
  }

private:
  /// The axis of `split` that is innermost in memory.
  int64_t getLaneAxis() const { return axis + !layout.isChannelsLast; }

  TensorBuilder &b;
  ChannelLayout layout;
  Dims sizes;
  Type element;
  int64_t axis;
  Dims padded, split;
};

/// Takes the linear format if it is allowed, since callers who do not ask
/// expect it. Next come those that convolutions read as they are.
FailureOr<TensorFormat> chooseFormat(Value tensor, DictionaryAttr attributes) {
  using enum TensorFormat;
  auto allowed =
      attributes ? attributes.getAs<IntegerAttr>(kFormatsAttr) : nullptr;
  if (!allowed)
    return kLINEAR;
  unsigned width = getElementTypeOrSelf(tensor).getIntOrFloatBitWidth();
  for (TensorFormat format : {kLINEAR, kHWC, kHWC8, kHWC16, kDHWC, kDHWC8,
                              kCHW2, kCHW4, kCHW16, kCHW32, kCDHW32}) {
    std::optional<ChannelLayout> layout = getChannelLayout(format);
    if (allowed.getInt() >> int32_t(format) & 1 &&
        (!layout ||
         (getRank(tensor) > layout->spatialRank && width != 2 && width != 4)))
      return format;
  }
  return emitError(tensor.getLoc(), "none of the formats allowed for ")
         << attributes.get(kNameAttr) << " suits " << tensor.getType()
         << ": all but the linear one need 3 axes, or 4 with a depth, and "
            "elements of whole bytes, and those of a DLA are not supported";
}

/// `attributes`, and what the plan needs to describe a formatted tensor.
DictionaryAttr describe(DictionaryAttr attributes, Type declared,
                        TensorFormat format) {
  Builder b(declared.getContext());
  NamedAttrList list(attributes);
  list.erase(kFormatsAttr);
  list.set(kFormatAttr, b.getI32IntegerAttr(int32_t(format)));
  if (!list.get(kernel::kDeclaredTypeAttr))
    list.set(kernel::kDeclaredTypeAttr, TypeAttr::get(declared));
  return list.getDictionary(b.getContext());
}

struct ApplyFormatsPass : impl::ApplyFormatsPassBase<ApplyFormatsPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    Block &body = network.front();
    for (OpOperand &output : body.back().getOpOperands()) {
      unsigned index = output.getOperandNumber();
      DictionaryAttr attributes = network.getResultAttrDict(index);
      FailureOr<TensorFormat> format = chooseFormat(output.get(), attributes);
      if (failed(format))
        return signalPassFailure();
      if (*format == TensorFormat::kLINEAR)
        continue;
      Type declared = output.get().getType();
      network.setResultAttrs(index, describe(attributes, declared, *format));
      TensorBuilder b(&body.back());
      b.setLoc(output.get().getLoc());
      output.set(Formatting(b, declared, *format).store(output.get()));
    }
    for (BlockArgument input : body.getArguments()) {
      unsigned index = input.getArgNumber();
      DictionaryAttr attributes = network.getArgAttrDict(index);
      FailureOr<TensorFormat> format = chooseFormat(input, attributes);
      if (failed(format))
        return signalPassFailure();
      if (*format == TensorFormat::kLINEAR)
        continue;
      network.setArgAttrs(index,
                          describe(attributes, input.getType(), *format));
      auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
      TensorBuilder b(&body.front());
      b.setLoc(input.getLoc());
      Formatting formatting(b, input.getType(), *format);
      input.setType(formatting.getStoredType());
      Value loaded = formatting.load(input);
      for (OpOperand *use : uses)
        use->set(loaded);
    }
    kernel::updateSignature(network);
  }
};

} // namespace
} // namespace mlir::trt
