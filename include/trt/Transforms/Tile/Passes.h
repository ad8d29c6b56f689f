//===- Passes.h - From plain loops over tiles to pipelines ------*- C++ -*-===//

#ifndef TRT_TRANSFORMS_TILE_PASSES_H
#define TRT_TRANSFORMS_TILE_PASSES_H

#include "trt/Dialect/Tile/Tile.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::trt::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "trt/Transforms/Tile/Passes.h.inc"

} // namespace mlir::trt::tile

#endif // TRT_TRANSFORMS_TILE_PASSES_H
