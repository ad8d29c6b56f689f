// RUN: trt-opt %s | trt-opt | FileCheck %s
// RUN: trt-opt %s --mlir-print-op-generic | trt-opt | FileCheck %s

!x = tensor<64x64xf16>
#view = #kernel.view<start = <0>, sizes = <64, 64>, strides = <64, 1>>

module attributes {kernel.target = #kernel.target<"sm_90">} {
  // CHECK-LABEL: @recurrent
  func.func @recurrent(%x: !x) {
    // CHECK: kernel.fusion #kernel.recurrent<m = 8, n = 32, cluster = 2, warps = 2>(
    %0 = kernel.fusion #kernel.recurrent<m = 8, n = 32, cluster = 2, warps = 2>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      kernel.yield %1 : !x
    }
    return
  }

  // CHECK-LABEL: @chain
  func.func @chain(%x: !x) {
    // CHECK:      %[[FIRST:.*]] = kernel.gemm
    // CHECK-NEXT: kernel.gemm %[[FIRST]], {{.*}}kernel.chained
    %0 = kernel.fusion #kernel.wgmma<m = 64, n = 64, stages = 2, store_stages = 1>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      %2 = kernel.gemm %1, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8, kernel.chained} : (!x, !x) -> !x
      kernel.yield %2 : !x
    }
    return
  }
}
