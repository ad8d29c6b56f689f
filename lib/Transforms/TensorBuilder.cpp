//===- TensorBuilder.cpp - Shorthand for building networks ----------------===//

#include "TensorBuilder.h"
#include "trt/Dialect/TRT/Constants.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt {

Value TensorBuilder::reshape(Value x, ArrayRef<Dim> sizes) {
  return createOrFold<ReshapeOp>(x, sizes);
}

Value TensorBuilder::transpose(Value x, ArrayRef<int64_t> permutation) {
  return createOrFold<TransposeOp>(x, permutation);
}

Value TensorBuilder::moveAxis(Value x, int64_t from, int64_t to) {
  int64_t rank = getRank(x);
  from = (from + rank) % rank;
  auto order = llvm::to_vector(llvm::seq(rank));
  order.erase(order.begin() + from);
  order.insert(order.begin() + (to + rank) % rank, from);
  return transpose(x, order);
}

Value TensorBuilder::broadcastTo(Value x, ArrayRef<Dim> sizes) {
  return createOrFold<BroadcastOp>(x, sizes);
}

Value TensorBuilder::slice(Value x, int64_t axis, const Dim &start,
                           const Dim &size) {
  Dims sizes = getDims(x), starts(sizes.size(), 0), strides(sizes.size(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  return createOrFold<SliceOp>(x, ArrayRef(starts), ArrayRef(sizes),
                               ArrayRef(strides));
}

Value TensorBuilder::pad(Value x, ArrayRef<Dim> before, ArrayRef<Dim> after) {
  return createOrFold<PadOp>(PadMode::fill, x, Value(), before, after);
}

Value TensorBuilder::padToMultiple(Value x, int64_t axis, int64_t multiple) {
  Dims sizes = getDims(x), before(sizes.size(), 0), after = before;
  axis = (axis + sizes.size()) % sizes.size();
  after[axis] = roundUp(sizes[axis], multiple) - sizes[axis];
  return pad(x, before, after);
}

Value TensorBuilder::concat(ValueRange inputs, int64_t axis) {
  return createOrFold<ConcatOp>(inputs, static_cast<uint64_t>(axis));
}

Value TensorBuilder::elementwise(ElementwiseKind kind, Value lhs, Value rhs) {
  return createOrFold<ElementwiseOp>(kind, lhs, rhs);
}

Value TensorBuilder::cast(Value x, Type elementType) {
  return createOrFold<CastOp>(x, elementType, /*relaxed=*/false);
}

Value TensorBuilder::relaxedCast(Value x, Type elementType) {
  return createOrFold<CastOp>(x, elementType, /*relaxed=*/true);
}

Value TensorBuilder::scalarLike(Value like, double value) {
  return createScalar(*this, getLoc(), value, getElementTypeOrSelf(like),
                      getRank(like));
}

bool ConstantAnalysis::isConstant(Value value) {
  // Operands are visited from a stack, as a network may be very deep.
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    Value next = pending.back();
    Operation *op = next.getDefiningOp();
    bool constant = op && isPure(op) && op->getNumRegions() == 0 &&
                    cast<ShapedType>(next.getType()).hasStaticShape();
    if (constant)
      op->getAttrDictionary().walk(
          [&](DimAttr dim) { constant &= dim.getValue().isConstant(); },
          [&](ShapeAttr shape) {
            constant &=
                llvm::all_of(shape.getDims(), std::mem_fn(&Dim::isConstant)) ||
                isa<kernel::RemapOp>(op);
          });
    Value unknown;
    if (constant)
      for (Value operand : op->getOperands()) {
        auto entry = known.find(operand);
        if (entry == known.end())
          unknown = operand;
        else
          constant &= entry->second;
      }
    if (constant && unknown) {
      pending.push_back(unknown);
      continue;
    }
    known[pending.pop_back_val()] = constant;
  }
  return known[value];
}

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace mlir::trt
