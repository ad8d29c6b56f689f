//===- HopperTiles.h - Hopper's copy engine and tensor cores ----*- C++ -*-===//
//
// The schedules for tensor cores are a producer warp, which copies tiles into
// rings of shared memory, and warpgroups that multiply them.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_HOPPERTILES_H
#define TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_HOPPERTILES_H

#include "Epilogue.h"

namespace mlir::trt {

constexpr int64_t kWarpgroup = 128;

/// The threads of a block: warpgroups that consume, and then one producer.
class Roles {
public:
  /// `resident` such blocks are to fit on a multiprocessor.
  Roles(ThreadBuilder &b, int64_t warpgroups, int64_t resident,
        int64_t cluster);

  /// Sets up `barriers`, which one thread does, and then runs the roles.
  void run(function_ref<void()> barriers, function_ref<void()> producer,
           function_ref<void()> consumer);
  void finish(const Dim &blocks);

  /// All barriers lie together, or each few would cost the padding up to the
  /// next buffer's alignment.
  Value allocateBarriers(int64_t count);

  /// Of this thread: its warpgroup, its warp in that, its lane in that, and its
  /// block's place in the cluster.
  Dim warpgroup, warp, lane, rank;

private:
  ThreadBuilder &b;
  int64_t warpgroups, resident, cluster, threads;
  Dim thread;
  Value barrierMemory;
  int64_t barrierBytes = 0;
};

/// An array of mbarriers. A wait is for the end of a barrier's `phase`th phase;
/// one for phase -1 passes at once.
class Barriers {
public:
  Barriers(ThreadBuilder &b, Roles &roles, int64_t count)
      : b(b), count(count), memory(roles.allocateBarriers(count)) {}

  void initialize(int64_t arrivals);
  Value get(const Dim &index) { return b.offset(memory, 8 * index); }
  /// `isRemote` says that other blocks have written what the barrier guards.
  void wait(const Dim &index, const Dim &phase, bool isRemote = false);
  void arrive(const Dim &index);
  /// Arrives on the barrier of another block of the cluster.
  void arriveAt(const Dim &index, const Dim &rank);
  void arriveExpecting(const Dim &index, int64_t bytes);

private:
  ThreadBuilder &b;
  int64_t count;
  Value memory;
};

/// Passes the tensor cores round among teams of warpgroups. Left alone, these
/// would all multiply at once, and then all do their other work at once.
class Turns {
public:
  Turns(ThreadBuilder &b, Roles &roles, int64_t teams)
      : b(b), roles(roles), teams(teams), barriers(b, roles, teams) {}

  void initialize(int64_t warpgroupsPerTeam);
  /// Waits for the `turn`th turn of `team`.
  void take(const Dim &team, const Dim &turn);
  void pass(const Dim &team);

private:
  ThreadBuilder &b;
  Roles &roles;
  int64_t teams;
  Barriers barriers;
};

/// A ring of buffers. Steps count up for ever; each uses the next buffer.
class Ring {
public:
  /// `sharers` blocks of a cluster write into each other's rings.
  Ring(ThreadBuilder &b, Roles &roles, int64_t stages, int64_t stageBytes,
       int64_t sharers = 1);

  /// `warpgroups` of each block read each step.
  void initialize(int64_t warpgroups);

  /// A step's buffer, and how often the ring has gone round before it.
  struct Cursor {
    Dim stage, phase;
  };
  Cursor locate(const Dim &step);
  Cursor getPrevious(const Cursor &cursor) const;
  /// A loop over `count` steps from `first` on, without a division in each.
  ThreadBuilder::Values
  walk(const Dim &first, const Dim &count, ValueRange state,
       function_ref<ThreadBuilder::Values(const Dim &, const Cursor &,
                                          ValueRange)>
           body);

  Value getStart() const { return buffers; }
  Dim getOffset(const Cursor &cursor) const {
    return cursor.stage * stageBytes;
  }

  /// Where a step's copies go, and the barrier that they complete.
  struct Slot {
    Value buffer, barrier;
  };
  Slot getSlot(const Cursor &cursor);
  /// For the producer: waits until the step's buffer is free.
  Slot acquire(const Cursor &cursor);
  /// For the producer: waits until all of `steps` have been released.
  void drain(const Dim &steps);
  /// For consumers: waits until the step's buffer is full, and frees it.
  void wait(const Cursor &cursor);
  void release(const Cursor &cursor);

private:
  ThreadBuilder &b;
  Roles &roles;
  int64_t stages, stageBytes, sharers;
  Value buffers;
  Barriers full, empty;
};

/// Copies boxes of a view into swizzled shared memory, with zeros out of
/// bounds. Axes are listed outermost first, and the last one is contiguous.
class TileLoader {
public:
  TileLoader(ThreadBuilder &b, Value input, kernel::ViewAttr view,
             ArrayRef<int64_t> box, kernel::TapsAttr taps = nullptr);

  /// Starts to fetch the tensor map itself.
  void prefetchMap();
  /// Pulls a box into L2.
  void prefetch(ArrayRef<Dim> corner);
  /// `tap` is the offset of an im2col copy within the window. A copy with
  /// `sharers` goes to that many blocks of the cluster.
  void load(Ring::Slot slot, const Dim &offset, ArrayRef<Dim> corner,
            ArrayRef<Dim> tap = {}, int64_t sharers = 1);

private:
  SmallVector<Value> getReversed(ArrayRef<Dim> dims, Type type);

  ThreadBuilder &b;
  Value map;
};

/// Shared memory that is filled once, by copies or by the cluster's other
/// blocks, with a barrier that counts its bytes.
class Inbox {
public:
  Inbox(ThreadBuilder &b, Roles &roles, int64_t bytes, int64_t alignment)
      : b(b), roles(roles), bytes(bytes), barrier(b, roles, 1),
        memory(b.allocateShared(bytes, alignment)) {}

  void initialize();
  Ring::Slot getSlot() { return {memory, barrier.get(0)}; }
  /// Waits for all the bytes. `isRemote` says that other blocks send them.
  void wait(bool isRemote = false) { barrier.wait(0, 0, isRemote); }

  /// Sends a warp's `words`, a multiple of four in each lane, to block `rank`.
  /// They are its `parcel`th, and all parcels have one size. Unlike a store,
  /// this needs no fence.
  void send(const Dim &rank, const Dim &parcel, ArrayRef<Value> words);
  Fragment read(const Dim &parcel, int64_t words, Type type);

private:
  Value getQuad(const Dim &parcel, int64_t words, int64_t first);

  ThreadBuilder &b;
  Roles &roles;
  int64_t bytes;
  Barriers barrier;
  Value memory;
};

/// A matrix in shared memory, as tensor cores address it.
class SharedMatrix {
public:
  /// Rows of `rowBytes` run along the sum.
  static SharedMatrix alongDepth(ThreadBuilder &b, Value start,
                                 int64_t rowBytes);
  /// `depth` rows of 128 bytes run across the sum, in one panel after another.
  static SharedMatrix acrossDepth(ThreadBuilder &b, Value start, int64_t depth);

  /// The descriptor of the `slice`th 32 bytes of the sum, `offset` bytes on.
  Value getDescriptor(int64_t slice, const Dim &offset) const;
  bool isTransposed() const { return sliceBytes != 32; }

private:
  SharedMatrix(ThreadBuilder &b, Value start, int64_t rowBytes,
               int64_t panelBytes, int64_t sliceBytes);

  ThreadBuilder &b;
  Value low;
  int64_t high, sliceBytes;
};

/// Starts `sums += lhs * rhs` for one slice, or `sums = lhs * rhs`. Each warp
/// of the warpgroup has the next 16 of the 64 rows.
Fragment multiply(ThreadBuilder &b, ValueRange sums, ValueRange lhs,
                  const SharedMatrix &rhs, int64_t slice, Type lhsType,
                  Type rhsType, bool accumulate, const Dim &rhsOffset);
/// Must come between other accesses to `registers` and products that use them.
Fragment fenceRegisters(ThreadBuilder &b, ValueRange registers);
/// Closes a group of products.
void commitProducts(ThreadBuilder &b);
/// Waits until at most `pending` groups still run.
Fragment awaitProducts(ThreadBuilder &b, ValueRange registers,
                       int64_t pending = 0);

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_TENSORCORES_HOPPERTILES_H
