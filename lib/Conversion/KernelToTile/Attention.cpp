//===- Attention.cpp - Attention ------------------------------------------===//
//
// While one group or block computes exponentials, the others have the tensor
// cores.
//
//===----------------------------------------------------------------------===//

#include "Softmax.h"

namespace mlir::trt::tile {
namespace {

/// What either kind of schedule says. Each group has `rows` rows.
struct Tiling {
  explicit Tiling(Attribute schedule) {
    if (auto s = dyn_cast<kernel::FlashSyncAttr>(schedule)) {
      std::tie(rows, keys, stages, heads) =
          std::tuple(s.getWarps() * s.getQueries(), s.getKeys(), s.getStages(),
                     s.getHeads());
      size = {.warps = s.getWarps(), .resident = s.getResident()};
      return;
    }
    auto s = cast<kernel::FlashAttr>(schedule);
    std::tie(rows, keys, stages, heads) =
        std::tuple(64, s.getKeys(), s.getStages(), s.getHeads());
    size = {4, s.getGroups(), s.getResident(), s.getSplit(),
            /*hasProducer=*/true};
  }

  /// Of a group. If a cluster divides the keys, only the first warp's count.
  int64_t countQueries() const {
    return (size.cluster > 1 ? 16 : rows) / getPackedRows(heads);
  }

  int64_t rows, keys, stages, heads;
  Grid::Size size;
};

class AttentionSchedule : Tiling {
public:
  AttentionSchedule(TileBuilder &b, kernel::AttentionOp op, Attribute schedule)
      : Tiling(schedule), b(b), op(op), sizes(getDims(op)),
        width(op.getTileChannels()), channelTiles(ceilDiv(sizes[3], width)),
        counts{sizes[0], sizes[2] / heads * channelTiles,
               ceilDiv(sizes[1], countQueries() * size.groups)},
        grid(b, countClusters(), size),
        layout(b.getAttr<LayoutAttr>(size.warps, 1)),
        keyWidth(op.getKeyView().getSizes().getDims()[3].getConstantTerm()),
        scoreType(RankedTensorType::get({rows, keys}, b.getF32Type(), layout)),
        outputType(getTile(scoreType,
                           llvm::alignTo(width, size.hasProducer ? 8 : 16))) {}

  void build() {
    if (size.groups > 1)
      turns = TurnsOp::create(b, b.getType<TurnsType>(), nullptr, nullptr);
    if (size.cluster > 1) {
      int64_t bytes = (countRegisters(outputType) + 4) * 4 * 32;
      partials = PartialsOp::create(
          b, b.getType<PartialsType>((size.cluster - 1) * bytes), nullptr,
          nullptr);
      // The keys are split in order to use more SMs, so no two blocks are to
      // fit on one. Where they did, a decoder's layer took 4 microseconds
      // longer.
      grid.op.setSharedBytes(kernel::getTarget(op).multiprocessorMemory / 2 -
                             512);
    }
    if (size.hasProducer && size.groups == 1)
      prefetchKeys();
    AwaitInputsOp::create(b);
    // Where tiles have different numbers of steps, those are counted.
    Values first = op.getSpans() ? Values{b.get(0)} : Values();
    b.loop((1 + isPaired()) * grid.countWork(countPieces()), first,
           [&](const Dim &ordinal, ValueRange counter) {
             locate(ordinal);
             Dim base = counter.empty() ? ordinal * steps : b.read(counter[0]);
             attend(ordinal, base);
             return counter.empty() ? Values() : Values{b.get(base + steps)};
           });
  }

private:
  /// Under a causal mask, late queries see more keys. A persistent block evens
  /// that out with pairs of a late tile and an early one, from neighbouring
  /// heads, unless all tiles can run at once.
  Dim isPaired() {
    return op.getSpans() && size.hasProducer && size.cluster == 1 &&
                   (counts[0] * counts[1]).isMultipleOf(2)
               ? isLess(countSlots(), product(counts))
               : 0;
  }

  /// Each is a tile, or a pair.
  Dim countPieces() {
    return select(isPaired(), product(counts) / 2, product(counts));
  }

  int64_t countSlots() {
    return kernel::getTarget(op).multiprocessors * size.resident;
  }

  Dim countClusters() {
    if (!size.hasProducer || size.cluster > 1)
      return product(counts);
    return min(countPieces(), countSlots());
  }

  /// Finds the block's `ordinal`th tile of queries, and its steps through the
  /// keys.
  void locate(const Dim &ordinal) {
    Dims index;
    if (isPaired() != 0) {
      Dims pairs{counts[0] * counts[1] / 2, counts[2]}, pair;
      Dim isEarly;
      if (isPaired() == 1) {
        pair = grid.getWork(ordinal / 2, pairs);
        isEarly = ordinal % 2;
      } else {
        Dim piece = grid.getWork(select(isPaired(), ordinal / 2, ordinal),
                                 countPieces())[0];
        pair = delinearize(
            b.bind(select(isPaired(), piece, piece / 2), product(pairs)),
            pairs);
        isEarly = select(isPaired(), ordinal, piece) % 2;
      }
      isEarly = b.bind(isEarly, 2);
      Dim own = 2 * pair[0] + isEarly;
      index = {
          b.bind(own / counts[1], counts[0]),
          b.bind(own % counts[1], counts[1]),
          b.bind(select(isEarly, pair[1], counts[2] - 1 - pair[1]), counts[2])};
    } else {
      index = grid.getWork(ordinal, counts);
      // The longest start first.
      if (op.getSpans())
        index[2] = b.bind(counts[2] - 1 - index[2], counts[2]);
    }
    batch = index[0];
    head = index[1] / channelTiles * heads;
    firstChannel = index[1] % channelTiles * width;
    firstQuery = index[2] * countQueries() * size.groups;

    Dim all = ceilDiv(op.getKeyCount(), keys), begin = 0, count = all;
    if (op.getSpans()) {
      begin = b.bind(min(readSpans(/*isEnd=*/false) / keys, all), all + 1);
      count = b.bind(
          max(min(ceilDiv(readSpans(/*isEnd=*/true), keys), all) - begin, 0),
          all + 1);
    }
    std::tie(firstStep, steps) = grid.split(count, size.cluster);
    firstStep += begin;
  }

  /// Few queries wait for a cache that earlier steps wrote. So its first tile
  /// is pulled into L2 while the last kernel runs, as if no key were masked.
  void prefetchKeys() {
    constexpr int64_t kFewQueries = 16;
    Dim isWanted = isLessEqual(sizes[1], kFewQueries) * (1 - isPaired());
    if (isWanted == 0)
      return;
    Dims index = grid.getWork(0, counts);
    auto [first, count] =
        grid.split(ceilDiv(op.getKeyCount(), keys), size.cluster);
    b.when(isWanted * isLess(0, count), [&] {
      for (auto [input, view] : {std::pair(op.getKey(), op.getKeyView()),
                                 std::pair(op.getValue(), op.getValueView())}) {
        Dims corner =
            op.getHeadIndex(view, index[0], index[1] / channelTiles * heads);
        corner.append({first * keys, 0});
        for (; isLess(corner.back(), view.getSizes().getDims()[3]) == 1;
             corner.back() += 64)
          PrefetchOp::create(b, input, b.get(corner), view, keys, 64);
      }
    });
  }

  /// Where the keys of the tile's queries begin or end.
  Dim readSpans(bool isEnd) {
    constexpr int64_t kQueries = kernel::AttentionOp::kSpanQueries;
    Dims own = getDims(op.getSpans());
    Dims index = getBroadcastIndex({batch, head}, ArrayRef(own).take_front(2),
                                   {sizes[0], sizes[2]});
    index.append({0, isEnd});
    std::optional<Dim> result;
    int64_t reach = countQueries() * size.groups + kQueries -
                    std::gcd(firstQuery.getDivisor(), kQueries);
    for (int64_t i : llvm::seq<int64_t>(llvm::divideCeil(reach, kQueries))) {
      index[2] = min(firstQuery / kQueries + i, own[2] - 1);
      Dim x = b.read(ReadIndexOp::create(b, op.getSpans(), b.get(index),
                                         /*negated=*/!isEnd));
      result = !result ? x : isEnd ? max(*result, x) : min(*result, x);
    }
    return b.bind(*result, Dim::symbol("unbounded"));
  }

  /// `count` rows and `channels` columns from `corner` on, of the present head
  /// or of all its `packed` heads. wgmma takes panels of 64 channels.
  Value fetch(Value input, kernel::ViewAttr view, const Dim &step,
              int64_t stages, const Dims &corner, int64_t count,
              int64_t channels, int64_t packed = 1) {
    Type type = SharedType::get(
        count, llvm::alignTo(channels, size.hasProducer ? 64 : 16),
        getElementTypeOrSelf(input));
    auto copy = [&](ValueRange into) {
      Dims index = op.getHeadIndex(view, batch, head),
           extents(view.getSizes().getDims()),
           strides(view.getStrides().getDims());
      index.append(corner);
      if (packed > 1)
        for (Dims *each : {&index, &extents, &strides})
          std::swap((*each)[1], (*each)[2]);
      CopyOp::create(
          b, input, b.get(index), ValueRange(), into[0],
          b.getAttr<kernel::ViewAttr>(view.getOffset(), extents, strides),
          nullptr, /*multicast=*/1, packed);
    };
    return b.fetch(step, stages, type, copy).getResult(0);
  }

  /// Takes the block's `ordinal`th tile of queries through its keys, after
  /// `base` steps for earlier ones.
  void attend(const Dim &ordinal, const Dim &base) {
    Queries own{batch, firstQuery + grid.group * countQueries(), head, heads};
    Mask mask(b, op, own, scoreType);
    Softmax softmax(b, op, own, mask);
    Value query =
        fetch(op.getQuery(), op.getQueryView(), ordinal, op.countQueryStages(),
              {firstQuery, 0}, rows * size.groups, keyWidth, heads);
    int64_t depth = llvm::alignTo(
        keyWidth, kSliceBytes / kernel::getElementBytes(op.getKey().getType()));

    auto addKeys = [&](const Dim &i, ValueRange state) {
      Running running = Running::unpack(state);
      Dim step = base + i, firstKey = (firstStep + i) * keys;
      Value bias = mask.begin(firstKey);
      Value key = fetch(op.getKey(), op.getKeyView(), step, stages,
                        {firstKey, 0}, keys, keyWidth);
      if (turns)
        TakeTurnOp::create(b, turns, b.get(step));
      Value lhs = b.slice(query, grid.group * rows, 0, rows, depth);
      Value scores = MmaOp::create(b, scoreType, lhs,
                                   b.slice(key, 0, 0, keys, depth), bias);
      if (turns)
        PassTurnOp::create(b, turns);

      Value weights = softmax.apply(mask.apply(scores), running, isEqual(i, 0));
      Value value = fetch(op.getValue(), op.getValueView(), step, stages,
                          {firstKey, firstChannel}, keys, width);
      running.output =
          MmaOp::create(b, outputType, weights,
                        b.slice(value, 0, 0, keys, outputType.getDimSize(1)),
                        running.output, /*transposed=*/true);
      return running.pack();
    };
    Running running = Running::unpack(
        b.loop(steps, softmax.start(outputType).pack(), addKeys));

    auto store = [&] {
      Value mean = softmax.finish(running, firstChannel);
      StoreOp::create(
          b, mean,
          OutputOp::create(b, b.getType<OutputType>(outputType), op.getResult(),
                           b.get({batch, own.first, head, firstChannel}),
                           Value(), Value(), Value(), Value(),
                           /*row_axis=*/1, /*run=*/0, nullptr, heads, nullptr));
    };
    if (!partials)
      return store();
    // The first block merges the states of all, in a fixed order.
    b.when(isEqual(grid.warp, 0), [&] {
      Values state = running.pack();
      auto send = [&] {
        Values to = b.get({0, grid.rank - 1});
        SendOp::create(b, state, to[0], partials, to[1]);
      };
      b.when(isLess(0, grid.rank), send, [&] {
        for (int64_t slot : llvm::seq(size.cluster - 1))
          softmax.merge(
              running,
              Running::unpack(ReceiveOp::create(b, TypeRange(ValueRange(state)),
                                                partials, b.get(slot))
                                  .getTiles()));
        store();
      });
    });
  }

  TileBuilder &b;
  kernel::AttentionOp op;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  /// The channels in a tile of the output, and the number of such tiles in a
  /// head.
  int64_t width;
  Dim channelTiles;
  /// The tiles along the batch, the heads with their channels, and the queries.
  Dims counts;
  Grid grid;
  LayoutAttr layout;
  int64_t keyWidth;
  RankedTensorType scoreType, outputType;
  Value turns, partials;
  /// This block's share of the tiles of keys.
  Dim firstStep, steps;
  Dim batch, head, firstQuery, firstChannel;
};

} // namespace

void buildGrid(TileBuilder &b, kernel::AttentionOp op, Attribute schedule) {
  AttentionSchedule(b, op, schedule).build();
}

} // namespace mlir::trt::tile
