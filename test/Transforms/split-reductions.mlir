// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-split-reductions | FileCheck %s
// RUN: trt-opt %s --trt-set-target=target=host --trt-split-reductions \
// RUN:   | FileCheck %s --check-prefix=HOST

// HOST: module
// HOST-NOT: trt.reshape

// The partial sums are in FP32, since they could overflow FP16.
// CHECK-LABEL: @one_long_row
// CHECK:      trt.reduce sum {{.*}} axes [1] : (tensor<1024x4096xf32>)
// CHECK:      %[[TOTAL:.*]] = trt.reduce sum {{.*}} axes [0] : (tensor<1024xf32>)
// CHECK-NEXT: trt.cast relaxed %[[TOTAL]] to f16
func.func @one_long_row(%x: tensor<4194304xf16>) -> tensor<1xf16> {
  %0 = trt.reduce sum %x axes [0] : (tensor<4194304xf16>) -> tensor<1xf16>
  return %0 : tensor<1xf16>
}

// Many rows fill the GPU, a short one is not worth a launch, and a mean of
// integers would be rounded twice.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: trt.reduce sum %arg0
// CHECK-NEXT: trt.reduce sum %arg1
// CHECK-NEXT: trt.reduce mean %arg2
// CHECK-NEXT: return
func.func @left_alone(%many: tensor<512x65536xf32>, %short: tensor<4096xf32>, %integers: tensor<4194304xi32>)
    -> (tensor<512x1xf32>, tensor<1xf32>, tensor<1xi32>) {
  %0 = trt.reduce sum %many axes [1] : (tensor<512x65536xf32>) -> tensor<512x1xf32>
  %1 = trt.reduce sum %short axes [0] : (tensor<4096xf32>) -> tensor<1xf32>
  %2 = trt.reduce mean %integers axes [0] : (tensor<4194304xi32>) -> tensor<1xi32>
  return %0, %1, %2 : tensor<512x1xf32>, tensor<1xf32>, tensor<1xi32>
}

// The division compares the maxima of eight pieces itself.
// CHECK-LABEL: @range
// CHECK:         trt.reduce max {{.*}} (tensor<8x8192xf32>)
// CHECK-COUNT-7: trt.elementwise max
// CHECK-NOT:     trt.reduce
// CHECK:         trt.elementwise div
func.func @range(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %0 = trt.reduce max %x axes [0] : (tensor<65536xf32>) -> tensor<1xf32>
  %1 = trt.elementwise div %x, %0 : (tensor<65536xf32>, tensor<1xf32>) -> tensor<65536xf32>
  return %1 : tensor<65536xf32>
}

// A normalization of few, long rows takes the moments of pieces, and then of those.
// CHECK-LABEL: @long_normalization
// CHECK:      %[[MEAN:.*]], %[[VARIANCE:.*]] = kernel.moments
// CHECK:      kernel.moments
// CHECK-NOT:  trt.normalize
func.func @long_normalization(%x: tensor<2x1048576xf16>) -> tensor<2x1048576xf16> {
  %0 = trt.normalize %x axes [1] {epsilon = 1.0e-5 : f32} : (tensor<2x1048576xf16>) -> tensor<2x1048576xf16>
  return %0 : tensor<2x1048576xf16>
}

// No number of pieces divides this length, so the row is padded and the mean is a sum.
// CHECK-LABEL: @prime_length
// CHECK:      trt.pad fill
// CHECK:      trt.reduce sum
// CHECK:      trt.reduce sum
// CHECK:      trt.elementwise div
func.func @prime_length(%x: tensor<1000003xf32>) -> tensor<1xf32> {
  %0 = trt.reduce mean %x axes [0] : (tensor<1000003xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @long_softmax
// CHECK:      kernel.sum_exp {{.*}} (tensor<2x25x4096xf16>)
// CHECK:      kernel.sum_exp {{.*}} (tensor<2x25xf32>, tensor<2x25xf32>)
// CHECK-NOT:  trt.softmax
func.func @long_softmax(%x: tensor<2x100003xf16>) -> tensor<2x100003xf16> {
  %0 = trt.softmax %x {axis = 1} : (tensor<2x100003xf16>) -> tensor<2x100003xf16>
  return %0 : tensor<2x100003xf16>
}

!image = tensor<2x56x56x64xf16>
!small = tensor<2x7x7x64xf16>
!filters = tensor<64x3x3x1xf16>
!means = tensor<2x1x1x64xf16>

// The kernel of a depthwise convolution can take the means of bands of whole rows.
// CHECK-LABEL: @bands
// CHECK:      trt.reduce mean {{.*}} axes [1, 2] : (tensor<{{[0-9]+x[0-9]+}}x56x64xf32>)
// CHECK:      %[[MEANS:.*]] = trt.reduce mean {{.*}} axes [1] : (tensor<2x{{[0-9]+}}x1x64xf32>)
// CHECK-NEXT: trt.cast relaxed %[[MEANS]] to f16
func.func @bands(%x: !image, %w: !filters) -> !means {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 64, channels_last}
      : (!image, !filters) -> !image
  %1 = trt.activation relu %0 : (!image) -> !image
  %2 = trt.reduce mean %1 axes [1, 2] : (!image) -> !means
  return %2 : !means
}

// CHECK-LABEL: @one_band
// CHECK-NEXT: trt.convolution
// CHECK-NEXT: trt.reduce mean
// CHECK-NEXT: return
func.func @one_band(%x: !small, %w: !filters) -> !means {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 64, channels_last}
      : (!small, !filters) -> !small
  %1 = trt.reduce mean %0 axes [1, 2] : (!small) -> !means
  return %1 : !means
}
