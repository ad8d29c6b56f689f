// RUN: trt-opt %s | trt-opt | FileCheck %s


!x = tensor<64x64xf16>
!sum = tensor<64x64xf32, #tile.layout<row_warps = 4>>

module attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @results(%x: !x, %sum: !sum) {
    tile.grid <2> attributes {warps = 4, cluster = 2} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      // CHECK: tile.send %arg1 to %arg3 : %0[%arg2]
      %partials = tile.partials : <4096>
      tile.send %sum to %rank : %partials[%block] : !sum to !tile.partials<4096>
      // CHECK: tile.store %arg1 into %1
      %output = tile.output %x[%block, %rank] {row_axis = 0} : !x -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}
