//===- Wgmma.cpp - Hopper's warpgroup MMAs --------------------------------===//

#include "../Saturation.h"
#include "Lowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt::tile {

static StringRef getConstraint(Value value) {
  Type type = value.getType();
  if (type.isF32())
    return "f";
  return type.isInteger(64) ? "l" : "r";
}

/// Builds `text`, in which `tied` are read and written as $0, $1, ... and
/// `inputs` are numbered from twice their count. Tying the registers keeps LLVM
/// from moving their other accesses across the instruction, upon which ptxas
/// would run the MMAs one at a time.
static Fragment buildTied(ThreadBuilder &b, StringRef text, ValueRange tied,
                          ValueRange inputs = {}) {
  SmallVector<std::string> constraints;
  for (Value value : tied)
    constraints.push_back(("=" + getConstraint(value)).str());
  for (size_t i : llvm::seq(tied.size()))
    constraints.push_back(std::to_string(i));
  for (Value value : inputs)
    constraints.push_back(getConstraint(value).str());
  Value results = buildEffectfulPTX(
      b,
      tied.empty() ? Type()
                   : LLVM::LLVMStructType::getLiteral(
                         b.getContext(), llvm::to_vector(tied.getTypes())),
      text, llvm::join(constraints, ","),
      llvm::to_vector(llvm::concat<Value>(tied, inputs)));
  return llvm::map_to_vector(
      llvm::seq<int64_t>(tied.size()), [&](int64_t i) -> Value {
        return LLVM::ExtractValueOp::create(b, results, i);
      });
}

static Fragment fence(ThreadBuilder &b, ValueRange registers) {
  return buildTied(b, "wgmma.fence.sync.aligned;", registers);
}

static Fragment await(ThreadBuilder &b, ValueRange registers,
                      uint64_t pending) {
  return buildTied(
      b, llvm::formatv("wgmma.wait_group.sync.aligned {0};", pending).str(),
      registers);
}

void Lowering::lower(FenceOp op) {
  unflatten(op.getResults(), fence(b, flatten(op.getTiles())));
}

void Lowering::lower(AwaitOp op) {
  unflatten(op.getResults(), await(b, flatten(op.getTiles()), op.getPending()));
}

/// Of the `slice`th 32 bytes along K, `offset` bytes on from the tile.
///
/// A descriptor counts in 16 bytes. Its low word has the address and, from bit
/// 16, the distance between panels; its high word has the distance between
/// groups of 8 rows and, from bit 30, the swizzle: 1, 2, 3 for 128, 64, 32
/// bytes.
static Value getDescriptor(ThreadBuilder &b, const SharedTile &tile,
                           int64_t slice, const Dim &offset,
                           bool isTransposed) {
  int64_t swizzle = tile.type.getSwizzle(), panel = tile.type.getPanelBytes();
  int64_t along =
      tile.column * tile.type.getElementBytes() + slice * kSliceBytes;
  along = isTransposed ? slice * 16 * swizzle
                       : along / swizzle * panel + along % swizzle;
  Value low = b.memoize(
      {{tile.base.getAsOpaquePointer()}, {isTransposed}}, [&]() -> Value {
        Scalar address(b, toAddress(b, tile.base), /*isUnsigned=*/true);
        return ((address & address.like(0x3ffff)) >> 4) |
               b.getI32((isTransposed ? panel / 16 : 1) << 16);
      });
  Scalar word = Scalar(b, low, /*isUnsigned=*/true) +
                b.getI32((tile.offset + offset + along) / 16);
  // Joined where LLVM cannot see it. It would otherwise do the arithmetic in 64
  // bits, which ptxas 13.0 can miscompile by dropping the high word.
  int64_t high = 8 * swizzle / 16 | int64_t{8 - llvm::Log2_64(swizzle)} << 30;
  return buildPTX(b, b.getI64Type(),
                  llvm::formatv("mov.b64 $0, {{$1, {0}};", high).str(), "=l,r",
                  Value(word));
}

static std::string listRegisters(size_t first, size_t count) {
  auto names = llvm::map_range(llvm::seq(first, first + count), [](size_t i) {
    return "$" + std::to_string(i);
  });
  return "{" + llvm::join(names, ", ") + "}";
}

/// One instruction, whose `inputs` are a descriptor or four registers on the
/// left, and a descriptor on the right. NVVM's own op takes no registers there,
/// and its fences do not hold registers in place.
static Fragment start(ThreadBuilder &b, MmaOp op, ArrayRef<Value> sums,
                      Fragment inputs, bool accumulates) {
  Type type = Shape(op.getLhs().getType()).element;
  bool isLhsShared = inputs.size() == 2;
  size_t lhs = 2 * sums.size(), rhs = lhs + inputs.size() - 1;
  // Floats have a sign for each operand, and those of 16 bits a transpose too.
  std::string options = type.isInteger() ? "" : ", 1, 1";
  if (kernel::getElementBytes(type) == 2)
    options += llvm::formatv("{0}, {1}", isLhsShared ? ", 0" : "",
                             static_cast<int>(op.getTransposed()));
  std::string text = llvm::formatv(
      "{{ .reg .pred p; setp.ne.b32 p, ${0}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{1}k{2}.{3}.{4}.{5} {6}, {7}, ${8}, "
      "p{9}; }",
      rhs + 1, 2 * sums.size(), kSliceBytes / kernel::getElementBytes(type),
      type.isInteger() ? "s32" : "f32", getTensorCoreName(type),
      getTensorCoreName(Shape(op.getRhs().getType()).element),
      listRegisters(0, sums.size()),
      isLhsShared ? "$" + std::to_string(lhs) : listRegisters(lhs, 4), rhs,
      options);
  inputs.push_back(b.getI32(accumulates));
  return buildTied(b, text, sums, inputs);
}

void Lowering::multiplyInWarpgroups(MmaOp op) {
  Shape sum(op.getType());
  SharedTile rhs = tiles.lookup(op.getRhs()), lhs = tiles.lookup(op.getLhs());
  if (op.getTransposed() && (rhs.type.getSwizzle() != 128 || rhs.column != 0))
    return fail(op, "a transposed operand in whole panels of 128 bytes");
  int64_t slices = op.getDepth() * rhs.type.getElementBytes() / kSliceBytes,
          count = sum.columns / 2;
  if (lhs.type)
    lhs.base =
        b.offset(lhs.base, b.bind(warp / 4, sum.layout.getRowWarps() / 4) * 64 *
                               lhs.type.getSwizzle());
  auto startSlice = [&](ArrayRef<Value> sums, int64_t slice, int64_t block,
                        bool accumulates) {
    Fragment inputs =
        lhs.type
            ? Fragment{getDescriptor(
                  b, lhs, slice,
                  getWarpRow(sum, block, 0) * lhs.type.getSwizzle(), false)}
            : read(op.getLhs(), sum, slice, block, false, false);
    inputs.push_back(getDescriptor(b, rhs, slice, 0, op.getTransposed()));
    return start(b, op, sums, inputs, accumulates);
  };
  auto getUndefined = [&](int64_t size) {
    return Fragment(size, LLVM::UndefOp::create(b, sum.element));
  };
  Fragment sums = op.getAccumulator() ? registers.lookup(op.getAccumulator())
                                      : getUndefined(sum.getBlocks() * count);
  auto getBlock = [&](int64_t block) {
    return MutableArrayRef(sums).slice(block * count, count);
  };

  if (op.getPromoted()) {
    // One block's partial sums at a time. While a warpgroup adds them, another
    // has the tensor cores.
    constexpr int64_t kSlices =
        kernel::GemmOp::kPromotionInterval / kSliceBytes;
    for (int64_t first = 0; first < slices; first += kSlices)
      for (int64_t block : llvm::seq(sum.getBlocks())) {
        Fragment part = fence(b, getUndefined(count));
        for (int64_t slice :
             llvm::seq(first, std::min(first + kSlices, slices)))
          part = startSlice(part, slice, block, slice > first);
        NVVM::WgmmaGroupSyncAlignedOp::create(b);
        for (auto [total, term] :
             llvm::zip_equal(getBlock(block), await(b, part, 0)))
          total = Scalar(b, total) + term;
      }
    registers[op] = sums;
    return;
  }

  if (!op.getAsync()) {
    if (!lhs.type)
      registers[op.getLhs()] = fence(b, registers.lookup(op.getLhs()));
    sums = fence(b, sums);
  }
  for (int64_t slice : llvm::seq(slices))
    for (int64_t block : llvm::seq(sum.getBlocks()))
      llvm::copy(startSlice(getBlock(block), slice, block,
                            slice > 0 || op.getAccumulator()),
                 getBlock(block).begin());
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  registers[op] = op.getAsync() ? sums : await(b, sums, 0);
}

} // namespace mlir::trt::tile
