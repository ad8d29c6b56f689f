// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-raise-attention | FileCheck %s
// RUN: trt-opt %s --trt-set-target=target=host --trt-raise-attention \
// RUN:   | FileCheck %s --check-prefix=HOST

// HOST: module
// HOST-NOT: kernel.attention

!q = tensor<1x2x16x64xf16>
!k = tensor<1x2x64x16xf16>
!s = tensor<1x2x16x16xf16>

// The scale becomes an attribute, the mask a bias, and the keys' transpose a view.
// CHECK-LABEL: @scaled_and_masked
// CHECK:      %[[BIAS:.*]] = trt.select
// CHECK-NEXT: %[[Y:.*]] = kernel.attention %arg0, %arg1, %arg2, %[[BIAS]] {{.*}}scale = 1.250000e-01
// CHECK-NEXT: trt.transpose %[[Y]] [0, 2, 1, 3]
// CHECK-NEXT: return
func.func @scaled_and_masked(%q: !q, %k: !q, %v: !q, %mask: !s) -> !q {
  %scale = trt.constant dense<8.0> : tensor<1x1x1x1xf16>
  %0 = trt.transpose %k [0, 1, 3, 2] : (!q) -> !k
  %1 = trt.matmul %q, %0 : (!q, !k) -> !s
  %2 = trt.elementwise div %1, %scale : (!s, tensor<1x1x1x1xf16>) -> !s
  %3 = trt.elementwise add %2, %mask : (!s, !s) -> !s
  %4 = trt.softmax %3 {axis = 3} : (!s) -> !s
  %5 = trt.matmul %4, %v : (!s, !q) -> !q
  return %5 : !q
}

// What is no scale, bias or mask becomes a function of `kernel.scores`, in FP32.
// CHECK-LABEL: @score_function
// CHECK:      %[[S:.*]] = kernel.scores
// CHECK-NEXT: %[[T:.*]] = trt.activation tanh %[[S]] {{.*}}xf32>
// CHECK:      kernel.attention %arg0, %arg1, %arg2, %[[T]] {{.*}}scale = 8.000000e+00
func.func @score_function(%q: !q, %k: !q, %v: !q) -> !q {
  %cap = trt.constant dense<8.0> : tensor<1x1x1x1xf16>
  %0 = trt.transpose %k [0, 1, 3, 2] : (!q) -> !k
  %1 = trt.matmul %q, %0 : (!q, !k) -> !s
  %2 = trt.activation tanh %1 : (!s) -> !s
  %3 = trt.elementwise mul %2, %cap : (!s, tensor<1x1x1x1xf16>) -> !s
  %4 = trt.softmax %3 {axis = 3} : (!s) -> !s
  %5 = trt.matmul %4, %v : (!s, !q) -> !q
  return %5 : !q
}

// CHECK-LABEL: @softmax_over_queries
// CHECK-NOT: kernel.attention
func.func @softmax_over_queries(%q: !q, %k: !k, %v: !q) -> !q {
  %0 = trt.matmul %q, %k : (!q, !k) -> !s
  %1 = trt.softmax %0 {axis = 2} : (!s) -> !s
  %2 = trt.matmul %1, %v : (!s, !q) -> !q
  return %2 : !q
}

!wide = tensor<16x16xf32>

// CHECK-LABEL: @fp32
// CHECK-NOT: kernel.attention
func.func @fp32(%q: !wide, %k: !wide, %v: !wide) -> !wide {
  %0 = trt.matmul %q, %k : (!wide, !wide) -> !wide
  %1 = trt.softmax %0 {axis = 1} : (!wide) -> !wide
  %2 = trt.matmul %1, %v : (!wide, !wide) -> !wide
  return %2 : !wide
}

// FP8 queries and keys are multiplied as they are, and their scales join the attribute.
// The weights are not rounded.
// CHECK-LABEL: @fp8
// CHECK:     kernel.attention %arg0, %arg1, %arg2 {{.*}}scale = 2.500000e-01
// CHECK-NOT: quantize
!q8 = tensor<1x2x16x64xf8E4M3FN>
!s8 = tensor<1x2x16x16xf8E4M3FN>
!scale = tensor<1x1x1x1xf16>
func.func @fp8(%q8: !q8, %k8: !q8, %v: !q) -> !q {
  %half = trt.constant dense<0.5> : !scale
  %unit = trt.constant dense<0.00390625> : !scale
  %q = trt.dequantize %q8, %half : (!q8, !scale) -> !q
  %k = trt.dequantize %k8, %half : (!q8, !scale) -> !q
  %0 = trt.transpose %k [0, 1, 3, 2] : (!q) -> !k
  %1 = trt.matmul %q, %0 : (!q, !k) -> !s
  %2 = trt.softmax %1 {axis = 3} : (!s) -> !s
  %3 = trt.quantize %2, %unit to f8E4M3FN : (!s, !scale) -> !s8
  %4 = trt.dequantize %3, %unit : (!s8, !scale) -> !s
  %5 = trt.matmul %4, %v : (!s, !q) -> !q
  return %5 : !q
}
