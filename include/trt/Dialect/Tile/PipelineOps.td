//===- PipelineOps.td - From global to shared memory -------*- tablegen -*-===//

#ifndef TRT_DIALECT_TILE_PIPELINEOPS_TD
#define TRT_DIALECT_TILE_PIPELINEOPS_TD

//===--- What a schedule writes -------------------------------------------===//

def Tile_FetchOp : Tile_Op<"fetch", [SingleBlock, NoTerminator]> {
  let summary = "Tiles in shared memory, as the copies in the body fill them";
  let description = [{
    `step` counts the block's earlier runs of this op. `--tile-pipeline` lets the
    copies run up to `stages` steps ahead. With `early`, the loops around the op
    start at step 0, so the first weights can be copied before `tile.await_inputs`.

    ```mlir
    %a = tile.fetch %k stages 4 : !tile.shared<128x64xf16, swizzle = 128, pitch = 128> {
    ^bb0(%tile: !tile.shared<128x64xf16, swizzle = 128, pitch = 128>):
      tile.copy %x[%row, %column] into %tile {view = ...} : ...
    }
    ```
  }];
  let arguments = (ins Index:$step, I64Attr:$stages, UnitAttr:$early);
  let results = (outs Variadic<Tile_Shared>:$tiles);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$step `stages` $stages attr-dict `:` type($tiles) $region";
}

def Tile_CopyOp : Tile_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Copies a box of a view, with zeros beyond its edges";
  let description = [{
    The tile's rows and columns run along the view's last two axes. With `taps`, the
    view is a channels-last image and the copy is an im2col: `corner` is an output
    pixel and a channel, and `tap` the offset within each pixel's window.

    If `packed` is over 1, the rows run along two axes: for each step of the earlier one,
    that many follow the later one, or the next power of two.

    With `whole_axes`, that many axes before the last are copied whole, and the rows run
    along those and the one before them. Their strides then permute the rows. This needs TMA.

    With `multicast`, that many blocks of the cluster ask for the same box. Each
    copies a part of it for all.

    This is `cp.async.bulk.tensor` with TMA, `cp.async` from sm_80 on, and else a
    load and a store.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$corner,
                       Variadic<Index>:$tap, Tile_Shared:$tile, Kernel_ViewAttr:$view,
                       OptionalAttr<Kernel_TapsAttr>:$taps,
                       DefaultValuedAttr<I64Attr, "1">:$multicast,
                       DefaultValuedAttr<I64Attr, "1">:$packed,
                       DefaultValuedAttr<I64Attr, "0">:$whole_axes);
  let assemblyFormat = [{
    $source `[` $corner `]` (`at` `[` $tap^ `]`)? `into` $tile attr-dict `:`
    type($source) `,` type($tile)
  }];
  let extraClassDeclaration = [{
    ArrayRef<Dim> getWholeSizes() {
      return getView().getSizes().getDims().drop_back().take_back(getWholeAxes());
    }
    /// Blocks that share a tile divide its panels among them, or else its rows.
    bool dividesPanels() { return getTile().getType().getPanels() % getMulticast() == 0; }
    /// How many rows each block copies.
    int64_t countOwnRows() {
      return getTile().getType().getFilledRows() / (dividesPanels() ? 1 : getMulticast());
    }
  }];
}

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "Pulls a box of a view into L2";
  let description = [{ Only a producer does this. }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$corner,
                       Kernel_ViewAttr:$view, I64Attr:$rows, I64Attr:$columns);
  let assemblyFormat = "$source `[` $corner `]` attr-dict `:` type($source)";
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "A part of a tile in shared memory";
  let description = [{
    `row` is a multiple of 8. `column` starts a panel, or is a constant multiple of
    32 bytes. With another pitch, the result's panels skip some of the tile's, or overlap.
  }];
  let arguments = (ins Tile_Shared:$tile, Index:$row, Index:$column);
  let results = (outs Tile_Shared:$result);
  let assemblyFormat = "$tile `[` $row `,` $column `]` attr-dict `:` type($tile) `->` type($result)";
}

//===--- Shared memory ----------------------------------------------------===//

// `--tile-allocate` gives each the offsets of its data and of its barriers.
class Tile_AllocationOp<string mnemonic, dag more = (ins)>
    : Tile_Op<mnemonic, [HasParent<"GridOp">]> {
  let arguments = !con(more, (ins OptionalAttr<I64Attr>:$offset,
                                  OptionalAttr<I64Attr>:$barriers));
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_RingOp : Tile_AllocationOp<"ring",
    (ins DefaultValuedAttr<I64Attr, "0">:$readers, DefaultValuedAttr<I64Attr, "1">:$sharers,
         UnitAttr:$remote)> {
  let summary = "Makes a ring";
  let description = [{
    `readers` warps of each of `sharers` blocks release each step. The blocks of the
    cluster write to a `remote` ring, through a `tile.output`.
  }];
  let results = (outs Tile_Ring:$result);
}

def Tile_TurnsOp : Tile_AllocationOp<"turns"> {
  let summary = "Makes a barrier for each group; the first group has the first turn";
  let results = (outs Tile_Turns:$result);
}

def Tile_PartialsOp : Tile_AllocationOp<"partials"> {
  let summary = "Makes room for partials, with a barrier if a cluster sends them";
  let results = (outs Tile_Partials:$result);
}

def Tile_StagingOp : Tile_AllocationOp<"staging"> {
  let summary = "Makes room for results on their way to TMA";
  let results = (outs Tile_Shared:$result);
}

//===--- What --tile-pipeline writes --------------------------------------===//

def Tile_RolesOp : Tile_Op<"roles", [HasParent<"GridOp">, SingleBlock, NoTerminator]> {
  let summary = "Warp specialization";
  let description = [{
    One thread runs `producer`, and every group runs `consumers`. If the producer has
    a whole warpgroup, that hands its registers over (setmaxnreg).
  }];
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumers);
  let assemblyFormat = "attr-dict `producer` $producer `consumers` $consumers";
}

def Tile_FillOp : Tile_Op<"fill", [SingleBlock, NoTerminator]> {
  let summary = "Acquires the stage of a step, and starts the copies in the body";
  let description = [{
    Nothing happens unless `condition` holds. If the stage is `acquired`, an earlier
    fill has started some of its copies. Without a producer, a `gpu.barrier` must show
    that the stage is free.
  }];
  let arguments = (ins Tile_Ring:$ring, Index:$step, Optional<I1>:$condition,
                       UnitAttr:$acquired);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $ring `[` $step `]` (`if` $condition^)? attr-dict `:` type($ring) $region
  }];
}

def Tile_CommitOp : Tile_Op<"commit"> {
  let summary = "Closes a group of fills (cp.async.commit_group)";
  let description = [{
    Until here, the lowering may spread their copies among the MMAs. TMA needs no groups.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_WaitOp : Tile_Op<"wait"> {
  let summary = "The tiles of a step, once they have arrived";
  let description = [{
    With TMA, this waits on the stage's mbarrier. Otherwise it waits for all but the
    last `stages - 2` groups of this thread, and a `gpu.barrier` must follow.
  }];
  let arguments = (ins Tile_Ring:$ring, Index:$step);
  let results = (outs Variadic<Tile_Shared>:$tiles);
  let assemblyFormat = "$ring `[` $step `]` attr-dict `:` type($ring) `->` type($tiles)";
}

class Tile_StepOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins Tile_Ring:$ring, Index:$step);
  let assemblyFormat = "$ring `[` $step `]` attr-dict `:` type($ring)";
}

def Tile_ReleaseOp : Tile_StepOp<"release"> {
  let summary = "Tells the producers that this group has read a step";
}

def Tile_DrainOp : Tile_StepOp<"drain"> {
  let summary = "Waits until every step before this one has been released";
  let description = [{ A block must outlive the signals that others send to its barriers. }];
}

//===--- Between groups and blocks ----------------------------------------===//

def Tile_TakeTurnOp : Tile_Op<"take_turn"> {
  let summary = "Waits for this group's `turn`th turn on the tensor cores";
  let description = [{
    Left alone, the groups would all multiply at once, and then all do their other work
    at once. Turns also keep a group from waiting on a ring more than a phase ahead,
    which an mbarrier cannot tell.
  }];
  let arguments = (ins Tile_Turns:$turns, Index:$turn);
  let assemblyFormat = "$turns `[` $turn `]` attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Gives the tensor cores to the next group";
  let arguments = (ins Tile_Turns:$turns);
  let assemblyFormat = "$turns attr-dict";
}

def Tile_SendOp : Tile_Op<"send"> {
  let summary = "Sends a warp's registers to a slot in another block (st.async)";
  let arguments = (ins Variadic<Tile_Registers>:$tiles, Index:$rank,
                       Tile_Partials:$partials, Index:$slot);
  let assemblyFormat = [{
    $tiles `to` $rank `:` $partials `[` $slot `]` attr-dict `:` type($tiles) `to` type($partials)
  }];
}

def Tile_ReceiveOp : Tile_Op<"receive"> {
  let summary = "The registers in a slot, once all slots are full";
  let arguments = (ins Tile_Partials:$partials, Index:$slot);
  let results = (outs Variadic<Tile_Registers>:$tiles);
  let assemblyFormat = "$partials `[` $slot `]` attr-dict `:` type($partials) `->` type($tiles)";
}

#endif // TRT_DIALECT_TILE_PIPELINEOPS_TD
