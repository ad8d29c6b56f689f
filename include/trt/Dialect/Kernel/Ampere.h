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
inline int64_t getSpareRegisters(kernel::GemmOp op, kernel::MmaSyncAttr s) {
  int64_t warps = countWarps(s);
  int64_t used =
      s.getWarpM() * s.getWarpN() / 32 + (s.getWarpM() + s.getWarpN()) / 2 + 32;
  // Partial sums keep a whole step of the left operand instead.
  if (op.getPromoted())
    used += s.getWarpM() * (s.getK() - 64) / 128 + 48 - s.getWarpN() / 2;
  // The pieces of 16 bytes that a thread copies of each row.
  auto countPieces = [&](int64_t rows) {
    return rows * s.getK() * kernel::getElementBytes(op.getLhsType()) /
           (512 * warps);
  };
  kernel::TileCopy copy = kernel::getTarget(op).copy;
  if (op.getTaps() && copy != kernel::TileCopy::TMA)
    used += countPieces(s.getM()) * (op.getTapsAttr().getSizes().size() + 1);
  if (copy == kernel::TileCopy::Registers)
    used += 4 * countPieces(s.getM() + s.getN());
  return getRegisters(warps, s.getResident()) - used;
}

} // namespace mlir::trt::ampere

#endif // TRT_DIALECT_KERNEL_AMPERE_H
