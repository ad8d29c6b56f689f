//===- Schedules.h - Which schedules suit a fusion --------------*- C++ -*-===//

#ifndef TRT_TRANSFORMS_SCHEDULES_H
#define TRT_TRANSFORMS_SCHEDULES_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// On a fusion whose variants are the tuner's candidates for its own schedule.
constexpr StringLiteral kTrialAttr = "kernel.trial";

/// The schedules that can run `fusion`, the most promising first. There is
/// always one.
SmallVector<Attribute> getCandidateSchedules(kernel::FusionOp fusion);

/// What `fusion` computes, as text: without its place in the network, and
/// without what has been chosen for it.
std::string printComputation(kernel::FusionOp fusion);

/// The value of `dim` for the shapes that the network around `op` is optimized
/// for.
int64_t estimate(const Dim &dim, Operation *op);

} // namespace mlir::trt

#endif // TRT_TRANSFORMS_SCHEDULES_H
