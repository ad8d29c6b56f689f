//===- TensorCoreGemms.cpp - GEMMs for tensor cores -----------------------===//
//
// Every valid GEMM is brought into a form that TMA can read. The
// usual ones already are; the others pay for a copy.
//
//===----------------------------------------------------------------------===//

#include "GemmOperands.h"

namespace mlir::trt {

/// A tensor map has five axes, two of which are the matrix.
static constexpr size_t kMaxBatchRank = 3;

SmallVector<Value> buildGemm(TensorBuilder &b, Value lhs, Value rhs,
                             const GemmResults &results, Value indices) {
  Dims left = getDims(lhs), right = getDims(rhs), result;
  Dim depth = left.back(), rows = left[left.size() - 2], columns = right.back();
  for (size_t axis : llvm::seq(left.size() - 2))
    result.push_back(indices ? left[axis] : broadcast(left[axis], right[axis]));
  Dims batch = result;
  result.append({rows, columns});

  if (product(ArrayRef(right).drop_back(2)) == 1) {
    // All batches meet one matrix, so they are just more rows.
    rows *= product(batch);
    batch.clear();
    lhs = b.reshape(lhs, {rows, depth});
    rhs = b.reshape(rhs, {depth, columns});
  } else if (batch.size() > kMaxBatchRank) {
    auto flatten = [&](Value x, const Dim &height, const Dim &width) {
      Dims sizes = batch;
      sizes.append({height, width});
      return b.reshape(b.broadcastTo(x, sizes),
                       {product(batch), height, width});
    };
    lhs = flatten(lhs, rows, depth);
    rhs = flatten(rhs, depth, columns);
    batch = {product(batch)};
  }

  size_t last = batch.size() + 1;
  bool isWeights = b.isConstant(rhs);
  rhs = b.moveAxis(rhs, -1, -2);
  bool isLikeWeights =
      batch.empty() && StridedView::of(rhs).isCopyable(last, 0);
  LeftParts parts(lhs,
                  isWeights       ? LeftParts::AnyParts
                  : isLikeWeights ? LeftParts::WholeSteps
                                  : LeftParts::None,
                  /*isPerTap=*/false);
  SmallVector<StridedView, 1> leftViews = parts.getViews(b, batch.size());
  auto rightOperand = RightOperand::of(b, parts.spread(b, rhs), results);
  batch.append({rows, columns});
  kernel::GemmOp flat =
      createGemm(b, batch, results, leftViews, rightOperand, parts.getDepth());
  if (indices)
    flat.getIndicesMutable().assign(indices);
  result.back() = columns / results.gates;
  return llvm::map_to_vector(flat.getResults(),
                             [&](Value x) { return b.reshape(x, result); });
}

} // namespace mlir::trt
