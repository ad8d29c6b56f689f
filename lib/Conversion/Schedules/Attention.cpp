//===- Attention.cpp - Attention on tensor cores --------------------------===//
//
// While one warpgroup computes exponentials, the others have the tensor cores.
//
//===----------------------------------------------------------------------===//

#include "Schedules.h"
#include "Softmax.h"
#include "Tiles.h"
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
                 delinearize(b.inOrder(block + i * blocks, tiles), tileCounts);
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
      load(query, op.getQueryView(),
           queryRing.acquire(queryRing.locate(ordinal)), 0, queries,
           tile.firstQuery);
      b.loop(steps, [&](const Dim &step) {
        Ring::Slot slot =
            keyRing.acquire(keyRing.locate(ordinal * steps + step));
        load(key, op.getKeyView(), slot, 0, keys, step * keys);
        load(value, op.getValueView(), slot, keyPanels, keys, step * keys);
      });
    });
  }

  Fragment computeScores(Fragment scores, const Dim &queryOffset,
                         const Dim &keyOffset) {
    auto left = SharedMatrix::alongDepth(
        b, b.offset(queryRing.getStart(), roles.warpgroup * 64 * kPanelBytes),
        kPanelBytes);
    auto right = SharedMatrix::alongDepth(b, keyRing.getStart(), kPanelBytes);
    scores = fenceRegisters(b, scores);
    for (int64_t i = 0; i * 16 < depth; ++i) {
      int64_t panel = i / 4 * kPanelBytes;
      scores = multiply(
          b, scores, left.getDescriptor(i % 4, queryOffset + panel * queries),
          right, i % 4, type, i > 0 || op.getBias(), keyOffset + panel * keys);
    }
    commitProducts(b);
    return awaitProducts(b, scores);
  }

  Fragment addValues(const Fragment &weights, const Fragment &output,
                     const Dim &keyOffset) {
    Fragment registers = output;
    llvm::append_range(registers, weights);
    auto values = SharedMatrix::acrossDepth(
        b, b.offset(keyRing.getStart(), keyPanels * keys * kPanelBytes), keys);
    registers = fenceRegisters(b, registers);
    Fragment sums(ArrayRef(registers).take_front(output.size()));
    for (int64_t slice : llvm::seq(keys / 16))
      sums = multiply(b, sums,
                      ArrayRef(registers).slice(output.size() + 4 * slice, 4),
                      values, slice, type, true, keyOffset);
    commitProducts(b);
    return awaitProducts(b, sums);
  }

  void consume(const Dim &ordinal, const Tile &tile) {
    Softmax softmax(b, emitter, op, roles.lane, tile.batch, tile.head,
                    tile.firstQuery + roles.warpgroup * 64 + roles.warp * 16);
    Ring::Cursor queryCursor = queryRing.locate(ordinal);
    queryRing.wait(queryCursor);
    auto attend = [&](const Dim &step, ValueRange state, bool isPartial) {
      Running running = Running::unpack(state);
      Fragment scores = softmax.loadBias(step * keys, keys, isPartial);
      Ring::Cursor cursor = keyRing.locate(ordinal * steps + step);
      keyRing.wait(cursor);
      scores = computeScores(scores, queryRing.getOffset(queryCursor),
                             keyRing.getOffset(cursor));
      if (isPartial)
        softmax.maskTail(scores, step * keys);
      softmax.apply(scores, running);
      running.output = addValues(softmax.narrow(scores), running.output,
                                 keyRing.getOffset(cursor));
      keyRing.release(cursor);
      return running.pack();
    };

    Fragment state = softmax.start().pack();
    Dim whole = keyCount / keys;
    state = b.loop(whole, state, [&](const Dim &step, ValueRange current) {
      return attend(step, current, false);
    });
    state = b.loop(steps - whole, state, [&](const Dim &, ValueRange current) {
      return attend(whole, current, true);
    });
    queryRing.release(queryCursor);
    softmax.writeOutput(Running::unpack(state));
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
