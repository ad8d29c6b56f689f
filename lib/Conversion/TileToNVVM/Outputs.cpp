//===- Outputs.cpp - The three ways in which a tile is finished -----------===//

#include "Epilogue.h"
#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Dialect/Kernel/Skinny.h"

namespace mlir::trt::tile {
namespace {

/// Each warp finishes its own accumulators.
///
/// The epilogue's operands are fetched before the MMAs, as far as the spare
/// registers allow. The rest follow in batches, because a wait for one load is
/// also a wait for those issued soon after it.
class OwnOutput : public Output {
public:
  OwnOutput(Lowering &lowering, OutputOp op)
      : lowering(lowering), op(op), epilogue(lowering, op), warp(lowering.warp),
        spare(op.getSpare() ? op.getSpareAttr().getInt() : 0),
        fetched(op.getSpare() ? 0 : epilogue.countUnits()) {
    if (op.getSpare() &&
        epilogue.countOperandRegisters(epilogue.countUnits()) * 3 / 2 > spare)
      epilogue.anchorLoads();
    fetchMore(0);
  }

  void store(ArrayRef<Value> accumulators) override {
    int64_t refill = fetched / 2;
    for (int64_t unit : llvm::seq(epilogue.countUnits())) {
      if (unit >= refill) {
        fetchMore(unit);
        refill = (unit + fetched + 1) / 2;
      }
      stage(unit, [&] {
        epilogue.finish({unit, warp},
                        epilogue.getAccumulators(accumulators, unit),
                        unit + 1 == epilogue.countUnits());
      });
    }
    Fragment samples;
    for (int64_t unit : llvm::seq(epilogue.getLaneRows()))
      samples.push_back(epilogue.getAccumulators(accumulators, unit).front());
    epilogue.repair(samples, epilogue.countUnits(), [&](const Dim &unit) {
      return Epilogue::Unit{unit, warp};
    });
  }

private:
  /// Around `finish`, frees the panel that `unit` begins, and stores the one
  /// that it ends.
  void stage(int64_t unit, function_ref<void()> finish) {
    if (!op.getStaging())
      return finish();
    SharedType staging = op.getStaging().getType();
    int64_t stages = staging.getPanels();
    int64_t panels = op.getType().getTile().getDimSize(1) /
                     std::ssize(op.getRoots()) / staging.getPanelColumns();
    int64_t units = epilogue.countUnits() / panels, panel = unit / units;
    // Each tile starts at the first stage, which may break the ring's order.
    if (unit == 0 && panels % stages != 0)
      lowering.awaitStores(0);
    else if (unit % units == 0)
      lowering.awaitStores(stages - 1);
    finish();
    if ((unit + 1) % units == 0)
      lowering.storeByTMA(op, panel);
  }

  /// Each finished unit has freed the registers of its accumulators and
  /// operands.
  void fetchMore(int64_t finished) {
    int64_t rows = epilogue.getLaneRows();
    int64_t room = spare + finished * epilogue.getRun() +
                   epilogue.countOperandRegisters(finished / rows * rows);
    while (fetched < epilogue.countUnits() &&
           epilogue.countOperandRegisters(fetched + 1) <= room)
      epilogue.preload({fetched++, warp});
  }

  Lowering &lowering;
  OutputOp op;
  Epilogue epilogue;
  Dim warp;
  int64_t spare, fetched;
};

/// Split-K: each block of the cluster has a part of the sum for the whole tile.
/// It sends each warp's units to the block that is to finish them, which adds
/// them in a fixed order.
class ClusterOutput : public Output {
public:
  ClusterOutput(Lowering &lowering, OutputOp op)
      : lowering(lowering), b(lowering.b), epilogue(lowering, op),
        partials(op.getPartials()), warps(lowering.grid.getWarps()),
        split(lowering.grid.getCluster()),
        share(epilogue.countUnits() * warps / split) {
    constexpr int64_t kMaxPreloads = 4;
    for (int64_t first = 0; first < std::min(share, kMaxPreloads * warps);
         first += warps)
      epilogue.preload(getUnit(getPiece(first)));
  }

  void store(ArrayRef<Value> accumulators) override {
    for (int64_t unit : llvm::seq(epilogue.countUnits())) {
      Dim piece = unit * warps + lowering.warp;
      lowering.send(partials, piece % split, getSlot(lowering.rank, piece),
                    epilogue.getAccumulators(accumulators, unit));
    }
    lowering.awaitPartials(partials);
    for (int64_t first = 0; first < share; first += warps)
      b.when(isLess(first + lowering.warp, share), [&] {
        Dim piece = getPiece(first);
        auto receive = [&](int64_t from) {
          return lowering.receive(partials, getSlot(from, piece),
                                  epilogue.getRun(), accumulators[0].getType());
        };
        Fragment values = receive(0);
        for (int64_t from : llvm::seq<int64_t>(1, split))
          for (auto [total, part] : llvm::zip(values, receive(from)))
            total = Scalar(b, total) + part;
        epilogue.finish(getUnit(piece), values);
        epilogue.repair(values.front(), 1,
                        [&](const Dim &) { return getUnit(piece); });
      });
  }

private:
  /// The pieces are the units of all warps. This warp finishes one of each
  /// `warps` in the block's share.
  Dim getPiece(int64_t first) {
    return b.bind(min(first + lowering.warp, share - 1) * split + lowering.rank,
                  share * split);
  }
  Epilogue::Unit getUnit(const Dim &piece) const {
    return {piece / warps, piece % warps};
  }
  Dim getSlot(const Dim &from, const Dim &piece) const {
    return from * share + piece / split;
  }

  Lowering &lowering;
  ThreadBuilder &b;
  Epilogue epilogue;
  Value partials;
  int64_t warps, split, share;
};

/// Each group has a part of the sum, for some or all of the result's columns,
/// which are its rows. All threads add those in a fixed order, an element each.
class GroupOutput : public Output {
public:
  GroupOutput(Lowering &lowering, OutputOp op)
      : lowering(lowering), b(lowering.b), emitter(lowering.emitter), op(op),
        shape(op.getType().getTile()), sizes(getDims(op.getRoots()[0])),
        corner(lowering.getIndices(op.getCorner())),
        gates(std::ssize(op.getRoots())), width(shape.rows / gates),
        parts(op.getPartials().getType().getBytes() /
              kernel::getPartialsBytes(shape.columns, shape.rows, 1)) {
    if (op.getRing()) {
      emitter.iteration = lowering.getIndices(op.getIteration())[0];
      b.define(kernel::findRecurrence(op).getIndex().getValue(),
               *emitter.iteration);
    }
    forEachElement([&](const Element &element) {
      emitter.preload(op.getRoots(), element.index, sizes);
    });
  }

  void store(ArrayRef<Value> accumulators) override {
    int64_t slices = static_cast<int64_t>(lowering.grid.getGroups()) / parts;
    Dim first = lowering.group % slices * (shape.rows / slices);
    for (auto [i, value] : llvm::enumerate(accumulators)) {
      auto [column, row] =
          lowering.locate(shape, static_cast<int64_t>(i), lowering.lane);
      LLVM::StoreOp::create(
          b, value, getAddress(lowering.group / slices, row, first + column));
    }
    b.synchronize();
    forEachElement([&](const Element &element) {
      b.when(element.isWarpNeeded, [&] { finish(element); });
    });
  }

private:
  /// An element of each root that this thread finishes.
  struct Element {
    Dims index;
    /// Within the tile.
    Dim row, column;
    Dim exists, isWarpNeeded;
  };

  Value getAddress(const Dim &part, const Dim &row, const Dim &column) {
    return b.offset(lowering.getMemory(op.getPartials()),
                    (part * shape.columns + row) *
                            (shape.rows + kernel::kPartialsPadding) +
                        column,
                    shape.element);
  }

  Dim clamp(const Dim &index, const Dim &count) {
    return isLess(index, count) == 1 ? index
                                     : b.bind(min(index, count - 1), count);
  }

  void forEachElement(function_ref<void(const Element &)> visit) {
    size_t axis = op.getRowAxis();
    // A ring waits for rows that do not exist, too.
    Dim rows = op.getRing() ? shape.columns
                            : min(sizes[axis] - corner[axis], shape.columns);
    int64_t count =
        std::min(op.getRing() ? shape.columns : sizes[axis].getRange().max,
                 shape.columns) *
        width;
    for (int64_t first = 0; first < count;
         first += lowering.grid.countThreads()) {
      Dim own = first + lowering.thread, position = clamp(own, count);
      Element element{corner,
                      position / width,
                      position % width,
                      {},
                      isLess(own / 32 * 32, rows * width)};
      Dim row = corner[axis] + element.row,
          column = corner.back() / gates + element.column;
      element.index[axis] = b.bind(clamp(row, sizes[axis]), sizes[axis]);
      element.index.back() = clamp(column, sizes.back());
      element.exists = isLess(own, count) * isLess(row, sizes[axis]) *
                       isLess(column, sizes.back());
      emitter.team = {std::gcd(width, 32), lowering.lane,
                      Dims(ArrayRef(element.index).drop_back())};
      visit(element);
    }
    emitter.team = {};
  }

  void finish(const Element &element) {
    Fragment sums;
    for (int64_t part : llvm::seq(parts)) {
      Value all = LLVM::LoadOp::create(
          b, VectorType::get(gates, shape.element),
          getAddress(part, element.row, element.column * gates),
          4 * std::gcd(gates, 4));
      for (int64_t gate : llvm::seq(gates))
        sums.push_back(LLVM::ExtractElementOp::create(b, all, b.getI32(gate)));
    }
    // In a tree, which has less latency than a chain.
    for (int64_t i = 0; i + gates < std::ssize(sums); i += 2 * gates)
      for (int64_t gate : llvm::seq(i, i + gates))
        sums.push_back(Scalar(b, sums[gate]) + sums[gate + gates]);
    for (auto [root, sum] :
         llvm::zip_equal(op.getRoots(), ArrayRef(sums).take_back(gates)))
      emitter.define(root, sum);
    if (op.getRing())
      feedRing(element);
    emitter.computeResults(element.index, sizes, element.exists);
    emitter.flush();
  }

  /// Eight lanes collect their elements of the next left operand. Each then
  /// sends all eight to some of the blocks.
  void feedRing(const Element &element) {
    constexpr int64_t kLanes = 8;
    kernel::RecurrenceAttr loop = kernel::findRecurrence(op);
    BlockArgument state =
        kernel::RecurrentGemm::of(op.getRoots()[0].getDefiningOp())->state;
    Value next = emitter.getSource().front().back().getOperand(
        loop.getSources()[state.getArgNumber()]);
    Value x = emitter.evaluate(
        next, getReshapeIndex(element.index, getDims(next), sizes));
    Scalar bits(b, arith::BitcastOp::create(b, b.getI16Type(), x),
                /*isUnsigned=*/true);
    bits = b.holds(element.exists).choose(bits, 0).to(b.getI32Type());
    Value pair = bits | (bits.like(b.exchange(bits, 1)) << 16);
    Fragment words = llvm::map_to_vector(llvm::seq(kLanes / 2), [&](int64_t i) {
      return b.readLane(pair, lowering.lane / kLanes * kLanes + 2 * i);
    });
    auto blocks = static_cast<int64_t>(lowering.grid.getCluster());
    Dim step = *emitter.iteration + 1;
    for (int64_t first = 0; first < blocks; first += kLanes) {
      Dim rank = first + lowering.lane % kLanes;
      b.when(isLess(step, loop.getCount().getValue()) * isLess(rank, blocks),
             [&] {
               lowering.send(op.getRing(), step, rank, element.row,
                             corner.back() / gates + element.column, words);
             });
    }
  }

  Lowering &lowering;
  ThreadBuilder &b;
  Emitter &emitter;
  OutputOp op;
  Shape shape;
  Dims sizes, corner;
  /// The tile has `width` columns of each root, whose sums come in `parts`.
  int64_t gates, width, parts;
};

} // namespace

void Lowering::lower(OutputOp op) {
  if (!op.getPartials())
    outputs[op] = std::make_unique<OwnOutput>(*this, op);
  else if (grid.getCluster() > 1 && !op.getRing())
    outputs[op] = std::make_unique<ClusterOutput>(*this, op);
  else
    outputs[op] = std::make_unique<GroupOutput>(*this, op);
}

void Lowering::lower(StoreOp op) {
  outputs[op.getOutput()]->store(flatten(op.getTiles()));
}

} // namespace mlir::trt::tile
