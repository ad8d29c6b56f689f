//===- Outputs.cpp - The three ways in which a tile is finished -----------===//

#include "Epilogue.h"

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

/// Each group has a part of the sum, with the result's columns as its rows. All
/// threads add those in a fixed order, an element each.
class GroupOutput : public Output {
public:
  GroupOutput(Lowering &lowering, OutputOp op)
      : lowering(lowering), b(lowering.b), emitter(lowering.emitter), op(op),
        shape(op.getType().getTile()), sizes(getDims(op.getRoots()[0])),
        corner(lowering.getIndices(op.getCorner())) {
    forEachElement([&](const Dims &index, const Dim &, const Dim &) {
      emitter.preload(op.getRoots(), index, sizes);
    });
  }

  void store(ArrayRef<Value> accumulators) override {
    Value memory = lowering.getMemory(op.getPartials());
    auto getAddress = [&](const Dim &group, const Dim &place) {
      return b.offset(memory, group * shape.rows * shape.columns + place,
                      shape.element);
    };
    for (auto [i, value] : llvm::enumerate(accumulators)) {
      auto [column, row] =
          lowering.locate(shape, static_cast<int64_t>(i), lowering.lane);
      LLVM::StoreOp::create(
          b, value, getAddress(lowering.group, row * shape.rows + column));
    }
    b.synchronize();
    forEachElement([&](const Dims &index, const Dim &mask, const Dim &place) {
      b.when(mask, [&] {
        for (auto [gate, root] : llvm::enumerate(op.getRoots())) {
          auto read = [&](int64_t group) {
            return Scalar(
                b, LLVM::LoadOp::create(
                       b, shape.element,
                       getAddress(group, place + static_cast<int64_t>(gate))));
          };
          Scalar total = read(0);
          for (int64_t group : llvm::seq<int64_t>(1, lowering.grid.getGroups()))
            total = total + read(group);
          emitter.define(root, total);
        }
        emitter.computeResults(index, sizes);
        emitter.flush();
      });
    });
  }

private:
  Dim clamp(const Dim &index, const Dim &count) {
    return isLess(index, count) == 1 ? index
                                     : b.bind(min(index, count - 1), count);
  }

  /// Calls `visit` with the index and mask of each element of a root that this
  /// thread finishes, and the place of its first gate in the tile.
  void forEachElement(
      function_ref<void(const Dims &, const Dim &, const Dim &)> visit) {
    int64_t gates = std::ssize(op.getRoots()), width = shape.rows / gates;
    const Dim &rows = sizes[op.getRowAxis()];
    int64_t count = std::min(rows.getRange().max, shape.columns) * width;
    for (int64_t first = 0; first < count;
         first += lowering.grid.countThreads()) {
      Dim position = clamp(first + lowering.thread, count);
      Dim row = corner[op.getRowAxis()] + position / width,
          column = corner.back() / gates + position % width;
      Dims index = corner;
      index[op.getRowAxis()] = clamp(row, rows);
      index.back() = clamp(column, sizes.back());
      visit(index,
            isLess(first + lowering.thread, count) * isLess(row, rows) *
                isLess(column, sizes.back()),
            position * gates);
    }
  }

  Lowering &lowering;
  ThreadBuilder &b;
  Emitter &emitter;
  OutputOp op;
  Shape shape;
  Dims sizes, corner;
};

} // namespace

void Lowering::lower(OutputOp op) {
  if (!op.getPartials())
    outputs[op] = std::make_unique<OwnOutput>(*this, op);
  else if (grid.getCluster() > 1)
    outputs[op] = std::make_unique<ClusterOutput>(*this, op);
  else
    outputs[op] = std::make_unique<GroupOutput>(*this, op);
}

void Lowering::lower(StoreOp op) {
  outputs[op.getOutput()]->store(flatten(op.getTiles()));
}

} // namespace mlir::trt::tile
