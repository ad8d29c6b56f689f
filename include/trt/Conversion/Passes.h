//===- Passes.h - From fusions to machine code ------------------*- C++ -*-===//

#ifndef TRT_CONVERSION_PASSES_H
#define TRT_CONVERSION_PASSES_H

#include "trt/Dialect/Kernel/Kernel.h"
#include "trt/Dialect/Plan/Plan.h"
#include "trt/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"

namespace mlir::trt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "trt/Conversion/Passes.h.inc"

} // namespace mlir::trt

#endif // TRT_CONVERSION_PASSES_H
