//===- Passes.td - From a network to fusions ---------------*- tablegen -*-===//

#ifndef TRT_TRANSFORMS_PASSES_TD
#define TRT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class NetworkPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::trt::TRTDialect",
                           "::mlir::trt::kernel::KernelDialect"];
}

def SpecializeShapesPass : NetworkPass<"trt-specialize-shapes"> {
  let summary = "Name every dynamic size and infer all types again";
  let options = [
    ListOption<"profiles", "profiles", "std::string",
               "Profiles, each like 'x:1x3:2x3:8x3;y:1:2:8' (min, opt, max)">,
  ];
}

def NormalizeControlFlowPass : NetworkPass<"trt-normalize-control-flow"> {
  let summary = "Turn iterators into slices, and concatenate along axis 0";
  let description = [{
    Also asserts that the shapes which enter and leave a region are the stated
    ones, where that cannot be proved.
  }];
}

def HoistInvariantsPass : NetworkPass<"trt-hoist-invariants"> {
  let summary = "Move work that is the same on every iteration out of loops";
}

def CarryCastsPass : NetworkPass<"trt-carry-casts"> {
  let summary = "Narrow a recurrence in the iteration that computes it";
}

def SinkViewsPass : NetworkPass<"trt-sink-views"> {
  let summary = "Repeat views and literals in the regions that can fuse them";
}

def InsertAssertsPass : NetworkPass<"trt-insert-asserts"> {
  let summary = "Assert what shape rules cannot decide before run time";
  let description = [{
    Later passes assume these conditions and may remove the ops that need them.
  }];
}

def UnifySizesPass : NetworkPass<"trt-unify-sizes"> {
  let summary = "Give one name to the sizes of inputs that are asserted to be equal";
}

def ExpandLayersPass : NetworkPass<"trt-expand-layers"> {
  let summary = "Express deconvolution and ragged softmax in other layers";
}

def ApplyFormatsPass : NetworkPass<"trt-apply-formats"> {
  let summary = "Take and return tensors in the formats that the user allows";
}

def PackBoundariesPass : NetworkPass<"trt-pack-boundaries"> {
  let summary = "Take and return elements of 2 and 4 bits packed in bytes";
}

def RaiseIdiomsPass : NetworkPass<"trt-raise-idioms"> {
  let summary = "Turn spelled-out layers into ops, and fold batch norms";
}

def RaiseMatMulsPass : NetworkPass<"trt-raise-matmuls"> {
  let summary = "Turn sums of broadcast products into matmuls";
  let options = [
    Option<"f32", "f32", "bool", "false",
           "Also those of f32, whose operands may then be rounded">,
  ];
}

def HoistSlicesPass : NetworkPass<"trt-hoist-slices"> {
  let summary = "Leave out the rows of matmuls that a later slice drops";
}

def MergeSiblingsPass : NetworkPass<"trt-merge-siblings"> {
  let summary = "Merge matmuls of one input with several weight matrices";
}

def PinPrecisionPass : NetworkPass<"trt-pin-precision"> {
  let summary = "Keep layers from being narrowed or quantized";
  let options = [
    ListOption<"layers", "layers", "std::string",
               "Pins beside the ops' trt.precision, each like 'head/*:f32'">,
  ];
}

def QuantizeActivationsPass : NetworkPass<"trt-quantize-activations"> {
  let summary = "Insert Q/DQ before contractions with weights, and residual adds";
  let options = [
    ListOption<"ranges", "ranges", "std::string",
               "Ranges beside trt.range, each like 'x:2.5'; '*' is any tensor">,
    Option<"fp8", "fp8", "bool", "false", "Use f8E4M3FN in place of i8">,
  ];
}

def QuantizeWeightsPass : NetworkPass<"trt-quantize-weights"> {
  let summary = "Insert Q/DQ on the weights that calibrated activations meet";
}

def WidenAnglesPass : NetworkPass<"trt-widen-angles"> {
  let summary = "Compute the argument of a 16-bit sine or cosine in FP32";
}

def MarkExactContractionsPass : NetworkPass<"trt-mark-exact-contractions"> {
  let summary = "Keep the matmuls of positions, angles and indices in full FP32";
}

def NarrowPrecisionPass : NetworkPass<"trt-narrow-precision"> {
  let summary = "Multiply and store in a 16-bit type where that is safe";
  let description = [{
    A tensor whose range does not suit FP16 is stored with a power-of-two scale.
    The function gets `trt.unchecked`, the layers that cannot overflow.
  }];
  let options = [
    Option<"bf16", "bf16", "bool", "false", "Use bf16 in place of f16">,
  ];
}

def PropagateLayoutPass : NetworkPass<"trt-propagate-layout"> {
  let summary = "Make convolutions channels-last and sink the transposes";
}

def SetTargetPass : Pass<"trt-set-target", "::mlir::ModuleOp"> {
  let summary = "Record the target that later passes compile for";
  let options = [
    Option<"target", "target", "std::string", "", "Such as sm_90, sm_86:46 or host">,
    Option<"maxSharedMemory", "max-shared-memory", "int64_t", "INT64_MAX",
           "The bytes that a block may take, if that is less than it could">,
  ];
  let dependentDialects = ["::mlir::trt::kernel::KernelDialect"];
}

def GrowCachesPass : NetworkPass<"trt-grow-caches"> {
  let summary = "Let an output that extends an input share that input's memory";
}

def DecomposeSortingPass : NetworkPass<"trt-decompose-sorting"> {
  let summary = "Turn scans, sorts and selections into ops of one launch each";
}

def RaiseAttentionPass : NetworkPass<"trt-raise-attention"> {
  let summary = "Turn softmax between two matmuls into kernel.attention";
  let options = [
    Option<"fp8", "fp8", "bool", "true",
           "Multiply FP8 queries and keys as they are, and skip FP8 rounding of the weights">,
  ];
}

def MergeSumsPass : NetworkPass<"trt-merge-sums"> {
  let summary = "Merge two pointwise convolutions whose results are added";
}

def FoldNormalizationsPass : NetworkPass<"trt-fold-normalizations"> {
  let summary = "Let the GEMMs before and after a normalization do its work";
}

def ReshapeMatMulsPass : NetworkPass<"trt-reshape-matmuls"> {
  let summary = "Turn matmuls that would fill no tiles into reductions";
}

def SplitReductionsPass : NetworkPass<"trt-split-reductions"> {
  let summary = "Reduce a few long rows in two steps, to use the whole GPU";
}

def SinkBroadcastsPass : NetworkPass<"trt-sink-broadcasts"> {
  let summary = "Compute values that repeat along an axis only once";
}

def PropagateQuantizationPass : NetworkPass<"trt-propagate-quantization"> {
  let summary = "Move quantize up and dequantize down, and cancel their pairs";
  let description = [{
    They pass views, concatenations, max pools and ReLU, which then work on the
    narrow type. A dequantize also passes a gather.
  }];
}

def FoldQuantizationPass : NetworkPass<"trt-fold-quantization"> {
  let summary = "Multiply quantized operands as they are, and scale the accumulators";
  let description = [{
    Warns of each contraction with a quantized input for which that cannot be done.
  }];
}

def PrepareContractionsPass : NetworkPass<"trt-prepare-contractions"> {
  let summary = "Lay out the operands of contractions as their schedules read them";
  let options = [
    Option<"tf32", "tf32", "bool", "true", "Let f32 contractions round to TF32">,
    Option<"fastAccumulation", "fast-accumulation", "bool", "false",
           "Leave sums of FP8 products to the tensor cores">,
  ];
}

def SplitWeightsPass : Pass<"trt-split-weights", "::mlir::ModuleOp"> {
  let summary = "Move work on constants into @weights, which the builder runs";
  let dependentDialects = ["::mlir::trt::kernel::KernelDialect"];
}

def WidenWeightsPass : NetworkPass<"trt-widen-weights"> {
  let summary = "Dequantize weights in each run, for a GEMM that may have many rows";
}

def FusePass : NetworkPass<"trt-form-fusions"> {
  let summary = "Put every op that computes into a kernel.fusion";
}

def ExposeFusionsPass : NetworkPass<"trt-expose-fusions"> {
  let summary = "Make the results of fusions debug tensors, if trt.debug_unfused asks";
}

def ChainFusionsPass : NetworkPass<"trt-chain-fusions"> {
  let summary = "Join a fusion to the one before, so that its operand stays on chip";
}

def ChooseSchedulesPass : NetworkPass<"trt-choose-schedules"> {
  let summary = "Give each fusion the schedule that the cost model prefers";
}

def PersistLoopsPass : NetworkPass<"trt-persist-loops"> {
  let summary = "Give a loop around one GEMM a schedule that keeps its weights on chip";
}

#endif // TRT_TRANSFORMS_PASSES_TD
