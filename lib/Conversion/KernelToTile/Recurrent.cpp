//===- Recurrent.cpp - Loops around a GEMM, in one launch -----------------===//
//
// The rows of a recurrence do not meet, so each cluster takes a few through all
// iterations, and no cluster ever waits for another. The weights stay in its
// registers, as the left operand of the MMAs. The state goes round in a ring of
// two stages, to which every block of the cluster writes its columns. A block
// can finish an iteration only once all have finished the one before, so no
// stage needs to be released.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "trt/Dialect/Kernel/Recurrence.h"
#include "trt/Dialect/Kernel/Skinny.h"

namespace mlir::trt::tile {
namespace {

constexpr int64_t kTile = kernel::SkinnyGemmOp::kTile,
                  kStep = kernel::SkinnyGemmOp::kStep;

class RecurrentSchedule {
public:
  RecurrentSchedule(TileBuilder &b, Operation *op, kernel::RecurrentAttr s)
      : b(b), op(op), s(s), gemm(*kernel::RecurrentGemm::of(op)),
        element(getElementTypeOrSelf(gemm.state)),
        slices(s.getWarps() / s.getSplit()), tiles(s.getN() / kTile / slices),
        steps(gemm.steps / s.getSplit()),
        counts{gemm.batch, ceilDiv(gemm.rows, s.getM())},
        grid(b, product(counts),
             {.warps = 1, .groups = s.getWarps(), .cluster = s.getCluster()}),
        layout(b.getAttr<LayoutAttr>(1, 1)) {
    Dims at = delinearize(grid.cluster, counts);
    batch = b.bind(at[0], counts[0]);
    firstRow = b.bind(at[1], counts[1]) * s.getM();
  }

  void build() {
    auto state = b.getType<SharedType>(
        s.getM(), s.getN() / gemm.gates * s.getCluster(), element,
        /*swizzle=*/64, s.getM());
    ring = RingOp::create(b, b.getType<RingType>(2, state), 0, 1,
                          /*remote=*/true, nullptr, nullptr);
    partials =
        PartialsOp::create(b,
                           b.getType<PartialsType>(kernel::getPartialsBytes(
                               s.getM(), s.getN(), s.getSplit())),
                           nullptr, nullptr);

    bool startsEarly = kernel::isConstantInput(op->getOperand(1));
    if (!startsEarly)
      AwaitInputsOp::create(b);
    for (int64_t i : llvm::seq(steps * tiles))
      weights.push_back(loadWeights(
          (grid.rank * slices + grid.group % slices) * tiles + i % tiles,
          getStep(i / tiles)));
    if (startsEarly)
      AwaitInputsOp::create(b);

    Dims sizes{gemm.batch, gemm.rows, gemm.width};
    fill(0, 1, [&](Value tile) {
      CopyOp::create(
          b, gemm.state, b.get({batch, firstRow, 0}), ValueRange(), tile,
          b.getAttr<kernel::ViewAttr>(0, sizes, getDenseStrides(sizes)),
          nullptr);
    });
    Dim count = kernel::findRecurrence(op).getCount().getValue();
    b.loop(count, [&](const Dim &i) {
      fill(i + 1, isLess(i + 1, count), [](Value) {});
      iterate(i);
    });
  }

private:
  /// The `i`th of this warp's steps of the sum.
  Dim getStep(int64_t i) const { return grid.group / slices * steps + i; }

  Type getOperand(int64_t rows, bool isRight) {
    return b.getType<OperandType>(rows, kStep, element, layout, isRight,
                                  /*blocked=*/true, /*coalesced=*/false);
  }

  Value loadWeights(const Dim &tile, const Dim &step) {
    Type type = getOperand(kTile, /*isRight=*/false);
    if (auto packed = dyn_cast<kernel::SkinnyGemmOp>(op))
      return LoadOp::create(
          b, type, packed.getWeights(),
          b.get({batch, min(tile, packed.getTiles() - 1), step}));
    auto plain = cast<kernel::GemmOp>(op);
    kernel::ViewAttr view = plain.getRhsView();
    Dim term = step * kStep + getColumn(type);
    Dims index = plain.getBatchIndex(
        view, ArrayRef(batch).take_front(plain.getBatch().size()));
    index.append({plain.getStoredRow(
                      min(tile * kTile + getRow(type), plain.getColumns() - 1)),
                  term});
    return evaluate(b, type, plain.getRhs(),
                    view.getSourceIndex(plain.getRhs(), index),
                    isLess(term / 8, gemm.width / 8));
  }

  void fill(const Dim &step, const Dim &condition,
            function_ref<void(Value)> copy) {
    auto fill = FillOp::create(b, ring, b.get(step), b.holds(condition));
    OpBuilder::InsertionGuard guard(b);
    copy(b.createBlock(&fill.getRegion(), {}, getStateType(), b.getLoc())
             ->getArgument(0));
  }

  Type getStateType() { return ring.getType().getTiles().front(); }

  void iterate(const Dim &i) {
    auto getSums = [&](int64_t rows) {
      return RankedTensorType::get({rows, s.getM()}, b.getF32Type(), layout);
    };
    Dims corner{batch, firstRow, grid.rank * s.getN()};
    ArrayRef<Dim> own = ArrayRef(corner).take_back(getRank(op->getResult(0)));
    Value output = OutputOp::create(b, b.getType<OutputType>(getSums(s.getN())),
                                    op->getResults(), b.get(own), partials,
                                    Value(), ring, b.get(i), own.size() - 2,
                                    /*run=*/0, nullptr, /*packed=*/1, nullptr);
    Value state =
        WaitOp::create(b, getStateType(), ring, b.get(i)).getResult(0);

    // Each MMA waits for the last one of its sum, so a warp keeps several.
    constexpr int64_t kSums = 4;
    int64_t copies =
        std::clamp<int64_t>(kSums / (tiles * s.getM() / 8), 1, steps);
    Values sums(copies * tiles);
    for (int64_t step : llvm::seq(steps)) {
      Value input = ReadOp::create(
          b, getOperand(s.getM(), /*isRight=*/true),
          b.slice(state, 0, getStep(step) * kStep, s.getM(), kStep));
      for (int64_t tile : llvm::seq(tiles)) {
        Value &sum = sums[step % copies * tiles + tile];
        sum = MmaOp::create(b, getSums(kTile), weights[step * tiles + tile],
                            input, sum);
      }
    }
    while (std::ssize(sums) > tiles) {
      Value last = sums.pop_back_val(), &sum = sums[sums.size() - tiles];
      sum = Scalar(b, sum) + last;
    }
    StoreOp::create(b, sums, output);
  }

  TileBuilder &b;
  Operation *op;
  kernel::RecurrentAttr s;
  kernel::RecurrentGemm gemm;
  Type element;
  /// The warps cut a block's columns into `slices`. Each warp has `tiles` tiles
  /// of columns, and `steps` steps of their sums.
  int64_t slices, tiles, steps;
  Dims counts;
  Grid grid;
  LayoutAttr layout;
  Dim batch, firstRow;
  TypedValue<RingType> ring;
  Value partials;
  Values weights;
};

} // namespace

void buildRecurrentGrid(TileBuilder &b, Operation *op,
                        kernel::RecurrentAttr schedule) {
  RecurrentSchedule(b, op, schedule).build();
}

} // namespace mlir::trt::tile
