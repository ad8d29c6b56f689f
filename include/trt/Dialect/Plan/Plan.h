//===- Plan.h - The plan dialect --------------------------------*- C++ -*-===//

#ifndef TRT_DIALECT_PLAN_PLAN_H
#define TRT_DIALECT_PLAN_PLAN_H

#include "trt/Dialect/TRT/TRT.h"

#include "mlir/IR/SymbolTable.h"

#include "trt/Dialect/Plan/PlanDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "trt/Dialect/Plan/PlanTypes.h.inc"

#define GET_OP_CLASSES
#include "trt/Dialect/Plan/PlanOps.h.inc"

namespace mlir::trt::plan {

/// On a `trt.read_dims` whose one symbol is only the condition of a loop or a
/// conditional. Nothing is read back: the device decides.
constexpr StringLiteral kOnDeviceAttr = "plan.on_device";
/// On a network's argument or result: its TensorFormat, as an i32.
constexpr StringLiteral kFormatAttr = "trt.format";
/// On a `plan.output` that extends an input: that input's index, and the axis.
constexpr StringLiteral kCacheAttr = "plan.cache";
/// On a module whose named weights are resources without data.
constexpr StringLiteral kRefittableAttr = "plan.refittable";
/// The function that such a module has to prepare its weights on the target.
constexpr StringLiteral kRefitFunction = "refit";
/// On a kernel's module: round each operation as the host does.
constexpr StringLiteral kExactAttr = "kernel.exact";

} // namespace mlir::trt::plan

#endif // TRT_DIALECT_PLAN_PLAN_H
