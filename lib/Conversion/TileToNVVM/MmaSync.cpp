//===- MmaSync.cpp - ldmatrix and mma.sync --------------------------------===//
//
// Copies, reads and MMAs are PTX with effects, so that LLVM hands them to ptxas
// in the order in which they have been interleaved.
//
//===----------------------------------------------------------------------===//

#include "../Saturation.h"
#include "Lowering.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt::tile {

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

/// Whole periods of the permutation are kept apart. They become the immediate
/// offsets of instructions, which then share a few registers.
Value Lowering::getAddress(const SharedTile &tile, const Dim &row,
                           const Dim &piece) {
  int64_t swizzle = tile.type.getSwizzle(), pieces = swizzle / 16;
  int64_t rowsOn = row.getConstantTerm() / 8 * 8,
          panelsOn = piece.getConstantTerm() / pieces;
  Dim ownRow = row - rowsOn, ownPiece = piece - panelsOn * pieces;
  Value own = b.memoize(
      {{tile.base.getAsOpaquePointer()}, {ownRow, ownPiece}}, [&]() -> Value {
        Scalar permuted = b.getI32(ownPiece % pieces) ^
                          b.getI32(ownRow / (8 / pieces) % pieces);
        return Scalar(b, toAddress(b, tile.base)) + permuted * 16 +
               b.getI32(ownRow * swizzle +
                        ownPiece / pieces * tile.type.getPanelBytes());
      });
  int64_t constant = tile.offset.getConstantTerm();
  return Scalar(b, own) + b.getI32(tile.offset - constant) +
         b.getI32(constant + rowsOn * swizzle +
                  panelsOn * tile.type.getPanelBytes());
}

/// 16 rows by 32 bytes. Each 8 lanes give the addresses of one matrix of 8
/// pieces.
Fragment Lowering::loadMatrices(const SharedTile &tile, const Dim &row,
                                const Dim &column, bool isRight,
                                bool isTransposed) {
  bool goesAcross = isRight && !isTransposed;
  Dim ownRow = b.bind(goesAcross ? lane / 16 * 8 + lane % 8 : lane % 16, 16);
  Dim ownPiece = b.bind(goesAcross ? lane / 8 % 2 : lane / 16, 2);
  Value address = getAddress(
      tile, row + ownRow,
      (tile.column + column) * tile.type.getElementBytes() / 16 + ownPiece);
  std::string text = llvm::formatv(
      "ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {{$0, $1, $2, $3}, [$4];",
      isTransposed ? ".trans" : "");
  return buildRegisters(b, b.getI32Type(), 4, text, "=r,=r,=r,=r,r", address);
}

/// Of an operand's `slice`th 32 bytes, the four registers for the warp's
/// `part`th 16 rows or columns of the accumulators. A right operand in
/// registers may end after two.
Fragment Lowering::read(Value tile, const Shape &sum, int64_t slice,
                        int64_t part, bool isRight, bool isTransposed) {
  Shape shape(tile.getType());
  int64_t depth = kSliceBytes / kernel::getElementBytes(shape.element);
  if (isa<OperandType>(tile.getType())) {
    ArrayRef<Value> words = registers[tile];
    int64_t slices = shape.columns / depth, count = std::ssize(words) / slices;
    return Fragment(isRight ? words.slice(slice * count, count)
                                  .drop_front(4 * part)
                                  .take_front(4)
                            : words.slice(4 * (part * slices + slice), 4));
  }
  Dim across = isRight ? getWarpColumn(sum, warp) + 16 * part
                       : getWarpRow(sum, part, warp);
  Dim along = slice * depth;
  return loadMatrices(tiles.lookup(tile), isTransposed ? along : across,
                      isTransposed ? across : along, isRight, isTransposed);
}

/// A lane's eight neighbours of a row are two words for each of two slices.
Fragment Lowering::readBlocked(ReadOp op) {
  SharedTile tile = tiles.lookup(op.getTile());
  int64_t blocks = op.getType().getRows() / 8;
  Fragment words(countRegisters(op.getType()));
  for (int64_t i : llvm::seq(std::ssize(words) / 4)) {
    int64_t block = i % blocks, pair = i / blocks;
    Value address = LLVM::IntToPtrOp::create(
        b, shared.getType(),
        getAddress(tile, block * 8 + b.bind(lane / 4, 8),
                   tile.column / 8 + pair * 4 + b.bind(lane % 4, 4)));
    Value quad = LLVM::LoadOp::create(b, VectorType::get(4, b.getI32Type()),
                                      address, /*alignment=*/16);
    for (int64_t j : llvm::seq(4))
      words[((2 * pair + j / 2) * blocks + block) * 2 + j % 2] =
          LLVM::ExtractElementOp::create(b, quad, b.getI32(j));
  }
  return words;
}

void Lowering::lower(ReadOp op) {
  OperandType type = op.getType();
  if (type.getBlocked()) {
    registers[op] = readBlocked(op);
    return;
  }
  // Only the side of the accumulators that this operand has matters.
  Shape sum(type);
  sum.columns = sum.rows;
  Fragment words;
  int64_t slices =
      type.getColumns() * kernel::getElementBytes(sum.element) / kSliceBytes;
  for (int64_t i : llvm::seq(countRegisters(type) / 4))
    words.append(read(op.getTile(), sum, i % slices, i / slices,
                      type.getRight(), op.getTransposed()));
  registers[op] = words;
}

//===----------------------------------------------------------------------===//
// MMAs
//===----------------------------------------------------------------------===//

/// `sums += lhs * rhs` for 16 rows, 8 columns and 32 bytes of depth.
static void multiply(ThreadBuilder &b, const kernel::Target &target,
                     MutableArrayRef<Value> sums, ArrayRef<Value> lhs,
                     ArrayRef<Value> rhs, Type lhsType, Type rhsType) {
  bool isInteger = lhsType.isInteger();
  auto build = [&](int64_t rows, int64_t bytes, MutableArrayRef<Value> part,
                   ArrayRef<Value> left, ArrayRef<Value> right) {
    SmallVector<std::string> lists, constraints;
    size_t next = 0;
    auto list = [&](size_t count, StringRef constraint) {
      auto names = llvm::map_range(llvm::seq(next, next + count), [](size_t i) {
        return "$" + std::to_string(i);
      });
      lists.push_back("{" + llvm::join(names, ", ") + "}");
      constraints.append(count, constraint.str());
      next += count;
    };
    list(part.size(), isInteger ? "=r" : "=f");
    list(left.size(), "r");
    list(right.size(), "r");
    list(part.size(), isInteger ? "r" : "f");
    std::string text = llvm::formatv(
        "mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3}.{4}.{2} {5};", rows,
        bytes / kernel::getElementBytes(lhsType), isInteger ? "s32" : "f32",
        getTensorCoreName(lhsType), getTensorCoreName(rhsType),
        llvm::join(lists, ", "));
    Fragment operands(left);
    llvm::append_range(operands, right);
    llvm::append_range(operands, part);
    llvm::copy(buildRegisters(b, part[0].getType(), std::ssize(part), text,
                              llvm::join(constraints, ","), operands),
               part.begin());
  };
  if (target.instructions >= 80)
    return build(16, kSliceBytes, sums, lhs, rhs);
  // Turing's instructions have half the depth, and for integers half the rows.
  for (size_t half : {0, 1})
    if (!isInteger)
      build(16, kSliceBytes / 2, sums, lhs.slice(2 * half, 2), rhs[half]);
    else
      for (size_t rows : {0, 1})
        build(8, kSliceBytes / 2, sums.slice(2 * rows, 2), lhs[2 * half + rows],
              rhs[half]);
}

/// Holds all slices of the left operand, so that each 16 by 16 piece of the
/// partial sums is done, and added, before the next one starts.
void Lowering::addPartialSums(MmaOp op, Fragment &sums, int64_t firstSlice,
                              int64_t endSlice) {
  Shape sum(op.getType());
  auto readSlices = [&](Value tile, int64_t part, bool isRight) {
    return llvm::map_to_vector(
        llvm::seq(firstSlice, endSlice), [&](int64_t slice) {
          return read(tile, sum, slice, part, isRight, false);
        });
  };
  SmallVector<SmallVector<Fragment>, 4> left;
  int64_t pieces = sum.getWarpColumns() / 16;
  for (int64_t piece : llvm::seq(pieces)) {
    SmallVector<Fragment> right = readSlices(op.getRhs(), piece, true);
    for (int64_t block : llvm::seq(sum.getBlocks())) {
      if (piece == 0)
        left.push_back(readSlices(op.getLhs(), block, false));
      Fragment part(8, makeScalar(b, sum.element, 0));
      for (auto [lhs, rhs] : llvm::zip_equal(left[block], right))
        for (size_t half : {0, 1})
          multiply(b, target, MutableArrayRef(part).slice(4 * half, 4), lhs,
                   ArrayRef(rhs).slice(2 * half, 2),
                   Shape(op.getLhs().getType()).element,
                   Shape(op.getRhs().getType()).element);
      for (auto [total, term] : llvm::zip_equal(
               MutableArrayRef(sums).slice(8 * (block * pieces + piece), 8),
               part))
        total = Scalar(b, total) + term;
      copyNextPart();
    }
  }
}

void Lowering::multiplyInWarps(MmaOp op) {
  Shape sum(op.getType());
  Type lhsType = Shape(op.getLhs().getType()).element,
       rhsType = Shape(op.getRhs().getType()).element;
  Value zero = makeScalar(b, sum.element, 0);
  Fragment sums = op.getAccumulator()
                      ? registers.lookup(op.getAccumulator())
                      : Fragment(countRegisters(op.getType()), zero);
  int64_t slices =
      op.getDepth() * kernel::getElementBytes(lhsType) / kSliceBytes;
  if (op.getPromoted()) {
    constexpr int64_t kSlices =
        kernel::GemmOp::kPromotionInterval / kSliceBytes;
    for (int64_t first = 0; first < slices; first += kSlices)
      addPartialSums(op, sums, first, std::min(first + kSlices, slices));
    registers[op] = sums;
    return;
  }
  // Left to themselves, tensor cores would truncate to TF32. TMA has rounded.
  auto round = [&](Fragment words) {
    if (lhsType.isF32() && target.copy != kernel::TileCopy::TMA)
      for (Value &word : words)
        word = buildPTX(b, b.getI32Type(), "cvt.rna.tf32.f32 $0, $1;", "=r,r",
                        word);
    return words;
  };
  int64_t columns = sum.getWarpColumns() / 8;
  for (int64_t slice : llvm::seq(slices)) {
    Fragment right;
    for (int64_t block : llvm::seq(sum.getBlocks())) {
      Fragment left = round(read(op.getLhs(), sum, slice, block, false, false));
      for (int64_t j : llvm::seq(columns)) {
        if (std::ssize(right) == 2 * j)
          right.append(round(
              read(op.getRhs(), sum, slice, j / 2, true, op.getTransposed())));
        multiply(b, target,
                 MutableArrayRef(sums).slice(4 * (block * columns + j), 4),
                 left, ArrayRef(right).slice(2 * j, 2), lhsType, rhsType);
      }
      copyNextPart();
    }
  }
  registers[op] = sums;
}

} // namespace mlir::trt::tile
