//===- IndexOps.cpp - Pad, concat, iota, gather and scatter ---------------===//

#include "Checks.h"
#include "trt/Dialect/TRT/Constants.h"
#include "trt/Dialect/TRT/TRT.h"

using namespace mlir;
using namespace mlir::trt;

//===----------------------------------------------------------------------===//
// PadOp
//===----------------------------------------------------------------------===//

LogicalResult PadOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims sizes = getDims(op.getInput());
  PadMode mode = op.getMode();
  if (failed(checkCount(rule, "before", op.getBefore().size(), sizes.size())) ||
      failed(checkCount(rule, "after", op.getAfter().size(), sizes.size())) ||
      failed(checkSameElementType(rule, op.getOperands())))
    return failure();
  if (op.getValue() && mode != PadMode::fill)
    return rule.fail("expected no value in mode ", stringifyEnum(mode));
  if (op.getValue() && product(getDims(op.getValue())) != 1)
    return rule.fail("expected a value of one element, got ",
                     toString(getDims(op.getValue())));

  for (auto [axis, size, before, after] :
       llvm::enumerate(sizes, op.getBefore(), op.getAfter())) {
    Dim amount = max(before, after);
    Dim least = mode == PadMode::reflect ? amount + 1 : 1;
    if (mode != PadMode::fill &&
        failed(rule.require(
            either(isLessEqual(amount, 0), isLessEqual(least, size)),
            "expected at least {} elements to " + stringifyEnum(mode) +
                " on axis " + Twine(axis) + ", got {}",
            {least, size})))
      return failure();
    size += before + after;
  }
  if (failed(checkSizes(rule, sizes)))
    return failure();
  return rule.yield(llvm::map_to_vector(sizes, asSize),
                    getElementTypeOrSelf(op.getInput()));
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  auto isZero = [](const Dim &amount) { return amount == 0; };
  if (llvm::all_of(getBefore(), isZero) && llvm::all_of(getAfter(), isZero))
    return ifSameType(getInput(), *this);
  return {};
}

//===----------------------------------------------------------------------===//
// ConcatOp and IotaOp
//===----------------------------------------------------------------------===//

LogicalResult ConcatOp::inferShapes(Adaptor op, ShapeRule &rule) {
  ValueRange inputs = op.getInputs();
  if (inputs.empty())
    return rule.fail("expected at least one input");
  Dims sizes = getDims(inputs.front());
  if (failed(checkSameElementType(rule, inputs)) ||
      failed(checkSameRank(rule, inputs)) ||
      failed(checkAxis(rule, op.getAxis(), sizes.size())))
    return failure();
  for (Value input : inputs.drop_front()) {
    Dims others = getDims(input);
    for (auto [axis, size, other] : llvm::enumerate(sizes, others)) {
      if (axis == op.getAxis())
        size += other;
      else if (failed(rule.requireEqual(
                   other, size, "each input's size on axis " + Twine(axis))))
        return failure();
      else if (other.isConstant())
        size = other;
    }
  }
  return rule.yield(sizes, getElementTypeOrSelf(inputs.front()));
}

/// The tensor that the inputs of `op` are consecutive slices of, or null.
static Value findWhole(ConcatOp op) {
  Value whole;
  Dims start(getRank(op), 0);
  for (Value input : op.getInputs()) {
    auto slice = input.getDefiningOp<SliceOp>();
    if (!slice || (whole && slice.getInput() != whole) ||
        !llvm::equal(slice.getStart(), start) ||
        !llvm::all_of(slice.getStride(), [](const Dim &x) { return x == 1; }))
      return nullptr;
    whole = slice.getInput();
    start[op.getAxis()] += getDims(input)[op.getAxis()];
  }
  return whole;
}

OpFoldResult ConcatOp::fold(FoldAdaptor adaptor) {
  if (Value whole = findWhole(*this); whole && ifSameType(whole, *this))
    return whole;
  // An input as large as the result leaves no room for the others.
  for (Value input : getInputs())
    if (ifSameType(input, *this))
      return input;

  RankedTensorType type = getType();
  if (!type.hasStaticShape() || type.getNumElements() == 0 ||
      type.getNumElements() > kMaxLiteralElements ||
      !llvm::all_of(adaptor.getInputs(),
                    llvm::IsaAndPresentPred<DenseElementsAttr>))
    return {};
  int64_t rows =
      ShapedType::getNumElements(type.getShape().take_front(getAxis()));
  SmallVector<Attribute> elements;
  for (int64_t row = 0; row < rows; ++row)
    for (Attribute input : adaptor.getInputs()) {
      auto literal = cast<DenseElementsAttr>(input);
      int64_t length = literal.size() / rows;
      auto first = literal.value_begin<Attribute>() + row * length;
      elements.append(first, first + length);
    }
  return DenseElementsAttr::get(type, elements);
}

LogicalResult IotaOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (failed(checkSizes(rule, op.getShape())) ||
      failed(checkAxis(rule, op.getAxis(), op.getShape().size())))
    return failure();
  return rule.yield(op.getShape(), IntegerType::get(rule.getContext(), 64));
}

//===----------------------------------------------------------------------===//
// GatherOp and ScatterOp
//===----------------------------------------------------------------------===//

/// Turns `sizes` from those of the indices into those of what they select.
static LogicalResult selectTuples(ShapeRule &rule, ArrayRef<Dim> data,
                                  size_t batchRank, Dims &sizes) {
  if (sizes.size() <= batchRank)
    return rule.fail("expected indices of a rank above ", batchRank, ", got ",
                     toString(sizes));
  Dim length = sizes.pop_back_val();
  int64_t count = length.getConstant().value_or(0);
  if (count < 1 || batchRank + count > data.size())
    return rule.fail("expected index tuples of a constant length from 1 to ",
                     data.size() - batchRank, ", got ", length.str());
  for (size_t axis = 0; axis < batchRank; ++axis)
    if (failed(rule.requireEqual(sizes[axis], data[axis],
                                 "the indices' size on axis " + Twine(axis))))
      return failure();
  llvm::append_range(sizes, data.drop_front(batchRank + count));
  return success();
}

/// Sets `sizes` to the shape of the elements that a gather or scatter selects.
template <typename Adaptor>
static LogicalResult inferSelection(Adaptor op, ShapeRule &rule, Dims &sizes) {
  Dims data = getDims(op.getData());
  size_t axis = op.getAxis();
  sizes = getDims(op.getIndices());
  Type indexType = getElementTypeOrSelf(op.getIndices());
  if (!indexType.isSignlessInteger(32) && !indexType.isSignlessInteger(64))
    return rule.fail("expected i32 or i64 indices, got ", indexType);
  if (failed(checkAxis(rule, axis, data.size())))
    return failure();

  if (op.getMode() == IndexingMode::nd)
    return selectTuples(rule, data, axis, sizes);
  if (op.getMode() == IndexingMode::slices) {
    sizes.insert(sizes.begin(), data.begin(), data.begin() + axis);
    sizes.append(data.begin() + axis + 1, data.end());
    return success();
  }
  if (failed(checkSameRank(rule, {op.getData(), op.getIndices()})))
    return failure();
  for (auto [i, size, limit] : llvm::enumerate(sizes, data))
    if (i != axis &&
        failed(rule.require(isLessEqual(size, limit),
                            "expected at most {} indices on axis " + Twine(i) +
                                ", got {}",
                            {limit, size})))
      return failure();
  return success();
}

LogicalResult GatherOp::inferShapes(Adaptor op, ShapeRule &rule) {
  Dims sizes;
  if (failed(inferSelection(op, rule, sizes)))
    return failure();
  return rule.yield(sizes, getElementTypeOrSelf(op.getData()));
}

OpFoldResult GatherOp::fold(FoldAdaptor) {
  auto iota = getIndices().getDefiningOp<IotaOp>();
  if (!iota || getMode() == IndexingMode::nd ||
      iota.getAxis() != (getMode() == IndexingMode::slices ? 0 : getAxis()))
    return {};
  return ifSameType(getData(), *this);
}

template <typename Adaptor>
static LogicalResult inferScatter(Adaptor op, ShapeRule &rule) {
  Dims sizes, updates = getDims(op.getUpdates());
  if (failed(checkSameElementType(rule, {op.getData(), op.getUpdates()})) ||
      failed(inferSelection(op, rule, sizes)))
    return failure();
  if (updates.size() != sizes.size())
    return rule.fail("expected updates of shape ", toString(sizes), ", got ",
                     toString(updates));
  for (auto [axis, actual, expected] : llvm::enumerate(updates, sizes))
    if (failed(rule.requireEqual(actual, expected,
                                 "the updates' size on axis " + Twine(axis))))
      return failure();
  return rule.yield(getDims(op.getData()), getElementTypeOrSelf(op.getData()));
}

LogicalResult ScatterOp::inferShapes(Adaptor op, ShapeRule &rule) {
  return inferScatter(op, rule);
}

LogicalResult ScatterReduceOp::inferShapes(Adaptor op, ShapeRule &rule) {
  if (op.getKind() == ReduceKind::mean)
    return rule.fail("expected sum, prod, min or max, got mean");
  if (failed(checkSortable(rule, product(getDims(op.getIndices())))))
    return failure();
  return inferScatter(op, rule);
}
