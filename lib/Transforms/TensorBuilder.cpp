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

Value TensorBuilder::reverse(Value x, int64_t axis) {
  Dims sizes = getDims(x), starts(sizes.size(), 0), strides(sizes.size(), 1);
  starts[axis] = sizes[axis] - 1;
  strides[axis] = -1;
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

void walkAttributeSymbols(Operation *op,
                          function_ref<void(const Atom &)> visit) {
  auto walk = [&](ArrayRef<Dim> dims) {
    for (const Dim &dim : dims)
      dim.walkSymbols([&](const Atom &symbol) {
        // These are the op's own indices.
        if (!symbol.name.starts_with('$'))
          visit(symbol);
      });
  };
  op->getAttrDictionary().walk([&](DimAttr dim) { walk(dim.getValue()); },
                               [&](ShapeAttr shape) { walk(shape.getDims()); });
}

bool ConstantAnalysis::isConstant(Value value) {
  // Operands are visited from a stack, as a network may be very deep.
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    Value next = pending.back();
    Operation *op = next.getDefiningOp();
    bool constant = op && isPure(op) && op->getNumRegions() == 0 &&
                    cast<ShapedType>(next.getType()).hasStaticShape();
    // A slice at a symbolic start has a static shape, but changing contents.
    if (constant)
      walkAttributeSymbols(op, [&](const Atom &) { constant = false; });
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

void ConstantAnalysis::forget(Operation *op) {
  for (Value result : op->getResults())
    known.erase(result);
}

Value recomputed(Value x) {
  x.getDefiningOp()->setAttr(kernel::kRecomputedAttr,
                             UnitAttr::get(x.getContext()));
  return x;
}

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace mlir::trt
