//===- DecomposeSorting.cpp - Selections from scans and sorts -------------===//
//
// Lists are compacted by a scan and a search, and equal things are brought
// together by a stable sort. So no result depends on the order in which threads
// run.
//
//===----------------------------------------------------------------------===//

#include "SortingBuilder.h"
#include "StridedView.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::trt {
#define GEN_PASS_DEF_DECOMPOSESORTINGPASS
#include "trt/Transforms/Passes.h.inc"

using Order = SortingBuilder::Order;
using Values = SmallVector<Value>;

/// The sizes before, on and after `axis`.
static Dims splitAt(ArrayRef<Dim> sizes, size_t axis) {
  return {product(sizes.take_front(axis)), sizes[axis],
          product(sizes.drop_front(axis + 1))};
}

static Value widen(SortingBuilder &b, Value x) {
  return b.cast(x, kernel::getComputeType(x.getType()));
}

static Value asIndices(SortingBuilder &b, Value x) {
  return b.cast(x, b.getI64Type());
}

/// Gives `x` the shape and element type of `result`.
static Value restore(SortingBuilder &b, Value x, Value result) {
  return b.cast(b.reshape(x, getDims(result)), getElementTypeOrSelf(result));
}

/// The indices into `sizes` of a list of row-major positions.
static Values delinearize(SortingBuilder &b, Value positions,
                          ArrayRef<Dim> sizes) {
  Values indices;
  for (auto [size, stride] : llvm::zip_equal(sizes, getDenseStrides(sizes))) {
    Value index = stride == 1 ? positions : b.div(positions, stride);
    if (!indices.empty())
      index = b.sub(index, b.mul(b.div(index, size), size));
    indices.push_back(index);
  }
  return indices;
}

/// Joins lists as the rows or columns of a matrix of indices.
static Value stack(SortingBuilder &b, ValueRange lists, int64_t axis) {
  Values parts;
  for (Value list : lists) {
    Dims sizes = getDims(list);
    sizes.insert(sizes.begin() + axis, 1);
    parts.push_back(b.reshape(list, sizes));
  }
  return asIndices(b, b.concat(parts, axis));
}

static Values decompose(SortingBuilder &b, CumulativeOp op) {
  Dims sizes = splitAt(getDims(op), op.getAxis());
  auto orient = [&](Value x) { return op.getReverse() ? b.reverse(x, 1) : x; };
  Value x = orient(b.reshape(widen(b, op.getInput()), sizes));
  return {restore(b, orient(b.scan(op.getKind(), x, op.getExclusive())), op)};
}

static Values decompose(SortingBuilder &b, TopKOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Value rows = b.moveAxis(op.getInput(), axis, -1);
  Dims sizes = getDims(rows);
  Value order = b.sort(b.reshape(rows, splitAt(sizes, sizes.size() - 1)),
                       op.getSmallest() ? Order::Ascending : Order::Descending,
                       op.getK());
  sizes.back() = op.getK();
  order = b.reshape(order, sizes);
  Value values =
      b.gather(rows, order, getRank(rows) - 1, IndexingMode::elements);
  return {b.moveAxis(values, -1, axis),
          asIndices(b, b.moveAxis(order, -1, axis))};
}

static Values decompose(SortingBuilder &b, NonZeroOp op) {
  Dims sizes = getDims(op.getInput());
  Value counts = b.countUp(b.cast(op.getInput(), b.getI1Type()));
  Value positions = b.search(counts, product(sizes));
  Value indices = sizes.empty() ? b.iota(0, 0, 2)
                                : stack(b, delinearize(b, positions, sizes), 0);
  return {indices, b.getTotal(counts)};
}

//===----------------------------------------------------------------------===//
// Unique
//===----------------------------------------------------------------------===//

/// Whether each row of a matrix is the first or differs from the one before.
static Value findChanges(SortingBuilder &b, Value rows) {
  Value previous = b.pad(rows, {1, 0}, {-1, 0});
  Value same = b.equal(rows, previous);
  if (isa<FloatType>(getElementTypeOrSelf(rows)))
    same = b.logicalOr(
        same, b.logicalAnd(UnaryOp::create(b, UnaryKind::is_nan, rows),
                           UnaryOp::create(b, UnaryKind::is_nan, previous)));
  Value differs = UnaryOp::create(b, UnaryKind::logical_not, same);
  if (getDims(rows)[1] != 1)
    differs =
        b.cast(ReduceOp::create(b, ReduceKind::sum,
                                b.cast(differs, b.getI32Type()), int64_t{1}),
               b.getI1Type());
  Value isFirst = b.equal(b.iota(getDims(rows)[0]), 0);
  return b.logicalOr(b.flatten(differs), isFirst);
}

/// The list in which `values[i]` stands at `permutation[i]`.
static Value permute(SortingBuilder &b, Value values, Value permutation) {
  Value zeros = b.broadcastTo(b.integerLike(values, 0), getDims(values));
  return ScatterOp::create(b, IndexingMode::slices, zeros, permutation, values,
                           0);
}

static Values decompose(SortingBuilder &b, UniqueOp op) {
  Value x = b.moveAxis(op.getInput(), static_cast<int64_t>(op.getAxis()), 0);
  Dims sizes = splitAt(getDims(x), 0);
  Dim length = sizes[1];
  x = b.reshape(x, sizes);
  Value order = b.flatten(b.sort(x, Order::Ascending, length));
  Value sorted = b.gather(b.reshape(x, {length, sizes[2]}), order);

  // Equal slices are now neighbours, and these count their groups from 1.
  Value groups = b.countUp(findChanges(b, sorted));
  Value bounds = b.minimum(b.search(groups, length + 1), length);
  Value starts = b.slice(bounds, 0, 0, length);
  Value occurrences = b.sub(b.slice(bounds, 0, 1, length), starts);
  Value indices = b.gather(order, starts);
  Value inverse = permute(b, b.sub(b.slice(groups, 0, 0, length), 1), order);
  if (!op.getSorted()) {
    Value byAppearance =
        b.sort(b.where(b.less(starts, length), indices, starts));
    indices = b.gather(indices, byAppearance);
    occurrences = b.gather(occurrences, byAppearance);
    inverse = b.gather(permute(b, b.iota(length), byAppearance), inverse);
  }
  return {asIndices(b, indices), asIndices(b, inverse),
          asIndices(b, occurrences), b.getTotal(groups)};
}

//===----------------------------------------------------------------------===//
// Scatters that reduce
//===----------------------------------------------------------------------===//

/// For each index or tuple of `op`, 1 more than the row-major position that it
/// selects among `places`; 0 if it is out of range.
static Value numberPlaces(SortingBuilder &b, ScatterReduceOp op,
                          ArrayRef<Dim> places) {
  bool hasTuples = op.getMode() == IndexingMode::nd;
  size_t first = op.getMode() == IndexingMode::slices ? 0 : op.getAxis();
  Value indices = asIndices(b, op.getIndices()), number, isValid;
  Dims sizes = getDims(indices), strides = getDenseStrides(places);
  size_t end = hasTuples ? places.size() : first + 1;
  int64_t rank = std::ssize(sizes);
  for (size_t axis : llvm::seq(first, end)) {
    Value x = hasTuples ? b.slice(indices, rank - 1,
                                  static_cast<int64_t>(axis - first), 1)
                        : indices;
    Value inside =
        b.logicalAnd(b.less(x, places[axis]), b.greaterEqual(x, -places[axis]));
    x = b.where(b.less(x, 0), b.add(x, places[axis]), x);
    x = b.mul(x, strides[axis]);
    number = number ? b.add(number, x) : x;
    isValid = isValid ? b.logicalAnd(isValid, inside) : inside;
  }
  for (size_t axis : llvm::seq(places.size()))
    if (axis < first || axis >= end)
      number = b.add(
          number, b.mul(b.iota(sizes[axis], static_cast<int64_t>(axis), rank),
                        strides[axis]));
  return b.flatten(
      b.where(isValid, b.add(number, 1), b.integerLike(number, 0)));
}

/// Graph networks expand their indices over whole rows. As slices, those rows
/// are sorted in place of their elements.
static void scatterWholeSlices(SortingBuilder &b, ScatterReduceOp op) {
  Value indices = op.getIndices();
  size_t axis = op.getAxis();
  Dims sizes = getDims(indices), data = getDims(op);
  data[axis] = sizes[axis];
  if (sizes != data)
    return;
  // A check of the indices may come before or after their expansion.
  auto check = indices.getDefiningOp<CheckOp>();
  StridedView view = StridedView::of(check ? check.getInput() : indices);
  for (size_t other : llvm::seq(sizes.size()))
    if (other != axis && (sizes[other].getRange().min < 1 ||
                          (sizes[other] != 1 && view.strides[other] != 0)))
      return;
  for (size_t other : llvm::seq(sizes.size()))
    if (other != axis)
      indices = b.slice(indices, static_cast<int64_t>(other), 0, 1);
  op.setMode(IndexingMode::slices);
  op.getIndicesMutable().assign(b.flatten(indices));
}

static Values decompose(SortingBuilder &b, ScatterReduceOp op) {
  if (op.getMode() == IndexingMode::elements)
    scatterWholeSlices(b, op);
  // The data's axes are those that all updates span, before and after those on
  // which they have a place.
  Dims all = getDims(op);
  ArrayRef<Dim> sizes = all;
  size_t begin = 0, end = sizes.size();
  if (op.getMode() == IndexingMode::slices) {
    begin = op.getAxis();
    end = begin + 1;
  } else if (op.getMode() == IndexingMode::nd) {
    end = op.getAxis() + getDims(op.getIndices()).back().getConstantTerm();
  }
  ArrayRef<Dim> places = sizes.slice(begin, end - begin);
  auto arrange = [&](Value x, const Dim &middle) {
    return b.reshape(x, {product(sizes.take_front(begin)), middle,
                         product(sizes.drop_front(end))});
  };

  Value numbers = numberPlaces(b, op, places);
  // Narrow keys sort faster.
  if (int64_t most = product(places).getRange().max; most < INT32_MAX)
    numbers = b.cast(numbers, b.getIntegerType(most < INT16_MAX ? 16 : 32));
  Value order = b.sort(numbers);
  Value bounds = b.search(b.gather(numbers, order), product(places) + 1);
  Value first = widen(b, arrange(op.getData(), product(places)));
  Value terms = b.gather(arrange(op.getUpdates(), getDims(order)[0]), order, 1);
  Type type = getElementTypeOrSelf(op);
  ReduceKind kind = op.getKind();
  // A sum of bools must not wrap around.
  if (type.isInteger(1) && kind == ReduceKind::sum)
    kind = ReduceKind::max;
  return {restore(b,
                  kernel::ReduceSegmentsOp::create(b, first.getType(), kind,
                                                   first, terms, bounds,
                                                   type.isUnsignedInteger()),
                  op)};
}

//===----------------------------------------------------------------------===//
// NMS
//===----------------------------------------------------------------------===//

/// The boxes as `kernel.suppress` takes them.
static Value getCorners(SortingBuilder &b, NMSOp op) {
  Dims sizes = getDims(op.getBoxes());
  Value boxes =
      b.reshape(widen(b, op.getBoxes()),
                {sizes[0], sizes[1], sizes.size() == 4 ? sizes[2] : Dim(1), 4});
  Value p = b.slice(boxes, 3, 0, 2), q = b.slice(boxes, 3, 2, 2);
  if (op.getFormat() == BoxFormat::corners)
    return b.concat({b.minimum(p, q), b.maximum(p, q)}, 3);
  Value half = b.mul(q, b.scalarLike(q, 0.5));
  return b.concat({b.sub(p, half), b.add(p, half)}, 3);
}

/// Whether each element of `scores` is among the `limit` best of its batch
/// item. Of equal ones, the first are.
static Value isAmongBest(SortingBuilder &b, Value scores, const Dim &limit) {
  Dims sizes = getDims(scores);
  Dim pairs = sizes[1] * sizes[2], kept = min(pairs, limit);
  Value rows = b.reshape(scores, {sizes[0], pairs});
  Value best =
      b.sort(b.reshape(rows, {sizes[0], pairs, 1}), Order::Descending, kept);
  Value last = b.gather(best, b.integerLike(b.iota(1), -1), 1);
  Value least = b.gather(rows, last, 1, IndexingMode::elements);
  Value winsTie =
      b.logicalAnd(b.equal(rows, least),
                   b.lessEqual(b.iota(pairs, 1, 2), asIndices(b, last)));
  return b.reshape(b.logicalOr(b.greater(rows, least), winsTie), sizes);
}

static Values decompose(SortingBuilder &b, NMSOp op) {
  Value scores = widen(b, op.getScores());
  Dims sizes = getDims(scores);
  Dim batch = sizes[0], boxes = sizes[1], classes = sizes[2],
      room = NMSOp::getRoomPerClass(op), candidates = boxes;

  // What is no candidate, a NaN included, sorts behind all that are.
  Value isCandidate =
      op.getScoreThreshold()
          ? b.greater(scores,
                      b.cast(b.reshape(op.getScoreThreshold(), {1, 1, 1}),
                             getElementTypeOrSelf(scores)))
          : b.equal(scores, scores);
  Value nan = b.scalarLike(scores, std::numeric_limits<double>::quiet_NaN());
  if (IntegerAttr limit = op.getBoxLimitAttr();
      limit && isLessEqual(boxes * classes, limit.getInt()) != 1) {
    Value lowest = b.scalarLike(scores, -INFINITY);
    isCandidate = b.logicalAnd(
        isCandidate,
        isAmongBest(b, b.where(isCandidate, scores, lowest), limit.getInt()));
    candidates = min(boxes, limit.getInt());
  }
  Value keys = b.moveAxis(
      b.where(isCandidate, UnaryOp::create(b, UnaryKind::neg, scores), nan), 1,
      2);
  keys = b.reshape(keys, {batch * classes, boxes, 1});
  Value order = b.sort(keys, Order::Ascending, candidates);
  Value counts =
      ReduceOp::create(b, ReduceKind::sum,
                       b.cast(b.equal(keys, keys), b.getI32Type()), int64_t{1});

  Value selected = kernel::SuppressOp::create(
      b, getTensorType({batch, classes, room}, b.getI32Type()),
      getCorners(b, op), b.reshape(order, {batch, classes, candidates}),
      b.reshape(counts, {batch, classes}),
      b.reshape(widen(b, op.getIouThreshold()), {}));

  // A slot is a place in a batch item's part of `selected`.
  Dim slots = classes * room;
  Value slotOrder;
  if (op.getByScore()) {
    Value selectedKeys = b.gather(b.reshape(keys, {batch, classes, boxes}),
                                  selected, 2, IndexingMode::elements);
    slotOrder = b.sort(b.reshape(selectedKeys, {batch, slots, 1}),
                       Order::Ascending, slots);
    selected = b.gather(b.reshape(selected, {batch, slots}), slotOrder, 1,
                        IndexingMode::elements);
  }
  Value found = b.countUp(b.greaterEqual(selected, 0));
  Value positions = b.search(found, batch * slots);
  Values place = delinearize(b, positions, {batch, slots});
  Value slot = slotOrder ? b.gather(b.flatten(slotOrder), positions) : place[1];
  return {stack(b,
                {place[0], b.div(slot, room),
                 b.gather(b.flatten(selected), positions)},
                1),
          b.getTotal(found)};
}

namespace {
struct DecomposeSortingPass
    : impl::DecomposeSortingPassBase<DecomposeSortingPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<CumulativeOp, TopKOp, NonZeroOp, UniqueOp, ScatterReduceOp,
                NMSOp>([](auto typed) {
            SortingBuilder b(typed);
            typed->replaceAllUsesWith(decompose(b, typed));
            typed.erase();
          });
    });
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace mlir::trt
