//===- SplitReductions.cpp - Long rows, in two steps ----------------------===//
//
// One block reduces each row. Where a few very long rows would leave most of
// the GPU idle, a first kernel reduces pieces of them.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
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

/// Normalizes in three steps: the moments of pieces, which read the input once,
/// those of whole rows, and a map, which other ops can join.
void split(NormalizeOp op) {
  Value x = op.getInput();
  Dims sizes = getDims(x), kept = sizes, factors;
  for (int64_t axis : op.getAxes())
    factors.push_back(std::exchange(kept[axis], 1));
  // With a block for each row, a kernel that reads it three times keeps up only
  // while the rows lie along memory, and all SMs have some.
  bool isAlongMemory =
      kernel::getInnermostAxis(kept, kept) <
          static_cast<size_t>(op.getAxes().empty() ? 0
                                                   : op.getAxes().front()) ||
      product(kept) == 1;
  if (estimate(product(factors), op) <= kLongRow ||
      (isAlongMemory && estimate(product(kept), op) >=
                            2 * kernel::getTarget(op).multiprocessors))
    return;
  Runs runs(sizes, op.getAxes());
  int64_t axis = *llvm::max_element(runs.axes, [&](int64_t a, int64_t b) {
    return estimate(runs.sizes[a], op) < estimate(runs.sizes[b], op);
  });
  // A piece fits in its threads' registers. Across other axes, it is no longer
  // than it takes to leave the second step little to do.
  Dim run = runs.sizes[axis],
      inner = product(ArrayRef(runs.sizes).drop_front(axis + 1));
  int64_t wanted = inner == 1
                       ? 4096
                       : std::clamp<int64_t>(estimate(run, op) / 1024, 64, 256);
  Dim piece = choosePiece(run, factors, wanted, op);
  if (piece == 1)
    return;

  TensorBuilder b(op);
  Type wide = kernel::getComputeType(x.getType());
  auto getMoments = [&](Value input, Value within, ArrayRef<int64_t> axes) {
    Dims result = getDims(input);
    for (int64_t each : axes)
      result[each] = 1;
    Type type = getTensorType(result, wide);
    return kernel::MomentsOp::create(b, type, type, input, within, axes);
  };
  runs.sizes[axis] = run / piece;
  Dim outer = product(ArrayRef(runs.sizes).take_front(axis + 1));
  auto pieces = getMoments(b.reshape(x, {outer, piece, inner}), Value(), 1);
  auto whole =
      getMoments(b.reshape(pieces.getMean(), runs.sizes),
                 b.reshape(pieces.getVariance(), runs.sizes), runs.axes);

  using enum ElementwiseKind;
  Value mean = whole.getMean(), variance = whole.getVariance(),
        y = b.relaxedCast(x, wide);
  if (op.getRms())
    variance = b.elementwise(add, variance, b.elementwise(mul, mean, mean));
  else
    y = b.elementwise(sub, y, b.reshape(mean, kept));
  variance = b.elementwise(
      add, variance,
      b.scalarLike(variance, op.getEpsilonAttr().getValueAsDouble()));
  Value factor = UnaryOp::create(b, UnaryKind::recip,
                                 UnaryOp::create(b, UnaryKind::sqrt, variance));
  op.replaceAllUsesWith(b.relaxedCast(
      b.elementwise(mul, y, b.reshape(factor, kept)), getElementTypeOrSelf(x)));
}

void split(ReduceOp op) {
  Value x = op.getInput();
  Dims sizes = getDims(x), result = getDims(op);
  int64_t rows = estimate(product(result), op);
  int64_t length = estimate(product(sizes), op) / rows;
  Type type = getElementTypeOrSelf(x);
  if (rows >= kernel::getTarget(op).multiprocessors / 2 || length <= kLongRow ||
      (op.getKind() == ReduceKind::mean && type.isInteger()))
    return;

  // The first step keeps the outer part of the reduced axes.
  auto wanted = std::min<int64_t>(length / 1024, 1024 / rows);
  auto axes = llvm::to_vector(op.getAxes());
  SmallVector<int64_t> inner = axes;
  while (!inner.empty() && estimate(sizes[inner.front()], op) <= wanted) {
    wanted /= estimate(sizes[inner.front()], op);
    inner.erase(inner.begin());
  }
  if (inner.empty())
    return;
  int64_t axis = inner.front();
  while (!sizes[axis].isMultipleOf(wanted))
    --wanted;
  if (wanted == 1 && inner.size() > 1)
    inner.erase(inner.begin());
  Dims pieces = sizes;
  pieces[axis] = sizes[axis] / wanted;
  pieces.insert(pieces.begin() + axis, wanted);
  for (int64_t &each : inner)
    ++each;

  // Partial sums of a narrow float could overflow it.
  TensorBuilder b(op);
  if (isa<FloatType>(type))
    x = b.relaxedCast(x, kernel::getComputeType(type));
  x = ReduceOp::create(b, op.getKind(), b.reshape(x, pieces), inner);
  Dims partial = getDims(x);
  if (product(partial) == product(result))
    return;
  partial[axis] *= partial[axis + 1];
  partial.erase(partial.begin() + axis + 1);
  x = ReduceOp::create(b, op.getKind(), b.reshape(x, partial), axes);
  op.replaceAllUsesWith(isa<FloatType>(type) ? b.relaxedCast(x, type) : x);
}

struct SplitReductionsPass
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  void runOnOperation() override {
    if (!kernel::isForGPU(getOperation()))
      return;
    ConstantAnalysis constants;
    getOperation().walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<ReduceOp, NormalizeOp>(
          [&](auto reduction) {
            if (!constants.isConstant(reduction))
              split(reduction);
          });
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
