// RUN: trt-opt %s --trt-simplify --trt-fuse=target=sm_90 | FileCheck %s

// Both operands are constants, but the view of one starts at a run-time size.
// CHECK-LABEL: func.func @main
// CHECK:       kernel.gemm {{.*}}lhs_view = #kernel.view<start = <64 * n[0:4]>
func.func @main(%x: tensor<?xf16, #trt.shape<n[0:4]>>) -> tensor<32x64xf16> {
  %t = trt.iota <64, 64> {axis = 0} : tensor<64x64xi64>
  %c = trt.cast %t to f16 : (tensor<64x64xi64>) -> tensor<64x64xf16>
  %s = trt.slice %c start <n[0:4], 0> size <32, 64> stride <1, 1> : (tensor<64x64xf16>) -> tensor<32x64xf16>
  %y = trt.matmul %s, %c : (tensor<32x64xf16>, tensor<64x64xf16>) -> tensor<32x64xf16>
  return %y : tensor<32x64xf16>
}