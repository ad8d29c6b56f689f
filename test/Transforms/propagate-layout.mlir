// RUN: trt-opt %s --trt-propagate-layout | FileCheck %s

!x = tensor<2x3x8x8xf32>
!w = tensor<3x3x3x3xf32>

// The transposes between the convolutions cancel, and the softmax follows its axis.
// CHECK-LABEL: @chain
// CHECK:      %[[X:.*]] = trt.transpose %arg0 [0, 2, 3, 1]
// CHECK:      %[[FIRST:.*]] = trt.convolution %[[X]], {{.*}}channels_last{{.*}} -> tensor<2x8x8x3xf32>
// CHECK-NEXT: %[[RELU:.*]] = trt.activation relu %[[FIRST]]
// CHECK:      %[[SECOND:.*]] = trt.convolution %[[RELU]], {{.*}}channels_last
// CHECK-NEXT: %[[SOFTMAX:.*]] = trt.softmax %[[SECOND]] {axis = 3
// CHECK-NEXT: %[[Y:.*]] = trt.transpose %[[SOFTMAX]] [0, 3, 1, 2]
// CHECK-NEXT: return %[[Y]]
func.func @chain(%x: !x, %w: !w) -> !x {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 1} : (!x, !w) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  %2 = trt.convolution %1, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 1} : (!x, !w) -> !x
  %3 = trt.softmax %2 {axis = 1} : (!x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @transpose_that_moves_nothing
// CHECK-NEXT: trt.reshape %arg0 to <2, 1, 3>
// CHECK-NEXT: return
func.func @transpose_that_moves_nothing(%x: tensor<2x3x1xf32>) -> tensor<2x1x3xf32> {
  %0 = trt.transpose %x [0, 2, 1] : (tensor<2x3x1xf32>) -> tensor<2x1x3xf32>
  return %0 : tensor<2x1x3xf32>
}

// A GEMM reads a transpose as a view, so it sinks no further.
// CHECK-LABEL: @gemm
// CHECK-NEXT: %[[T:.*]] = trt.transpose %arg0 [1, 0]
// CHECK-NEXT: trt.matmul %[[T]], %arg0
// CHECK-NEXT: return
func.func @gemm(%x: tensor<2x3xf32>) -> tensor<3x3xf32> {
  %0 = trt.transpose %x [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = trt.matmul %0, %x : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// An input in another layout is read out of order. What is computed keeps its own.
// CHECK-LABEL: @strided_input
// CHECK:      %[[T:.*]] = trt.transpose %arg1 [1, 0]
// CHECK-NEXT: %[[SUM:.*]] = trt.elementwise add %{{.*}}, %[[T]]
// CHECK-NEXT: return %[[SUM]]
func.func @strided_input(%x: tensor<3x3xf32>, %y: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = trt.matmul %x, %x : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = trt.transpose %y [1, 0] : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %2 = trt.elementwise add %0, %1 : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  return %2 : tensor<3x3xf32>
}
