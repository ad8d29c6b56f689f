//===- AttentionSpellings.cpp - How models write attention ----------------===//

#include "AttentionSpellings.h"
#include "../Precision/Quantized.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();
static constexpr double kMasked = kernel::AttentionOp::kMasked;
/// No spelling takes more steps between the matmul and the softmax.
static constexpr int kMaxSteps = 10;
/// Models hide a key with a score of at most -10,000, which BF16 rounds to
/// this. That leaves it a weight only if all keys are hidden.
static constexpr double kHighestWrittenFill = -9984;
/// What a later scale may make of such a score.
static constexpr double kHighestFill = -1000;

/// Lies below any finite mask, so it has weight only where all scores are -inf.
static constexpr double kLowestSink = -1e35;

/// Splits `value` into a tensor and the positive scalar that it is scaled by.
static std::optional<std::pair<Value, double>> matchScaled(Value value) {
  // A factor that needs more digits is applied in a wider type.
  if (auto narrowing = value.getDefiningOp<CastOp>()) {
    auto scaled = matchScaled(narrowing.getInput());
    auto widening = scaled ? scaled->first.getDefiningOp<CastOp>() : nullptr;
    if (!widening || widening.getInput().getType() != value.getType() ||
        !getElementTypeOrSelf(widening).isF32() ||
        !isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(value)))
      return std::nullopt;
    return std::pair(widening.getInput(), scaled->second);
  }
  auto op = value.getDefiningOp<ElementwiseOp>();
  if (!op)
    return std::nullopt;
  bool isMul = op.getKind() == ElementwiseKind::mul;
  Value tensor = op.getLhs(), scalar = op.getRhs();
  if (isMul && getSplatValue(tensor))
    std::swap(tensor, scalar);
  double factor = getSplatValue(scalar).value_or(0);
  if (!(factor > 0) || factor == kInfinity ||
      tensor.getType() != value.getType() ||
      !(isMul || op.getKind() == ElementwiseKind::div))
    return std::nullopt;
  return std::pair(tensor, isMul ? factor : 1 / factor);
}

Value removeScales(Value value, Type type, double &scale, TensorBuilder &b) {
  Type own = getElementTypeOrSelf(value);
  Operation *op = value.getDefiningOp();
  Value source;
  if (own != type && !own.isF32())
    return {};
  if (auto scaled = matchScaled(value)) {
    if ((source = removeScales(scaled->first, type, scale, b)))
      scale *= scaled->second;
  } else if (auto stored = dyn_cast_if_present<DequantizeOp>(op)) {
    double factor = getSplatValue(stored.getScale()).value_or(0);
    if (factor > 0 && factor < kInfinity && !stored.getZeroPoint() &&
        getElementTypeOrSelf(stored.getInput()) == type &&
        getDims(stored.getInput()) == getDims(value)) {
      source = stored.getInput();
      scale *= factor;
    }
  } else if (isa_and_present<CastOp, ViewOpInterface>(op) &&
             !op->hasAttr(kUnroundedAttr)) {
    source = removeScales(op->getOperand(0), type, scale, b);
    if (source && !isa<CastOp>(op)) {
      Operation *copy = b.clone(*op);
      copy->setOperand(0, source);
      source = copy->getResult(0);
      source.setType(getTensorType(getDims(value), type));
    }
  }
  return source || own != type ? source : value;
}

static bool isPlainFP8(const Quantized &x) {
  return isa<Float8E4M3FNType>(x.getType()) && x.isUniform() &&
         (!x.zero || getSplatValue(x.zero) == 0);
}

Value findFP8Data(Value value, double &scale, TensorBuilder &b) {
  std::optional<Quantized> x = Quantized::find(b, value);
  if (!x || !isPlainFP8(*x))
    return {};
  scale *= *getSplatValue(x->scale);
  return x->data;
}

Value skipFP8Rounding(Value weights) {
  // Clipping at the lower limit is within FP8's rounding error.
  constexpr double kLeastRange = 15.0 / 16, kMostRange = 2;
  auto back = skipFloatCasts(weights).getDefiningOp<DequantizeOp>();
  auto forth = back ? back.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  if (!forth || !isPlainFP8(Quantized::of(back)) ||
      getDims(forth.getInput()) != getDims(weights) ||
      !Quantized::of(back).isUniformLike(
          {forth, forth.getScale(), forth.getZeroPoint(), forth.getLoc()}))
    return weights;
  double range = getLimit(forth.getTo()) * *getSplatValue(back.getScale());
  return range >= kLeastRange && range <= kMostRange ? forth.getInput()
                                                     : weights;
}

Dims getBatch(Value x) { return Dims(ArrayRef<Dim>(getDims(x)).drop_back(2)); }

Value regroupBatch(TensorBuilder &b, Value x, Dims from, Dims to) {
  if (!x || from == to)
    return x;
  if (product(getBatch(x)) == 1) {
    from.assign(from.size(), 1);
    to.assign(to.size(), 1);
  }
  Dims own = getDims(x);
  for (Dims *sizes : {&from, &to})
    sizes->append(own.end() - 2, own.end());
  return b.reshape(b.broadcastTo(x, from), to);
}

/// Whether `x` follows from a matmul by pointwise ops and index maps: along
/// some of their operands or, if `only`, along all but numbers and indices.
static bool comesFromMatMul(Value x, bool only, int steps = kMaxSteps) {
  Operation *op = skipViews<CastOp>(x).getDefiningOp();
  if (!op || steps == 0 ||
      !(op->hasTrait<Pointwise>() || op->hasTrait<IndexMap>()))
    return isa_and_present<MatMulOp>(op);
  bool some = false, all = true;
  for (Value operand : op->getOperands())
    if (isa<FloatType>(getElementTypeOrSelf(operand)) &&
        !(std::abs(getSplatValue(operand).value_or(kInfinity)) <
          -kHighestFill)) {
      bool does = comesFromMatMul(operand, only, steps - 1);
      some |= does;
      all &= does;
    }
  return some && (all || !only);
}

/// The kernel replaces a score only by a number under `kMasked`.
static double lower(double fill) {
  return std::max(fill * 2 * kMasked / kHighestFill, -1e30);
}

/// The number that the kernel takes for `fill`.
static double getStored(double fill) {
  if (fill >= kMasked)
    return lower(fill);
  return fill == -kInfinity ? fill : std::max(fill, -1e30);
}

static bool isOverKeys(SoftmaxOp op) {
  return std::cmp_equal(op.getAxis(), getRank(op) - 1);
}

/// Whether `condition` marks the rows of `weights` whose greatest score is
/// -inf.
static bool isEmptyRow(Value condition, Value weights) {
  auto softmax = skipFloatCasts(weights).getDefiningOp<SoftmaxOp>();
  auto test = condition.getDefiningOp<ElementwiseOp>();
  if (!softmax || !test || test.getKind() != ElementwiseKind::equal ||
      getSplatValue(test.getRhs()) != -kInfinity)
    return false;
  auto greatest = skipFloatCasts(test.getLhs()).getDefiningOp<ReduceOp>();
  return greatest && greatest.getKind() == ReduceKind::max &&
         llvm::equal(greatest.getAxes(), ArrayRef(getRank(softmax) - 1)) &&
         skipFloatCasts(greatest.getInput()) ==
             skipFloatCasts(softmax.getInput());
}

namespace {

/// A select between a tensor and a number.
struct Fill {
  static std::optional<Fill> match(Value value) {
    auto select = skipFloatCasts(value).getDefiningOp<SelectOp>();
    if (!select)
      return std::nullopt;
    bool isOnTrue = getSplatValue(select.getOnTrue()).has_value();
    std::optional<double> number =
        getSplatValue(isOnTrue ? select.getOnTrue() : select.getOnFalse());
    if (!number)
      return std::nullopt;
    return Fill{isOnTrue ? select.getOnFalse() : select.getOnTrue(), *number,
                select.getCondition(), isOnTrue};
  }

  /// Where the number stands.
  Value getPlaces(TensorBuilder &b) const {
    return isOnTrue ? condition
                    : UnaryOp::create(b, UnaryKind::logical_not, condition);
  }

  Value kept;
  double number;
  Value condition;
  bool isOnTrue;
};

struct Scores : AttentionWeights {
  /// The selects that hide keys, with their numbers scaled.
  SmallVector<Fill, 1> fills;
  /// Whether the bias has a lower number than one of those.
  bool lowersFill = false;
  /// Whether a term of the bias may hide keys too.
  bool mayAddMask = false;
};

class Matcher {
public:
  Matcher(TensorBuilder &b, bool takesFunctions)
      : b(b), takesFunctions(takesFunctions) {}

  /// Looks through the selects that replace weights by 0.
  std::optional<Scores> matchWeights(Value value) {
    value = skipFloatCasts(value);
    if (auto softmax = value.getDefiningOp<SoftmaxOp>())
      return isOverKeys(softmax) ? match(softmax.getInput(), 1) : std::nullopt;
    if (auto slice = value.getDefiningOp<SliceOp>())
      return matchSinks(slice);
    if (auto reshape = value.getDefiningOp<ReshapeOp>())
      return regroup(reshape, matchWeights(reshape.getInput()));
    std::optional<Fill> zero = Fill::match(value);
    std::optional<Scores> scores;
    if (!zero || zero->number != 0 || getDims(zero->kept) != getDims(value) ||
        !(scores = matchWeights(zero->kept)) || scores->sinks)
      return std::nullopt;
    auto test = zero->condition.getDefiningOp<UnaryOp>();
    if (test && test.getKind() == UnaryKind::is_nan && zero->isOnTrue &&
        skipFloatCasts(test.getInput()) == skipFloatCasts(zero->kept))
      scores->isGuarded = true;
    else if (zero->isOnTrue && isEmptyRow(zero->condition, zero->kept))
      scores->sinks = createScalar(b, b.getLoc(), kLowestSink, b.getF32Type(),
                                   getRank(value));
    else if (scores->silenced ||
             !(scores->silenced = findSilencedRows(*zero, *scores)))
      return std::nullopt;
    return scores;
  }

private:
  /// A softmax over the scores and one more column, whose weight is dropped.
  std::optional<Scores> matchSinks(SliceOp slice) {
    auto softmax = skipFloatCasts(slice.getInput()).getDefiningOp<SoftmaxOp>();
    auto concat =
        softmax && isOverKeys(softmax)
            ? skipFloatCasts(softmax.getInput()).getDefiningOp<ConcatOp>()
            : nullptr;
    std::optional<Scores> scores;
    if (!concat || concat.getAxis() != softmax.getAxis() ||
        concat->getNumOperands() != 2 ||
        getDims(concat->getOperand(0)) != getDims(slice) ||
        getDims(concat->getOperand(1)).back() != 1 ||
        llvm::any_of(slice.getStart(), [](const Dim &x) { return x != 0; }) ||
        llvm::any_of(slice.getStride(), [](const Dim &x) { return x != 1; }) ||
        !(scores = match(concat->getOperand(0), 1)))
      return std::nullopt;
    scores->sinks = b.relaxedCast(concat->getOperand(1), b.getF32Type());
    return scores;
  }

  /// This and the following describe `factor` times their argument.
  std::optional<Scores> match(Value value, double factor) {
    value = skipFloatCasts(value);
    std::optional<Scores> scores = matchLastStep(value, factor);
    if (scores || !takesFunctions)
      return scores;
    auto [matmul, function] = ScoreFunction::match(value);
    if (!matmul)
      return std::nullopt;
    return Scores{{matmul, getBatch(matmul), factor, std::move(function)}};
  }

  /// What a bias may follow. The kernel takes that for the only thing that
  /// hides keys.
  std::optional<Scores> matchBeforeBias(Value value, double factor) {
    std::optional<Scores> scores = match(value, factor);
    return scores && scores->function.mayMask() ? std::nullopt : scores;
  }

  std::optional<Scores> matchLastStep(Value value, double factor) {
    if (auto matmul = value.getDefiningOp<MatMulOp>())
      return Scores{{matmul, getBatch(matmul), factor}};
    if (steps == kMaxSteps || !value.getDefiningOp())
      return std::nullopt;
    llvm::SaveAndRestore deeper(steps, steps + 1);
    if (auto scaled = matchScaled(value))
      return match(scaled->first, factor * scaled->second);
    if (std::optional<Fill> fill = Fill::match(value))
      return matchStep(*fill, factor);
    return TypeSwitch<Operation *, std::optional<Scores>>(value.getDefiningOp())
        .Case<ActivationOp, ElementwiseOp, ReshapeOp>(
            [&](auto op) { return matchStep(op, factor); })
        .Default(std::nullopt);
  }

  /// Lowering the number changes no weight, unless earlier terms hide keys as
  /// well, later ones tell hidden keys apart, or it passes another such number.
  std::optional<Scores> matchStep(const Fill &fill, double factor) {
    double number = fill.number * factor;
    std::optional<Scores> scores;
    if (!(number <= kHighestFill) ||
        std::min(number, fill.number) > kHighestWrittenFill ||
        !(scores = matchBeforeBias(fill.kept, factor)))
      return std::nullopt;
    auto changesOrder = [&](const Fill &other) {
      double earlier = other.number;
      return (earlier >= kMasked || number >= kMasked) &&
             (earlier <=> number) != (getStored(earlier) <=> getStored(number));
    };
    if (llvm::any_of(scores->fills, changesOrder))
      return std::nullopt;
    scores->fills.emplace_back(fill).number = number;
    if (number >= kMasked) {
      if (scores->mayAddMask)
        return std::nullopt;
      number = lower(number);
      scores->lowersFill = true;
    }
    Value like = b.relaxedCast(fill.kept, b.getF32Type());
    Value open = scores->bias ? scores->bias : b.scalarLike(like, 0);
    Value shut = b.scalarLike(like, number);
    scores->selects = true;
    scores->bias =
        SelectOp::create(b, fill.condition, fill.isOnTrue ? shut : open,
                         fill.isOnTrue ? open : shut);
    return scores;
  }

  std::optional<Scores> matchStep(ActivationOp op, double factor) {
    auto read = [](FloatAttr x) { return x ? x.getValueAsDouble() : 0; };
    if (op.getKind() != ActivationKind::clip ||
        read(op.getBetaAttr()) < std::numeric_limits<float>::max())
      return std::nullopt;
    return matchFloor(op.getInput(), factor, read(op.getAlphaAttr()));
  }

  /// `max(x, lowest)` keeps the sum of two masks finite.
  std::optional<Scores> matchFloor(Value x, double factor, double floor) {
    double lowest = getElementTypeOrSelf(x).isF16() ? -65504 : kMasked;
    std::optional<Scores> scores;
    if (!(floor <= lowest) || factor != 1 || !(scores = match(x, factor)) ||
        scores->function)
      return std::nullopt;
    Value &bias = scores->bias;
    if (!bias)
      return scores;
    Value limit = b.scalarLike(bias, floor);
    if (floor < kMasked) {
      bias = b.elementwise(ElementwiseKind::max, bias, limit);
      return scores;
    }
    // In FP16, such a bias leaves nothing of a score.
    bias = SelectOp::create(
        b, b.elementwise(ElementwiseKind::less_equal, bias, limit),
        b.scalarLike(bias, lower(floor)), bias);
    scores->selects = scores->lowersFill = true;
    return scores;
  }

  std::optional<Scores> matchStep(ElementwiseOp op, double factor) {
    using enum ElementwiseKind;
    Value lhs = op.getLhs(), rhs = op.getRhs();
    if (op.getKind() == sub)
      return matchSum(lhs, factor, rhs, -factor);
    if (op.getKind() == add) {
      std::optional<Scores> scores = matchSum(lhs, factor, rhs, factor);
      return scores ? scores : matchSum(rhs, factor, lhs, factor);
    }
    if (getSplatValue(lhs))
      std::swap(lhs, rhs);
    return op.getKind() == max
               ? matchFloor(lhs, factor, getSplatValue(rhs).value_or(0))
               : std::nullopt;
  }

  std::optional<Scores> matchSum(Value x, double factor, Value term,
                                 double termFactor) {
    std::optional<Scores> scores = matchBeforeBias(x, factor);
    if (!scores || scores->lowersFill)
      return std::nullopt;
    scores->mayAddMask |= !comesFromMatMul(term, /*only=*/true);
    term = b.relaxedCast(term, b.getF32Type());
    if (termFactor != 1)
      term = b.elementwise(ElementwiseKind::mul, term,
                           b.scalarLike(term, termFactor));
    scores->bias = scores->bias
                       ? b.elementwise(ElementwiseKind::add, scores->bias, term)
                       : term;
    return scores;
  }

  std::optional<Scores> matchStep(ReshapeOp op, double factor) {
    return regroup(op, match(op.getInput(), factor));
  }

  /// Models join the batch and the heads, and split them again to add a mask.
  std::optional<Scores> regroup(ReshapeOp op, std::optional<Scores> scores) {
    Dims from = getDims(op.getInput()), to = getDims(op);
    // A bias that broadcasts the scores leaves more than the matmul has.
    if (!scores || to.size() < 2 ||
        ArrayRef(from).take_back(2) != ArrayRef(to).take_back(2) ||
        getBatch(op.getInput()) != scores->batch)
      return std::nullopt;
    scores->batch = getBatch(op);
    for (Value *x : scores->getOperands())
      *x = regroupBatch(b, *x, getBatch(op.getInput()), getBatch(op));
    for (Fill &fill : scores->fills)
      fill.condition = {};
    return scores;
  }

  /// The rows that `zero` replaces whole, if it changes no other. Else null.
  Value findSilencedRows(const Fill &zero, const Scores &scores) {
    if (getDims(zero.condition).back() == 1)
      return zero.getPlaces(b);
    if (scores.mayAddMask || scores.fills.size() != 1 ||
        scores.fills[0].condition != zero.condition ||
        scores.fills[0].isOnTrue != zero.isOnTrue)
      return {};
    Value all = ReduceOp::create(b, ReduceKind::min,
                                 b.cast(zero.getPlaces(b), b.getI32Type()),
                                 ArrayRef(getRank(zero.condition) - 1));
    return b.cast(all, b.getI1Type());
  }

  TensorBuilder &b;
  bool takesFunctions;
  int steps = 0;
};

} // namespace

SmallVector<Value *> AttentionWeights::getOperands() {
  SmallVector<Value *> operands{&bias, &silenced, &sinks};
  for (auto &[original, operand] : function.operands)
    operands.push_back(&operand);
  return operands;
}

SoftmaxOp findAttentionSoftmax(Value weights) {
  SoftmaxOp softmax;
  SmallVector<Value> level{weights};
  for (int step = 0; step < 4 && !softmax; ++step)
    for (Value x : std::exchange(level, {})) {
      Operation *op = skipViews<CastOp>(x).getDefiningOp();
      if (isa_and_present<SoftmaxOp>(op))
        softmax = cast<SoftmaxOp>(op);
      else if (op && op->hasTrait<Pointwise>())
        llvm::append_range(level, op->getOperands());
    }
  return softmax && isOverKeys(softmax) &&
                 comesFromMatMul(softmax.getInput(), /*only=*/false)
             ? softmax
             : nullptr;
}

std::optional<AttentionWeights> matchAttentionWeights(Value weights,
                                                      TensorBuilder &b) {
  // Where a bias comes from a matmul too, a function of that is the worse
  // reading.
  std::optional<Scores> plain =
      Matcher(b, /*takesFunctions=*/false).matchWeights(weights);
  return plain ? plain
               : Matcher(b, /*takesFunctions=*/true).matchWeights(weights);
}

} // namespace mlir::trt
