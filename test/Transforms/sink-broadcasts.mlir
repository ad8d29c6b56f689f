// RUN: trt-opt %s --trt-sink-broadcasts | FileCheck %s

!row = tensor<1x4xf32>
!x = tensor<3x4xf32>

// CHECK-LABEL: @mask
// CHECK-NEXT: %[[LOWEST:.*]] = trt.constant {{.*}} : tensor<1x1xf32>
// CHECK-NEXT: %[[ROW:.*]] = trt.elementwise mul %arg0, %[[LOWEST]] {{.*}} -> tensor<1x4xf32>
// CHECK-NEXT: trt.broadcast %[[ROW]] to <3, 4>
// CHECK-NEXT: return
func.func @mask(%row: !row) -> !x {
  %lowest = trt.constant dense<-1.0e9> : !x
  %0 = trt.broadcast %row to <3, 4> : (!row) -> !x
  %1 = trt.elementwise mul %0, %lowest : (!x, !x) -> !x
  return %1 : !x
}

// No position is below 0, but some are below 1.
// CHECK-LABEL: @comparisons
// CHECK-DAG: %[[ONE:.*]] = trt.constant dense<1>
// CHECK-DAG: trt.constant dense<true>
// CHECK-NOT: greater_equal
// CHECK:     trt.elementwise greater_equal %{{.*}}, %[[ONE]]
// CHECK-NEXT: return
func.func @comparisons() -> (tensor<4xi1>, tensor<4xi1>) {
  %positions = trt.constant dense<[0, 1, 2, 3]> : tensor<4xi64>
  %zero = trt.constant dense<0> : tensor<1xi64>
  %one = trt.constant dense<1> : tensor<1xi64>
  %0 = trt.elementwise greater_equal %positions, %zero : (tensor<4xi64>, tensor<1xi64>) -> tensor<4xi1>
  %1 = trt.elementwise greater_equal %positions, %one : (tensor<4xi64>, tensor<1xi64>) -> tensor<4xi1>
  return %0, %1 : tensor<4xi1>, tensor<4xi1>
}

// A sum counts each repetition.
// CHECK-LABEL: @reduction
// CHECK-NEXT: %[[ALL:.*]] = trt.broadcast %arg0
// CHECK-NEXT: trt.reduce sum %[[ALL]]
func.func @reduction(%row: !row) -> !row {
  %0 = trt.broadcast %row to <3, 4> : (!row) -> !x
  %1 = trt.reduce sum %0 axes [0] : (!x) -> !row
  return %1 : !row
}
