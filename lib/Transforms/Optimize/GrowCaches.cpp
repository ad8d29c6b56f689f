//===- GrowCaches.cpp - Outputs that extend inputs ------------------------===//
//
// A decoder returns its cache with more rows than it came with. If the caller
// keeps it in a buffer with room to spare, the old rows need not move. The
// capacities are sizes like any other, so one kernel serves dense tensors too.
//
// A run in place only appends, since the caller may still use the old rows. One
// that would change them fails before it writes.
//
//===----------------------------------------------------------------------===//

#include "../TensorBuilder.h"
#include "trt/Dialect/Plan/Plan.h"
#include "trt/Dialect/TRT/TensorNames.h"
#include "trt/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::trt {
#define GEN_PASS_DEF_GROWCACHESPASS
#include "trt/Transforms/Passes.h.inc"

namespace {

/// One way in which an output is computed. A merged decoder has two.
struct Step {
  /// Of the network's return, or of a branch's yield.
  OpOperand *use;
  /// Null if the step starts the cache anew.
  ConcatOp concat;
  /// If set, only the rows below these numbers keep their values.
  Value limits;
};

struct Cache {
  BlockArgument past;
  unsigned output;
  int64_t axis;
  SmallVector<Step, 2> steps;
};

/// The numbers that `condition` compares the index along `axis` with, or null.
Value findLimits(Value condition, int64_t axis) {
  auto less = condition.getDefiningOp<ElementwiseOp>();
  auto rows = less ? less.getLhs().getDefiningOp<IotaOp>() : nullptr;
  return rows && less.getKind() == ElementwiseKind::less &&
                 static_cast<int64_t>(rows.getAxis()) == axis &&
                 getDims(rows)[axis] == getDims(condition)[axis] &&
                 getElementTypeOrSelf(less.getRhs()).isSignlessInteger(64)
             ? less.getRhs()
             : Value();
}

/// Notes the input that `step` extends, if it extends one.
void findPast(Step &step, Cache &cache) {
  auto concat = step.use->get().getDefiningOp<ConcatOp>();
  if (!concat || concat->getBlock() != step.use->getOwner()->getBlock())
    return;
  auto axis = static_cast<int64_t>(concat.getAxis());
  Value old = concat->getOperand(0), limits;
  // GroupQueryAttention adds rows to each sequence at its own end.
  if (auto select = old.getDefiningOp<SelectOp>();
      select && (limits = findLimits(select.getCondition(), axis)))
    old = select->getOperand(1);
  // This gives an input's sizes the names of another's.
  if (auto reshape = old.getDefiningOp<ReshapeOp>())
    old = reshape.getInput();
  auto past = dyn_cast<BlockArgument>(old);
  if (!past || getRank(past) != getRank(concat) ||
      (cache.past && (past != cache.past || axis != cache.axis)))
    return;
  std::tie(cache.past, cache.axis) = std::pair(past, axis);
  std::tie(step.concat, step.limits) = std::pair(concat, limits);
}

bool followFrom(ArrayRef<Dim> sizes, const llvm::StringMap<Atom> &symbols) {
  bool areKnown = true;
  for (const Dim &size : sizes)
    size.walkSymbols(
        [&](const Atom &symbol) { areKnown &= symbols.contains(symbol.name); });
  return areKnown;
}

/// Whether the tensors have one shape but for `axis`.
Dim haveSameRows(Value a, Value b, int64_t axis) {
  Dim agree = 1;
  for (auto [i, x, y] : llvm::enumerate(getDims(a), getDims(b)))
    if (static_cast<int64_t>(i) != axis)
      agree *= isEqual(x, y);
  return agree;
}

bool canGrow(func::FuncOp network, const Cache &cache,
             const llvm::StringMap<Atom> &symbols) {
  BlockArgument past = cache.past;
  if (!past || network.getResultAttr(cache.output, kDebugAttr) ||
      network.getResultAttr(cache.output, kernel::kDeclaredTypeAttr) ||
      network.getArgAttr(past.getArgNumber(), plan::kFormatAttr) ||
      kernel::getDeclaredType(past).getElementType() !=
          getElementTypeOrSelf(past) ||
      !getDims(past)[cache.axis].getSymbol())
    return false;
  return llvm::all_of(cache.steps, [&](const Step &step) {
    // Kernels rely on the alignment of the first row that they write.
    Value present = step.use->get();
    Dims sizes = getDims(present);
    Dim rowBytes = product(ArrayRef(sizes).drop_front(cache.axis + 1)) *
                   kernel::getElementBytes(past.getType());
    return rowBytes.isMultipleOf(16) && followFrom(sizes, symbols) &&
           haveSameRows(present, past, cache.axis) != 0 &&
           (!step.concat ||
            !llvm::any_of(present.getUses(), [&](OpOperand &use) {
              return &use != step.use && isa<YieldOp>(use.getOwner());
            }));
  });
}

SmallVector<Cache> findCaches(func::FuncOp network,
                              const llvm::StringMap<Atom> &symbols) {
  SmallVector<Cache> caches;
  DenseSet<Value> taken;
  for (OpOperand &output : network.front().back().getOpOperands()) {
    Cache cache{.output = output.getOperandNumber()};
    Value present = output.get();
    // Only the host can place a cache, and it is not worth a read-back. So the
    // branch must be one that the host takes anyway.
    if (auto choice = present.getDefiningOp<IfOp>();
        choice && present.hasOneUse() &&
        (followFrom(choice.getCondition(), symbols) ||
         !followFrom(getDims(present), symbols)))
      for (Region &branch : choice->getRegions())
        cache.steps.push_back({&branch.front().back().getOpOperand(
            cast<OpResult>(present).getResultNumber())});
    else
      cache.steps.push_back({&output});
    for (Step &step : cache.steps)
      findPast(step, cache);
    if (canGrow(network, cache, symbols) && taken.insert(cache.past).second)
      caches.push_back(cache);
  }
  return caches;
}

/// The symbols of `kernel::kCacheLayoutAttr`.
struct Layout {
  Dim pastCapacity, presentCapacity, isInPlace;
};

Layout addLayout(func::FuncOp network, ArrayRef<Cache> caches,
                 const llvm::StringMap<Atom> &symbols) {
  int64_t most = 1;
  for (const Cache &cache : caches)
    for (const Step &step : cache.steps)
      most =
          std::max(most, getDims(step.use->get())[cache.axis].getRange().max);
  Builder b(network);
  NamedAttrList optimum(network->getAttrOfType<DictionaryAttr>(kOptimumAttr));
  auto addSymbol = [&](std::string name, int64_t limit) {
    while (symbols.contains(name))
      name += '_';
    optimum.set(name, b.getI64IntegerAttr(0));
    return Dim::symbol(name, {0, limit});
  };
  Layout layout{addSymbol("past_capacity", most),
                addSymbol("present_capacity", most), addSymbol("in_place", 1)};
  network->setAttr(kOptimumAttr, optimum.getDictionary(b.getContext()));
  network->setAttr(kernel::kCacheLayoutAttr,
                   b.getAttr<ShapeAttr>(ArrayRef<Dim>{layout.pastCapacity,
                                                      layout.presentCapacity,
                                                      layout.isInPlace}));
  return layout;
}

RankedTensorType withCapacity(Value x, int64_t axis, const Dim &capacity) {
  Dims sizes = getDims(x);
  sizes[axis] = max(sizes[axis], capacity);
  return getTensorType(sizes, getElementTypeOrSelf(x));
}

/// For the end of a message.
std::string getName(BlockArgument past) {
  auto name = cast<func::FuncOp>(past.getOwner()->getParentOp())
                  .getArgAttrOfType<StringAttr>(past.getArgNumber(), kNameAttr);
  return name ? " ('" + name.str() + "')" : "";
}

/// Binds the sizes in which the branches of `choice` differ beforehand, if they
/// follow from the inputs. The outputs then have their memory when it starts.
void hoistSizes(IfOp choice, const llvm::StringMap<Atom> &symbols) {
  std::array yields{cast<YieldOp>(choice.getBody(0)->back()),
                    cast<YieldOp>(choice.getBody(1)->back())};
  Dims bound[2], values[2][2];
  for (auto [i, symbol] : llvm::enumerate(choice.getSymbols())) {
    Dims both{yields[0].getDims()[i], yields[1].getDims()[i]};
    bool isEarly = followFrom(both, symbols);
    bound[isEarly].push_back(symbol);
    for (int side : {0, 1})
      values[isEarly][side].push_back(both[side]);
  }
  if (bound[true].empty())
    return;
  TensorBuilder b(choice);
  auto early = IfOp::create(b, TypeRange(), choice.getCondition(),
                            ArrayRef(bound[true]));
  choice.setSymbols(ArrayRef(bound[false]));
  for (int side : {0, 1}) {
    b.createBlock(&early->getRegion(side));
    YieldOp::create(b, ValueRange(), ArrayRef(values[true][side]));
    yields[side].setDims(ArrayRef(values[false][side]));
  }
}

/// Fails a run in place, unless no number in `limits` is below a cache's
/// length.
void checkLimits(Value limits, ArrayRef<std::pair<BlockArgument, Dim>> pasts,
                 const Dim &least, const Layout &layout) {
  TensorBuilder b(*limits.user_begin());
  b.setInsertionPointAfterValue(limits);
  auto check = IfOp::create(b, TypeRange(), layout.isInPlace, ArrayRef<Dim>());
  for (Region *region : llvm::reverse(check.getRegions())) {
    b.createBlock(region);
    b.setInsertionPoint(YieldOp::create(b, ValueRange(), ArrayRef<Dim>()));
  }
  Value all = b.reshape(limits, product(getDims(limits)));
  ReadDimsOp::create(b, ReduceOp::create(b, ReduceKind::min, all, 0),
                     ArrayRef(least));
  for (const auto &[past, length] : pasts)
    AssertOp::create(b, isLessEqual(length, least),
                     "to grow in place, expected each sequence to go on after "
                     "the {} rows of its cache, not at row {}" +
                         getName(past),
                     b.getAttr<ShapeAttr>(ArrayRef<Dim>{length, least}));
}

/// New rows may go among the old ones or after them. Each part computes them
/// for itself, since only one of the two runs in place.
void recomputeInParts(ConcatOp concat) {
  constexpr size_t kMaxOps = 64;
  SetVector<Operation *> ops;
  ops.insert(concat);
  for (size_t i = 0; i < ops.size() && ops.size() < kMaxOps; ++i)
    for (Value x : ops[i]->getOperands())
      if (Operation *op = x.getDefiningOp();
          op && (op->hasTrait<Pointwise>() || op->hasTrait<IndexMap>()) &&
          llvm::all_of(op->getUsers(),
                       [&](Operation *user) { return ops.contains(user); }) &&
          ops.insert(op))
        recomputed(x);
}

/// Gives the memory that the present of `step` is the front of.
Value append(const Step &step, const Cache &cache, Value rows,
             const Layout &layout) {
  ConcatOp concat = step.concat;
  Value present = step.use->get();
  int64_t axis = cache.axis;
  TensorBuilder b(concat ? concat : step.use->getOwner());
  SmallVector<Value> parts{present};
  Dim before;
  if (concat) {
    parts = concat.getInputs();
    before = getDims(parts.front())[axis];
  }
  if (step.limits)
    recomputeInParts(concat);
  Dim length = getDims(rows)[axis], after = getDims(present)[axis];
  if (Dim agree = haveSameRows(present, rows, axis); agree != 1)
    AssertOp::create(
        b, either(isEqual(layout.presentCapacity, 0), agree),
        "with a capacity, expected a cache whose rows keep their shape" +
            getName(cache.past));
  if (before != length)
    AssertOp::create(b, either(1 - layout.isInPlace, isEqual(before, length)),
                     "to grow in place, expected a run to keep all {} rows of "
                     "its cache, not {}" +
                         getName(cache.past),
                     b.getAttr<ShapeAttr>(ArrayRef<Dim>{length, before}));

  Dim kept =
      before * layout.isInPlace * isLessEqual(after, layout.presentCapacity);
  if (concat)
    parts.front() = b.slice(parts.front(), axis, 0, before - kept);
  Value memory = kernel::AppendOp::create(
      b, withCapacity(present, axis, layout.presentCapacity), cache.past, parts,
      axis, kept);
  if (concat)
    concat.replaceAllUsesWith(b.slice(memory, axis, 0, after));
  return memory;
}

/// Both tensors become the front of larger ones, which their users slice.
void grow(func::FuncOp network, const Cache &cache, const Layout &layout) {
  BlockArgument past = cache.past;
  Value output = network.front().back().getOperand(cache.output);
  Dim before = getDims(past)[cache.axis];
  network.setArgAttr(past.getArgNumber(), kernel::kDeclaredTypeAttr,
                     TypeAttr::get(kernel::getDeclaredType(past)));
  network.setResultAttr(cache.output, kernel::kDeclaredTypeAttr,
                        TypeAttr::get(output.getType()));

  auto uses = llvm::to_vector(llvm::make_pointer_range(past.getUses()));
  past.setType(withCapacity(past, cache.axis, layout.pastCapacity));
  Value rows = TensorBuilder(&network.front().front())
                   .slice(past, cache.axis, 0, before);
  for (OpOperand *use : uses)
    use->set(rows);

  for (const Step &step : cache.steps)
    step.use->set(append(step, cache, rows, layout));
  if (output.getDefiningOp<IfOp>())
    output.setType(withCapacity(output, cache.axis, layout.presentCapacity));
}

struct GrowCachesPass : impl::GrowCachesPassBase<GrowCachesPass> {
  void runOnOperation() override {
    func::FuncOp network = getOperation();
    llvm::StringMap<Atom> symbols = kernel::getInputSymbols(network);
    SmallVector<Cache> caches = findCaches(network, symbols);
    if (caches.empty())
      return;
    Layout layout = addLayout(network, caches, symbols);
    llvm::MapVector<Value, SmallVector<std::pair<BlockArgument, Dim>>> limited;
    for (const Cache &cache : caches) {
      for (const Step &step : cache.steps)
        if (step.limits)
          limited[step.limits].emplace_back(cache.past,
                                            getDims(cache.past)[cache.axis]);
      if (auto choice = dyn_cast<IfOp>(
              cache.steps.front().use->getOwner()->getParentOp()))
        hoistSizes(choice, symbols);
      grow(network, cache, layout);
    }
    for (auto [i, entry] : llvm::enumerate(limited))
      checkLimits(entry.first, entry.second,
                  Dim::symbol("cache.limit." + std::to_string(i), {}), layout);
    kernel::updateSignature(network);
  }
};

} // namespace
} // namespace mlir::trt
