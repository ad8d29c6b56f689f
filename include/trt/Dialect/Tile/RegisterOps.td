//===- RegisterOps.td - Work on tiles in registers ---------*- tablegen -*-===//

#ifndef TRT_DIALECT_TILE_REGISTEROPS_TD
#define TRT_DIALECT_TILE_REGISTEROPS_TD

class Tile_RegisterOp<string mnemonic, list<Trait> traits = []> : Tile_Op<mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

//===--- Tensor cores -----------------------------------------------------===//

def Tile_Factor : AnyTypeOf<[Tile_Shared, Tile_Operand]>;

def Tile_MmaOp : Tile_RegisterOp<"mma"> {
  let summary = "`result[m, n] = accumulator[m, n] + sum over k of lhs[m, k] * rhs[n, k]`";
  let description = [{
    Without an accumulator, the sum starts from 0. A `transposed` right operand is
    `[k, n]`. If `promoted`, the tensor cores sum at most 128 terms at a time, as in
    `kernel.gemm`. The result of an `async` one is there only after a `tile.await`.

    This is `wgmma.mma_async` in a grid with a producer, and else `mma.sync`.
  }];
  let arguments = (ins Tile_Factor:$lhs, Tile_Factor:$rhs,
                       Optional<Tile_Registers>:$accumulator, UnitAttr:$transposed,
                       UnitAttr:$promoted, UnitAttr:$async);
  let results = (outs Tile_Registers:$result);
  let extraClassDeclaration = "int64_t getDepth();";
}

def Tile_FenceOp : Tile_RegisterOp<"fence"> {
  let summary = "Hands registers to the async MMAs that follow (wgmma.fence)";
  let arguments = (ins Variadic<AnyTypeOf<[Tile_Registers, Tile_Operand]>>:$tiles);
  let results = (outs Variadic<AnyTypeOf<[Tile_Registers, Tile_Operand]>>:$results);
}

def Tile_AwaitOp : Tile_RegisterOp<"await"> {
  let summary = "Gives `tiles` once at most `pending` async MMAs still run (wgmma.wait_group)";
  let arguments = (ins Variadic<Tile_Registers>:$tiles, I64Attr:$pending);
  let results = (outs Variadic<Tile_Registers>:$results);
}

def Tile_ReadOp : Tile_RegisterOp<"read"> {
  let summary = "An operand from shared memory (ldmatrix)";
  let arguments = (ins Tile_Shared:$tile, UnitAttr:$transposed);
  let results = (outs Tile_Operand:$result);
}

def Tile_PackOp : Tile_RegisterOp<"pack", [Pure]> {
  let summary = "Rounds a tile into a left operand of 16 bits, without moving it";
  let arguments = (ins Tile_Registers:$tile);
  let results = (outs Tile_Operand:$result);
}

def Tile_UnpackOp : Tile_RegisterOp<"unpack", [Pure]> {
  let summary = "Widens a column of 16 bits into `f32`, without moving it";
  let arguments = (ins Tile_Operand:$tile);
  let results = (outs Tile_Registers:$result);
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Weights that lie in global memory in the order of a warp's registers";
  let description = [{
    `index` picks them from the weights, scales or zeros of a `kernel.skinny_gemm`. The
    load starts here, and no earlier or later.

    The weights of a `kernel.gemm` lie in rows instead, and give a `coalesced` operand.
    Its loads take whole lines of 128 bytes, since half lines reach only four fifths
    of an H100's bandwidth.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$index);
  let results = (outs AnyTypeOf<[Tile_Registers, Tile_Operand]>:$result);
  let assemblyFormat = "$source `[` $index `]` attr-dict `:` type($source) `->` type($result)";
}

def Tile_ShuffleOp : Tile_RegisterOp<"shuffle", [Pure]> {
  let summary = "Makes a `coalesced` operand `blocked`, as neighbouring lanes trade half rows";
  let arguments = (ins Tile_Operand:$tile);
  let results = (outs Tile_Operand:$result);
}

def Tile_DecodeOp : Tile_RegisterOp<"decode", [Pure]> {
  let summary = "`codes - zeros` in 16 bits, from `column` on";
  let description = [{
    `zeros` has one column. Without it, they are mid-range for integer codes, and 0 for FP8.
  }];
  let arguments = (ins Tile_Operand:$codes, Optional<Tile_Operand>:$zeros, I64Attr:$column);
  let results = (outs Tile_Operand:$result);
}

//===--- Elements by their position ---------------------------------------===//
//
// In these Dims, $0 and $1 are an element's row and column, and the operands follow.

def Tile_EvaluateOp : Tile_Op<"evaluate", [MemoryEffects<[MemRead]>, AttrSizedOperandSegments]> {
  let summary = "`source[index]`, or 0 where `mask` is 0";
  let description = [{
    The source may be any tensor of the kernel, which is then computed here. If an
    operand cannot hold one of its values, the launch reports `fault`. A `remainder` is
    what rounding to the operand's type takes away, or 0 where that is not finite.
    Each element of `scores` stands for the kernel's `kernel.scores` in the same element of
    the result.
  }];
  let arguments = (ins AnyRankedTensor:$source, TRT_ShapeAttr:$index,
                       DefaultValuedAttr<TRT_DimAttr, "1">:$mask, Variadic<Index>:$symbols,
                       OptionalAttr<I64Attr>:$fault, UnitAttr:$remainder,
                       Optional<Tile_Registers>:$scores);
  let results = (outs AnyTypeOf<[Tile_Registers, Tile_Operand]>:$result);
  let assemblyFormat = [{
    $source $index (`if` $mask^)? (`(` $symbols^ `)`)? (`of` $scores^ `:` type($scores))?
    attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "The value of a Dim at each element, or whether it holds";
  let arguments = (ins TRT_DimAttr:$value, Variadic<Index>:$symbols);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "$value (`(` $symbols^ `)`)? attr-dict `:` type($result)";
}

//===--- Along rows -------------------------------------------------------===//

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "The sum or the maximum of each row, and of `initial`";
  let description = [{
    A result of four columns has each lane's part, which takes no shuffle.
  }];
  let arguments = (ins TRT_ReduceKind:$kind, Tile_Registers:$tile,
                       Optional<Tile_Registers>:$initial);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
}

def Tile_BroadcastOp : Tile_RegisterOp<"broadcast", [Pure]> {
  let summary = "Repeats a single column";
  let arguments = (ins Tile_Registers:$tile);
  let results = (outs Tile_Registers:$result);
}

def Tile_AnyOp : Tile_RegisterOp<"any", [Pure]> {
  let summary = "1 if any of this warp's elements is true, and otherwise 0 (vote.any)";
  let description = [{ Warps may disagree, so a branch on this must not wait for others. }];
  let arguments = (ins Tile_Registers:$tile);
  let results = (outs Index:$result);
}

#endif // TRT_DIALECT_TILE_REGISTEROPS_TD
