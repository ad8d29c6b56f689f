//===- Thin.cpp - Products of few rows ------------------------------------===//
//
// No weight is used twice, so they skip shared memory: each lane loads the
// registers that it will multiply, as many as it can hold before the last
// kernel ends. They are the instruction's left operand, since its right one
// can be as narrow as 8 rows of the input.
//
//===----------------------------------------------------------------------===//

#include "../Schedules.h"
#include "WarpTiles.h"

namespace mlir::trt {
namespace {

constexpr int64_t kTile = kernel::ThinProductOp::kTile,
                  kStep = kernel::ThinProductOp::kStep;

/// What a lane loads for one step of one tile. For each block that the step
/// touches, there are two scales and a word of two zeros.
struct Weights {
  Fragment words, scales, zeros;
};

class ThinSchedule {
public:
  ThinSchedule(kernel::ThinAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::ThinProductOp>()),
        type(getElementTypeOrSelf(op.getResult(0))),
        pairType(VectorType::get(2, type)), sizes(getDims(op.getResult(0))),
        m(schedule.getM()), n(schedule.getN()), ahead(schedule.getAhead()),
        bits(static_cast<int64_t>(op.getBits())),
        blocksPerStep(op.getBlock() == 32 ? 2 : 1),
        warpCount(schedule.getWarps()),
        rounds(llvm::divideCeil(op.getSteps(), warpCount * ahead)),
        warps(b, warpCount) {}

  void build() {
    // Blocks that share weights run at the same time.
    Dims grid{sizes[0], ceilDiv(op.getTiles(), n / kTile),
              ceilDiv(sizes[1], m)};
    Dims at = delinearize(b.getBlock(product(grid)), grid);
    batch = b.bind(at[0], grid[0]);
    firstTile = b.bind(at[1], grid[1]) * (n / kTile);
    firstRow = b.bind(at[2], grid[2]) * m;

    b.releaseNextKernel();
    for (int64_t i : llvm::seq(ahead * n / kTile))
      fetched.push_back(fetch(0, i));
    // Without this, ptxas would wait first and load then.
    warps.synchronize();
    b.awaitLastKernel();
    forEachOutput([&](const Dims &index, const Dim &, const Dim &) {
      emitter.preload(op.getResults(), index, sizes);
    });

    sums.assign(m * n / 32, makeScalar(b, b.getF32Type(), 0));
    unpack(b.loop(rounds - 1, pack(), [&](const Dim &round, ValueRange state) {
      unpack(state);
      multiplyRound(round, /*fetchesNext=*/true);
      return pack();
    }));
    multiplyRound(rounds - 1, /*fetchesNext=*/false);
    finish();
    warps.finish(product(grid), 1);
  }

private:
  SmallVector<Value *> getState() {
    auto state = llvm::to_vector(llvm::make_pointer_range(sums));
    for (Weights &weights : fetched)
      for (Fragment *part : {&weights.words, &weights.scales, &weights.zeros})
        llvm::append_range(state, llvm::make_pointer_range(*part));
    return state;
  }
  Fragment pack() {
    return llvm::to_vector_of<Value>(llvm::make_pointee_range(getState()));
  }
  void unpack(ValueRange state) {
    for (auto [place, value] : llvm::zip_equal(getState(), state))
      *place = value;
  }

  /// May lie beyond the last, where the input counts as 0.
  Dim getStep(const Dim &round, int64_t i) const {
    return (warps.warp * rounds + round) * ahead + i;
  }

  Dim clamp(const Dim &index, const Dim &count) {
    return isLess(index, count) == 1 ? index
                                     : b.bind(min(index, count - 1), count);
  }

  //===--- Weights --------------------------------------------------------===//

  /// Loads `count` words from `tensor[index]` on. Not through the read-only
  /// path, which would let ptxas move the load behind any barrier.
  Fragment load(Value tensor, ArrayRef<Dim> index, int64_t count) {
    Value address = b.offset(b.getArgument(b.getAttr<kernel::PointerAttr>(
                                 cast<BlockArgument>(tensor).getArgNumber())),
                             linearize(index, getDims(tensor)),
                             getElementTypeOrSelf(tensor));
    static constexpr std::pair<const char *, const char *> forms[] = {
        {"ld.global.b32 $0, [$1];", "=r,l"},
        {"ld.global.v2.b32 {$0, $1}, [$2];", "=r,=r,l"},
        {"ld.global.L1::no_allocate.v4.b32 {$0, $1, $2, $3}, [$4];",
         "=r,=r,=r,=r,l"}};
    Value words = b.memoize({{address.getAsOpaquePointer(), this}, {}}, [&] {
      auto [text, constraints] = forms[count / 2];
      return buildEffectfulPTX(
          b,
          count == 1
              ? Type(b.getI32Type())
              : LLVM::LLVMStructType::getLiteral(
                    b.getContext(), SmallVector<Type>(count, b.getI32Type())),
          text, constraints, address);
    });
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
      return count == 1 ? words : LLVM::ExtractValueOp::create(b, words, i);
    });
  }

  /// The `i`th of a round's weights, which go tile by tile within each step.
  Weights fetch(const Dim &round, int64_t i) {
    Dim step = clamp(getStep(round, i / (n / kTile)), op.getSteps());
    Dim tile = clamp(firstTile + i % (n / kTile), op.getTiles());
    Weights weights;
    for (int64_t j : llvm::seq(bits / 4))
      weights.words.append(
          load(op.getWeights(), {batch, tile, step, j, warps.lane, 0}, 4));
    for (int64_t j : llvm::seq(op.getScales() ? blocksPerStep : 0)) {
      Dim block = (step * kStep + 32 * j) / static_cast<int64_t>(op.getBlock());
      Dims index{batch, tile, block, warps.lane / 4, 0};
      weights.scales.append(load(op.getScales(), index, 2));
      if (op.getZeros())
        weights.zeros.append(load(op.getZeros(), index, 1));
    }
    return weights;
  }

  Value makePair(Value first, Value second) {
    Value pair = LLVM::PoisonOp::create(b, pairType);
    for (auto [i, x] : {std::pair(0, first), std::pair(1, second)})
      pair = LLVM::InsertElementOp::create(
          b, pair, arith::TruncFOp::create(b, type, x), b.getI32(i));
    return pair;
  }

  Value toWord(Value pair) {
    return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
  }

  /// Of column `8 * half + lane / 4`.
  Scalar getZero(const Weights &weights, int64_t block, int64_t half) {
    if (!op.getZeros())
      return makeScalar(b, b.getF32Type(), 1 << (bits - 1));
    Value pair = LLVM::BitcastOp::create(b, pairType, weights.zeros[block]);
    return Scalar(b, LLVM::ExtractElementOp::create(b, pair, b.getI32(half)))
        .to(b.getF32Type());
  }

  /// The `slot`th register of a step, as `code - zero`.
  Value decode(const Weights &weights, int64_t slot) {
    int64_t perWord = 16 / bits, mask = (1 << bits) - 1;
    Scalar word(b, weights.words[slot / perWord], /*isUnsigned=*/true);
    if (bits == 16)
      return word;
    word = word >> static_cast<double>(slot % perWord * bits);
    Scalar zero = getZero(weights, slot / 8 % blocksPerStep, slot % 2);
    int64_t fraction = cast<FloatType>(type).getFPMantissaWidth() - 1;
    if (bits > fraction) {
      auto get = [&](Scalar x) {
        return (x & x.like(mask)).to(b.getF32Type()) - zero;
      };
      return toWord(makePair(get(word), get(word >> 16)));
    }
    // As the last bits of this float, a code adds itself to it.
    Scalar base = zero.like(1 << fraction);
    Value biased = buildPTX(
        b, b.getI32Type(), "lop3.b32 $0, $1, $2, $3, 0xea;", "=r,r,r,r",
        {word, word.like(mask * 0x10001), toWord(makePair(base, base))});
    return toWord(
        LLVM::FSubOp::create(b, LLVM::BitcastOp::create(b, pairType, biased),
                             makePair(base + zero, base + zero)));
  }

  //===--- Products -------------------------------------------------------===//

  /// For each 8 rows, the 8 registers of a step.
  Fragment loadInputs(const Dim &step) {
    Dim depth = getDims(op.getLhs()).back();
    int64_t width = std::gcd(depth.getDivisor(), 8);
    Fragment elements, words;
    for (int64_t i = 0; i < 2 * m; i += 2) {
      Dim row = clamp(firstRow + i / 16 * 8 + warps.lane / 4, sizes[1]);
      auto read = [&](int64_t j) -> Value {
        Dim k = step * kStep + j / 8 % 2 * 32 + b.bind(warps.lane % 4, 4) * 8 +
                j % 8;
        Dim exists = isLess(k - j % width, depth);
        Scalar x(b, emitter.evaluate(op.getLhs(), {batch, row, k}, exists));
        return exists == 1 ? x : b.holds(exists).choose(x, 0);
      };
      elements.append({read(i), read(i + 1)});
      words.push_back(toWord(makePair(elements[i], elements[i + 1])));
    }
    emitter.checkOverflow(elements, 1,
                          op->getAttrOfType<IntegerAttr>(kernel::kFaultAttr));
    return words;
  }

  void multiplyStep(const Weights &weights, ArrayRef<Value> inputs,
                    MutableArrayRef<Value> totals) {
    int64_t slices = 4 / blocksPerStep;
    for (int64_t block : llvm::seq(blocksPerStep)) {
      Fragment part(totals);
      if (op.getScales())
        part.assign(part.size(), makeScalar(b, b.getF32Type(), 0));
      for (int64_t slice : llvm::seq(block * slices, (block + 1) * slices)) {
        Fragment left, right;
        for (int64_t i : llvm::seq(4))
          left.push_back(decode(weights, 4 * slice + i));
        for (int64_t rows : llvm::seq(m / 8))
          llvm::append_range(right, inputs.slice(8 * rows + 2 * slice, 2));
        multiplyInWarp(b, part, left, right, type, type);
      }
      for (auto [i, total, sum] : llvm::enumerate(totals, part))
        total = !op.getScales()
                    ? sum
                    : LLVM::FMulAddOp::create(
                          b, sum,
                          Scalar(b, weights.scales[2 * block + i / 2 % 2])
                              .bitcast(b.getF32Type()),
                          total);
    }
  }

  void multiplyRound(const Dim &round, bool fetchesNext) {
    // The inputs of a few steps are on their way at once, in 32 registers.
    SmallVector<Fragment> inputs;
    for (int64_t i : llvm::seq(ahead)) {
      while (std::ssize(inputs) <
             std::min(i + std::max<int64_t>(32 / m, 1), ahead))
        inputs.push_back(loadInputs(getStep(round, std::ssize(inputs))));
      for (int64_t tile : llvm::seq(n / kTile)) {
        int64_t slot = i * n / kTile + tile;
        multiplyStep(fetched[slot], inputs[i],
                     MutableArrayRef(sums).slice(tile * m / 2, m / 2));
        if (fetchesNext)
          fetched[slot] = fetch(round + 1, slot);
      }
    }
  }

  //===--- The epilogue ---------------------------------------------------===//

  /// Calls `visit` with the index and mask of each element of a result that
  /// this thread finishes, and the place of its first gate in the tile.
  void forEachOutput(
      function_ref<void(const Dims &, const Dim &, const Dim &)> visit) {
    int64_t gates = op.getNumResults(), width = n / gates;
    int64_t count = std::min(sizes[1].getRange().max, m) * width;
    for (int64_t first = 0; first < count; first += warps.threads) {
      Dim position = clamp(first + warps.thread, count);
      Dim row = firstRow + position / width,
          column = firstTile * kTile / gates + position % width;
      visit({batch, clamp(row, sizes[1]), clamp(column, sizes[2])},
            isLess(first + warps.thread, count) * isLess(row, sizes[1]) *
                isLess(column, sizes[2]),
            position * gates);
    }
  }

  /// Adds the warps' sums in a fixed order.
  void finish() {
    Type f32 = b.getF32Type();
    Value parts = b.allocateShared(warpCount * m * n * 4, 16);
    for (int64_t i : llvm::seq(m * n / 32)) {
      Dim row = i % (m / 2) / 4 * 8 + b.bind(warps.lane % 4, 4) * 2 + i % 2;
      Dim column = i / (m / 2) * kTile + i / 2 % 2 * 8 + warps.lane / 4;
      LLVM::StoreOp::create(
          b, sums[i],
          b.offset(parts, (warps.warp * m + row) * n + column, f32));
    }
    warps.synchronize();
    forEachOutput([&](const Dims &index, const Dim &mask, const Dim &place) {
      b.when(mask, [&] {
        for (OpResult gate : op.getResults()) {
          auto read = [&](int64_t warp) {
            Dim at = warp * m * n + place + gate.getResultNumber();
            return Scalar(
                b, LLVM::LoadOp::create(b, f32, b.offset(parts, at, f32)));
          };
          Scalar total = read(0);
          for (int64_t warp : llvm::seq<int64_t>(1, warpCount))
            total = total + read(warp);
          emitter.define(gate, total);
        }
        emitter.computeResults(index, sizes);
        emitter.flush();
      });
    });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::ThinProductOp op;
  Type type, pairType;
  /// Of each result: batch, rows, columns.
  Dims sizes;
  int64_t m, n, ahead, bits, blocksPerStep, warpCount, rounds;
  Warps warps;
  Dim batch, firstTile, firstRow;
  SmallVector<Weights, 0> fetched;
  /// For each tile and each 8 rows, the four of one instruction.
  Fragment sums;
};

} // namespace

void applySchedule(kernel::ThinAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  ThinSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
