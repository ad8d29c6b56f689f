// RUN: trt-opt %s | trt-opt | FileCheck %s
// RUN: trt-opt %s --mlir-print-op-generic | trt-opt | FileCheck %s

// CHECK-DAG: ![[TILE:.*]] = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
// CHECK-DAG: = !tile.ring<2 of ![[TILE]]>
// CHECK-DAG: = tensor<64x64xf32, #tile.layout<row_warps = 4>>
// CHECK-DAG: = !tile.operand<8x64xf16, layout = <row_warps = 1>, right = true, blocked = true>
#warps = #tile.layout<row_warps = 4>
#warp = #tile.layout<row_warps = 1>
#view = #kernel.view<start = <0>, sizes = <64, 64>, strides = <64, 1>>
!x = tensor<64x64xf16>
!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
!slice = !tile.shared<64x16xf16, swizzle = 128, pitch = 64>
!ring = !tile.ring<2 of !tile>
!sum = tensor<64x64xf32, #warps>
!column = tensor<64x1xf32, #warps>
!mask = tensor<64x64xi1, #warps>
!codes = !tile.operand<16x64xi4, layout = #warp, blocked = true>
!weights = !tile.operand<16x64xf16, layout = #warp, blocked = true>
!rows = !tile.operand<16x64xf16, layout = #warp, coalesced = true>
!input = !tile.operand<8x64xf16, layout = #warp, right = true, blocked = true>

module attributes {kernel.target = #kernel.target<"sm_90">} {
  // CHECK-LABEL: @plain
  func.func @plain(%x: !x) {
    // CHECK: tile.grid <2 * n> attributes {resident = 2 : i64, warps = 4 : i64}
    tile.grid <2 * n> attributes {warps = 4, resident = 2} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.index <64 * "$0">(%arg1) below 128 : index
      %row = tile.index <64 * "$0">(%block) below 128 : index
      // CHECK: tile.await_inputs
      tile.await_inputs
      // CHECK: tile.fetch %arg1 stages 2 {early} : ![[TILE]] {
      // CHECK:   tile.copy %arg0[%0, %arg2] into %arg5 {view =
      %tile = tile.fetch %block stages 2 {early} : !tile {
      ^bb0(%into: !tile):
        tile.copy %x[%row, %rank] into %into {view = #view} : !x, !tile
      }
      // CHECK: tile.slice %1[%0, %arg2] : ![[TILE]] ->
      // CHECK: tile.read %2 :
      %slice = tile.slice %tile[%row, %rank] : !tile -> !slice
      %left = tile.read %slice : (!slice) -> !tile.operand<64x16xf16, layout = #warps>
      // CHECK: tile.mma %1, %1 {transposed} :
      // CHECK: tile.pack %4 :
      %sum = tile.mma %tile, %tile {transposed} : (!tile, !tile) -> !sum
      %packed = tile.pack %sum : (!sum) -> !tile.operand<64x64xf16, layout = #warps>
      // CHECK: tile.reduce max %4 :
      // CHECK: tile.broadcast %6 :
      %most = tile.reduce max %sum : (!sum) -> !column
      %spread = tile.broadcast %most : (!column) -> !sum
      // CHECK: tile.iota <is_nonnegative(-"$1" + "$2")>(%0) :
      // CHECK: tile.any %8 :
      %mask = tile.iota <is_nonnegative("$2" - "$1")>(%row) : !mask
      %any = tile.any %mask : (!mask) -> index
      // CHECK: tile.commit
      tile.commit
    }
    return
  }

  // CHECK-LABEL: @pipelined
  func.func @pipelined(%x: !x, %sum: !sum, %condition: i1) {
    tile.grid <2> attributes {warps = 4, groups = 2, cluster = 2, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.ring {readers = 8 : i64, sharers = 2 : i64} :
      // CHECK: tile.turns : !tile.turns
      // CHECK: tile.partials : <4096>
      %ring = tile.ring {readers = 8, sharers = 2} : !ring
      %turns = tile.turns : !tile.turns
      %partials = tile.partials : <4096>
      // CHECK: tile.roles producer {
      // CHECK:   tile.prefetch %arg0[%arg3, %arg4] {columns = 64 : i64, rows = 1 : i64,
      // CHECK:   tile.fill %0[%arg3] if %arg2 {acquired} :
      // CHECK:     tile.copy {{.*}} {multicast = 2 : i64,
      // CHECK:   tile.drain %0[%arg3] :
      tile.roles producer {
        tile.prefetch %x[%block, %rank] {view = #view, rows = 1, columns = 64} : !x
        tile.fill %ring[%block] if %condition {acquired} : !ring {
        ^bb0(%into: !tile):
          tile.copy %x[%block, %rank] into %into {view = #view, multicast = 2} : !x, !tile
        }
        tile.drain %ring[%block] : !ring
      } consumers {
        // CHECK: tile.take_turn %1[%arg3]
        // CHECK: tile.wait %0[%arg3] : {{.*}} -> ![[TILE]]
        // CHECK: tile.fence %arg1 :
        // CHECK: tile.mma %3, %3, %4 {async} :
        // CHECK: tile.pass_turn %1
        // CHECK: tile.await %5 {pending = 0 : i64} :
        // CHECK: tile.release %0[%arg3] :
        // CHECK: tile.receive %2[%arg4] : <4096> ->
        tile.take_turn %turns[%block]
        %tile = tile.wait %ring[%block] : !ring -> !tile
        %fenced = tile.fence %sum : (!sum) -> !sum
        %running = tile.mma %tile, %tile, %fenced {async} : (!tile, !tile, !sum) -> !sum
        tile.pass_turn %turns
        %done = tile.await %running {pending = 0} : (!sum) -> !sum
        tile.release %ring[%block] : !ring
        %received = tile.receive %partials[%rank] : <4096> -> !sum
      }
    }
    return
  }

  // CHECK-LABEL: @shuffle
  func.func @shuffle(%rows: !rows) {
    tile.grid <4> attributes {warps = 1} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.shuffle %arg0 :
      %weights = tile.shuffle %rows : (!rows) -> !weights
    }
    return
  }

  // CHECK-LABEL: @unpack
  func.func @unpack(%scales: !tile.operand<16x1xf16, layout = #warp, blocked = true>) {
    tile.grid <4> attributes {warps = 1} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.unpack %arg0 :
      %wide = tile.unpack %scales
          : (!tile.operand<16x1xf16, layout = #warp, blocked = true>) -> tensor<16x1xf32, #warp>
    }
    return
  }

  // CHECK-LABEL: @skinny
  func.func @skinny(%x: !x, %w: tensor<4x1x32x4xi32>) {
    tile.grid <4> attributes {warps = 1} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.load %arg1[%arg2] : tensor<4x1x32x4xi32> ->
      // CHECK: tile.decode %0 {column = 0 : i64} :
      // CHECK: tile.evaluate %arg0 <"$0", "$1"> if <is_nonnegative(-"$1" + "$2")>(%arg2) :
      %codes = tile.load %w[%block] : tensor<4x1x32x4xi32> -> !codes
      %weights = tile.decode %codes {column = 0} : (!codes) -> !weights
      %input = tile.evaluate %x <"$0", "$1"> if <is_nonnegative("$2" - "$1")>(%block) : !x -> !input
      // CHECK: tile.output %arg0[%arg2, %arg3] through %3 : !tile.partials<640> {row_axis = 0 : i64} :
      %partials = tile.partials : <640>
      %output = tile.output %x[%block, %rank] through %partials : !tile.partials<640> {row_axis = 0}
          : !x -> <tensor<16x8xf32, #warp>>
    }
    return
  }

  // CHECK-LABEL: @on_chip
  func.func @on_chip(%x: !x, %staging: !tile) -> !x {
    %product = kernel.gemm %x, %x {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view, run = 8}
        : (!x, !x) -> !x
    tile.grid <1> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.output %0[%arg2, %arg3] staged in %arg1 : ![[TILE]] {on_chip,
      // CHECK: tile.read %arg1 :
      %output = tile.output %product[%block, %rank] staged in %staging : !tile {row_axis = 0, run = 8, on_chip}
          : !x -> <!sum>
      %left = tile.read %staging : (!tile) -> !tile.operand<64x64xf16, layout = #warps>
    }
    return %product : !x
  }

  // CHECK-LABEL: @recurrent
  // CHECK-SAME: #kernel.recurrence<index = <i>, count = <10>, states = 1, sources = [0]>
  module @recurrent attributes {kernel.recurrence = #kernel.recurrence<index = <i>, count = <10>, states = 1, sources = [0]>} {
    func.func @step(%x: !x, %iteration: index) {
      tile.grid <4> attributes {warps = 1, cluster = 4} {
      ^bb0(%block: index, %rank: index, %group: index, %warp: index):
        // CHECK: tile.ring {remote} :
        // CHECK: tile.output %arg0[%arg2, %arg3] through %1 : !tile.partials<640> feeds %0 after %arg1 :
        %ring = tile.ring {remote} : !ring
        %partials = tile.partials : <640>
        %output = tile.output %x[%block, %rank] through %partials : !tile.partials<640>
            feeds %ring after %iteration : !ring {row_axis = 0} : !x -> <tensor<16x8xf32, #warp>>
      }
      return
    }
  }
}
