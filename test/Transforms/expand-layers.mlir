// RUN: trt-opt %s --trt-expand-layers | FileCheck %s

// Each of the two phases gets its own filters, of half the taps.
// CHECK-LABEL: @strided
// CHECK: trt.convolution %arg0, %{{.*}} strides [1] dilations [1] pad <1>, <1>
// CHECK-SAME: tensor<10x3x2xf32>
// CHECK: trt.slice {{.*}} start <0, 1, 0> size <1, 2 * n, 5>
// CHECK-NOT: trt.deconvolution
func.func @strided(%x: tensor<1x3x?xf32, #trt.shape<1, 3, n>>, %w: tensor<3x5x4xf32>)
    -> tensor<1x5x?xf32, #trt.shape<1, 5, 2 * n>> {
  %0 = trt.deconvolution %x, %w strides [2] dilations [1] crop <1>, <1> {groups = 1}
      : (tensor<1x3x?xf32, #trt.shape<1, 3, n>>, tensor<3x5x4xf32>) -> tensor<1x5x?xf32, #trt.shape<1, 5, 2 * n>>
  return %0 : tensor<1x5x?xf32, #trt.shape<1, 5, 2 * n>>
}

// With a stride of 1, dilation stays, and the crop comes off the padding.
// CHECK-LABEL: @dilated
// CHECK: trt.convolution %arg0, %{{.*}} strides [1] dilations [2] pad <3>, <4>
func.func @dilated(%x: tensor<1x3x8xf32>, %w: tensor<3x5x3xf32>) -> tensor<1x5x11xf32> {
  %0 = trt.deconvolution %x, %w strides [1] dilations [2] crop <1>, <0> {groups = 1}
      : (tensor<1x3x8xf32>, tensor<3x5x3xf32>) -> tensor<1x5x11xf32>
  return %0 : tensor<1x5x11xf32>
}

// CHECK-LABEL: @ragged
// CHECK: %[[INSIDE:.*]] = trt.elementwise less
// CHECK: %[[MASKED:.*]] = trt.select %[[INSIDE]], %arg0
// CHECK: %[[WEIGHTS:.*]] = trt.softmax %[[MASKED]]
// CHECK: trt.select %[[INSIDE]], %[[WEIGHTS]]
func.func @ragged(%x: tensor<2x3xf32>, %bounds: tensor<2x1xi32>) -> tensor<2x3xf32> {
  %0 = trt.ragged_softmax %x, %bounds {axis = 1} : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @plain_softmax_is_left_alone
// CHECK-NEXT: trt.softmax %arg0
// CHECK-NEXT: return
func.func @plain_softmax_is_left_alone(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = trt.softmax %x {axis = 1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
