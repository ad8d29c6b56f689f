//===- Verifiers.cpp - What the ops of the tile dialect require -----------===//

#include "../Requirements.h"
#include "trt/Dialect/Kernel/Halo.h"
#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Dialect/Kernel/Skinny.h"
#include "trt/Dialect/Tile/Tile.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt::tile {

namespace {
/// Every op but the grid stands in one, with tiles that its groups can hold.
class InGrid : public Requirements {
public:
  explicit InGrid(Operation *op)
      : Requirements(op), grid(op->getParentOfType<GridOp>()) {
    if (!(*this)(grid != nullptr, "to stand in a tile.grid"))
      return;
    for (Type type : op->getResultTypes())
      if (isInRegisters(type) || isa<OperandType>(type))
        (*this)(Shape(type).layout.getWarps() ==
                    static_cast<int64_t>(grid.getWarps()),
                "a layout of as many warps as a group has");
  }

  bool hasProducer() { return grid && grid.getProducer(); }
  uint64_t getCluster() { return grid ? grid.getCluster() : 1; }

private:
  GridOp grid;
};
} // namespace

/// Whether `dims` name no operand beyond the `count`th.
static bool areBound(ArrayRef<Dim> dims, size_t count) {
  bool bound = true;
  for (const Dim &dim : dims)
    dim.walkSymbols([&](const Atom &symbol) {
      StringRef name = symbol.name;
      size_t position = 0;
      if (name.consume_front("$"))
        bound &= !name.getAsInteger(10, position) && position < count;
    });
  return bound;
}

static bool isInput(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && isa<func::FuncOp>(argument.getOwner()->getParentOp());
}

static bool haveSameRows(Type a, Type b) {
  return Shape(a).rows == Shape(b).rows && Shape(a).layout == Shape(b).layout;
}

//===----------------------------------------------------------------------===//
// The grid and its results
//===----------------------------------------------------------------------===//

LogicalResult GridOp::verify() {
  Requirements require(*this);
  require(
      getBody()->getNumArguments() == 4 &&
          llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<IndexType>),
      "four indices as the body's arguments");
  for (uint64_t count : {getWarps(), getGroups(), getResident(), getCluster()})
    require(count >= 1 && count <= 32,
            "1 to 32 warps, groups, resident blocks and blocks in a cluster");
  require(kernel::isForGPU(*this), "a GPU as the target");
  require(!getProducer() || (kernel::hasWgmma(*this) && getWarps() % 4 == 0),
          "wgmma and whole warpgroups beside a producer");
  return require;
}

LogicalResult IndexOp::verify() {
  InGrid require(*this);
  require(areBound(getValue(), getSymbols().size()),
          "an operand for each symbol");
  return require;
}

LogicalResult ReadIndexOp::verify() {
  InGrid require(*this);
  require(isInput(getSource()) &&
              std::ssize(getIndex()) == getRank(getSource()),
          "an input of the kernel, and an index for each axis");
  return require;
}

LogicalResult AwaitInputsOp::verify() { return InGrid(*this); }

LogicalResult OutputOp::verify() {
  InGrid require(*this);
  require(isInRegisters(getType().getTile()), "a tile in registers");
  if (require(!getRoots().empty() && llvm::all_equal(getRoots().getTypes()),
              "roots of one type"))
    require(std::ssize(getCorner()) == getRank(getRoots()[0]) &&
                getRowAxis() + 1 < getCorner().size(),
            "an index for each axis, and rows along another than the last");
  require(llvm::is_contained<uint64_t>({0, 8, 16}, getRun()),
          "a run of 0, 8 or 16");
  require(getPacked() == 1 || (getPacked() > 0 && !getPartials() &&
                               getRowAxis() + 2 < getCorner().size()),
          "an axis to pack into the rows, and no partials with it");
  require(!getRows() || (getPacked() == 1 && !getStaging()),
          "no limit on rows that are packed or staged");
  if (succeeded(require) && getPartials()) {
    auto grid = (*this)->getParentOfType<GridOp>();
    Shape tile(getType().getTile());
    auto groups = static_cast<int64_t>(grid.getGroups());
    int64_t bytes = getPartials().getType().getBytes(),
            part = kernel::getPartialsBytes(tile.columns, tile.rows, 1);
    if (getRing())
      require(bytes % part == 0 && groups % (bytes / part) == 0,
              "partials with room for a tile of each part of the sum");
    else
      require(bytes == groups * (grid.getCluster() > 1
                                     ? 4 * tile.rows * tile.columns
                                     : part),
              "partials with room for a tile of each group");
  }
  if (getRing()) {
    auto ring = getRing().getDefiningOp<RingOp>();
    require(ring && ring.getRemote() && getIteration() && getPartials() &&
                kernel::findRecurrence(*this),
            "a remote ring, an iteration and partials, in a recurrent kernel");
  }
  if (succeeded(require) && getHalo()) {
    auto gemm = getRoots()[0].getDefiningOp<kernel::GemmOp>();
    require(gemm && kernel::Halo::of(gemm) && !getStaging(),
            "a halo only for a convolution that allows one, and no staging");
  }
  require(!getOnChip() || getStaging(), "staging, to stay on chip");
  if (succeeded(require) && getStaging()) {
    SharedType staging = getStaging().getType();
    Shape tile(getType().getTile());
    auto gemm = getRoots()[0].getDefiningOp<kernel::GemmOp>();
    require(
        gemm && !getPartials() && getRun() == gemm.getRun() &&
            tile.getWarpColumns() == tile.columns &&
            staging.getRows() == tile.rows &&
            staging.getSwizzle() == hopper::getStoreBytes(gemm, tile.columns) &&
            staging.getElementBytes() ==
                kernel::getElementBytes(kernel::getWholeResultTypes(gemm)[0]),
        "staging for the tile's rows of a result that TMA can store");
  }
  return require;
}

LogicalResult StoreOp::verify() {
  InGrid require(*this);
  if (!require(getOutput().getDefiningOp<OutputOp>() != nullptr,
               "the result of a tile.output"))
    return require;
  Shape whole(getOutput().getType().getTile());
  int64_t rows = 0;
  for (Type type : getTiles().getTypes()) {
    Shape part(type);
    rows += part.rows;
    require(part.columns == whole.columns && part.layout == whole.layout &&
                part.element == whole.element,
            "tiles of the output's columns, type and layout");
  }
  auto output = getOutput().getDefiningOp<OutputOp>();
  require(output.getRing() ? rows > 0 && whole.rows % rows == 0
                           : rows == whole.rows,
          "as many rows as the output has");
  return require;
}

//===----------------------------------------------------------------------===//
// From global to shared memory
//===----------------------------------------------------------------------===//

LogicalResult FetchOp::verify() {
  InGrid require(*this);
  require(getNumResults() > 0 &&
              llvm::equal(getBody()->getArgumentTypes(), getResultTypes()),
          "a block argument for each tile");
  require(getStages() >= 1 && getStages() <= 16, "1 to 16 stages");
  return require;
}

LogicalResult CopyOp::verify() {
  InGrid require(*this);
  SharedType tile = getTile().getType();
  size_t rank = getView().getSizes().getDims().size();
  kernel::TapsAttr taps = getTapsAttr();
  require((*this)->getParentOfType<FetchOp>() ||
              (*this)->getParentOfType<FillOp>(),
          "to stand in a tile.fetch or a tile.fill");
  require(isInput(getSource()) &&
              kernel::getElementBytes(getSource().getType()) ==
                  tile.getElementBytes(),
          "an input of the kernel, with elements as wide as the tile's");
  require(rank >= 2 && getView().getStrides().getDims().size() == rank &&
              getCorner().size() == (taps ? 2 : rank),
          "an index for each axis of the view, or a pixel and a channel");
  require(taps ? getTap().size() + 2 == rank &&
                     std::ssize(getTap()) == taps.getSizes().size()
               : getTap().empty(),
          "an offset for each spatial axis of the taps");
  require(tile.getColumns() % tile.getPanelColumns() == 0, "whole panels");
  require(getMulticast() == 1 || getMulticast() == require.getCluster(),
          "a multicast to the whole cluster");
  require(getPacked() == 1 ||
              (getPacked() > 0 && rank > 2 && !taps && getMulticast() == 1 &&
               tile.getFilledRows() % getPackedRows(getPacked()) == 0),
          "to pack a plain box into whole rows");
  if (getWholeAxes() != 0)
    require(getWholeAxes() + 2 <= rank && !taps && getPacked() == 1 &&
                getMulticast() > 0 && kernel::hasTMA(*this) &&
                product(getWholeSizes()).getConstant().value_or(0) > 0 &&
                countOwnRows() % product(getWholeSizes()) == 0,
            "TMA, and rows that the whole axes of a plain box divide");
  return require;
}

LogicalResult PrefetchOp::verify() {
  InGrid require(*this);
  require(isInput(getSource()), "an input of the kernel");
  require(getCorner().size() >= 2 &&
              getCorner().size() == getView().getSizes().getDims().size(),
          "an index for each axis of the view");
  require(require.hasProducer(), "a grid with a producer");
  return require;
}

LogicalResult SliceOp::verify() {
  InGrid require(*this);
  SharedType whole = getTile().getType(), part = getType();
  auto countRows = [](SharedType tile) {
    return (tile.getPanels() - 1) * tile.getPitch() + tile.getRows();
  };
  require(part.getElementType() == whole.getElementType() &&
              part.getSwizzle() == whole.getSwizzle() &&
              part.getRows() <= whole.getRows() &&
              (part.getColumns() <= whole.getColumns() ||
               part.getPitch() < whole.getPitch()) &&
              countRows(part) <= countRows(whole),
          "a part of the tile, with its type and swizzle");
  return require;
}

LogicalResult RingOp::verify() {
  InGrid require(*this);
  require(getSharers() == 1 || getSharers() == require.getCluster(),
          "one sharer, or the whole cluster");
  require(!getRemote() || require.getCluster() > 1, "a cluster to be remote");
  return require;
}

LogicalResult TurnsOp::verify() {
  InGrid require(*this);
  require(require.hasProducer(), "a grid with a producer");
  return require;
}

LogicalResult PartialsOp::verify() {
  InGrid require(*this);
  require(getType().getBytes() > 0, "a positive size");
  return require;
}

LogicalResult StagingOp::verify() {
  InGrid require(*this);
  require(require.hasProducer(), "a grid with a producer");
  return require;
}

LogicalResult RolesOp::verify() {
  InGrid require(*this);
  require(require.hasProducer(), "a grid with a producer");
  return require;
}

/// Whether `op` stands in the given region of a `tile.roles`.
static bool hasRole(Operation *op, Region &(RolesOp::*role)()) {
  auto roles = op->getParentOfType<RolesOp>();
  return roles && (roles.*role)().isAncestor(op->getParentRegion());
}

static void verifyRing(Requirements &require, TypedValue<RingType> ring,
                       std::optional<TypeRange> tiles = std::nullopt) {
  require(ring.getDefiningOp<RingOp>() != nullptr, "the result of a tile.ring");
  require(!tiles || llvm::equal(*tiles, ring.getType().getTiles()),
          "the tiles of the ring");
}

LogicalResult FillOp::verify() {
  InGrid require(*this);
  verifyRing(require, getRing(), TypeRange(getBody()->getArguments()));
  require(!require.hasProducer() || hasRole(*this, &RolesOp::getProducer),
          "to stand in the producer");
  return require;
}

LogicalResult CommitOp::verify() {
  InGrid require(*this);
  require(!require.hasProducer(), "a grid without a producer");
  return require;
}

LogicalResult WaitOp::verify() {
  InGrid require(*this);
  verifyRing(require, getRing(), TypeRange(getTiles()));
  return require;
}

LogicalResult ReleaseOp::verify() {
  InGrid require(*this);
  verifyRing(require, getRing());
  if (require(hasRole(*this, &RolesOp::getConsumers), "to stand in a consumer"))
    require(getRing().getDefiningOp<RingOp>().getReaders() > 0,
            "a ring with readers");
  return require;
}

LogicalResult DrainOp::verify() {
  InGrid require(*this);
  verifyRing(require, getRing());
  require(hasRole(*this, &RolesOp::getProducer), "to stand in the producer");
  return require;
}

//===----------------------------------------------------------------------===//
// Between groups and blocks
//===----------------------------------------------------------------------===//

static LogicalResult verifyTurn(Operation *op, Value turns) {
  InGrid require(op);
  require(turns.getDefiningOp<TurnsOp>() != nullptr,
          "the result of a tile.turns");
  return require;
}

LogicalResult TakeTurnOp::verify() { return verifyTurn(*this, getTurns()); }
LogicalResult PassTurnOp::verify() { return verifyTurn(*this, getTurns()); }

static LogicalResult verifySlot(Operation *op, ValueRange tiles,
                                TypedValue<PartialsType> partials) {
  InGrid require(op);
  int64_t bytes = 0;
  for (Type type : tiles.getTypes()) {
    require(Shape(type).element.isF32(), "tiles of f32");
    bytes += countRegisters(type) * 4 * 32;
  }
  require(require.getCluster() > 1 && partials.getDefiningOp<PartialsOp>(),
          "the partials of a cluster");
  require(bytes > 0 && bytes % (16 * 32) == 0 &&
              partials.getType().getBytes() % bytes == 0,
          "whole slots of a multiple of four registers");
  return require;
}

LogicalResult SendOp::verify() {
  return verifySlot(*this, getTiles(), getPartials());
}

LogicalResult ReceiveOp::verify() {
  return verifySlot(*this, getTiles(), getPartials());
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

static bool multiplies(const kernel::Target &target, Type type) {
  if (type.isF32() || type.isBF16())
    return target.hasBF16();
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return target.hasFP8();
  return type.isF16() || type.isInteger(8);
}

static bool isCoalesced(Type tile) {
  auto operand = dyn_cast_if_present<OperandType>(tile);
  return operand && operand.getCoalesced();
}

LogicalResult MmaOp::verify() {
  InGrid require(*this);
  Shape left(getLhs().getType()), right(getRhs().getType()), sum(getType());
  auto lhs = dyn_cast<OperandType>(getLhs().getType()),
       rhs = dyn_cast<OperandType>(getRhs().getType());
  int64_t bytes = kernel::getElementBytes(left.element);
  if (getTransposed())
    std::swap(right.rows, right.columns);
  kernel::Target target = kernel::getTarget(*this);
  require(multiplies(target, left.element) &&
              multiplies(target, right.element) &&
              (left.element == right.element ||
               (bytes == 1 && kernel::getElementBytes(right.element) == 1 &&
                left.element.isInteger() == right.element.isInteger())),
          "operands that the target's tensor cores multiply");
  require(left.element.isInteger() ? sum.element.isInteger(32)
                                   : sum.element.isF32(),
          "a result of i32 for integers, and else of f32");
  require(left.rows == sum.rows && right.rows == sum.columns &&
              sum.columns >= 8 && left.columns == right.columns &&
              left.columns * bytes % kSliceBytes == 0,
          "operands of the result's rows and columns, and one multiple of 32 "
          "bytes along K");
  require(!getAccumulator() || getAccumulator().getType() == getType(),
          "an accumulator of the result's type");
  require((!lhs || (!lhs.getRight() && left.layout == sum.layout)) &&
              (!rhs || (rhs.getRight() && right.layout == sum.layout)) &&
              (lhs && lhs.getBlocked()) == (rhs && rhs.getBlocked()),
          "a left and a right operand in the result's layout, in one order");
  require(!isCoalesced(lhs), "a tile.shuffle after a coalesced load");
  require(!getTransposed() || (!rhs && bytes == 2),
          "a transposed operand of 16 bits in shared memory");
  require(!getPromoted() || (getAccumulator() && !rhs && !getAsync()),
          "a promoted MMA to have an accumulator and a right operand in shared "
          "memory, and not to be async");
  if (require.hasProducer())
    require(!rhs && sum.layout.getColumnWarps() == 1 && sum.columns <= 256,
            "a right operand in shared memory, and whole rows of at most 256 "
            "columns in each warp, for wgmma");
  else
    require(!getAsync() && (rhs || sum.getWarpColumns() % 16 == 0),
            "no async MMA and a multiple of 16 columns in each warp, for "
            "mma.sync");
  return require;
}

static LogicalResult verifyHandOver(Operation *op) {
  InGrid require(op);
  require(op->getOperandTypes() == op->getResultTypes(),
          "a result for each tile");
  require(require.hasProducer(), "a grid with a producer");
  return require;
}

LogicalResult FenceOp::verify() { return verifyHandOver(*this); }
LogicalResult AwaitOp::verify() { return verifyHandOver(*this); }

LogicalResult ReadOp::verify() {
  InGrid require(*this);
  Shape from(getTile().getType()), to(getType());
  if (getTransposed())
    std::swap(from.rows, from.columns);
  bool hasShape = from.rows == to.rows && from.columns == to.columns &&
                  from.element == to.element;
  int64_t bytes = to.columns * kernel::getElementBytes(to.element);
  if (getType().getBlocked())
    require(hasShape && getType().getRight() && isHalf(to.element) &&
                !getTransposed() && to.layout.getWarps() == 1 &&
                to.columns % 32 == 0,
            "a blocked right operand of the tile's shape, in one warp");
  else
    require(hasShape && countRegisters(getType()) % 4 == 0 &&
                (getType().getRight() ? bytes == kSliceBytes
                                      : bytes % kSliceBytes == 0),
            "an operand of the tile's shape, with 32 bytes along K, or on the "
            "left a multiple of that");
  require(!getTransposed() || (getType().getRight() && isHalf(to.element)),
          "a transposed operand of 16 bits on the right");
  return require;
}

LogicalResult PackOp::verify() {
  InGrid require(*this);
  Shape from(getTile().getType()), to(getType());
  require(haveSameRows(getTile().getType(), getType()) &&
              from.columns == to.columns && to.columns % 16 == 0 &&
              to.layout.getColumnWarps() == 1 && from.element.isF32() &&
              isHalf(to.element) && !getType().getRight(),
          "a tile of f32, and a left operand of its shape in 16 bits");
  return require;
}

LogicalResult UnpackOp::verify() {
  InGrid require(*this);
  Shape from(getTile().getType()), to(getType());
  require(haveSameRows(getTile().getType(), getType()) && from.rows == 16 &&
              from.columns == 1 && to.columns == 1 && isHalf(from.element) &&
              to.element.isF32() && !getTile().getType().getRight(),
          "one column of a left operand in 16 bits, and that column in f32");
  return require;
}

LogicalResult LoadOp::verify() {
  InGrid require(*this);
  Shape shape(getType());
  int64_t words = countRegisters(getType());
  require(shape.rows == 16 && (shape.columns == 1 || words % 4 == 0),
          "16 rows, of one column or of whole vectors");
  if (getRank(getSource()) == 2)
    require(
        getIndex().size() == 2 && isCoalesced(getType()) &&
            llvm::any_of(getSource().getUsers(), llvm::IsaPred<kernel::GemmOp>),
        "a column and a term of a GEMM's weights, for a coalesced operand");
  else
    require(std::ssize(getIndex()) + (shape.columns == 1 ? 2 : 3) ==
                getRank(getSource()),
            "an index for each axis above a warp's");
  require(isInput(getSource()), "an input of the kernel");
  return require;
}

LogicalResult ShuffleOp::verify() {
  InGrid require(*this);
  OperandType from = getTile().getType();
  require(from.getCoalesced() &&
              getType() ==
                  OperandType::get(getContext(), from.getRows(),
                                   from.getColumns(), from.getElementType(),
                                   from.getLayout(), /*right=*/false,
                                   /*blocked=*/true, /*coalesced=*/false),
          "a coalesced operand, and a blocked one of its shape");
  return require;
}

LogicalResult DecodeOp::verify() {
  InGrid require(*this);
  Shape codes(getCodes().getType()), result(getType());
  require((codes.element.isInteger(4) || codes.element.isInteger(8) ||
           isa<Float8E4M3FNType, Float8E5M2Type>(codes.element)) &&
              isHalf(result.element),
          "codes of 4 or 8 bits, and a result of 16");
  require(codes.rows == 16 && result.rows == 16 && getColumn() % 16 == 0 &&
              result.columns % 16 == 0 &&
              getColumn() + result.columns <=
                  static_cast<uint64_t>(codes.columns),
          "whole slices of the codes' 16 rows");
  require(!getZeros() ||
              (codes.element.isInteger() &&
               getZeros().getType().getElementType() == result.element),
          "zeros only for integers, and of the result's type");
  return require;
}

//===----------------------------------------------------------------------===//
// Elements and rows
//===----------------------------------------------------------------------===//

LogicalResult EvaluateOp::verify() {
  InGrid require(*this);
  Type computed = kernel::getComputeType(getSource().getType());
  require(std::ssize(getIndex()) == getRank(getSource()),
          "an index for each axis of the source");
  require(areBound(getIndex(), 2 + getSymbols().size()) &&
              areBound(getMask(), 2 + getSymbols().size()),
          "an operand for each symbol");
  require(!getScores() || getScores().getType() == getType(),
          "scores of the result's type");
  if (auto operand = dyn_cast<OperandType>(getType()))
    require((operand.getRight() || operand.getRows() == 16) &&
                operand.getBlocked() && computed.isF32() &&
                isHalf(operand.getElementType()) &&
                operand.getLayout().getWarps() == 1 &&
                operand.getColumns() % 32 == 0,
            "a blocked operand of 16 bits, in one warp");
  else
    require(Shape(getType()).element == computed && !getRemainder(),
            "a result of the type that the source is computed in");
  return require;
}

LogicalResult IotaOp::verify() {
  InGrid require(*this);
  require(areBound(getValue(), 2 + getSymbols().size()),
          "an operand for each symbol");
  require(getType().getElementType().isInteger(), "a result of integers");
  return require;
}

LogicalResult ReduceOp::verify() {
  InGrid require(*this);
  Shape from(getTile().getType()), to(getType());
  require(getKind() == ReduceKind::sum || getKind() == ReduceKind::max,
          "a sum or a maximum");
  require(haveSameRows(getTile().getType(), getType()) && to.columns <= 4 &&
              to.columns < from.columns && from.element == to.element,
          "a result with the tile's rows and type, in one or four columns");
  require(!getInitial() ||
              (getInitial().getType() == getType() && to.columns == 4),
          "an initial value of the result's type, in four columns");
  return require;
}

LogicalResult BroadcastOp::verify() {
  InGrid require(*this);
  Shape from(getTile().getType());
  require(haveSameRows(getTile().getType(), getType()) && from.columns == 1 &&
              from.element == getType().getElementType(),
          "one column with the result's rows and type");
  return require;
}

LogicalResult AnyOp::verify() {
  InGrid require(*this);
  require(getTile().getType().getElementType().isInteger(1), "a tile of i1");
  return require;
}

} // namespace mlir::trt::tile
