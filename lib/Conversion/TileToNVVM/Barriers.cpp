//===- Barriers.cpp - Rings, turns and partials, on mbarriers -------------===//

#include "Lowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt::tile {

static RingOp getRing(Value ring) { return ring.getDefiningOp<RingOp>(); }

Value Lowering::getBarrier(std::optional<uint64_t> first, const Dim &index) {
  return b.offset(shared, static_cast<int64_t>(first.value_or(0)) + 8 * index);
}

static void expectBytes(ThreadBuilder &b, Value barrier, int64_t bytes) {
  NVVM::MBarrierArriveExpectTxOp::create(b, Type(), barrier, b.getI32(bytes),
                                         NVVM::MemScopeKind::CTA, false,
                                         Value());
}

/// Stores four words in block `rank`, and counts them on its `barrier`.
static void sendQuad(ThreadBuilder &b, const Dim &rank, Value address,
                     Value barrier, ArrayRef<Value> words) {
  SmallVector<Value> operands{b.getI32(rank), address, toAddress(b, barrier)};
  for (Value word : words)
    operands.push_back(Scalar(b, word).bitcast(b.getI32Type()));
  buildEffectfulPTX(b, {},
                    "{ .reg .b32 data, done; "
                    "mapa.shared::cluster.u32 data, $1, $0; "
                    "mapa.shared::cluster.u32 done, $2, $0; "
                    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
                    ".v4.b32 [data], {$3, $4, $5, $6}, [done]; }",
                    "r,r,r,r,r,r,r,~{memory}", operands);
}

/// A ring has a barrier that each stage fills, and then one that it empties.
void Lowering::initializeBarriers() {
  if (llvm::none_of(*grid.getBody(), [](Operation &op) {
        return op.getInherentAttr("barriers").value_or(nullptr) != nullptr;
      }))
    return;
  auto initialize = [&](auto op, int64_t first, int64_t count,
                        uint64_t arrivals) {
    for (int64_t i : llvm::seq(first, first + count))
      NVVM::MBarrierInitOp::create(b, getBarrier(op.getBarriers(), i),
                                   b.getI32(static_cast<int64_t>(arrivals)),
                                   Value());
  };
  b.when(isEqual(thread, 0), [&] {
    if (!grid.getProducer())
      prefetchTensorMaps();
    for (RingOp ring : grid.getOps<RingOp>()) {
      int64_t stages = ring.getType().getStages();
      initialize(ring, 0, stages, 1);
      if (ring.getReaders())
        initialize(ring, stages, stages, ring.getReaders() * ring.getSharers());
    }
    for (TurnsOp turns : grid.getOps<TurnsOp>())
      initialize(turns, 0, grid.getGroups(), grid.getWarps());
    for (PartialsOp partials : grid.getOps<PartialsOp>())
      if (partials.getBarriers()) {
        initialize(partials, 0, 1, 1);
        expectBytes(b, getBarrier(partials.getBarriers(), 0),
                    partials.getType().getBytes());
      }
    NVVM::FenceMbarrierInitOp::create(b);
  });
  b.synchronize();
  if (grid.getCluster() > 1) {
    NVVM::ClusterArriveRelaxedOp::create(b, UnitAttr());
    NVVM::ClusterWaitOp::create(b, UnitAttr());
  }
}

/// Waits for the end of the `phase`th phase; a wait for phase -1 passes at
/// once. `isRemote` says that other blocks have written what the barrier
/// guards.
void Lowering::awaitPhase(Value barrier, const Dim &phase, bool isRemote) {
  // A warp that sleeps until the phase ends draws less power than one that
  // polls.
  constexpr int64_t kSuspendNanoseconds = 10'000'000;
  Scalar parity = b.getI32(phase);
  std::string text = llvm::formatv(
      "{{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.{0}"
      ".shared::cta.b64 done, [$0], $1, {1}; @!done bra again; }",
      isRemote ? "cluster" : "cta", kSuspendNanoseconds);
  buildEffectfulPTX(b, {}, text, "r,r,~{memory}",
                    {toAddress(b, barrier), parity & parity.like(1)});
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

Cursor Lowering::getCursor(RingOp ring, const Dim &step) {
  int64_t stages = ring.getType().getStages();
  if (auto [walked, reached, cursor] = walk; walked == ring) {
    Dim distance = step - reached, wraps = isEqual(cursor.stage, 0);
    if (distance == 0)
      return cursor;
    if (distance == -1 || distance == stages - 1)
      return {b.bind(select(wraps, stages - 1, cursor.stage - 1), stages),
              cursor.phase - wraps + (distance + 1) / stages};
  }
  Dim count = b.bind(step, Dim::symbol("unbounded"));
  return {b.bind(count % stages, stages), count / stages};
}

SharedTile Lowering::getStage(RingOp ring, const Cursor &cursor, size_t tile) {
  RingType type = ring.getType();
  return {type.getTiles()[tile],
          b.offset(shared, static_cast<int64_t>(*ring.getOffset()) +
                               type.getOffset(tile)),
          cursor.stage * type.getStageBytes(), 0,
          ring.getBarriers() ? getBarrier(ring.getBarriers(), cursor.stage)
                             : Value()};
}

void Lowering::mapStage(RingOp ring, const Cursor &cursor, ValueRange values) {
  for (auto [i, value] : llvm::enumerate(values))
    tiles[value] = getStage(ring, cursor, i);
}

void Lowering::lower(gpu::BarrierOp op) {
  // A barrier alone would let TMA overwrite a stage before ldmatrix has read
  // it.
  if (target.copy == kernel::TileCopy::TMA &&
      llvm::any_of(op->getBlock()->getOps<FillOp>(),
                   [&](FillOp fill) { return op->isBeforeInBlock(fill); }))
    buildEffectfulPTX(b, {}, "fence.proxy.async.shared::cta;", "~{memory}", {});
  b.synchronize();
}

void Lowering::lower(FillOp op) {
  RingOp ring = getRing(op.getRing());
  Dim condition = op.getCondition() ? indices.lookup(op.getCondition()) : 1;
  if (condition == 0)
    return;
  Cursor cursor = getCursor(ring, indices.lookup(op.getStep()));
  mapStage(ring, cursor, op.getBody()->getArguments());
  if (target.copy != kernel::TileCopy::TMA)
    return spread(op);

  auto fill = [&] {
    if (!op.getAcquired()) {
      // The first round has nobody to wait for.
      if (ring.getReaders() && cursor.phase != 0)
        awaitPhase(getBarrier(ring.getBarriers(),
                              ring.getType().getStages() + cursor.stage),
                   cursor.phase - 1);
      int64_t bytes = 0;
      for (SharedType tile : ring.getType().getTiles())
        bytes += tile.getPanels() * tile.getFilledRows() * tile.getSwizzle();
      expectBytes(b, getBarrier(ring.getBarriers(), cursor.stage), bytes);
    }
    lower(*op.getBody());
  };
  if (grid.getProducer())
    b.when(condition, fill);
  else
    b.when(condition * isEqual(warp, 0) * isEqual(group, 0),
           [&] { elect(fill); });
}

void Lowering::lower(WaitOp op) {
  RingOp ring = getRing(op.getRing());
  Cursor cursor = getCursor(ring, indices.lookup(op.getStep()));
  mapStage(ring, cursor, op.getTiles());
  if (target.copy == kernel::TileCopy::TMA)
    awaitPhase(getBarrier(ring.getBarriers(), cursor.stage), cursor.phase,
               ring.getRemote());
  else
    awaitCopies(ring.getType().getStages());
}

void Lowering::send(Value ring, const Dim &step, const Dim &rank,
                    const Dim &row, const Dim &column, ArrayRef<Value> words) {
  SharedTile tile = getStage(getRing(ring), getCursor(getRing(ring), step), 0);
  sendQuad(b, rank,
           getAddress(tile, row, column * tile.type.getElementBytes() / 16),
           tile.barrier, words);
}

void Lowering::lower(ReleaseOp op) {
  RingOp ring = getRing(op.getRing());
  Dim stage = getCursor(ring, indices.lookup(op.getStep())).stage;
  b.when(isLess(lane, static_cast<int64_t>(ring.getSharers())), [&] {
    Value barrier =
        getBarrier(ring.getBarriers(), ring.getType().getStages() + stage);
    if (ring.getSharers() == 1)
      NVVM::MBarrierArriveOp::create(b, Type(), barrier, Value());
    else
      buildEffectfulPTX(
          b, {},
          "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, $0, $1; "
          "mbarrier.arrive.shared::cluster.b64 _, [remote]; }",
          "r,r,~{memory}", {toAddress(b, barrier), b.getI32(lane)});
  });
}

void Lowering::lower(DrainOp op) {
  RingOp ring = getRing(op.getRing());
  int64_t stages = ring.getType().getStages();
  Dim end = indices.lookup(op.getStep());
  b.loop(min(end, stages), [&](const Dim &i) {
    Cursor cursor = getCursor(ring, end - 1 - i);
    awaitPhase(getBarrier(ring.getBarriers(), stages + cursor.stage),
               cursor.phase);
  });
}

//===----------------------------------------------------------------------===//
// Turns
//===----------------------------------------------------------------------===//

void Lowering::lower(TakeTurnOp op) {
  awaitPhase(
      getBarrier(op.getTurns().getDefiningOp<TurnsOp>().getBarriers(), group),
      indices.lookup(op.getTurn()) - isEqual(group, 0));
}

void Lowering::lower(PassTurnOp op) {
  b.when(isEqual(lane, 0), [&] {
    NVVM::MBarrierArriveOp::create(
        b, Type(),
        getBarrier(op.getTurns().getDefiningOp<TurnsOp>().getBarriers(),
                   (group + 1) % static_cast<int64_t>(grid.getGroups())),
        Value());
  });
}

//===----------------------------------------------------------------------===//
// Partials
//===----------------------------------------------------------------------===//

Value Lowering::getMemory(Value partials) {
  return b.offset(
      shared,
      static_cast<int64_t>(*partials.getDefiningOp<PartialsOp>().getOffset()));
}

/// The lanes' groups of four words lie side by side, to use all banks.
Value Lowering::getQuad(Value partials, const Dim &slot, int64_t words,
                        int64_t first) {
  return b.offset(getMemory(partials),
                  (slot * words + first) * 128 + lane * 16);
}

void Lowering::send(Value partials, const Dim &rank, const Dim &slot,
                    ArrayRef<Value> words) {
  for (int64_t first = 0; first < std::ssize(words); first += 4)
    sendQuad(b, rank,
             toAddress(b, getQuad(partials, slot, std::ssize(words), first)),
             getBarrier(partials.getDefiningOp<PartialsOp>().getBarriers(), 0),
             words.slice(first, 4));
}

void Lowering::awaitPartials(Value partials) {
  // Once in each scope is enough.
  b.memoize({{partials.getAsOpaquePointer()}, {}}, [&] {
    Value barrier =
        getBarrier(partials.getDefiningOp<PartialsOp>().getBarriers(), 0);
    awaitPhase(barrier, 0, /*isRemote=*/true);
    return barrier;
  });
}

Fragment Lowering::receive(Value partials, const Dim &slot, int64_t words,
                           Type type) {
  Fragment values;
  for (int64_t first = 0; first < words; first += 4) {
    Value quad = LLVM::LoadOp::create(
        b, VectorType::get(4, type), getQuad(partials, slot, words, first), 16);
    for (int64_t i : llvm::seq(4))
      values.push_back(LLVM::ExtractElementOp::create(b, quad, b.getI32(i)));
  }
  return values;
}

void Lowering::lower(SendOp op) {
  send(op.getPartials(), indices.lookup(op.getRank()),
       indices.lookup(op.getSlot()), flatten(op.getTiles()));
}

void Lowering::lower(ReceiveOp op) {
  int64_t words = 0;
  for (Type type : op.getResultTypes())
    words += countRegisters(type);
  awaitPartials(op.getPartials());
  unflatten(op.getTiles(),
            receive(op.getPartials(), indices.lookup(op.getSlot()), words,
                    b.getF32Type()));
}

} // namespace mlir::trt::tile
