//===- Pipelines.h - The stages of a build ----------------------*- C++ -*-===//

#ifndef TRT_COMPILER_PIPELINES_H
#define TRT_COMPILER_PIPELINES_H

#include "trt/Compiler/BuildOptions.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::trt {

/// Each adds one stage to the pass manager of a module. In this order, they
/// take a network to a plan program and kernels in the LLVM dialect.
void buildSimplifyPipeline(OpPassManager &pm, Precision precision);
void buildFusePipeline(OpPassManager &pm, StringRef target, bool tf32,
                       bool fastAccumulation,
                       int64_t maxSharedMemory = INT64_MAX);
void buildLowerPipeline(OpPassManager &pm);
void buildSchedulePipeline(OpPassManager &pm);

} // namespace mlir::trt

#endif // TRT_COMPILER_PIPELINES_H
