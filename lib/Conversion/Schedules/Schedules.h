//===- Schedules.h - One thread program for each class of root --*- C++ -*-===//

#ifndef TRT_LIB_CONVERSION_SCHEDULES_SCHEDULES_H
#define TRT_LIB_CONVERSION_SCHEDULES_SCHEDULES_H

#include "Emitter.h"

namespace mlir::trt {

/// Each builds and finishes the kernel whose tensors `emitter` evaluates.
void applySchedule(kernel::MapAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::TransposeAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::BlockSortAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::ScatterAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::WindowAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::ReductionAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::ScanAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::SegmentsAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::MergeAttr, ThreadBuilder &, Emitter &emitter);
void applySchedule(kernel::SuppressAttr, ThreadBuilder &, Emitter &emitter);

/// `dims` with `amount` added on `axis`.
inline Dims advance(Dims dims, size_t axis, const Dim &amount) {
  dims[axis] += amount;
  return dims;
}

} // namespace mlir::trt

#endif // TRT_LIB_CONVERSION_SCHEDULES_SCHEDULES_H
