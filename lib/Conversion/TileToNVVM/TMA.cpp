//===- TMA.cpp - Copies and prefetches through tensor maps ----------------===//

#include "Lowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::trt::tile {

/// PTX lists the innermost axis first.
static Fragment getReversed(ThreadBuilder &b, ArrayRef<Dim> dims, Type type) {
  return llvm::map_to_vector(llvm::reverse(dims), [&](const Dim &dim) -> Value {
    return b.get(dim, type);
  });
}

/// Blocks that share a tile divide its panels among them, or else its rows.
static bool dividesPanels(CopyOp op) {
  return op.getTile().getType().getPanels() % op.getMulticast() == 0;
}

Value Lowering::getTensorMap(Value source, kernel::ViewAttr view,
                             SmallVector<int64_t> box, kernel::TapsAttr taps) {
  if (!taps)
    box.insert(box.begin(), view.getSizes().getDims().size() - box.size(), 1);
  // TMA has one type for all bytes.
  Type type = kernel::getElementBytes(source.getType()) == 1
                  ? b.getIntegerType(8, /*isSigned=*/false)
                  : getElementTypeOrSelf(source);
  return b.getArgument(b.getAttr<kernel::TensorMapAttr>(
      cast<BlockArgument>(source).getArgNumber(), type, view,
      b.getDenseI64ArrayAttr(box), taps));
}

Value Lowering::getTensorMap(CopyOp op) {
  SharedType tile = op.getTile().getType();
  int64_t rows =
      tile.getFilledRows() / (dividesPanels(op) ? 1 : op.getMulticast());
  SmallVector<int64_t> box{rows, tile.getPanelColumns()};
  if (op.getPacked() > 1) {
    box[0] = getPackedRows(op.getPacked());
    box.insert(box.begin(), rows / box[0]);
  }
  return getTensorMap(op.getSource(), op.getView(), box, op.getTapsAttr());
}

void Lowering::prefetchTensorMaps() {
  SetVector<Value> maps;
  grid.walk([&](CopyOp op) { maps.insert(getTensorMap(op)); });
  for (Value map : maps)
    NVVM::PrefetchOp::create(b, nullptr, nullptr, map, Value(),
                             /*tensormap=*/true, false, false);
}

void Lowering::copyByTMA(CopyOp op) {
  SharedTile tile = tiles.lookup(op.getTile());
  Dims corner = getIndices(op.getCorner());
  if (kernel::TapsAttr taps = op.getTapsAttr()) {
    // An im2col copy starts at the first tap of its first pixel's window.
    Dim channel = corner.back();
    corner = delinearize(corner.front(), taps.getPixelSizes(op.getView()));
    for (size_t i : llvm::seq(corner.size() - 1))
      corner[i + 1] =
          corner[i + 1] * taps.getStrides()[i] - taps.getBefore()[i];
    corner.push_back(channel);
  }
  auto sharers = static_cast<int64_t>(op.getMulticast());
  int64_t stride = dividesPanels(op) ? sharers : 1;
  if (stride != sharers) {
    Dim row = rank * (tile.type.getFilledRows() / sharers);
    corner[corner.size() - 2] += row;
    tile.offset += row * tile.type.getSwizzle();
  }

  auto copyPanel = [&](const Dim &i) {
    Dim panel = i * stride + (stride > 1 ? rank : 0);
    Value address = b.offset(tile.base,
                             tile.offset + panel * tile.type.getPanelBytes()),
          blocks;
    if (sharers > 1) {
      constexpr unsigned kClusterSpace = 7;
      address = LLVM::AddrSpaceCastOp::create(
          b, b.getType<LLVM::LLVMPointerType>(kClusterSpace), address);
      blocks = b.get((1 << sharers) - 1, b.getI16Type());
    }
    Dims at = corner;
    at.back() += panel * tile.type.getPanelColumns();
    Fragment coordinates = getReversed(b, at, b.getI32Type());
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        b, address, getTensorMap(op), coordinates, tile.barrier,
        getReversed(b, getIndices(op.getTap()), b.getI16Type()), blocks,
        Value(),
        op.getTaps() ? NVVM::TMALoadMode::IM2COL : NVVM::TMALoadMode::TILE,
        /*isCTAOnly=*/sharers == 1, nullptr, Value());
  };
  constexpr int64_t kMaxUnrolled = 4;
  int64_t count = tile.type.getPanels() / stride;
  if (count > kMaxUnrolled)
    b.loop(count, copyPanel);
  else
    llvm::for_each(llvm::seq(count), copyPanel);
}

void Lowering::lower(PrefetchOp op) {
  NVVM::CpAsyncBulkTensorPrefetchOp::create(
      b,
      getTensorMap(op.getSource(), op.getView(),
                   {op.getRowsAttr().getInt(), op.getColumnsAttr().getInt()}),
      getReversed(b, getIndices(op.getCorner()), b.getI32Type()), ValueRange(),
      NVVM::TMALoadMode::TILE, Value());
}

} // namespace mlir::trt::tile
