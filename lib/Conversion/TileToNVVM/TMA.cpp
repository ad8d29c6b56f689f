//===- TMA.cpp - Copies, prefetches and stores through tensor maps --------===//

#include "Lowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::trt::tile {

/// PTX lists the innermost axis first.
static Fragment getReversed(ThreadBuilder &b, ArrayRef<Dim> dims, Type type) {
  return llvm::map_to_vector(llvm::reverse(dims), [&](const Dim &dim) -> Value {
    return b.get(dim, type);
  });
}

Value Lowering::getTensorMap(unsigned buffer, Type element,
                             kernel::ViewAttr view, SmallVector<int64_t> box,
                             kernel::TapsAttr taps) {
  if (!taps)
    box.insert(box.begin(), view.getSizes().getDims().size() - box.size(), 1);
  // TMA has one type for all bytes.
  Type type = kernel::getElementBytes(element) == 1
                  ? b.getIntegerType(8, /*isSigned=*/false)
                  : element;
  return b.getArgument(b.getAttr<kernel::TensorMapAttr>(
      buffer, type, view, b.getDenseI64ArrayAttr(box), taps));
}

Value Lowering::getTensorMap(CopyOp op) {
  SharedType tile = op.getTile().getType();
  int64_t rows = op.countOwnRows();
  SmallVector<int64_t> box{rows};
  for (const Dim &size : op.getWholeSizes()) {
    box.push_back(size.getConstantTerm());
    box[0] /= box.back();
  }
  box.push_back(tile.getPanelColumns());
  if (op.getPacked() > 1) {
    box[0] = getPackedRows(op.getPacked());
    box.insert(box.begin(), rows / box[0]);
  }
  return getTensorMap(cast<BlockArgument>(op.getSource()).getArgNumber(),
                      getElementTypeOrSelf(op.getSource()), op.getView(), box,
                      op.getTapsAttr());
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
  int64_t stride = op.dividesPanels() ? sharers : 1;
  if (stride != sharers) {
    Dim row = rank * op.countOwnRows();
    corner[corner.size() - 2 - op.getWholeAxes()] +=
        row / product(op.getWholeSizes());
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
      getTensorMap(cast<BlockArgument>(op.getSource()).getArgNumber(),
                   getElementTypeOrSelf(op.getSource()), op.getView(),
                   {op.getRowsAttr().getInt(), op.getColumnsAttr().getInt()}),
      getReversed(b, getIndices(op.getCorner()), b.getI32Type()), ValueRange(),
      NVVM::TMALoadMode::TILE, Value());
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

static void synchronizeWarp(ThreadBuilder &b) {
  NVVM::SyncWarpOp::create(b, b.getI32(-1));
}

void Lowering::lower(StagingOp op) {
  tiles[op] = {op.getType(), b.offset(shared, op.getOffsetAttr().getInt()), 0,
               0, Value()};
}

Emitter::Place Lowering::getPlace(Value staging, const Dim &row,
                                  const Dim &column) {
  SharedTile tile = tiles.lookup(staging);
  int64_t width = 16 / tile.type.getElementBytes();
  Value address = b.memoize(
      {{staging.getAsOpaquePointer()}, {row, column / width}}, [&]() -> Value {
        return LLVM::IntToPtrOp::create(b, shared.getType(),
                                        getAddress(tile, row, column / width));
      });
  return {address, column % width};
}

void Lowering::storeByTMA(OutputOp op, int64_t panel) {
  if (op.getOnChip())
    return synchronizeWarp(b);
  constexpr int64_t kWarpRows = 16;
  SharedTile tile = tiles.lookup(op.getStaging());
  Shape shape(op.getType().getTile());
  Dims sizes = getDims(op.getRoots()[0]), corner = getIndices(op.getCorner());
  SmallVector<int64_t> box(sizes.size(), 1);
  box[op.getRowAxis()] = kWarpRows;
  box.back() = tile.type.getPanelColumns();
  corner.back() =
      corner.back() / std::ssize(op.getRoots()) + panel * box.back();
  Value map = getTensorMap(
      emitter.getSource().getNumArguments(), tile.type.getElementType(),
      b.getAttr<kernel::ViewAttr>(0, sizes, getDenseStrides(sizes)), box);

  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  synchronizeWarp(b);
  elect([&] {
    for (int64_t block : llvm::seq(shape.getBlocks())) {
      Dim row = getWarpRow(shape, block, warp);
      Dims at = corner;
      at[op.getRowAxis()] += row;
      Value address =
          b.offset(tile.base, tile.offset + row * tile.type.getSwizzle() +
                                  panel % tile.type.getPanels() *
                                      tile.type.getPanelBytes());
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
          b, map, address, getReversed(b, at, b.getI32Type()), Value(),
          NVVM::TMAStoreMode::TILE, Value());
    }
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  });
}

/// Every election of a warp has the same winner, and the other lanes have
/// nothing to wait for.
void Lowering::awaitStores(int64_t pending) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, pending, b.getUnitAttr());
  synchronizeWarp(b);
}

} // namespace mlir::trt::tile
