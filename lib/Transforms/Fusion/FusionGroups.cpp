//===- FusionGroups.cpp - What runs together ------------------------------===//

#include "FusionGroups.h"
#include "../TensorBuilder.h"
#include "trt/Dialect/Kernel/Places.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt {

/// These bound the size of a kernel, and the emitter's recursion.
static constexpr size_t kMaxEpilogue = 64;
static constexpr size_t kMaxInlined = 128;
static constexpr int64_t kMaxDepth = 48, kMaxScalarDepth = 24;
static constexpr int64_t kMaxEvaluations = 4;
/// Each reshape of a permuted index may double the length of its formula.
static constexpr int64_t kMaxReshapes = 8;

static Dim getCount(Value tensor) { return product(getDims(tensor)); }

static bool isLiteral(Operation *op) {
  auto constant = dyn_cast<ConstantOp>(op);
  return constant && isa<SplatElementsAttr>(constant.getValue());
}

static bool isFusible(Operation *op) {
  return op->hasTrait<Pointwise>() || op->hasTrait<IndexMap>() ||
         isLiteral(op) || (isa<ReduceOp>(op) && !kernel::isRoot(op));
}

/// Later ops may take their sizes from such an op, so none moves above it.
static bool mayBindSizes(Operation &op) {
  return (!isPure(&op) && !isa<kernel::ScoresOp>(op)) || op.getNumRegions() > 0;
}

/// Whether `op` costs next to nothing, and its operand is smaller to store.
static bool widens(Operation *op) {
  if (!isa<CastOp>(op))
    return isa<DequantizeOp>(op);
  if (op->hasAttr(kUnroundedAttr))
    return false;
  Value input = op->getOperand(0);
  return input.getDefiningOp<DequantizeOp>() ||
         kernel::getElementBytes(op->getResult(0).getType()) >
             kernel::getElementBytes(input.getType());
}

/// Whether `op` computes one number, or scales a vector of weights by one, as
/// dynamic quantization does. Repeating that costs less than a launch.
static bool isScalarArithmetic(Operation *op, int64_t steps = 3) {
  auto binary = dyn_cast<ElementwiseOp>(op);
  if (!isa<ElementwiseOp, CastOp, SelectOp, QuantizeOp>(op) ||
      (binary && binary.getKind() == ElementwiseKind::pow))
    return false;
  Dims sizes = getDims(op->getResult(0));
  if (product(sizes) == 1)
    return true;
  auto isCheap = [&](Value x) {
    Operation *source = skipViews(x).getDefiningOp();
    return getCount(x) == 1 ||
           isa_and_present<ConstantOp, kernel::WeightOp>(source) ||
           (source && steps > 1 && isScalarArithmetic(source, steps - 1));
  };
  return (binary ? binary.getKind() == ElementwiseKind::mul
                 : isa<CastOp>(op)) &&
         llvm::is_contained(sizes, product(sizes)) &&
         llvm::all_of(op->getOperands(), isCheap);
}

/// Whether `x` follows from its own indices in a few integer instructions.
static bool isPosition(Value x, int64_t steps = 3) {
  using enum ElementwiseKind;
  Operation *op = skipViews(x).getDefiningOp();
  if (isa_and_present<IotaOp, DimsOp>(op) || getSplatValue(x))
    return getElementTypeOrSelf(x).isInteger();
  auto binary = dyn_cast_if_present<ElementwiseOp>(op);
  return steps > 0 && getElementTypeOrSelf(x).isInteger() &&
         (binary ? llvm::is_contained({add, sub, mul}, binary.getKind())
                 : isa_and_present<CastOp, UnaryOp>(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value y) { return isPosition(y, steps - 1); });
}

/// Whether `op` takes a position relative to a number from a smaller tensor,
/// such as the length of each sequence.
static bool isRelativePosition(Operation *op) {
  using enum ElementwiseKind;
  auto binary = dyn_cast<ElementwiseOp>(op);
  return binary && llvm::is_contained({sub, less}, binary.getKind()) &&
         isPosition(binary.getLhs()) &&
         getCount(binary.getRhs()) != getCount(binary);
}

FusionGroups::FusionGroups(Block &block)
    : scoreFunctions(kernel::findScoreFunctions(block)) {
  attachEpilogues(block);
  placeProducers(block);
  for (size_t group : llvm::seq(groups.size()))
    attachRowMap(group);
  if (isa<func::FuncOp>(block.getParentOp()) && block.getNumArguments())
    joinSmallMaps(block);
  joinAppends(block);
}

void FusionGroups::startGroup(Operation *op) {
  owners[op] = groups.size();
  groups.push_back({op});
}

/// Whether `op` sums runs of columns that neighbouring lanes of the GEMM of
/// `group` finish together, whichever schedule that gets.
bool FusionGroups::joinsAsPartialSums(Operation *op, size_t group) const {
  Operation *root = groups[group].front();
  if (!op->hasAttr(kernel::kPartialAttr) || root->getNumResults() != 1)
    return false;
  Value x = op->getOperand(0);
  Dim run = getDims(x).back();
  while (x.getDefiningOp() && !owners.contains(x.getDefiningOp()))
    if (Operation *source = x.getDefiningOp();
        isa<ReshapeOp, TransposeOp>(source) ||
        source->hasAttr(kernel::kRecomputedAttr))
      x = source->getOperand(0);
    else
      return false;
  auto gemm = dyn_cast<kernel::GemmOp>(root);
  std::optional<kernel::SkinnyGemm> skinny = kernel::SkinnyGemm::of(root);
  bool mayBeSkinny =
      skinny && (!gemm || skinny->rows.getRange().min <= skinny->getMaxRows());
  return owners.lookup_or(x.getDefiningOp(), SIZE_MAX) == group &&
         (gemm ? gemm.getRun() == 8 && !gemm.getTerms() : skinny.has_value()) &&
         getDims(root->getResult(0))
             .back()
             .isMultipleOf(run.getConstantTerm()) &&
         (!mayBeSkinny || run == kernel::SkinnyGemmOp::kTile);
}

/// An op may join only the latest group that it depends on, and only if it
/// reaches that group directly. So groups stay ordered as their roots are, and
/// cannot form a cycle.
void FusionGroups::attachEpilogues(Block &block) {
  // For each op, the number of groups that must have run before it.
  DenseMap<Operation *, size_t> levels;
  DenseSet<Operation *> candidates;
  size_t closed = 0;
  for (Operation &op : block) {
    if (!kernel::isRoot(&op) && mayBindSizes(op))
      closed = groups.size();
    size_t level = 0;
    for (Value operand : op.getOperands())
      level = std::max(level, levels.lookup(operand.getDefiningOp()));
    levels[&op] = level;
    if (kernel::isRoot(&op)) {
      if (level > closed && isa<ScatterOp>(op))
        candidates.insert(&op);
      if (level > closed && joinsAsPartialSums(&op, level - 1)) {
        owners[groups[level - 1].emplace_back(&op)] = level - 1;
        continue;
      }
      op.removeAttr(kernel::kPartialAttr);
      startGroup(&op);
      levels[&op] = groups.size();
      continue;
    }
    if (level <= closed || op.hasAttr(kernel::kRecomputedAttr) ||
        scoreFunctions.contains(&op))
      continue;
    candidates.insert(&op);
    if (!op.hasTrait<Pointwise>() && !isa<ReshapeOp>(op))
      continue;

    SmallVector<Operation *> &group = groups[level - 1];
    bool isDirect = llvm::all_of(op.getOperands(), [&](Value operand) {
      Operation *producer = operand.getDefiningOp();
      return levels.lookup(producer) < level || owners.contains(producer);
    });
    if (isDirect && group.size() < kMaxEpilogue &&
        !isa<ScatterOp, kernel::SuppressOp>(group.front()) &&
        getCount(op.getResult(0)) == getCount(group.front()->getResult(0))) {
      owners[&op] = level - 1;
      group.push_back(&op);
    }
  }

  // A GEMM also takes what lies between it and a cache, as a rotary embedding
  // does, though that cuts its result into pieces.
  for (auto [index, group] : llvm::enumerate(groups)) {
    Operation *root = group.empty() ? nullptr : group.front();
    if (!root || !kernel::Places::serves(root) ||
        llvm::any_of(llvm::drop_begin(group), kernel::isRoot))
      continue;
    kernel::Places places(root);
    SmallVector<Operation *> ops = places.followToCache([&](Operation *op) {
      return candidates.contains(op) &&
             llvm::all_of(op->getOperands(), [&](Value x) {
               return places.contains(x) ||
                      levels.lookup(x.getDefiningOp()) <= index;
             });
    });
    if (ops.empty())
      continue;
    for (Operation *member : llvm::drop_begin(group))
      owners.erase(member);
    group = {root};
    for (Operation *op : ops) {
      if (isa<ScatterOp>(op))
        groups[owners.at(op)].clear();
      owners[group.emplace_back(op)] = index;
    }
  }
}

static bool rereads(OpOperand &use) {
  Operation *user = use.getOwner();
  if (user->hasTrait<Contraction>() || isa<SampleOp>(user))
    return true;
  if (isa<GatherOp>(user) && use.getOperandNumber() == 0)
    return false;
  bool mayRepeat = user->hasTrait<Pointwise>() ||
                   isa<BroadcastOp, GatherOp, kernel::RemapOp>(user);
  return mayRepeat && getCount(use.get()) != getCount(user->getResult(0));
}

FusionGroups::Demand FusionGroups::getDemand(Operation *op) const {
  Demand demand;
  demand.needsMemory = isa<kernel::PackOp>(op);
  for (OpOperand &use : op->getUses()) {
    Operation *user = use.getOwner();
    Demand through;
    if (auto entry = inlined.find(user); entry != inlined.end()) {
      through = entry->second;
    } else if (owners.contains(user) && !kernel::needsMemory(use)) {
      size_t group = owners.at(user);
      through.groups = {group};
      through.evaluations[groups[group].front()] = 1;
    } else {
      demand.needsMemory = true;
    }
    if (user->hasTrait<IndexMap>() && !isa<ReshapeOp>(user))
      demand.evaluations[user] +=
          llvm::sum_of(llvm::make_second_range(through.evaluations));
    else
      demand.evaluations.insert(through.evaluations.begin(),
                                through.evaluations.end());
    for (size_t group : through.groups)
      if (!llvm::is_contained(demand.groups, group))
        demand.groups.push_back(group);
    demand.isReread |= through.isReread || rereads(use);
    demand.depth = std::max(demand.depth, through.depth + 1);
    bool isReshaped = isa<ReshapeOp>(user) && isa<TransposeOp>(op);
    demand.reshapes = std::max(demand.reshapes, through.reshapes + isReshaped);
  }
  return demand;
}

/// The state of a recurrent cell is several tensors of one shape, which follow
/// from each other. One kernel, at the place of the last, can store them all.
bool FusionGroups::joinYieldedMap(Operation *op, const Demand &demand) {
  auto isYielded = [](Operation *member) {
    return member->hasTrait<Pointwise>() &&
           llvm::any_of(member->getUsers(), [&](Operation *user) {
             return isa<YieldOp>(user) &&
                    user->getBlock() == member->getBlock();
           });
  };
  if (!isYielded(op) || demand.isReread)
    return false;
  for (auto [index, group] : llvm::enumerate(groups)) {
    auto isOwn = [&](size_t other) { return other == index; };
    auto canWait = [&](Operation *user) {
      return user == op->getBlock()->getTerminator() || isInlined(user) ||
             owners.contains(user);
    };
    if (group.empty() || group.size() >= kMaxEpilogue ||
        !isYielded(group.front()) ||
        getDims(group.front()->getResult(0)) != getDims(op->getResult(0)) ||
        !llvm::all_of(demand.groups, isOwn) ||
        !llvm::all_of(op->getUses(), [&](OpOperand &use) {
          return canWait(use.getOwner()) && !kernel::needsMemory(use);
        }))
      continue;
    owners[op] = index;
    group.insert(group.begin(), op);
    return true;
  }
  return false;
}

bool FusionGroups::leaves(Value x, size_t group) const {
  return llvm::any_of(x.getUsers(), [&](Operation *user) {
    return owners.lookup_or(user, SIZE_MAX) != group ||
           (isa<ReshapeOp>(user) && leaves(user->getResult(0), group));
  });
}

/// Whether the operands of `op` that are of its size leave `group` anyway.
bool FusionGroups::readsOnlyWhatIsStored(Operation *op, size_t group) const {
  return llvm::all_of(op->getOperands(), [&](Value x) {
    if (getCount(x) != getCount(op->getResult(0)))
      return true;
    Operation *source = x.getDefiningOp();
    if (source && widens(source) && x.hasOneUse())
      x = source->getOperand(0);
    source = x.getDefiningOp();
    return owners.lookup_or(source, SIZE_MAX) == group && leaves(x, group);
  });
}

/// Whether `op` combines a number with a tensor that is in memory anyway.
bool FusionGroups::scalesStoredTensor(Operation *op) const {
  using enum ElementwiseKind;
  auto binary = dyn_cast<ElementwiseOp>(op);
  if (!binary || !llvm::is_contained({add, sub, mul, div}, binary.getKind()) ||
      !getSplatValue(binary.getRhs()))
    return false;
  Operation *source = skipViews(binary.getLhs()).getDefiningOp();
  return !source || owners.contains(source);
}

/// Whether `op` transposes a map that nothing else reads. Of the two, it is the
/// one that its readers can load in vectors.
bool FusionGroups::isBetterStored(Operation *op) const {
  auto transpose = dyn_cast<TransposeOp>(op);
  Operation *source =
      transpose ? transpose.getInput().getDefiningOp() : nullptr;
  return source && source->hasTrait<Pointwise>() && source->hasOneUse() &&
         !owners.contains(source) && !widens(source) &&
         !isa<kernel::PackOp>(source) &&
         !source->hasAttr(kernel::kRecomputedAttr) &&
         transpose.getPermutation().back() != getRank(transpose) - 1;
}

void FusionGroups::placeProducers(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    if (scoreFunctions.contains(&op)) {
      Demand demand = getDemand(&op);
      inlined[&op] = std::move(demand);
      continue;
    }
    if (!isFusible(&op))
      continue;
    Demand demand = getDemand(&op);
    if (auto owner = owners.find(&op); owner != owners.end()) {
      // These are free for a consumer, and may cost a producer a larger store.
      bool isBetterLater = isa<ReshapeOp>(op) ||
                           (widens(&op) && !demand.needsMemory) ||
                           (!demand.needsMemory && !demand.isReread &&
                            demand.groups.size() == 1 &&
                            readsOnlyWhatIsStored(&op, owner->second));
      if (!isBetterLater || llvm::is_contained(demand.groups, owner->second))
        continue;
      llvm::erase(groups[owner->second], &op);
      owners.erase(owner);
    }

    // A reshape of memory is the same memory, and stays outside of any kernel.
    if (demand.needsMemory && isa<ReshapeOp>(op))
      continue;
    if (joinYieldedMap(&op, demand))
      continue;
    bool isFree = isa<ViewOpInterface, CheckOp>(op) ||
                  op.hasAttr(kernel::kRecomputedAttr) || widens(&op) ||
                  op.getNumOperands() == 0 || getSplatValue(op.getResult(0)) ||
                  (isScalarArithmetic(&op) && demand.depth < kMaxScalarDepth);
    bool repeatsWork =
        demand.isReread || demand.groups.size() > 1 ||
        llvm::sum_of(llvm::make_second_range(demand.evaluations)) >
            kMaxEvaluations;
    isFree |=
        !demand.isReread && !demand.groups.empty() && scalesStoredTensor(&op);
    isFree |= op.hasTrait<Pointwise>() && isPosition(op.getResult(0));
    isFree |= isRelativePosition(&op);
    isFree &= !demand.isReread || !isBetterStored(&op);
    if (!isFree && !repeatsWork && !demand.needsMemory &&
        !demand.groups.empty())
      demand.needsMemory = op.getNumOperands() >= kMaxConcatParts ||
                           ++sizes[demand.groups.front()] > kMaxInlined;
    if (demand.needsMemory || demand.depth > kMaxDepth ||
        demand.reshapes > kMaxReshapes || (repeatsWork && !isFree))
      startGroup(&op);
    else
      inlined[&op] = std::move(demand);
  }
}

/// Whether each of the `rows` rows of the result of `op` reads only its own row
/// of the operand `use`.
static bool staysInRows(OpOperand &use, const Dim &rows) {
  Operation *op = use.getOwner();
  Dims from = getDims(use.get()), to = getDims(op->getResult(0));
  if (isa<ReshapeOp>(op) || op->hasTrait<Pointwise>())
    return product(from) == product(to);
  auto slice = dyn_cast<SliceOp>(op);
  Dim outer = 1;
  for (size_t axis = 0;
       (slice || isa<ConcatOp>(op)) && axis < to.size() &&
       from[axis] == to[axis] && (!slice || slice.getStride()[axis] == 1);
       ++axis)
    if ((outer *= to[axis]) == rows)
      return true;
  return false;
}

/// A normalization has each row's statistics at hand, so a map that only moves
/// elements within rows can be its epilogue too, as a rotary embedding can.
void FusionGroups::attachRowMap(size_t group) {
  SmallVector<Operation *> &members = groups[group];
  auto root =
      members.empty() ? nullptr : dyn_cast<NormalizeOp>(members.front());
  if (!root || root.getAxes() != ArrayRef(getRank(root) - 1))
    return;
  Dim rows = product(ArrayRef<Dim>(getDims(root)).drop_back());
  SetVector<Operation *> ops(members.begin(), members.end());
  Operation *map = nullptr;
  for (size_t i = 0; i < ops.size(); ++i)
    for (OpOperand &use : ops[i]->getUses()) {
      Operation *user = use.getOwner();
      if (ops[i] == map)
        continue;
      bool isMap = owners.contains(user) &&
                   groups[owners.at(user)].size() == 1 && !kernel::isRoot(user);
      if (ops.size() > kMaxEpilogue || (isMap && map && map != user) ||
          !(isMap || isInlined(user) || ops.contains(user)) ||
          !staysInRows(use, rows))
        return;
      map = isMap ? user : map;
      ops.insert(user);
    }
  if (!map || getCount(map->getResult(0)) != getCount(root) ||
      llvm::any_of(llvm::make_range(root->getIterator(), map->getIterator()),
                   mayBindSizes))
    return;
  groups[owners.at(map)].clear();
  members = ops.takeVector();
  llvm::sort(members,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : members) {
    inlined.erase(op);
    owners[op] = group;
  }
}

/// Whether `op` is a little pointwise work of fixed sizes on inputs, weights
/// and the results of `joined`, and so can run at any time after those.
bool FusionGroups::isSmallMapOfInputs(
    Operation *op, const DenseSet<Operation *> &joined) const {
  constexpr size_t kMaxOps = 16;
  SetVector<Operation *> ops;
  ops.insert(op);
  for (size_t i = 0; i < ops.size(); ++i) {
    if (i == kMaxOps ||
        (!ops[i]->hasTrait<Pointwise>() && !isa<ReshapeOp, ConstantOp>(ops[i])))
      return false;
    for (Value x : ops[i]->getOperands()) {
      Operation *source = x.getDefiningOp();
      if (!getCount(x).isConstant())
        return false;
      if (isInlined(source))
        ops.insert(source);
      else if (source && !kernel::isInvariant(x) && !joined.contains(source))
        return false;
    }
  }
  return true;
}

/// Where weights are inputs, each batch norm derives two vectors from its own.
/// Such maps take no time but their launches, so those of one size share one.
void FusionGroups::joinSmallMaps(Block &block) {
  constexpr int64_t kMaxElements = 1 << 12;
  constexpr size_t kMaxMembers = 32;
  struct Family {
    DenseSet<Operation *> joined;
    /// The group that takes the next one.
    size_t group;
  };
  DenseMap<int64_t, Family> families;
  for (Operation &op : block) {
    size_t own = owners.lookup_or(&op, SIZE_MAX);
    if (own == SIZE_MAX || groups[own].size() != 1 || kernel::isRoot(&op) ||
        isa<kernel::PackOp>(op) ||
        !llvm::all_of(op.getUsers(), [&](Operation *user) {
          return isInlined(user) || owners.contains(user);
        }))
      continue;
    int64_t count = getCount(op.getResult(0)).getConstant().value_or(0);
    if (count < 1 || count > kMaxElements)
      continue;
    Family &family = families[count];
    if (!isSmallMapOfInputs(&op, family.joined))
      continue;
    if (family.joined.size() % kMaxMembers == 0) {
      family.group = own;
    } else {
      groups[own].clear();
      groups[owners[&op] = family.group].push_back(&op);
    }
    family.joined.insert(&op);
  }
}

/// Whether all that the map `op` reads from memory is there before `place`.
bool FusionGroups::canRunAt(Operation *op, Operation *place) const {
  SetVector<Operation *> ops;
  ops.insert(op);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value x : ops[i]->getOperands())
      if (Operation *source = x.getDefiningOp(); isInlined(source))
        ops.insert(source);
      else if (source && !source->isBeforeInBlock(place))
        return false;
  return llvm::none_of(
      llvm::make_range(place->getIterator(), op->getIterator()), mayBindSizes);
}

/// A layer's keys and values have one shape, so one kernel writes both.
void FusionGroups::joinAppends(Block &block) {
  DenseMap<Type, Operation *> unpaired;
  for (kernel::AppendOp append : block.getOps<kernel::AppendOp>())
    for (Value part : append.getParts()) {
      Operation *op = part.getDefiningOp(), *&last = unpaired[part.getType()];
      size_t own = owners.at(op);
      if (groups[own].size() != 1)
        continue;
      if (last && last->isBeforeInBlock(op) && canRunAt(op, last)) {
        groups[own].clear();
        groups[owners[op] = owners.at(last)].push_back(op);
        last = nullptr;
      } else {
        last = op;
      }
    }
}

} // namespace mlir::trt
