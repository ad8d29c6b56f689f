//===- SkinnyGemm.cpp - GEMMs of few rows ---------------------------------===//
//
// No weight is used twice, so they skip shared memory: each lane loads the
// registers that it will multiply, as many as it can hold before the last
// kernel ends. They are the instruction's left operand, since its right one
// can be as narrow as 8 rows of the input. Each warp has a part of the sum.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "trt/Dialect/Kernel/Skinny.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::trt::tile {
namespace {

constexpr int64_t kTile = kernel::SkinnyGemmOp::kTile,
                  kStep = kernel::SkinnyGemmOp::kStep;

/// What a warp loads for one step of one tile, with scales and zeros for each
/// block that the step touches.
struct Weights {
  Value codes;
  Values scales, zeros;
};

class SkinnySchedule {
public:
  SkinnySchedule(TileBuilder &b, Operation *op, kernel::SkinnyAttr schedule)
      : b(b), op(op), gemm(*kernel::SkinnyGemm::of(op)),
        element(kernel::getSkinnyOperandType(getElementTypeOrSelf(
            isPacked() ? op->getResult(0) : gemm.weights))),
        m(schedule.getM()), tiles(schedule.getN() / kTile),
        ahead(schedule.getAhead()), warps(schedule.getWarps()),
        depth(gemm.block == 32 ? 32 : kStep),
        rounds(llvm::divideCeil(gemm.steps, warps * ahead)),
        counts{gemm.batch, ceilDiv(gemm.tiles, tiles), ceilDiv(gemm.rows, m)},
        grid(b, product(counts),
             {.warps = 1, .groups = warps, .resident = schedule.getResident()}),
        layout(b.getAttr<LayoutAttr>(1, 1)),
        type(RankedTensorType::get({kTile, m}, b.getF32Type(), layout)) {}

  void build() {
    Value partials =
        PartialsOp::create(b,
                           b.getType<PartialsType>(kernel::getPartialsBytes(
                               m, tiles * kTile, warps)),
                           nullptr, nullptr);
    // Blocks that share weights run at the same time.
    Dims at = delinearize(grid.cluster, counts);
    batch = b.bind(at[0], counts[0]);
    firstTile = b.bind(at[1], counts[1]) * tiles;
    firstRow = b.bind(at[2], counts[2]) * m;

    bool startsEarly =
        !gemm.indices &&
        llvm::all_of(std::array{gemm.weights, gemm.scales, gemm.zeros},
                     [](Value x) { return !x || kernel::isConstantInput(x); });
    if (!startsEarly)
      AwaitInputsOp::create(b);
    matrix = gemm.indices
                 ? readIndex(b, gemm.indices, batch, getDims(gemm.weights)[0])
                 : batch;
    for (int64_t i : llvm::seq(ahead * tiles))
      fetched.push_back(fetch(0, i));
    if (startsEarly) {
      // Without this, ptxas would wait first and load then.
      gpu::BarrierOp::create(b);
      AwaitInputsOp::create(b);
    }
    Dims corner{firstRow, firstTile * kTile};
    if (isa<kernel::SkinnyGemmOp>(op))
      corner.insert(corner.begin(), batch);
    Value output =
        OutputOp::create(b,
                         b.getType<OutputType>(RankedTensorType::get(
                             {tiles * kTile, m}, b.getF32Type(), layout)),
                         op->getResults(), b.get(corner), partials, Value(),
                         Value(), Value(), corner.size() - 2,
                         /*run=*/0, nullptr, /*packed=*/1, nullptr);

    sums.assign(tiles, makeScalar(b, type, 0));
    unpack(b.loop(rounds - 1, pack(), [&](const Dim &round, ValueRange state) {
      unpack(state);
      multiplyRound(round, /*fetchesNext=*/true);
      return pack();
    }));
    multiplyRound(rounds - 1, /*fetchesNext=*/false);
    StoreOp::create(b, sums, output);
  }

private:
  bool isPacked() const { return getRank(gemm.weights) > 2; }

  SmallVector<Value *> getState() {
    auto state = llvm::to_vector(llvm::make_pointer_range(sums));
    for (Weights &weights : fetched) {
      state.push_back(&weights.codes);
      for (Values *part : {&weights.scales, &weights.zeros})
        llvm::append_range(state, llvm::make_pointer_range(*part));
    }
    return state;
  }
  Values pack() {
    return llvm::to_vector_of<Value>(llvm::make_pointee_range(getState()));
  }
  void unpack(ValueRange state) {
    for (auto [place, value] : llvm::zip_equal(getState(), state))
      *place = value;
  }

  /// May lie beyond the last, where the input counts as 0.
  Dim getStep(const Dim &round, int64_t i) const {
    return (grid.group * rounds + round) * ahead + i;
  }

  Dim clamp(const Dim &index, const Dim &count) {
    return isLess(index, count) == 1 ? index
                                     : b.bind(min(index, count - 1), count);
  }

  Type getWeightType(int64_t columns, Type of, bool isCoalesced = false) {
    return b.getType<OperandType>(kTile, columns, of, layout, /*right=*/false,
                                  /*blocked=*/!isCoalesced, isCoalesced);
  }

  /// The `i`th of a round's weights, which go tile by tile within each step.
  Weights fetch(const Dim &round, int64_t i) {
    Dim step = clamp(getStep(round, i / tiles), gemm.steps);
    Dim tile = clamp(firstTile + i % tiles, gemm.tiles);
    Type code = getElementTypeOrSelf(gemm.weights);
    if (code.isInteger())
      code = b.getIntegerType(gemm.bits);
    Weights weights{
        LoadOp::create(b, getWeightType(kStep, code, !isPacked()), gemm.weights,
                       isPacked() ? b.get({matrix, tile, step})
                                  : b.get({tile * kTile, step * kStep}))};
    for (int64_t k = 0; gemm.scales && k < kStep; k += depth) {
      Values index = b.get({matrix, tile, (step * kStep + k) / gemm.block});
      Type scale = getElementTypeOrSelf(gemm.scales);
      weights.scales.push_back(LoadOp::create(
          b, scale.isF32() ? getTile(type, 1) : getWeightType(1, scale),
          gemm.scales, index));
      if (gemm.zeros)
        weights.zeros.push_back(
            LoadOp::create(b, getWeightType(1, element), gemm.zeros, index));
    }
    return weights;
  }

  /// An operand for each term of each block of a step.
  Values loadInputs(const Dim &step) {
    Dim length = gemm.depth;
    // The elements of a vector share one mask.
    int64_t width = std::gcd(length.getDivisor(), 8),
            columns = gemm.scales ? depth : kStep;
    Type tile = b.getType<OperandType>(m, columns, element, layout,
                                       /*right=*/true, /*blocked=*/true,
                                       /*coalesced=*/false);
    Values inputs;
    for (int64_t block = 0; block < kStep; block += columns) {
      Dim first = step * kStep + block, column = getColumn(tile);
      Dims index{batch, min(firstRow + getRow(tile), max(gemm.rows, 1) - 1),
                 first + column};
      if (auto plain = dyn_cast<kernel::GemmOp>(op))
        index = plain.getLhsView().getSourceIndex(plain.getLhs(),
                                                  ArrayRef(index).drop_front());
      for (int64_t term : llvm::seq(gemm.terms))
        inputs.push_back(
            evaluate(b, tile, op->getOperand(0), index,
                     isLess(first + column / width * width, length),
                     op->getAttrOfType<IntegerAttr>(kernel::kFaultAttr),
                     /*isRemainder=*/term > 0));
    }
    return inputs;
  }

  Value multiplyStep(const Weights &weights, ValueRange inputs, Value total) {
    if (!isPacked())
      return MmaOp::create(
          b, type,
          ShuffleOp::create(b, getWeightType(kStep, element), weights.codes),
          inputs[0], total);
    if (!gemm.scales)
      return MmaOp::create(b, type, weights.codes, inputs[0], total);
    for (int64_t block : llvm::seq(kStep / depth)) {
      Value decoded = DecodeOp::create(
          b, getWeightType(depth, element), weights.codes,
          gemm.zeros ? weights.zeros[block] : Value(), block * depth);
      Value part;
      for (Value input : inputs.slice(block * gemm.terms, gemm.terms))
        part = MmaOp::create(b, type, decoded, input, part);
      // Widening a scale waits for its load, so that comes last.
      Value scale = weights.scales[block];
      if (isa<OperandType>(scale.getType()))
        scale = UnpackOp::create(b, getTile(type, 1), scale);
      total = math::FmaOp::create(b, part, spread(b, scale, part), total);
    }
    return total;
  }

  void multiplyRound(const Dim &round, bool fetchesNext) {
    // The inputs of a few steps are on their way at once, in 32 registers.
    SmallVector<Values> inputs;
    for (int64_t i : llvm::seq(ahead)) {
      while (std::ssize(inputs) <
             std::min(i + std::max<int64_t>(32 / (m * gemm.terms), 1), ahead))
        inputs.push_back(loadInputs(getStep(round, std::ssize(inputs))));
      for (int64_t tile : llvm::seq(tiles)) {
        int64_t slot = i * tiles + tile;
        sums[tile] = multiplyStep(fetched[slot], inputs[i], sums[tile]);
        if (fetchesNext)
          fetched[slot] = fetch(round + 1, slot);
      }
    }
  }

  TileBuilder &b;
  Operation *op;
  kernel::SkinnyGemm gemm;
  Type element;
  /// `depth` is the part of a step that has one scale.
  int64_t m, tiles, ahead, warps, depth, rounds;
  Dims counts;
  Grid grid;
  LayoutAttr layout;
  RankedTensorType type;
  /// `matrix` is the one of the weights that `batch` meets.
  Dim batch, matrix, firstTile, firstRow;
  SmallVector<Weights, 0> fetched;
  Values sums;
};

} // namespace

void buildSkinnyGrid(TileBuilder &b, Operation *op,
                     kernel::SkinnyAttr schedule) {
  SkinnySchedule(b, op, schedule).build();
}

} // namespace mlir::trt::tile
