//===- SortingOps.td - Steps of scans and sorts ------------*- tablegen -*-===//
//
// What trt-decompose-sorting leaves: ops of one launch each, and their
// schedules. Positions are `i32`.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_DIALECT_KERNEL_SORTINGOPS_TD
#define TRT_DIALECT_KERNEL_SORTINGOPS_TD

def Kernel_Positions : RankedTensorOf<[I32]>;

def Kernel_ScanOp : Kernel_Op<"scan", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Running totals along the last axis but one";
  let description = [{
    `result[..., i, c]` combines `input[..., j, c]` for all `j <= i`.
  }];
  let arguments = (ins TRT_ReduceKind:$kind, AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$kind $input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Kernel_ScanAttr : Kernel_Attr<"Scan", "scan"> {
  let summary = "One thread, or a block of whole warps, walks along each row";
  let parameters = (ins "int64_t":$threads);
}

def Kernel_MergeOp : Kernel_Op<"merge", [Pure]> {
  let summary = "One round of a stable merge sort of positions";
  let description = [{
    `keys` is `[row, position, column]`, and compares lexicographically, with NaN
    above any number. Each row of `order` is a list of sorted runs of `run`
    positions, of which the last may be shorter; without it, every position is a
    run. Each `ways` neighbouring runs become one, which is cut to `keep`.

    A result of `i64` has tags in place of positions: the position in the low half,
    and in the high half an integer that is ordered as the key is. That takes keys of
    one column and at most 32 bits. If they are `tagged`, the keys are such a result,
    and hold the runs themselves. A comparison then takes one load.
  }];
  let arguments = (ins AnyRankedTensor:$keys, Optional<Kernel_Positions>:$order,
                       TRT_DimAttr:$run, TRT_DimAttr:$ways, TRT_DimAttr:$keep,
                       UnitAttr:$descending, UnitAttr:$is_unsigned, UnitAttr:$tagged);
  let results = (outs RankedTensorOf<[I32, I64]>:$result);
  let extraClassDeclaration = [{
    /// The most tags that one block sorts.
    static constexpr int64_t kMaxBlock = 4096;
    bool givesTags() { return getType().getElementType().isInteger(64); }
  }];
  let assemblyFormat = [{
    operands `run` $run `ways` $ways `keep` $keep attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kernel_MergeAttr : AttrDef<Kernel_Dialect, "Merge"> {
  let mnemonic = "merge";
  let summary = "A thread finds one element's place by searching the other runs";
}

def Kernel_BlockSortAttr : Kernel_Attr<"BlockSort", "block_sort"> {
  let summary = "A bitonic network sorts `size` tags, of which each thread holds a few";
  let parameters = (ins "int64_t":$size);
}

def Kernel_SearchOp : Kernel_Op<"search", [Pure, TRT_IndexMap]> {
  let summary = "Where each integer ends in an ascending list";
  let description = [{
    `result[j]` is the number of elements of `sorted` that are at most `j`.
  }];
  let arguments = (ins AnyRankedTensor:$sorted);
  let results = (outs Kernel_Positions:$result);
  let hasVerifier = 1;
}

def Kernel_ReduceSegmentsOp : Kernel_Op<"reduce_segments", [Pure]> {
  let summary = "Reductions whose lengths are data";
  let description = [{
    `result[a, i, c]` combines `first[a, i, c]` and `terms[a, j, c]` for
    `bounds[i] <= j < bounds[i + 1]`.
  }];
  let arguments = (ins TRT_ReduceKind:$kind, AnyRankedTensor:$first,
                       AnyRankedTensor:$terms, Kernel_Positions:$bounds,
                       UnitAttr:$is_unsigned);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Kernel_SegmentsAttr : Kernel_Attr<"Segments", "segments"> {
  let summary = "`threads` threads of one warp share each segment";
  let parameters = (ins "int64_t":$threads);
}

def Kernel_SuppressOp : Kernel_Op<"suppress", [Pure]> {
  let summary = "Selects, in order, the boxes that overlap no selected one";
  let description = [{
    `boxes` is `[batch, box, class or 1, 4]`, the least corner first. The
    candidates of a class are the first `counts[batch, class]` boxes of
    `order[batch, class, :]`. `result[batch, class, :]` lists as many selected
    boxes as fit, and then -1. Boxes overlap if their intersection over union
    exceeds the scalar `threshold`.
  }];
  let arguments = (ins AnyRankedTensor:$boxes, Kernel_Positions:$order,
                       Kernel_Positions:$counts, AnyRankedTensor:$threshold);
  let results = (outs Kernel_Positions:$result);
  let hasVerifier = 1;
}

def Kernel_SuppressAttr : AttrDef<Kernel_Dialect, "Suppress"> {
  let mnemonic = "suppress";
  let summary = "A block takes a class, and decides on 32 candidates at a time";
}

#endif // TRT_DIALECT_KERNEL_SORTINGOPS_TD
