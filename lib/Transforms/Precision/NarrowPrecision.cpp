//===- NarrowPrecision.cpp - FP16 and BF16 for FP32 networks --------------===//
//
// Kernels compute in FP32 whatever their types, so narrowing decides only what
// is stored and what tensor cores multiply. Products and normalizations start
// narrow values, and ops that keep magnitudes about the same pass them on.
// Whatever can leave FP16's range stays FP32, with all that follows from it up
// to the next product: squares, powers, exponentials, sums, quotients, and huge
// or tiny constants such as masks and epsilons.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "Magnitudes.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Precision.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_NARROWPRECISIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

bool isF32(Value value) { return getElementTypeOrSelf(value).isF32(); }

/// The operands that have the result's precision. Coordinates keep their own.
MutableArrayRef<OpOperand> getValueOperands(Operation *op) {
  return op->getOpOperands().take_front(
      isa<SampleOp>(op) ? 1 : op->getNumOperands());
}

/// Whether `value` comes from bytes, with a scale that keeps it in range.
bool isModestlyDequantized(Value value) {
  auto op = value.getDefiningOp<DequantizeOp>();
  return op && getElementTypeOrSelf(op.getInput()).isInteger(8) &&
         getSplatValue(op.getScale()).value_or(INFINITY) <= 4;
}

/// A table of embeddings is weights like any other. One of single numbers or
/// short rows, such as labels or coordinates, gains nothing from rounding.
bool gathersEmbeddings(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || gather.getMode() == IndexingMode::elements)
    return false;
  Dims table = getDims(gather.getData());
  return product(ArrayRef(table).drop_front(gather.getAxis() + 1))
             .getRange()
             .min >= 16;
}

class Narrower {
public:
  explicit Narrower(Type narrowType) : narrowType(narrowType) {}

  void visit(Operation *op) {
    if (auto binary = dyn_cast<ElementwiseOp>(op);
        binary && getElementTypeOrSelf(binary).isInteger(1))
      return compareAsStored(binary);
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        !isF32(op->getResult(0)) || constants.isConstant(op->getResult(0)))
      return;
    // A pin to the other 16-bit type asks for range or digits that this lacks.
    if (Type pin = getPinnedType(op);
        pin && pin != narrowType && pin.getIntOrFloatBitWidth() >= 16)
      return;
    if (shouldNarrow(op)) {
      TensorBuilder b(op);
      for (OpOperand &operand : getValueOperands(op))
        if (isF32(operand.get()))
          operand.set(getNarrow(operand.get(), b));
      publish(op, /*isRetyped=*/true);
    } else if (isa<NormalizeOp, SoftmaxOp>(op)) {
      publish(op, /*isRetyped=*/false);
    }
  }

private:
  bool shouldNarrow(Operation *op) {
    bool hasNarrow = false, hasWide = false, hasUnfitConstant = false;
    for (OpOperand &use : getValueOperands(op)) {
      Value operand = use.get();
      if (!isF32(operand))
        continue;
      if (narrowed.contains(operand))
        hasNarrow = true;
      else if (!constants.isConstant(operand))
        hasWide |= !isModestlyDequantized(operand);
      else
        hasUnfitConstant |= isExtreme(use) || !fits(operand);
    }
    if (isa<MatMulOp, ConvolutionOp>(op))
      return !hasUnfitConstant;
    return (hasNarrow || gathersEmbeddings(op)) && !hasWide &&
           !hasUnfitConstant && keepsMagnitude(op);
  }

  bool keepsMagnitude(Operation *op) {
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](ElementwiseOp binary) {
          if (binary.getKind() == ElementwiseKind::div)
            return constants.isConstant(binary.getRhs());
          if (binary.getKind() == ElementwiseKind::mul)
            return binary.getLhs() != binary.getRhs() &&
                   !llvm::all_of(op->getUsers(), llvm::IsaPred<ReduceOp>);
          return binary.getKind() != ElementwiseKind::pow;
        })
        .Case([](UnaryOp unary) {
          return llvm::is_contained(
              {UnaryKind::abs, UnaryKind::neg, UnaryKind::erf, UnaryKind::sqrt},
              unary.getKind());
        })
        .Case([](ReduceOp reduce) {
          return reduce.getKind() != ReduceKind::sum &&
                 reduce.getKind() != ReduceKind::prod;
        })
        .Case([](ActivationOp activation) {
          // Such a bound keeps a logarithm or a quotient finite.
          return activation.getKind() != ActivationKind::clip ||
                 !isTiny(activation.getAlphaAttr().getValueAsDouble());
        })
        .Case<SelectOp, PoolOp, NormalizeOp, SoftmaxOp>(
            [](auto) { return true; })
        .Default(op->hasTrait<IndexMap>());
  }

  /// Whether the constants that make up `value` are in range.
  bool fits(Value value) {
    if (!isF32(value))
      return true;
    if (auto entry = inRange.find(value); entry != inRange.end())
      return entry->second;
    Operation *op = value.getDefiningOp();
    // Many slices may share a constant, which is then measured once.
    std::optional<Magnitudes> known =
        isa<ViewOpInterface>(op) ? std::nullopt : Magnitudes::of(value);
    bool result = known ? known->greatest <= (narrowType.isF16() ? 65504 : 1e38)
                        : llvm::all_of(op->getOperands(),
                                       [&](Value x) { return fits(x); });
    return inRange[value] = result;
  }

  /// A tensor may be stored both as it was computed and narrowed. Only the
  /// latter can equal what is taken from it, such as its maximum.
  void compareAsStored(ElementwiseOp op) {
    if (narrowed.contains(op.getLhs()) && narrowed.contains(op.getRhs()))
      op->setOperands({narrowed[op.getLhs()], narrowed[op.getRhs()]});
  }

  Value getNarrow(Value value, TensorBuilder &b) {
    Value narrow = narrowed.lookup(value);
    return narrow ? narrow : b.relaxedCast(value, narrowType);
  }

  /// Lets the users of `op` find its narrow result behind a cast to FP32.
  void publish(Operation *op, bool isRetyped) {
    Value result = op->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    TensorBuilder b(op);
    b.setInsertionPointAfter(op);
    if (isRetyped)
      result.setType(getTensorType(getDims(result), narrowType));
    else
      result = CastOp::create(b, result, narrowType, /*relaxed=*/true);
    Value wide = CastOp::create(b, result, b.getF32Type(), /*relaxed=*/true);
    for (OpOperand *use : uses)
      use->set(wide);
    narrowed[wide] = result;
  }

  Type narrowType;
  ConstantAnalysis constants;
  DenseMap<Value, Value> narrowed;
  DenseMap<Value, bool> inRange;
};

struct NarrowPrecisionPass
    : impl::NarrowPrecisionPassBase<NarrowPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    Builder builder(&getContext());
    Narrower narrower(bf16 ? builder.getBF16Type() : builder.getF16Type());
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      narrower.visit(op);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
