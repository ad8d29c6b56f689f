//===- FoldNormalizations.cpp - Layer norms without a kernel --------------===//
//
// For a row x, its mean m and its factor r = 1 / sqrt(variance + epsilon),
//
//   ((x - m) * r * gamma + beta) W  =  r * (x W') + beta W,
//
// where W' is gamma W less the mean of each of its columns. So the GEMM after a
// normalization can read x itself, and apply r in its epilogue. The GEMM before
// it sums x and its squares over short runs of columns, in its own epilogue,
// and each kernel that needs r adds those up.
//
// x is stored in 16 bits either way. That costs a row with a large mean more
// digits than the sum of squares or the rounding of W' do.
//
//===----------------------------------------------------------------------===//

#include "../Precision/Quantized.h"
#include "../Precision/Ranges.h"
#include "../Precision/Scaling.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
#define GEN_PASS_DEF_FOLDNORMALIZATIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

using enum ElementwiseKind;

/// The nearest GEMM with constant weights whose epilogue can compute `x`,
/// column for column; null if there is none.
Operation *findGemm(Value x, ConstantAnalysis &constants) {
  constexpr size_t kMaxVisited = 32;
  Dims sizes = getDims(x);
  SetVector<Value> tensors;
  tensors.insert(x);
  for (size_t i = 0; i < std::min(tensors.size(), kMaxVisited); ++i) {
    Operation *op = tensors[i].getDefiningOp();
    Dims own = getDims(tensors[i]);
    if (!op || op->getBlock() != x.getParentBlock() || own.empty() ||
        own.back() != sizes.back() || product(own) != product(sizes))
      continue;
    auto convolution = dyn_cast<ConvolutionOp>(op);
    if ((isa<MatMulOp>(op) || (convolution && convolution.getChannelsLast() &&
                               convolution.getGroups() == 1)) &&
        constants.isConstant(op->getOperand(1)))
      return op;
    // A dequantize reads what an earlier kernel has stored.
    if ((op->hasTrait<Pointwise>() && !isa<DequantizeOp>(op)) ||
        isa<ReshapeOp>(op))
      tensors.insert_range(op->getOperands());
  }
  return nullptr;
}

/// The op that narrows `matmul` after the scales of its columns, and those.
/// Without any, `matmul` itself and null.
std::pair<Operation *, Value> skipChannelScales(MatMulOp matmul) {
  Value end = matmul;
  for (int i = 0;
       i < 3 && end.hasOneUse() && end.user_begin()->getNumResults() == 1; ++i)
    end = end.user_begin()->getResult(0);
  Value start = end, scales = matchChannelScales(start);
  if (!scales || start != matmul)
    return {matmul, nullptr};
  return {end.getDefiningOp(), scales};
}

class Folder {
public:
  Folder(NormalizeOp op, ConstantAnalysis &constants, RangeAnalysis &ranges)
      : op(op), b(op, constants), constants(constants), ranges(ranges),
        x(op.getInput()), epsilon(op.getEpsilonAttr().getValueAsDouble()) {}

  void run() {
    if (!findInput() || !follow(op, {}) || matmuls.empty())
      return;
    computeStatistics();
    for (auto &[matmul, path] : matmuls)
      fold(matmul, path);
    // What is left of the normalization feeds the epilogues of later GEMMs.
    b.setInsertionPoint(op);
    b.setLoc(op.getLoc());
    Value y = widen(x);
    if (mean)
      y = apply(sub, y, mean);
    op.replaceAllUsesWith(recomputed(CastOp::create(b, apply(mul, y, factor),
                                                    getElementTypeOrSelf(op),
                                                    /*relaxed=*/true)));
    for (Value each : affine)
      recomputed(each);
  }

private:
  /// The ops between the normalization and a matmul.
  using Path = SmallVector<Operation *>;

  //===--- Matching -------------------------------------------------------===//

  bool findInput() {
    Operation *source = x.getDefiningOp();
    if (auto scaled = dyn_cast_if_present<DequantizeOp>(source)) {
      double scale = getSplatValue(scaled.getScale()).value_or(0);
      epsilon /= scale * scale;
      if (scale <= 0 || scaled.getNumOperands() > 2 ||
          !std::isnormal(static_cast<float>(epsilon)))
        return false;
    }
    if (isa_and_present<DequantizeOp, CastOp>(source) && !kernel::isHalf(x))
      x = source->getOperand(0);
    Dims sizes = getDims(x);
    if (!kernel::isHalf(x) || op.getAxes() != ArrayRef(getRank(x) - 1) ||
        x.getParentBlock() != op->getBlock() || constants.isConstant(x))
      return false;
    // A skinny GEMM has tiles of 16 columns, and others have runs of 32.
    constexpr int64_t kMaxRuns = 512;
    columns = sizes.back().getConstant().value_or(0);
    Operation *gemm = findGemm(x, constants);
    if (!gemm)
      return false;
    mayHaveFewRows = product(ArrayRef(sizes).drop_back()).getRange().min <=
                     (Quantized::find(b, gemm->getOperand(1))
                          ? kernel::SkinnyGemm::kMaxQuantizedRows
                          : kernel::SkinnyGemm::kMaxRows);
    width = mayHaveFewRows ? 16 : 32;
    return columns > width && columns % width == 0 &&
           columns / width <= kMaxRuns;
  }

  /// Whether `operand` has one number, or one for each column.
  bool isParameter(Value operand) {
    Dim count = product(getDims(operand));
    return constants.isConstant(operand) &&
           (count == 1 ||
            (count == columns && getDims(operand).back() == count));
  }

  bool isAffine(OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto binary = dyn_cast<ElementwiseOp>(user))
      return llvm::is_contained({add, mul}, binary.getKind()) &&
             isParameter(binary.getOperand(1 - use.getOperandNumber()));
    if (auto cast = dyn_cast<CastOp>(user))
      return cast.getRelaxed() || getElementTypeOrSelf(cast).isF32();
    return isa<ReshapeOp>(user) &&
           getDims(user->getResult(0)).back() == columns;
  }

  /// Whether all that uses `y` is a matmul that can take the normalization, or
  /// adds `y` to what a GEMM gives.
  bool follow(Value y, Path path) {
    constexpr size_t kMaxPath = 8;
    for (OpOperand &use : y.getUses()) {
      Operation *user = use.getOwner();
      if (user->getBlock() != op->getBlock())
        return false;
      if (auto matmul = dyn_cast<MatMulOp>(user)) {
        if (!canTake(matmul, path))
          return false;
        matmuls.emplace_back(matmul, path);
      } else if (path.size() < kMaxPath && isAffine(use)) {
        Path longer = path;
        longer.push_back(user);
        if (!follow(affine.emplace_back(user->getResult(0)), longer))
          return false;
      } else if (!isResidual(use)) {
        return false;
      }
    }
    return true;
  }

  bool isResidual(OpOperand &use) {
    auto sum = dyn_cast<ElementwiseOp>(use.getOwner());
    return sum && sum.getKind() == add && getDims(sum) == getDims(use.get()) &&
           findGemm(sum.getOperand(1 - use.getOperandNumber()), constants);
  }

  bool canTake(MatMulOp matmul, const Path &path) {
    Value weights = matmul.getRhs();
    if (getElementTypeOrSelf(matmul) != getElementTypeOrSelf(x) ||
        !constants.isConstant(weights) ||
        product(ArrayRef<Dim>(getDims(weights)).drop_back(2)) != 1)
      return false;
    if (!Quantized::find(b, weights))
      return true;
    // Quantized weights stay as they are, and x is multiplied by gamma. Over
    // the greatest gamma, a typical one must leave it its digits.
    auto [gamma, beta] = getParameters(path);
    Range range = ranges.get(gamma);
    return op.getRms() && !beta && !range.isProvisional &&
           range.getBound() > 0 && range.getBound() <= 32 * range.typical;
  }

  //===--- Rewriting ------------------------------------------------------===//

  Value inFP32(Value y) { return b.relaxedCast(y, b.getF32Type()); }
  /// These three are computed in each kernel that needs them.
  Value widen(Value y) {
    // A cast would fold with the one that narrows `y`, whose input would then
    // have to be stored.
    return recomputed(DequantizeOp::create(
        b, y, createScalar(b, b.getLoc(), 1, b.getF32Type(), getRank(y)),
        Value()));
  }
  Value apply(ElementwiseKind kind, Value lhs, Value rhs) {
    return recomputed(ElementwiseOp::create(b, kind, lhs, rhs));
  }
  Value apply(ElementwiseKind kind, Value lhs, double number) {
    return apply(kind, lhs, b.scalarLike(lhs, number));
  }

  /// `y`, in the shape of `like` but for the last axis.
  Value withRowsOf(Value like, Value y) {
    Dims sizes = getDims(like);
    sizes.back() = getDims(y).back();
    return b.reshape(y, sizes);
  }

  /// As `[runs, rows]`, so that a warp's sums are neighbours.
  Value sumRuns(Value terms) {
    Dim rows = product(getDims(x)) / columns;
    terms = b.reshape(terms, {rows, columns / width, width});
    auto sums =
        ReduceOp::create(b, ReduceKind::sum, b.moveAxis(terms, 1, 0), 2);
    sums->setAttr(kernel::kPartialAttr, b.getUnitAttr());
    return b.reshape(sums, {columns / width, rows});
  }

  void computeStatistics() {
    Value wide = widen(x);
    SmallVector<Value> sums{sumRuns(apply(mul, wide, wide))};
    if (!op.getRms())
      sums.push_back(sumRuns(wide));
    // Each tile of a GEMM would add the runs again. If it has many rows and
    // they have many runs, a small kernel does that sooner.
    constexpr int64_t kMaxRecomputedRuns = 48, kMaxRecomputedSums = 1 << 16;
    if (mayHaveFewRows ||
        (columns / width <= kMaxRecomputedRuns &&
         estimate(product(getDims(sums[0])), op) <= kMaxRecomputedSums)) {
      for (Value &sum : sums)
        sum = recomputed(ReduceOp::create(b, ReduceKind::sum, sum, 0));
    } else {
      Dim rows = getDims(sums[0])[1];
      Value all = ReduceOp::create(b, ReduceKind::sum, b.concat(sums, 1), 0);
      for (int64_t i : llvm::seq(std::ssize(sums)))
        sums[i] = b.slice(all, 1, i * rows, rows);
    }
    auto average = [&](Value sum) {
      sum = b.reshape(sum, {getDims(sum)[1], 1});
      return apply(mul, withRowsOf(x, sum), 1.0 / static_cast<double>(columns));
    };
    Value variance = average(sums[0]), isConstant;
    if (!op.getRms()) {
      mean = average(sums[1]);
      Value square = apply(mul, mean, mean);
      variance = apply(sub, variance, square);
      // Such a variance is only the error of the sums, which the factor would
      // magnify. In 16 bits, the row's elements are all but equal.
      isConstant = apply(less, variance, apply(mul, square, 0x1p-20));
    }
    factor = apply(ElementwiseKind::pow, apply(add, variance, epsilon), -0.5);
    if (isConstant)
      factor = recomputed(
          SelectOp::create(b, isConstant, b.scalarLike(factor, 0), factor));
  }

  /// Gamma and any beta of `path`, as `[1, columns]` in FP32.
  std::pair<Value, Value> getParameters(const Path &path) {
    auto asRow = [&](Value y) {
      y = b.reshape(inFP32(y), {1, product(getDims(y))});
      return b.broadcastTo(y, {1, columns});
    };
    Value gamma = asRow(b.scalarLike(x, 1)), beta;
    for (Operation *step : path) {
      auto binary = dyn_cast<ElementwiseOp>(step);
      if (!binary)
        continue;
      b.setInsertionPoint(step);
      Value parameter = asRow(isParameter(binary.getRhs()) ? binary.getRhs()
                                                           : binary.getLhs());
      if (binary.getKind() == mul)
        gamma = b.elementwise(mul, gamma, parameter);
      if (beta || binary.getKind() == add)
        beta =
            beta ? b.elementwise(binary.getKind(), beta, parameter) : parameter;
    }
    return {gamma, beta};
  }

  /// In FP64, so that the order of the sum does not show. A refit on the GPU
  /// then gives the weights that a build does.
  Value reduceColumns(ReduceKind kind, Value weights) {
    return b.cast(ReduceOp::create(b, kind, b.cast(weights, b.getF64Type()),
                                   getRank(weights) - 2),
                  b.getF32Type());
  }

  /// Scales the operands of `matmul` by `gamma`, over a number that keeps them
  /// in range. Returns that number.
  Value scaleOperands(MatMulOp matmul, Value gamma) {
    Type type = getElementTypeOrSelf(x);
    Value lhs = withRowsOf(matmul.getLhs(), x), rhs = matmul.getRhs(), scale;
    auto withRank = [&](Value y, int64_t axis) {
      Dims sizes(getRank(lhs), 1);
      sizes[sizes.size() + axis] = product(getDims(y));
      return b.reshape(y, sizes);
    };
    if (Quantized::find(b, rhs)) {
      scale = b.scalarLike(
          gamma, std::exp2(std::ceil(std::log2(ranges.get(gamma).getBound()))));
      lhs = b.relaxedCast(
          b.elementwise(mul, inFP32(lhs),
                        withRank(b.elementwise(div, gamma, scale), -1)),
          type);
    } else {
      // The greatest product becomes large, which keeps small ones normal.
      constexpr double kGreatest = 1024;
      auto findGreatest = [&](Value y) -> Value {
        // An infinite weight is to spoil only its own column.
        y = UnaryOp::create(b, UnaryKind::abs, y);
        y = SelectOp::create(b,
                             b.elementwise(less, y, b.scalarLike(y, INFINITY)),
                             y, b.scalarLike(y, 0));
        return ReduceOp::create(b, ReduceKind::max, y, getRank(y) - 1);
      };
      scale = findGreatest(b.elementwise(
          mul, gamma, b.reshape(findGreatest(inFP32(rhs)), getDims(gamma))));
      scale = roundDownToPower(
          b, b.elementwise(
                 max, b.elementwise(div, scale, b.scalarLike(scale, kGreatest)),
                 b.scalarLike(scale, 0x1p-60)));
      rhs = b.elementwise(mul, inFP32(rhs),
                          withRank(b.elementwise(div, gamma, scale), -2));
      if (mean)
        rhs = b.elementwise(sub, rhs, reduceColumns(ReduceKind::mean, rhs));
      rhs = b.relaxedCast(rhs, type);
    }
    matmul->setOperands({lhs, rhs});
    return withRank(scale, -1);
  }

  void fold(MatMulOp matmul, const Path &path) {
    auto [gamma, beta] = getParameters(path);
    b.setInsertionPoint(matmul);
    b.setLoc(matmul.getLoc());
    Dims sizes(getRank(matmul), 1);
    sizes.back() = getDims(matmul).back();
    Value bias;
    if (beta)
      bias = b.reshape(
          reduceColumns(ReduceKind::sum,
                        b.elementwise(mul, b.reshape(beta, {columns, 1}),
                                      b.reshape(inFP32(matmul.getRhs()),
                                                {columns, sizes.back()}))),
          sizes);
    Value scale = scaleOperands(matmul, gamma);
    scale = apply(mul, withRowsOf(matmul, factor), scale);

    // The matmul's own bias joins that one, after any scales of its columns.
    auto [last, channels] = skipChannelScales(matmul);
    Value sums = channels ? last->getOperand(0) : nullptr;
    b.setInsertionPoint(last);
    if (bias && channels)
      bias = b.elementwise(mul, bias, channels);
    if (auto sum = last->hasOneUse()
                       ? dyn_cast<ElementwiseOp>(*last->user_begin())
                       : nullptr;
        bias && sum && sum.getKind() == add && getDims(sum.getRhs()) == sizes &&
        constants.isConstant(sum.getRhs()) &&
        sum->getBlock() == op->getBlock()) {
      b.setInsertionPoint(last = sum);
      b.setLoc(b.getFusedLoc({matmul.getLoc(), sum.getLoc()}));
      bias = b.elementwise(add, bias, inFP32(sum.getRhs()));
    }
    auto uses = llvm::to_vector(llvm::make_pointer_range(last->getUses()));
    b.setInsertionPointAfter(last);
    Value result =
        b.elementwise(mul, sums ? sums : takeUnrounded(b, matmul), scale);
    if (bias)
      result = b.elementwise(add, result, bias);
    result =
        CastOp::create(b, result, getElementTypeOrSelf(x), /*relaxed=*/true);
    for (OpOperand *use : uses)
      use->set(result);
  }

  NormalizeOp op;
  TensorBuilder b;
  ConstantAnalysis &constants;
  RangeAnalysis &ranges;
  /// The input as it is stored, and the epsilon that goes with that.
  Value x;
  double epsilon;
  /// The length of a row, and that of a run.
  int64_t columns = 0, width = 0;
  bool mayHaveFewRows = false;
  SmallVector<std::pair<MatMulOp, Path>> matmuls;
  /// The results of the ops on all paths.
  SmallVector<Value> affine;
  /// Of each row. An RMS norm has no mean.
  Value mean, factor;
};

struct FoldNormalizationsPass
    : impl::FoldNormalizationsPassBase<FoldNormalizationsPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    RangeAnalysis ranges;
    getOperation().walk(
        [&](NormalizeOp op) { Folder(op, constants, ranges).run(); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
