// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-reshape-matmuls | FileCheck %s

// Rows of 257 halves would have to be copied before a GEMM could read them.
// CHECK-LABEL: @misaligned_matrix
// CHECK:      trt.elementwise mul
// CHECK-NEXT: trt.reduce sum {{.*}} axes [1] : (tensor<5000x257x1xf32>)
// CHECK-NOT:  trt.matmul
func.func @misaligned_matrix(%x: tensor<5000x257xf16>, %v: tensor<257x1xf16>) -> tensor<5000x1xf16> {
  %0 = trt.matmul %x, %v : (tensor<5000x257xf16>, tensor<257x1xf16>) -> tensor<5000x1xf16>
  return %0 : tensor<5000x1xf16>
}

// The pieces' sums are not rounded before they are added.
// CHECK-LABEL: @gram_matrix
// CHECK:      trt.matmul {{.*}} -> tensor<128x64x64xf16>
// CHECK-NEXT: trt.cast relaxed {{.*}} to f32 {trt.unrounded}
// CHECK-NEXT: trt.reduce sum {{.*}} axes [0]
func.func @gram_matrix(%x: tensor<64x262144xf16>) -> tensor<64x64xf16> {
  %0 = trt.transpose %x [1, 0] : (tensor<64x262144xf16>) -> tensor<262144x64xf16>
  %1 = trt.matmul %x, %0 : (tensor<64x262144xf16>, tensor<262144x64xf16>) -> tensor<64x64xf16>
  return %1 : tensor<64x64xf16>
}

// CHECK-LABEL: @left_alone
// CHECK-NEXT: trt.matmul %arg0, %arg1
func.func @left_alone(%x: tensor<5000x256xf16>, %v: tensor<256x1xf16>) -> tensor<5000x1xf16> {
  %0 = trt.matmul %x, %v : (tensor<5000x256xf16>, tensor<256x1xf16>) -> tensor<5000x1xf16>
  return %0 : tensor<5000x1xf16>
}
