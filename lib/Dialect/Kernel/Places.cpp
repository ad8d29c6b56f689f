//===- Places.cpp - Where the elements of a root end up -------------------===//

#include "trt/Dialect/Kernel/Places.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include <set>

namespace mlir::trt::kernel {

bool Places::serves(Operation *op) {
  return isa<GemmOp, SkinnyGemmOp>(op) || (isa<MatMulOp>(op) && !isForGPU(op));
}

Places::Places(Operation *root) : sources(root->getResults()) {
  for (Value result : sources)
    places[result] = {{getLoopIndices(getDims(result)), 1}};
}

Places::Places(Value x, int64_t distance) : sources{x} {
  Dims sizes = getDims(x);
  sizes.back() = sizes.back() / (2 * distance);
  sizes.push_back(distance);
  Dims index = getLoopIndices(sizes);
  Dim inBlock = index.pop_back_val(), first = index.back() * 2 * distance;
  for (int64_t half : {0, 1}) {
    index.back() = first + half * distance + inBlock;
    places[x].push_back({index, 1});
  }
}

Dim Places::name(const Dim &index, const Dim &count) {
  auto isQuotient = [](const AtomRef &atom) {
    return atom->kind == Atom::FloorDiv;
  };
  if (llvm::none_of(index.getTerms(), [&](const Term &term) {
        return llvm::any_of(term.factors, isQuotient);
      }))
    return index;
  Dim meaning = expand(index);
  Dim symbol = Dim::symbol("#" + std::to_string(names.size()),
                           getLoopIndices(count)[0].getRange());
  for (const auto &[known, itsMeaning] : names)
    if (itsMeaning == meaning && known.getRange() == symbol.getRange())
      return known;
  return names.emplace_back(symbol, meaning).first;
}

Dim Places::expand(const Dim &index) const {
  return index.substitute([&](const Atom &symbol) -> std::optional<Dim> {
    for (const auto &[known, meaning] : names)
      if (known.getSymbol() && known.getSymbol()->name == symbol.name)
        return meaning;
    return std::nullopt;
  });
}

/// Whether `x` lies in `[0, count)`. This is in lowest terms, so that slices of
/// different widths give equal masks.
static Dim isWithin(const Dim &x, const Dim &count) {
  Dim offset = x.getConstantTerm();
  int64_t step = std::max<int64_t>((x - offset).getDivisor(), 1);
  Dim steps = (x - offset) / step, first = ceilDiv(-offset, step),
      last = (count - 1 - offset) / step;
  return isLessEqual(first, last) * isLessEqual(first, steps) *
         isLessEqual(steps, last);
}

Places::List Places::slice(SliceOp op) const {
  // Fewer neighbours would not share a store.
  constexpr int64_t kLeastRun = 8;
  List list = places.lookup(op.getInput());
  for (auto [axis, whole] : llvm::enumerate(getDims(op.getInput()))) {
    Dim start = op.getStart()[axis], size = op.getSize()[axis];
    if (op.getStride()[axis] != 1)
      return {};
    if (size == whole)
      continue;
    int64_t unit = std::gcd(start.getDivisor(), size.getDivisor());
    if (!start.isConstant() || !size.isConstant() || size == 0 ||
        (axis + 1 == op.getSize().size() && unit % kLeastRun != 0))
      return {};
    for (auto &[index, mask] : list) {
      index[axis] = index[axis] - start;
      mask *= isWithin(index[axis] / unit, size / unit);
    }
  }
  llvm::erase_if(list, [](const Place &place) { return place.mask == 0; });
  return list;
}

Places::List Places::concatenate(ConcatOp op) const {
  List list;
  Dim start;
  for (Value part : op.getInputs()) {
    if (!contains(part))
      return {};
    for (Place place : places.at(part)) {
      place.index[op.getAxis()] += start;
      list.push_back(place);
    }
    start += getDims(part)[op.getAxis()];
  }
  return list;
}

Places::List Places::combine(Operation *pointwise) const {
  List list;
  for (Value operand : pointwise->getOperands()) {
    if (!contains(operand))
      continue;
    const List &own = places.at(operand);
    if (getDims(operand) != getDims(pointwise->getResult(0)) ||
        (!list.empty() && !std::ranges::is_permutation(list, own)))
      return {};
    list = own;
  }
  return list;
}

bool Places::hasFewRows() const {
  Dims sizes = getDims(sources.front());
  return product(ArrayRef(sizes).drop_back()).getRange().max <=
         SkinnyGemm::kMaxRows;
}

bool Places::follow(Operation *op) {
  constexpr size_t kMaxPlaces = 4;
  List list;
  // The places of a scatter are those of its updates, and not of its elements.
  if (llvm::any_of(op->getOperands(), [&](Value x) {
        return contains(x) && x.getDefiningOp<ScatterOp>();
      }))
    return false;
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    if (hasFewRows() && !contains(scatter.getData()) &&
        !contains(scatter.getIndices()))
      list = places.lookup(scatter.getUpdates());
  } else if (op->hasTrait<Pointwise>()) {
    list = combine(op);
  } else if (auto cut = dyn_cast<SliceOp>(op)) {
    list = slice(cut);
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    list = concatenate(concat);
  } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    Dims sizes = getDims(reshape);
    list = places.lookup(reshape.getInput());
    for (auto &[index, mask] : list) {
      index = getReshapeIndex(index, sizes, getDims(reshape.getInput()));
      for (auto [x, size] : llvm::zip_equal(index, sizes))
        x = name(x, size);
    }
  } else if (auto transpose = dyn_cast<TransposeOp>(op);
             transpose && getRank(transpose) > 0 &&
             transpose.getPermutation().back() == getRank(transpose) - 1) {
    list = places.lookup(transpose.getInput());
    for (Place &place : list)
      place.index =
          llvm::map_to_vector<4>(transpose.getPermutation(), [&](int64_t axis) {
            return place.index[axis];
          });
  }
  if (list.empty() || list.size() > kMaxPlaces)
    return false;
  places[op->getResult(0)] = std::move(list);
  return true;
}

SmallVector<Operation *>
Places::followToCache(function_ref<bool(Operation *)> may) {
  constexpr size_t kMaxOps = 64;
  Block *block = sources.front().getParentBlock();
  if (!findCacheLayout(sources.front().getDefiningOp()) && !hasFewRows())
    return {};
  auto isBefore = [](Operation *a, Operation *b) {
    return a->isBeforeInBlock(b);
  };
  std::set<Operation *, decltype(isBefore)> pending;
  auto addUsers = [&](Value tensor) {
    for (Operation *user : tensor.getUsers())
      if (user->getBlock() == block)
        pending.insert(user);
  };
  llvm::for_each(sources, addUsers);
  SmallVector<Operation *> ops;
  bool reachesCache = false;
  while (!pending.empty() && ops.size() < kMaxOps) {
    Operation *op = pending.extract(pending.begin()).value();
    reachesCache |= isa<AppendOp>(op);
    if (!may(op) || !follow(op))
      continue;
    reachesCache |= isa<ScatterOp>(op);
    addUsers(ops.emplace_back(op)->getResult(0));
  }
  return reachesCache ? ops : SmallVector<Operation *>();
}

SmallVector<Places::Place> Places::get(Value tensor) const {
  SmallVector<Place> list(places.lookup(tensor));
  for (auto &[index, mask] : list) {
    for (Dim &x : index)
      x = expand(x);
    mask = expand(mask);
  }
  return list;
}

} // namespace mlir::trt::kernel
