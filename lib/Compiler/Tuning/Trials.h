//===- Trials.h - The fusions that the tuner chooses for --------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNING_TRIALS_H
#define TRT_LIB_COMPILER_TUNING_TRIALS_H

#include "TimingCache.h"
#include "trt/Dialect/Kernel/Kernel.h"

namespace mlir::trt {

/// Equal fusions, and the schedules to try for them. The first of those is the
/// one that they have.
struct Trial {
  SmallVector<kernel::FusionOp> fusions;
  SmallVector<Attribute> candidates;
  std::string key;

  void choose(Attribute schedule) const {
    for (kernel::FusionOp fusion : fusions)
      fusion.setScheduleAttr(schedule);
  }
};

/// The symbols that `fusion` uses, but for loop indices.
Dims getSymbols(kernel::FusionOp fusion);
/// Whether the network's optimum gives all of those a value.
bool isSized(kernel::FusionOp fusion);

/// `unsized` receives the fusions that have candidates, but are not sized.
SmallVector<Trial> collectTrials(func::FuncOp network,
                                 SmallVectorImpl<kernel::FusionOp> &unsized);

/// Succeeds if `cache` has the fastest of at least `count` candidates.
bool chooseFromCache(const Trial &trial, const TimingCache &cache,
                     size_t count);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNING_TRIALS_H
