//===- AttentionBias.cpp - What attention's kernel makes of a bias --------===//

#include "AttentionBias.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Schedules.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

using kernel::AttentionOp;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A key whose bias is this far below the greatest of its row has no weight.
/// Half of FP16's range lets the lowest FP16 value mask, beside any bias of a
/// usual size.
static constexpr double kMaskedGap = 32768;

/// A decoder's plan is optimized for one step, but also runs the prompt. A mask
/// costs little in the first and much in the second, so that size decides.
static int64_t measure(const Dim &size, AttentionOp op) {
  constexpr int64_t kLongPrompt = 4096;
  Dim queries = getDims(op)[1];
  Value bias = op.getBias();
  if (auto broadcast = bias.getDefiningOp<BroadcastOp>())
    bias = broadcast.getInput();
  if (getDims(bias)[2].isConstant() || queries == op.getKeyCount())
    return estimate(size, op);
  return estimate(size.substitute([&](const Atom &symbol) {
    return std::clamp(kLongPrompt, symbol.range.min, symbol.range.max);
  }),
                  op);
}

static int64_t countElements(Value tensor, AttentionOp op) {
  return measure(product(getDims(tensor)), op);
}

//===----------------------------------------------------------------------===//
// The scale
//===----------------------------------------------------------------------===//

/// A finite bias must stay finite, or a query whose keys are all masked by the
/// lowest float would lose its average.
static Value unscaleElements(TensorBuilder &b, Value bias, double scale) {
  bias = b.relaxedCast(bias, b.getF32Type());
  Value scaled = b.elementwise(
      ElementwiseKind::mul,
      b.elementwise(ElementwiseKind::max, bias, b.scalarLike(bias, -1e30)),
      b.scalarLike(bias, 1 / scale));
  Value isMasked = b.elementwise(ElementwiseKind::equal, bias,
                                 b.scalarLike(bias, -kInfinity));
  return SelectOp::create(b, isMasked, bias, scaled);
}

/// Null unless `bias` is the sum of two smaller tensors, which are cheaper to
/// scale.
static Value unscaleTerms(TensorBuilder &b, Value bias, double scale) {
  if (auto cast = bias.getDefiningOp<CastOp>(); cast && cast.getRelaxed())
    return unscaleTerms(b, cast.getInput(), scale);
  if (auto reshape = bias.getDefiningOp<ReshapeOp>()) {
    Value sum = unscaleTerms(b, reshape.getInput(), scale);
    return sum ? b.reshape(sum, getDims(bias)) : sum;
  }
  auto add = bias.getDefiningOp<ElementwiseOp>();
  if (!add || add.getKind() != ElementwiseKind::add ||
      llvm::is_contained(add.getOperandTypes(), add.getType()))
    return {};
  Value first = unscaleBias(b, add.getLhs(), scale);
  return b.elementwise(ElementwiseKind::add, first,
                       unscaleBias(b, add.getRhs(), scale));
}

Value unscaleBias(TensorBuilder &b, Value bias, double scale) {
  Value sum = unscaleTerms(b, bias, scale);
  return sum ? sum : unscaleElements(b, bias, scale);
}

//===----------------------------------------------------------------------===//
// Computing it in the kernel
//===----------------------------------------------------------------------===//

static bool isCheap(Operation *op) {
  if (auto binary = dyn_cast<ElementwiseOp>(op)) {
    using enum ElementwiseKind;
    return llvm::is_contained({add, sub, mul, min, max, equal, less, less_equal,
                               greater, greater_equal, logical_and, logical_or,
                               logical_xor, bitwise_and, bitwise_or,
                               bitwise_xor},
                              binary.getKind());
  }
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained(
        {UnaryKind::abs, UnaryKind::neg, UnaryKind::logical_not},
        unary.getKind());
  return isa<CastOp, SelectOp, IotaOp, ViewOpInterface>(op);
}

/// The ops that make `bias` from tensors a fraction of its size, as the
/// positions make a causal mask. Empty if it takes other ops, or more than
/// `limit`.
static SetVector<Operation *> findExpansion(Value bias, AttentionOp scope,
                                            size_t limit) {
  constexpr int64_t kLeastSaving = 4;
  int64_t size = countElements(bias, scope);
  SetVector<Operation *> ops;
  SmallVector<Value> pending{bias};
  size_t arithmetic = 0;
  while (!pending.empty()) {
    Value tensor = pending.pop_back_val();
    if (countElements(tensor, scope) * kLeastSaving <= size ||
        getSplatValue(tensor))
      continue;
    Operation *op = tensor.getDefiningOp();
    if (!op || !isCheap(op))
      return {};
    if (!ops.insert(op))
      continue;
    arithmetic += isa<ElementwiseOp, UnaryOp, SelectOp>(op);
    if (arithmetic > limit)
      return {};
    llvm::append_range(pending, op->getOperands());
  }
  return ops;
}

//===----------------------------------------------------------------------===//
// Spans
//===----------------------------------------------------------------------===//

/// Whether some tiles of keys may have no weight. That a bias is shared by all
/// heads or picks a masking value suggests so, and makes its spans cheap beside
/// attention.
static bool deservesSpans(AttentionOp op, Value bias,
                          ConstantAnalysis &constants) {
  // Spans take five launches, unless they are weights.
  int64_t leastKeys = constants.isConstant(bias) ? 256 : 1024;
  if (measure(op.getKeyCount(), op) < leastKeys ||
      measure(getDims(op)[1], op) <= AttentionOp::kSpanQueries ||
      op.getKeyCount().getRange().max < 1)
    return false;
  if (getDims(bias)[1] == 1)
    return true;
  return llvm::any_of(findExpansion(bias, op, SIZE_MAX), [](Operation *each) {
    auto select = dyn_cast<SelectOp>(each);
    return select && std::min(getSplatValue(select.getOnTrue()).value_or(0),
                              getSplatValue(select.getOnFalse()).value_or(0)) <
                         -kMaskedGap;
  });
}

/// A span is a maximum over keys and then over queries, so the first keys are
/// negated.
static void addSpans(TensorBuilder &b, AttentionOp op, Value bias,
                     bool isRecomputed) {
  auto recompute = [&](Value x) { return isRecomputed ? recomputed(x) : x; };
  Dim keys = op.getKeyCount();
  Value key = b.cast(IotaOp::create(b, ArrayRef<Dim>({1, 1, 1, keys}), 3),
                     b.getI32Type());
  Value negated = UnaryOp::create(b, UnaryKind::neg, key);
  Value end = b.elementwise(ElementwiseKind::add, key, b.scalarLike(key, 1));
  auto reduce = [&](ReduceKind kind, Value isLeftOut, Value term,
                    double otherwise) -> Value {
    return ReduceOp::create(
        b, kind,
        recompute(
            SelectOp::create(b, isLeftOut, b.scalarLike(key, otherwise), term)),
        ArrayRef<int64_t>(3));
  };
  Value greatest =
      ReduceOp::create(b, ReduceKind::max, bias, ArrayRef<int64_t>(3));
  Value gap =
      b.scalarLike(bias, kMaskedGap / op.getScaleAttr().getValueAsDouble());
  Value isMasked = recompute(
      b.elementwise(ElementwiseKind::less, bias,
                    b.elementwise(ElementwiseKind::sub, greatest, gap)));
  Value isZero = recompute(
      b.elementwise(ElementwiseKind::equal, bias, b.scalarLike(bias, 0)));
  constexpr double kNever = -(1 << 30);
  Value rows =
      b.concat({reduce(ReduceKind::max, isMasked, negated, kNever),
                reduce(ReduceKind::max, isMasked, end, 0),
                reduce(ReduceKind::sum, isZero, b.scalarLike(key, 0), 1)},
               3);
  op.getRowSpansMutable().assign(rows);
  Value spans = b.slice(rows, 3, 0, 2);
  Dim queries = getDims(bias)[2];
  SmallVector<int64_t> ones(4, 1), window = ones;
  Dims none(4, 0), after = none;
  window[2] = AttentionOp::kSpanQueries;
  after[2] = roundUp(queries, window[2]) - queries;
  if (queries != 1)
    spans = PoolOp::create(b, PoolKind::max, spans, window, window, ones,
                           ArrayRef(none), ArrayRef(after));
  op.getSpansMutable().assign(spans);
}

void prepareBias(AttentionOp op, ConstantAnalysis &constants) {
  Value bias = op.getBias();
  if (!bias || op.getPadded() || op.getSpans())
    return;
  TensorBuilder b(op, constants);
  if (auto broadcast = bias.getDefiningOp<BroadcastOp>())
    bias = broadcast.getInput();
  Dims sizes = getDims(bias);
  Dim keys = sizes.back() = op.getKeyCount();
  bias = b.broadcastTo(bias, sizes);

  // With spans, the kernel needs the bias for a few tiles only. Otherwise it is
  // worth storing, unless it is large and takes next to nothing to compute.
  constexpr size_t kMaxMaskOps = 32, kMaxBiasOps = 2;
  constexpr int64_t kLargeBias = 1 << 21;
  bool hasSpans = deservesSpans(op, bias, constants);
  SetVector<Operation *> expansion;
  if (sizes[2] != 1 && (hasSpans || countElements(bias, op) >= kLargeBias))
    expansion = findExpansion(bias, op, hasSpans ? kMaxMaskOps : kMaxBiasOps);
  // A mask that all heads share is a fraction of the bias, and may be large all
  // the same.
  for (size_t i = 0; i < expansion.size(); ++i)
    for (Value operand : expansion[i]->getOperands())
      if (countElements(operand, op) >= kLargeBias &&
          constants.isConstant(operand))
        expansion.insert_range(findExpansion(operand, op, kMaxMaskOps));
  for (Operation *each : expansion)
    recomputed(each->getResult(0));
  if (hasSpans)
    addSpans(b, op, bias, !expansion.empty());
  if (expansion.empty()) {
    Dims before(sizes.size(), 0), after = before;
    after.back() = roundUp(keys, 8) + 256 - keys;
    bias = PadOp::create(b, PadMode::fill, bias, b.scalarLike(bias, -kInfinity),
                         ArrayRef(before), ArrayRef(after));
    op.setPadded(true);
  }
  op.getBiasMutable().assign(bias);
}

} // namespace mlir::trt
