// RUN: trt-opt %s --trt-hoist-slices | FileCheck %s

!x = tensor<2x50x8xf32>
!w = tensor<1x8x8xf32>
!row = tensor<2x1x8xf32>

// Both the residual and the branch need only the last row.
// CHECK-LABEL: @last_row
// CHECK:      %[[ROW:.*]] = trt.slice %arg0 start <0, 49, 0> size <2, 1, 8>
// CHECK-NEXT: %[[H:.*]] = trt.matmul %[[ROW]], %arg1
// CHECK-NEXT: %[[NORMAL:.*]] = trt.normalize %[[H]]
// CHECK-NEXT: %[[BRANCH:.*]] = trt.matmul %[[NORMAL]], %arg1
// CHECK-NEXT: %[[Y:.*]] = trt.elementwise add %[[H]], %[[BRANCH]]
// CHECK-NEXT: return %[[Y]]
func.func @last_row(%x: !x, %w: !w) -> !row {
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [2] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  %3 = trt.elementwise add %0, %2 : (!x, !x) -> !x
  %4 = trt.slice %3 start <0, 49, 0> size <2, 1, 8> stride <1, 1, 1> : (!x) -> !row
  return %4 : !row
}

// A softmax mixes the rows, and another result needs them all.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: trt.matmul %arg0
// CHECK-NEXT: trt.softmax
// CHECK-NEXT: trt.slice
// CHECK-NEXT: trt.matmul
// CHECK-NEXT: trt.slice
func.func @left_alone(%x: !x, %w: !w) -> (!row, !row, !x) {
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.softmax %0 {axis = 1} : (!x) -> !x
  %2 = trt.slice %1 start <0, 49, 0> size <2, 1, 8> stride <1, 1, 1> : (!x) -> !row
  %3 = trt.matmul %x, %w : (!x, !w) -> !x
  %4 = trt.slice %3 start <0, 49, 0> size <2, 1, 8> stride <1, 1, 1> : (!x) -> !row
  return %2, %4, %3 : !row, !row, !x
}

// The row is known only after the matmul has run.
// CHECK-LABEL: @late_position
// CHECK-NEXT: trt.matmul %arg0
func.func @late_position(%x: !x, %w: !w, %position: tensor<1xi64>) -> !row {
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  trt.read_dims %position as <i[0:49]> : tensor<1xi64>
  %1 = trt.slice %0 start <0, i[0:49], 0> size <2, 1, 8> stride <1, 1, 1> : (!x) -> !row
  return %1 : !row
}
