//===- WgmmaAttention.cpp - Attention on Hopper ---------------------------===//
//
// While one warpgroup computes exponentials, the others have the tensor cores.
//
//===----------------------------------------------------------------------===//

#include "../Schedules.h"
#include "HopperTiles.h"
#include "Softmax.h"
#include "trt/Dialect/Kernel/Hopper.h"

namespace mlir::trt {
namespace {

/// Channels are copied in panels of 128 bytes.
constexpr int64_t kPanel = 64, kPanelBytes = 128;

struct Tile {
  Dim batch, head, firstQuery;
};

class FlashSchedule {
public:
  FlashSchedule(kernel::FlashAttr schedule, ThreadBuilder &b, Emitter &emitter)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::AttentionOp>()),
        type(getElementTypeOrSelf(op)), sizes(getDims(op)),
        keyCount(op.getKeyView().getSizes().getDims()[2]),
        groups(schedule.getGroups()), queries(64 * groups),
        keys(schedule.getKeys()),
        depth(op.getKeyView().getSizes().getDims()[3].getConstantTerm()),
        channels(sizes[3].getConstantTerm()),
        keyPanels(llvm::divideCeil(depth, kPanel)),
        valuePanels(llvm::divideCeil(channels, kPanel)),
        split(schedule.getSplit()),
        roles(b, groups, schedule.getResident(), split),
        queryRing(b, roles, 2, keyPanels * queries * kPanelBytes),
        keyRing(b, roles, schedule.getStages(), keyPanels * keys * kPanelBytes),
        valueRing(b, roles, schedule.getStages(),
                  valuePanels * keys * kPanelBytes),
        turns(b, roles, groups), steps(ceilDiv(keyCount, keys)),
        tileCounts{sizes[0], sizes[2], ceilDiv(sizes[1], queries)},
        blocks(split > 1 ? product(tileCounts)
                         : min(product(tileCounts),
                               kernel::getTarget(op).multiprocessors *
                                   schedule.getResident())),
        block(b.bind(b.getBlock(blocks * split) / split, blocks)) {
    if (split == 1)
      return;
    otherStates.emplace(b, roles, (split - 1) * 32 * (channels / 2 + 4) * 4,
                        16);
    // The keys are split in order to use more SMs, so no two blocks are to fit
    // on one. Where they did, a decoder's layer took 4 microseconds longer.
    b.padShared(hopper::getTileMemory(2) + 1536);
    firstStep = b.bind(steps * roles.rank / split, steps);
    steps = steps.isMultipleOf(split)
                ? steps / split
                : b.bind(steps * (roles.rank + 1) / split - firstStep,
                         ceilDiv(steps, split) + 1);
  }

  void build() {
    roles.run(
        [&] {
          queryRing.initialize(groups);
          keyRing.initialize(groups);
          valueRing.initialize(groups);
          turns.initialize(1);
          if (otherStates)
            otherStates->initialize();
        },
        [&] { produce(); },
        [&] {
          b.awaitLastKernel();
          forEachTile(
              [&](const Dim &i, const Tile &tile) { consume(i, tile); });
        });
    roles.finish(blocks * split);
  }

private:
  void forEachTile(function_ref<void(const Dim &, const Tile &)> body) {
    Dim tiles = product(tileCounts);
    b.loop(blocks == tiles ? 1 : ceilDiv(tiles - block, blocks),
           [&](const Dim &i) {
             Dims index =
                 delinearize(b.inOrder(block + i * blocks, tiles), tileCounts);
             for (auto [x, count] : llvm::zip(index, tileCounts))
               x = b.bind(x, count);
             body(i, {index[0], index[1], index[2] * queries});
           });
  }

  /// Pulls a bias that all queries share into L1, ahead of the warps that would
  /// wait for it.
  void warmBias(const Tile &tile, const Dim &firstKey) {
    auto bias = dyn_cast_if_present<BlockArgument>(Value(op.getBias()));
    if (!bias || getDims(bias)[2] != 1)
      return;
    Dims own = getDims(bias);
    Dims index = getBroadcastIndex({tile.batch, tile.head, 0, firstKey}, own,
                                   {sizes[0], sizes[2], 1, own.back()});
    Value start =
        b.getArgument(b.getAttr<kernel::PointerAttr>(bias.getArgNumber()));
    for (int64_t key = 0; key < keys; key += 16)
      buildEffectfulPTX(b, {}, "prefetch.global.L1 [$0];", "l",
                        b.offset(start,
                                 dot(index, kernel::getStrides(bias)) + key,
                                 b.getF32Type()));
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
      auto load = [&](TileLoader &loader, kernel::ViewAttr view, Ring &ring,
                      const Dim &step, int64_t rows, const Dim &position) {
        ArrayRef<Dim> own = view.getSizes().getDims();
        Dim batch = getBroadcastIndex(tile.batch, own[0], sizes[0])[0];
        Dim head = tile.head / (sizes[2] / own[1]);
        Ring::Slot slot = ring.acquire(ring.locate(step));
        for (int64_t first = 0; first < own[3].getConstantTerm();
             first += kPanel)
          loader.load(slot, first / kPanel * rows * kPanelBytes,
                      {batch, head, position, first});
      };
      load(query, op.getQueryView(), queryRing, ordinal, queries,
           tile.firstQuery);
      b.loop(steps, [&](const Dim &i) {
        load(key, op.getKeyView(), keyRing, ordinal * steps + i, keys,
             (firstStep + i) * keys);
        warmBias(tile, (firstStep + i) * keys);
        load(value, op.getValueView(), valueRing, ordinal * steps + i, keys,
             (firstStep + i) * keys);
      });
    });
  }

  Fragment startScores(Fragment scores, const Dim &queryOffset,
                       const Dim &step) {
    auto left = SharedMatrix::alongDepth(
        b, b.offset(queryRing.getStart(), roles.warpgroup * 64 * kPanelBytes),
        kPanelBytes);
    auto right = SharedMatrix::alongDepth(b, keyRing.getStart(), kPanelBytes);
    Dim keyOffset = keyRing.getOffset(keyRing.locate(step));
    for (int64_t i = 0; i * 16 < depth; ++i) {
      int64_t panel = i / 4 * kPanelBytes;
      scores = multiply(
          b, scores, left.getDescriptor(i % 4, queryOffset + panel * queries),
          right, i % 4, type, type, i > 0 || op.getBias(),
          keyOffset + panel * keys);
    }
    commitProducts(b);
    return scores;
  }

  Fragment startOutput(Fragment output, ArrayRef<Value> weights,
                       const Dim &step) {
    auto values = SharedMatrix::acrossDepth(b, valueRing.getStart(), keys);
    for (int64_t slice : llvm::seq(keys / 16))
      output =
          multiply(b, output, weights.slice(4 * slice, 4), values, slice, type,
                   type, true, valueRing.getOffset(valueRing.locate(step)));
    commitProducts(b);
    return output;
  }

  /// One fence for several fragments.
  void fence(ArrayRef<Fragment *> fragments) {
    Fragment all;
    for (Fragment *fragment : fragments)
      llvm::append_range(all, *fragment);
    all = fenceRegisters(b, all);
    Value *next = all.begin();
    for (Fragment *fragment : fragments)
      for (Value &value : *fragment)
        value = *next++;
  }

  /// In its turn, a warpgroup starts the scores of one step and the output of
  /// the step before, so the first step and the last output stand apart.
  Running attend(const Dim &ordinal, Softmax &softmax, const Dim &queryOffset) {
    Dim base = ordinal * steps;
    Running running = softmax.start();
    Fragment weights;
    auto advance = [&](const Dim &i) {
      bool isFirst = weights.empty();
      Dim firstKey = (firstStep + i) * keys;
      Fragment scores = softmax.loadBias(firstKey, keys);
      keyRing.wait(keyRing.locate(base + i));
      if (!isFirst)
        valueRing.wait(valueRing.locate(base + i - 1));
      turns.take(roles.warpgroup, base + i);
      isFirst ? fence({&scores}) : fence({&scores, &running.output, &weights});
      scores = startScores(scores, queryOffset, base + i);
      if (!isFirst)
        running.output = startOutput(running.output, weights, base + i - 1);
      turns.pass(roles.warpgroup);

      scores = awaitProducts(b, scores, isFirst ? 0 : 1);
      keyRing.release(keyRing.locate(base + i));
      if (!op.getBias() && !keyCount.isMultipleOf(keys))
        scores = b.updateWhen(
            isLess(keyCount, firstKey + keys), scores, [&](Fragment &x) {
              softmax.maskTail(x, keyCount.isConstant() ? keyCount / keys * keys
                                                        : firstKey);
            });
      Softmax::Decay decay = softmax.exponentiate(scores, running, firstKey);
      if (!isFirst) {
        running.output = awaitProducts(b, running.output);
        valueRing.release(valueRing.locate(base + i - 1));
        softmax.rescale(running, decay);
      }
      weights = softmax.narrow(scores);
    };
    auto pack = [&] {
      Fragment state = running.pack();
      llvm::append_range(state, weights);
      return state;
    };
    auto unpack = [&](ValueRange state) {
      running = Running::unpack(state.drop_back(keys / 4));
      weights = state.take_back(keys / 4);
    };

    advance(0);
    unpack(b.loop(steps - 1, pack(), [&](const Dim &i, ValueRange state) {
      unpack(state);
      advance(i + 1);
      return pack();
    }));
    Ring::Cursor last = valueRing.locate(base + steps - 1);
    valueRing.wait(last);
    fence({&running.output, &weights});
    running.output = awaitProducts(
        b, startOutput(running.output, weights, base + steps - 1));
    valueRing.release(last);
    return running;
  }

  void consume(const Dim &ordinal, const Tile &tile) {
    Softmax softmax(b, emitter, op, roles.lane, tile.batch, tile.head,
                    tile.firstQuery + roles.warpgroup * 64 + roles.warp * 16);
    Ring::Cursor cursor = queryRing.locate(ordinal);
    queryRing.wait(cursor);
    Fragment state = b.updateWhen(
        isLess(0, steps), softmax.start().pack(), [&](Fragment &result) {
          result = attend(ordinal, softmax, queryRing.getOffset(cursor)).pack();
        });
    queryRing.release(cursor);
    if (split == 1)
      return softmax.writeOutput(Running::unpack(state));
    b.when(isEqual(roles.warp, 0), [&] { gather(softmax, state); });
  }

  /// The first block of the cluster merges the states of all, in a fixed order.
  void gather(Softmax &softmax, ArrayRef<Value> state) {
    auto send = [&] { otherStates->send(0, roles.rank - 1, state); };
    b.when(isLess(0, roles.rank), send, [&] {
      Running running = Running::unpack(state);
      otherStates->wait(/*isRemote=*/true);
      for (int64_t parcel : llvm::seq(split - 1))
        softmax.merge(running, Running::unpack(otherStates->read(
                                   parcel, std::ssize(state), b.getF32Type())));
      softmax.writeOutput(running);
    });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::AttentionOp op;
  Type type;
  /// Of the result: batch, queries, heads, channels.
  Dims sizes;
  Dim keyCount;
  int64_t groups, queries, keys, depth, channels, keyPanels, valuePanels, split;
  Roles roles;
  Ring queryRing, keyRing, valueRing;
  Turns turns;
  /// For what the cluster's other blocks have made of their keys.
  std::optional<Inbox> otherStates;
  /// This block's share of the tiles of keys.
  Dim firstStep, steps;
  Dims tileCounts;
  Dim blocks, block;
};

} // namespace

void applySchedule(kernel::FlashAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  FlashSchedule(schedule, b, emitter).build();
}

} // namespace mlir::trt
