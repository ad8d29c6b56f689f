//===- Hopper.h - The resources of an H100 ----------------------*- C++ -*-===//
//
// What both the choice of a schedule and its code must agree on.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_HOPPER_H
#define TRT_DIALECT_KERNEL_HOPPER_H

#include "trt/Dialect/Kernel/Chains.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::trt::hopper {

/// The corners of an im2col tensor map lie in `[-limit, limit)`, and share 16
/// bits between one, two or three spatial axes.
constexpr int64_t getCornerLimit(int64_t axes) {
  return int64_t{1} << (16 / axes - 1);
}

/// The producer is one warp, unless consumers need more registers than an even
/// share: only a whole warpgroup can give up its own.
constexpr int64_t getThreads(int64_t warpgroups, int64_t resident) {
  return 128 * warpgroups + (warpgroups > 1 && resident == 1 ? 128 : 32);
}

constexpr int64_t getProducerRegisters(int64_t warpgroups) {
  return warpgroups == 2 ? 40 : 32;
}

/// Each quarter of a multiprocessor has 512 registers a lane.
constexpr int64_t getConsumerRegisters(int64_t warpgroups, int64_t resident) {
  int64_t threads = getThreads(warpgroups, resident);
  int64_t share = 512 / ((threads / 32 * resident + 3) / 4) / 8 * 8;
  if (threads % 128 == 0)
    share += (share - getProducerRegisters(warpgroups)) / warpgroups / 8 * 8;
  return std::min<int64_t>(share, 248);
}

/// What a consumer has left beside its accumulators, one block of partial sums
/// and its indices.
inline int64_t getSpareRegisters(kernel::GemmOp op, kernel::WgmmaAttr s) {
  int64_t blocks = s.getRows() / 64 / s.getGroups() + op.getPromoted();
  kernel::GemmOp next = kernel::findChainedGemm(op);
  return getConsumerRegisters(s.getGroups() * s.getPingPong(),
                              s.getResident()) -
         (blocks * s.getN() + (next ? kernel::getWholeColumns(next) : 0)) / 2 -
         24;
}

/// A warpgroup that adds partial sums leaves the tensor cores idle, so the next
/// of `groups` ping-pong groups starts after this one of its `rounds`. By then,
/// a group must have seen all that others wait for in the stages before the
/// next's.
inline std::optional<int64_t> getEarlyTurn(kernel::GemmOp op, const Dim &rounds,
                                           int64_t groups, int64_t stages) {
  int64_t count = rounds.getConstant().value_or(0);
  int64_t round = std::max((count - 1) / groups, groups * count - 1 - stages);
  if (!op.getPromoted() || round >= count - 1)
    return std::nullopt;
  return round;
}

/// The bytes of a row in the panels that TMA would store for a tile of `n`
/// columns; 0 if it cannot store what the epilogue of `op` gives.
inline int64_t getStoreBytes(kernel::GemmOp op, int64_t n) {
  SmallVector<Type> results = kernel::getWholeResultTypes(op);
  int64_t gates = op.getNumResults(),
          bytes = kernel::getElementBytes(results[0]);
  Dims sizes = getDims(op.getResult(0));
  auto run = static_cast<int64_t>(op.getRun());
  // A repair of `terms` would race with the store.
  if (results.size() > 1 || op.getTerms() || run == 0 || run % gates != 0 ||
      (bytes > 1 &&
       !isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(results[0]))) ||
      !(sizes.back() * bytes).isMultipleOf(16))
    return 0;
  int64_t panel = std::gcd(n / gates * bytes, 128);
  return panel >= 64 && panel % (4 * run / gates * bytes) == 0 ? panel : 0;
}

} // namespace mlir::trt::hopper

#endif // TRT_DIALECT_KERNEL_HOPPER_H
