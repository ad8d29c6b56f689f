//===- SplitReductions.cpp - Long rows, in two steps ----------------------===//
//
// One block reduces each row. Where a few very long rows would leave most of
// the GPU idle, a first kernel reduces pieces of them.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// A block takes about as long for this many elements as a launch does.
constexpr int64_t kLongRow = 1 << 15;

/// A tensor's axes, with neighbours joined that are both reduced or both kept.
struct Runs {
  Runs(ArrayRef<Dim> all, ArrayRef<int64_t> reduced) {
    bool wasReduced = false;
    for (auto [axis, size] : llvm::enumerate(all)) {
      bool isReduced = llvm::is_contained(reduced, static_cast<int64_t>(axis));
      if (!sizes.empty() && (size == 1 || isReduced == wasReduced)) {
        sizes.back() *= size;
        continue;
      }
      if (isReduced)
        axes.push_back(std::ssize(sizes));
      sizes.push_back(size);
      wasReduced = isReduced;
    }
  }

  Dims sizes;
  SmallVector<int64_t> axes;
};

/// The length of the pieces to cut `run` into, near to `wanted`; 1 if there is
/// none.
Dim choosePiece(const Dim &run, ArrayRef<Dim> factors, int64_t wanted,
                Operation *op) {
  int64_t divisor = std::max<int64_t>(run.getDivisor(), 1);
  for (int64_t piece = std::min(wanted, divisor); piece >= wanted / 8; --piece)
    if (divisor % piece == 0)
      return piece;
  // One axis, such as the width of an image of any size.
  for (const Dim &size : llvm::reverse(factors))
    if (int64_t length = estimate(size, op);
        length >= wanted / 8 && length <= 16 * wanted && size != run &&
        run / size * size == run)
      return size;
  return 1;
}

/// The rows of a reduction, at the sizes that it is optimized for.
struct Rows {
  Rows(Operation *op, ArrayRef<int64_t> axes)
      : kept(getDims(op->getOperand(0))), reduced(kept.size(), 1),
        multiprocessors(kernel::getTarget(op).multiprocessors) {
    for (int64_t axis : axes)
      std::swap(kept[axis], reduced[axis]);
    count = estimate(product(kept), op);
    length = estimate(product(reduced), op);
    isAlongMemory =
        kept.empty() || kept[kernel::getInnermostAxis(kept, reduced)] == 1;
    // Across memory, a block takes several rows, to read whole sectors.
    blocks = isAlongMemory ? count : (count + 7) / 8;
  }

  bool leaveGPUIdle() const {
    return blocks < multiprocessors / 2 && count * length / blocks > kLongRow;
  }

  Dims kept, reduced;
  int64_t multiprocessors, count, length, blocks;
  bool isAlongMemory;
};

/// Lengthens an axis of `x` without changing what it reduces to.
Value extend(TensorBuilder &b, ReduceKind kind, Value x, int64_t axis,
             const Dim &size) {
  Dims before(getRank(x), 0), after = before;
  after[axis] = size - getDims(x)[axis];
  bool repeats = kind == ReduceKind::min || kind == ReduceKind::max;
  return PadOp::create(b, repeats ? PadMode::clamp : PadMode::fill, x,
                       kind == ReduceKind::prod ? b.scalarLike(x, 1) : Value(),
                       ArrayRef(before), ArrayRef(after));
}

/// Whether the few numbers in `x`, or what follows from them, meet a tensor.
bool isSpreadLater(Value x, int64_t steps = 12) {
  return steps > 0 && llvm::any_of(x.getUsers(), [&](Operation *user) {
           if (!user->hasTrait<Pointwise>() && !isa<ViewOpInterface>(user))
             return false;
           Value result = user->getResult(0);
           return estimate(product(getDims(result)), user) > kLongRow ||
                  isSpreadLater(result, steps - 1);
         });
}

/// The range of a tensor, as dynamic quantization takes it, from so few pieces
/// that the kernels that use it can compare those. This saves the second
/// launch. Null if the pieces would take longer than that.
Value splitForUsers(ReduceOp op, const Rows &rows) {
  constexpr int64_t kMaxPieces = 16;
  Runs runs(getDims(op.getInput()), op.getAxes());
  Dim count = product(rows.kept), length = product(rows.reduced);
  int64_t pieces = std::min<int64_t>(
      llvm::PowerOf2Ceil(4 * rows.length / kLongRow), kMaxPieces);
  bool isMax = op.getKind() == ReduceKind::max;
  if ((!isMax && op.getKind() != ReduceKind::min) ||
      (count != 1 && count != 2) || rows.length > kMaxPieces * kLongRow ||
      runs.axes != ArrayRef<int64_t>(std::ssize(runs.sizes) - 1) ||
      !length.isMultipleOf(pieces) || !isSpreadLater(op))
    return {};
  TensorBuilder b(op);
  Value partial = ReduceOp::create(
      b, op.getKind(),
      b.reshape(op.getInput(), {count * pieces, length / pieces}), 1);
  auto numbers =
      llvm::map_to_vector(llvm::seq(rows.count * pieces),
                          [&](int64_t i) { return b.slice(partial, 0, i, 1); });
  while (std::ssize(numbers) > rows.count) {
    for (size_t i : llvm::seq(numbers.size() / 2))
      numbers[i] = recomputed(
          b.elementwise(isMax ? ElementwiseKind::max : ElementwiseKind::min,
                        numbers[2 * i], numbers[2 * i + 1]));
    numbers.truncate(numbers.size() / 2);
  }
  return b.reshape(recomputed(b.concat(numbers, 0)), rows.kept);
}

/// The depthwise convolution whose epilogue may give `x`, or null.
ConvolutionOp findDepthwise(Value x, int64_t steps = 8) {
  Operation *op = x.getDefiningOp();
  if (auto convolution = dyn_cast_if_present<ConvolutionOp>(op))
    return convolution.getChannelsLast() && kernel::isDepthwise(convolution)
               ? convolution
               : nullptr;
  return op && steps > 0 && op->hasTrait<Pointwise>() &&
                 getDims(op->getOperand(0)) == getDims(x)
             ? findDepthwise(op->getOperand(0), steps - 1)
             : nullptr;
}

/// The mean of an image from those of bands, which the kernel of a depthwise
/// convolution can take. Null if `op` is no such mean, or one band will do.
Value splitIntoBands(ReduceOp op) {
  Value x = op.getInput();
  Dims sizes = getDims(x);
  ConvolutionOp convolution = findDepthwise(x);
  if (!convolution || op.getKind() != ReduceKind::mean || sizes.size() != 4 ||
      op.getAxes() != ArrayRef<int64_t>{1, 2} ||
      !isa<FloatType>(getElementTypeOrSelf(x)) ||
      !product(ArrayRef(sizes).drop_front()).isConstant())
    return {};
  // A smaller band leaves the block's threads to more channels of a pixel. With
  // strides, a thread has fewer pixels.
  int64_t height = sizes[1].getConstantTerm(),
          width = sizes[2].getConstantTerm(),
          most = kernel::Bands::kMaxPixels /
                 (convolution.getStrides().back() > 1 ? 2 : 1);
  if (height * width <= most || width > kernel::Bands::kMaxPixels)
    return {};
  int64_t band = std::max<int64_t>(
      most / (sizes[3].getConstantTerm() > 32 ? 2 : 1) / width, 1);
  while (height % band != 0)
    --band;
  TensorBuilder b(op);
  x = b.reshape(b.relaxedCast(x, kernel::getComputeType(x.getType())),
                {sizes[0] * (height / band), band, width, sizes[3]});
  x = b.reshape(ReduceOp::create(b, ReduceKind::mean, x, op.getAxes()),
                {sizes[0], height / band, 1, sizes[3]});
  return b.relaxedCast(ReduceOp::create(b, ReduceKind::mean, x, 1),
                       getElementTypeOrSelf(op));
}

/// Each `split` returns what replaces `op`, or `op` itself.
Value split(ReduceOp op) {
  if (Value mean = splitIntoBands(op))
    return mean;
  Value x = op.getInput();
  Dims sizes = getDims(x);
  Rows rows(op, op.getAxes());
  Type type = getElementTypeOrSelf(x);
  bool isMean = op.getKind() == ReduceKind::mean;
  if (!rows.leaveGPUIdle() || (isMean && type.isInteger()))
    return op;
  if (Value range = splitForUsers(op, rows))
    return range;

  // The first step keeps the outer part of the reduced axes.
  auto wanted =
      std::min<int64_t>(rows.count * rows.length / 1024, 1024) / rows.blocks;
  auto axes = llvm::to_vector(op.getAxes());
  SmallVector<int64_t> inner = axes;
  while (!inner.empty() && estimate(sizes[inner.front()], op) <= wanted) {
    wanted /= estimate(sizes[inner.front()], op);
    inner.erase(inner.begin());
  }
  if (inner.empty())
    return op;
  int64_t axis = inner.front(), count = wanted;
  while (!sizes[axis].isMultipleOf(count))
    --count;
  Dims pieces = sizes;
  pieces[axis] = sizes[axis] / count;
  if (count == 1 && inner.size() > 1) {
    inner.erase(inner.begin());
  } else if (8 * count < wanted && sizes[axis].getRange().min > 0) {
    count = wanted;
    pieces[axis] = roundUp(ceilDiv(sizes[axis], count),
                           std::gcd(sizes[axis].getDivisor(), 8));
  }
  Dims partial = pieces;
  for (int64_t each : inner)
    partial[each] = 1;
  partial[axis] *= count;
  if (product(partial) == product(rows.kept))
    return op;

  // Partial sums of a narrow float could overflow it.
  TensorBuilder b(op);
  if (isa<FloatType>(type))
    x = b.relaxedCast(x, kernel::getComputeType(type));
  ReduceKind kind = op.getKind();
  if (Dim padded = count * pieces[axis]; padded != sizes[axis]) {
    kind = isMean ? ReduceKind::sum : kind;
    x = extend(b, kind, x, axis, padded);
  }
  pieces.insert(pieces.begin() + axis, count);
  for (int64_t &each : inner)
    ++each;
  x = ReduceOp::create(b, kind, b.reshape(x, pieces), inner);
  x = ReduceOp::create(b, kind, b.reshape(x, partial), axes);
  if (kind != op.getKind()) {
    Value length = DimsOp::create(b, ArrayRef(product(rows.reduced)),
                                  SmallVector<int64_t>(sizes.size(), 1));
    x = b.elementwise(ElementwiseKind::div, x,
                      b.cast(length, getElementTypeOrSelf(x)));
  }
  return isa<FloatType>(type) ? b.relaxedCast(x, type) : x;
}

Value reduce(TensorBuilder &b, ReduceKind kind, Value x,
             ArrayRef<int64_t> axes) {
  return split(ReduceOp::create(b, kind, x, axes));
}

/// The maximum of each row of `x` and its sum of exponentials, from one read.
std::pair<Value, Value> sumExp(TensorBuilder &b, Value x, int64_t axis,
                               const Rows &rows) {
  auto create = [&](Value input, Value within, int64_t along) {
    Dims sizes = getDims(input);
    sizes[along] = 1;
    Type type = getTensorType(sizes, kernel::getComputeType(x.getType()));
    return kernel::SumExpOp::create(b, type, type, input, within, along);
  };
  Value within;
  if (rows.leaveGPUIdle()) {
    // A piece fits in its threads' registers.
    int64_t piece = rows.isAlongMemory ? 4096 : 256;
    Dims sizes = getDims(x), before(sizes.size(), 0), after = before;
    after[axis] = roundUp(sizes[axis], piece) - sizes[axis];
    Value padded =
        b.createOrFold<PadOp>(PadMode::fill, x, b.scalarLike(x, -INFINITY),
                              ArrayRef(before), ArrayRef(after));
    sizes[axis] = ceilDiv(sizes[axis], piece);
    Dims cut = sizes;
    cut.insert(cut.begin() + axis + 1, piece);
    auto pieces = create(b.reshape(padded, cut), Value(), axis + 1);
    x = b.reshape(pieces.getMaximum(), sizes);
    within = b.reshape(pieces.getSum(), sizes);
  }
  auto whole = create(x, within, axis);
  return {whole.getMaximum(), whole.getSum()};
}

Value split(SoftmaxOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Rows rows(op, axis);
  if (!rows.leaveGPUIdle())
    return op;
  TensorBuilder b(op);
  auto [greatest, sum] = sumExp(b, op.getInput(), axis, rows);
  Value x = b.relaxedCast(op.getInput(), getElementTypeOrSelf(sum));
  Value weights = UnaryOp::create(
      b, UnaryKind::exp, b.elementwise(ElementwiseKind::sub, x, greatest));
  return b.relaxedCast(b.elementwise(ElementwiseKind::mul, weights,
                                     UnaryOp::create(b, UnaryKind::recip, sum)),
                       getElementTypeOrSelf(op));
}

/// Computes `max(x)` and `sum(exp(x - max(x)))` together, as for a log-softmax.
void joinSumExp(ReduceOp sum) {
  auto exp = sum.getInput().getDefiningOp<UnaryOp>();
  auto shifted = exp ? exp.getInput().getDefiningOp<ElementwiseOp>() : nullptr;
  auto max = shifted ? shifted.getRhs().getDefiningOp<ReduceOp>() : nullptr;
  if (!max || sum.getKind() != ReduceKind::sum ||
      exp.getKind() != UnaryKind::exp ||
      shifted.getKind() != ElementwiseKind::sub ||
      max.getKind() != ReduceKind::max || max.getInput() != shifted.getLhs() ||
      max.getAxes() != sum.getAxes() || sum.getAxes().size() != 1 ||
      !getElementTypeOrSelf(sum).isF32())
    return;
  TensorBuilder b(max);
  auto [greatest, total] =
      sumExp(b, max.getInput(), max.getAxes()[0], Rows(max, max.getAxes()));
  max.replaceAllUsesWith(greatest);
  sum.replaceAllUsesWith(total);
}

/// The mean and the variance from those of equal pieces, which reads the input
/// once. Null if the rows have no such pieces.
std::pair<Value, Value> getMomentsOfPieces(TensorBuilder &b, NormalizeOp op,
                                           const Rows &rows) {
  Value x = op.getInput();
  Runs runs(getDims(x), op.getAxes());
  int64_t axis = *llvm::max_element(runs.axes, [&](int64_t i, int64_t j) {
    return estimate(runs.sizes[i], op) < estimate(runs.sizes[j], op);
  });
  // A piece fits in its threads' registers. Across other axes, it is no longer
  // than it takes to leave the second step little to do.
  Dim run = runs.sizes[axis],
      inner = product(ArrayRef(runs.sizes).drop_front(axis + 1));
  int64_t wanted = inner == 1
                       ? 4096
                       : std::clamp<int64_t>(estimate(run, op) / 1024, 64, 256);
  Dim piece = choosePiece(run, rows.reduced, wanted, op);
  if (piece == 1)
    return {};

  auto getMoments = [&](Value input, Value within, ArrayRef<int64_t> axes) {
    Dims result = getDims(input);
    for (int64_t each : axes)
      result[each] = 1;
    Type type = getTensorType(result, kernel::getComputeType(x.getType()));
    return kernel::MomentsOp::create(b, type, type, input, within, axes);
  };
  runs.sizes[axis] = run / piece;
  Dim outer = product(ArrayRef(runs.sizes).take_front(axis + 1));
  auto pieces = getMoments(b.reshape(x, {outer, piece, inner}), Value(), 1);
  auto whole =
      getMoments(b.reshape(pieces.getMean(), runs.sizes),
                 b.reshape(pieces.getVariance(), runs.sizes), runs.axes);
  return {whole.getMean(), whole.getVariance()};
}

/// Leaves the statistics, and a map that other ops can join.
Value split(NormalizeOp op) {
  Rows rows(op, op.getAxes());
  // With a block for each row, a kernel that reads it three times keeps up only
  // while the rows lie along memory, and all SMs have some.
  if (op.getAxes().empty() || (rows.length <= kLongRow && !rows.leaveGPUIdle()))
    return op;
  bool isContiguous = kernel::getInnermostAxis(rows.kept, rows.kept) <
                      static_cast<size_t>(op.getAxes().front());
  if (isContiguous && rows.count >= 2 * rows.multiprocessors)
    return op;
  TensorBuilder b(op);
  auto [mean, variance] = getMomentsOfPieces(b, op, rows);
  if (!mean && !rows.leaveGPUIdle())
    return op;

  using enum ElementwiseKind;
  Value y = b.relaxedCast(op.getInput(), kernel::getComputeType(op.getType()));
  if (!mean) {
    if (!op.getRms())
      y = recomputed(
          b.elementwise(sub, y, reduce(b, ReduceKind::mean, y, op.getAxes())));
    variance = reduce(b, ReduceKind::mean, recomputed(b.elementwise(mul, y, y)),
                      op.getAxes());
  } else if (op.getRms()) {
    variance = b.elementwise(add, variance, b.elementwise(mul, mean, mean));
  } else {
    y = b.elementwise(sub, y, b.reshape(mean, rows.kept));
  }
  variance = b.elementwise(
      add, variance,
      b.scalarLike(variance, op.getEpsilonAttr().getValueAsDouble()));
  Value factor = UnaryOp::create(b, UnaryKind::recip,
                                 UnaryOp::create(b, UnaryKind::sqrt, variance));
  return b.relaxedCast(b.elementwise(mul, y, b.reshape(factor, rows.kept)),
                       getElementTypeOrSelf(op));
}

struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  void runOnOperation() override {
    if (!kernel::isForGPU(getOperation()))
      return;
    ConstantAnalysis constants;
    getOperation().walk([&](ReduceOp op) {
      if (!constants.isConstant(op))
        joinSumExp(op);
    });
    getOperation().walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<ReduceOp, SoftmaxOp, NormalizeOp>(
          [&](auto reduction) {
            Value result =
                constants.isConstant(reduction) ? reduction : split(reduction);
            if (result != reduction)
              reduction.replaceAllUsesWith(result);
          });
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
