//===- Lowering.h - From tiles to the program of one thread -----*- C++ -*-===//
//
// The lowering walks through a grid's body once, and writes a new function. An
// index becomes a Dim and a tile a list of registers or an address, so neither
// leaves an op behind. Each family of instructions has a file.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_TILETONVVM_LOWERING_H
#define TRT_LIB_CONVERSION_TILETONVVM_LOWERING_H

#include "../Schedules/Emitter.h"
#include "trt/Dialect/Tile/Tile.h"

#include <map>

namespace mlir::trt::tile {

/// A lane's registers of a tile.
using Fragment = ThreadBuilder::Values;

/// A tile in shared memory, `offset` bytes from `base` and then `column`
/// elements into that panel.
struct SharedTile {
  SharedType type;
  Value base;
  Dim offset;
  int64_t column = 0;
  /// The mbarrier that TMA's copies into it complete.
  Value barrier;
};

/// A step's stage in its ring, and how often the ring has gone round before it.
struct Cursor {
  Dim stage, phase;
};

/// The epilogue of a `tile.output`.
class Output {
public:
  virtual ~Output() = default;
  virtual void store(ArrayRef<Value> accumulators) = 0;
};

class Lowering {
public:
  Lowering(ThreadBuilder &b, Emitter &emitter, GridOp grid);

  LogicalResult run();

  /// The row and column of the element in register `i` of a tensor, as `warp`
  /// and `lane` have it.
  std::array<Dim, 2> locate(const Shape &shape, int64_t i, const Dim &lane);
  /// The first row of the warp's `block`th 16, and the warp's first column.
  static Dim getWarpRow(const Shape &shape, const Dim &block, const Dim &warp);
  static Dim getWarpColumn(const Shape &shape, const Dim &warp);
  Dims getIndices(ValueRange values) const;

  /// The start of the partials' memory.
  Value getMemory(Value partials);
  /// Sends a warp's `words`, a multiple of four in each lane, to block `rank`.
  /// All slots have one size. Unlike a store, this needs no fence.
  void send(Value partials, const Dim &rank, const Dim &slot,
            ArrayRef<Value> words);
  /// Waits until all slots are full.
  void awaitPartials(Value partials);
  Fragment receive(Value partials, const Dim &slot, int64_t words, Type type);

  /// Sends 16 bytes, which start at `row` and `column` of a remote ring's
  /// `step`, to block `rank`.
  void send(Value ring, const Dim &step, const Dim &rank, const Dim &row,
            const Dim &column, ArrayRef<Value> words);

  /// Where an element of a `tile.staging` lies.
  Emitter::Place getPlace(Value staging, const Dim &row, const Dim &column);
  /// Has TMA store the warp's rows of the output's `panel`th panel of columns.
  void storeByTMA(OutputOp op, int64_t panel);
  /// Waits until TMA has read all but the warp's last `pending` panels.
  void awaitStores(int64_t pending);

  ThreadBuilder &b;
  Emitter &emitter;
  GridOp grid;
  kernel::Target target;
  /// Of this thread: its number in the block, its group, its warp in that, its
  /// lane in that, and its block's place in the cluster.
  Dim thread, group, warp, lane, rank;

private:
  //===--- ConvertTileToNVVM.cpp ------------------------------------------===//

  void lower(Block &block);
  void lower(RolesOp op);
  void lower(scf::ForOp op);
  void lower(scf::IfOp op);
  void lower(IndexOp op);
  void lower(ReadIndexOp op);
  void lower(SliceOp op);
  void lower(AwaitInputsOp) { b.awaitLastKernel(); }

  /// As the block's `ordinal`th warp.
  void enterGroup(const Dim &ordinal);
  /// Runs `body` in one thread of the warp.
  void elect(function_ref<void()> body);
  /// The registers of `values` in one list, and back.
  Fragment flatten(ValueRange values);
  void unflatten(ValueRange values, ValueRange flat);
  std::optional<Dim> peekIndex(Value index, scf::ForOp loop, const Dim &i);
  void fail(Operation *op, const Twine &expected);

  //===--- Barriers.cpp ---------------------------------------------------===//

  void initializeBarriers();
  Value getBarrier(std::optional<uint64_t> first, const Dim &index);
  void awaitPhase(Value barrier, const Dim &phase, bool isRemote = false);
  Cursor getCursor(RingOp ring, const Dim &step);
  SharedTile getStage(RingOp ring, const Cursor &cursor, size_t tile);
  void mapStage(RingOp ring, const Cursor &cursor, ValueRange tiles);
  Value getQuad(Value partials, const Dim &slot, int64_t words, int64_t first);
  void lower(gpu::BarrierOp op);
  void lower(FillOp op);
  void lower(WaitOp op);
  void lower(ReleaseOp op);
  void lower(DrainOp op);
  void lower(TakeTurnOp op);
  void lower(PassTurnOp op);
  void lower(SendOp op);
  void lower(ReceiveOp op);

  //===--- TMA.cpp --------------------------------------------------------===//

  /// Of the kernel's `buffer`th input or result. `box` has the sizes along the
  /// last axes.
  Value getTensorMap(unsigned buffer, Type element, kernel::ViewAttr view,
                     SmallVector<int64_t> box, kernel::TapsAttr taps = nullptr);
  Value getTensorMap(CopyOp op);
  void prefetchTensorMaps();
  void copyByTMA(CopyOp op);
  void lower(PrefetchOp op);
  void lower(StagingOp op);

  //===--- CpAsync.cpp ----------------------------------------------------===//

  /// A fill whose copies this thread makes in `parts` parts, `done` so far.
  struct Spread {
    FillOp op;
    int64_t parts = 1, done = 0;
  };
  struct Source;
  void spread(FillOp op);
  void copyNextPart();
  void finishCopies();
  void awaitCopies(int64_t stages);
  void copyByThreads(CopyOp op);
  Source locateInWindow(CopyOp op, const Dim &row, const Dim &column);
  void copyPiece(Value address, Value input, const Source &source,
                 const Dim &isWanted);
  void lower(CommitOp op);

  //===--- MmaSync.cpp and Wgmma.cpp --------------------------------------===//

  /// Of a piece of 16 bytes, in shared memory's own 32 bits.
  Value getAddress(const SharedTile &tile, const Dim &row, const Dim &piece);
  Fragment loadMatrices(const SharedTile &tile, const Dim &row,
                        const Dim &column, bool isRight, bool isTransposed);
  Fragment read(Value tile, const Shape &sum, int64_t slice, int64_t part,
                bool isRight, bool isTransposed);
  void addPartialSums(MmaOp op, Fragment &sums, int64_t firstSlice,
                      int64_t endSlice);
  void multiplyInWarps(MmaOp op);
  void multiplyInWarpgroups(MmaOp op);
  Fragment readBlocked(ReadOp op);
  void lower(ReadOp op);
  void lower(FenceOp op);
  void lower(AwaitOp op);

  //===--- Registers.cpp --------------------------------------------------===//

  void lowerElementwise(Operation *op);
  void lower(arith::ConstantOp op);
  void lower(EvaluateOp op);
  void lower(IotaOp op);
  void lower(ReduceOp op);
  void lower(BroadcastOp op);
  void lower(AnyOp op);
  void lower(PackOp op);
  void lower(UnpackOp op);
  void lower(LoadOp op);
  void lower(ShuffleOp op);
  void lower(DecodeOp op);

  //===--- Outputs.cpp ----------------------------------------------------===//

  void lower(OutputOp op);
  void lower(StoreOp op);

  Value shared;
  Dim warpInBlock;
  DenseMap<Value, Dim> indices;
  DenseMap<Value, Fragment> registers;
  DenseMap<Value, SharedTile> tiles;
  DenseMap<Value, std::unique_ptr<Output>> outputs;
  /// The innermost loop's ring, with the step and the cursor that it has
  /// reached.
  std::tuple<RingOp, Dim, Cursor> walk;
  SmallVector<Spread> spreads;
  const Spread *presentSpread = nullptr;
  /// Without cp.async: the words that are yet to be stored, where, and whether.
  SmallVector<std::tuple<Value, Value, Dim>> staged;
  bool hasFailed = false;
};

/// This thread's lane, read so that compilers cannot compute anything that
/// depends on it earlier, where it would hold registers meanwhile.
Dim readLaneHere(ThreadBuilder &b);

/// Builds PTX with effects that writes `count` registers of `type`.
Fragment buildRegisters(ThreadBuilder &b, Type type, int64_t count,
                        StringRef text, StringRef constraints,
                        ValueRange operands);

/// A pointer into shared memory as PTX's 32 bits.
inline Value toAddress(ThreadBuilder &b, Value pointer) {
  return LLVM::PtrToIntOp::create(b, b.getI32Type(), pointer);
}

} // namespace mlir::trt::tile

#endif // TRT_LIB_CONVERSION_TILETONVVM_LOWERING_H
