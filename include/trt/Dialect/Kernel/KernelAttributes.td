//===- KernelAttributes.td - Schedules and launches --------*- tablegen -*-===//

#ifndef TRT_DIALECT_KERNEL_KERNELATTRIBUTES_TD
#define TRT_DIALECT_KERNEL_KERNELATTRIBUTES_TD

include "trt/Dialect/TRT/TRTBase.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::mlir::trt::kernel";
  let summary = "Fusions, their schedules, and what linalg lacks";
  let description = [{ Internal: it may change in any release. }];
  let dependentDialects = ["::mlir::trt::TRTDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class Kernel_Attr<string name, string keyword> : AttrDef<Kernel_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

class Kernel_Count<string fallback = "1">
    : DefaultValuedParameter<"int64_t", fallback>;
def Kernel_Flag : DefaultValuedParameter<"bool", "false">;
def Kernel_Dim : AttrParameter<"::mlir::trt::DimAttr", "">;
def Kernel_Shape : AttrParameter<"::mlir::trt::ShapeAttr", "">;
def Kernel_Integers : AttrParameter<"::mlir::DenseI64ArrayAttr", "">;

def Kernel_TargetAttr : AttrDef<Kernel_Dialect, "Target"> {
  let mnemonic = "target";
  let summary = "A chip, and what of it kernels may use";
  let description = [{
    What is left out comes from the table of targets. A module may ask for less
    than its chip has: `#kernel.target<"sm_90", mma = mma_sync>`.
  }];
  let parameters = (ins StringRefParameter<>:$name, "MMA":$mma, "TileCopy":$copy,
                        "int64_t":$multiprocessors, "int64_t":$shared_bytes);
  let builders = [AttrBuilder<(ins "const Target &":$target), [{
    return $_get($_ctxt, StringRef(target.name), target.mma, target.copy,
                 target.multiprocessors, target.blockMemory);
  }]>];
  let extraClassDeclaration = "Target getValue() const;";
  let hasCustomAssemblyFormat = 1;
}

//===--- Schedules --------------------------------------------------------===//

def Kernel_MapAttr : Kernel_Attr<"Map", "map"> {
  let summary = "A thread computes `vector` neighbouring elements";
  let parameters = (ins "int64_t":$vector);
}

def Kernel_TransposeAttr : Kernel_Attr<"Transpose", "transpose"> {
  let summary = "A map whose input runs along another axis than its result";
  let description = [{
    The result is seen as matrices of `height` by `width`, down whose columns the
    input runs. A thread computes `rows` by `vector` elements, and `lanes` lanes of a
    warp lie below each other. So loads and stores both use whole sectors.
  }];
  let parameters = (ins Kernel_Dim:$height, Kernel_Dim:$width, "int64_t":$rows,
                        "int64_t":$vector, "int64_t":$lanes);
}

def Kernel_WindowAttr : Kernel_Attr<"Window", "window"> {
  let summary = "A thread sums for a small tile of the result";
  let description = [{
    The tile is `vector` elements of the last axis by `rows` of the one before,
    which share what they load. It serves pooling, depthwise convolution and the
    contractions that tensor cores do not.
  }];
  let parameters = (ins "int64_t":$vector, "int64_t":$rows);
}

def Kernel_ReductionAttr : Kernel_Attr<"Reduction", "reduction"> {
  let summary = "`threads` threads share each row, and a block has `rows` rows";
  let description = [{
    A thread takes `vector` elements of the last axis at a time. If that axis is
    kept, they belong to as many neighbouring rows, which count as one.
  }];
  let parameters = (ins "int64_t":$vector, "int64_t":$threads, "int64_t":$rows);
}

def Kernel_WgmmaAttr : Kernel_Attr<"Wgmma", "wgmma"> {
  let summary = "A GEMM on Hopper's tensor cores";
  let description = [{
    `groups` warpgroups share the rows of an `m` by `n` tile, and `ping_pong`
    such sets take tiles in turns, so that one's epilogue hides behind the other's
    MMAs. Operands pass through a ring of `stages` buffers of `unroll` steps
    each, and `resident` blocks fit on a multiprocessor. A cluster of blocks
    either shares the right operand between `multicast` tiles, or splits K
    between `split` blocks. If `stationary`, a block's tiles all have the same
    columns, whose weights it copies only once. With `store_stages`, the epilogue
    writes through a ring of that many panels in shared memory, which TMA stores.

    An `m` of 32 fills only half of an MMA, and leaves more memory to the weights.

    With `halo`, a round of `unroll` steps is a line of a convolution's taps, which share
    one copy of the image.
  }];
  let extraClassDeclaration = [{
    /// Of the accumulator, which has whole MMAs.
    int64_t getRows() const { return std::max<int64_t>(getM(), 64); }
  }];
  let parameters = (ins "int64_t":$m, "int64_t":$n, "int64_t":$stages,
                        Kernel_Count<>:$groups, Kernel_Count<>:$ping_pong,
                        Kernel_Count<>:$resident, Kernel_Count<>:$multicast,
                        Kernel_Count<>:$split, Kernel_Count<>:$unroll,
                        Kernel_Flag:$stationary, Kernel_Count<"0">:$store_stages,
                        Kernel_Flag:$halo);
}

def Kernel_FlashAttr : Kernel_Attr<"Flash", "wgmma_attention"> {
  let summary = "Attention on Hopper's tensor cores, with an online softmax";
  let description = [{
    Each of `groups` warpgroups takes 64 rows through tiles of `keys` keys. The rows
    are queries, each for `heads` heads that share their keys, padded to a power of
    two. If a cluster of `split` blocks divides the keys, it takes only 16 rows.
  }];
  let parameters = (ins "int64_t":$groups, "int64_t":$keys, "int64_t":$stages,
                        Kernel_Count<>:$resident, Kernel_Count<>:$split,
                        Kernel_Count<>:$heads);
}

def Kernel_SkinnyAttr : Kernel_Attr<"Skinny", "skinny_gemm"> {
  let summary = "A skinny GEMM, with its weights going straight into registers";
  let description = [{
    A block computes an `m` by `n` tile, and `warps` warps share its sum. Each
    loads the weights of `ahead` steps before it needs them. The registers of
    `resident` blocks fit on a multiprocessor.
  }];
  let parameters = (ins "int64_t":$m, "int64_t":$n, "int64_t":$warps,
                        "int64_t":$ahead, Kernel_Count<>:$resident);
}

def Kernel_RecurrentAttr : Kernel_Attr<"Recurrent", "recurrent"> {
  let summary = "A persistent kernel for all iterations of a loop around one GEMM";
  let description = [{
    A cluster of `cluster` blocks takes `m` rows through the loop. Each block keeps
    the weights of `n` columns in the registers of its `warps` warps, `split` of which
    share a column's sum. After each iteration, a block sends its part of the next
    left operand to the shared memory of all blocks.
  }];
  let parameters = (ins "int64_t":$m, "int64_t":$n, "int64_t":$cluster,
                        "int64_t":$warps, Kernel_Count<>:$split);
}

def Kernel_MmaSyncAttr : Kernel_Attr<"MmaSync", "mma_sync"> {
  let summary = "A GEMM in which each warp drives the tensor cores itself";
  let description = [{
    A block computes an `m` by `n` tile, and each of its warps `warp_m` by
    `warp_n` of that. Operands pass through a ring of `stages` buffers in steps
    of `k`, which divides the GEMM's depth. The registers of `resident`
    blocks fit on a multiprocessor.
  }];
  let parameters = (ins "int64_t":$m, "int64_t":$n, "int64_t":$k,
                        "int64_t":$warp_m, "int64_t":$warp_n, "int64_t":$stages,
                        Kernel_Count<>:$resident);
}

def Kernel_FlashSyncAttr : Kernel_Attr<"FlashSync", "mma_sync_attention"> {
  let summary = "Attention by mma.sync, with an online softmax";
  let description = [{
    Each of `warps` warps takes `queries` rows through tiles of `keys` keys. The
    rows are packed with `heads`, as in `wgmma_attention`.
  }];
  let parameters = (ins "int64_t":$warps, "int64_t":$queries, "int64_t":$keys,
                        "int64_t":$stages, Kernel_Count<>:$resident,
                        Kernel_Count<>:$heads);
}

def Kernel_ScatterAttr : AttrDef<Kernel_Dialect, "Scatter"> {
  let mnemonic = "scatter";
  let summary = "A thread writes one update, in place";
}

def Kernel_RecurrenceAttr : Kernel_Attr<"Recurrence", "recurrence"> {
  let summary = "The loop that a `recurrent` kernel runs its function in";
  let description = [{
    `index` numbers the `count` iterations. The function's first `states` results are
    recurrences, and each iteration adds a step to each of the others. After the first
    iteration, input `i` is result `sources[i]` of the one before, unless that is -1.
  }];
  let parameters = (ins Kernel_Dim:$index, Kernel_Dim:$count, "int64_t":$states,
                        Kernel_Integers:$sources);
}

//===--- Operands that TMA can read --------------------------------------===//

def Kernel_ViewAttr : Kernel_Attr<"View", "view"> {
  let summary = "A strided view of a tensor's memory, counted in elements";
  // All three are attributes, so that a walk finds their symbols.
  let parameters = (ins Kernel_Dim:$start, Kernel_Shape:$sizes, Kernel_Shape:$strides);
  let builders = [AttrBuilder<(ins "const Dim &":$offset, "ArrayRef<Dim>":$sizes,
                                   "ArrayRef<Dim>":$strides), [{
    return $_get($_ctxt, DimAttr::get($_ctxt, offset), ShapeAttr::get($_ctxt, sizes),
                 ShapeAttr::get($_ctxt, strides));
  }]>];
  let extraClassDeclaration = [{
    Dim getOffset() const { return getStart().getValue(); }
    /// An index of `source` that has the address of the view's `index`.
    Dims getSourceIndex(Value source, ArrayRef<Dim> index) const;
  }];
}

def Kernel_TapsAttr : Kernel_Attr<"Taps", "taps"> {
  let summary = "The window of a convolution, for each spatial axis";
  let parameters = (ins Kernel_Integers:$sizes, Kernel_Integers:$strides,
                        Kernel_Integers:$dilations, Kernel_Integers:$before,
                        Kernel_Integers:$after);
  let extraClassDeclaration = [{
    /// The batch and spatial sizes of the result, for a channels-last `image`.
    Dims getPixelSizes(ViewAttr image) const;
  }];
}

//===--- Launches ---------------------------------------------------------===//

def Kernel_PointerAttr : Kernel_Attr<"Pointer", "pointer"> {
  let summary = "The address of a launch's operand; results follow inputs";
  let parameters = (ins "int64_t":$buffer);
}

def Kernel_ScalarAttr : Kernel_Attr<"Scalar", "scalar"> {
  let summary = "An integer that the host computes";
  let parameters = (ins TRT_DimParameter:$value, Kernel_Flag:$wide);
}

def Kernel_ErrorWordAttr : AttrDef<Kernel_Dialect, "ErrorWord"> {
  let mnemonic = "error_word";
  let summary = "The address of the word through which kernels report faults";
}

def Kernel_FaultCodeAttr : AttrDef<Kernel_Dialect, "FaultCode"> {
  let mnemonic = "fault_code";
  let summary = "The code of the launch's first fault; the others follow it";
}

def Kernel_TensorMapAttr : Kernel_Attr<"TensorMap", "tensor_map"> {
  let summary = "TMA's description of a view";
  let description = [{
    `box` is the tile that one copy moves, outermost axis first; with `taps`, it
    is a number of pixels and a number of channels.
  }];
  let parameters = (ins "int64_t":$buffer, "::mlir::Type":$type, "ViewAttr":$view,
                        Kernel_Integers:$box, OptionalParameter<"TapsAttr">:$taps);
}

def Kernel_LaunchAttr : Kernel_Attr<"Launch", "launch"> {
  let summary = "How to launch a scheduled kernel";
  let parameters = (ins TRT_DimParameter:$blocks, "int64_t":$threads,
                        Kernel_Count<"0">:$shared_bytes, Kernel_Count<>:$cluster,
                        "::mlir::ArrayAttr":$arguments);
}

#endif // TRT_DIALECT_KERNEL_KERNELATTRIBUTES_TD
