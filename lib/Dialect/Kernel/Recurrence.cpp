//===- Recurrence.cpp - What the recurrent schedule runs ------------------===//

#include "trt/Dialect/Kernel/Recurrence.h"
#include "../Requirements.h"
#include "trt/Dialect/Kernel/Chains.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt::kernel {

/// Whether `view` has the elements of a dense tensor of `sizes`, in order.
static bool isDense(ViewAttr view, ArrayRef<Dim> sizes) {
  return view.getOffset() == 0 && view.getSizes().getDims() == sizes &&
         llvm::all_of(llvm::zip_equal(sizes, view.getStrides().getDims(),
                                      getDenseStrides(sizes)),
                      [](auto axis) {
                        auto [size, stride, dense] = axis;
                        return size == 1 || stride == dense;
                      });
}

/// The input that `x` is a reshape of, also once that is written in linalg.
static BlockArgument findReshapedInput(Value x) {
  x = getStorage(x);
  Operation *op = x.getDefiningOp();
  if (!op || op->getNumRegions() != 1)
    return dyn_cast<BlockArgument>(x);
  Block &body = op->getRegion(0).front();
  auto read = dyn_cast<ExtractOp>(body.front());
  return read && read->getNextNode() == &body.back()
             ? findReshapedInput(read.getTensor())
             : nullptr;
}

std::optional<RecurrentGemm> RecurrentGemm::of(Operation *op) {
  if (!isa<GemmOp, SkinnyGemmOp>(op) || findChained(op))
    return std::nullopt;
  Dims sizes = getDims(op->getResult(0));
  auto gemm = dyn_cast<GemmOp>(op);
  if (op->getNumOperands() != 2 || sizes.size() > 3 ||
      (gemm ? gemm.getTaps() || !isDense(gemm.getLhsView(), sizes)
            : getDims(op->getOperand(0)) != sizes))
    return std::nullopt;
  BlockArgument state = findReshapedInput(op->getOperand(0));
  // TMA copies the first state, and so needs rows of whole vectors.
  int64_t width = sizes.back().getConstant().value_or(0);
  if (!state || !isHalf(state) || product(getDims(state)) != product(sizes) ||
      width == 0 || width % 8 != 0)
    return std::nullopt;
  return RecurrentGemm{state,
                       sizes.size() == 3 ? sizes[0] : 1,
                       sizes[sizes.size() - 2],
                       width,
                       llvm::divideCeilSigned(width, SkinnyGemmOp::kStep),
                       op->getNumResults()};
}

bool RecurrentGemm::isCoveredBy(RecurrentAttr s) const {
  int64_t all = s.getN() / gates * s.getCluster();
  return s.getN() % (8 * gates) == 0 && steps % s.getSplit() == 0 &&
         all % 32 == 0 && all >= steps * SkinnyGemmOp::kStep;
}

/// Whether all that follows from `tensors` in the fusion of `root`, but for the
/// root itself, keeps each element at its position.
static bool keepPositions(ValueRange tensors, Operation *root) {
  SetVector<Value> all(llvm::from_range, tensors);
  Dim count = product(getDims(root->getResult(0)));
  for (size_t i = 0; i < all.size(); ++i) {
    if (product(getDims(all[i])) != count)
      return false;
    for (OpOperand &use : all[i].getUses()) {
      Operation *user = use.getOwner();
      if (user->hasTrait<Pointwise>() || isa<ReshapeOp>(user))
        all.insert(user->getResult(0));
      else if (!isa<YieldOp>(user) && &use != &root->getOpOperand(0))
        return false;
    }
  }
  return true;
}

Dim atIteration(const Dim &dim, LoopOp loop, const Dim &iteration) {
  return dim.substitute([&](const Atom &symbol) -> std::optional<Dim> {
    if (symbol.name == loop.getIndex().getSymbol()->name)
      return iteration;
    return std::nullopt;
  });
}

/// Whether `condition` holds in all iterations if it does in the first and the
/// last, as the bounds of an iterator do.
static bool isLinearBound(const Dim &condition, LoopOp loop) {
  const Atom *atom = condition.getAtom();
  if (!atom || atom->kind != Atom::IsNonNegative)
    return false;
  Dim x = atom->operands[0], first = atIteration(x, loop, 0);
  return x == first + (atIteration(x, loop, 1) - first) * loop.getIndex();
}

std::optional<RecurrentStep> RecurrentStep::of(LoopOp loop) {
  Block *body = loop.getBody();
  auto work = llvm::filter_to_vector(
      llvm::make_pointer_range(body->without_terminator()), [&](Operation *op) {
        if (auto assertion = dyn_cast<AssertOp>(op))
          return !isLinearBound(assertion.getCondition(), loop);
        return !isa<ConstantOp, WeightOp, ReshapeOp>(op);
      });
  auto fusion = work.size() == 1 ? dyn_cast<FusionOp>(work[0]) : nullptr;
  Operation *root = fusion ? fusion.getRoot() : nullptr;
  std::optional<RecurrentGemm> gemm =
      root ? RecurrentGemm::of(root) : std::nullopt;
  if (!gemm || !loop.getCount() || loop.getCondition() || loop.getTrips() ||
      !loop.getSymbols().empty() || !loop.getIterated().empty())
    return std::nullopt;

  // The weights are loaded only once.
  bool hasOwnWeights = false;
  root->getAttrDictionary().walk([&](DimAttr dim) {
    hasOwnWeights |= atIteration(dim.getValue(), loop, 0) != dim.getValue();
  });
  if (hasOwnWeights)
    return std::nullopt;

  RecurrentStep step{fusion, {}, {}};
  for (Value next : loop.getYield().getValues()) {
    auto result = dyn_cast<OpResult>(getStorage(next));
    if (!result || result.getOwner() != fusion ||
        getStrides(result) != getDenseStrides(getDims(result)))
      return std::nullopt;
    step.results.push_back(result.getResultNumber());
  }
  SmallVector<int64_t> sources;
  auto changing = llvm::to_vector_of<Value>(root->getResults());
  for (auto [input, argument] :
       llvm::zip_equal(fusion.getInputs(), fusion.getBody()->getArguments())) {
    auto state = dyn_cast<BlockArgument>(getStorage(input));
    bool isCarried = state && state.getOwner() == body;
    sources.push_back(isCarried ? int64_t{state.getArgNumber()} : -1);
    if (isCarried)
      changing.push_back(argument);
  }
  if (sources[gemm->state.getArgNumber()] < 0 || !keepPositions(changing, root))
    return std::nullopt;
  Builder b(loop);
  step.recurrence = b.getAttr<RecurrenceAttr>(
      loop.getIndexAttr(), loop.getCountAttr(), std::ssize(loop.getInits()),
      b.getDenseI64ArrayAttr(sources));
  return step;
}

RecurrenceAttr findRecurrence(Operation *op) {
  if (!op->hasTrait<OpTrait::SymbolTable>())
    op = op->getParentWithTrait<OpTrait::SymbolTable>();
  return op->getAttrOfType<RecurrenceAttr>(kRecurrenceAttr);
}

LogicalResult verifyRecurrence(Operation *kernel, Operation *root) {
  Requirements require(kernel);
  RecurrenceAttr loop = findRecurrence(kernel);
  func::FuncOp step = getSource(kernel);
  if (!require(loop && loop.getIndex().getValue().getSymbol() &&
                   loop.getSources().size() == step.getNumArguments() &&
                   loop.getStates() <= step.getNumResults(),
               "an index and a source for each input in " + kRecurrenceAttr))
    return require;
  for (auto [input, source] :
       llvm::zip_equal(step.getArguments(), loop.getSources().asArrayRef()))
    require(source < 0
                ? input != RecurrentGemm::of(root)->state
                : source < loop.getStates() &&
                      getElementTypeOrSelf(input) ==
                          getElementTypeOrSelf(step.getResultTypes()[source]),
            "states of their inputs' types, one of them the left operand");
  return require;
}

} // namespace mlir::trt::kernel
