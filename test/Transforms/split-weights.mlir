// RUN: trt-opt %s --split-input-file --trt-split-weights | FileCheck %s

!x = tensor<2xf32>

// Two uses share a slot.
// CHECK-LABEL: @work_on_constants
// CHECK-NEXT: %[[FIRST:.*]] = kernel.weight 0
// CHECK-NEXT: trt.elementwise mul %arg0, %[[FIRST]]
// CHECK-NEXT: kernel.weight 0
// CHECK:      func.func @weights() -> tensor<2xf32> attributes {kernel.target = #host}
// CHECK-NEXT: %[[W:.*]] = trt.constant
// CHECK-NEXT: %[[ROOT:.*]] = trt.unary sqrt %[[W]]
// CHECK-NEXT: return %[[ROOT]]
func.func @work_on_constants(%x: !x) -> !x {
  %w = trt.constant dense<[1.0, 2.0]> : !x
  %0 = trt.unary sqrt %w : (!x) -> !x
  %1 = trt.elementwise mul %x, %0 : (!x, !x) -> !x
  %2 = trt.elementwise add %1, %0 : (!x, !x) -> !x
  return %2 : !x
}

// -----

!x = tensor<8x2xf32>

// A constant needs no work, and its broadcast would only take more memory.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: trt.constant
// CHECK-NEXT: trt.broadcast
// CHECK-NOT: @weights
func.func @left_alone(%x: !x) -> !x {
  %w = trt.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %0 = trt.broadcast %w to <8, 2> : (tensor<1x2xf32>) -> !x
  %1 = trt.elementwise add %x, %0 : (!x, !x) -> !x
  return %1 : !x
}
