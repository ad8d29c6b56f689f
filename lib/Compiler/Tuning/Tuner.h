//===- Tuner.h - Choosing schedules by their times --------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNING_TUNER_H
#define TRT_LIB_COMPILER_TUNING_TUNER_H

#include "Compiler/Phase.h"
#include "Compiler/Weights.h"
#include "trt/Compiler/BuildOptions.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::trt {

/// Gives each fusion in a fused module its schedule from the timing cache. If
/// the options ask for more candidates than the cache has seen, this times them
/// on the GPU, takes the fastest and adds it to the cache.
LogicalResult tuneSchedules(ModuleOp module, const BuildOptions &options,
                            WeightPreparer &weights, const Phase &parent);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNING_TUNER_H
