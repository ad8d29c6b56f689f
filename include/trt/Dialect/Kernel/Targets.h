//===- Targets.h - The table of what code is generated for ------*- C++ -*-===//

#ifndef TRT_DIALECT_KERNEL_TARGETS_H
#define TRT_DIALECT_KERNEL_TARGETS_H

#include "mlir/IR/Operation.h"

namespace mlir::trt::kernel {

/// On a module or function: the name of a target, for all that it holds.
constexpr StringLiteral kTargetAttr = "kernel.target";

/// The instruction that drives the tensor cores. wgmma takes its operands from
/// TMA, and mma.sync from cp.async.
enum class MMA : uint8_t { None, MmaSync, Wgmma };

struct Target {
  StringLiteral name;
  /// What LLVM and ptxas call a GPU; empty for the host.
  StringLiteral processor = "";
  MMA mma = MMA::None;
  /// Kernels are right with any number of SMs, and fastest with this.
  int64_t multiprocessors;
  /// The bytes of shared memory that a block may use.
  int64_t blockMemory = 0;
  /// The most blocks in a cluster.
  int64_t maxCluster = 1;
  /// Whether it converts and multiplies FP8.
  bool hasFP8 = false;
  /// Whether a kernel can start before the one in front of it has ended.
  bool hasDependentLaunch = false;
  /// Whether later chips can compile its PTX.
  bool isPortable = false;

  bool isGPU() const { return !processor.empty(); }
};

/// An H100 SXM.
inline constexpr Target kHopper{.name = "sm_90",
                                .processor = "sm_90a",
                                .mma = MMA::Wgmma,
                                .multiprocessors = 132,
                                .blockMemory = 227 << 10,
                                .maxCluster = 8,
                                .hasFP8 = true,
                                .hasDependentLaunch = true};

/// Ampere and every later chip. It has the least shared memory of those, as in
/// sm_86, sm_89 and sm_120, and the SMs of the H100 that its costs were fitted
/// on.
inline constexpr Target kAmpere{.name = "sm_80",
                                .processor = "sm_80",
                                .mma = MMA::MmaSync,
                                .multiprocessors = kHopper.multiprocessors,
                                .blockMemory = 99 << 10,
                                .isPortable = true};

/// It cuts long scans as a GPU does, so that both sum in the same order.
inline constexpr Target kHost{.name = "host",
                              .multiprocessors = kHopper.multiprocessors};

inline constexpr Target kTargets[] = {kHopper, kAmpere, kHost};

SmallVector<std::string> getTargetNames();

/// Null if no target has this name.
const Target *findTarget(StringRef name);

/// The target that the nearest op around `op` names; the host if none does.
const Target &getTarget(Operation *op);

inline bool isForGPU(Operation *op) { return getTarget(op).isGPU(); }
inline bool hasWgmma(Operation *op) { return getTarget(op).mma == MMA::Wgmma; }

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_TARGETS_H
