// RUN: trt-opt %s --trt-merge-siblings | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!b = tensor<1x8xf32>

// CHECK-LABEL: @queries_and_keys
// CHECK:      %[[W:.*]] = trt.concat {{.*}} -> tensor<8x16xf32>
// CHECK-NEXT: %[[GEMM:.*]] = trt.matmul %arg0, %[[W]]
// CHECK-NEXT: %[[BIAS:.*]] = trt.constant {{.*}} : tensor<1x16xf32>
// CHECK-NEXT: %[[BOTH:.*]] = trt.elementwise add %[[GEMM]], %[[BIAS]]
// CHECK-NEXT: %[[Q:.*]] = trt.slice %[[BOTH]] start <0, 0> size <4, 8>
// CHECK-NEXT: %[[K:.*]] = trt.slice %[[BOTH]] start <0, 8> size <4, 8>
// CHECK-NEXT: return %[[Q]], %[[K]]
func.func @queries_and_keys(%x: !x) -> (!x, !x) {
  %w = trt.constant dense<1.0> : !w
  %b = trt.constant dense<2.0> : !b
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %q = trt.elementwise add %0, %b : (!x, !b) -> !x
  %v = trt.constant dense<3.0> : !w
  %c = trt.constant dense<4.0> : !b
  %1 = trt.matmul %x, %v : (!x, !w) -> !x
  %k = trt.elementwise add %1, %c : (!x, !b) -> !x
  return %q, %k : !x, !x
}

// Whisper's keys have no bias.
// CHECK-LABEL: @one_bias
// CHECK:      %[[GEMM:.*]] = trt.matmul {{.*}} -> tensor<4x16xf32>
// CHECK-NOT:  trt.matmul
// CHECK:      trt.elementwise add %[[GEMM]]
func.func @one_bias(%x: !x) -> (!x, !x) {
  %w = trt.constant dense<1.0> : !w
  %v = trt.constant dense<3.0> : !w
  %b = trt.constant dense<2.0> : !b
  %k = trt.matmul %x, %w : (!x, !w) -> !x
  %0 = trt.matmul %x, %v : (!x, !w) -> !x
  %q = trt.elementwise add %b, %0 : (!b, !x) -> !x
  return %k, %q : !x, !x
}

// One epilogue combines the two, so the slices cost no kernel.
// CHECK-LABEL: @gates
// CHECK: trt.matmul {{.*}} -> tensor<4x16xf32>
// CHECK-NOT: trt.matmul
func.func @gates(%x: !x) -> !x {
  %w = trt.constant dense<1.0> : !w
  %v = trt.constant dense<3.0> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %x, %v : (!x, !w) -> !x
  %2 = trt.activation sigmoid %0 : (!x) -> !x
  %3 = trt.elementwise mul %2, %1 : (!x, !x) -> !x
  return %3 : !x
}

// A slice would part each GEMM from its activation.
// CHECK-LABEL: @separate_epilogues
// CHECK-COUNT-2: trt.matmul {{.*}} -> tensor<4x8xf32>
func.func @separate_epilogues(%x: !x) -> (!x, !x) {
  %w = trt.constant dense<1.0> : !w
  %v = trt.constant dense<3.0> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %x, %v : (!x, !w) -> !x
  %2 = trt.activation sigmoid %0 : (!x) -> !x
  %3 = trt.activation relu %1 : (!x) -> !x
  return %2, %3 : !x, !x
}

// These would have to be joined in every run.
// CHECK-LABEL: @variable_weights
// CHECK-COUNT-2: trt.matmul {{.*}} -> tensor<4x8xf32>
func.func @variable_weights(%x: !x, %w: !w, %v: !w) -> (!x, !x) {
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %x, %v : (!x, !w) -> !x
  return %0, %1 : !x, !x
}
