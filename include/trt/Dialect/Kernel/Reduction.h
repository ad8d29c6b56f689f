//===- Reduction.h - The loads of a reduction -------------------*- C++ -*-===//
//
// What both the choice of a schedule and its code must agree on.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_REDUCTION_H
#define TRT_DIALECT_KERNEL_REDUCTION_H

#include <algorithm>
#include <cstdint>

namespace mlir::trt::kernel {

/// How many vectors of its row a thread loads before it uses them. Narrow ones
/// take more to keep memory busy.
constexpr int64_t countLoadsInFlight(int64_t vector) {
  return std::max<int64_t>(16 / vector, 4);
}

} // namespace mlir::trt::kernel

#endif // TRT_DIALECT_KERNEL_REDUCTION_H
