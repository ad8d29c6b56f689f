//===- PropagateQuantization.cpp - Narrow types, early to late ------------===//
//
// Some ops give the same result before and after rounding. They are best done
// on the narrow type: a quantize then joins the kernel that computes its input,
// and a dequantize reaches the contraction that can do without it.
//
//===----------------------------------------------------------------------===//

#include "Quantized.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PROPAGATEQUANTIZATIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

bool isRelu(Operation *op) {
  auto activation = dyn_cast<ActivationOp>(op);
  return activation && activation.getKind() == ActivationKind::relu;
}

bool isMaxPool(Operation *op) {
  auto pool = dyn_cast<PoolOp>(op);
  return pool && pool.getKind() == PoolKind::max;
}

bool movesElements(Operation *op) { return isa<ViewOpInterface, ConcatOp>(op); }

/// Looks through the casts between floats that need not round.
Value skipExactCasts(Value value) {
  for (Value source = skipFloatCasts(value); value != source;) {
    auto cast = value.getDefiningOp<CastOp>();
    if (!cast.getRelaxed() &&
        kernel::getElementBytes(value.getType()) <=
            kernel::getElementBytes(cast.getInput().getType()))
      break;
    value = cast.getInput();
  }
  return value;
}

/// ReLU on narrow data, whose `zero` may be null.
Value clampAtZero(TensorBuilder &b, Value data, Value zero) {
  return b.elementwise(ElementwiseKind::max, data,
                       zero ? zero : b.scalarLike(data, 0));
}

/// Erases what has become dead too, since it would still count as a user.
void replace(Operation *op, Value replacement) {
  op->getResult(0).replaceAllUsesWith(replacement);
  for (SetVector<Operation *> pending(&op, &op + 1); !pending.empty();) {
    Operation *next = pending.pop_back_val();
    if (!isOpTriviallyDead(next))
      continue;
    for (Value operand : next->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        pending.insert(producer);
    next->erase();
  }
}

/// The op behind any exact casts, if `tensor` is all that becomes of it.
Operation *getSoleProducer(Value tensor) {
  Value source = skipExactCasts(tensor);
  for (; tensor.hasOneUse(); tensor = tensor.getDefiningOp()->getOperand(0))
    if (tensor == source)
      return source.getDefiningOp();
  return nullptr;
}

class Raiser {
public:
  explicit Raiser(QuantizeOp op)
      : b(op), op(op),
        wanted{op, op.getScale(), op.getZeroPoint(), op.getLoc()} {}

  void run() {
    if (wanted.isUniform() && (findPair(op.getInput()) || pass(op.getInput())))
      replace(op, quantize(op.getInput()));
  }

private:
  /// The data of which `x` is the dequantized form, with the same parameters.
  Value findPair(Value x) {
    auto pair = skipExactCasts(x).getDefiningOp<DequantizeOp>();
    // BF16 has too few digits to bring every integer back.
    return pair && wanted.isUniformLike(Quantized::of(pair)) &&
                   isNarrow(op.getTo()) && !getElementTypeOrSelf(x).isBF16() &&
                   !getElementTypeOrSelf(pair).isBF16()
               ? pair.getInput()
               : Value();
  }

  /// The producer of `x`, if it is worth passing. ReLU is so only on the way to
  /// another, as it would be in the same kernel anyway.
  Operation *pass(Value x) const {
    Operation *producer = getSoleProducer(x);
    if (!producer || producer->getBlock() != op->getBlock())
      return nullptr;
    return movesElements(producer) || isMaxPool(producer) ||
                   (isRelu(producer) && pass(producer->getOperand(0)))
               ? producer
               : nullptr;
  }

  Value quantize(Value x, int depth = 16) {
    if (Value data = findPair(x))
      return data;
    auto withRank = [&](Value parameter) {
      return parameter ? b.reshape(parameter, Dims(getRank(x), 1)) : Value();
    };
    Operation *producer = depth > 0 ? pass(x) : nullptr;
    if (!producer)
      return QuantizeOp::create(
          b, b.relaxedCast(x, getElementTypeOrSelf(wanted.scale)),
          withRank(wanted.scale), withRank(wanted.zero), op.getTo());
    auto operands = llvm::map_to_vector(producer->getOperands(), [&](Value y) {
      return quantize(y, depth - 1);
    });
    return isRelu(producer) ? clampAtZero(b, operands[0], withRank(wanted.zero))
                            : cloneOn(b, producer, operands);
  }

  TensorBuilder b;
  QuantizeOp op;
  Quantized wanted;
};

/// The result of `op` in quantized form, if its operands have one that it
/// keeps.
std::optional<Quantized> sinkThrough(TensorBuilder &b, Operation *op) {
  // A table of embeddings stays narrow, whatever its scales.
  if (auto gather = dyn_cast<GatherOp>(op)) {
    std::optional<Quantized> table = Quantized::find(b, gather.getData());
    return table && table->scale ? Quantized::after(b, op, *table)
                                 : std::nullopt;
  }
  if (!movesElements(op) && !isMaxPool(op) && !isRelu(op))
    return std::nullopt;
  SmallVector<Quantized, 1> operands;
  for (Value operand : op->getOperands()) {
    auto dequantize = skipExactCasts(operand).getDefiningOp<DequantizeOp>();
    if (!dequantize || !isNarrow(dequantize.getInput().getType()))
      return std::nullopt;
    operands.push_back(Quantized::of(dequantize));
    if (!operands.back().isUniformLike(operands.front()))
      return std::nullopt;
  }
  if (movesElements(op))
    return Quantized::after(b, op, operands);
  Quantized x = operands.front();
  x.data = isRelu(op) ? clampAtZero(b, x.data, x.zero) : cloneOn(b, op, x.data);
  return x;
}

struct PropagateQuantizationPass
    : impl::PropagateQuantizationPassBase<PropagateQuantizationPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      TensorBuilder b(op);
      if (auto quantize = dyn_cast<QuantizeOp>(op))
        Raiser(quantize).run();
      else if (std::optional<Quantized> x = sinkThrough(b, op))
        replace(op, b.relaxedCast(DequantizeOp::create(b, x->location, x->data,
                                                       x->scale, x->zero),
                                  getElementTypeOrSelf(op->getResult(0))));
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
