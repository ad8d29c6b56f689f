//===- SplitReductions.cpp - Long rows, in two steps ----------------------===//
//
// One block reduces each row. Where a few very long rows would leave most of
// the GPU idle, a first kernel reduces pieces of them.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Transforms/Passes.h"
#include "trt/Transforms/Schedules.h"

namespace mlir::trt {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// A block takes about as long for this many elements as a launch does.
constexpr int64_t kLongRow = 1 << 15;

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
    getOperation().walk([&](ReduceOp op) {
      if (!constants.isConstant(op))
        split(op);
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::trt
