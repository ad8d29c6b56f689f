//===- RaiseIdioms.cpp - Spelled-out layers, and batch norms --------------===//

#include "../Precision/Magnitudes.h"
#include "../TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <array>
#include <cmath>
#include <map>
#include <numbers>

namespace mlir::trt {
#define GEN_PASS_DEF_RAISEIDIOMSPASS
#include "trt/Transforms/Passes.h.inc"
} // namespace mlir::trt

using namespace mlir;
using namespace mlir::trt;
using Kind = ElementwiseKind;

/// The op that defines `value`, if it is an `Op` of that kind.
template <typename Op, typename OpKind>
static Op match(Value value, OpKind kind) {
  auto op = value.getDefiningOp<Op>();
  return op && op.getKind() == kind ? op : nullptr;
}

static std::array<std::pair<Value, Value>, 2> getBothOrders(ElementwiseOp op) {
  return {{{op.getLhs(), op.getRhs()}, {op.getRhs(), op.getLhs()}}};
}

//===----------------------------------------------------------------------===//
// GELU
//
// Exporters associate its products in many ways, so these patterns multiply
// them out and compare coefficients.
//===----------------------------------------------------------------------===//

/// Coefficients by the powers of two variables.
using Polynomial = std::map<std::pair<int, int>, double>;

/// No spelling nests deeper than this, inside or around its erf or tanh.
constexpr int kMaxDepth = 6;

static Polynomial multiply(const Polynomial &a, const Polynomial &b) {
  Polynomial result;
  for (auto [p, x] : a)
    for (auto [q, y] : b)
      result[{p.first + q.first, p.second + q.second}] += x * y;
  return result;
}

/// `value` as a polynomial in `x` and `y`.
static std::optional<Polynomial> expand(Value value, Value x, Value y,
                                        int depth = 0) {
  if (value == x || value == y)
    return Polynomial{{{value == x, value == y}, 1}};
  if (std::optional<double> constant = getSplatValue(value))
    return Polynomial{{{0, 0}, *constant}};
  auto op = value.getDefiningOp<ElementwiseOp>();
  if (!op || depth == kMaxDepth)
    return std::nullopt;
  std::optional<Polynomial> a = expand(op.getLhs(), x, y, depth + 1);
  std::optional<Polynomial> b = a ? expand(op.getRhs(), x, y, depth + 1) : a;
  if (!b)
    return std::nullopt;

  std::optional<double> constant = getSplatValue(op.getRhs());
  if (op.getKind() == Kind::mul)
    return multiply(*a, *b);
  if (op.getKind() == Kind::div && constant)
    return multiply(*a, {{{0, 0}, 1 / *constant}});
  if (op.getKind() == Kind::pow && (constant == 2 || constant == 3))
    return multiply(*a, constant == 2 ? *a : multiply(*a, *a));
  if (op.getKind() != Kind::add)
    return std::nullopt;
  for (auto [powers, coefficient] : *b)
    (*a)[powers] += coefficient;
  return a;
}

/// Whether `value` is `expected`, but for the rounding of its constants.
static bool isPolynomial(Value value, Value x, Value y,
                         const Polynomial &expected) {
  auto type = cast<FloatType>(getElementTypeOrSelf(x));
  // Models write these constants with as few as six digits.
  double tolerance =
      std::max(type.isF64() ? 0 : 1e-5,
               std::ldexp(4.0, -static_cast<int>(type.getFPMantissaWidth())));
  std::optional<Polynomial> actual = expand(value, x, y);
  return actual && llvm::equal(*actual, expected, [&](auto a, auto b) {
           return a.first == b.first &&
                  std::abs(a.second / b.second - 1) <= tolerance;
         });
}

/// Finds the `x` of which `argument` is the polynomial `expected`.
static Value findVariable(Value argument, const Polynomial &expected) {
  Value x = argument;
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    auto op = x.getDefiningOp<ElementwiseOp>();
    if (!op)
      break;
    x = getSplatValue(op.getLhs()) ? op.getRhs() : op.getLhs();
    if (isPolynomial(argument, x, nullptr, expected))
      return x;
  }
  return nullptr;
}

/// Finds `x / 2 * (1 + gate)` among the ops that depend on `value`.
static Operation *findGated(Value value, Value x, Value gate, int depth = 0) {
  for (Operation *user : value.getUsers()) {
    auto op = dyn_cast<ElementwiseOp>(user);
    if (!op || depth == kMaxDepth)
      continue;
    if (op.getType() == x.getType() &&
        isPolynomial(op, x, gate, {{{1, 0}, 0.5}, {{1, 1}, 0.5}}))
      return op;
    if (Operation *found = findGated(op, x, gate, depth + 1))
      return found;
  }
  return nullptr;
}

static LogicalResult raiseGelu(Operation *gate, const Polynomial &argument,
                               ActivationKind kind, PatternRewriter &rewriter) {
  Value x = findVariable(gate->getOperand(0), argument);
  Operation *gelu =
      x ? findGated(gate->getResult(0), x, gate->getResult(0)) : nullptr;
  if (!gelu)
    return failure();
  rewriter.setInsertionPoint(gelu);
  rewriter.replaceOpWithNewOp<ActivationOp>(gelu, kind, x);
  return success();
}

static LogicalResult raiseErfGelu(UnaryOp op, PatternRewriter &rewriter) {
  if (op.getKind() != UnaryKind::erf)
    return failure();
  return raiseGelu(op, {{{1, 0}, 1 / std::numbers::sqrt2}},
                   ActivationKind::gelu_erf, rewriter);
}

static LogicalResult raiseTanhGelu(ActivationOp op, PatternRewriter &rewriter) {
  if (op.getKind() != ActivationKind::tanh)
    return failure();
  double slope = std::sqrt(2 / std::numbers::pi);
  return raiseGelu(op, {{{1, 0}, slope}, {{3, 0}, slope * 0.044715}},
                   ActivationKind::gelu_tanh, rewriter);
}

/// A multiplication is far cheaper than a power, and squares have one spelling.
static LogicalResult expandPower(ElementwiseOp op, PatternRewriter &rewriter) {
  Value x = op.getLhs();
  if (op.getKind() != Kind::pow || x.getType() != op.getType())
    return failure();
  std::optional<double> exponent = getSplatValue(op.getRhs());
  if (exponent != 2 && exponent != 3)
    return failure();
  Value rest = exponent == 2 ? x
                             : ElementwiseOp::create(rewriter, op.getLoc(),
                                                     Kind::mul, x, x);
  rewriter.replaceOpWithNewOp<ElementwiseOp>(op, Kind::mul, rest, x);
  return success();
}

//===----------------------------------------------------------------------===//
// Normalization and softmax
//===----------------------------------------------------------------------===//

/// The `x` of `sqrt(x)`, or null.
static Value matchRoot(Value value) {
  if (auto root = match<UnaryOp>(value, UnaryKind::sqrt))
    return root.getInput();
  auto power = match<ElementwiseOp>(value, Kind::pow);
  return power && getSplatValue(power.getRhs()) == 0.5 ? power.getLhs()
                                                       : nullptr;
}

/// The `x` of `1 / sqrt(x)`, or null.
static Value matchInverseRoot(Value value) {
  if (auto inverse = match<UnaryOp>(value, UnaryKind::recip))
    return matchRoot(inverse.getInput());
  if (auto inverse = match<ElementwiseOp>(value, Kind::div))
    return getSplatValue(inverse.getLhs()) == 1 ? matchRoot(inverse.getRhs())
                                                : nullptr;
  auto power = match<ElementwiseOp>(value, Kind::pow);
  return power && getSplatValue(power.getRhs()) == -0.5 ? power.getLhs()
                                                        : nullptr;
}

/// The `x` of `x - reduce(x)`, or null.
static Value matchShifted(Value value, ReduceKind kind,
                          ArrayRef<int64_t> axes) {
  auto difference = match<ElementwiseOp>(value, Kind::sub);
  auto reduce =
      difference ? match<ReduceOp>(difference.getRhs(), kind) : nullptr;
  return reduce && reduce.getAxes() == axes &&
                 reduce.getInput() == difference.getLhs()
             ? difference.getLhs()
             : nullptr;
}

/// Replaces `op`, which is `d / sqrt(radicand)`, if that normalizes `d`.
static LogicalResult raiseQuotient(ElementwiseOp op, Value d, Value radicand,
                                   PatternRewriter &rewriter) {
  auto sum = radicand ? match<ElementwiseOp>(radicand, Kind::add) : nullptr;
  if (!sum || d.getType() != op.getType())
    return failure();
  for (auto [variance, constant] : getBothOrders(sum)) {
    std::optional<double> epsilon = getSplatValue(constant);
    auto mean = match<ReduceOp>(variance, ReduceKind::mean);
    auto square =
        mean ? match<ElementwiseOp>(mean.getInput(), Kind::mul) : nullptr;
    if (!square || square.getLhs() != square.getRhs() || !epsilon ||
        static_cast<float>(*epsilon) != *epsilon)
      continue;
    // Some exports subtract the mean twice, once for each use.
    Value x = matchShifted(d, ReduceKind::mean, mean.getAxes());
    if (square.getLhs() != d &&
        (!x ||
         x != matchShifted(square.getLhs(), ReduceKind::mean, mean.getAxes())))
      continue;
    rewriter.replaceOpWithNewOp<NormalizeOp>(
        op, x ? x : d, mean.getAxes(), APFloat(static_cast<float>(*epsilon)),
        /*rms=*/!x);
    return success();
  }
  return failure();
}

static LogicalResult raiseNormalize(ElementwiseOp op,
                                    PatternRewriter &rewriter) {
  if (op.getKind() == Kind::div)
    return raiseQuotient(op, op.getLhs(), matchRoot(op.getRhs()), rewriter);
  if (op.getKind() == Kind::mul)
    for (auto [d, factor] : getBothOrders(op))
      if (succeeded(raiseQuotient(op, d, matchInverseRoot(factor), rewriter)))
        return success();
  return failure();
}

static LogicalResult raiseSoftmax(ElementwiseOp op, PatternRewriter &rewriter) {
  auto exp = match<UnaryOp>(op.getLhs(), UnaryKind::exp);
  auto sum = match<ReduceOp>(op.getRhs(), ReduceKind::sum);
  if (op.getKind() != Kind::div || !exp || !sum ||
      sum.getInput() != op.getLhs() || sum.getAxes().size() != 1)
    return failure();
  rewriter.replaceOpWithNewOp<SoftmaxOp>(op, exp.getInput(),
                                         sum.getAxes().front());
  return success();
}

/// A softmax subtracts the maximum itself.
static LogicalResult dropShift(SoftmaxOp op, PatternRewriter &rewriter) {
  Value x = matchShifted(op.getInput(), ReduceKind::max,
                         static_cast<int64_t>(op.getAxis()));
  if (x)
    rewriter.modifyOpInPlace(op, [&] { op.getInputMutable().assign(x); });
  return success(x != nullptr);
}

static LogicalResult dropUnitReduction(ReduceOp op, PatternRewriter &rewriter) {
  if (op.getType() != op.getInput().getType())
    return failure();
  rewriter.replaceOp(op, op.getInput());
  return success();
}

static LogicalResult raiseGlobalPool(PoolOp op, PatternRewriter &rewriter) {
  SmallVector<int64_t> axes;
  for (auto [axis, size] : llvm::enumerate(getDims(op.getInput()))) {
    if (op.getPadBefore()[axis] != 0 || op.getPadAfter()[axis] != 0)
      return failure();
    if (size == op.getWindow()[axis] && size != 1)
      axes.push_back(axis);
    else if (op.getWindow()[axis] != 1 ||
             (op.getStrides()[axis] != 1 && size != 1))
      return failure();
  }
  if (axes.empty() || llvm::any_of(axes, [&](int64_t axis) {
        return op.getDilations()[axis] != 1;
      }))
    return failure();
  rewriter.replaceOpWithNewOp<ReduceOp>(
      op, op.getKind() == PoolKind::max ? ReduceKind::max : ReduceKind::mean,
      op.getInput(), axes);
  return success();
}

//===----------------------------------------------------------------------===//
// Matmuls
//===----------------------------------------------------------------------===//

/// PyTorch gives a matmul one batch axis, which a transposed operand can have
/// only as a copy. This restores those that an operand or the result had.
static LogicalResult restoreBatchAxes(MatMulOp op, PatternRewriter &rewriter) {
  Dims sizes = getDims(op), batch;
  if (sizes.size() != 3 || getDims(op.getLhs())[0] != getDims(op.getRhs())[0])
    return failure();
  auto consider = [&](Value split, Value joined) {
    Dims own = getDims(split);
    if (own.size() > batch.size() + 2 &&
        ArrayRef(own).take_back(2) ==
            ArrayRef<Dim>(getDims(joined)).take_back(2))
      batch.assign(own.begin(), own.end() - 2);
  };
  if (auto user =
          op->hasOneUse() ? dyn_cast<ReshapeOp>(*op->user_begin()) : nullptr)
    consider(user, op);
  if (auto source = op.getLhs().getDefiningOp<ReshapeOp>();
      source && batch.size() < 2)
    consider(source.getInput(), source);
  if (batch.size() < 2 || product(batch) != sizes[0])
    return failure();

  auto split = [&](Value x) {
    Dims own = batch;
    llvm::append_range(own, llvm::drop_begin(getDims(x)));
    return rewriter.createOrFold<ReshapeOp>(op.getLoc(), x, own);
  };
  Value lhs = split(op.getLhs());
  auto restored =
      MatMulOp::create(rewriter, op.getLoc(), lhs, split(op.getRhs()));
  restored->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, restored, sizes);
  return success();
}

//===----------------------------------------------------------------------===//
// Batch-norm folding
//===----------------------------------------------------------------------===//

/// The shape in which `factor` scales the weights of `contraction` as it would
/// scale the result. That needs it to vary only with the output channel.
static std::optional<Dims> getShapeForWeights(Operation *contraction,
                                              Value factor) {
  auto convolution = dyn_cast<ConvolutionOp>(contraction);
  Dims shape = getDims(factor);
  size_t channel =
      convolution && !convolution.getChannelsLast() ? 1 : shape.size() - 1;
  if (mlir::trt::product(shape) != shape[channel])
    return std::nullopt;
  if (convolution)
    std::swap(shape.front(), shape[channel]);
  return shape;
}

namespace {

/// `contraction + bias`, where `contraction` has constant weights and `bias` is
/// a constant or null.
struct LinearLayer {
  Operation *contraction;
  Value bias;
};

} // namespace

/// Moves `op`, which combines `layer` with `constant`, into the layer's
/// constants.
static LogicalResult absorbConstant(ElementwiseOp op, LinearLayer layer,
                                    Value constant, PatternRewriter &rewriter) {
  auto combine = [&](Kind kind, Value a, Value b) -> Value {
    return ElementwiseOp::create(rewriter, op.getLoc(), kind, a, b);
  };
  Kind kind = op.getKind();
  Value result = layer.contraction->getResult(0);
  if (kind == Kind::mul || kind == Kind::div) {
    std::optional<Dims> shape = getShapeForWeights(layer.contraction, constant);
    if (!shape)
      return failure();
    Value factor = ReshapeOp::create(rewriter, op.getLoc(), constant, *shape);
    Value weights = combine(kind, layer.contraction->getOperand(1), factor);
    Operation *scaled = rewriter.clone(*layer.contraction);
    rewriter.modifyOpInPlace(scaled, [&] { scaled->setOperand(1, weights); });
    result = scaled->getResult(0);
  } else if (!layer.bias) {
    if (kind == Kind::add)
      return failure();
    Value negated =
        UnaryOp::create(rewriter, op.getLoc(), UnaryKind::neg, constant);
    result = combine(Kind::add, result, negated);
  }
  if (layer.bias)
    result = combine(Kind::add, result, combine(kind, layer.bias, constant));
  rewriter.replaceOp(op, result);
  return success();
}

namespace {

/// Stays right while a rewriter erases ops.
struct LiveConstantAnalysis : ConstantAnalysis, RewriterBase::Listener {
  void notifyOperationErased(Operation *op) override { forget(op); }
};

class FoldIntoLinearLayer : public OpRewritePattern<ElementwiseOp> {
public:
  FoldIntoLinearLayer(MLIRContext *context, ConstantAnalysis &constants)
      : OpRewritePattern(context), constants(constants) {}

  LogicalResult matchAndRewrite(ElementwiseOp op,
                                PatternRewriter &rewriter) const override {
    bool commutes = op.getKind() == Kind::add || op.getKind() == Kind::mul;
    if (!commutes && op.getKind() != Kind::sub && op.getKind() != Kind::div)
      return failure();
    for (unsigned side : llvm::seq(commutes ? 2U : 1U)) {
      std::optional<LinearLayer> layer = matchLayer(op->getOperand(side));
      OpOperand &constant = op->getOpOperand(1 - side);
      // With an extreme one, the order of the arithmetic decides the result.
      if (layer && layer->contraction->getResult(0).getType() == op.getType() &&
          constants.isConstant(constant.get()) && !isExtreme(constant))
        return absorbConstant(op, *layer, constant.get(), rewriter);
    }
    return failure();
  }

private:
  /// Matches only what nothing else uses. Narrow weights stay as they are,
  /// since scaling could overflow them and would round them again.
  Operation *matchContraction(Value value) const {
    Operation *op = value.getDefiningOp();
    Type type = getElementTypeOrSelf(value);
    return isa_and_present<ConvolutionOp, MatMulOp>(op) && value.hasOneUse() &&
                   (type.isF32() || type.isF64()) &&
                   constants.isConstant(op->getOperand(1))
               ? op
               : nullptr;
  }

  std::optional<LinearLayer> matchLayer(Value value) const {
    if (Operation *contraction = matchContraction(value))
      return LinearLayer{contraction, nullptr};
    auto sum = ::match<ElementwiseOp>(value, Kind::add);
    if (!sum || !value.hasOneUse())
      return std::nullopt;
    for (auto [term, bias] : getBothOrders(sum))
      if (Operation *contraction = matchContraction(term);
          contraction && constants.isConstant(bias))
        return LinearLayer{contraction, bias};
    return std::nullopt;
  }

  ConstantAnalysis &constants;
};

struct RaiseIdioms : mlir::trt::impl::RaiseIdiomsPassBase<RaiseIdioms> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(raiseErfGelu).add(raiseTanhGelu).add(expandPower);
    patterns.add(raiseNormalize).add(raiseSoftmax).add(raiseGlobalPool);
    patterns.add(dropShift).add(dropUnitReduction).add(restoreBatchAxes);
    LiveConstantAnalysis constants;
    patterns.add<FoldIntoLinearLayer>(&getContext(), constants);
    for (RegisteredOperationName name :
         getContext().getRegisteredOperationsByDialect(
             TRTDialect::getDialectNamespace()))
      name.getCanonicalizationPatterns(patterns, &getContext());
    if (failed(applyPatternsGreedily(
            getOperation(), std::move(patterns),
            GreedyRewriteConfig().setUseTopDownTraversal().setListener(
                &constants))))
      signalPassFailure();
  }
};

} // namespace
