//===- TileOps.td - Ops of the tile dialect ----------------*- tablegen -*-===//

#ifndef TRT_DIALECT_TILE_TILEOPS_TD
#define TRT_DIALECT_TILE_TILEOPS_TD

include "trt/Dialect/Tile/TileTypes.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

include "trt/Dialect/Tile/PipelineOps.td"
include "trt/Dialect/Tile/RegisterOps.td"

def Tile_GridOp : Tile_Op<"grid",
    [HasParent<"::mlir::func::FuncOp">, SingleBlock, NoTerminator]> {
  let summary = "The program of each block of a kernel";
  let description = [{
    The tensors of the function around this op say what is computed, and this says
    how. A block has `groups` groups of `warps` warps, each of which runs the body
    with tiles of its own. With `producer`, a further warp fills the rings.
    `resident` blocks are to fit on an SM. The body's arguments number the block,
    its rank in the cluster, the group, and the warp in that.

    `--tile-allocate` raises `shared_bytes` to what the body needs.
  }];
  let arguments = (ins TRT_DimAttr:$blocks, I64Attr:$warps,
                       DefaultValuedAttr<I64Attr, "1">:$groups,
                       DefaultValuedAttr<I64Attr, "1">:$resident,
                       DefaultValuedAttr<I64Attr, "1">:$cluster, UnitAttr:$producer,
                       DefaultValuedAttr<I64Attr, "0">:$shared_bytes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$blocks attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    Value getBlock() { return getBody()->getArgument(0); }
    Value getRank() { return getBody()->getArgument(1); }
    Value getGroup() { return getBody()->getArgument(2); }
    Value getWarp() { return getBody()->getArgument(3); }
    /// Those that run the body, and so not the producer.
    int64_t countWarps() { return static_cast<int64_t>(getGroups() * getWarps()); }
    int64_t countThreads();
  }];
}

def Tile_IndexOp : Tile_Op<"index", [Pure]> {
  let summary = "The value of a Dim, in which $0, $1, ... are the operands";
  let description = [{
    Like `affine.apply`, it costs nothing until an instruction needs it, and is
    then simplified together with the indices that it is made of. With `below`, it
    is computed here instead, and promised to lie in `[0, limit)`.
  }];
  let arguments = (ins TRT_DimAttr:$value, Variadic<Index>:$symbols,
                       OptionalAttr<I64Attr>:$limit);
  let results = (outs AnyTypeOf<[Index, I1]>:$result);
  let assemblyFormat = [{
    $value (`(` $symbols^ `)`)? (`below` $limit^)? attr-dict `:` type($result)
  }];
}

def Tile_ReadIndexOp : Tile_Op<"read_index", [MemoryEffects<[MemRead]>]> {
  let summary = "`source[index]` as an index, or its negative if `negated`";
  let description = [{ That must not be negative, and all lanes must read the same. }];
  let arguments = (ins RankedTensorOf<[I32]>:$source, Variadic<Index>:$index, UnitAttr:$negated);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `[` $index `]` attr-dict `:` type($source)";
}

def Tile_AwaitInputsOp : Tile_Op<"await_inputs"> {
  let summary = "Waits for the kernel before this one (griddepcontrol.wait)";
  let description = [{ Until then, only weights may be read. }];
  let assemblyFormat = "attr-dict";
}

def Tile_OutputOp : Tile_Op<"output", [AttrSizedOperandSegments]> {
  let summary = "Opens a tile of the root's results";
  let description = [{
    The tile starts at `corner`, with its rows along `row_axis` and its columns
    along the last axis, where the corner is a multiple of the tile's size. The
    columns of several `roots` are interleaved, and permuted by `run`, both as in
    `kernel.gemm`. What the epilogue reads is fetched from here on, into at most
    `spare` registers.

    With `packed`, the rows also run along the next axis, as in `tile.copy`. Those
    that only pad are dropped. With `rows`, so are all but the first so many. With
    `halo`, the rows of a convolution also count the rest of each line's last window.

    With `partials`, the blocks of the cluster each have a part of the sum. If
    there is no cluster, the groups do, and the tile is transposed.

    With `staging`, each warp writes its rows of the kernel's one result to those
    panels in turn. TMA stores them, while the warp goes on to the next tile. The warp
    may then read them too. If they stay `on_chip`, that is all.

    With `ring`, the tile is transposed too, and belongs to an `iteration` of the kernel's
    loop. Each group has some of its rows, or a part of their sums. The result that
    becomes the left operand also goes to the ring's next step, in all blocks of the cluster.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$roots, Variadic<Index>:$corner,
                       Optional<Tile_Partials>:$partials, Optional<Tile_Shared>:$staging,
                       Optional<Tile_Ring>:$ring, Optional<Index>:$iteration,
                       I64Attr:$row_axis,
                       DefaultValuedAttr<I64Attr, "0">:$run, OptionalAttr<I64Attr>:$spare,
                       DefaultValuedAttr<I64Attr, "1">:$packed, OptionalAttr<I64Attr>:$rows,
                       UnitAttr:$on_chip, UnitAttr:$halo);
  let results = (outs Tile_Output:$result);
  let assemblyFormat = [{
    $roots `[` $corner `]` (`through` $partials^ `:` type($partials))?
    (`staged` `in` $staging^ `:` type($staging))?
    (`feeds` $ring^ `after` $iteration `:` type($ring))? attr-dict `:` type($roots) `->` type($result)
  }];
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Runs the epilogue on a tile, and writes the kernel's results";
  let description = [{
    Several `tiles` stand one below the other. Elements beyond an edge are dropped.
  }];
  let arguments = (ins Variadic<Tile_Registers>:$tiles, Tile_Output:$output);
  let assemblyFormat = "$tiles `into` $output attr-dict `:` type($tiles) `into` type($output)";
}

#endif // TRT_DIALECT_TILE_TILEOPS_TD
