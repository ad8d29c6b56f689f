//===- Weights.h - Running the weight program -------------------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_WEIGHTS_H
#define TRT_LIB_COMPILER_WEIGHTS_H

#include "trt/Target/PlanWriter.h"

#include "llvm/Support/MemoryBuffer.h"

namespace mlir::trt {

using WeightBuffers = std::vector<std::unique_ptr<llvm::WritableMemoryBuffer>>;

/// Runs `program` on the host, and returns its outputs. Its constants become
/// its inputs, so that they are read where they are mapped.
FailureOr<WeightBuffers> runWeightProgram(plan::ProgramOp program,
                                          const CompiledKernels &kernels);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_WEIGHTS_H
