// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-raise-attention --trt-prepare-contractions \
// RUN:   | FileCheck %s

!q = tensor<1x2x2048x64xf16>
!k = tensor<1x2x64x2048xf16>
!s = tensor<1x2x2048x2048xf16>
!shared = tensor<1x1x2048x2048xf16>

// A bias that all heads share may be a mask, so it gets spans.
// CHECK-LABEL: @shared_by_heads
// CHECK:      %[[SPANS:.*]] = trt.pool max
// CHECK:      kernel.attention {{.*}}%[[SPANS]]
func.func @shared_by_heads(%q: !q, %k: !k, %v: !q, %mask: !shared) -> !q {
  %0 = trt.matmul %q, %k : (!q, !k) -> !s
  %1 = trt.elementwise add %0, %mask : (!s, !shared) -> !s
  %2 = trt.softmax %1 {axis = 3} : (!s) -> !s
  %3 = trt.matmul %2, %v : (!s, !q) -> !q
  return %3 : !q
}

// The sum of a row and a column is computed in the kernel, and hides no key.
// CHECK-LABEL: @outer_sum
// CHECK-NOT:  trt.reduce
// CHECK:      trt.elementwise add {{.*}}kernel.recomputed
// CHECK-NOT:  trt.pad
// CHECK:      kernel.attention
func.func @outer_sum(%q: !q, %k: !k, %v: !q, %rows: tensor<1x2x2048x1xf16>, %columns: tensor<1x2x1x2048xf16>) -> !q {
  %bias = trt.elementwise add %rows, %columns : (tensor<1x2x2048x1xf16>, tensor<1x2x1x2048xf16>) -> !s
  %0 = trt.matmul %q, %k : (!q, !k) -> !s
  %1 = trt.elementwise add %0, %bias : (!s, !s) -> !s
  %2 = trt.softmax %1 {axis = 3} : (!s) -> !s
  %3 = trt.matmul %2, %v : (!s, !q) -> !q
  return %3 : !q
}
