//===- ConvertTileToNVVM.cpp - Grids, roles and control flow --------------===//

#include "Lowering.h"
#include "trt/Conversion/Passes.h"
#include "trt/Dialect/Kernel/Hopper.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt {
#define GEN_PASS_DEF_CONVERTTILETONVVMPASS
#include "trt/Conversion/Passes.h.inc"

namespace {
struct ConvertTileToNVVMPass
    : impl::ConvertTileToNVVMPassBase<ConvertTileToNVVMPass> {
  void runOnOperation() override {
    tile::GridOp grid = tile::findGrid(getOperation());
    if (!grid)
      return;
    func::FuncOp source = grid.getParentOp();
    ThreadBuilder builder(source);
    Emitter emitter(builder, source);
    if (failed(tile::Lowering(builder, emitter, grid).run()))
      return signalPassFailure();
    source.erase();
  }
};
} // namespace
} // namespace mlir::trt

namespace mlir::trt::tile {

Dim readLaneHere(ThreadBuilder &b) {
  return b.bind(
      buildEffectfulPTX(b, b.getI32Type(), "mov.u32 $0, %laneid;", "=r", {}),
      32);
}

Fragment buildRegisters(ThreadBuilder &b, Type type, int64_t count,
                        StringRef text, StringRef constraints,
                        ValueRange operands) {
  if (count == 1)
    return {buildEffectfulPTX(b, type, text, constraints, operands)};
  Value all =
      buildEffectfulPTX(b,
                        LLVM::LLVMStructType::getLiteral(
                            b.getContext(), SmallVector<Type>(count, type)),
                        text, constraints, operands);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, all, i);
  });
}

//===----------------------------------------------------------------------===//
// The grid
//===----------------------------------------------------------------------===//

Lowering::Lowering(ThreadBuilder &b, Emitter &emitter, GridOp grid)
    : b(b), emitter(emitter), grid(grid), target(kernel::getTarget(grid)),
      thread(b.getThread(grid.countThreads())), lane(b.bind(thread % 32, 32)),
      rank(b.getRank(grid.getCluster())),
      shared(b.allocateShared(grid.getSharedBytes(), 1024)) {}

void Lowering::enterGroup(const Dim &ordinal) {
  auto warps = static_cast<int64_t>(grid.getWarps());
  indices[grid.getGroup()] = group = b.bind(ordinal / warps, grid.getGroups());
  indices[grid.getWarp()] = warp = b.bind(ordinal % warps, warps);
}

LogicalResult Lowering::run() {
  for (Operation &op : *grid.getBody())
    if (isa<RingOp, PartialsOp, StagingOp, TurnsOp>(op) &&
        !op.getInherentAttr("offset").value_or(nullptr) &&
        !op.getInherentAttr("barriers").value_or(nullptr))
      return op.emitOpError(
          "expected a place in shared memory; run --tile-allocate");
  indices[grid.getBlock()] = b.getBlock(grid.getBlocks());
  indices[grid.getRank()] = rank;
  warpInBlock =
      target.copy == kernel::TileCopy::TMA && !grid.getOps<RingOp>().empty()
          ? b.bind(b.makeUniform(b.getI32(thread / 32)),
                   grid.countThreads() / 32)
          : thread / 32;
  if (!grid.getProducer())
    enterGroup(warpInBlock);
  initializeBarriers();
  b.releaseNextKernel();
  lower(*grid.getBody());
  if (hasFailed)
    return failure();
  b.finish(grid.getBlocks(), grid.countThreads(), grid.getCluster(),
           grid.getResident());
  return success();
}

void Lowering::elect(function_ref<void()> body) {
  b.when(b.bind(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), 2), body);
}

void Lowering::lower(RolesOp op) {
  int64_t warpgroups = grid.countWarps() / 4;
  auto setRegisters = [&](int64_t count, NVVM::SetMaxRegisterAction action) {
    if (grid.countThreads() % 128 == 0)
      NVVM::SetMaxRegisterOp::create(b, count, action);
  };
  b.when(
      isLess(warpInBlock / 4, warpgroups),
      [&] {
        setRegisters(
            hopper::getConsumerRegisters(warpgroups, grid.getResident()),
            NVVM::SetMaxRegisterAction::increase);
        enterGroup(warpInBlock);
        lower(op.getConsumers().front());
        // Shared memory ends with the block.
        if (!grid.getOps<StagingOp>().empty())
          awaitStores(0);
      },
      [&] {
        setRegisters(hopper::getProducerRegisters(warpgroups),
                     NVVM::SetMaxRegisterAction::decrease);
        enterGroup(0);
        b.when(isEqual(warpInBlock % 4, 0), [&] {
          elect([&] {
            prefetchTensorMaps();
            lower(op.getProducer().front());
          });
        });
      });
}

void Lowering::fail(Operation *op, const Twine &expected) {
  if (!std::exchange(hasFailed, true))
    op->emitOpError("expected ") << expected;
}

void Lowering::lower(Block &block) {
  for (Operation &each : block) {
    if (hasFailed)
      return;
    if (isa<scf::ForOp, scf::IfOp>(each) && !presentSpread)
      finishCopies();
    TypeSwitch<Operation *>(&each)
        .Case<RolesOp, scf::ForOp, scf::IfOp, IndexOp, ReadIndexOp, SliceOp,
              AwaitInputsOp, gpu::BarrierOp, FillOp, WaitOp, ReleaseOp, DrainOp,
              TakeTurnOp, PassTurnOp, SendOp, ReceiveOp, PrefetchOp, CommitOp,
              ReadOp, FenceOp, AwaitOp, arith::ConstantOp, EvaluateOp, IotaOp,
              ReduceOp, BroadcastOp, AnyOp, PackOp, UnpackOp, LoadOp, ShuffleOp,
              DecodeOp, OutputOp, StagingOp, StoreOp>(
            [&](auto op) { lower(op); })
        .Case([&](CopyOp op) {
          target.copy == kernel::TileCopy::TMA ? copyByTMA(op)
                                               : copyByThreads(op);
        })
        .Case([&](MmaOp op) {
          grid.getProducer() ? multiplyInWarpgroups(op) : multiplyInWarps(op);
        })
        .Case([&](ub::PoisonOp op) {
          if (!isInRegisters(op.getType()))
            return fail(op, "a tile in registers");
          registers[op] = Fragment(
              countRegisters(op.getType()),
              LLVM::UndefOp::create(b, getElementTypeOrSelf(op.getType())));
        })
        .Case([&](FetchOp op) {
          fail(op, "to be pipelined; run --tile-pipeline");
        })
        .Case<RingOp, TurnsOp, PartialsOp, scf::YieldOp>([](auto) {})
        .Default([&](Operation *op) { lowerElementwise(op); });
  }
}

//===----------------------------------------------------------------------===//
// Indices and addresses
//===----------------------------------------------------------------------===//

Dims Lowering::getIndices(ValueRange values) const {
  return llvm::map_to_vector<4>(values,
                                [&](Value x) { return indices.lookup(x); });
}

void Lowering::lower(IndexOp op) {
  Dim dim =
      kernel::substituteLoopIndices(op.getValue(), getIndices(op.getSymbols()));
  if (op.getLimit())
    dim = b.bind(dim, op.getLimitAttr().getInt());
  indices[op] = dim;
}

void Lowering::lower(ReadIndexOp op) {
  Scalar x(b, emitter.evaluate(op.getSource(), getIndices(op.getIndex())));
  Value index = op.getNegated() ? -x : x;
  auto roles = op->getParentOfType<RolesOp>();
  if (!op->getParentOfType<FillOp>() &&
      (!roles || !roles.getProducer().isAncestor(op->getParentRegion())))
    index = b.makeUniform(index);
  indices[op] = b.bind(index, Dim::symbol("unbounded"));
}

void Lowering::lower(SliceOp op) {
  SharedTile tile = tiles.lookup(op.getTile());
  int64_t width = tile.type.getPanelColumns();
  Dim row = indices.lookup(op.getRow()),
      column = indices.lookup(op.getColumn()) + tile.column;
  std::optional<int64_t> rest = (column % width).getConstant();
  if (!row.isMultipleOf(8) || !rest ||
      *rest * tile.type.getElementBytes() % kSliceBytes != 0)
    return fail(op, "a corner at a multiple of 8 rows and of 32 bytes");
  tile.offset +=
      column / width * tile.type.getPanelBytes() + row * tile.type.getSwizzle();
  tile.column = *rest;
  tile.type = op.getType();
  tiles[op] = tile;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

Fragment Lowering::flatten(ValueRange values) {
  Fragment flat;
  for (Value value : values)
    if (value.getType().isIndex())
      flat.push_back(b.get(indices.lookup(value)));
    else
      flat.append(registers.lookup(value));
  return flat;
}

void Lowering::unflatten(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    int64_t count =
        value.getType().isIndex() ? 1 : countRegisters(value.getType());
    if (value.getType().isIndex())
      indices[value] = b.bind(flat.front(), Dim::symbol("unbounded"));
    else
      registers[value] = flat.take_front(count);
    flat = flat.drop_front(count);
  }
}

static bool canCarry(TypeRange types) {
  return llvm::all_of(types, [](Type type) {
    return isa<IndexType, OperandType>(type) || isInRegisters(type);
  });
}

/// What `index` will be in iteration `i` of `loop`, if that takes no
/// instruction.
std::optional<Dim> Lowering::peekIndex(Value index, scf::ForOp loop,
                                       const Dim &i) {
  if (index == loop.getInductionVar())
    return i;
  if (loop.isDefinedOutsideOfLoop(index))
    return indices.lookup(index);
  auto op = index.getDefiningOp<IndexOp>();
  if (!op || op.getLimit())
    return std::nullopt;
  Dims operands;
  for (Value operand : op.getSymbols())
    if (std::optional<Dim> dim = peekIndex(operand, loop, i))
      operands.push_back(*dim);
    else
      return std::nullopt;
  return kernel::substituteLoopIndices(op.getValue(), operands);
}

void Lowering::lower(scf::ForOp op) {
  Dim first = indices.lookup(op.getLowerBound()),
      stride = indices.lookup(op.getStep());
  if (!canCarry(op.getResultTypes()) || stride.getConstant().value_or(0) < 1)
    return fail(op,
                "a constant step, and only indices and registers as results");
  Dim count = ceilDiv(indices.lookup(op.getUpperBound()) - first, stride);

  // A loop that steps through one ring carries its cursor, and so needs no
  // division. For several rings, that would take more registers than it is
  // worth.
  SetVector<Value> rings;
  Value step;
  for (Operation &inner : *op.getBody())
    if (isa<FillOp, WaitOp>(inner) && rings.insert(inner.getOperand(0)))
      step = inner.getOperand(1);
  RingOp ring;
  Dim start, any = Dim::symbol("$any");
  if (rings.size() == 1 && count != 1 && first == 0 && stride == 1)
    if (std::optional<Dim> zero = peekIndex(step, op, 0);
        zero && peekIndex(step, op, any) == *zero + any) {
      ring = rings[0].getDefiningOp<RingOp>();
      start = *zero;
    }

  // Nor does one that stays within the first round.
  if (ring && (start + count).getRange().max <= ring.getType().getStages())
    ring = nullptr;

  Fragment state = flatten(op.getInitArgs());
  if (ring) {
    Cursor cursor = getCursor(ring, start);
    state.append({b.get(cursor.stage), b.get(cursor.phase)});
  }
  auto iterate = [&](const Dim &i, ValueRange carried) {
    llvm::SaveAndRestore outer(walk);
    int64_t stages = ring ? ring.getType().getStages() : 0;
    Cursor cursor;
    if (ring) {
      cursor = {b.bind(carried[carried.size() - 2], stages),
                b.bind(carried.back(), Dim::symbol("unbounded"))};
      walk = {ring, start + i, cursor};
    }
    indices[op.getInductionVar()] = first + i * stride;
    unflatten(op.getRegionIterArgs(), carried);
    lower(*op.getBody());
    if (hasFailed)
      return Fragment(carried);
    finishCopies();
    Fragment next = flatten(op.getYieldedValues());
    if (ring) {
      Dim wraps = isEqual(cursor.stage, stages - 1);
      next.append({b.get(select(wraps, 0, cursor.stage + 1)),
                   b.get(cursor.phase + wraps)});
    }
    return next;
  };
  // LLVM does not rotate a loop that carries many weights. It then moves what
  // both the body and the exit unpack into the header, where it spills.
  bool unpacks =
      llvm::any_of(*op.getBody(), llvm::IsaPred<DecodeOp, ShuffleOp>);
  unflatten(op.getResults(), unpacks && count.getRange().min > 1
                                 ? b.doWhile(count, state, iterate)
                                 : b.loop(count, state, iterate));
}

void Lowering::lower(scf::IfOp op) {
  Dim condition = indices.lookup(op.getCondition());
  if (op.getNumResults() == 0) {
    auto otherwise = [&] { lower(*op.elseBlock()); };
    return b.when(
        condition, [&] { lower(*op.thenBlock()); },
        op.elseBlock() ? function_ref<void()>(otherwise) : nullptr);
  }
  if (!canCarry(op.getResultTypes()) ||
      !llvm::hasSingleElement(*op.elseBlock()))
    return fail(op,
                "only a yield in the else branch, of indices and registers");
  unflatten(op.getResults(),
            b.updateWhen(condition, flatten(op.elseYield().getOperands()),
                         [&](Fragment &state) {
                           lower(*op.thenBlock());
                           if (!hasFailed)
                             state = flatten(op.thenYield().getOperands());
                         }));
}

} // namespace mlir::trt::tile
