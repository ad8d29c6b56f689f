//===- MergeSums.cpp - One GEMM for the sum of two ------------------------===//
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

/// The first operand of `value`, if that is an op of this kind that alone uses
/// it, and `constant` receives the second. Else null.
Value matchWithConstant(Value value, ElementwiseKind kind, Value &constant,
                        ConstantAnalysis &constants) {
  auto op = value ? value.getDefiningOp<ElementwiseOp>() : nullptr;
  if (!op || op.getKind() != kind || !value.hasOneUse() ||
      !constants.isConstant(op.getRhs()))
    return {};
  constant = op.getRhs();
  return op.getLhs();
}

/// The input of `value`, if that is a batch norm of 16 bits. Such a one is
/// computed in f32, and has not been folded into the filter. Else null.
Value matchBatchNorm(Value value, Value &scales, Value &bias,
                     ConstantAnalysis &constants) {
  auto narrow = value.getDefiningOp<CastOp>();
  if (!narrow || !value.hasOneUse() ||
      !getElementTypeOrSelf(narrow.getInput()).isF32())
    return {};
  Value scaled = matchWithConstant(narrow.getInput(), ElementwiseKind::add,
                                   bias, constants);
  Value wide =
      matchWithConstant(scaled, ElementwiseKind::mul, scales, constants);
  auto widening =
      wide && wide.hasOneUse() ? wide.getDefiningOp<CastOp>() : nullptr;
  return widening && product(getDims(scales)) == getDims(scales).back()
             ? widening.getInput()
             : Value();
}

/// `convolution * scales + bias`, of which the sum is the only user.
struct Summand {
  ConvolutionOp convolution;
  /// Each may be null.
  Value bias, scales;

  static std::optional<Summand> match(Value value, ElementwiseOp sum,
                                      ConstantAnalysis &constants) {
    Value bias, scales;
    if (Value input = matchBatchNorm(value, scales, bias, constants)) {
      value = input;
    } else {
      bias = nullptr;
      if (Value term =
              matchWithConstant(value, ElementwiseKind::add, bias, constants))
        value = term;
      scales = matchChannelScales(value);
    }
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

  bool isBatchNorm() const {
    return bias && getElementTypeOrSelf(bias).isF32();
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

/// Neither filter grows when its own scales are divided by these.
Value getCommonScales(TensorBuilder &b, const Summand &first,
                      const Summand &second) {
  using enum ElementwiseKind;
  if (!first.isBatchNorm())
    return b.elementwise(max, first.scales, second.scales);
  Value larger =
      b.elementwise(max, UnaryOp::create(b, UnaryKind::abs, first.scales),
                    UnaryOp::create(b, UnaryKind::abs, second.scales));
  return b.elementwise(max, larger, b.scalarLike(larger, 0x1p-100));
}

void merge(ElementwiseOp sum, Summand first, Summand second) {
  TensorBuilder b(sum);
  b.setLoc(b.getFusedLoc(
      {first.convolution.getLoc(), second.convolution.getLoc(), sum.getLoc()}));
  int64_t channels = getRank(sum) - 1;
  SmallVector<int64_t> ones(channels - 1, 1);
  Dims none(channels - 1, 0);
  Value image = b.concat({first.getInput(b), second.getInput(b)}, channels);
  Value scales = first.scales ? getCommonScales(b, first, second) : Value();
  Value filter = b.concat(
      {first.getFilter(b, scales), second.getFilter(b, scales)}, channels);
  Value result = ConvolutionOp::create(b, image, filter, ones, ones,
                                       ArrayRef(none), ArrayRef(none), 1, true);
  Type type = getElementTypeOrSelf(result);
  if (scales)
    result = applyChannelScales(b, result, scales);
  if (!first.isBatchNorm())
    result = b.relaxedCast(result, type);
  Value bias = first.bias ? first.bias : second.bias;
  if (first.bias && second.bias)
    bias = b.elementwise(ElementwiseKind::add, first.bias, second.bias);
  if (bias)
    result = b.elementwise(ElementwiseKind::add, result, bias);
  sum.replaceAllUsesWith(b.cast(result, type));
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
      if (first && second && !first->scales == !second->scales &&
          first->isBatchNorm() == second->isBatchNorm())
        merge(op, *first, *second);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
