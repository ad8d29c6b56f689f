//===- CpAsync.cpp - Copies that all threads of a block make --------------===//
//
// Each thread copies pieces of 16 bytes. Before sm_80 there is no cp.async, so
// it loads them at the fill and stores them at the commit.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt::tile {

static constexpr int64_t kPieceBytes = 16;

/// Where a piece comes from, in elements. It has the first `length` elements
/// from there on if it `exists`, and zeros for the rest.
struct Lowering::Source {
  Dim offset, exists, length;
};

//===----------------------------------------------------------------------===//
// Groups of copies
//===----------------------------------------------------------------------===//

/// Copies in one burst would hold up the reads that queue behind them. So there
/// is a part for each block of rows in the first MMAs before the commit.
void Lowering::spread(FillOp op) {
  int64_t blocks = 0;
  for (Operation *next = op->getNextNode();
       next && !isa<CommitOp, scf::IfOp, scf::ForOp>(next);
       next = next->getNextNode())
    if (auto mma = dyn_cast<MmaOp>(next))
      blocks += Shape(mma.getType()).getBlocks() * mma.getDepth() *
                kernel::getElementBytes(Shape(mma.getLhs().getType()).element) /
                kSliceBytes;
  bool isAtOnce = blocks == 0 || target.copy == kernel::TileCopy::Registers;
  spreads.push_back(
      {op,
       isAtOnce ? 1 : static_cast<int64_t>(llvm::divideCeil(3 * blocks, 4))});
  if (isAtOnce)
    copyNextPart();
}

void Lowering::copyNextPart() {
  for (Spread &each : spreads) {
    llvm::SaveAndRestore<const Spread *> present(presentSpread, &each);
    lower(*each.op.getBody());
    ++each.done;
  }
  llvm::erase_if(spreads,
                 [](const Spread &each) { return each.done == each.parts; });
}

void Lowering::finishCopies() {
  while (!spreads.empty())
    copyNextPart();
  for (const auto &[words, address, isWanted] : std::exchange(staged, {})) {
    Fragment operands{b.holds(isWanted), address};
    for (int64_t i : llvm::seq(4))
      operands.push_back(LLVM::ExtractElementOp::create(b, words, b.getI32(i)));
    buildEffectfulPTX(b, {}, "@$0 st.shared.v4.b32 [$1], {$2, $3, $4, $5};",
                      "b,r,r,r,r,r", operands);
  }
}

void Lowering::lower(CommitOp) {
  finishCopies();
  if (target.copy == kernel::TileCopy::CpAsync)
    NVVM::CpAsyncCommitGroupOp::create(b);
}

void Lowering::awaitCopies(int64_t stages) {
  finishCopies();
  if (target.copy == kernel::TileCopy::CpAsync)
    NVVM::CpAsyncWaitGroupOp::create(b, std::max<int64_t>(stages - 2, 0));
}

//===----------------------------------------------------------------------===//
// Pieces
//===----------------------------------------------------------------------===//

void Lowering::copyPiece(Value address, Value input, const Source &source,
                         const Dim &isWanted) {
  int64_t bytes = kernel::getElementBytes(input.getType()),
          unit = kPieceBytes / bytes;
  Value from =
      b.offset(b.getPointer(input), source.offset, b.getIntegerType(8 * bytes));
  bool isAllOrNothing = source.length.isMultipleOf(unit);
  Dim isRead = source.exists * isLess(0, source.length);
  Dim extent = source.exists * min(max(source.length, 0), unit) * bytes;
  if (target.copy == kernel::TileCopy::CpAsync) {
    // The last operand is the number of bytes to read or, more cheaply, whether
    // to read none.
    buildEffectfulPTX(
        b, {}, "@$0 cp.async.cg.shared.global.L2::128B [$1], [$2], 16, $3;",
        isAllOrNothing ? "b,r,l,b" : "b,r,l,r",
        {b.holds(isWanted), address, from,
         isAllOrNothing ? !b.holds(isRead) : b.getI32(extent)});
    return;
  }
  // An aligned piece with one valid byte can be read whole.
  Fragment words = buildRegisters(
      b, b.getI32Type(), 4,
      "mov.b32 $0, 0; mov.b32 $1, 0; mov.b32 $2, 0; mov.b32 $3, 0; "
      "@$4 ld.global.v4.b32 {$0, $1, $2, $3}, [$5];",
      "=r,=r,=r,=r,b,l", {b.holds(isWanted * isRead), from});
  Value piece = LLVM::PoisonOp::create(b, VectorType::get(4, b.getI32Type()));
  for (int64_t i : llvm::seq(4)) {
    Scalar word(b, words[i], /*isUnsigned=*/true);
    if (!isAllOrNothing) {
      Scalar bits = b.getI32(8 * min(max(extent - 4 * i, 0), 4));
      word = bits.equals(32).choose(
          word, word & ((word.like(1) << (bits & bits.like(31))) - 1));
    }
    piece = LLVM::InsertElementOp::create(b, piece, word, b.getI32(i));
  }
  staged.emplace_back(piece, address, isWanted);
}

/// What does not depend on the tap is computed once, before the loop. A pixel
/// beyond the last repeats that one.
Lowering::Source Lowering::locateInWindow(CopyOp op, const Dim &row,
                                          const Dim &column) {
  // Computes `dim` here, and not again as a part of each sum that has it.
  auto keep = [&](const Dim &dim) {
    return b.bind(dim, Dim::symbol("unbounded"));
  };
  kernel::TapsAttr taps = op.getTapsAttr();
  ArrayRef<Dim> image = op.getView().getSizes().getDims(),
                strides = op.getView().getStrides().getDims().drop_back();
  Dims corner = getIndices(op.getCorner()), tap = getIndices(op.getTap());
  Dims sizes = taps.getPixelSizes(op.getView());
  Dim pixels = product(sizes);
  const Dim &channel = corner[1];
  Dims index =
      delinearize(b.bind(min(corner[0] + row, pixels - 1), pixels), sizes);
  Dim padding, isInside = 1;
  for (size_t i : llvm::seq(tap.size())) {
    index[i + 1] = b.bind(index[i + 1], sizes[i + 1]) * taps.getStrides()[i];
    padding += taps.getBefore()[i] * strides[i + 1];
    tap[i] = keep(tap[i]);
    if (taps.getBefore()[i] <= 0 && taps.getAfter()[i] <= 0)
      continue;
    // Compared without a sign, the padding before lies beyond the end.
    Scalar at(b, b.get(index[i + 1] - taps.getBefore()[i]) + b.get(tap[i]),
              true);
    isInside *= b.bind(at < Value(b.get(image[i + 1])), 2);
  }
  return {keep(dot(index, strides)) - padding + op.getView().getOffset() +
              keep(dot(tap, strides.drop_front()) + channel) + column,
          isInside, image.back() - channel - column};
}

void Lowering::copyByThreads(CopyOp op) {
  if (!presentSpread || op->getParentOp() != presentSpread->op ||
      op.getMulticast() > 1)
    return fail(op,
                "to stand directly in a tile.fill, for one block, without TMA");
  FillOp fill = presentSpread->op;
  Dim isWanted = fill.getCondition() ? indices.lookup(fill.getCondition()) : 1;
  SharedTile tile = tiles.lookup(op.getTile());
  auto locateInBox = [&](const Dim &row, const Dim &column) {
    ArrayRef<Dim> sizes = op.getView().getSizes().getDims();
    Dims index = getIndices(op.getCorner());
    size_t last = sizes.size() - 1;
    Dim exists = 1;
    auto advance = [&](size_t axis, const Dim &steps) {
      exists *= isLess(index[axis] += steps, sizes[axis]);
    };
    if (op.getPacked() > 1) {
      advance(last - 2, row / getPackedRows(op.getPacked()));
      advance(last - 1, row % getPackedRows(op.getPacked()));
    } else {
      advance(last - 1, row);
    }
    index[last] += column;
    return Source{op.getView().getSourceIndex(op.getSource(), index).back(),
                  exists, sizes[last] - index[last]};
  };

  // Neighbouring threads take the pieces of one row of a panel.
  int64_t pieces = tile.type.getSwizzle() / kPieceBytes,
          rows = tile.type.getFilledRows();
  int64_t stride = grid.countThreads() / pieces, panels = tile.type.getPanels();
  Dim firstRow = b.bind(thread / pieces, stride),
      firstPiece = b.bind(thread % pieces, pieces);
  int64_t total = llvm::divideCeil(rows, stride) * panels;
  for (int64_t i :
       llvm::seq(total * presentSpread->done / presentSpread->parts,
                 total * (presentSpread->done + 1) / presentSpread->parts)) {
    Dim row = firstRow + i / panels * stride,
        piece = firstPiece + i % panels * pieces;
    Dim column = piece * (kPieceBytes / tile.type.getElementBytes());
    copyPiece(getAddress(tile, row, piece), op.getSource(),
              op.getTaps() ? locateInWindow(op, row, column)
                           : locateInBox(row, column),
              isWanted * isLess(row, rows));
  }
}

} // namespace mlir::trt::tile
