//===- Ampere.h - The resources of sm_80 and later chips --------*- C++ -*-===//
//
// What both the choice of a schedule and its code must agree on.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_AMPERE_H
#define TRT_DIALECT_KERNEL_AMPERE_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::ampere {

/// Of a thread. Each quarter of a multiprocessor has 512 registers a lane.
constexpr int64_t getRegisters(int64_t warps, int64_t resident) {
  return std::min<int64_t>(512 / ((warps * resident + 3) / 4) / 8 * 8, 255);
}

inline int64_t countWarps(kernel::MmaSyncAttr s) {
  return s.getM() / s.getWarpM() * (s.getN() / s.getWarpN());
}

/// What the main loop leaves beside its sums, two slices of operands, addresses
/// and the corners of windows; negative if it would spill.
inline int64_t getSpareRegisters(kernel::ProductOp op, kernel::MmaSyncAttr s) {
  int64_t warps = countWarps(s);
  int64_t used =
      s.getWarpM() * s.getWarpN() / 32 + (s.getWarpM() + s.getWarpN()) / 2 + 32;
  if (kernel::TapsAttr taps = op.getTapsAttr())
    used += s.getM() * s.getK() * kernel::getElementBytes(op.getLhsType()) /
            (512 * warps) * (taps.getSizes().size() + 1);
  return getRegisters(warps, s.getResident()) - used;
}

} // namespace mlir::trt::ampere

#endif // TRT_DIALECT_KERNEL_AMPERE_H
