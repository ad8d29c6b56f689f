//===- Tuner.h - Choosing schedules by their times --------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_TUNER_H
#define TRT_LIB_COMPILER_TUNER_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::trt {

/// Times the `count` most promising schedules of each distinct fusion in a
/// fused module on the GPU, and gives it the fastest. Choices are kept in the
/// cache on disk, so only the first build that meets a fusion needs the GPU.
LogicalResult tuneSchedules(ModuleOp module, size_t count);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_TUNER_H
