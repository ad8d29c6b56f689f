//===- WarpTiles.cpp - Ampere's copies and tensor cores -------------------===//
//
// Copies, loads and products are PTX with effects, so that LLVM hands them to
// ptxas in the order in which a schedule has interleaved them.
//
//===----------------------------------------------------------------------===//

#include "WarpTiles.h"
#include "../../Saturation.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {

static constexpr int64_t kPieceBytes = 16;

/// Builds an instruction that writes four registers of `type`.
static Fragment buildQuad(ThreadBuilder &b, Type type, StringRef text,
                          StringRef constraints, ValueRange operands) {
  Value quad = buildEffectfulPTX(b,
                                 LLVM::LLVMStructType::getLiteral(
                                     b.getContext(), {type, type, type, type}),
                                 text, constraints, operands);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, quad, i);
  });
}

//===----------------------------------------------------------------------===//
// Warps
//===----------------------------------------------------------------------===//

Warps::Warps(ThreadBuilder &b, int64_t count)
    : threads(32 * count), thread(b.getThread(threads)),
      warp(b.bind(thread / 32, count)), lane(b.bind(thread % 32, 32)), b(b) {}

void Warps::finish(const Dim &blocks, int64_t resident) {
  b.finish(blocks, threads)
      ->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                b.getI32IntegerAttr(static_cast<int32_t>(resident)));
}

void Warps::commitCopies() { NVVM::CpAsyncCommitGroupOp::create(b); }

void Warps::awaitCopies(int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(b, static_cast<uint32_t>(pending));
}

void Warps::synchronize() { NVVM::Barrier0Op::create(b); }

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

SwizzledTile::SwizzledTile(ThreadBuilder &b, const Warps &warps, Type type,
                           int64_t rows, int64_t columns, int64_t stages)
    : b(b), warps(warps), type(type), rows(rows),
      unit(kPieceBytes / kernel::getElementBytes(type)), pieces(columns / unit),
      group(std::gcd(pieces, 8)),
      memory(b.allocateShared(stages * rows * pieces * kPieceBytes, 128)) {}

/// Whole periods of the permutation are kept apart. They become the immediate
/// offsets of instructions, which then share a few registers.
Value SwizzledTile::getAddress(const Dim &stage, const Dim &row,
                               const Dim &piece) {
  int64_t rowsOn = row.getConstantTerm() / 8 * 8,
          piecesOn = piece.getConstantTerm() / group * group;
  Dim ownRow = row - rowsOn, ownPiece = piece - piecesOn;
  Value own = b.memoize(
      {{memory.getAsOpaquePointer()}, {ownRow, ownPiece}}, [&]() -> Value {
        Scalar permuted =
            b.getI32(ownPiece) ^ b.getI32(ownRow / (8 / group) % group);
        return Scalar(b, LLVM::PtrToIntOp::create(b, b.getI32Type(), memory)) +
               (b.getI32(ownRow * pieces) + permuted) * kPieceBytes;
      });
  return Scalar(b, own) + b.getI32(stage * rows * pieces * kPieceBytes) +
         b.getI32((rowsOn * pieces + piecesOn) * kPieceBytes);
}

Dims SwizzledTile::getOwnRows() const {
  int64_t stride = warps.threads / group;
  Dim first = b.bind(warps.thread / group, stride);
  Dims own;
  for (int64_t row = 0; row < rows; row += stride)
    own.push_back(first + row);
  return own;
}

void SwizzledTile::copyPiece(Value target, Value input, const Source &source,
                             const Dim &isWanted) {
  Value start = b.getArgument(b.getAttr<kernel::PointerAttr>(
      cast<BlockArgument>(input).getArgNumber()));
  Value address = b.offset(start, source.offset,
                           b.getIntegerType(type.getIntOrFloatBitWidth()));
  // The last operand is the number of bytes to read or, more cheaply, whether
  // to read none.
  bool isAllOrNothing = source.length.isMultipleOf(unit);
  Value extent =
      isAllOrNothing
          ? !b.holds(source.exists * isLess(0, source.length))
          : b.getI32(source.exists * min(max(source.length, 0), unit) *
                     (kPieceBytes / unit));
  buildEffectfulPTX(
      b, {}, "@$0 cp.async.cg.shared.global.L2::128B [$1], [$2], 16, $3;",
      isAllOrNothing ? "b,r,l,b" : "b,r,l,r",
      {b.holds(isWanted), target, address, extent});
}

void SwizzledTile::copy(const Dim &stage, Value input, Locator locate,
                        const Part &part) {
  Dims ownRows = getOwnRows();
  Dim first = b.bind(warps.thread % group, group);
  int64_t perRow = pieces / group, total = std::ssize(ownRows) * perRow;
  for (int64_t i : llvm::seq(total * part.index / part.count,
                             total * (part.index + 1) / part.count)) {
    const Dim &row = ownRows[i / perRow];
    Dim piece = first + i % perRow * group;
    copyPiece(getAddress(stage, row, piece), input, locate(row, piece * unit),
              part.isWanted * isLess(row, rows));
  }
}

void SwizzledTile::copyBox(const Dim &stage, Value input, kernel::ViewAttr view,
                           ArrayRef<Dim> corner, const Part &part) {
  ArrayRef<Dim> sizes = view.getSizes().getDims();
  size_t last = sizes.size() - 1;
  auto locate = [&](const Dim &row, const Dim &column) {
    Dims index(corner);
    index[last - 1] += row;
    index[last] += column;
    return Source{view.getOffset() + dot(index, view.getStrides().getDims()),
                  isLess(index[last - 1], sizes[last - 1]),
                  sizes[last] - index[last]};
  };
  copy(stage, input, locate, part);
}

/// Each 8 lanes give the addresses of the rows of one matrix of 8 pieces.
Fragment SwizzledTile::loadMatrices(Value address, bool isTransposed) {
  std::string text = llvm::formatv(
      "ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {{$0, $1, $2, $3}, [$4];",
      isTransposed ? ".trans" : "");
  return buildQuad(b, b.getI32Type(), text, "=r,=r,=r,=r,r", address);
}

Fragment SwizzledTile::loadLeft(const Dim &stage, const Dim &row,
                                const Dim &column) {
  return loadMatrices(getAddress(stage, row + b.bind(warps.lane % 16, 16),
                                 column / unit + warps.lane / 16),
                      false);
}

Fragment SwizzledTile::loadRight(const Dim &stage, const Dim &row,
                                 const Dim &column) {
  Dim ownRow = b.bind(warps.lane / 16 * 8 + warps.lane % 8, 16);
  return loadMatrices(getAddress(stage, row + ownRow,
                                 column / unit + b.bind(warps.lane / 8 % 2, 2)),
                      false);
}

Fragment SwizzledTile::loadTransposed(const Dim &stage, const Dim &row,
                                      const Dim &column) {
  return loadMatrices(getAddress(stage, row + b.bind(warps.lane % 16, 16),
                                 column / unit + warps.lane / 16),
                      true);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Fragment roundOperand(ThreadBuilder &b, Fragment registers, Type type) {
  // Left to themselves, tensor cores would truncate.
  if (type.isF32())
    for (Value &word : registers)
      word =
          buildPTX(b, b.getI32Type(), "cvt.rna.tf32.f32 $0, $1;", "=r,r", word);
  return registers;
}

void multiplyInWarp(ThreadBuilder &b, MutableArrayRef<Value> sums,
                    ArrayRef<Value> lhs, ArrayRef<Value> rhs, Type lhsType,
                    Type rhsType) {
  bool isInteger = lhsType.isInteger();
  std::string text = llvm::formatv(
      "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4};",
      32 / kernel::getElementBytes(lhsType), isInteger ? "s32" : "f32",
      getTensorCoreName(lhsType), getTensorCoreName(rhsType),
      "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13}");
  for (size_t i : llvm::seq(sums.size() / 4)) {
    MutableArrayRef<Value> part = sums.slice(4 * i, 4);
    SmallVector<Value> operands(lhs);
    llvm::append_range(operands, rhs.slice(2 * i, 2));
    llvm::append_range(operands, part);
    llvm::copy(buildQuad(b, part[0].getType(), text,
                         isInteger ? "=r,=r,=r,=r,r,r,r,r,r,r,r,r,r,r"
                                   : "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f",
                         operands),
               part.begin());
  }
}

} // namespace mlir::trt
