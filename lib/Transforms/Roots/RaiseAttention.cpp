//===- RaiseAttention.cpp - Softmax between two matmuls -------------------===//

#include "../Precision/Quantized.h"
#include "AttentionBias.h"
#include "AttentionSpellings.h"
#include "StridedView.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {
#define GEN_PASS_DEF_RAISEATTENTIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// The kernel holds the scale, and a bias divided by it, in FP32.
constexpr double kMaxScale = 0x1p70;

/// The kernel's two axes, from the matmul that has more. Heads that share keys
/// may have an axis of their own.
Dims chooseBatchAndHeads(const AttentionWeights &weights, MatMulOp second) {
  MatMulOp first = weights.matmul;
  Dims sizes = getBatch(second);
  if (sizes == weights.batch && getRank(first) > getRank(second))
    sizes = getBatch(first);
  if (sizes.size() < 2)
    return {1, product(sizes)};
  bool isGrouped = sizes.size() > 2 && getRank(first) > 2 &&
                   getBatch(first.getRhs()).back() == 1;
  size_t headAxes = isGrouped ? 2 : 1;
  return {product(ArrayRef(sizes).drop_back(headAxes)),
          product(ArrayRef(sizes).take_back(headAxes))};
}

/// Moves the casts, the scalars and the rounding that `x` is a view of before
/// the repetition that they follow.
Value convertBeforeRepeating(Value x, TensorBuilder &b) {
  Operation *op = x.getDefiningOp();
  if (isa_and_present<ViewOpInterface>(op))
    return cloneOn(b, op, convertBeforeRepeating(op->getOperand(0), b));
  if (!isa_and_present<CastOp, ElementwiseOp, QuantizeOp, DequantizeOp>(op) ||
      getDims(op->getOperand(0)) != getDims(x) ||
      !llvm::all_of(op->getOperands().drop_front(),
                    [](Value y) { return getSplatValue(y).has_value(); }))
    return x;
  auto merged =
      convertBeforeRepeating(op->getOperand(0), b).getDefiningOp<ReshapeOp>();
  auto repeated =
      merged ? merged.getInput().getDefiningOp<BroadcastOp>() : nullptr;
  if (!repeated)
    return x;
  SmallVector<Value> operands{repeated.getInput()};
  for (Value scalar : op->getOperands().drop_front())
    operands.push_back(createScalar(b, b.getLoc(), *getSplatValue(scalar),
                                    getElementTypeOrSelf(scalar),
                                    getRank(repeated)));
  Value once =
      mlir::clone(b, op,
                  getTensorType(getDims(operands[0]), getElementTypeOrSelf(x)),
                  operands)
          ->getResult(0);
  return cloneOn(b, merged, cloneOn(b, repeated, once));
}

/// Undoes the repetition of each key head for several query heads.
Value removeRepeatedHeads(Value x, TensorBuilder &b) {
  Dims sizes = getDims(x);
  int64_t heads = sizes[1].getConstant().value_or(1);
  Value view = convertBeforeRepeating(x, b);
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

/// Shared memory must hold a tile of queries and two of keys.
int64_t getMaxKeyChannels(Operation *op) {
  return kernel::hasWgmma(op) ? 704 : 256;
}

/// What `kernel.attention` takes, as `[batch, head, position, channel]`.
struct Operands : AttentionWeights {
  Value query, key, value;
  /// What the GEMM of `query` and `key` lacks of the function's argument.
  double factor = 1;
};

Value times(TensorBuilder &b, Value x, double factor) {
  return b.elementwise(ElementwiseKind::mul, x, b.scalarLike(x, factor));
}

Value applyFunction(TensorBuilder &b, const Operands &x, Value matmul) {
  return x.function.apply(b,
                          x.factor == 1 ? matmul : times(b, matmul, x.factor));
}

Value buildKernel(TensorBuilder &b, Operands x) {
  Dim channels = getDims(x.value).back();
  x.key = removeRepeatedHeads(x.key, b);
  x.value = removeRepeatedHeads(x.value, b);
  // A row is copied in pieces of 16 bytes.
  for (Value *operand : {&x.query, &x.key, &x.value})
    *operand = b.padToMultiple(*operand, 3, getAlignedElements(*operand));
  StridedView q = makeCopyable(b, x.query, 2), k = makeCopyable(b, x.key, 2),
              v = makeCopyable(b, x.value, 2);
  Value scores;
  if (x.function)
    scores = applyFunction(
        b, x,
        kernel::ScoresOp::create(
            b, getTensorType({q.sizes[0], q.sizes[1], q.sizes[2], k.sizes[2]},
                             b.getF32Type())));
  Value attention = kernel::AttentionOp::create(
      b,
      getTensorType({q.sizes[0], q.sizes[2], q.sizes[1], v.sizes[3]},
                    getElementTypeOrSelf(x.value)),
      q.source, k.source, v.source, x.bias, x.silenced, Value(), Value(),
      scores, x.sinks, q.getAttr(3), k.getAttr(3), v.getAttr(3),
      APFloat(static_cast<float>(x.scale)), x.isGuarded, x.selects);
  return b.moveAxis(b.slice(attention, 3, 0, channels), 1, 2);
}

/// The same as separate ops, whose scores are as exact as the kernel's.
Value buildFormula(TensorBuilder &b, const Operands &x) {
  using enum ElementwiseKind;
  auto widen = [&](Value y) { return b.cast(y, b.getF32Type()); };
  Value y =
      MatMulOp::create(b, widen(x.query), widen(b.moveAxis(x.key, -1, -2)));
  y = applyFunction(b, x, y);
  if (x.bias)
    y = b.elementwise(add, y, x.bias);
  if (x.selects) {
    Value limit = b.scalarLike(y, kernel::AttentionOp::kMasked / x.scale);
    y = SelectOp::create(b, b.elementwise(less, x.bias, limit), x.bias, y);
  }
  y = times(b, y, x.scale);
  if (x.sinks) {
    Dims sizes = getDims(y);
    Dim keys = std::exchange(sizes.back(), 1);
    y = b.concat({y, b.broadcastTo(x.sinks, sizes)}, 3);
    y = b.slice(SoftmaxOp::create(b, y, 3), 3, 0, keys);
  } else {
    y = SoftmaxOp::create(b, y, 3);
  }
  if (x.isGuarded)
    y = SelectOp::create(b, UnaryOp::create(b, UnaryKind::is_nan, y),
                         b.scalarLike(y, 0), y);
  if (x.silenced)
    y = SelectOp::create(b, x.silenced, b.scalarLike(y, 0), y);
  Type type = getElementTypeOrSelf(x.value);
  if (kernel::isForGPU(y.getDefiningOp()))
    return MatMulOp::create(b, b.cast(y, type), x.value);
  return b.relaxedCast(MatMulOp::create(b, y, widen(x.value)), type);
}

/// Why one kernel cannot compute `op`; empty if it can.
std::string findObstacle(MatMulOp op, MatMulOp first) {
  Type type = getElementTypeOrSelf(op);
  if (type.isBF16() && kernel::isForGPU(op) && !kernel::getTarget(op).hasBF16())
    return "the target's tensor cores lack BF16";
  Dims result = getDims(op), query = getDims(first.getLhs());
  if (query.back().getConstant().value_or(0) == 0 ||
      result.back().getConstant().value_or(0) == 0)
    return "its head size is not fixed";
  Dims key = getDims(first.getRhs());
  Dim values = getDims(op.getRhs()).end()[-2];
  if (query.back() != key.end()[-2] || (key.back() == 1 && values != 1))
    return "its keys are broadcast, or their size is not fixed";
  return "";
}

/// Gives the operands of `op` four axes, with a query for each row of the
/// result and a value for each key.
void arrange(TensorBuilder &b, Operands &x, MatMulOp op) {
  for (Value *operand : {&x.query, &x.key})
    *operand = regroupBatch(b, *operand, getBatch(x.matmul), x.batch);
  Dims sizes = getDims(op);
  sizes.back() = getDims(x.query).back();
  x.query = b.broadcastTo(x.query, sizes);
  // A mask could broadcast the score of a single key, which no model means.
  Dim keys = getDims(x.key).end()[-2], values = getDims(x.value).end()[-2];
  if (keys != values) {
    AssertOp::create(b, isEqual(keys, values),
                     "expected attention to have a key for each value");
    x.value = b.slice(x.value, getRank(op) - 2, 0, keys);
  }
  Dims batch = chooseBatchAndHeads(x, op);
  SmallVector<Value *> operands = x.getOperands();
  operands.append({&x.query, &x.key, &x.value});
  for (Value *operand : operands)
    *operand = regroupBatch(b, *operand, getBatch(op), batch);
}

/// Takes the queries and the keys as FP8, if both are. The second matmul keeps
/// 16 bits, since FP8 tensor cores would cut its long sums short.
bool takeFP8(TensorBuilder &b, Operands &x) {
  int64_t channels = getDims(x.matmul.getLhs()).back().getConstantTerm();
  if (kernel::isForGPU(x.matmul) &&
      !kernel::AttentionOp::takesFP8(x.matmul, channels))
    return false;
  double factor = 1;
  x.query = findFP8Data(x.matmul.getLhs(), factor, b);
  x.key = findFP8Data(x.matmul.getRhs(), factor, b);
  if (!x.query || !x.key)
    return false;
  x.factor = factor;
  return true;
}

/// What replaces `op`, whose left operand may be attention's weights; or null.
Value raise(MatMulOp op, ConstantAnalysis &constants, bool fp8) {
  Value lhs = fp8 ? skipFP8Rounding(op.getLhs()) : op.getLhs();
  SoftmaxOp softmax = findAttentionSoftmax(lhs);
  // The host computes constants once, while the plan is built.
  if (!softmax || constants.isConstant(op.getLhs()) ||
      product(getDims(op.getLhs())) == 0)
    return {};
  bool isForGPU = kernel::isForGPU(op);
  auto refuse = [&](const Twine &reason) {
    if (isForGPU)
      emitWarning(softmax.getLoc(),
                  "this attention is not fused, and stores its scores: " +
                      reason);
    return Value();
  };
  Type type = getElementTypeOrSelf(op);
  if (!type.isF16() && !type.isBF16()) {
    // That a build in FP32 is slow is no news.
    if (isForGPU)
      emitRemark(
          softmax.getLoc(),
          "this attention is not fused, since it is not in FP16 or BF16");
    return {};
  }
  TensorBuilder b(op, constants);
  std::optional<AttentionWeights> weights = matchAttentionWeights(lhs, b);
  if (!weights)
    return refuse(
        "a step mixes or regroups its scores, or changes its weights");
  if (std::string obstacle = findObstacle(op, weights->matmul);
      !obstacle.empty())
    return refuse(obstacle);

  Operands x{*weights};
  if (!fp8 || !takeFP8(b, x)) {
    x.query = removeScales(x.matmul.getLhs(), type, x.factor, b);
    x.key = removeScales(x.matmul.getRhs(), type, x.factor, b);
  }
  // The first matmul may be wider only if its operands were widened for it.
  if (!x.query || !x.key)
    return refuse("its two matmuls differ in type");
  if (!x.function)
    x.scale *= std::exchange(x.factor, 1);
  // Scores of FP16 are below 2^40, so any smaller scale also leaves nothing.
  if (type.isF16() && !x.function)
    x.scale = std::max(x.scale, 1 / kMaxScale);
  for (double each : {x.scale, x.factor})
    if (each < 1 / kMaxScale || each > kMaxScale)
      return refuse("the scale of its scores is extreme");
  x.key = b.moveAxis(x.key, -1, -2);
  x.value = op.getRhs();
  if (x.bias)
    x.bias = unscaleBias(b, x.bias, x.scale);
  arrange(b, x, op);

  b.setLoc(b.getFusedLoc({x.matmul.getLoc(), softmax.getLoc(), op.getLoc()}));
  int64_t limit = getMaxKeyChannels(op);
  bool fits = getDims(x.key).back().getConstantTerm() <= limit;
  if (!fits)
    refuse("shared memory has no room for keys of over " + Twine(limit) +
           " channels");
  return b.reshape(isForGPU && fits ? buildKernel(b, x) : buildFormula(b, x),
                   getDims(op));
}

/// Between convolutions, as in YOLO, attention is written with the channels
/// first.
Value raiseTransposed(MatMulOp op, ConstantAnalysis &constants, bool fp8) {
  if (!op.getRhs().getDefiningOp<TransposeOp>() ||
      !findAttentionSoftmax(op.getRhs()))
    return {};
  TensorBuilder b(op, constants);
  Value weights = b.moveAxis(op.getRhs(), -1, -2);
  Value result =
      raise(MatMulOp::create(b, weights, b.moveAxis(op.getLhs(), -1, -2)),
            constants, fp8);
  return result ? b.moveAxis(result, -1, -2) : result;
}

struct RaiseAttentionPass : impl::RaiseAttentionPassBase<RaiseAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    ConstantAnalysis constants;
    getOperation().walk([&](MatMulOp op) {
      Value result = raise(op, constants, fp8);
      if (result || (result = raiseTransposed(op, constants, fp8)))
        op.replaceAllUsesWith(result);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
