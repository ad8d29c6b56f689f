// RUN: trt-opt %s --trt-normalize-control-flow | FileCheck %s

!v = tensor<2xf32>
!a = tensor<?xf32, #trt.shape<a>>
!b = tensor<?xf32, #trt.shape<b>>

// CHECK-LABEL: @axes
// CHECK: trt.loop <i> count <5> concat [0] : () -> tensor<5x2xf32>
// CHECK: trt.slice %arg0 start <0, -i + 4> size <2, 1>
// CHECK: trt.yield
// CHECK: trt.slice {{.*}} start <4, 0> size <5, 2> stride <-1, 1>
// CHECK-NEXT: trt.transpose
func.func @axes(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %0 = trt.loop <i> count <5> over(%x) along [reverse 1] concat [reverse 1]
      : (tensor<2x5xf32>) -> tensor<2x5xf32> {
  ^bb0(%column: !v):
    trt.yield %column : !v
  }
  return %0 : tensor<2x5xf32>
}

// Nothing proves that the tensor is long enough, so each iteration asserts it.
// CHECK-LABEL: @iterator_of_unknown_length
// CHECK-NEXT: trt.loop
// CHECK-NEXT: trt.assert {{.*}}"expected an iterator within {} elements, got one at {}"
func.func @iterator_of_unknown_length(%a: !a, %b: !b) -> !b {
  %0 = trt.loop <i> count <b> over(%a) along [0] concat [0] : (!a) -> !b {
  ^bb0(%element: tensor<f32>):
    trt.yield %element : tensor<f32>
  }
  return %0 : !b
}

// CHECK-LABEL: @recurrence_is_left_alone
// CHECK-NEXT: %[[LAST:.*]] = trt.loop <i> count <3> from(%arg0)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: trt.unary exp
// CHECK-NEXT: trt.yield
// CHECK-NEXT: }
// CHECK-NEXT: return %[[LAST]]
func.func @recurrence_is_left_alone(%v: !v) -> !v {
  %0 = trt.loop <i> count <3> from(%v) : (!v) -> !v {
  ^bb0(%state: !v):
    %1 = trt.unary exp %state : (!v) -> !v
    trt.yield %1 : !v
  }
  return %0 : !v
}
