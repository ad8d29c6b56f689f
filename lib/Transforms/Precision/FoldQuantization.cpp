//===- FoldQuantization.cpp - Contractions of narrow operands -------------===//
//
// Where scales and zero points are the same along a sum,
//
//   sum (a - za) sa (w - zw) sw = (sum a w - zw sum a - za sum (w - zw)) sa sw.
//
// The first sum is the product of casts that tensor cores take as they are.
// A convolution's sums run only over the taps inside the image, so its padding
// stands for 0 and not for `-za`.
//
//===----------------------------------------------------------------------===//

#include "Quantized.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Transforms/Passes.h"

namespace mlir::trt {
#define GEN_PASS_DEF_FOLDQUANTIZATIONPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

class Folder {
public:
  Folder(TensorBuilder &b, Operation *op, const Quantized &lhs,
         const Quantized &rhs)
      : b(b), op(op), convolution(dyn_cast<ConvolutionOp>(op)), lhs(lhs),
        rhs(rhs), type(getElementTypeOrSelf(op->getResult(0))),
        last(getRank(op->getResult(0)) - 1),
        sumType(lhs.getType().isInteger() ? Type(b.getI32Type())
                                          : b.getF32Type()) {}

  /// Why the contraction cannot be folded; empty if it can.
  StringRef findObstacle() const {
    if (lhs.getType().isInteger() != rhs.getType().isInteger())
      return "one operand has integers and the other floats";
    if (sumType.isF32() && (lhs.zero || rhs.zero))
      return "a float operand has a zero point";
    if (type.isF64())
      return "its result is f64";
    for (int64_t axis : llvm::seq(last + 1))
      if (((convolution ? axis > 0 : axis == last) && !lhs.isEvenAlong(axis)) ||
          ((convolution ? axis > 0 : axis == last - 1) &&
           !rhs.isEvenAlong(axis)))
        return "a scale or zero point changes along its sum";
    // An integer result wraps around either way.
    if (sumType.isInteger() && !type.isInteger() &&
        getDepth().getRange().max >
            INT32_MAX / (getMagnitude(lhs) * getMagnitude(rhs)))
      return "its sum may be too long for 32 bits";
    return "";
  }

  Value build() {
    centerWeights();
    Value sums =
        cloneOn(b, op,
                {CastOp::create(b, lhs.data, sumType, false).getResult(),
                 CastOp::create(b, rhs.data, sumType, false).getResult()});
    if (rhs.zero)
      sums = subtract(sums, toResult(getZero(rhs)), sumInputs());
    if (lhs.zero)
      sums = subtract(sums, getZero(lhs), sumWeights());
    if (!lhs.scale && !rhs.scale)
      return b.cast(sums, type);
    Value scale = lhs.scale ? getScale(lhs) : Value();
    if (rhs.scale) {
      Value own = toResult(getScale(rhs));
      scale = scale ? b.elementwise(ElementwiseKind::mul, scale, own) : own;
    }
    return b.relaxedCast(b.elementwise(ElementwiseKind::mul,
                                       b.cast(sums, b.getF32Type()), scale),
                         type);
  }

private:
  Dim getDepth() const {
    Dims sizes = getDims(rhs.data);
    return convolution ? product(ArrayRef(sizes).drop_front())
                       : sizes[last - 1];
  }

  static int64_t getMagnitude(const Quantized &x) {
    bool isSymmetric = !x.zero && !x.getType().isUnsignedInteger();
    return int64_t{1} << (x.getType().getIntOrFloatBitWidth() - isSymmetric);
  }

  /// Unsigned weights around 128 are signed ones, which need no correction.
  void centerWeights() {
    if (!rhs.zero || getSplatValue(rhs.zero) != 128.0 ||
        !rhs.getType().isUnsignedInteger(8) || !b.isConstant(rhs.data))
      return;
    rhs.data = b.cast(getCentered(rhs), b.getI8Type());
    rhs.zero = nullptr;
  }

  Value getZero(const Quantized &x) {
    return b.cast(x.shrink(b, x.zero), sumType);
  }

  Value getScale(const Quantized &x) {
    return b.cast(x.shrink(b, x.scale), b.getF32Type());
  }

  Value getCentered(const Quantized &x) {
    Value wide = b.cast(x.data, sumType);
    return x.zero ? b.elementwise(ElementwiseKind::sub, wide, getZero(x))
                  : wide;
  }

  /// Puts what varies with the filter on the axis of the result's channels.
  Value toResult(Value x) { return convolution ? b.moveAxis(x, 0, -1) : x; }

  Value subtract(Value sums, Value zero, Value terms) {
    return b.elementwise(ElementwiseKind::sub, sums,
                         b.elementwise(ElementwiseKind::mul, zero, terms));
  }

  Value sum(Value x, ArrayRef<int64_t> axes) {
    return ReduceOp::create(b, ReduceKind::sum, x, axes);
  }

  Value getOnes(ArrayRef<Dim> sizes) {
    return b.broadcastTo(createScalar(b, b.getLoc(), 1, sumType, last + 1),
                         sizes);
  }

  Value slide(Value image, Value filter, uint64_t groups) {
    return ConvolutionOp::create(
        b, image, filter, convolution.getStrides(), convolution.getDilations(),
        convolution.getPadBefore(), convolution.getPadAfter(), groups, true);
  }

  Value sumInputs() {
    Value wide = b.cast(lhs.data, sumType);
    if (!convolution)
      return sum(wide, last);
    Dims sizes = getDims(wide), window = getDims(rhs.data);
    Dim groups = static_cast<int64_t>(convolution.getGroups());
    Dims split = sizes;
    split.back() = sizes.back() = window.front() = groups;
    split.push_back(std::exchange(window.back(), 1));
    Value totals =
        slide(b.reshape(sum(b.reshape(wide, split), last + 1), sizes),
              getOnes(window), convolution.getGroups());
    if (groups == 1)
      return totals;
    Dims result = getDims(op->getResult(0)), each = getDims(totals);
    each.push_back(1);
    totals = b.reshape(totals, each);
    each.back() = result.back() / groups;
    return b.reshape(b.broadcastTo(totals, each), result);
  }

  Value sumWeights() {
    Value weights = getCentered(rhs);
    if (!convolution)
      return sum(weights, last - 1);
    auto isZero = [](const Dim &x) { return x == 0; };
    if (llvm::all_of(convolution.getPadBefore(), isZero) &&
        llvm::all_of(convolution.getPadAfter(), isZero))
      return toResult(
          sum(weights, llvm::to_vector(llvm::seq<int64_t>(1, last + 1))));
    Dims image = getDims(lhs.data);
    image.front() = image.back() = 1;
    return slide(getOnes(image), sum(weights, last), 1);
  }

  TensorBuilder &b;
  Operation *op;
  ConvolutionOp convolution;
  Quantized lhs, rhs;
  Type type;
  int64_t last;
  Type sumType;
};

void fold(Operation *op, ConstantAnalysis &constants) {
  TensorBuilder b(op, constants);
  std::optional<Quantized> lhs = Quantized::find(b, op->getOperand(0)),
                           rhs = Quantized::find(b, op->getOperand(1));
  StringRef obstacle = "the other operand is not quantized";
  if (lhs && rhs) {
    Folder folder(b, op, *lhs, *rhs);
    obstacle = folder.findObstacle();
    if (obstacle.empty())
      return op->getResult(0).replaceAllUsesWith(folder.build());
  }
  for (const std::optional<Quantized> &x : {lhs, rhs})
    if (x && x->scale && !constants.isConstant(x->data)) {
      emitWarning(b.getFusedLoc({x->location, op->getLoc()}),
                  "this dequantize is not folded, and its GEMM runs in "
                  "floating point: ")
          << obstacle;
      return;
    }
}

/// A depthwise convolution gains nothing: it dequantizes as it loads.
bool isFoldable(Operation *op) {
  auto convolution = dyn_cast<ConvolutionOp>(op);
  if (convolution
          ? !convolution.getChannelsLast() || kernel::isDepthwise(convolution)
          : !isa<MatMulOp>(op))
    return false;
  return llvm::none_of(op->getOperands(),
                       [](Value x) { return product(getDims(x)) == 0; });
}

struct FoldQuantizationPass
    : impl::FoldQuantizationPassBase<FoldQuantizationPass> {
  void runOnOperation() override {
    ConstantAnalysis constants;
    getOperation().walk([&](Operation *op) {
      if (isFoldable(op) && !constants.isConstant(op->getResult(0)))
        fold(op, constants);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
