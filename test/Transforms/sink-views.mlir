// RUN: trt-opt %s --trt-sink-views | FileCheck %s

!v = tensor<2xf32>
!a = tensor<?xf32, #trt.shape<a>>

// CHECK-LABEL: @views
// CHECK: trt.if
// CHECK-NEXT: trt.constant
// CHECK-NEXT: trt.broadcast
// CHECK-NEXT: trt.elementwise add
func.func @views(%v: !v, %a: !a) -> !v {
  %0 = trt.constant dense<1.0> : tensor<1xf32>
  %1 = trt.broadcast %0 to <2> : (tensor<1xf32>) -> !v
  %2 = trt.if <is_zero(a)> -> !v {
    %3 = trt.elementwise add %v, %1 : (!v, !v) -> !v
    trt.yield %3 : !v
  } else {
    trt.yield %v : !v
  }
  return %2 : !v
}

// Arithmetic stays outside, where it runs once.
// CHECK-LABEL: @work
// CHECK-NEXT: %[[EXP:.*]] = trt.unary exp
// CHECK-NEXT: trt.loop
// CHECK-NEXT: ^bb0
// CHECK-NEXT: trt.elementwise add %{{.*}}, %[[EXP]]
func.func @work(%v: !v) -> !v {
  %0 = trt.unary exp %v : (!v) -> !v
  %1 = trt.loop <i> count <3> from(%v) : (!v) -> !v {
  ^bb0(%state: !v):
    %2 = trt.elementwise add %state, %0 : (!v, !v) -> !v
    trt.yield %2 : !v
  }
  return %1 : !v
}
