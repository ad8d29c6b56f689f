//===- BlockSort.cpp - A bitonic sort in a block's registers --------------===//

#include "../ToLinalg/Element.h"
#include "Schedules.h"

namespace mlir::trt {
namespace {

class BlockSort {
public:
  BlockSort(ThreadBuilder &b, Emitter &emitter, int64_t size)
      : b(b), emitter(emitter), op(emitter.getRoot<kernel::MergeOp>()),
        size(size), items(std::min<int64_t>(size, 8)), members(size / items),
        threads(std::max<int64_t>(members, 128)),
        isShort(kernel::getElementBytes(op.getKeys().getType()) <= 2) {}

  void build() {
    Dims keys = getDims(op.getKeys()), sizes = getDims(op);
    Dim span = max(op.getRun() * op.getWays(), 1),
        groups = ceilDiv(keys[1], span), all = keys[0] * groups,
        blocks = ceilDiv(all, threads / members);
    thread = b.getThread(threads);
    member = b.bind(thread % members, members);
    Dim own = b.getBlock(blocks) * (threads / members) + thread / members;
    // Threads beyond the last group repeat it, since they take part in
    // exchanges.
    Dims at = delinearize(b.bind(min(own, all - 1), all), {keys[0], groups});
    Dim row = b.bind(at[0], keys[0]), group = b.bind(at[1], groups);
    Dim first = group * span,
        count = b.bind(min(span, keys[1] - first), span + 1);
    b.releaseNextKernel();
    b.awaitLastKernel();

    for (int64_t i : llvm::seq(items)) {
      Dim place = i * members + member, exists = isLess(place, count);
      Scalar tag(
          b, emitter.evaluate(op.getKeys(), {row, first + place, 0}, exists),
          op.getIsUnsigned());
      if (!op.getTagged())
        tag = makeTag(tag, isShort ? place : first + place);
      Value last =
          arith::ConstantOp::create(b, getIdentity(ReduceKind::min, tag));
      tags.push_back(b.holds(exists).choose(tag, last));
    }
    for (int64_t length = 2; length <= size; length *= 2) {
      compare(length - 1);
      for (int64_t distance = length / 4; distance > 0; distance /= 2)
        compare(distance);
    }
    for (auto [i, tag] : llvm::enumerate(tags)) {
      Dim rank = member * items + static_cast<int64_t>(i);
      Dim isKept = isLess(own, all) * isLess(rank, min(count, op.getKeep()));
      emitter.define(op, isShort ? widen(tag, first) : tag);
      emitter.computeResults({row, group * op.getKeep() + rank}, sizes, isKept);
    }
    emitter.flush();
    b.finish(blocks, threads);
  }

private:
  /// A signed integer of 16 or 32 bits that is ordered as `key` is.
  Scalar getOrdinal(Scalar key) {
    Type i32 = b.getI32Type(), stored = getElementTypeOrSelf(op.getKeys());
    double most = isShort ? INT16_MAX : INT32_MAX;
    if (!key.isFloat()) {
      Scalar x(b, key.to(i32));
      return key.isSigned() ? x : x + (-most - 1);
    }
    Scalar narrow = key;
    if (isShort)
      narrow = key.like(Value(arith::TruncFOp::create(
          b, stored.isBF16() ? stored : b.getF16Type(), key)));
    Scalar bits =
        Scalar(b, narrow.bitcast(b.getIntegerType(isShort ? 16 : 32))).to(i32);
    Scalar magnitude = bits & bits.like(most);
    return key.equals(key).choose((bits < 0).choose(-magnitude, magnitude),
                                  most);
  }

  /// A tag of a short key has 32 bits, which are quicker to exchange.
  Scalar makeTag(Scalar key, const Dim &position) {
    Scalar ordinal = getOrdinal(key);
    if (op.getDescending())
      ordinal = ordinal ^ ordinal.like(-1);
    if (isShort)
      return (ordinal << 16) | b.getI32(position);
    return (ordinal.to(b.getI64Type()) << 32) | b.get(position, b.getI64Type());
  }

  Scalar widen(Scalar tag, const Dim &first) {
    Scalar wide = tag.to(b.getI64Type());
    return ((wide >> 16) << 32) + (wide & wide.like(0xffff)) +
           b.get(first, b.getI64Type());
  }

  /// Orders each pair of tags whose places differ by `bits`.
  void compare(int64_t bits) {
    int64_t inThread = bits % items, across = bits / items;
    SmallVector<Scalar> others;
    for (int64_t i : llvm::seq(items))
      others.push_back(tags[i ^ inThread]);
    if (across >= 32)
      others = exchangeInBlock(others, across);
    else if (across > 0)
      for (Scalar &tag : others)
        tag = tag.like(b.exchange(tag, across));

    auto highest = static_cast<int64_t>(llvm::bit_floor<uint64_t>(bits));
    for (int64_t i : llvm::seq(items)) {
      Scalar own = tags[i], other = others[i];
      if (across == 0) {
        tags[i] = i & highest ? own.max(other) : own.min(other);
        continue;
      }
      Scalar isUpper = b.holds(member / (highest / items) % 2);
      tags[i] = ((other < own) ^ isUpper).choose(other, own);
    }
  }

  SmallVector<Scalar> exchangeInBlock(ArrayRef<Scalar> values, int64_t bits) {
    Type type = values[0].getType();
    if (shared)
      b.synchronize();
    else
      shared =
          b.allocateShared(threads * items * kernel::getElementBytes(type), 16);
    Dim partner = b.bind(b.get(thread) ^ b.get(bits), threads);
    for (int64_t i : llvm::seq(items))
      LLVM::StoreOp::create(b, values[i],
                            b.offset(shared, i * threads + thread, type));
    b.synchronize();
    return llvm::map_to_vector(llvm::seq(items), [&](int64_t i) {
      return Scalar(
          b, LLVM::LoadOp::create(
                 b, type, b.offset(shared, i * threads + partner, type)));
    });
  }

  ThreadBuilder &b;
  Emitter &emitter;
  kernel::MergeOp op;
  /// `members` threads hold `items` tags each.
  int64_t size, items, members, threads;
  bool isShort;
  Dim thread, member;
  SmallVector<Scalar> tags;
  Value shared;
};

} // namespace

void applySchedule(kernel::BlockSortAttr schedule, ThreadBuilder &b,
                   Emitter &emitter) {
  BlockSort(b, emitter, schedule.getSize()).build();
}

} // namespace mlir::trt
