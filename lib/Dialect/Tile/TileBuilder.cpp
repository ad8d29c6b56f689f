//===- TileBuilder.cpp - Writing tile IR with Dims as indices -------------===//

#include "trt/Dialect/Tile/TileBuilder.h"

#include "mlir/IR/Iterators.h"

namespace mlir::trt::tile {

using Values = TileBuilder::Values;

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

Dim TileBuilder::bind(Value index, const Dim &count) {
  return symbols.bind(index, count);
}

Dim TileBuilder::bind(const Dim &dim, const Dim &count) {
  if (dim.isConstant() || dim.getSymbol())
    return dim;
  return bind(
      build(dim, getIndexType(), getI64IntegerAttr(count.getRange().max)),
      count);
}

Dim TileBuilder::read(Value index) {
  auto op = index.getDefiningOp<IndexOp>();
  if (!op || op.getLimit())
    return bind(index, op ? Dim(op.getLimitAttr().getInt())
                          : Dim::symbol("unbounded"));
  return kernel::substituteLoopIndices(
      op.getValue(),
      llvm::map_to_vector(op.getSymbols(), [&](Value x) { return read(x); }));
}

Values TileBuilder::takeOperands(MutableArrayRef<Dim> dims, size_t first) {
  Values operands;
  for (Dim &dim : dims)
    dim = dim.substitute([&](const Atom &symbol) -> std::optional<Dim> {
      Value value = symbols.lookup(symbol.name);
      if (!value)
        return std::nullopt;
      size_t position = llvm::find(operands, value) - operands.begin();
      if (position == operands.size())
        operands.push_back(value);
      return kernel::getLoopSymbol(first + position, symbol.range);
    });
  return operands;
}

Value TileBuilder::build(Dim dim, Type type, IntegerAttr limit) {
  Values operands = takeOperands(dim, 0);
  if (dim.getSymbol() && !operands.empty() && type.isIndex())
    return operands.front();
  return IndexOp::create(*this, type, getAttr<DimAttr>(dim), operands, limit);
}

Values TileBuilder::get(ArrayRef<Dim> dims) {
  return llvm::map_to_vector(dims, [&](const Dim &dim) { return get(dim); });
}

Value TileBuilder::rebuild(Value value, IRMapping &mapping) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<IndexOp, ReadIndexOp>(op) || mapping.contains(value))
    return mapping.lookupOrDefault(value);
  bool isSame = true;
  for (Value operand : op->getOperands())
    isSame &= rebuild(operand, mapping) == operand;
  // The op of `op`'s block that the insertion point is in, or before.
  Block::iterator here = getInsertionPoint();
  Block *block = getInsertionBlock();
  for (; block && block != op->getBlock();
       block = block->getParentOp()->getBlock())
    here = block->getParentOp()->getIterator();
  if (isSame && block && (here == block->end() || op->isBeforeInBlock(&*here)))
    return value;
  return clone(*op, mapping)->getResult(0);
}

Operation *TileBuilder::cloneWithIndices(Operation &op, IRMapping &mapping) {
  op.walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (!op.isAncestor(operand.getParentBlock()->getParentOp()))
        rebuild(operand, mapping);
  });
  return clone(op, mapping);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void TileBuilder::when(const Dim &condition, function_ref<void()> then,
                       function_ref<void()> otherwise) {
  if (condition.isConstant()) {
    if (function_ref<void()> taken = condition == 0 ? otherwise : then)
      taken();
    return;
  }
  auto branch =
      scf::IfOp::create(*this, holds(condition), static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
  if (otherwise) {
    setInsertionPointToStart(branch.elseBlock());
    otherwise();
  }
}

Values TileBuilder::updateWhen(const Dim &condition, Values values,
                               function_ref<Values()> update) {
  if (condition.isConstant())
    return condition == 0 ? std::move(values) : update();
  auto branch = scf::IfOp::create(*this, ValueRange(values).getTypes(),
                                  holds(condition), true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(*this, values);
  setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(*this, update());
  return branch.getResults();
}

Values TileBuilder::loop(const Dim &end, ValueRange state,
                         function_ref<Values(const Dim &, ValueRange)> body,
                         const Dim &first, int64_t stride) {
  if (first == 0 && (end == 0 || end == 1))
    return end == 0 ? Values(state) : body(0, state);
  Values bounds = get({first, end, stride});
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], state,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(
      *this, body(bind(op.getInductionVar(), end), op.getRegionIterArgs()));
  return op.getResults();
}

void TileBuilder::loop(const Dim &end, function_ref<void(const Dim &)> body,
                       const Dim &first, int64_t stride) {
  auto run = [&](const Dim &index, ValueRange) {
    body(index);
    return Values();
  };
  loop(end, {}, run, first, stride);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

FetchOp TileBuilder::fetch(const Dim &step, int64_t stages, TypeRange tiles,
                           function_ref<void(ValueRange)> copy) {
  auto op = FetchOp::create(*this, tiles, get(step), stages);
  InsertionGuard guard(*this);
  copy(createBlock(&op.getRegion(), {}, tiles,
                   SmallVector<Location>(tiles.size(), getLoc()))
           ->getArguments());
  return op;
}

Value TileBuilder::slice(Value tile, const Dim &row, const Dim &column,
                         int64_t rows, int64_t columns) {
  SharedType type = cast<SharedType>(tile.getType()).resize(rows, columns);
  if (type == tile.getType())
    return tile;
  Values corner = get({row, column});
  return SliceOp::create(*this, type, tile, corner[0], corner[1]);
}

void eraseDeadOps(GridOp grid) {
  grid.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace mlir::trt::tile
