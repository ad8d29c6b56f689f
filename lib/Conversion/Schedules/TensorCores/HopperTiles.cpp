//===- HopperTiles.cpp - Hopper's copy engine and tensor cores ------------===//

#include "HopperTiles.h"
#include "trt/Dialect/Kernel/Hopper.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::trt {

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

Roles::Roles(ThreadBuilder &b, int64_t warpgroups, int64_t resident,
             int64_t cluster)
    : b(b), warpgroups(warpgroups), resident(resident), cluster(cluster),
      threads(hopper::getThreads(warpgroups, resident)),
      thread(b.getThread(threads)) {
  // The shuffle tells ptxas that the value is the same across a warp, which
  // keeps what depends on it in uniform registers.
  Value uniform = NVVM::ShflOp::create(
      b, b.getI32Type(), b.getI32(-1), b.getI32(thread / 32), b.getI32(0),
      b.getI32(31), NVVM::ShflKind::idx, nullptr);
  Dim warpInBlock = b.bind(uniform, threads / 32);
  warpgroup = warpInBlock / 4;
  warp = b.bind(warpInBlock % 4, 4);
  lane = b.bind(thread % 32, 32);
  rank = b.bind(NVVM::ClusterId::create(b, b.getI32Type()), cluster);
}

void Roles::run(function_ref<void()> barriers, function_ref<void()> producer,
                function_ref<void()> consumer) {
  b.when(isEqual(thread, 0), [&] {
    barriers();
    NVVM::FenceMbarrierInitOp::create(b);
  });
  NVVM::Barrier0Op::create(b);
  if (cluster > 1) {
    NVVM::ClusterArriveRelaxedOp::create(b, UnitAttr());
    NVVM::ClusterWaitOp::create(b, UnitAttr());
  }
  b.releaseNextKernel();

  bool shiftsRegisters = threads % kWarpgroup == 0;
  Dim isConsumer = isLess(warpgroup, warpgroups);
  b.when(
      isConsumer,
      [&] {
        if (shiftsRegisters)
          NVVM::SetMaxRegisterOp::create(
              b, hopper::getConsumerRegisters(warpgroups, resident),
              NVVM::SetMaxRegisterAction::increase);
        Dim outer = std::exchange(warpgroup, b.bind(warpgroup, warpgroups));
        consumer();
        warpgroup = outer;
      },
      [&] {
        if (shiftsRegisters)
          NVVM::SetMaxRegisterOp::create(
              b, hopper::getProducerRegisters(warpgroups),
              NVVM::SetMaxRegisterAction::decrease);
        b.when(isEqual(warp, 0), [&] {
          b.when(
              b.bind(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), 2),
              producer);
        });
      });
}

Value Roles::allocateBarriers(int64_t count) {
  // For a ring of 16 stages and some more.
  constexpr int64_t kBytes = 384;
  if (!barrierMemory)
    barrierMemory = b.allocateShared(kBytes, 8);
  barrierBytes += 8 * count;
  assert(barrierBytes <= kBytes && "more barriers than any schedule needs");
  return b.offset(barrierMemory, barrierBytes - 8 * count);
}

void Roles::finish(const Dim &blocks) {
  b.finish(blocks, threads, cluster)
      ->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                b.getI32IntegerAttr(static_cast<int32_t>(resident)));
}

//===----------------------------------------------------------------------===//
// Barriers and rings
//===----------------------------------------------------------------------===//

static Value getAddress(ThreadBuilder &b, Value sharedPointer) {
  return LLVM::PtrToIntOp::create(b, b.getI32Type(), sharedPointer);
}

void Barriers::initialize(int64_t arrivals) {
  for (int64_t i : llvm::seq(count))
    NVVM::MBarrierInitOp::create(b, get(i), b.getI32(arrivals), Value());
}

void Barriers::wait(const Dim &index, const Dim &phase, bool isRemote) {
  Scalar parity = b.getI32(phase);
  std::string text = llvm::formatv(
      "{{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.{0}"
      ".shared::cta.b64 done, [$0], $1; @!done bra again; }",
      isRemote ? "cluster" : "cta");
  buildEffectfulPTX(b, {}, text, "r,r,~{memory}",
                    {getAddress(b, get(index)), parity & parity.like(1)});
}

void Barriers::arrive(const Dim &index) {
  NVVM::MBarrierArriveOp::create(b, Type(), get(index), Value());
}

void Barriers::arriveAt(const Dim &index, const Dim &rank) {
  buildEffectfulPTX(
      b, {},
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, $0, $1; "
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }",
      "r,r,~{memory}", {getAddress(b, get(index)), b.getI32(rank)});
}

void Barriers::arriveExpecting(const Dim &index, int64_t bytes) {
  NVVM::MBarrierArriveExpectTxOp::create(b, Type(), get(index), b.getI32(bytes),
                                         NVVM::MemScopeKind::CTA, false,
                                         Value());
}

void Turns::initialize(int64_t warpgroupsPerTeam) {
  if (teams > 1)
    barriers.initialize(4 * warpgroupsPerTeam);
}

void Turns::take(const Dim &team, const Dim &turn) {
  if (teams > 1)
    barriers.wait(team, turn - isEqual(team, 0));
}

void Turns::pass(const Dim &team) {
  if (teams > 1)
    b.when(isEqual(roles.lane, 0),
           [&] { barriers.arrive((team + 1) % teams); });
}

Ring::Ring(ThreadBuilder &b, Roles &roles, int64_t stages, int64_t stageBytes,
           int64_t sharers)
    : b(b), roles(roles), stages(stages), stageBytes(stageBytes),
      sharers(sharers), buffers(b.allocateShared(stages * stageBytes, 1024)),
      full(b, roles, stages), empty(b, roles, stages) {}

void Ring::initialize(int64_t warpgroups) {
  full.initialize(1);
  empty.initialize(4 * warpgroups * sharers);
}

Ring::Cursor Ring::locate(const Dim &step) {
  Dim count = b.bind(step, Dim::symbol("unbounded"));
  return {b.bind(count % stages, stages), count / stages};
}

Ring::Cursor Ring::getPrevious(const Cursor &cursor) const {
  Dim wraps = isEqual(cursor.stage, 0);
  return {select(wraps, stages - 1, cursor.stage - 1), cursor.phase - wraps};
}

ThreadBuilder::Values Ring::walk(
    const Dim &first, const Dim &count, ValueRange state,
    function_ref<ThreadBuilder::Values(const Dim &, const Cursor &, ValueRange)>
        body) {
  Cursor start = locate(first);
  if (count == 1)
    return body(0, start, state);
  ThreadBuilder::Values all = state;
  all.append({b.get(start.stage), b.get(start.phase)});
  all = b.loop(count, all, [&](const Dim &i, ValueRange current) {
    Cursor cursor{b.bind(current[state.size()], stages),
                  b.bind(current.back(), Dim::symbol("unbounded"))};
    ThreadBuilder::Values next = body(i, cursor, current.drop_back(2));
    Dim wraps = isEqual(cursor.stage, stages - 1);
    next.append({b.get(select(wraps, 0, cursor.stage + 1)),
                 b.get(cursor.phase + wraps)});
    return next;
  });
  all.pop_back_n(2);
  return all;
}

Ring::Slot Ring::getSlot(const Cursor &cursor) {
  return {b.offset(buffers, getOffset(cursor)), full.get(cursor.stage)};
}

Ring::Slot Ring::acquire(const Cursor &cursor) {
  empty.wait(cursor.stage, cursor.phase - 1);
  full.arriveExpecting(cursor.stage, stageBytes);
  return getSlot(cursor);
}

void Ring::drain(const Dim &steps) {
  b.loop(min(steps, stages), [&](const Dim &i) {
    Cursor cursor = locate(steps - 1 - i);
    empty.wait(cursor.stage, cursor.phase);
  });
}

void Ring::wait(const Cursor &cursor) { full.wait(cursor.stage, cursor.phase); }

void Ring::release(const Cursor &cursor) {
  const Dim &stage = cursor.stage;
  b.when(isLess(roles.lane, sharers), [&] {
    sharers == 1 ? empty.arrive(stage) : empty.arriveAt(stage, roles.lane);
  });
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

/// The copy engine has one type for all bytes.
static Type getCopiedType(ThreadBuilder &b, Value input) {
  return kernel::getElementBytes(input.getType()) == 1
             ? b.getIntegerType(8, /*isSigned=*/false)
             : getElementTypeOrSelf(input);
}

TileLoader::TileLoader(ThreadBuilder &b, Value input, kernel::ViewAttr view,
                       ArrayRef<int64_t> box, kernel::TapsAttr taps)
    : b(b),
      map(b.getArgument(b.getAttr<kernel::TensorMapAttr>(
          cast<BlockArgument>(input).getArgNumber(), getCopiedType(b, input),
          view, b.getDenseI64ArrayAttr(box), taps))) {}

SmallVector<Value> TileLoader::getReversed(ArrayRef<Dim> dims, Type type) {
  return llvm::map_to_vector(llvm::reverse(dims), [&](const Dim &dim) -> Value {
    return b.get(dim, type);
  });
}

void TileLoader::prefetchMap() {
  NVVM::PrefetchOp::create(b, nullptr, nullptr, map, Value(),
                           /*tensormap=*/true, false, false);
}

void TileLoader::prefetch(ArrayRef<Dim> corner) {
  NVVM::CpAsyncBulkTensorPrefetchOp::create(
      b, map, getReversed(corner, b.getI32Type()), ValueRange(),
      NVVM::TMALoadMode::TILE, Value());
}

void TileLoader::load(Ring::Slot slot, const Dim &offset, ArrayRef<Dim> corner,
                      ArrayRef<Dim> tap, int64_t sharers) {
  Value target = b.offset(slot.buffer, offset), blocks;
  if (sharers > 1) {
    constexpr unsigned kClusterSpace = 7;
    target = LLVM::AddrSpaceCastOp::create(
        b, b.getType<LLVM::LLVMPointerType>(kClusterSpace), target);
    blocks = b.get((1 << sharers) - 1, b.getI16Type());
  }
  SmallVector<Value> coordinates = getReversed(corner, b.getI32Type());
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, target, map, coordinates, slot.barrier,
      getReversed(tap, b.getI16Type()), blocks, Value(),
      tap.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/sharers == 1, nullptr, Value());
}

void Inbox::initialize() {
  barrier.initialize(1);
  barrier.arriveExpecting(0, bytes);
}

/// The lanes' groups of four words lie side by side, to use all banks.
Value Inbox::getQuad(const Dim &parcel, int64_t words, int64_t first) {
  return b.offset(memory, (parcel * words + first) * 128 + roles.lane * 16);
}

void Inbox::send(const Dim &rank, const Dim &parcel, ArrayRef<Value> words) {
  for (int64_t first = 0; first < std::ssize(words); first += 4) {
    SmallVector<Value> operands{
        b.getI32(rank),
        getAddress(b, getQuad(parcel, std::ssize(words), first)),
        getAddress(b, barrier.get(0))};
    for (Value word : words.slice(first, 4))
      operands.push_back(Scalar(b, word).bitcast(b.getI32Type()));
    buildEffectfulPTX(
        b, {},
        "{ .reg .b32 data, done; "
        "mapa.shared::cluster.u32 data, $1, $0; "
        "mapa.shared::cluster.u32 done, $2, $0; "
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
        ".v4.b32 [data], {$3, $4, $5, $6}, [done]; }",
        "r,r,r,r,r,r,r,~{memory}", operands);
  }
}

Fragment Inbox::read(const Dim &parcel, int64_t words, Type type) {
  Fragment values;
  for (int64_t first = 0; first < words; first += 4) {
    Value quad = LLVM::LoadOp::create(b, VectorType::get(4, type),
                                      getQuad(parcel, words, first), 16);
    for (int64_t i : llvm::seq(4))
      values.push_back(LLVM::ExtractElementOp::create(b, quad, b.getI32(i)));
  }
  return values;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// A descriptor counts in 16 bytes. Its low word has the address and, from bit
/// 16, the distance between panels; its high word has the distance between
/// groups of 8 rows and, from bit 30, the swizzle: 1, 2, 3 for 128, 64, 32
/// bytes.
SharedMatrix::SharedMatrix(ThreadBuilder &b, Value start, int64_t rowBytes,
                           int64_t panelBytes, int64_t sliceBytes)
    : b(b),
      high(8 * rowBytes / 16 | int64_t{8 - llvm::Log2_64(rowBytes)} << 30),
      sliceBytes(sliceBytes) {
  Scalar address(b, getAddress(b, start), /*isUnsigned=*/true);
  low = (address & address.like(0x3ffff))
            .apply<arith::ShRUIOp>(Value(address.like(4))) |
        b.getI32(panelBytes / 16 << 16);
}

SharedMatrix SharedMatrix::alongDepth(ThreadBuilder &b, Value start,
                                      int64_t rowBytes) {
  return {b, start, rowBytes, 16, 32};
}

SharedMatrix SharedMatrix::acrossDepth(ThreadBuilder &b, Value start,
                                       int64_t depth) {
  return {b, start, 128, depth * 128, int64_t{16} * 128};
}

Value SharedMatrix::getDescriptor(int64_t slice, const Dim &offset) const {
  Scalar word = Scalar(b, low, /*isUnsigned=*/true) +
                b.getI32((slice * sliceBytes + offset) / 16);
  // Joined where LLVM cannot see it. It would otherwise do the arithmetic in 64
  // bits, which ptxas 13.0 can miscompile by dropping the high word.
  return buildPTX(b, b.getI64Type(),
                  llvm::formatv("mov.b64 $0, {{$1, {0}};", high).str(), "=l,r",
                  Value(word));
}

Fragment multiply(ThreadBuilder &b, ValueRange sums, ValueRange lhs,
                  const SharedMatrix &rhs, int64_t slice, Type lhsType,
                  Type rhsType, bool accumulate, const Dim &rhsOffset) {
  Value descriptor = rhs.getDescriptor(slice, rhsOffset);
  return kernel::MmaOp::create(b, sums.getTypes(), sums, lhs, descriptor,
                               makeScalar(b, b.getI1Type(), accumulate),
                               lhsType, rhsType, rhs.isTransposed())
      .getResults();
}

Fragment fenceRegisters(ThreadBuilder &b, ValueRange registers) {
  return kernel::MmaFenceOp::create(b, registers.getTypes(), registers)
      .getResults();
}

void commitProducts(ThreadBuilder &b) {
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
}

Fragment awaitProducts(ThreadBuilder &b, ValueRange registers,
                       int64_t pending) {
  return kernel::MmaWaitOp::create(b, registers.getTypes(), registers, pending)
      .getResults();
}

} // namespace mlir::trt
