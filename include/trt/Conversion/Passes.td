//===- Passes.td - From fusions to machine code ------------*- tablegen -*-===//

#ifndef TRT_CONVERSION_PASSES_TD
#define TRT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def KeepControlOnDevicePass : Pass<"trt-keep-control-on-device", "::mlir::func::FuncOp"> {
  let summary = "Let the device decide about loops and conditionals of fixed shapes";
  let description = [{
    Integers that come from data need not be read back if no shape or check
    depends on them. They become tensors, along with the counters of the loops
    that they steer, and only the conditions remain symbols.
  }];
}

def CarryWeightProgramPass : Pass<"trt-carry-weight-program", "::mlir::ModuleOp"> {
  let summary = "Give a refittable network a copy of @weights for its target";
  let description = [{
    Named weights that kernels read as they came pass through both functions,
    so that a refit writes them too.
  }];
  let dependentDialects = ["::mlir::trt::kernel::KernelDialect"];
}

def ConvertToPlanPass : Pass<"trt-convert-to-plan", "::mlir::ModuleOp"> {
  let summary = "Turn networks into programs over buffers, and fusions into kernels";
  let description = [{
    Each distinct fusion becomes a function in a module of its own, so that the
    later passes run on kernels side by side.
  }];
  let dependentDialects = ["::mlir::trt::plan::PlanDialect", "::mlir::gpu::GPUDialect",
                           "::mlir::NVVM::NVVMDialect"];
}

// Runs on a kernel's module, which is a gpu.module or, for the host, a builtin one.
class KernelPass<string name, string anchor = ""> : Pass<name, anchor> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
    "::mlir::trt::kernel::KernelDialect", "::mlir::trt::tile::TileDialect",
  ];
}

class GPUPass<string name> : KernelPass<name, "::mlir::gpu::GPUModuleOp">;

def ConvertToLinalgPass : KernelPass<"trt-convert-to-linalg"> {
  let summary = "Say what each layer of a kernel computes, element by element";
}

def ConvertToTilePass : GPUPass<"kernel-convert-to-tile"> {
  let summary = "Give a kernel for tensor cores the tile.grid that its schedule describes";
}

def ConvertTileToNVVMPass : GPUPass<"tile-convert-to-nvvm"> {
  let summary = "Turn a tile.grid into the program of one thread";
}

def ApplySchedulePass : KernelPass<"kernel-apply-schedule"> {
  let summary = "Turn a kernel without tiles into the program of one thread";
}

def CheckLaunchPass : KernelPass<"kernel-check-launch"> {
  let summary = "Fail on a launch that its target's driver would refuse";
}

def LowerMathPass : KernelPass<"kernel-lower-math"> {
  let summary = "Implement functions and narrow types for the target";
}

def ConvertToLLVMPass : KernelPass<"kernel-convert-to-llvm"> {
  let summary = "Leave only the LLVM and NVVM dialects";
}

#endif // TRT_CONVERSION_PASSES_TD
