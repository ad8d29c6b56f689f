//===- KernelOps.td - Ops of the kernel dialect ------------*- tablegen -*-===//

#ifndef TRT_DIALECT_KERNEL_KERNELOPS_TD
#define TRT_DIALECT_KERNEL_KERNELOPS_TD

include "trt/Dialect/Kernel/KernelAttributes.td"
include "trt/Dialect/TRT/TRTInterfaces.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

include "trt/Dialect/Kernel/SortingOps.td"

//===--- Beside the trt dialect -------------------------------------------===//

def Kernel_FusionOp : Kernel_Op<"fusion", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    The first root decides the schedule: a reduction, a contraction or a scatter. The
    results have equally many elements. Those of a fusion with a root are
    computed from the root's element at the same row-major position or, after a
    normalization, from any in the same row. A GEMM's results may also be slices,
    transposes and concatenations of those, if each element follows from one position
    of the root.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       OptionalAttr<AnyAttr>:$schedule);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `` custom<Schedule>($schedule) `` $inputs `)` attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    /// Null if the fusion only maps elements.
    Operation *getRoot();
  }];
  let hasVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield",
    [Pure, Terminator, ReturnLike, HasParent<"FusionOp">]> {
  let summary = "Gives a fusion's results";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Kernel_WeightOp : Kernel_Op<"weight", [Pure]> {
  let summary = "A result of @weights";
  let arguments = (ins I64Attr:$slot);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$slot attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_PackOp : Kernel_Op<"pack",
    [Pure, TRT_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor, in memory";
  let description = [{
    With `aligned`, each row along the last axis starts at a multiple of 16
    bytes, as TMA needs. Only views may then read the result.
  }];
  let arguments = (ins AnyRankedTensor:$input, UnitAttr:$aligned);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "(`aligned` $aligned^)? $input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Kernel_AppendOp : Kernel_Op<"append", [Pure]> {
  let summary = "An output that extends an input";
  let description = [{
    Along `axis`, the result has the `parts` one after another from `start` on, and
    anything after them. If `start` is not 0, it lies in the memory of `cache`, and so
    begins as that does. It is no launch: the fusion that computes a part writes it in
    its place.
  }];
  let arguments = (ins AnyRankedTensor:$cache, Variadic<AnyRankedTensor>:$parts,
                       I64Attr:$axis, TRT_DimAttr:$start);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def Kernel_RemapOp : Kernel_Op<"remap",
    [Pure, TRT_IndexMap, DeclareOpInterfaceMethods<TRT_ViewInterface>]> {
  let summary = "Any rearrangement that polynomials describe";
  let description = [{
    `result[$0, $1, ...] = input[index]`.
  }];
  let arguments = (ins AnyRankedTensor:$input, TRT_ShapeAttr:$index);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $index attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Kernel_GemmOp : Kernel_Op<"gemm",
    [Pure, TRT_Contraction, AttrSizedOperandSegments]> {
  let summary = "A GEMM or an implicit GEMM whose operands TMA can read";
  let description = [{
    `result[b, m, n] = sum over k of lhs[b, m, k] * rhs[b, n, k]`, through the
    two views, whose batch axes broadcast.

    With `taps`, the left view is a channels-last image, `m` runs over the output
    pixels, and `k` over the taps and, within each, a group's channels, rounded
    up to whole steps of `depth`. The right view is `[group, n, k]` and the
    result `[m, group, n]`.

    Where the filters have been filled with zeros that meet real pixels, `terms`
    says which elements `[$0, $1, $2]` of the right operand, before any `run`
    permutes them, are terms of the sum. The others pass no infinity or NaN on.

    `tails` continue the left operand along its last axis, each from a whole step
    on, so that a concatenation needs no copy.

    With `indices`, batch `b` meets matrix `indices[b]` of the right view. That is a
    grouped GEMM, as a mixture of experts needs.

    `packed` is the right operand once more, as the weights, scales and any zeros of a
    `kernel.skinny_gemm` with this `block`. The schedule for few rows reads those. The
    right operand is then computed only for the other schedules.

    Sums of 8-bit integers are `i32`, and all others `f32`. The operands' types
    are attributes too, since linalg's tensors have no signs. Tensor cores keep
    about 14 bits of a sum of FP8 products and cut off the rest. If `promoted`,
    they sum only 128 at a time, and those partial sums are added in `f32`.

    With a `run` of 8 or 16, row `8j + 2q + e` of each `4 * run` rows of the
    right operand stands for `n = run * q + 2j + e`. A thread's accumulators are
    then neighbours in the result, and the epilogue moves whole vectors without
    any exchange.

    With `G` results, column `n` goes to column `n / G` of result `n % G`. So one
    thread has all the gates of a recurrent cell or a gated linear unit.

    If the right operand is `in_order`, neither of these has moved its rows, and it has
    those of one result after those of the other. TMA permutes them as it copies them,
    so weights that are an input of the network need no packing.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       Variadic<AnyRankedTensor>:$tails,
                       Optional<RankedTensorOf<[I32]>>:$indices,
                       Variadic<AnyStaticShapeTensor>:$packed,
                       Kernel_ViewAttr:$lhs_view, Kernel_ViewAttr:$rhs_view,
                       OptionalAttr<ArrayAttr>:$tail_views,
                       TypeAttr:$lhs_type, TypeAttr:$rhs_type,
                       I64Attr:$depth, OptionalAttr<Kernel_TapsAttr>:$taps,
                       DefaultValuedAttr<I64Attr, "0">:$run,
                       OptionalAttr<TRT_DimAttr>:$terms, UnitAttr:$promoted,
                       DefaultValuedAttr<I64Attr, "0">:$block, UnitAttr:$in_order);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $lhs `,` $rhs (`,` $tails^)? (`at` $indices^)? (`packed` $packed^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The left operand and its tails.
    SmallVector<std::pair<Value, ViewAttr>> getLeftParts();
    Dim getRows();
    /// Of all results together.
    Dim getColumns();
    /// The batch sizes, or the number of groups.
    Dims getBatch();
    /// The number of steps of `depth` that make up the sum, and the bytes that
    /// a row has in each.
    Dim getSteps();
    int64_t getStepBytes();
    /// The number of FP8 products in a partial sum that is `promoted`.
    static constexpr int64_t kPromotionInterval = 128;
    /// `i32` or `f32`.
    Type getAccumulatorType();
    /// Whether `n`, not `k`, is the right operand's contiguous axis.
    bool isRhsTransposed();
    /// The right view, with its contiguous axis last.
    ViewAttr getStoredRhsView();
    /// The row of the right view that stands for `column`.
    Dim getStoredRow(const Dim &column);
    /// The right view of a GEMM that is `in_order`, as `[n / (4 * run), j, q, e, k]`.
    ViewAttr getPermutingRhsView();
    /// Where an operand's `view` has the matrix that serves `batch` of the result.
    Dims getBatchIndex(ViewAttr view, ArrayRef<Dim> batch);
  }];
  let hasVerifier = 1;
}

def Kernel_SkinnyGemmOp : Kernel_Op<"skinny_gemm",
    [Pure, TRT_Contraction, AttrSizedOperandSegments]> {
  let summary = "A GEMM of few rows, whose time is that of reading its weights";
  let description = [{
    `result[b, m, n] = sum over k of lhs[b, m, k] * w[b, n, k]`, with several
    results and `indices` as in `kernel.gemm`. `w` has the 16-bit type of `lhs`, or it is
    `(code - zero) * scale` with unsigned codes of 4 or 8 `bits`, and a zero and
    a scale for each `block` of a column. Without `zeros`, they are mid-range. Codes
    may also be FP8, which has no zero. With codes, `lhs` may be `f32`, of which
    16 significant bits count.

    All three lie in the order in which a warp loads them, for tiles of 16
    columns: `weights[b, tile, step, load, lane, :]` are 16 bytes, of which each
    step of 64 has `bits / 4` a lane. `scales[b, tile, block, r, h]` and `zeros`
    belong to column `8h + r`. Scales have 16 or 32 bits, and zeros have the
    16-bit type that is multiplied.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$weights,
                       Optional<AnyRankedTensor>:$scales,
                       Optional<AnyRankedTensor>:$zeros,
                       Optional<RankedTensorOf<[I32]>>:$indices, I64Attr:$bits,
                       I64Attr:$block);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let extraClassDeclaration = [{
    static constexpr int64_t kTile = 16, kStep = 64;
    int64_t getTiles() { return getWeights().getType().getDimSize(1); }
    int64_t getSteps() { return getWeights().getType().getDimSize(2); }
  }];
  let hasVerifier = 1;
}

def Kernel_ScoresOp : Kernel_Op<"scores"> {
  let summary = "The argument of an attention's score function";
  let description = [{
    This stands for `q.k`, as `[batch, head, query, key]`, in the `kernel.attention`
    whose `scores` follow from it by pointwise ops. Those ops all run in the attention's
    kernel, on its accumulators. Like an allocation, each is a value of its own, which is neither
    constant nor equal to another.
  }];
  let results = (outs Res<RankedTensorOf<[F32]>, "", [MemAlloc]>:$result);
  let hasVerifier = 1;
}

def Kernel_AttentionOp : Kernel_Op<"attention",
    [Pure, TRT_Contraction, AttrSizedOperandSegments]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    The views are `[batch, head, position, channel]`, and the result is
    `[batch, position, head, channel]`. Consecutive query heads share a key
    head. Weights are proportional to `exp(scale * (q.k + bias))`, where `bias`
    broadcasts to `[batch, head, query, key]`. A `padded` one goes on as -inf for
    256 keys past the last, which masks the last tile. If
    it `selects`, a bias under `kMasked / scale` replaces the score, even one that
    is infinite or NaN. With `scores`, those stand for `q.k`. They are any pointwise
    function of a `kernel.scores` and other tensors, such as a soft cap.

    With wgmma, queries and keys of up to 128 channels may both be FP8.

    `sinks` broadcast to `[batch, head, query, 1]`. Each is one more key, with the weight
    `exp(sink)` and a value of 0.

    `row_spans[batch, head, query, :]` describes a query's bias. Only keys from
    `-row_spans[..., 0]` up to `row_spans[..., 1]` have any weight, and the bias is 0
    for `row_spans[..., 2]` keys. `spans` has the greatest of the first two entries for
    each 64 queries. The tiles of keys outside those are never read.

    A query's weights are all 0 where `silenced` holds, which broadcasts to
    `[batch, head, query, 1]`. If `guarded`, they are also 0 where they would be
    NaN. Like any weight, that 0 passes on an infinite or NaN value as NaN.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key,
                       AnyRankedTensor:$value, Optional<AnyRankedTensor>:$bias,
                       Optional<AnyRankedTensor>:$silenced,
                       Optional<AnyRankedTensor>:$spans,
                       Optional<AnyRankedTensor>:$row_spans,
                       Optional<RankedTensorOf<[F32]>>:$scores,
                       Optional<RankedTensorOf<[F32]>>:$sinks,
                       Kernel_ViewAttr:$query_view, Kernel_ViewAttr:$key_view,
                       Kernel_ViewAttr:$value_view, F32Attr:$scale,
                       UnitAttr:$guarded, UnitAttr:$selects, UnitAttr:$padded);
  let results = (outs AnyRankedTensor:$result);
  let extraClassDeclaration = [{
    /// Scores under this are so far below any other that they vanish in a sum.
    static constexpr double kMasked = -1e20;
    static constexpr int64_t kSpanQueries = 64;
    Dim getKeyCount() { return getKeyView().getSizes().getDims()[2]; }
    /// Where an operand's `view` has what serves a head of the result.
    Dims getHeadIndex(ViewAttr view, const Dim &batch, const Dim &head);
    /// How many consecutive heads have the same keys, values and spans.
    int64_t countSharingHeads();
    /// Registers hold this many channels of the output. A wider head is cut into
    /// tiles of channels, for each of which the weights are computed again.
    static constexpr int64_t kMaxTileChannels = 256;
    int64_t getTileChannels();
    /// Whether the target's schedule multiplies FP8 queries and keys of so many channels.
    static bool takesFP8(Operation *scope, int64_t channels);
    /// How many tiles of queries shared memory holds for wgmma.
    int64_t countQueryStages();
  }];
  let hasVerifier = 1;
}

def Kernel_MomentsOp : Kernel_Op<"moments", [Pure, TRT_Reduction]> {
  let summary = "The mean and the variance along some axes";
  let description = [{
    `axes` ascend, and have size 1 in the results. With `within`, the input has the
    means of equally large pieces, `within` has their variances, and the results
    describe all their elements.
  }];
  let arguments = (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$within,
                       DenseI64ArrayAttr:$axes);
  let results = (outs AnyRankedTensor:$mean, AnyRankedTensor:$variance);
  let hasVerifier = 1;
}

def Kernel_SumExpOp : Kernel_Op<"sum_exp", [Pure, TRT_Reduction]> {
  let summary = "The maximum along some axes, and the sum of `exp(x - maximum)`";
  let description = [{
    These are a softmax's statistics. As in `kernel.moments`, the input may have the
    maxima of pieces, and `within` their sums.
  }];
  let arguments = (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$within,
                       DenseI64ArrayAttr:$axes);
  let results = (outs AnyRankedTensor:$maximum, AnyRankedTensor:$sum);
  let hasVerifier = 1;
}

//===--- Beside linalg ----------------------------------------------------===//
//
// Affine maps cannot express a run-time broadcast or reshape, so the body of a
// linalg.generic addresses tensors itself. In its Dims, the symbols $0, $1, ...
// are the loop indices, followed by the op's `symbols` operands.

def Kernel_SplatOp : Kernel_Op<"splat", [Pure]> {
  let summary = "A tensor of one value: a loop domain or a sum's first value";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "`(` $value `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_IndexOp : Kernel_Op<"index", [NoMemoryEffect]> {
  let summary = "The value of a Dim";
  let arguments = (ins TRT_DimAttr:$value, Variadic<I64>:$symbols);
  let results = (outs AnyTypeOf<[I1, I64]>:$result);
  let assemblyFormat = "$value (`(` $symbols^ `)`)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_ExtractOp : Kernel_Op<"extract", [NoMemoryEffect]> {
  let summary = "An element of a tensor, or 0 where `mask` is 0";
  let description = [{
    The result has the type that the element is computed in.
  }];
  let arguments = (ins AnyRankedTensor:$tensor, TRT_ShapeAttr:$index,
                       DefaultValuedAttr<TRT_DimAttr, "1">:$mask,
                       Variadic<I64>:$symbols);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $tensor $index (`if` $mask^)? (`(` $symbols^ `)`)? attr-dict `:`
    type($tensor) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_SaturateOp : Kernel_Op<"saturate", [Pure]> {
  let summary = "The nearest finite value of the 8-bit type `to`";
  let description = [{
    Ties go to even, and NaN is 0 as an integer. GPUs do this for several
    elements in one instruction.
  }];
  let arguments = (ins F32:$input, TypeAttr:$to);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input `to` $to attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_CheckOp : Kernel_Op<"check", [NoMemoryEffect, AllTypesMatch<["input", "result"]>]> {
  let summary = "Gives `input`, and reports the launch's `fault` unless it is `valid`";
  let arguments = (ins AnyType:$input, I1:$valid, I64Attr:$fault);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input `if` $valid `else` $fault attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Kernel_UpdateOp : Kernel_Op<"update", [Pure]> {
  let summary = "Writes `values` at row-major `positions`, except negative ones";
  let arguments = (ins AnyRankedTensor:$data, AnyRankedTensor:$positions,
                       AnyRankedTensor:$values);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

#endif // TRT_DIALECT_KERNEL_KERNELOPS_TD
