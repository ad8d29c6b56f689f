//===- RaiseAttention.cpp - Softmax between two matmuls -------------------===//

#include "../Precision/Quantized.h"
#include "AttentionBias.h"
#include "StridedView.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {
#define GEN_PASS_DEF_RAISEATTENTIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Wider heads do not fit in a warpgroup's registers.
constexpr int64_t kMaxHeadSize = 256;
/// The kernel holds the scale, and a bias divided by it, in FP32.
constexpr double kMaxScale = 0x1p70;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Splits `value` into a tensor and the positive scalar that it is scaled by.
std::optional<std::pair<Value, double>> matchScaled(Value value) {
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

/// Rebuilds the views that lead to `value` in `type`, without the scalars among
/// them, which go into `scale`. Null if it does not come from that type.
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

/// Scores as `scale * product + bias`.
struct Scores {
  MatMulOp product;
  double scale = 1;
  /// In FP32; may be null.
  Value bias;
  /// Whether the bias replaces the scores that it masks.
  bool selects = false;
};

std::optional<Scores> matchScores(Value value, TensorBuilder &b, int depth = 8);

/// `condition ? scores : masked` adds `masked`, if that is so far below any
/// score that only the absence of other keys gives it a weight.
std::optional<Scores> matchMasked(SelectOp select, TensorBuilder &b,
                                  int depth) {
  bool keepsOnTrue = !getSplatValue(select.getOnTrue());
  Value kept = keepsOnTrue ? select.getOnTrue() : select.getOnFalse();
  double masked =
      getSplatValue(keepsOnTrue ? select.getOnFalse() : select.getOnTrue())
          .value_or(0);
  std::optional<Scores> scores;
  if (!(masked < kernel::AttentionOp::kMasked) ||
      !(scores = matchScores(kept, b, depth - 1)))
    return std::nullopt;
  Value like = b.relaxedCast(kept, b.getF32Type());
  Value open = scores->bias ? scores->bias : b.scalarLike(like, 0);
  Value shut = b.scalarLike(like, masked);
  scores->selects = true;
  scores->bias =
      SelectOp::create(b, select.getCondition(), keepsOnTrue ? open : shut,
                       keepsOnTrue ? shut : open);
  return scores;
}

std::optional<Scores> matchScores(Value value, TensorBuilder &b, int depth) {
  value = skipFloatCasts(value);
  if (auto product = value.getDefiningOp<MatMulOp>())
    return Scores{product};
  if (depth == 0)
    return std::nullopt;
  // Some exporters give the heads an axis of their own only to add the mask.
  if (auto reshape = value.getDefiningOp<ReshapeOp>()) {
    Dims from = getDims(reshape.getInput()), to = getDims(value);
    if (to.size() < 2 ||
        ArrayRef(from).take_back(2) != ArrayRef(to).take_back(2))
      return std::nullopt;
    std::optional<Scores> scores =
        matchScores(reshape.getInput(), b, depth - 1);
    if (scores && scores->bias) {
      // Rows and columns that the bias repeats stay unrepeated.
      Dims own = getDims(scores->bias);
      llvm::copy(ArrayRef(own).take_back(2), from.end() - 2);
      llvm::copy(ArrayRef(own).take_back(2), to.end() - 2);
      scores->bias = b.reshape(b.broadcastTo(scores->bias, from), to);
    }
    // A bias that broadcasts the scores leaves more than the matmul has.
    return scores &&
                   product(getDims(scores->product)) == product(getDims(value))
               ? scores
               : std::nullopt;
  }
  if (auto select = value.getDefiningOp<SelectOp>())
    return matchMasked(select, b, depth);
  if (auto scaled = matchScaled(value)) {
    std::optional<Scores> scores = matchScores(scaled->first, b, depth - 1);
    if (!scores || scores->bias)
      return std::nullopt;
    scores->scale *= scaled->second;
    return scores;
  }
  auto add = value.getDefiningOp<ElementwiseOp>();
  if (!add || add.getKind() != ElementwiseKind::add)
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (auto scores = matchScores(add->getOperand(side), b, depth - 1)) {
      Value term = b.relaxedCast(add->getOperand(1 - side), b.getF32Type());
      scores->bias =
          scores->bias ? b.elementwise(ElementwiseKind::add, scores->bias, term)
                       : term;
      return scores;
    }
  return std::nullopt;
}

/// A softmax, of which whole rows may be replaced by 0.
struct Weights {
  SoftmaxOp softmax;
  /// The rows that are; may be null.
  Value silenced;
  /// Whether the rows of NaN are.
  bool isGuarded = false;
};

/// Looks through `isnan(x) ? 0 : x`, and through `row ? 0 : x`.
Weights matchWeights(Value value) {
  value = skipFloatCasts(value);
  auto select = value.getDefiningOp<SelectOp>();
  if (!select || getSplatValue(select.getOnTrue()) != 0.0 ||
      select.getOnFalse().getType() != value.getType())
    return {value.getDefiningOp<SoftmaxOp>()};
  Weights weights = matchWeights(select.getOnFalse());
  auto test = select.getCondition().getDefiningOp<UnaryOp>();
  if (test && test.getKind() == UnaryKind::is_nan &&
      skipFloatCasts(test.getInput()) == skipFloatCasts(select.getOnFalse()))
    weights.isGuarded = true;
  else if (!weights.silenced && getDims(select.getCondition()).back() == 1)
    weights.silenced = select.getCondition();
  else
    return {};
  return weights;
}

/// Gives `x` a batch and a head axis, where it has just one of them.
Value withHeads(Value x, TensorBuilder &b) {
  Dims sizes = getDims(x);
  sizes.insert(sizes.end() - 2, 4 - sizes.size(), 1);
  return b.reshape(x, sizes);
}

/// Moves a cast that `x` is a view of before the repetition that it follows.
Value castBeforeRepeating(Value x, TensorBuilder &b) {
  Operation *op = x.getDefiningOp();
  if (isa_and_present<ViewOpInterface>(op))
    return cloneOn(b, op, castBeforeRepeating(op->getOperand(0), b));
  auto cast = dyn_cast_if_present<CastOp>(op);
  auto merged = cast ? cast.getInput().getDefiningOp<ReshapeOp>() : nullptr;
  auto repeated =
      merged ? merged.getInput().getDefiningOp<BroadcastOp>() : nullptr;
  if (!repeated)
    return x;
  Value once =
      CastOp::create(b, repeated.getInput(), cast.getTo(), cast.getRelaxed());
  return cloneOn(b, merged, cloneOn(b, repeated, once));
}

/// Undoes the repetition of each key head for several query heads.
Value removeRepeatedHeads(Value x, TensorBuilder &b) {
  Dims sizes = getDims(x);
  int64_t heads = sizes[1].getConstant().value_or(1);
  Value view = castBeforeRepeating(x, b);
  for (int64_t repeats = heads; repeats > 1; --repeats) {
    if (heads % repeats != 0)
      continue;
    Value split = b.reshape(
        view, {sizes[0], heads / repeats, repeats, sizes[2], sizes[3]});
    if (StridedView::of(split).strides[2] == 0)
      return b.reshape(b.slice(split, 2, 0, 1),
                       {sizes[0], heads / repeats, sizes[2], sizes[3]});
  }
  return x;
}

bool isHeadSize(const Dim &size) {
  return size.isConstant() && size != 0 &&
         size.getConstantTerm() <= kMaxHeadSize;
}

void raise(MatMulOp op, ConstantAnalysis &constants) {
  int64_t rank = op.getType().getRank();
  Type type = op.getType().getElementType();
  auto [softmax, silenced, isGuarded] = matchWeights(op.getLhs());
  if (!softmax || softmax.getAxis() != static_cast<uint64_t>(rank - 1))
    return;
  // The host computes that once, while the plan is built.
  if (constants.isConstant(op.getLhs()))
    return;
  TensorBuilder b(op, constants);
  std::optional<Scores> scores = matchScores(softmax.getInput(), b);
  if (!scores)
    return;
  auto refuse = [&](const Twine &reason) {
    emitWarning(softmax.getLoc(),
                "this attention is not fused, and stores its scores: " +
                    reason);
  };
  // That a build in FP32 is slow is no news.
  if (!type.isF16() && !type.isBF16())
    return (void)emitRemark(
        softmax.getLoc(),
        "this attention is not fused, since it is not in FP16 or BF16");
  if (type.isBF16() && !kernel::getTarget(op).hasBF16())
    return refuse("the target's tensor cores lack BF16");
  if (scores->product.getType().getElementType() != type)
    return refuse("its two matmuls differ in type");
  if (rank > 4)
    return refuse("it has more than four axes");

  // Only keys, values and the bias may broadcast, and none along the keys.
  Value query = scores->product.getLhs();
  Dims result = getDims(op), querySizes = getDims(query);
  Dims scoreSizes = getDims(scores->product);
  if (!isHeadSize(querySizes.back()) || !isHeadSize(result.back()))
    return refuse("its head size is not fixed, or is over " +
                  Twine(kMaxHeadSize));
  if (ArrayRef(querySizes).drop_back() != ArrayRef(result).drop_back() ||
      querySizes.back() != getDims(scores->product.getRhs())[rank - 2] ||
      scoreSizes != getDims(softmax) ||
      scoreSizes.back() != getDims(op.getRhs())[rank - 2])
    return refuse(
        "its queries may be broadcast, or its sizes are not known to agree");

  double scale = scores->scale;
  query = withHeads(removeScales(query, type, scale, b), b);
  Value key = removeScales(scores->product.getRhs(), type, scale, b);
  // Scores of FP16 are below 2^40, so any smaller scale also leaves nothing.
  if (type.isF16())
    scale = std::max(scale, 1 / kMaxScale);
  if (scale < 1 / kMaxScale || scale > kMaxScale)
    return refuse("the scale of its scores is extreme");
  key = removeRepeatedHeads(withHeads(b.moveAxis(key, -1, -2), b), b);
  Value value = removeRepeatedHeads(withHeads(op.getRhs(), b), b);
  Value bias = scores->bias ? withHeads(unscaleBias(b, scores->bias, scale), b)
                            : Value();
  if (silenced)
    silenced = withHeads(silenced, b);

  // A row is copied in pieces of 16 bytes.
  for (Value *operand : {&query, &key, &value})
    *operand = b.padToMultiple(*operand, 3, 8);
  StridedView q = makeCopyable(b, query, 2), k = makeCopyable(b, key, 2),
              v = makeCopyable(b, value, 2);
  b.setLoc(
      b.getFusedLoc({scores->product.getLoc(), softmax.getLoc(), op.getLoc()}));
  Value attention = kernel::AttentionOp::create(
      b, getTensorType({q.sizes[0], q.sizes[2], q.sizes[1], v.sizes[3]}, type),
      q.source, k.source, v.source, bias, silenced, Value(), Value(),
      q.getAttr(3), k.getAttr(3), v.getAttr(3),
      APFloat(static_cast<float>(scale)), isGuarded, scores->selects);
  attention = b.slice(attention, 3, 0, result.back());
  op.replaceAllUsesWith(b.reshape(b.moveAxis(attention, 1, 2), result));
}

struct RaiseAttentionPass : impl::RaiseAttentionPassBase<RaiseAttentionPass> {
  void runOnOperation() override {
    if (!kernel::isForGPU(getOperation()))
      return;
    ConstantAnalysis constants;
    getOperation().walk([&](MatMulOp op) { raise(op, constants); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
