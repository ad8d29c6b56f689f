//===- IndexMaps.cpp - Formulas of ops that move elements -----------------===//

#include "Element.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {

static Scalar compute(ViewOpInterface op, Element &e) {
  return e.read(op->getOperand(0), op.getSourceIndex(e.index));
}

static Scalar compute(ConstantOp op, Element &e) {
  Type type = kernel::getComputeType(op.getType());
  auto value = op.getValue().getSplatValue<Attribute>();
  if (auto number = dyn_cast<FloatAttr>(value))
    return e.constant(type, number.getValueAsDouble());
  return {e.builder,
          arith::ConstantOp::create(
              e.builder,
              IntegerAttr::get(type, cast<IntegerAttr>(value).getValue()))};
}

static Scalar compute(IotaOp op, Element &e) {
  return e.value(e.index[op.getAxis()]);
}

static Scalar compute(DimsOp op, Element &e) {
  Dim position = linearize(e.index, getDims(op));
  Scalar result = e.value(0);
  for (auto [i, value] : llvm::enumerate(op.getValues()))
    result = e.holds(isEqual(position, static_cast<int64_t>(i)))
                 .choose(e.value(value), result);
  return result;
}

static Scalar compute(PadOp op, Element &e) {
  Dims sizes = getDims(op.getInput()), at;
  for (auto [i, before, after, size] :
       llvm::zip_equal(e.index, op.getBefore(), op.getAfter(), sizes)) {
    Dim x = i - before, period = max(2 * size - 2, 1);
    if (op.getMode() == PadMode::fill || (before == 0 && after == 0))
      at.push_back(x);
    else if (op.getMode() == PadMode::clamp)
      at.push_back(min(max(x, 0), size - 1));
    else if (op.getMode() == PadMode::wrap)
      at.push_back(x % size);
    else
      at.push_back(min(x % period, period - x % period));
  }
  if (op.getMode() != PadMode::fill)
    return e.read(op.getInput(), at);
  Dim inside = e.isInside(op.getInput(), at);
  Scalar element = e.read(op.getInput(), at, inside);
  if (Value fill = op.getValue())
    return e.holds(inside).choose(element,
                                  e.read(fill, Dims(getRank(fill), 0)));
  return element;
}

static Scalar compute(ConcatOp op, Element &e) {
  size_t axis = op.getAxis();
  Dims at = e.index;
  std::optional<Scalar> result;
  for (auto [i, input] : llvm::enumerate(op.getInputs())) {
    Dim size = getDims(input)[axis];
    Dim hasStarted = isLessEqual(0, at[axis]);
    bool isLast = i + 1 == op.getInputs().size();
    Scalar element =
        e.read(input, at, hasStarted * (isLast ? 1 : isLess(at[axis], size)));
    result = result ? e.holds(hasStarted).choose(element, *result) : element;
    at[axis] = at[axis] - size;
  }
  return *result;
}

/// A binary search with as many steps as the longest list needs.
static Scalar compute(kernel::SearchOp op, Element &e) {
  Dim length = getDims(op.getSorted())[0];
  Scalar found = e.value(0), size = e.value(length), j = e.value(e.index[0]);
  auto longest = std::min<uint64_t>(length.getRange().max, INT32_MAX);
  for (uint64_t step = llvm::bit_floor(longest); step > 0; step /= 2) {
    Scalar probe = (found + static_cast<double>(step)).min(size);
    Scalar x =
        e.read(op.getSorted(), e.asIndex(probe - 1, length), isLess(0, length));
    found = (x.to(j.getType()) <= j).choose(probe, found);
  }
  return found.to(op.getType().getElementType());
}

namespace {
/// The element of the data that a gather reads or a scatter writes.
struct Selected {
  Dims index;
  Scalar isValid;
};
} // namespace

static Selected selectElement(Element &e, IndexingMode mode, size_t axis,
                              Value data, Value indices) {
  Dims sizes = getDims(data);
  ArrayRef<Dim> index = e.index;
  Selected selected{Dims(index.take_front(axis)), e.holds(1)};
  auto append = [&](ArrayRef<Dim> at) {
    const Dim &size = sizes[selected.index.size()];
    Scalar x = e.read(indices, at).to(e.builder.getI64Type());
    x = (x < 0).choose(x + e.value(size), x);
    Scalar isValid = (x >= 0) & (x < e.value(size));
    selected.isValid = selected.isValid & isValid;
    selected.index.push_back(e.asIndex(isValid.choose(x, 0), size));
  };

  Dims indexSizes = getDims(indices);
  if (mode == IndexingMode::slices) {
    append(index.slice(axis, indexSizes.size()));
  } else if (mode == IndexingMode::elements) {
    append(index);
  } else {
    Dims at(index.take_front(indexSizes.size() - 1));
    at.push_back(0);
    for (; at.back() != indexSizes.back(); at.back() += 1)
      append(at);
  }
  llvm::append_range(selected.index,
                     index.take_back(sizes.size() - selected.index.size()));
  return selected;
}

static Scalar compute(GatherOp op, Element &e) {
  auto [index, isValid] = selectElement(e, op.getMode(), op.getAxis(),
                                        op.getData(), op.getIndices());
  // An invalid index reads element 0, unless there is none.
  Dim hasElements = isLess(0, product(getDims(op.getData())));
  return isValid.choose(e.read(op.getData(), index, hasElements), 0);
}

Value lowerScatter(TensorDefiner &definer, ScatterOp op) {
  Value positions = definer.map(op.getUpdates(), [&](Element &e) {
    auto [index, isValid] = selectElement(e, op.getMode(), op.getAxis(),
                                          op.getData(), op.getIndices());
    return isValid.choose(e.value(linearize(index, getDims(op))), -1);
  });
  Value values = definer.map(op.getUpdates(), [&](Element &e) {
    return e.read(op.getUpdates(), e.index);
  });
  Value data = definer.lowered.lookup(op.getData());
  return kernel::UpdateOp::create(definer.builder, data.getType(), data,
                                  positions, values);
}

static Scalar compute(SampleOp op, Element &e) { return computeSample(op, e); }
static Scalar compute(RandomOp op, Element &e) { return computeRandom(op, e); }

Value lowerIndexMap(TensorDefiner &definer, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<ViewOpInterface, ConstantOp, IotaOp, DimsOp, PadOp, ConcatOp,
            GatherOp, SampleOp, RandomOp, kernel::SearchOp>([&](auto typed) {
        return definer.map(op->getResult(0),
                           [&](Element &e) { return compute(typed, e); });
      })
      .Default(Value());
}

} // namespace mlir::trt
