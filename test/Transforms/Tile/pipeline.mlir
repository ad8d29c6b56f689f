// RUN: trt-opt %s --tile-pipeline | FileCheck %s --implicit-check-not=tile.fetch

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
!sum = tensor<64x64xf32, #tile.layout<row_warps = 4>>
!x = tensor<64x512xf16>
!y = tensor<64x64xf32>
#view = #kernel.view<start = <0>, sizes = <64, 512>, strides = <512, 1>>

// The producer walks through the same loop as the consumers, and only copies.
// CHECK-LABEL: @roles
// CHECK:      %[[RING:.*]] = tile.ring {readers = 4 : i64}
// CHECK-NEXT: tile.roles producer {
// CHECK-NEXT:   tile.await_inputs
// CHECK:        scf.for %[[I:.*]] = {{.*}} {
// CHECK:          tile.fill %[[RING]][%[[I]]] :
// CHECK:            tile.copy %arg0
// CHECK:            tile.copy %arg1
// CHECK-NOT:    tile.{{mma|drain}}
// CHECK:      } consumers {
// CHECK:        scf.for %[[I:.*]] = {{.*}} iter_args
// CHECK-NEXT:     %[[TILES:.*]]:2 = tile.wait %[[RING]][%[[I]]]
// CHECK-NEXT:     tile.mma %[[TILES]]#0, %[[TILES]]#1
// CHECK-NEXT:     tile.release %[[RING]][%[[I]]]
gpu.module @roles attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @gemm(%x: !x, %w: !x {kernel.constant}, %y: !y) {
    tile.grid <2> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %c0 = tile.index <0> : index
      %c1 = tile.index <1> : index
      %c8 = tile.index <8> : index
      %zero = arith.constant dense<0.0> : !sum
      tile.await_inputs
      %sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sum {
        %k = tile.index <64 * "$0">(%i) : index
        %a, %b = tile.fetch %i stages 2 : !tile, !tile {
        ^bb0(%left: !tile, %right: !tile):
          tile.copy %x[%c0, %k] into %left {view = #view} : !x, !tile
          tile.copy %w[%c0, %k] into %right {view = #view} : !x, !tile
        }
        %next = tile.mma %a, %b, %partial : (!tile, !tile, !sum) -> !sum
        scf.yield %next : !sum
      }
      %output = tile.output %y[%c0, %c0] {row_axis = 0} : !y -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}

// The first two stages get their weights while the kernel before this one still runs.
// CHECK-LABEL: @early_weights
// CHECK:      tile.roles producer {
// CHECK:        %[[TWO:.*]] = tile.index <2>
// CHECK:        scf.for {{.*}} to %[[TWO]]
// CHECK-NOT:      tile.copy %arg0
// CHECK:          tile.copy %arg1
// CHECK-NOT:      tile.copy
// CHECK:        tile.await_inputs
// CHECK:        scf.for
// CHECK:          %[[LATER:.*]] = tile.index <is_nonnegative("$0"{{.*}} - 2)>
// CHECK:          tile.fill {{.*}} if %[[LATER]]
// CHECK-NOT:        tile.copy %arg0
// CHECK:            tile.copy %arg1
// CHECK:          tile.fill {{.*}} {acquired}
// CHECK:            tile.copy %arg0
// CHECK-NOT:        tile.copy
gpu.module @early_weights attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @gemm(%x: !x, %w: !x {kernel.constant}, %y: !y) {
    tile.grid <2> attributes {warps = 4, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %c0 = tile.index <0> : index
      %c1 = tile.index <1> : index
      %c8 = tile.index <8> : index
      %zero = arith.constant dense<0.0> : !sum
      tile.await_inputs
      %sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sum {
        %k = tile.index <64 * "$0">(%i) : index
        %a, %b = tile.fetch %i stages 2 {early} : !tile, !tile {
        ^bb0(%left: !tile, %right: !tile):
          tile.copy %x[%c0, %k] into %left {view = #view} : !x, !tile
          tile.copy %w[%c0, %k] into %right {view = #view} : !x, !tile
        }
        %next = tile.mma %a, %b, %partial : (!tile, !tile, !sum) -> !sum
        scf.yield %next : !sum
      }
      %output = tile.output %y[%c0, %c0] {row_axis = 0} : !y -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}

// The other block of the cluster releases this one's stages too, so the producer outlives that.
// CHECK-LABEL: @multicast
// CHECK:      %[[RING:.*]] = tile.ring {readers = 4 : i64, sharers = 2 : i64}
// CHECK:        tile.copy %arg1{{.*}}multicast = 2
// CHECK:        %[[END:.*]] = tile.index <8>
// CHECK-NEXT:   tile.drain %[[RING]][%[[END]]]
// CHECK-NEXT: } consumers {
gpu.module @multicast attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @gemm(%x: !x, %w: !x {kernel.constant}, %y: !y) {
    tile.grid <2> attributes {warps = 4, cluster = 2, producer} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %c0 = tile.index <0> : index
      %c1 = tile.index <1> : index
      %c8 = tile.index <8> : index
      %zero = arith.constant dense<0.0> : !sum
      tile.await_inputs
      %sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sum {
        %k = tile.index <64 * "$0">(%i) : index
        %a, %b = tile.fetch %i stages 2 : !tile, !tile {
        ^bb0(%left: !tile, %right: !tile):
          tile.copy %x[%c0, %k] into %left {view = #view} : !x, !tile
          tile.copy %w[%c0, %k] into %right {view = #view, multicast = 2} : !x, !tile
        }
        %next = tile.mma %a, %b, %partial : (!tile, !tile, !sum) -> !sum
        scf.yield %next : !sum
      }
      %output = tile.output %y[%c0, %c0] {row_axis = 0} : !y -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}

// All stages are filled ahead, a group each. An iteration then refills the stage of the one before.
// cp.async groups cannot tell weights from inputs, so nothing starts early.
// CHECK-LABEL: @multistage
// CHECK:      %[[RING:.*]] = tile.ring :
// CHECK-NOT:  tile.fill
// CHECK:      tile.await_inputs
// CHECK:      tile.fill
// CHECK:      tile.commit
// CHECK:      tile.fill
// CHECK:      tile.commit
// CHECK:      tile.fill
// CHECK-NOT:  tile.{{commit|fill}}
// CHECK:      scf.for %[[I:.*]] = {{.*}} iter_args
// CHECK-NEXT:   tile.wait %[[RING]][%[[I]]]
// CHECK-NEXT:   gpu.barrier
// CHECK-NEXT:   %[[AHEAD:.*]] = tile.index <"$0"{{.*}} + 2>(%[[I]])
// CHECK:        tile.fill %[[RING]][%[[AHEAD]]] if
// CHECK:        tile.mma
// CHECK-NEXT:   tile.commit
// CHECK-NEXT:   scf.yield
gpu.module @multistage attributes {kernel.target = #kernel.target<"sm_80">} {
  func.func @gemm(%x: !x, %w: !x {kernel.constant}, %y: !y) {
    tile.grid <2> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %c0 = tile.index <0> : index
      %c1 = tile.index <1> : index
      %c8 = tile.index <8> : index
      %zero = arith.constant dense<0.0> : !sum
      tile.await_inputs
      %sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sum {
        %k = tile.index <64 * "$0">(%i) : index
        %a, %b = tile.fetch %i stages 3 {early} : !tile, !tile {
        ^bb0(%left: !tile, %right: !tile):
          tile.copy %x[%c0, %k] into %left {view = #view} : !x, !tile
          tile.copy %w[%c0, %k] into %right {view = #view} : !x, !tile
        }
        %next = tile.mma %a, %b, %partial : (!tile, !tile, !sum) -> !sum
        scf.yield %next : !sum
      }
      %output = tile.output %y[%c0, %c0] {row_axis = 0} : !y -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}

// With TMA, the weights of each stage start early.
// CHECK-LABEL: @multistage_tma
// CHECK-NOT:     tile.copy %arg0
// CHECK:         tile.copy %arg1
// CHECK-NOT:     tile.copy %arg0
// CHECK:         tile.copy %arg1
// CHECK-NOT:     tile.copy
// CHECK:         tile.await_inputs
// CHECK-COUNT-2: tile.fill {{.*}} {acquired}
// CHECK:         scf.for
// CHECK-NEXT:      tile.wait
// CHECK-NEXT:      gpu.barrier
// CHECK:           tile.fill {{.*}} if
// CHECK:             tile.copy %arg0
// CHECK:             tile.copy %arg1
gpu.module @multistage_tma attributes {kernel.target = #kernel.target<"sm_120">} {
  func.func @gemm(%x: !x, %w: !x {kernel.constant}, %y: !y) {
    tile.grid <2> attributes {warps = 4} {
    ^bb0(%block: index, %rank: index, %group: index, %warp: index):
      %c0 = tile.index <0> : index
      %c1 = tile.index <1> : index
      %c8 = tile.index <8> : index
      %zero = arith.constant dense<0.0> : !sum
      tile.await_inputs
      %sum = scf.for %i = %c0 to %c8 step %c1 iter_args(%partial = %zero) -> !sum {
        %k = tile.index <64 * "$0">(%i) : index
        %a, %b = tile.fetch %i stages 2 {early} : !tile, !tile {
        ^bb0(%left: !tile, %right: !tile):
          tile.copy %x[%c0, %k] into %left {view = #view} : !x, !tile
          tile.copy %w[%c0, %k] into %right {view = #view} : !x, !tile
        }
        %next = tile.mma %a, %b, %partial : (!tile, !tile, !sum) -> !sum
        scf.yield %next : !sum
      }
      %output = tile.output %y[%c0, %c0] {row_axis = 0} : !y -> <!sum>
      tile.store %sum into %output : !sum into !tile.output<!sum>
    }
    return
  }
}
