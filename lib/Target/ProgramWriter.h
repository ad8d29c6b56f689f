//===- ProgramWriter.h - Ops into instructions ------------------*- C++ -*-===//

#ifndef TRT_LIB_TARGET_PROGRAMWRITER_H
#define TRT_LIB_TARGET_PROGRAMWRITER_H

#include "trt/Target/PlanWriter.h"

namespace mlir::trt {

namespace schema = ::trt::plan;

FailureOr<std::unique_ptr<schema::ProgramT>>
writeProgram(plan::ProgramOp program, const CompiledKernels &kernels,
             ArrayRef<uint32_t> weights, PlanWriter &plan);

FailureOr<std::unique_ptr<schema::PluginT>> writePlugin(plan::CallOp op);

} // namespace mlir::trt

#endif // TRT_LIB_TARGET_PROGRAMWRITER_H
