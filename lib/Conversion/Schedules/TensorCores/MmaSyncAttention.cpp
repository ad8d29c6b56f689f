//===- MmaSyncAttention.cpp - Attention on Ampere -------------------------===//
//
// A block takes a tile of one head's queries through all keys. While one warp
// computes exponentials, the others have the tensor cores.
//
//===----------------------------------------------------------------------===//

#include "../Schedules.h"
#include "Softmax.h"
#include "WarpTiles.h"

namespace mlir::trt {
namespace {

class FlashSyncSchedule {
public:
  FlashSyncSchedule(kernel::FlashSyncAttr schedule, ThreadBuilder &b,
                    Emitter &emitter)
      : b(b), emitter(emitter), schedule(schedule),
        op(emitter.getRoot<kernel::AttentionOp>()),
        type(getElementTypeOrSelf(op)), sizes(getDims(op)),
        keyCount(op.getKeyView().getSizes().getDims()[2]),
        queries(schedule.getWarps() * schedule.getQueries()),
        keys(schedule.getKeys()), stages(schedule.getStages()),
        depth(getPaddedChannels(op.getKeyView())),
        channels(getPaddedChannels(op.getValueView())),
        warps(b, schedule.getWarps()),
        queryTile(b, warps, type, queries, depth, 1),
        keyTile(b, warps, type, keys, depth, stages),
        valueTile(b, warps, type, keys, channels, stages),
        steps(ceilDiv(keyCount, keys)) {}

  void build() {
    Dims counts{sizes[0], sizes[2], ceilDiv(sizes[1], queries)};
    Dim tiles = product(counts);
    Dims index = delinearize(b.inOrder(b.getBlock(tiles), tiles), counts);
    batch = b.bind(index[0], counts[0]);
    head = b.bind(index[1], counts[1]);
    Dim firstQuery = b.bind(index[2], counts[2]) * queries;

    copy(queryTile, 0, op.getQuery(), op.getQueryView(), firstQuery, 1);
    for (int64_t step : llvm::seq(stages - 1))
      copyKeys(step);

    Fragment state;
    for (int64_t block : llvm::seq(schedule.getQueries() / 16))
      state.append(softmaxes
                       .emplace_back(b, emitter, op, warps.lane, batch, head,
                                     firstQuery + getRow(block))
                       .start()
                       .pack());
    // The state ends with the next step's bias, which is on its way from memory
    // while this step's values are added.
    state.append(loadBias(0));
    // A bias masks the tail of the last step by itself.
    Dim whole = op.getBias() ? steps : keyCount / keys;
    state = b.loop(whole, state, [&](const Dim &step, ValueRange current) {
      return attend(step, current, false);
    });
    state = b.loop(steps - whole, state, [&](const Dim &, ValueRange current) {
      return attend(whole, current, true);
    });
    // Without any key, nothing has waited for the queries.
    warps.awaitCopies(0);
    for (auto [softmax, running] : llvm::zip(softmaxes, unpack(state)))
      softmax.writeOutput(running);
    warps.finish(tiles, schedule.getResident());
  }

private:
  static int64_t getPaddedChannels(kernel::ViewAttr view) {
    return roundUp(view.getSizes().getDims()[3], 16).getConstantTerm();
  }

  /// Of the warp's `block`th 16 queries, in the tile.
  Dim getRow(int64_t block) const {
    return warps.warp * schedule.getQueries() + 16 * block;
  }

  SmallVector<Running, 2> unpack(ValueRange state) const {
    size_t size = state.size() / softmaxes.size() - keys / 2;
    return llvm::map_to_vector<2>(llvm::seq(softmaxes.size()), [&](size_t i) {
      return Running::unpack(state.slice(i * size, size));
    });
  }

  void copy(SwizzledTile &tile, const Dim &stage, Value input,
            kernel::ViewAttr view, const Dim &position, const Dim &isWanted) {
    ArrayRef<Dim> own = view.getSizes().getDims();
    tile.copyBox(stage, input, view,
                 {getBroadcastIndex(batch, own[0], sizes[0])[0],
                  head / (sizes[2] / own[1]), position, 0},
                 {isWanted});
  }

  void copyKeys(const Dim &step) {
    if (Dim isWanted = isLess(step, steps); isWanted != 0) {
      Dim stage = b.bind(step % stages, stages),
          position = b.bind(step, steps) * keys;
      copy(keyTile, stage, op.getKey(), op.getKeyView(), position, isWanted);
      copy(valueTile, stage, op.getValue(), op.getValueView(), position,
           isWanted);
    }
    warps.commitCopies();
  }

  void addScores(MutableArrayRef<Fragment> scores, const Dim &stage) {
    for (int64_t channel = 0; channel < depth; channel += 16) {
      SmallVector<Fragment, 2> left;
      for (int64_t block : llvm::seq<int64_t>(std::ssize(scores)))
        left.push_back(queryTile.loadLeft(0, getRow(block), channel));
      for (int64_t key = 0; key < keys; key += 16) {
        Fragment right = keyTile.loadRight(stage, key, channel);
        for (auto [sums, query] : llvm::zip(scores, left))
          multiplyInWarp(b, MutableArrayRef(sums).slice(key / 2, 8), query,
                         right, type, type);
      }
    }
  }

  void addValues(MutableArrayRef<Running> states, ArrayRef<Fragment> weights,
                 const Dim &stage) {
    for (int64_t key = 0; key < keys; key += 16)
      for (int64_t channel = 0; channel < channels; channel += 16) {
        Fragment right = valueTile.loadTransposed(stage, key, channel);
        for (auto [running, left] : llvm::zip(states, weights))
          multiplyInWarp(b,
                         MutableArrayRef(running.output)
                             .drop_front(channel / 2)
                             .take_front(8),
                         ArrayRef(left).slice(key / 4, 4), right, type, type);
      }
  }

  /// The first values of the scores of all of the warp's queries.
  Fragment loadBias(const Dim &step) {
    Fragment bias;
    for (Softmax &softmax : softmaxes)
      bias.append(op.getBias()
                      ? softmax.loadBias(step * keys, keys)
                      : Fragment(keys / 2, makeScalar(b, b.getF32Type(), 0)));
    return bias;
  }

  Fragment attend(const Dim &step, ValueRange state, bool isPartial) {
    SmallVector<Running, 2> states = unpack(state);
    SmallVector<Fragment, 2> scores;
    for (ValueRange bias = state.take_back(states.size() * keys / 2);
         !bias.empty(); bias = bias.drop_front(keys / 2))
      scores.emplace_back(bias.take_front(keys / 2));
    // Once all warps are here, the last step's buffers are free as well.
    warps.awaitCopies(stages - 2);
    warps.synchronize();
    if (!isPartial)
      copyKeys(step + stages - 1);

    Dim stage = b.bind(step % stages, stages);
    addScores(scores, stage);
    for (auto [softmax, own, running] : llvm::zip(softmaxes, scores, states)) {
      if (isPartial)
        softmax.maskTail(own, step * keys);
      softmax.apply(own, running, step * keys);
      own = softmax.narrow(own);
    }
    Fragment nextBias = loadBias(step + 1);
    addValues(states, scores, stage);

    Fragment next;
    for (const Running &running : states)
      next.append(running.pack());
    next.append(nextBias);
    return next;
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::FlashSyncAttr schedule;
  kernel::AttentionOp op;
  Type type;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount;
  int64_t queries, keys, stages, depth, channels;
  Warps warps;
  SwizzledTile queryTile, keyTile, valueTile;
  Dim steps, batch, head;
  /// One for each 16 of the warp's queries.
  std::vector<Softmax> softmaxes;
};

} // namespace

void applySchedule(kernel::FlashSyncAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  FlashSyncSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
