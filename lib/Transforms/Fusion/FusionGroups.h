//===- FusionGroups.h - What runs together ----------------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_FUSION_FUSIONGROUPS_H
#define TRT_LIB_TRANSFORMS_FUSION_FUSIONGROUPS_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// A concatenation evaluates every part, under a predicate. One of this many is
/// a kernel of its own, and one of more is first made a tree of such.
constexpr size_t kMaxConcatParts = 32;

/// Divides the ops of a block into kernels, by their classes alone.
///
/// Each root starts a group, and pointwise ops that follow it element by
/// element join as its epilogue, and so does all between a GEMM and a cache.
/// Any other op is computed inside the groups that use it, unless that would
/// repeat work; then it starts a group too. Pointwise ops that a region yields
/// share a group where they can, and so do small ones on the network's inputs.
class FusionGroups {
public:
  explicit FusionGroups(Block &block);

  /// The members of each group, in order; they belong to no other. A group
  /// whose members were all released is empty.
  ArrayRef<SmallVector<Operation *>> getGroups() const { return groups; }

  /// Whether `op` is repeated in each group that uses it.
  bool isInlined(Operation *op) const { return inlined.contains(op); }

private:
  /// How the groups use the result of an op.
  struct Demand {
    bool needsMemory = false;
    /// Whether one of them reads an element many times.
    bool isReread = false;
    SmallVector<size_t, 2> groups;
    /// How many times it is evaluated for one element of a group, by the index
    /// map or root that it is reached through.
    llvm::SmallDenseMap<Operation *, int64_t, 2> evaluations;
    /// The longest chain of inlined ops that it is reached through.
    int64_t depth = 0;
    /// The most reshapes of transposes in such a chain.
    int64_t reshapes = 0;
  };

  void startGroup(Operation *op);
  bool joinsAsPartialSums(Operation *op, size_t group) const;
  void attachEpilogues(Block &block);
  bool leaves(Value x, size_t group) const;
  bool readsOnlyWhatIsStored(Operation *op, size_t group) const;
  bool scalesStoredTensor(Operation *op) const;
  void attachRowMap(size_t group);
  bool isSmallMapOfInputs(Operation *op,
                          const DenseSet<Operation *> &joined) const;
  void joinSmallMaps(Block &block);
  bool canRunAt(Operation *op, Operation *place) const;
  void joinAppends(Block &block);
  bool isBetterStored(Operation *op) const;
  void placeProducers(Block &block);
  bool joinYieldedMap(Operation *op, const Demand &demand);
  Demand getDemand(Operation *op) const;

  /// These can run only in the kernel of their attention.
  SetVector<Operation *> scoreFunctions;
  SmallVector<SmallVector<Operation *>> groups;
  DenseMap<Operation *, size_t> owners;
  DenseMap<Operation *, Demand> inlined;
  /// How many ops that do work each group has had inlined.
  DenseMap<size_t, size_t> sizes;
};

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_FUSION_FUSIONGROUPS_H
