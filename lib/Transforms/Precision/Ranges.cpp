//===- Ranges.cpp - How large the elements of tensors are -----------------===//

#include "Ranges.h"
#include "Magnitudes.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

using Operands = ArrayRef<Range>;

/// Values above this can swamp others, if those are this many times smaller.
constexpr double kHuge = 1024;

static double getLimit(const Dim &size) {
  int64_t most = size.getRange().max;
  return most == Interval::kMax ? INFINITY : static_cast<double>(most);
}

/// How much a sum of `count` terms of random sign grows.
static double getGrowth(const Dim &count) {
  return std::sqrt(std::clamp(getLimit(count), 1.0, 16384.0));
}

/// A product of bounds, in which 0 wins over infinity.
static double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static Range between(double min, double max, double typical) {
  Range result{.min = min, .max = max};
  result.typical = std::min(typical, result.getBound());
  return result;
}

static Range within(double bound, double typical) {
  return between(-bound, bound, typical);
}

static double getNorm(const Range &x, Value tensor, size_t axis) {
  double norm = times(x.getBound(), std::sqrt(getLimit(getDims(tensor)[axis])));
  return x.norms.empty() ? norm : std::min(norm, x.norms[axis]);
}

/// The range of a tensor whose elements each come from `a` or `b`.
static Range join(const Range &a, const Range &b) {
  auto [small, large] = std::minmax(a.typical, b.typical);
  Range result = between(std::min(a.min, b.min), std::max(a.max, b.max), large);
  result.isMixed = large > kHuge && large > small * kHuge && small > 0;
  result.spread = std::max(a.spread, b.spread);
  return result;
}

static Range orZero(const Range &x) { return join(x, between(0, 0, 0)); }

//===----------------------------------------------------------------------===//
// Sources
//===----------------------------------------------------------------------===//

static Range getUnknown(Value tensor) {
  Type type = getElementTypeOrSelf(tensor);
  if (type.getIntOrFloatBitWidth() > 8)
    return {};
  auto [min, max] = getFiniteRange(type);
  return between(min, max, std::max(max / 8, 1.0));
}

static Range infer(ConstantOp op, Operands) {
  std::optional<Magnitudes> known = Magnitudes::of(op);
  Range result = getUnknown(op);
  if (known && known->min <= known->max) {
    result = between(known->min, known->max, known->rms);
    result.spread = std::max(1.0, known->rms / known->weakest);
    result.isMixed = known->rms > kHuge && result.spread > kHuge;
    bool isFirst = true;
    for (int64_t size : op.getType().getShape())
      result.norms.push_back(size > 1 && std::exchange(isFirst, false)
                                 ? known->columnNorm
                                 : known->rowNorm);
  }
  result.isProvisional = isRefittable(op);
  return result;
}

static Range infer(IotaOp op, Operands) {
  return between(0, getLimit(op.getShape()[op.getAxis()]), 1);
}

//===----------------------------------------------------------------------===//
// Pointwise ops
//===----------------------------------------------------------------------===//

static Range add(const Range &a, const Range &b) {
  Range result = join(a, b);
  result.min = a.min + b.min;
  result.max = a.max + b.max;
  return result;
}

static Range negate(Range x) {
  x.min = -std::exchange(x.max, -x.min);
  return x;
}

static Range multiply(const Range &a, const Range &b) {
  auto [min, max] = std::minmax({times(a.min, b.min), times(a.min, b.max),
                                 times(a.max, b.min), times(a.max, b.max)});
  Range result = between(min, max, times(a.typical, b.typical));
  result.spread = std::max(a.spread, b.spread);
  return result;
}

static Range maximum(const Range &a, const Range &b) {
  // A negative limit hardly changes what is typical.
  double typical = b.max < 0   ? a.typical
                   : a.max < 0 ? b.typical
                               : std::max(a.typical, b.typical);
  return between(std::max(a.min, b.min), std::max(a.max, b.max), typical);
}

static Range invert(const Range &x) {
  double typical = x.typical > 0 ? 1 / x.typical : 1;
  Range result = x.min > 0 || x.max < 0 ? between(1 / x.max, 1 / x.min, typical)
                                        : within(INFINITY, typical);
  result.isMixed = x.spread > kHuge && x.spread * typical > kHuge;
  return result;
}

static Range infer(ElementwiseOp op, Operands x) {
  const Range &a = x[0], &b = x[1];
  Range result;
  // How much the op adds to, or multiplies, the norms of operand `i`.
  auto deriveNorms = [&](unsigned i, auto combine) {
    if (x[i].norms.empty() || getDims(op->getOperand(i)) != getDims(op))
      return;
    result.norms.resize(x[i].norms.size(), INFINITY);
    for (auto [axis, norm] : llvm::enumerate(result.norms))
      norm = std::min(norm, combine(x[i].norms[axis], axis));
  };
  switch (op.getKind()) {
  case ElementwiseKind::add:
  case ElementwiseKind::sub:
    result = add(a, op.getKind() == ElementwiseKind::add ? b : negate(b));
    for (unsigned i : {0, 1})
      deriveNorms(i, [&](double norm, size_t axis) {
        Value other = op->getOperand(1 - i);
        Dim size = getDims(op)[axis];
        return norm +
               (getDims(other)[axis] == size
                    ? getNorm(x[1 - i], other, axis)
                    : times(x[1 - i].getBound(), std::sqrt(getLimit(size))));
      });
    return result;
  case ElementwiseKind::mul:
    result = multiply(a, b);
    if (op.getLhs() == op.getRhs())
      result.min = 0;
    for (unsigned i : {0, 1})
      deriveNorms(i, [&](double norm, size_t) {
        return times(norm, x[1 - i].getBound());
      });
    return result;
  case ElementwiseKind::div: {
    Range inverse = invert(b);
    result = multiply(a, inverse);
    result.isMixed = inverse.isMixed;
    deriveNorms(0, [&](double norm, size_t) {
      return times(norm, inverse.getBound());
    });
    return result;
  }
  case ElementwiseKind::min:
    return negate(maximum(negate(a), negate(b)));
  case ElementwiseKind::max:
    return maximum(a, b);
  case ElementwiseKind::rem:
  case ElementwiseKind::mod:
    return within(b.getBound(), std::min(a.typical, b.typical));
  default:
    return {};
  }
}

static Range infer(UnaryOp op, Operands operands) {
  const Range &x = operands[0];
  switch (op.getKind()) {
  case UnaryKind::abs:
    return between(std::max({0.0, x.min, -x.max}), x.getBound(), x.typical);
  case UnaryKind::neg:
    return negate(x);
  case UnaryKind::ceil:
  case UnaryKind::floor:
  case UnaryKind::round:
    return between(std::floor(x.min), std::ceil(x.max),
                   std::max(x.typical, 1.0));
  case UnaryKind::sin:
  case UnaryKind::erf:
    return within(1, x.typical);
  case UnaryKind::cos:
  case UnaryKind::sign:
    return within(1, 1);
  case UnaryKind::exp:
    return between(std::exp(x.min), std::exp(x.max), 1);
  case UnaryKind::recip:
    return invert(x);
  case UnaryKind::sqrt:
    return between(std::sqrt(std::max(x.min, 0.0)),
                   std::sqrt(std::max(x.max, 0.0)), std::sqrt(x.typical));
  default:
    return {};
  }
}

static Range infer(ActivationOp op, Operands operands) {
  Range x = operands[0];
  auto get = [](FloatAttr attr) { return attr ? attr.getValueAsDouble() : 0; };
  double alpha = get(op.getAlphaAttr()), beta = get(op.getBetaAttr());
  switch (op.getKind()) {
  case ActivationKind::relu:
    x.min = std::max(x.min, 0.0);
    [[fallthrough]];
  case ActivationKind::gelu_erf:
  case ActivationKind::gelu_tanh:
  case ActivationKind::thresholded_relu:
    x.min = std::min(x.min, 0.0);
    x.max = std::max(x.max, 0.0);
    return x;
  case ActivationKind::sigmoid:
  case ActivationKind::hard_sigmoid:
    return between(0, 1, 1);
  case ActivationKind::tanh:
  case ActivationKind::softsign:
    return within(std::min(x.getBound(), 1.0), x.typical);
  case ActivationKind::scaled_tanh:
    return within(std::abs(alpha), std::abs(alpha * beta) * x.typical);
  case ActivationKind::clip: {
    auto clip = [&](double y) { return std::min(std::max(y, alpha), beta); };
    return between(clip(x.min), clip(x.max), std::max(x.typical, alpha));
  }
  case ActivationKind::leaky_relu:
  case ActivationKind::elu:
  case ActivationKind::selu: {
    double gain = op.getKind() == ActivationKind::selu ? std::abs(beta) : 1;
    return within(times(x.getBound(), std::max(std::abs(alpha), 1.0) * gain),
                  x.typical * gain);
  }
  case ActivationKind::softplus:
    return within(
        times(std::abs(alpha), times(std::abs(beta), x.getBound()) + 1),
        std::abs(alpha) * std::max(std::abs(beta) * x.typical, 1.0));
  }
  llvm_unreachable("every kind is handled");
}

static Range infer(SelectOp op, Operands x) {
  Range result = join(x[1], x[2]);
  // Zeros in place of some probabilities leave their sum at most 1.
  for (unsigned i : {1, 2})
    if (x[3 - i].getBound() == 0 && op->getOperand(i).getType() == op.getType())
      result.rowSum = x[i].rowSum;
  return result;
}

static Range infer(CastOp op, Operands x) {
  Type to = op.getTo();
  bool isFaithful =
      isa<FloatType>(to) && to.getIntOrFloatBitWidth() >= 16 &&
      (!to.isF16() || x[0].getBound() <= getFiniteRange(to).second);
  return isFaithful ? x[0] : getUnknown(op);
}

static Range infer(QuantizeOp op, Operands x) {
  Range result = getUnknown(op);
  if (x[1].typical > 0)
    result.typical = std::min(result.getBound(), x[0].typical / x[1].typical);
  return result;
}

static Range infer(DequantizeOp op, Operands x) {
  bool isShifted = op.getZeroPoint() && x[2].getBound() != 0;
  Range codes = isShifted ? add(x[0], negate(x[2])) : x[0];
  // A zero point is no part of the magnitude, but cancels one.
  if (isShifted)
    codes.typical = std::min(x[0].typical, (x[0].max - x[0].min) / 8);
  Range result = multiply(codes, x[1]);
  if (getDims(op.getInput()) == getDims(op))
    for (double norm : codes.norms)
      result.norms.push_back(times(norm, x[1].getBound()));
  return result;
}

//===----------------------------------------------------------------------===//
// Ops that move elements
//===----------------------------------------------------------------------===//

static Range infer(TransposeOp op, Operands operands) {
  Range x = operands[0];
  ArrayRef<int64_t> order = op.getPermutation();
  if (!x.norms.empty())
    applyPermutationToVector(x.norms, order);
  if (!order.empty() && order.back() + 1 != std::ssize(order))
    x.rowSum = INFINITY;
  return x;
}

/// An axis that stays whole keeps its norm.
static Range infer(ReshapeOp op, Operands operands) {
  Range x = operands[0];
  Dims from = getDims(op.getInput()), to = getDims(op);
  if (from.empty() || to.empty() || from.back() != to.back())
    x.rowSum = INFINITY;
  if (x.norms.empty())
    return x;
  Dims fromStrides = getDenseStrides(from), toStrides = getDenseStrides(to);
  x.norms.assign(to.size(), INFINITY);
  for (auto [norm, size, stride] : llvm::zip(x.norms, to, toStrides))
    for (auto [own, whole, step] :
         llvm::zip(operands[0].norms, from, fromStrides))
      if (stride == step && size == whole)
        norm = std::min(norm, own);
  return x;
}

static Range infer(SliceOp op, Operands operands) {
  Range x = operands[0];
  // A stride of 0 repeats an element.
  if (!llvm::all_of(op.getStride(), [](const Dim &y) { return y == 1; }))
    return join(x, x);
  return x;
}

static Range infer(ConcatOp op, Operands parts) {
  Range result = parts[0];
  for (const Range &part : parts)
    result = join(result, part);
  for (size_t axis : llvm::seq(getDims(op).size())) {
    double norm = 0;
    for (auto [part, input] : llvm::zip(parts, op.getInputs()))
      norm = axis == op.getAxis() ? std::hypot(norm, getNorm(part, input, axis))
                                  : std::max(norm, getNorm(part, input, axis));
    result.norms.push_back(norm);
  }
  return result;
}

static Range infer(PadOp op, Operands x) {
  return op.getValue() ? join(x[0], x[1]) : orZero(x[0]);
}

static Range infer(SampleOp op, Operands x) {
  if (op.getInterpolation() == Interpolation::linear)
    return orZero(x[0]);
  // The absolute values of a cubic's weights add up to `1 + |a| / 2`.
  double gain = 1 + std::abs(op.getCoefficientAttr().getValueAsDouble());
  return within(x[0].getBound() * std::pow(gain, op.getAxes().size()),
                x[0].typical);
}

//===----------------------------------------------------------------------===//
// Reductions and contractions
//===----------------------------------------------------------------------===//

static Dim countAlong(Value tensor, ArrayRef<int64_t> axes) {
  Dims sizes = getDims(tensor);
  Dim count = 1;
  for (int64_t axis : axes)
    count *= sizes[axis];
  return count;
}

static Range reduce(ReduceKind kind, const Range &x, const Dim &count) {
  if (kind == ReduceKind::prod)
    return {};
  if (kind != ReduceKind::sum)
    return orZero(x);
  return multiply(x, between(0, getLimit(count), getGrowth(count)));
}

static Range infer(ReduceOp op, Operands x) {
  return reduce(op.getKind(), x[0], countAlong(op.getInput(), op.getAxes()));
}

static Range infer(CumulativeOp op, Operands x) {
  return reduce(op.getKind(), x[0], getDims(op)[op.getAxis()]);
}

static Range infer(SoftmaxOp op, Operands) {
  Range result = between(0, 1, 1);
  if (op.getAxis() + 1 == getDims(op).size())
    result.rowSum = 1;
  return result;
}

/// The mean square of `n` normalized elements is at most 1.
static Range infer(NormalizeOp op, Operands x) {
  double epsilon = op.getEpsilonAttr().getValueAsDouble();
  if (epsilon < 0)
    return {};
  double norm = std::sqrt(getLimit(countAlong(op.getInput(), op.getAxes())));
  double typical = x[0].typical;
  Range result = within(
      norm,
      typical > 0 ? typical / std::hypot(typical, std::sqrt(epsilon)) : 1);
  // That covers an attention or an MLP.
  result.reach = 2;
  result.norms.assign(getRank(op), INFINITY);
  for (int64_t axis : op.getAxes())
    result.norms[axis] = norm;
  return result;
}

Dim getDepth(Operation *contraction) {
  Dims right = getDims(contraction->getOperand(1));
  return isa<MatMulOp>(contraction)
             ? right[right.size() - 2]
             : trt::product(ArrayRef(right).drop_front());
}

/// Networks keep their activations moderate in ways that the weights alone do
/// not show, as with a folded batch norm. So far from a normalization, only a
/// huge gain raises the estimate.
static Range contract(double bound, const Range &data, const Range &weights,
                      const Dim &depth) {
  constexpr double kHugeGain = 256;
  double gain = weights.typical * getGrowth(depth);
  double typical = times(data.typical, gain);
  if (data.reach == 0 && gain <= kHugeGain)
    typical = std::min(typical, std::max(data.typical, 1.0));
  return within(bound, typical);
}

static Range infer(MatMulOp op, Operands x) {
  size_t last = getRank(op) - 1;
  if (std::isfinite(x[0].rowSum)) {
    Range average = multiply(x[1], between(-x[0].rowSum, x[0].rowSum, 1));
    average.reach = x[1].reach;
    return average;
  }
  double bound = times(getNorm(x[0], op.getLhs(), last),
                       getNorm(x[1], op.getRhs(), last - 1));
  bool isLeftData =
      x[0].reach > 0 || !x[0].isTight() || (x[1].reach == 0 && x[1].isTight());
  return contract(bound, x[!isLeftData], x[isLeftData], getDepth(op));
}

static Range infer(ConvolutionOp op, Operands x) {
  Dims filter = getDims(op.getFilter());
  size_t channel = op.getChannelsLast() ? filter.size() - 1 : 1;
  double pixel =
      std::min(getNorm(x[0], op.getInput(), channel),
               times(x[0].getBound(), std::sqrt(getLimit(filter[channel]))));
  filter[0] = filter[channel] = 1;
  double tap = times(pixel, getNorm(x[1], op.getFilter(), channel));
  return contract(times(tap, getLimit(product(filter))), x[0], x[1],
                  getDepth(op));
}

//===----------------------------------------------------------------------===//
// The analysis
//===----------------------------------------------------------------------===//

/// The tensors that the range of `tensor` follows from. Recurrences have none.
static SmallVector<Value> getSources(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumRegions() > 0 || op->getNumResults() != 1)
    return {};
  // The bytes that a shift unpacks say nothing, and there may be billions.
  if (auto binary = dyn_cast<ElementwiseOp>(op);
      binary && binary.getKind() == ElementwiseKind::shift_right)
    return {};
  return op->getOperands();
}

static Range infer(Value tensor, Operands x) {
  Operation *op = tensor.getDefiningOp();
  Type type = getElementTypeOrSelf(tensor);
  // Arithmetic on integers wraps around, and that on narrow floats overflows.
  if (!op || (!type.isF32() && !type.isF64() && !op->hasTrait<IndexMap>() &&
              !isa<ConstantOp, CastOp, QuantizeOp>(op)))
    return getUnknown(tensor);
  return TypeSwitch<Operation *, Range>(op)
      .Case<ConstantOp, IotaOp, ElementwiseOp, UnaryOp, ActivationOp, SelectOp,
            CastOp, QuantizeOp, DequantizeOp, TransposeOp, ReshapeOp, SliceOp,
            ConcatOp, PadOp, SampleOp, ReduceOp, CumulativeOp, SoftmaxOp,
            NormalizeOp, MatMulOp, ConvolutionOp>(
          [&](auto typed) { return infer(typed, x); })
      .Case<BroadcastOp, GatherOp, PoolOp, RoiAlignOp>(
          [&](auto) { return orZero(x[0]); })
      .Case([&](ScatterOp) { return join(x[0], x[2]); })
      .Default([&](Operation *) { return getUnknown(tensor); });
}

/// Adds what `range` takes over from the operands of `op`.
static void inherit(Range &range, Operation *op, Operands operands) {
  auto activation = dyn_cast<ActivationOp>(op);
  if (isa<NormalizeOp, SoftmaxOp>(op) ||
      getElementTypeOrSelf(op->getResult(0)).isInteger(1) ||
      (activation && activation.getKind() == ActivationKind::sigmoid))
    return;
  bool isClamped = !isa<ElementwiseOp>(op) && range.getBound() <= kHuge;
  for (const Range &operand : operands) {
    range.isMixed |= operand.isMixed && !isClamped;
    range.isProvisional |= operand.isProvisional;
    range.reach =
        std::max(range.reach, operand.reach - isa<MatMulOp, ConvolutionOp>(op));
  }
}

const Range &RangeAnalysis::get(Value tensor) {
  // Sources are visited from a stack, as a network may be very deep.
  for (SmallVector<Value> pending{tensor}; !pending.empty();) {
    Value next = pending.back();
    SmallVector<Value> sources = getSources(next);
    auto isMissing = [&](Value x) { return !ranges.contains(x); };
    if (isMissing(next) && llvm::any_of(sources, isMissing)) {
      llvm::copy_if(sources, std::back_inserter(pending), isMissing);
      continue;
    }
    pending.pop_back();
    if (!isMissing(next))
      continue;

    SmallVector<Range, 3> operands;
    for (Value source : sources)
      operands.push_back(ranges.at(source));
    Range range = infer(next, operands);
    if (!(range.min <= range.max))
      range = {};
    if (!std::isfinite(range.typical))
      range = {.min = range.min, .max = range.max, .isMixed = true};
    if (!operands.empty())
      inherit(range, next.getDefiningOp(), operands);
    ranges[next] = std::move(range);
  }
  return ranges.at(tensor);
}

} // namespace mlir::trt
