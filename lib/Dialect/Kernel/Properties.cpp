//===- Properties.cpp - What passes ask about fusions ---------------------===//

#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Kernel.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::trt::kernel {

SmallVector<Operation *> getKernels(ModuleOp module) {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(*module.getBody()),
      [](Operation *op) { return op->hasTrait<OpTrait::SymbolTable>(); });
}

func::FuncOp getSource(Operation *kernel) {
  auto functions = kernel->getRegion(0).getOps<func::FuncOp>();
  return kernel->hasAttr(kScheduleAttr) && llvm::hasSingleElement(functions)
             ? *functions.begin()
             : nullptr;
}

bool isConstantInput(Value input) {
  auto argument = cast<BlockArgument>(input);
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
             .getArgAttr(argument.getArgNumber(), kConstantAttr) != nullptr;
}

RankedTensorType getDeclaredType(BlockArgument input) {
  auto declared =
      cast<func::FuncOp>(input.getOwner()->getParentOp())
          .getArgAttrOfType<TypeAttr>(input.getArgNumber(), kDeclaredTypeAttr);
  return cast<RankedTensorType>(declared ? declared.getValue()
                                         : input.getType());
}

ShapeAttr findCacheLayout(Operation *op) {
  auto network = op->getParentOfType<func::FuncOp>();
  return network ? network->getAttrOfType<ShapeAttr>(kCacheLayoutAttr)
                 : nullptr;
}

llvm::StringMap<Atom> getInputSymbols(func::FuncOp network) {
  llvm::StringMap<Atom> symbols;
  for (BlockArgument input : network.getArguments())
    for (Type type : {input.getType(), Type(getDeclaredType(input))})
      for (const Dim &size : getDims(type))
        size.walkSymbols([&](const Atom &symbol) {
          symbols.try_emplace(symbol.name, symbol);
        });
  return symbols;
}

bool endsInBytes(Value x, int depth) {
  return depth > 0 && llvm::all_of(x.getUsers(), [&](Operation *user) {
           return isa<QuantizeOp>(user) ||
                  ((user->hasTrait<Pointwise>() || isa<ReshapeOp>(user)) &&
                   endsInBytes(user->getResult(0), depth - 1));
         });
}

void updateSignature(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.back().getOperandTypes()));
}

std::string describeSchedule(Attribute schedule) {
  std::string text;
  llvm::raw_string_ostream(text) << schedule;
  return StringRef(text).split('.').second.str();
}

bool isRoot(Operation *op) {
  if (op->hasTrait<Reduction>())
    return !op->hasAttr(kRecomputedAttr);
  return op->hasTrait<Contraction>() ||
         isa<ScatterOp, ScanOp, ReduceSegmentsOp, MergeOp, SuppressOp>(op);
}

bool isPartial(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && op->hasAttr(kPartialAttr);
}

SmallVector<Type> getWholeResultTypes(Operation *root) {
  if (GemmOp next = findChainedGemm(root))
    return {next.getLhsType()};
  SmallVector<Type> types;
  for (Value result : root->getBlock()->getTerminator()->getOperands())
    if (!isPartial(result) && result != root->getOperand(0))
      types.push_back(result.getType());
  return types;
}

ScatterOp findScatter(FusionOp fusion, unsigned number) {
  return fusion.getBody()->back().getOperand(number).getDefiningOp<ScatterOp>();
}

SetVector<Operation *> findScoreFunction(ScoresOp scores) {
  SetVector<Operation *> ops;
  ops.insert(scores);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Operation *user : ops[i]->getUsers())
      if (!isa<AttentionOp>(user))
        ops.insert(scores->getBlock()->findAncestorOpInBlock(*user));
  return ops;
}

SetVector<Operation *> findScoreFunctions(Block &block) {
  SetVector<Operation *> ops;
  for (ScoresOp scores : block.getOps<ScoresOp>())
    ops.insert_range(findScoreFunction(scores));
  return ops;
}

bool needsMemory(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto attention = dyn_cast<AttentionOp>(user))
    return use.getOperandNumber() < 3 || use.get() == attention.getSpans() ||
           use.get() == attention.getRowSpans();
  if (isa<SkinnyGemmOp>(user))
    return use.getOperandNumber() > 0;
  if (isa<ReduceSegmentsOp>(user))
    return use.getOperandNumber() == 2;
  return isa<GemmOp, MergeOp, SearchOp, SuppressOp>(user) ||
         (isa<ScatterOp>(user) && use.getOperandNumber() == 0);
}

int64_t countLoadedRows(GemmOp op, int64_t m, int64_t k) {
  if (!hasWgmma(op) || k * getElementBytes(op.getLhsType()) < 128)
    return m;
  return (std::clamp<int64_t>(op.getRows().getRange().max, 1, m) + 7) / 8 * 8;
}

int64_t getElementBytes(Type type) {
  return llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
                          8);
}

Type getComputeType(Type type) {
  type = getElementTypeOrSelf(type);
  unsigned width = type.getIntOrFloatBitWidth();
  if (isa<IntegerType>(type))
    return IntegerType::get(type.getContext(), width);
  return width < 32 ? Float32Type::get(type.getContext()) : type;
}

Dims getStrides(Value tensor) {
  if (auto fusion = tensor.getDefiningOp<FusionOp>())
    return getStrides(fusion.getBody()->back().getOperand(
        cast<OpResult>(tensor).getResultNumber()));
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    if (auto function =
            dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp()))
      if (auto strides = function.getArgAttrOfType<ShapeAttr>(
              argument.getArgNumber(), kStridesAttr))
        return Dims(strides.getDims());
  Dims sizes = getDims(tensor);
  if (auto pack = tensor.getDefiningOp<PackOp>(); pack && pack.getAligned())
    sizes.back() = roundUp(sizes.back(), 16 / getElementBytes(pack.getType()));
  return getDenseStrides(sizes);
}

Dim getBytes(Value tensor) {
  Dims sizes = getDims(tensor);
  Dim elements = sizes.empty() ? 1 : sizes[0] * getStrides(tensor)[0];
  return elements * getElementBytes(tensor.getType());
}

bool isHalf(Value tensor) {
  return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(tensor));
}

Value getStorage(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

bool isWeights(Value tensor) {
  return isa_and_present<ConstantOp, WeightOp>(
      getStorage(tensor).getDefiningOp());
}

bool isInvariant(Value tensor) {
  auto input = dyn_cast<BlockArgument>(getStorage(tensor));
  if (!input)
    return isWeights(tensor);
  // In the tuner's trials, an input with strides stands for a kernel's result.
  auto network = dyn_cast<func::FuncOp>(input.getOwner()->getParentOp());
  return network && isForGPU(network) &&
         cast<ShapedType>(input.getType()).hasStaticShape() &&
         !network.getArgAttr(input.getArgNumber(), kStridesAttr);
}

size_t getInnermostAxis(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  size_t axis = a.size() - 1;
  while (axis > 0 && a[axis] == 1 && b[axis] == 1)
    --axis;
  return axis;
}

Dim getLoopSymbol(size_t position, Interval range) {
  return Dim::symbol("$" + std::to_string(position), range);
}

Dims getLoopIndices(ArrayRef<Dim> sizes) {
  Dims indices;
  for (const Dim &size : sizes) {
    int64_t limit = size.getRange().max;
    if (limit != Interval::kMax)
      limit = std::max<int64_t>(limit - 1, 0);
    indices.push_back(getLoopSymbol(indices.size(), {0, limit}));
  }
  return indices;
}

Dim substituteLoopIndices(const Dim &dim, ArrayRef<Dim> values) {
  return dim.substitute([&](const Atom &symbol) -> std::optional<Dim> {
    StringRef name = symbol.name;
    size_t position = 0;
    if (!name.consume_front("$") || name.getAsInteger(10, position))
      return std::nullopt;
    return values[position];
  });
}

} // namespace mlir::trt::kernel
