//===- Chains.h - Kernels with a second root --------------------*- C++ -*-===//
//
// What fusion, the choice of a schedule and its code must agree on.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_CHAINS_H
#define TRT_DIALECT_KERNEL_CHAINS_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt::kernel {

/// On the second root of a fusion, which reads what the first one's epilogue
/// computes. Also on the results of a kernel that follow from that root.
constexpr StringLiteral kChainedAttr = "kernel.chained";
/// On the last result of a kernel, if that is only the operand of its second
/// GEMM. It has no buffer.
constexpr StringLiteral kOnChipAttr = "kernel.on_chip";

/// The root that follows `root` in its kernel, or null.
Operation *findChained(Operation *root);
inline GemmOp findChainedGemm(Operation *root) {
  return dyn_cast_if_present<GemmOp>(findChained(root));
}

//===--- A GEMM after a GEMM ----------------------------------------------===//

/// The shared memory that the smallest schedule of any chain fits in.
constexpr int64_t kChainMemory = 160 << 10;

/// Whether each tile of `first` is one step of the sum of `second`, all of
/// whose columns fit in a warpgroup's registers.
bool canChain(GemmOp first, GemmOp second);
/// The columns of those tiles: one panel of shared memory.
int64_t getChainedColumns(GemmOp first);
/// The columns of the second GEMM's tile.
inline int64_t getWholeColumns(GemmOp second) {
  return llvm::alignTo(second.getColumns().getConstantTerm(),
                       std::max<int64_t>(getChunkColumns(second.getRun()), 32));
}
/// The length of the ring of the second GEMM's weights.
inline int64_t getChainedStages(GemmOp second) {
  return getWholeColumns(second) > 128 ? 2 : 3;
}

//===--- A reduction after a depthwise convolution ------------------------===//

/// The convolution's result as `[count, height, width, channels]`, of which the
/// reduction takes the middle axes. A block has some channels of one band.
struct Bands {
  static constexpr int64_t kMaxPixels = 256;
  static std::optional<Bands> of(Operation *convolution, Operation *reduction);

  Dim count;
  int64_t height, width, channels;
};

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_CHAINS_H
