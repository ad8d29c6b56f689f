//===- Passes.td - From plain loops to pipelines -----------*- tablegen -*-===//

#ifndef TRT_TRANSFORMS_TILE_PASSES_TD
#define TRT_TRANSFORMS_TILE_PASSES_TD

include "mlir/Pass/PassBase.td"

class TilePass<string name> : Pass<name, "::mlir::gpu::GPUModuleOp">;

def PipelinePass : TilePass<"tile-pipeline"> {
  let summary = "Let the copies of each tile.fetch run ahead, through a ring";
  let description = [{
    In a grid with a producer, the loops are duplicated: one copy fills the rings,
    and the other waits for them and releases them. In any other grid, each iteration
    fills the stage that the one before has read.
  }];
}

def OverlapMMAPass : TilePass<"tile-overlap-mma"> {
  let summary = "Keep the tensor cores busy while a warp does other work";
  let description = [{
    The last MMA of a loop moves into the next iteration. There it runs beside that
    iteration's reads from shared memory, or beside its softmax. Each wgmma becomes
    async, and is awaited as late as possible.
  }];
}

def AllocatePass : TilePass<"tile-allocate"> {
  let summary = "Place rings, partials and their barriers in shared memory";
}

#endif // TRT_TRANSFORMS_TILE_PASSES_TD
