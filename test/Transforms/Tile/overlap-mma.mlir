// RUN: trt-opt %s --tile-pipeline --tile-overlap-mma | FileCheck %s
// RUN: trt-opt %S/../../Conversion/Inputs/tensor-cores.mlir --trt-fuse=target=sm_90 --trt-lower \
// RUN:   --kernel-convert-to-tile --tile-pipeline --tile-overlap-mma | FileCheck %s --check-prefix=ATTENTION

// The GEMM of the values starts with that of the next keys.
// ATTENTION-LABEL: gpu.module @attention
// ATTENTION:      tile.pack
// ATTENTION:      %[[SCORES:.*]] = tile.mma {{.*}} {async}
// ATTENTION-NEXT: %[[OUTPUT:.*]] = tile.mma {{.*}} {async, transposed}
// ATTENTION:      tile.await %[[SCORES]] {pending = 1 : i64}
// ATTENTION-NEXT: tile.release
// ATTENTION:      tile.await %[[OUTPUT]] {pending = 0 : i64}
// ATTENTION-NEXT: tile.release
// ATTENTION:      math.exp2

!tile = !tile.shared<64x64xf16, swizzle = 128, pitch = 64>
!sum = tensor<64x64xf32, #tile.layout<row_warps = 4>>
!x = tensor<64x512xf16>
!y = tensor<64x64xf32>
#view = #kernel.view<start = <0>, sizes = <64, 512>, strides = <512, 1>>

// A wgmma runs on into the next iteration, which so releases the stage of the one before.
// CHECK-LABEL: @wgmma
// CHECK:      } consumers {
// CHECK:        %[[SUM:.*]] = scf.for %[[I:.*]] = {{.*}} iter_args(%[[PARTIAL:.*]] = %
// CHECK:          %[[FENCED:.*]] = tile.fence %[[PARTIAL]]
// CHECK-NEXT:     tile.mma {{.*}}, %[[FENCED]] {async}
// CHECK:          scf.if
// CHECK-NEXT:       tile.await {pending = 1 : i64}
// CHECK-NEXT:       %[[BEFORE:.*]] = tile.index <"$0"{{.*}} - 1>(%[[I]])
// CHECK-NEXT:       tile.release %{{.*}}[%[[BEFORE]]]
// CHECK:        tile.output
// CHECK-NEXT:   %[[DONE:.*]] = tile.await %[[SUM]] {pending = 0 : i64}
// CHECK-NEXT:   tile.store %[[DONE]]
gpu.module @wgmma attributes {kernel.target = #kernel.target<"sm_90">} {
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

// Each slice of 32 bytes is read while the one before is multiplied. So the loop carries
// the last slice of a step, and multiplies it once the next step's first is on its way.
// CHECK-LABEL: @mma_sync
// CHECK:      %[[LAST:.*]]:3 = scf.for {{.*}} iter_args(%[[SUM:.*]] = %{{.*}}, %[[A:.*]] = %{{.*}}, %[[B:.*]] = %
// CHECK:        tile.wait
// CHECK-NOT:    tile.mma
// CHECK:        %[[LEFT:.*]] = tile.read
// CHECK:        %[[RIGHT:.*]] = tile.read
// CHECK-NEXT:   %[[NEXT:.*]] = tile.mma %[[A]], %[[B]], %[[SUM]] :
// CHECK-COUNT-2: tile.read
// CHECK-NEXT:   tile.mma %[[LEFT]], %[[RIGHT]], %[[NEXT]] :
// CHECK:        scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: tile.mma %[[LAST]]#1, %[[LAST]]#2, %[[LAST]]#0 :
gpu.module @mma_sync attributes {kernel.target = #kernel.target<"sm_80">} {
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
