//===- Sensitivity.cpp - Values that must not be rounded ------------------===//

#include "Sensitivity.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_MARKEXACTCONTRACTIONSPASS
#include "trt/Transforms/Passes.h.inc"

using Level = SensitivityAnalysis::Level;

/// Tensor cores gain nothing on sums of up to this many terms.
constexpr int64_t kShortDepth = 8;
/// The most weights of a first layer that leaves them for a floor or an angle.
constexpr int64_t kMaxExactWeights = 1 << 18;
/// From here on, the noise of FP16 moves an angle by hundredths of a radian.
constexpr double kLargeAngle = 32;

static bool isFloat(Value tensor) {
  return isa<FloatType>(getElementTypeOrSelf(tensor));
}

static bool isContraction(Operation *op) {
  return isa<MatMulOp, ConvolutionOp>(op);
}

bool isShortContraction(Operation *contraction) {
  return getDepth(contraction).getRange().max <= kShortDepth;
}

SensitivityAnalysis::SensitivityAnalysis(Operation *network,
                                         RangeAnalysis &ranges) {
  network->walk<WalkOrder::PreOrder>([&](Operation *op) { trace(op); });
  network->walk([&](Operation *op) { seed(op, ranges); });
  while (!pending.empty()) {
    Value next = pending.pop_back_val();
    propagate(next, levels.at(next));
  }
}

void SensitivityAnalysis::trace(Operation *op) {
  if (op->getNumRegions() > 0) {
    noisy.insert_range(op->getResults());
    if (auto loop = dyn_cast<LoopOp>(op))
      noisy.insert_range(loop.getBody()->getArguments());
    return;
  }
  if (op->getNumResults() == 0 || constants.isConstant(op->getResult(0)))
    return;
  auto floats = llvm::make_filter_range(op->getOperands(), isFloat);
  auto isPosition = [&](Value x) { return positions.contains(x); };
  if (isContraction(op) && llvm::any_of(floats, isPosition))
    exactContractions.insert(op);
  if ((isContraction(op) && !isShortContraction(op) &&
       !exactContractions.contains(op)) ||
      llvm::any_of(floats, [&](Value x) { return noisy.contains(x); }))
    noisy.insert_range(op->getResults());

  auto cast = dyn_cast<CastOp>(op);
  Type source = cast ? getElementTypeOrSelf(cast.getInput()) : Type();
  bool isConverted = source && source.isInteger() &&
                     source.getIntOrFloatBitWidth() > 8 &&
                     !isa_and_present<MatMulOp, ConvolutionOp>(
                         cast.getInput().getDefiningOp());
  bool isDerived =
      (isa<ElementwiseOp, SelectOp, CastOp>(op) || op->hasTrait<IndexMap>()) &&
      llvm::any_of(floats, isPosition) && llvm::all_of(floats, [&](Value x) {
        return isPosition(x) || constants.isConstant(x);
      });
  if (isConverted || isDerived)
    positions.insert(op->getResult(0));
}

static Level getLevel(UnaryKind kind) {
  using enum UnaryKind;
  if (llvm::is_contained({sin, cos, tan}, kind))
    return Level::Angle;
  if (llvm::is_contained({ceil, floor, round}, kind))
    return Level::Exact;
  return llvm::is_contained(
             {exp, log, recip, asin, acos, sinh, cosh, acosh, atanh}, kind)
             ? Level::Unrounded
             : Level::None;
}

static Level getLevel(ElementwiseOp op, unsigned operand) {
  using enum ElementwiseKind;
  if (op.getType().getElementType().isInteger(1)) {
    // Rounding keeps a sign, and this is how activations are spelled out.
    bool choosesBySign = getSplatValue(op->getOperand(1 - operand)) == 0.0 &&
                         op.getKind() != equal &&
                         llvm::all_of(op->getUsers(), llvm::IsaPred<SelectOp>);
    // It keeps -inf too, which a safe softmax looks for.
    auto greatest = op->getOperand(operand).getDefiningOp<ReduceOp>();
    bool findsEmptyRows =
        greatest && getSplatValue(op->getOperand(1 - operand)) == -INFINITY &&
        llvm::any_of(greatest.getInput().getUsers(), llvm::IsaPred<SoftmaxOp>);
    return choosesBySign || findsEmptyRows ? Level::None : Level::Exact;
  }
  if (llvm::is_contained({floor_div, rem, mod}, op.getKind()))
    return Level::Exact;
  return op.getKind() == pow || (op.getKind() == div && operand == 1)
             ? Level::Unrounded
             : Level::None;
}

static Level getLevel(OpOperand &use) {
  unsigned operand = use.getOperandNumber();
  return TypeSwitch<Operation *, Level>(use.getOwner())
      .Case([](UnaryOp op) { return getLevel(op.getKind()); })
      .Case([&](ElementwiseOp op) { return getLevel(op, operand); })
      .Case([](CastOp op) { return isFloat(op) ? Level::None : Level::Exact; })
      .Case<SampleOp, RoiAlignOp>(
          [&](auto) { return operand ? Level::Exact : Level::None; })
      .Case<BitcastOp, TopKOp, NonZeroOp, UniqueOp, NMSOp>(
          [](auto) { return Level::Exact; })
      .Case([](SoftmaxOp) { return Level::Unrounded; })
      .Default(Level::None);
}

void SensitivityAnalysis::seed(Operation *op, RangeAnalysis &ranges) {
  for (OpOperand &use : op->getOpOperands()) {
    Level level = isFloat(use.get()) ? getLevel(use) : Level::None;
    if (level == Level::Angle && noisy.contains(use.get()) &&
        ranges.get(use.get()).typical > kLargeAngle)
      level = Level::Phase;
    demand(use.get(), level);
  }
}

void SensitivityAnalysis::demand(Value tensor, Level level) {
  if (!isFloat(tensor) || level <= levels.lookup(tensor) ||
      constants.isConstant(tensor))
    return;
  levels[tensor] = level;
  pending.push_back(tensor);
}

void SensitivityAnalysis::propagateThroughRegions(Value tensor, Level level) {
  auto result = dyn_cast<OpResult>(tensor);
  Operation *op =
      result ? result.getOwner() : tensor.getParentBlock()->getParentOp();
  if (result) {
    for (Region &region : op->getRegions())
      demand(region.front().back().getOperand(result.getResultNumber()), level);
  }
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return;
  unsigned index = result ? result.getResultNumber()
                          : cast<BlockArgument>(tensor).getArgNumber();
  bool isRecurrence = index < loop.getInits().size();
  if (isRecurrence && !result) {
    level = level == Level::Angle ? Level::Phase : level;
    demand(loop.getYield().getOperand(index), level);
  }
  if (isRecurrence || !result)
    demand(loop.getOperand(index), level);
}

void SensitivityAnalysis::propagate(Value tensor, Level level) {
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumRegions() > 0)
    return propagateThroughRegions(tensor, level);
  if (isa<CumulativeOp>(op) && level == Level::Angle)
    level = Level::Phase;

  auto reduce = dyn_cast<ReduceOp>(op);
  bool isSum =
      isContraction(op) || isa<NormalizeOp>(op) ||
      (reduce && llvm::is_contained({ReduceKind::sum, ReduceKind::mean},
                                    reduce.getKind()));
  if (isSum && level != Level::Phase) {
    bool isNoisy = llvm::any_of(op->getOperands(),
                                [&](Value x) { return noisy.contains(x); });
    bool helps = !isNoisy;
    if (isContraction(op)) {
      Dim outputs = isa<MatMulOp>(op) ? getDims(tensor).back()
                                      : getDims(op->getOperand(1)).front();
      helps = isShortContraction(op) ||
              (!isNoisy &&
               (outputs * getDepth(op)).getRange().max <= kMaxExactWeights);
    }
    if (level == Level::Unrounded || !helps)
      return;
  }
  if (isContraction(op))
    exactContractions.insert(op);
  for (Value operand : op->getOperands())
    demand(operand, level);
}

namespace {
struct MarkExactContractionsPass
    : impl::MarkExactContractionsPassBase<MarkExactContractionsPass> {
  void runOnOperation() override {
    RangeAnalysis ranges;
    SensitivityAnalysis sensitivity(getOperation(), ranges);
    getOperation().walk([&](Operation *op) {
      if (sensitivity.needsFullPrecision(op) &&
          getElementTypeOrSelf(op->getResult(0)).isF32())
        op->setAttr(kFullPrecisionAttr, UnitAttr::get(&getContext()));
    });
  }
};
} // namespace

} // namespace mlir::trt
