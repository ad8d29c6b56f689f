// RUN: trt-opt %s --split-input-file --verify-diagnostics

// Functions are verified independently, so each reports its own error.

#warps = #tile.layout<row_warps = 4>
#view = #kernel.view<start = <0>, sizes = <64, 64>, strides = <64, 1>>
!x = tensor<64x64xf16>
!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
!slice = !tile.shared<64x16xf16, swizzle = 128, pitch = 64>
!ring = !tile.ring<2 of !tile>
!sum = tensor<64x64xf32, #warps>
!column = tensor<64x1xf32, #warps>
!left = !tile.operand<64x16xf16, layout = #warps>

module attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @grid_arguments() {
    // expected-error @below {{expected four indices as the body's arguments}}
    tile.grid <1> attributes {warps = 4} { ^bb0(%block: index): }
    return
  }

  func.func @grid_warps() {
    // expected-error @below {{expected 1 to 32 warps}}
    tile.grid <1> attributes {warps = 33} { ^bb0(%block: index, %rank: index, %group: index, %warp: index): }
    return
  }

  func.func @grid_producer() {
    // expected-error @below {{expected wgmma and whole warpgroups beside a producer}}
    tile.grid <1> attributes {warps = 2, producer} { ^bb0(%block: index, %rank: index, %group: index, %warp: index): }
    return
  }

  func.func @await_inputs() {
    // expected-error @below {{expected to stand in a tile.grid}}
    tile.await_inputs
    return
  }

  func.func @index() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected an operand for each symbol}}
      %0 = tile.index <"$0" + "$1">(%block) : index
    }
    return
  }

  func.func @layout(%t: !slice) {
    tile.grid <1> attributes {warps = 8} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a layout of as many warps as a group has}}
      %0 = tile.read %t : (!slice) -> !left
    }
    return
  }

  func.func @output_corner(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected an index for each axis, and rows along another than the last}}
      %0 = tile.output %x[%block] {row_axis = 0} : !x -> <!sum>
    }
    return
  }

  func.func @output_run(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a run of 0, 8 or 16}}
      %0 = tile.output %x[%block, %block] {row_axis = 0, run = 4} : !x -> <!sum>
    }
    return
  }

  func.func @output_partials(%x: !x, %p: !tile.partials<512>) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected partials with room for a tile of each group}}
      %0 = tile.output %x[%block, %block] through %p : !tile.partials<512> {row_axis = 0} : !x -> <!sum>
    }
    return
  }

  func.func @output_staging(%x: !x, %s: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected staging for the tile's rows of a result that TMA can store}}
      %0 = tile.output %x[%block, %block] staged in %s : !tile {row_axis = 0} : !x -> <!sum>
    }
    return
  }

  func.func @output_on_chip(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected staging, to stay on chip}}
      %0 = tile.output %x[%block, %block] {row_axis = 0, on_chip} : !x -> <!sum>
    }
    return
  }

  func.func @output_ring(%x: !x) {
    tile.grid <2> attributes {warps = 4, cluster = 2} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      // expected-error @below {{expected a remote ring, an iteration and partials, in a recurrent kernel}}
      %0 = tile.output %x[%block, %block] feeds %ring after %block : !ring {row_axis = 0} : !x -> <!sum>
    }
    return
  }

  func.func @output_ring_partials(%x: !x, %p: !tile.partials<512>) {
    tile.grid <2> attributes {warps = 4, cluster = 2} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring {remote} : !ring
      // expected-error @below {{expected partials with room for a tile of each part of the sum}}
      %0 = tile.output %x[%block, %block] through %p : !tile.partials<512> feeds %ring after %block : !ring
          {row_axis = 0} : !x -> <!sum>
    }
    return
  }

  func.func @store_rows(%x: !x, %a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %out = tile.output %x[%block, %block] {row_axis = 0} : !x -> <!sum>
      // expected-error @below {{expected as many rows as the output has}}
      tile.store %a, %a into %out : !sum, !sum into !tile.output<!sum>
    }
    return
  }

  func.func @store_columns(%x: !x, %a: !column) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %out = tile.output %x[%block, %block] {row_axis = 0} : !x -> <!sum>
      // expected-error @below {{expected tiles of the output's columns, type and layout}}
      tile.store %a into %out : !column into !tile.output<!sum>
    }
    return
  }

  func.func @fetch_arguments() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a block argument for each tile}}
      %0 = tile.fetch %block stages 2 : !tile { ^bb0(%into: !slice): }
    }
    return
  }

  func.func @fetch_stages() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected 1 to 16 stages}}
      %0 = tile.fetch %block stages 17 : !tile { ^bb0(%into: !tile): }
    }
    return
  }

  func.func @copy_alone(%x: !x, %t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected to stand in a tile.fetch or a tile.fill}}
      tile.copy %x[%block, %block] into %t {view = #view} : !x, !tile
    }
    return
  }

  func.func @copy_width(%x: tensor<64x64xi8>) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.fetch %block stages 2 : !tile {
      ^bb0(%into: !tile):
        // expected-error @below {{expected an input of the kernel, with elements as wide as the tile's}}
        tile.copy %x[%block, %block] into %into {view = #view} : tensor<64x64xi8>, !tile
      }
    }
    return
  }

  func.func @copy_corner(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.fetch %block stages 2 : !tile {
      ^bb0(%into: !tile):
        // expected-error @below {{expected an index for each axis of the view, or a pixel and a channel}}
        tile.copy %x[%block] into %into {view = #view} : !x, !tile
      }
    }
    return
  }

  func.func @copy_multicast(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %0 = tile.fetch %block stages 2 : !tile {
      ^bb0(%into: !tile):
        // expected-error @below {{expected a multicast to the whole cluster}}
        tile.copy %x[%block, %block] into %into {view = #view, multicast = 2} : !x, !tile
      }
    }
    return
  }

  func.func @prefetch(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid with a producer}}
      tile.prefetch %x[%block, %block] {view = #view, rows = 8, columns = 64} : !x
    }
    return
  }

  func.func @slice(%t: !slice) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a part of the tile, with its type and swizzle}}
      %0 = tile.slice %t[%block, %block] : !slice -> !tile
    }
    return
  }

  func.func @ring() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected one sharer, or the whole cluster}}
      %0 = tile.ring {sharers = 2} : !ring
    }
    return
  }

  func.func @ring_remote() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a cluster to be remote}}
      %0 = tile.ring {remote} : !ring
    }
    return
  }

  func.func @turns() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid with a producer}}
      %0 = tile.turns : !tile.turns
    }
    return
  }

  func.func @staging() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid with a producer}}
      %0 = tile.staging : !tile
    }
    return
  }

  func.func @partials() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a positive size}}
      %0 = tile.partials : <0>
    }
    return
  }

  func.func @roles() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid with a producer}}
      tile.roles producer { ^bb0: } consumers { ^bb0: }
    }
    return
  }

  func.func @fill() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      // expected-error @below {{expected to stand in the producer}}
      tile.fill %ring[%block] : !ring { ^bb0(%into: !tile): }
    }
    return
  }

  func.func @commit() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid without a producer}}
      tile.commit
    }
    return
  }

  func.func @wait_ring(%ring: !ring) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected the result of a tile.ring}}
      %0 = tile.wait %ring[%block] : !ring -> !tile
    }
    return
  }

  func.func @wait_tiles() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      // expected-error @below {{expected the tiles of the ring}}
      %0 = tile.wait %ring[%block] : !ring -> !slice
    }
    return
  }

  func.func @release_role() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      // expected-error @below {{expected to stand in a consumer}}
      tile.release %ring[%block] : !ring
    }
    return
  }

  func.func @release_readers() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      tile.roles producer { ^bb0: } consumers {
        // expected-error @below {{expected a ring with readers}}
        tile.release %ring[%block] : !ring
      }
    }
    return
  }

  func.func @drain() {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %ring = tile.ring : !ring
      // expected-error @below {{expected to stand in the producer}}
      tile.drain %ring[%block] : !ring
    }
    return
  }

  func.func @take_turn(%turns: !tile.turns) {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected the result of a tile.turns}}
      tile.take_turn %turns[%block]
    }
    return
  }

  func.func @pass_turn(%turns: !tile.turns) {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected the result of a tile.turns}}
      tile.pass_turn %turns
    }
    return
  }

  func.func @send(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %p = tile.partials : <4096>
      // expected-error @below {{expected the partials of a cluster}}
      tile.send %a to %rank : %p[%block] : !sum to !tile.partials<4096>
    }
    return
  }

  func.func @receive() {
    tile.grid <1> attributes {warps = 4, cluster = 2} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %p = tile.partials : <1024>
      // expected-error @below {{expected whole slots of a multiple of four registers}}
      %0 = tile.receive %p[%block] : <1024> -> !sum
    }
    return
  }

  func.func @mma_result(%t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a result of i32 for integers, and else of f32}}
      %0 = tile.mma %t, %t : (!tile, !tile) -> tensor<64x64xi32, #warps>
    }
    return
  }

  func.func @mma_depth(%t: !tile, %s: !slice) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected operands of the result's rows and columns}}
      %0 = tile.mma %t, %s : (!tile, !slice) -> !sum
    }
    return
  }

  func.func @mma_accumulator(%t: !tile, %c: !column) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected an accumulator of the result's type}}
      %0 = tile.mma %t, %t, %c : (!tile, !tile, !column) -> !sum
    }
    return
  }

  func.func @mma_sides(%a: !left) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a left and a right operand in the result's layout, in one order}}
      %0 = tile.mma %a, %a : (!left, !left) -> !sum
    }
    return
  }

  func.func @mma_promoted(%t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a promoted MMA to have an accumulator}}
      %0 = tile.mma %t, %t {promoted} : (!tile, !tile) -> !sum
    }
    return
  }

  func.func @mma_async(%t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected no async MMA and a multiple of 16 columns in each warp, for mma.sync}}
      %0 = tile.mma %t, %t {async} : (!tile, !tile) -> !sum
    }
    return
  }

  func.func @wgmma(%t: !tile) {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a right operand in shared memory, and whole rows}}
      %0 = tile.mma %t, %t : (!tile, !tile) -> tensor<64x64xf32, #tile.layout<row_warps = 2, column_warps = 2>>
    }
    return
  }

  func.func @fence(%a: !sum) {
    tile.grid <1> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a result for each tile}}
      tile.fence %a : (!sum) -> ()
    }
    return
  }

  func.func @await() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a grid with a producer}}
      tile.await {pending = 0} : () -> ()
    }
    return
  }

  func.func @read(%t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected an operand of the tile's shape, with 32 bytes along K}}
      %0 = tile.read %t : (!tile) -> !left
    }
    return
  }

  func.func @read_blocked(%t: !tile) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a blocked right operand of the tile's shape, in one warp}}
      %0 = tile.read %t : (!tile) -> !tile.operand<64x64xf16, layout = #warps, blocked = true>
    }
    return
  }

  func.func @pack(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a tile of f32, and a left operand of its shape in 16 bits}}
      %0 = tile.pack %a : (!sum) -> !left
    }
    return
  }

  func.func @unpack(%a: !left) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected one column of a left operand in 16 bits, and that column in f32}}
      %0 = tile.unpack %a : (!left) -> !sum
    }
    return
  }

  func.func @load(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected 16 rows, of one column or of whole vectors}}
      %0 = tile.load %x[%block] : !x -> !left
    }
    return
  }

  func.func @shuffle(%a: !left) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a coalesced operand, and a blocked one of its shape}}
      %0 = tile.shuffle %a : (!left) -> !left
    }
    return
  }

  func.func @decode(%a: !left) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected codes of 4 or 8 bits, and a result of 16}}
      %0 = tile.decode %a {column = 0} : (!left) -> !left
    }
    return
  }

  func.func @evaluate_index(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected an index for each axis of the source}}
      %0 = tile.evaluate %x <"$0"> : !x -> !sum
    }
    return
  }

  func.func @evaluate_type(%x: !x) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a result of the type that the source is computed in}}
      %0 = tile.evaluate %x <"$0", "$1"> : !x -> tensor<64x64xf16, #warps>
    }
    return
  }

  func.func @iota() {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a result of integers}}
      %0 = tile.iota <1> : !sum
    }
    return
  }

  func.func @reduce_kind(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a sum or a maximum}}
      %0 = tile.reduce min %a : (!sum) -> !column
    }
    return
  }

  func.func @reduce_columns(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a result with the tile's rows and type, in one or four columns}}
      %0 = tile.reduce sum %a : (!sum) -> !sum
    }
    return
  }

  func.func @broadcast(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected one column with the result's rows and type}}
      %0 = tile.broadcast %a : (!sum) -> !sum
    }
    return
  }

  func.func @any(%a: !sum) {
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected a tile of i1}}
      %0 = tile.any %a : (!sum) -> index
    }
    return
  }
}

// -----

!tile = !tile.shared<16x16xbf16, swizzle = 32, pitch = 16>

module attributes {kernel.target = #kernel.target<"sm_75">} {
  func.func @no_bf16(%t: !tile) {
    tile.grid <1> attributes {warps = 1} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // expected-error @below {{expected operands that the target's tensor cores multiply}}
      %0 = tile.mma %t, %t : (!tile, !tile) -> tensor<16x16xf32, #tile.layout<row_warps = 1>>
    }
    return
  }

  func.func @no_wgmma() {
    // expected-error @below {{expected wgmma and whole warpgroups beside a producer}}
    tile.grid <1> attributes {warps = 4, producer} { ^bb0(%block: index, %rank: index, %group: index, %warp: index): }
    return
  }
}

// -----

module attributes {kernel.target = #kernel.target<"host">} {
  func.func @no_gpu() {
    // expected-error @below {{expected a GPU as the target}}
    tile.grid <1> attributes {warps = 4} { ^bb0(%block: index, %rank: index, %group: index, %warp: index): }
    return
  }
}

// -----

// expected-error @below {{expected 1 to 32 warps}}
func.func private @type(tensor<16x8xf32, #tile.layout<row_warps = 8, column_warps = 8>>)

// -----

// expected-error @below {{expected each warp to have a multiple of 16 rows}}
func.func private @type(tensor<48x8xf32, #tile.layout<row_warps = 2>>)

// -----

// expected-error @below {{expected each warp to have a multiple of 16 rows, and 1, 4 or a multiple of 8 columns}}
func.func private @type(tensor<16x12xf32, #tile.layout<row_warps = 1>>)

// -----

// expected-error @below {{expected each warp to have a multiple of 16 rows of numbers}}
func.func private @type(!tile.operand<8x16xf16, layout = <row_warps = 1>>)

// -----

// expected-error @below {{expected each warp to have a multiple of 8 rows of numbers}}
func.func private @type(!tile.operand<4x16xf16, layout = <row_warps = 1>, right = true>)

// -----

// expected-error @below {{expected rows and columns}}
func.func private @type(!tile.shared<64xf16, swizzle = 128, pitch = 64>)

// -----

// expected-error @below {{expected a swizzle of 32, 64 or 128 bytes}}
func.func private @type(!tile.shared<64x64xf16, swizzle = 16, pitch = 64>)

// -----

// expected-error @below {{expected elements of 8, 16 or 32 bits}}
func.func private @type(!tile.shared<64x64xf64, swizzle = 128, pitch = 64>)

// -----

// expected-error @below {{expected a multiple of 8 rows, columns and a pitch}}
func.func private @type(!tile.shared<60x64xf16, swizzle = 128, pitch = 64>)

// -----

// expected-error @below {{expected pitches that are multiples of 8}}
func.func private @type(!tile.ring<2 of !tile.shared<64x64xf16, swizzle = 128, pitch = 12>>)

// -----

// expected-error @below {{expected at least one stage of one tile}}
func.func private @type(!tile.ring<0 of !tile.shared<64x64xf16, swizzle = 128, pitch = 64>>)
