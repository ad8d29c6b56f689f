//===- MergeSums.cpp - One product for the sum of two ---------------------===//
//
// The sum of two pointwise convolutions, as where a residual block projects
// its shortcut, is one convolution of their concatenated inputs. That reads
// each in place, and saves storing the first result and loading it again.
//
//===----------------------------------------------------------------------===//

#include "../Precision/Quantized.h"
#include "../Precision/Scaling.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_MERGESUMSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

bool isSum(ElementwiseOp op) {
  return op && op.getKind() == ElementwiseKind::add;
}

/// `convolution * scales + bias`, of which the sum is the only user.
struct Summand {
  ConvolutionOp convolution;
  /// Each may be null.
  Value bias, scales;

  static std::optional<Summand> match(Value value, ElementwiseOp sum,
                                      ConstantAnalysis &constants) {
    Value bias;
    if (auto add = value.getDefiningOp<ElementwiseOp>();
        isSum(add) && value.hasOneUse() && constants.isConstant(add.getRhs())) {
      value = add.getLhs();
      bias = add.getRhs();
    }
    Value scales = matchChannelScales(value);
    auto op = value.getDefiningOp<ConvolutionOp>();
    auto isZero = [](const Dim &x) { return x == 0; };
    if (!op || !op->hasOneUse() || op.getType() != sum.getType() ||
        op->getBlock() != sum->getBlock() || !op.getChannelsLast() ||
        op.getGroups() != 1 || !llvm::all_of(op.getPadBefore(), isZero) ||
        !llvm::all_of(op.getPadAfter(), isZero) ||
        !constants.isConstant(op.getFilter()))
      return std::nullopt;
    Dims filter = getDims(op.getFilter());
    TensorBuilder b(op);
    if (product(filter) != filter.front() * filter.back() ||
        !filter.back().isMultipleOf(16) || Quantized::find(b, op.getFilter()))
      return std::nullopt;
    return Summand{op, bias, scales};
  }

  /// The filter for a result that is scaled by `common`, which may be null.
  Value getFilter(TensorBuilder &b, Value common) {
    Value filter = convolution.getFilter();
    if (!common)
      return filter;
    Value ratio =
        b.moveAxis(b.elementwise(ElementwiseKind::div, scales, common), -1, 0);
    return b.relaxedCast(b.elementwise(ElementwiseKind::mul,
                                       b.relaxedCast(filter, b.getF32Type()),
                                       ratio),
                         getElementTypeOrSelf(filter));
  }

  /// The pixels that the convolution reads.
  Value getInput(TensorBuilder &b) {
    Dims sizes = getDims(convolution), start(sizes.size(), 0), strides{1};
    sizes.back() = getDims(convolution.getInput()).back();
    llvm::append_range(strides, convolution.getStrides());
    strides.push_back(1);
    return b.createOrFold<SliceOp>(convolution.getInput(), ArrayRef(start),
                                   ArrayRef(sizes), ArrayRef(strides));
  }
};

void merge(ElementwiseOp sum, Summand first, Summand second) {
  TensorBuilder b(sum);
  b.setLoc(b.getFusedLoc(
      {first.convolution.getLoc(), second.convolution.getLoc(), sum.getLoc()}));
  int64_t channels = getRank(sum) - 1;
  SmallVector<int64_t> ones(channels - 1, 1);
  Dims none(channels - 1, 0);
  Value image = b.concat({first.getInput(b), second.getInput(b)}, channels);
  Value scales = first.scales ? b.elementwise(ElementwiseKind::max,
                                              first.scales, second.scales)
                              : Value();
  Value filter = b.concat(
      {first.getFilter(b, scales), second.getFilter(b, scales)}, channels);
  Value result = ConvolutionOp::create(b, image, filter, ones, ones,
                                       ArrayRef(none), ArrayRef(none), 1, true);
  if (scales)
    result = b.relaxedCast(applyChannelScales(b, result, scales),
                           getElementTypeOrSelf(result));
  Value bias = first.bias ? first.bias : second.bias;
  if (first.bias && second.bias)
    bias = b.elementwise(ElementwiseKind::add, first.bias, second.bias);
  sum.replaceAllUsesWith(
      bias ? b.elementwise(ElementwiseKind::add, result, bias) : result);
}

struct MergeSumsPass : impl::MergeSumsPassBase<MergeSumsPass> {
  void runOnOperation() override {
    if (!kernel::hasTMA(getOperation()))
      return;
    ConstantAnalysis constants;
    getOperation().walk([&](ElementwiseOp op) {
      if (!isSum(op) || kernel::getElementBytes(op.getType()) != 2)
        return;
      auto first = Summand::match(op.getLhs(), op, constants),
           second = Summand::match(op.getRhs(), op, constants);
      if (first && second && !first->scales == !second->scales)
        merge(op, *first, *second);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
