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

#endif // TRT_DIALECT_PLAN_PLAN_H
