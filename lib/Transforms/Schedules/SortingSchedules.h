//===- SortingSchedules.h - How scans and sorts run -------------*- C++ -*-===//

#ifndef TRT_LIB_TRANSFORMS_SCHEDULES_SORTINGSCHEDULES_H
#define TRT_LIB_TRANSFORMS_SCHEDULES_SORTINGSCHEDULES_H

#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// About as many rows as keep the GPU busy with a block each.
inline int64_t getEnoughBlocks(Operation *op) {
  return 2 * kernel::getTarget(op).multiprocessors;
}

/// The schedule for a step of a scan, sort or selection; null for other roots.
Attribute chooseSortingSchedule(Operation *root);

} // namespace mlir::trt

#endif // TRT_LIB_TRANSFORMS_SCHEDULES_SORTINGSCHEDULES_H
