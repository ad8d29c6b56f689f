//===- GatheredWeights.cpp - Matrices that data chooses -------------------===//

#include "GatheredWeights.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt {
namespace {

/// Applies to a whole table what the network applies to its gathered slices.
struct TableFinder {
  /// `x`, whose leading axes have `batch` slices, with one leading axis in
  /// their place. That has the table's size, or 1 for a constant.
  Value find(Value x, int depth = 16) {
    Dims sizes = getDims(x);
    size_t leading = 0;
    while (leading <= sizes.size() &&
           product(ArrayRef(sizes).take_front(leading)) != batch)
      ++leading;
    Operation *op = x.getDefiningOp();
    if (!op || depth == 0 || leading > sizes.size())
      return {};
    ArrayRef<Dim> slice = ArrayRef(sizes).drop_front(leading);
    if (auto gather = dyn_cast<GatherOp>(op))
      return accept(gather) ? arrange(gather.getData(), slice) : Value();
    if (op->hasTrait<Pointwise>())
      return findPointwise(op, leading, depth);
    auto transpose = dyn_cast<TransposeOp>(op);
    SmallVector<int64_t> permutation{0};
    for (auto [axis, source] : llvm::enumerate(
             transpose ? transpose.getPermutation() : ArrayRef<int64_t>())) {
      if (axis < leading && std::cmp_not_equal(axis, source))
        return {};
      if (axis >= leading)
        permutation.push_back(source + 1 - static_cast<int64_t>(leading));
    }
    Value table = transpose || isa<ReshapeOp>(op)
                      ? find(op->getOperand(0), depth - 1)
                      : Value();
    if (!table)
      return {};
    return transpose ? b.transpose(table, permutation) : arrange(table, slice);
  }

  bool accept(GatherOp op) {
    if (op.getMode() != IndexingMode::slices || op.getAxis() != 0 ||
        !(b.isConstant(op.getData()) ||
          isa<BlockArgument>(skipViews<CastOp>(op.getData()))) ||
        product(getDims(op.getIndices())) != batch ||
        (indices && (indices != op.getIndices() ||
                     count != getDims(op.getData()).front())))
      return false;
    indices = op.getIndices();
    count = getDims(op.getData()).front();
    return true;
  }

  Value arrange(Value table, ArrayRef<Dim> slice) {
    Dims sizes(slice);
    sizes.insert(sizes.begin(), product(getDims(table)) / product(slice));
    return b.reshape(table, sizes);
  }

  Value findPointwise(Operation *op, size_t leading, int depth) {
    SmallVector<Value> tables;
    for (Value operand : op->getOperands()) {
      Dims own = getDims(operand);
      bool isShared = b.isConstant(operand) &&
                      product(ArrayRef(own).take_front(leading)) == 1;
      if (!isShared && product(ArrayRef(own).take_front(leading)) != batch)
        return {};
      tables.push_back(isShared
                           ? arrange(operand, ArrayRef(own).drop_front(leading))
                           : find(operand, depth / 2));
      // Work on a whole table that is an input would be done in every run.
      if (!tables.back() || !b.isConstant(tables.back()))
        return {};
    }
    Dims sizes{count};
    llvm::append_range(sizes,
                       llvm::drop_begin(getDims(op->getResult(0)), leading));
    Operation *copy = b.clone(*op);
    copy->setOperands(tables);
    Value result = copy->getResult(0);
    result.setType(getTensorType(sizes, getElementTypeOrSelf(result)));
    return result;
  }

  TensorBuilder &b;
  Dim batch;
  Value indices;
  Dim count;
};

/// A gather gives zeros for an index that is out of range, which a kernel need
/// not do if the run fails anyway.
bool isChecked(Value indices, int64_t count) {
  auto check = skipViews(indices).getDefiningOp<CheckOp>();
  return check && getSplatValue(check.getMin()).value_or(-HUGE_VAL) >= -count &&
         getSplatValue(check.getMax()).value_or(HUGE_VAL) < count;
}

} // namespace

std::optional<GatheredWeights> GatheredWeights::find(TensorBuilder &b,
                                                     MatMulOp op, Value rhs) {
  Dims right = getDims(rhs);
  Dim batch = product(ArrayRef(right).drop_back(2));
  if (b.isConstant(rhs) || product(right) == 0 ||
      batch != product(ArrayRef<Dim>(getDims(op)).drop_back(2)))
    return std::nullopt;
  TableFinder finder{b, batch};
  Value table = finder.find(rhs);
  int64_t count = finder.count.getConstant().value_or(0);
  if (!table || count < 2 || !isChecked(finder.indices, count))
    return std::nullopt;

  using enum ElementwiseKind;
  auto apply = [&](ElementwiseKind kind, Value x, int64_t number) {
    return b.elementwise(kind, x, b.scalarLike(x, static_cast<double>(number)));
  };
  Value x = b.reshape(finder.indices, batch);
  x = SelectOp::create(b, apply(less, x, 0), apply(add, x, count), x);
  return GatheredWeights{
      b.reshape(table, {count, right[right.size() - 2], right.back()}),
      b.cast(apply(min, apply(max, x, 0), count - 1), b.getI32Type())};
}

} // namespace mlir::trt
