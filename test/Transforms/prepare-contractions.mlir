// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-prepare-contractions \
// RUN:   | FileCheck %s --check-prefixes=CHECK,TF32
// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-prepare-contractions=tf32=false \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FP32

!x = tensor<64x64xf16>

// CHECK-LABEL: @transpose_is_a_view
// CHECK-NEXT: kernel.gemm %arg0, %arg1 {{.*}}rhs_view = #kernel.view<start = <0>, sizes = <64, 64>, strides = <64, 1>>
func.func @transpose_is_a_view(%a: !x, %b: !x) -> !x {
  %0 = trt.transpose %b [1, 0] : (!x) -> !x
  %1 = trt.matmul %a, %0 : (!x, !x) -> !x
  return %1 : !x
}

// TMA needs rows that start at multiples of 16 bytes.
// CHECK-LABEL: @odd_rows_are_padded
// CHECK-NEXT: %[[A:.*]] = kernel.pack aligned %arg0
// CHECK: kernel.gemm %[[A]], %arg1 {{.*}}sizes = <64, 13>, strides = <16, 1>
func.func @odd_rows_are_padded(%a: tensor<64x13xf16>, %b: tensor<13x64xf16>) -> !x {
  %0 = trt.matmul %a, %b : (tensor<64x13xf16>, tensor<13x64xf16>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @few_rows
// CHECK: kernel.skinny_gemm {{.*}}bits = 16
func.func @few_rows(%a: tensor<16x64xf16>) -> tensor<16x64xf16> {
  %w = trt.constant dense<0.5> : !x
  %0 = trt.matmul %a, %w : (tensor<16x64xf16>, !x) -> tensor<16x64xf16>
  return %0 : tensor<16x64xf16>
}

!wide = tensor<64x64xf32>

// CHECK-LABEL: @fp32
// TF32:  kernel.gemm
// FP32:  trt.matmul %arg0, %arg1 :
// CHECK: trt.matmul {{.*}} {trt.full_precision}
func.func @fp32(%a: !wide, %b: !wide) -> (!wide, !wide) {
  %0 = trt.matmul %a, %b : (!wide, !wide) -> !wide
  %1 = trt.matmul %b, %a {trt.full_precision} : (!wide, !wide) -> !wide
  return %0, %1 : !wide, !wide
}

// The host computes this once.
// CHECK-LABEL: @constants
// CHECK: trt.matmul
func.func @constants() -> !x {
  %w = trt.constant dense<0.5> : !x
  %0 = trt.matmul %w, %w : (!x, !x) -> !x
  return %0 : !x
}
