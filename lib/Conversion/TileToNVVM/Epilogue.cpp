//===- Epilogue.cpp - From accumulators to results ------------------------===//

#include "Epilogue.h"
#include "trt/Dialect/Kernel/Chains.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mlir::trt::tile {

Epilogue::Epilogue(Lowering &lowering, OutputOp op)
    : lowering(lowering), b(lowering.b), emitter(lowering.emitter), op(op),
      shape(op.getType().getTile()), sizes(getDims(op.getRoots()[0])),
      corner(lowering.getIndices(op.getCorner())), rows(sizes[op.getRowAxis()]),
      columns(sizes.back() * std::ssize(op.getRoots())), lane(lowering.lane),
      chunk(kernel::getChunkColumns(op.getRun())) {
  auto gemm = op.getRoots()[0].getDefiningOp<kernel::GemmOp>();
  if (op.getHalo())
    halo = kernel::Halo::of(gemm);
  takesColumns = gemm && !gemm.getTerms() && op.getRoots().size() == 1 &&
                 chunk == 32 && !columns.isMultipleOf(2) &&
                 isLess(columns, 8) != 1 && shape.getWarpColumns() % chunk == 0;
}

/// Units that share columns come together, as they share a bias.
std::array<Dim, 3> Epilogue::split(const Dim &ordinal) const {
  Dims index = delinearize(ordinal, {getChunks(), shape.getBlocks(), 2});
  return {index[1], index[2], index[0]};
}

Fragment Epilogue::getAccumulators(ArrayRef<Value> all, int64_t ordinal) const {
  auto [block, half, own] = split(ordinal);
  int64_t count = 2 * shape.getLaneColumns();
  Fragment run;
  for (int64_t i : llvm::seq(getRun())) {
    int64_t at =
        (2 * (own * getRun() + half) + i / 2 * 4 + i % 2).getConstantTerm();
    // Beyond the tile, any value will do.
    run.push_back(all[block.getConstantTerm() * count + (at < count ? at : 0)]);
  }
  return run;
}

/// Unless the weights are permuted, neighbouring lanes trade, so that of a
/// lane's two pairs in 16 columns it gets a run of four, and a quad writes
/// whole sectors.
static Fragment joinPairs(ThreadBuilder &b, const Dim &lane,
                          ArrayRef<Value> pairs) {
  Scalar isEven = b.holds(isEqual(lane % 2, 0));
  Fragment run(4);
  for (int i : {0, 1}) {
    Scalar first(b, pairs[i]), second(b, pairs[2 + i]);
    Scalar received(b, b.exchange(isEven.choose(second, first), 1));
    run[i] = isEven.choose(first, received);
    run[2 + i] = isEven.choose(received, second);
  }
  return run;
}

/// Swaps the number of a run's element with that of the lane's row.
static Fragment transposeRuns(ThreadBuilder &b, const Dim &lane, Fragment run) {
  for (int bit : {1, 2, 4}) {
    Scalar isUpper = b.holds(lane / (4 * bit) % 2);
    for (int i : llvm::seq(8))
      if (!(i & bit)) {
        Scalar first(b, run[i]), second(b, run[i + bit]);
        Scalar received(b, b.exchange(isUpper.choose(first, second), 4 * bit));
        run[i] = isUpper.choose(received, first);
        run[i + bit] = isUpper.choose(second, received);
      }
  }
  return run;
}

std::array<Dim, 2> Epilogue::locate(const Unit &unit, const Dim &i) {
  auto [block, half, own] = split(unit.ordinal);
  Dim top = corner[op.getRowAxis()] +
            Lowering::getWarpRow(shape, block, unit.warp) + half * 8;
  Dim left =
      corner.back() + Lowering::getWarpColumn(shape, unit.warp) + own * chunk;
  if (takesColumns)
    return {top + i,
            left + (op.getRun() ? lane % 4 * 8 + lane / 4
                                : lane / 8 * 8 + lane % 4 * 2 + lane / 4 % 2)};
  Dim inChunk = op.getRun() ? getRun() * b.bind(lane % 4, 4) + i
                            : 4 * b.bind(lane % 2 * 2 + lane % 4 / 2, 4) +
                                  i / 4 * 16 + i % 4;
  return {top + lane / 4, left + inChunk};
}

Dim Epilogue::hasRow(const Dim &row) {
  Dim exists = halo ? halo->exists(row) : isLess(row, rows);
  if (IntegerAttr own = op.getRowsAttr())
    exists *= isLess(row - corner[op.getRowAxis()], own.getInt());
  return exists;
}

void Epilogue::select() {
  emitter.isAtSecondRoot =
      op.getRoots()[0].getDefiningOp()->hasAttr(kernel::kChainedAttr);
}

/// Calls `visit` with the index and mask of each of a thread's elements in the
/// first root. Those beyond an edge repeat the last.
void Epilogue::forEachElement(const Unit &unit,
                              function_ref<void(int, Dims, Dim)> visit) {
  select();
  Dims index = corner;
  int64_t gates = std::ssize(op.getRoots());
  int64_t width = std::gcd(columns.getDivisor(), op.getRun() ? getRun() : 4);
  bool isWhole = columns.isMultipleOf(shape.columns) &&
                 shape.getWarpColumns() % chunk == 0;
  Dim vectors = columns / width;
  for (int i = 0; i < getRun(); i += gates) {
    auto [row, column] = locate(unit, i);
    size_t axis = op.getRowAxis();
    Dim isPadding = 0;
    if (op.getPacked() > 1) {
      PackedRow own(row - corner[axis], op.getPacked());
      row = corner[axis] + own.outer;
      index[axis + 1] = b.bind(corner[axis + 1] + own.inner, sizes[axis + 1]);
      isPadding = own.isPadding;
    }
    index[axis] = b.bind(min(halo ? halo->getPixel(row) : row, rows - 1), rows);
    Dim vector = column / width;
    Dim exists = isWhole ? 1 : isLess(vector, vectors);
    if (exists != 1)
      vector = b.bind(min(vector, vectors - 1), vectors);
    index.back() = (vector * width + i % width) / gates;
    // A quad has a chunk of one row.
    emitter.team = {takesColumns ? 1 : 4, lane,
                    Dims(ArrayRef(index).drop_back())};
    visit(i, index, hasRow(row) * exists * (1 - isPadding));
  }
}

std::optional<Emitter::Place> Epilogue::getStagedPlace(const Unit &unit,
                                                       int i) {
  if (!op.getStaging())
    return std::nullopt;
  auto [row, column] = locate(unit, i);
  column = (column - corner.back()) / std::ssize(op.getRoots());
  return lowering.getPlace(op.getStaging(), row - corner[op.getRowAxis()],
                           column % op.getStaging().getType().getColumns());
}

void Epilogue::preload(const Unit &unit) {
  forEachElement(unit, [&](int, const Dims &index, const Dim &mask) {
    if (mask != 0)
      emitter.preload(op.getRoots(), index, sizes);
  });
  emitter.team = {};
}

void Epilogue::finish(const Unit &unit, ArrayRef<Value> accumulators,
                      bool isLast) {
  Fragment runs(accumulators);
  if (takesColumns) {
    runs = transposeRuns(b, lane, runs);
  } else if (op.getRun() == 0) {
    runs = joinPairs(b, lane, accumulators.take_front(4));
    // The second 16 columns may all lie beyond the tile.
    if (isLess(split(unit.ordinal)[2] * chunk + 16, shape.getWarpColumns()) !=
        0)
      llvm::append_range(runs, joinPairs(b, lane, accumulators.take_back(4)));
  }
  forEachElement(unit, [&](int i, const Dims &index, const Dim &mask) {
    if (i >= std::ssize(runs))
      return;
    for (auto [gate, root] : llvm::enumerate(op.getRoots()))
      emitter.define(root, runs[i + gate]);
    emitter.computeResults(index, sizes, mask, getStagedPlace(unit, i));
  });
  emitter.flush(isLast);
  emitter.team = {};
}

/// Whether `tensor` leads to nothing but a number for each row.
static bool isOfRows(Value tensor) {
  return llvm::all_of(tensor.getUsers(), [](Operation *user) {
    auto generic = dyn_cast<linalg::GenericOp>(user->getParentOp());
    return generic &&
           (generic->hasAttr(kernel::kRecomputedAttr) ||
            (!generic->use_empty() && isOfRows(generic.getResult(0))));
  });
}

int64_t Epilogue::countOperandRegisters(int64_t units) {
  select();
  int64_t bytes = 0;
  for (Value input : emitter.findEpilogueTensors())
    if (isa<BlockArgument>(input) && product(getDims(input)) != 1 &&
        !isOfRows(input))
      bytes += getRun() * kernel::getElementBytes(input.getType()) *
               (isLessEqual(product(getDims(input)), columns) == 1
                    ? (units + getLaneRows() - 1) / getLaneRows()
                    : units);
  // A reduction takes registers for each row's value and address.
  for (auto generic : emitter.getSource().getOps<linalg::GenericOp>())
    if (generic.getNumReductionLoops() > 0)
      bytes += 4 * 3 * getLaneRows();
  return (bytes + 3) / 4;
}

//===----------------------------------------------------------------------===//
// Rows that have met an infinity or a NaN
//===----------------------------------------------------------------------===//

/// An element of a convolution with `terms`, summed by one thread from global
/// memory.
static Value sumTerms(ThreadBuilder &b, Emitter &emitter, kernel::GemmOp op,
                      const Dim &pixel, const Dim &group, const Dim &column) {
  auto read = [&](Value input, kernel::ViewAttr view, ArrayRef<Dim> index) {
    return emitter.evaluate(input, view.getSourceIndex(input, index));
  };
  kernel::TapsAttr taps = op.getTapsAttr();
  ArrayRef<Dim> image = op.getLhsView().getSizes().getDims();
  Dims window(taps.getSizes().asArrayRef().begin(),
              taps.getSizes().asArrayRef().end());
  Dim channels = image.back() / op.getBatch()[0];
  Dim length = op.getRhsView().getSizes().getDims().back();
  Dims filter = op.getBatchIndex(op.getRhsView(), group);
  filter.append({b.bind(op.getStoredRow(column), Dim::symbol("unbounded")), 0});

  auto addTap = [&](const Dim &tap, ValueRange sum) {
    Dims at = delinearize(pixel, taps.getPixelSizes(op.getLhsView()));
    Dim isInside = 1;
    for (auto [i, offset] : llvm::enumerate(delinearize(tap, window))) {
      Dim &x = at[i + 1];
      x = x * taps.getStrides()[i] + offset * taps.getDilations()[i] -
          taps.getBefore()[i];
      isInside *= isLessEqual(0, x) * isLess(x, image[i + 1]);
    }
    at.emplace_back();
    return b.loop(channels, sum, [&](const Dim &channel, ValueRange total) {
      Dim k = filter.back() =
          b.bind(tap * (length / product(window)) + channel, length);
      Dim isTerm =
          kernel::substituteLoopIndices(*op.getTerms(), {group, column, k});
      at.back() = group * channels + channel;
      Scalar x(b, b.valueWhen(isInside * isTerm, b.getF32Type(), [&] {
        return read(op.getLhs(), op.getLhsView(), at);
      }));
      return Fragment{x * read(op.getRhs(), op.getRhsView(), filter) +
                      total[0]};
    });
  };
  return b.loop(product(window), Value(makeScalar(b, b.getF32Type(), 0)),
                addTap)[0];
}

void Epilogue::repair(ArrayRef<Value> samples, int64_t count,
                      function_ref<Unit(const Dim &)> getUnit) {
  auto gemm = op.getRoots()[0].getDefiningOp<kernel::GemmOp>();
  if (!gemm || !gemm.getTerms())
    return;
  Scalar zero = makeScalar(b, b.getF32Type(), 0), probe = zero;
  for (Value sum : samples)
    probe = zero * sum + probe;
  b.when(b.bind(!probe.equals(0), 2), [&] {
    llvm::SaveAndRestore anchored(lane, readLaneHere(b));
    b.loop(count * getRun(), [&](const Dim &i) {
      auto [row, column] = locate(getUnit(i / getRun()), i % getRun());
      b.when(hasRow(row) * isLess(column, columns), [&] {
        Dims index{b.bind(row, rows), corner[1], b.bind(column, columns)};
        emitter.define(gemm.getResult(0), sumTerms(b, emitter, gemm, index[0],
                                                   index[1], index[2]));
        emitter.computeResults(index, sizes);
        emitter.flush();
      });
    });
  });
}

} // namespace mlir::trt::tile
