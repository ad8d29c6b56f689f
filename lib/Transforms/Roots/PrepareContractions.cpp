//===- PrepareContractions.cpp - Operands as schedules read them ----------===//

#include "../Precision/Ranges.h"
#include "AttentionBias.h"
#include "GatheredWeights.h"
#include "SkinnyGemms.h"
#include "TensorCoreGemms.h"
#include "trt/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {
#define GEN_PASS_DEF_PREPARECONTRACTIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// Beyond this length, what tensor cores cut off a sum of FP8 products could
/// come near a step of an FP8 result, which no speed is worth.
constexpr int64_t kMaxFastDepth = 8192;
/// Tensor cores also cut off the last bit of an FP32 sum at each step. Up to
/// this length, that stays below 1e-5 of it.
constexpr int64_t kMaxExactDepth = 2048;

/// What tensor cores are to multiply, if `op` is a product of casts from narrow
/// types, as folded quantization leaves it, or from FP16 or BF16; else nothing.
SmallVector<Value> getNarrowOperands(TensorBuilder &b, Operation *op,
                                     bool tf32) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  SmallVector<Value> operands;
  bool isFP8 = tf32 && kernel::getTarget(op).hasFP8();
  for (Value operand : op->getOperands()) {
    auto cast = operand.getDefiningOp<CastOp>();
    Type from = cast ? getElementTypeOrSelf(cast.getInput()) : type;
    if (!cast || (!isNarrow(from) && !kernel::isHalf(cast.getInput())) ||
        !(from.isInteger() ? type.isSignlessInteger(32) : type.isF32()))
      return {};
    operands.push_back(cast.getInput());
    isFP8 &= isa<Float8E4M3FNType, Float8E5M2Type>(from);
  }
  if (llvm::any_of(operands, kernel::isHalf)) {
    Type half = getElementTypeOrSelf(operands[0]);
    bool isExact = half == getElementTypeOrSelf(operands[1]) &&
                   (half.isF16() || kernel::getTarget(op).hasBF16()) &&
                   (tf32 || getDepth(op).getRange().max <= kMaxExactDepth);
    // Quantized weights are smaller as they are.
    if (!isExact || op->hasAttr(kFullPrecisionAttr) ||
        (b.isConstant(operands[1]) && Quantized::find(b, operands[1])))
      return {};
    return operands;
  }
  for (Value &x : operands)
    if (getElementTypeOrSelf(x).isUnsignedInteger())
      x = b.cast(x, b.getIntegerType(8, /*isSigned=*/false));
    else if (!isFP8)
      x = b.cast(x, type.isInteger() ? Type(b.getI8Type()) : b.getF16Type());
  return operands;
}

void warnOfWideWeights(Operation *op, const Quantized &weights,
                       StringRef reason) {
  emitWarning(FusedLoc::get(op->getContext(), {weights.location, op->getLoc()}),
              "these weights are dequantized at build time: ")
      << reason;
}

struct PrepareContractionsPass
    : impl::PrepareContractionsPassBase<PrepareContractionsPass> {
  using Base::Base;

  /// Nothing, if tensor cores cannot do `op`.
  SmallVector<Value> getTensorCoreOperands(TensorBuilder &b, Operation *op) {
    auto isEmpty = [](Value x) { return product(getDims(x)) == 0; };
    if (!kernel::isForGPU(op) || llvm::any_of(op->getOperands(), isEmpty))
      return {};
    SmallVector<Value> operands = getNarrowOperands(b, op, tf32);
    Type type = getElementTypeOrSelf(op->getResult(0));
    if (operands.empty() &&
        (type.isF16() ||
         (kernel::getTarget(op).hasBF16() &&
          (type.isBF16() ||
           (type.isF32() && tf32 && !op->hasAttr(kFullPrecisionAttr))))))
      operands = op->getOperands();
    return operands;
  }

  /// `rhs` of `op`, if it is quantized weights that no fold has taken.
  static std::optional<Quantized> findWeights(TensorBuilder &b, Operation *op,
                                              Value rhs) {
    if (!kernel::isForGPU(op) || !b.isConstant(rhs))
      return std::nullopt;
    std::optional<Quantized> weights = Quantized::find(b, rhs);
    // Their scale may also follow the GEMM.
    if (weights && !weights->scale && isa<MatMulOp>(op) &&
        !weights->getType().isInteger(1))
      weights->scale = b.scalarLike(rhs, 1);
    return weights && weights->scale ? weights : std::nullopt;
  }

  void prepare(TensorBuilder &b, ConvolutionOp op) {
    if (!op.getChannelsLast())
      return;
    if (!kernel::isDepthwise(op)) {
      if (std::optional<Quantized> weights = findWeights(b, op, op.getFilter()))
        warnOfWideWeights(op, *weights,
                          "a convolution needs a quantized input too");
      SmallVector<Value> operands = getTensorCoreOperands(b, op);
      if (!operands.empty())
        return op.replaceAllUsesWith(
            buildGemm(b, op, operands[0], operands[1],
                      {getElementTypeOrSelf(op), 1, kernel::endsInBytes(op)}));
    }
    // A large window would gather each pixel's channels many times over.
    Dims filter = getDims(op.getFilter());
    if (kernel::isForGPU(op) && op.getInput().getDefiningOp<TransposeOp>() &&
        isLess(9, product(filter) / max(filter[0], 1)) == 1)
      op.getInputMutable().set(kernel::PackOp::create(b, op.getInput(), false));
    // The window schedule's vectors run along the output channels.
    Value packed =
        kernel::PackOp::create(b, b.moveAxis(op.getFilter(), 0, -1), false);
    op.getFilterMutable().set(b.moveAxis(packed, -1, 0));
  }

  void prepare(TensorBuilder &b, MatMulOp op) {
    SmallVector<Value> operands = getTensorCoreOperands(b, op);
    Value rhs = operands.empty() ? op.getRhs() : operands[1], indices;
    bool isFolded = rhs != op.getRhs();
    if (auto gathered = GatheredWeights::find(b, op, rhs))
      std::tie(rhs, indices) = std::pair(gathered->matrices, gathered->indices);
    std::optional<Quantized> weights =
        isFolded ? std::nullopt : findWeights(b, op, rhs);
    if (weights)
      if (std::string reason = operands.empty()
                                   ? "the GEMM does not run on tensor cores"
                                   : findUnpackingObstacle(op, *weights);
          !reason.empty()) {
        warnOfWideWeights(op, *weights, reason);
        weights.reset();
      }
    if (operands.empty()) {
      if (indices)
        op.getRhsMutable().set(
            b.reshape(recomputed(GatherOp::create(b, IndexingMode::slices, rhs,
                                                  indices, 0)),
                      getDims(op.getRhs())));
      return;
    }

    bool isConstant = b.isConstant(rhs);
    // Packing leaves a loop, and so is worth a kernel.
    bool isPacked = isConstant || (isa<LoopOp>(op->getParentOp()) &&
                                   rhs.getParentBlock() != op->getBlock());
    bool isInOrder =
        !isPacked && !indices && isPermutedByCopies(b, b.moveAxis(rhs, -1, -2));
    Gates gates(op, isPacked    ? Gates::Any
                    : isInOrder ? Gates::Halves
                                : Gates::None);
    if (weights || (isConstant && isSkinny(op)))
      return gates.replaceBy(
          buildSkinnyGemm(b, op, rhs, weights, gates, indices));
    Value lhs = operands[0];
    Dims sizes = getDims(op);
    if (indices) {
      sizes.back() = getDims(lhs).back();
      lhs = b.reshape(
          b.broadcastTo(lhs, sizes),
          {getDims(indices)[0], sizes[sizes.size() - 2], sizes.back()});
    }
    SmallVector<Value> results = buildGemm(
        b, lhs, isInOrder ? rhs : gates.interleave(b, rhs),
        {getElementTypeOrSelf(op), gates.getCount(), kernel::endsInBytes(op),
         /*areInterleaved=*/!isInOrder && gates.getCount() > 1},
        indices);
    for (Value &result : results) {
      sizes.back() = getDims(result).back();
      result = b.reshape(result, sizes);
    }
    gates.replaceBy(results);
  }

  void promote(kernel::GemmOp op) const {
    int64_t length = op.getRhsView().getSizes().getDims().back().getRange().max;
    op.setPromoted(op.getLhsType().isFloat(8) &&
                   length > (fastAccumulation
                                 ? kMaxFastDepth
                                 : kernel::GemmOp::kPromotionInterval));
  }

  void runOnOperation() override {
    ConstantAnalysis constants;
    getOperation().walk(
        [&](kernel::AttentionOp op) { prepareBias(op, constants); });
    getOperation().walk([&](Operation *op) {
      // A GEMM of constants is weight work, for the host.
      if (!isa<ConvolutionOp, MatMulOp>(op) ||
          constants.isConstant(op->getResult(0)))
        return;
      TensorBuilder b(op, constants);
      if (auto convolution = dyn_cast<ConvolutionOp>(op))
        prepare(b, convolution);
      else
        prepare(b, cast<MatMulOp>(op));
    });
    getOperation().walk([&](kernel::GemmOp op) { promote(op); });
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace mlir::trt
