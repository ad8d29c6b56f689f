// DEFINE: %{target} = sm_90
// DEFINE: %{convert} = trt-opt %S/Inputs/tensor-cores.mlir --trt-fuse=target=%{target} --trt-lower \
// DEFINE:   --kernel-convert-to-tile | FileCheck %s --implicit-check-not=tile.ring
// RUN: %{convert} --check-prefixes=CHECK,WGMMA
// REDEFINE: %{target} = sm_80
// RUN: %{convert} --check-prefixes=CHECK,SYNC

// A convolution is a GEMM whose left operand is copied by im2col. With a halo,
// one copy serves a line of taps.
// CHECK-LABEL: gpu.module @gemm_0
// CHECK:      %[[ROOT:.*]] = kernel.gemm
// WGMMA:      tile.grid {{.*}}producer
// SYNC:       tile.grid
// SYNC-NOT:   producer
// CHECK:        %[[OUTPUT:.*]] = tile.output %[[ROOT]]
// CHECK:        %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[PARTIAL:.*]] = %
// CHECK-NEXT:     %[[TILES:.*]]:2 = tile.fetch
// CHECK:            tile.copy %arg1[{{[^]]*}}] into
// CHECK:            tile.copy %arg0[{{.*}}] at[{{.*}}] into {{.*}}taps = #kernel.taps<sizes = [3,
// WGMMA-SAME:         1]
// WGMMA:          %[[TAPS:.*]] = tile.slice %[[TILES]]#0
// WGMMA:          tile.mma %[[TAPS]], %[[TILES]]#1, %[[PARTIAL]]
// SYNC-SAME:          3]
// SYNC:           tile.mma %[[TILES]]#0, %[[TILES]]#1, %[[PARTIAL]]
// CHECK:        tile.store %[[SUM]] into %[[OUTPUT]]

// Weights may be copied early only where a kernel starts before the last one ends.
// CHECK-LABEL: gpu.module @gemm_1
// WGMMA:      tile.fetch %{{.*}} stages {{[0-9]+}} {early} :
// SYNC:       tile.fetch %{{.*}} stages {{[0-9]+}} :
// CHECK:        tile.copy %arg1[{{[^]]*}}] into
// CHECK:        tile.copy %arg0[{{[^]]*}}] into
// CHECK:      tile.mma
// CHECK:      tile.store

// Attention is two MMAs with an online softmax between them. It looks for a new maximum only
// if the weights relative to the last one are too large.
// CHECK-LABEL: gpu.module @attention_2
// CHECK:      %[[QUERIES:.*]] = tile.fetch
// CHECK:      scf.for
// CHECK:        %[[KEYS:.*]] = tile.fetch
// CHECK:        %[[SCORES:.*]] = tile.mma %[[QUERIES]], %[[KEYS]] :
// CHECK:        %[[TRIED:.*]]:4 = scf.if
// CHECK:          math.fma %[[SCORES]]
// CHECK-NEXT:     %[[EXPONENTIALS:.*]] = math.exp2
// CHECK-NEXT:     tile.reduce sum %[[EXPONENTIALS]]
// CHECK-NEXT:     tile.pack %[[EXPONENTIALS]]
// CHECK:          tile.any
// CHECK:        %[[STATE:.*]]:4 = scf.if
// CHECK:          tile.reduce max %[[SCORES]]
// CHECK:        %[[VALUES:.*]] = tile.fetch
// CHECK:        tile.mma %[[STATE]]#3, %[[VALUES]], %[[STATE]]#2 {transposed}
// CHECK:      arith.divf
// CHECK:      tile.store

// A skinny GEMM loads its weights into registers, as the left operand, before it waits for its input.
// CHECK-LABEL: gpu.module @skinny_gemm_3
// CHECK-NOT:  tile.fetch
// CHECK:      %[[PARTIALS:.*]] = tile.partials
// CHECK:      %[[WEIGHTS:.*]] = tile.load %arg1
// CHECK:      tile.await_inputs
// CHECK:      tile.output {{.*}} through %[[PARTIALS]]
// CHECK:      %[[INPUT:.*]] = tile.evaluate
// CHECK-NEXT: tile.mma %[[WEIGHTS]], %[[INPUT]]

// The parameters of a schedule.
// RUN: trt-opt %s --kernel-convert-to-tile | FileCheck %s --check-prefix=TILING

!x = tensor<16384x512xf16>
!w = tensor<128x512xf16>
!y = tensor<16384x128xf16>
#x = #kernel.view<start = <0>, sizes = <16384, 512>, strides = <512, 1>>
#w = #kernel.view<start = <0>, sizes = <128, 512>, strides = <512, 1>>

module attributes {kernel.target = #kernel.target<"sm_90:20">} {
  // A persistent block runs on each SM, and its groups take tiles in turn.
  // TILING-LABEL: @ping_pong
  // TILING:      tile.grid <20> attributes {groups = 2 : i64, producer, warps = 4 : i64}
  // TILING-NEXT: ^bb0(%{{.*}}: index, %{{.*}}: index, %[[GROUP:.*]]: index, %{{.*}}: index):
  // TILING:        scf.for %{{.*}} = %[[GROUP]] to
  // TILING:          tile.take_turn
  // TILING:          tile.mma
  // TILING:          tile.pass_turn
  // TILING:          tile.store
  gpu.module @ping_pong attributes {kernel.schedule = #kernel.wgmma<m = 64, n = 128, stages = 4, ping_pong = 2>} {
    func.func @gemm(%x: !x, %w: !w) -> !y {
      %0 = kernel.gemm %x, %w {depth = 64, lhs_type = f16, lhs_view = #x, rhs_type = f16, rhs_view = #w} : (!x, !w) -> !y
      return %0 : !y
    }
  }

  // TILING-LABEL: @split_k
  // TILING: tile.grid <512> attributes {cluster = 2 : i64
  // TILING:   %[[PARTIALS:.*]] = tile.partials : <32768>
  // TILING:   tile.output {{.*}} through %[[PARTIALS]]
  gpu.module @split_k attributes {kernel.schedule = #kernel.wgmma<m = 64, n = 128, stages = 4, split = 2>} {
    func.func @gemm(%x: !x, %w: !w) -> !y {
      %0 = kernel.gemm %x, %w {depth = 64, lhs_type = f16, lhs_view = #x, rhs_type = f16, rhs_view = #w} : (!x, !w) -> !y
      return %0 : !y
    }
  }
}
