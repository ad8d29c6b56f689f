// RUN: trt-opt %s --trt-fuse --trt-lower | FileCheck %s

!x = tensor<1x64xf16>
!w = tensor<64x128xf16>
!row = tensor<1x64xf16>
!half = tensor<1x32xf16>
!past = tensor<?x64xf16, #trt.shape<p, 64>>
!present = tensor<?x64xf16, #trt.shape<p + 1, 64>>

// The GEMM has the halves of a head as its two results. Its first 32 positions give two elements
// of the keys each, and the others two of the values.
// CHECK-LABEL: plan.program @rotation
// CHECK:       plan.launch @skinny_gemm_0 {{.*}} writes(%{{[0-9]+}}, %{{[0-9]+}})
// CHECK:       func.func @skinny_gemm
// CHECK-SAME:    kernel.places = [
// CHECK-SAME:      <0, [[COLUMN:"\$2"\[0:63\]]] + 32 * floordiv([[COLUMN]], 32), is_nonnegative(-floordiv([[COLUMN]], 32))>
// CHECK-SAME:      <0, [[COLUMN]] + 32 * floordiv([[COLUMN]], 32) + 32, is_nonnegative(-floordiv([[COLUMN]], 32))>]
// CHECK-SAME:    kernel.places = [
// CHECK-SAME:      <0, [[COLUMN]] + 32 * floordiv([[COLUMN]], 32) - 64, is_nonnegative(floordiv([[COLUMN]], 32) - 1)>
// CHECK-SAME:      <0, [[COLUMN]] + 32 * floordiv([[COLUMN]], 32) - 32, is_nonnegative(floordiv([[COLUMN]], 32) - 1)>]
// CHECK:         :2 = kernel.skinny_gemm
func.func @rotation(%x: !x, %keys: !past, %values: !past) -> (!present, !present) {
  %w = trt.constant dense<1.0> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> tensor<1x128xf16>
  %k = trt.slice %0 start <0, 0> size <1, 64> stride <1, 1> : (tensor<1x128xf16>) -> !row
  %v = trt.slice %0 start <0, 64> size <1, 64> stride <1, 1> : (tensor<1x128xf16>) -> !row
  %low = trt.slice %k start <0, 0> size <1, 32> stride <1, 1> : (!row) -> !half
  %high = trt.slice %k start <0, 32> size <1, 32> stride <1, 1> : (!row) -> !half
  %swapped = trt.concat %high, %low {axis = 1} : (!half, !half) -> !row
  %turned = trt.elementwise sub %k, %swapped : (!row, !row) -> !row
  %1 = trt.concat %keys, %turned {axis = 0} : (!past, !row) -> !present
  %2 = trt.concat %values, %v {axis = 0} : (!past, !row) -> !present
  return %1, %2 : !present, !present
}
