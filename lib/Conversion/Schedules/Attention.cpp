//===- Attention.cpp - Attention on tensor cores --------------------------===//
//
// Scores never leave registers: each warpgroup keeps a running maximum and sum
// for its queries, and rescales its output when the maximum grows. While one
// warpgroup computes exponentials, the others have the tensor cores.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "Tiles.h"
#include "trt/Dialect/Kernel/Hopper.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace mlir::trt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Channels are copied in panels of 128 bytes.
constexpr int64_t kPanel = 64, kPanelBytes = 128;

struct Tile {
  Dim batch, head, firstQuery;
};

/// What a thread carries from one tile of keys to the next, for its two rows.
struct Running {
  Fragment output;
  std::array<Value, 2> greatest, total;

  static Running unpack(ValueRange state) {
    return {state.drop_front(4), {state[0], state[1]}, {state[2], state[3]}};
  }
  Fragment pack() const {
    Fragment state{greatest[0], greatest[1], total[0], total[1]};
    llvm::append_range(state, output);
    return state;
  }
};

class FlashSchedule {
public:
  FlashSchedule(kernel::FlashAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter),
        op(*emitter.getSource().getOps<kernel::AttentionOp>().begin()),
        type(getElementTypeOrSelf(op)), sizes(getDims(op)),
        keyCount(op.getKeyView().getSizes().getDims()[2]),
        groups(schedule.getGroups()), queries(64 * groups),
        keys(schedule.getKeys()),
        depth(op.getKeyView().getSizes().getDims()[3].getConstantTerm()),
        channels(sizes[3].getConstantTerm()),
        keyPanels(llvm::divideCeil(depth, kPanel)),
        valuePanels(llvm::divideCeil(channels, kPanel)),
        roles(b, groups, schedule.getResident(), 1),
        queryRing(b, roles, 2, keyPanels * queries * kPanelBytes),
        keyRing(b, roles, schedule.getStages(),
                (keyPanels + valuePanels) * keys * kPanelBytes),
        steps(ceilDiv(keyCount, keys)),
        tileCounts{sizes[0], sizes[2], ceilDiv(sizes[1], queries)},
        blocks(min(product(tileCounts),
                   hopper::kMultiprocessors * schedule.getResident())),
        block(b.getBlock(blocks)) {}

  void build() {
    roles.run(
        [&] {
          queryRing.initialize(groups);
          keyRing.initialize(groups);
        },
        [&] { produce(); },
        [&] {
          b.awaitLastKernel();
          forEachTile(
              [&](const Dim &i, const Tile &tile) { consume(i, tile); });
        });
    roles.finish(blocks);
  }

private:
  void forEachTile(function_ref<void(const Dim &, const Tile &)> body) {
    Dim tiles = product(tileCounts);
    b.loop(blocks == tiles ? 1 : ceilDiv(tiles - block, blocks),
           [&](const Dim &i) {
             Dims index =
                 delinearize(b.bind(block + i * blocks, tiles), tileCounts);
             for (auto [x, count] : llvm::zip(index, tileCounts))
               x = b.bind(x, count);
             body(i, {index[0], index[1], index[2] * queries});
           });
  }

  void produce() {
    TileLoader query(b, op.getQuery(), op.getQueryView(),
                     {1, 1, queries, kPanel}),
        key(b, op.getKey(), op.getKeyView(), {1, 1, keys, kPanel}),
        value(b, op.getValue(), op.getValueView(), {1, 1, keys, kPanel});
    for (TileLoader *loader : {&query, &key, &value})
      loader->prefetchMap();
    b.awaitLastKernel();
    forEachTile([&](const Dim &ordinal, const Tile &tile) {
      auto load = [&](TileLoader &loader, kernel::ViewAttr view,
                      Ring::Slot slot, int64_t firstPanel, int64_t rows,
                      const Dim &position) {
        ArrayRef<Dim> own = view.getSizes().getDims();
        Dim batch = getBroadcastIndex(tile.batch, own[0], sizes[0])[0];
        Dim head = tile.head / (sizes[2] / own[1]);
        for (int64_t first = 0; first < own[3].getConstantTerm();
             first += kPanel)
          loader.load(slot, (firstPanel + first / kPanel) * rows * kPanelBytes,
                      {batch, head, position, first});
      };
      load(query, op.getQueryView(), queryRing.acquire(ordinal), 0, queries,
           tile.firstQuery);
      b.loop(steps, [&](const Dim &step) {
        Ring::Slot slot = keyRing.acquire(ordinal * steps + step);
        load(key, op.getKeyView(), slot, 0, keys, step * keys);
        load(value, op.getValueView(), slot, keyPanels, keys, step * keys);
      });
    });
  }

  Scalar number(double value) { return makeScalar(b, b.getF32Type(), value); }
  Scalar wrap(Value value) { return {b, value}; }

  /// Of the element in register `i` of a fragment.
  static int64_t getHalf(int64_t i) { return i / 2 % 2; }
  Dim getColumn(int64_t i) {
    return i / 4 * 8 + b.bind(roles.lane % 4, 4) * 2 + i % 2;
  }
  Dim getQuery(const Tile &tile, int64_t half) {
    return tile.firstQuery + roles.warpgroup * 64 + roles.warp * 16 + half * 8 +
           roles.lane / 4;
  }
  Dim clampQuery(const Dim &query) {
    return b.bind(min(query, sizes[1] - 1), sizes[1]);
  }

  /// Combines a value over the four threads that share a row.
  Value acrossRow(Scalar x, function_ref<Scalar(Scalar, Scalar)> combine) {
    for (int64_t bit : {1, 2})
      x = combine(x, wrap(b.exchange(x, bit)));
    return x;
  }

  /// The bias is the first value of the sums, so it costs no arithmetic.
  Fragment loadBias(const Tile &tile, const Dim &firstKey, bool isPartial) {
    Value bias = op.getBias();
    if (!bias)
      return Fragment(keys / 2, LLVM::UndefOp::create(b, b.getF32Type()));
    Dims all{sizes[0], sizes[2], sizes[1], keyCount};
    return llvm::map_to_vector(llvm::seq(keys / 2), [&](int64_t i) {
      Dim key = firstKey + getColumn(i);
      Dims index{tile.batch, tile.head, clampQuery(getQuery(tile, getHalf(i))),
                 key};
      Dim exists = isPartial ? isLess(key, keyCount) : 1;
      return emitter.evaluate(
          bias, getBroadcastIndex(index, getDims(bias), all), exists);
    });
  }

  Fragment computeScores(Fragment scores, Value queryBuffer, Value keyBuffer) {
    auto left = SharedMatrix::alongDepth(
        b, b.offset(queryBuffer, roles.warpgroup * 64 * kPanelBytes),
        kPanelBytes);
    auto right = SharedMatrix::alongDepth(b, keyBuffer, kPanelBytes);
    scores = fenceRegisters(b, scores);
    for (int64_t i = 0; i * 16 < depth; ++i) {
      int64_t panel = i / 4 * kPanelBytes;
      scores =
          multiply(b, scores, left.getDescriptor(i % 4, panel * queries), right,
                   i % 4, type, i > 0 || op.getBias(), panel * keys);
    }
    commitProducts(b);
    return awaitProducts(b, scores);
  }

  /// Turns scores into weights, relative to the greatest score so far.
  void applySoftmax(Fragment &scores, Running &running) {
    double scale = op.getScaleAttr().getValueAsDouble() * std::numbers::log2e;
    auto greater = [](Scalar x, Scalar y) {
      return x.apply<arith::MaxNumFOp>(Value(y));
    };
    for (int64_t half : {0, 1}) {
      auto own = [&](const Fragment &fragment) {
        return llvm::filter_to_vector(
            llvm::seq<int64_t>(std::ssize(fragment)),
            [&](int64_t i) { return getHalf(i) == half; });
      };
      // Two chains, to halve the latency.
      Scalar last = wrap(running.greatest[half]);
      std::array<Scalar, 2> most{last, last};
      for (int64_t i : own(scores))
        most[i % 2] = greater(most[i % 2], wrap(scores[i]));
      Scalar greatest = wrap(acrossRow(greater(most[0], most[1]), greater));
      running.greatest[half] = greatest;
      greatest = greatest.equals(-kInfinity).choose(number(0), greatest);

      Scalar decay = ((last - greatest) * scale).apply<math::Exp2Op>();
      Scalar shift = greatest * -scale;
      std::array<Scalar, 2> total{wrap(running.total[half]) * decay, number(0)};
      for (int64_t i : own(scores)) {
        // Beside a huge bias, the rounding of `shift` would be a huge exponent.
        Scalar x = wrap(scores[i]);
        x = (op.getBias() ? (x - greatest) * scale : x * scale + shift)
                .apply<math::Exp2Op>();
        total[i % 2] = total[i % 2] + x;
        scores[i] = x;
      }
      running.total[half] = total[0] + total[1];
      for (int64_t i : own(running.output))
        running.output[i] = wrap(running.output[i]) * decay;
    }
  }

  /// The layout of sums is also that of a left operand in registers.
  Fragment addValues(const Fragment &weights, const Fragment &output,
                     Value keyBuffer) {
    Fragment registers = output;
    for (size_t i = 0; i < weights.size(); i += 2)
      registers.push_back(buildPTX(b, b.getI32Type(),
                                   type.isF16()
                                       ? "cvt.rn.f16x2.f32 $0, $1, $2;"
                                       : "cvt.rn.bf16x2.f32 $0, $1, $2;",
                                   "=r,f,f", {weights[i + 1], weights[i]}));
    auto values = SharedMatrix::acrossDepth(
        b, b.offset(keyBuffer, keyPanels * keys * kPanelBytes), keys);
    registers = fenceRegisters(b, registers);
    Fragment sums(ArrayRef(registers).take_front(output.size()));
    for (int64_t slice : llvm::seq(keys / 16))
      sums = multiply(b, sums,
                      ArrayRef(registers).slice(output.size() + 4 * slice, 4),
                      values, slice, type);
    commitProducts(b);
    return awaitProducts(b, sums);
  }

  void consume(const Dim &ordinal, const Tile &tile) {
    Value queryBuffer = queryRing.wait(ordinal);
    auto attend = [&](const Dim &step, ValueRange state, bool isPartial) {
      Running running = Running::unpack(state);
      Fragment scores = loadBias(tile, step * keys, isPartial);
      Value keyBuffer = keyRing.wait(ordinal * steps + step);
      scores = computeScores(scores, queryBuffer, keyBuffer);
      if (isPartial)
        for (int64_t i : llvm::seq(keys / 2))
          if (Dim exists = isLess(step * keys + getColumn(i), keyCount);
              exists != 1)
            scores[i] = b.holds(exists).choose(wrap(scores[i]), -kInfinity);
      applySoftmax(scores, running);
      running.output = addValues(scores, running.output, keyBuffer);
      keyRing.release(ordinal * steps + step);
      return running.pack();
    };

    Value zero = number(0), lowest = number(-kInfinity);
    Fragment state = Running{
        Fragment(channels / 2, zero),
        {lowest, lowest},
        {zero, zero}}.pack();
    Dim whole = keyCount / keys;
    state = b.loop(whole, state, [&](const Dim &step, ValueRange current) {
      return attend(step, current, false);
    });
    state = b.loop(steps - whole, state, [&](const Dim &, ValueRange current) {
      return attend(whole, current, true);
    });
    queryRing.release(ordinal);
    writeOutput(tile, Running::unpack(state));
  }

  void writeOutput(const Tile &tile, const Running &running) {
    for (int64_t half : {0, 1}) {
      Scalar total = wrap(acrossRow(wrap(running.total[half]),
                                    [](Scalar x, Scalar y) { return x + y; }));
      Scalar factor = number(1).apply<arith::DivFOp>(Value(total),
                                                     arith::FastMathFlags::afn);
      // Without any key, the sum over them is 0 whatever the weights would be.
      Scalar isDefined =
          op.getGuarded() ? total > 0 : b.holds(isLess(0, keyCount));
      Dim query = getQuery(tile, half);
      for (int64_t i : llvm::seq(channels / 2)) {
        if (getHalf(i) != half)
          continue;
        emitter.define(op,
                       isDefined.choose(wrap(running.output[i]) * factor, 0));
        emitter.computeResults(
            {tile.batch, clampQuery(query), tile.head, getColumn(i)}, sizes,
            isLess(query, sizes[1]));
      }
      emitter.flush();
    }
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::AttentionOp op;
  Type type;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount;
  int64_t groups, queries, keys, depth, channels, keyPanels, valuePanels;
  Roles roles;
  Ring queryRing, keyRing;
  Dim steps;
  Dims tileCounts;
  Dim blocks, block;
};

} // namespace

void applySchedule(kernel::FlashAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  FlashSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
