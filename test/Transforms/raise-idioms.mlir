// RUN: trt-opt %s --trt-raise-idioms | FileCheck %s

!x = tensor<2x8xf32>
!row = tensor<2x1xf32>
!one = tensor<1x1xf32>

// CHECK-LABEL: @gelu_erf
// CHECK-NEXT: trt.activation gelu_erf %arg0
// CHECK-NEXT: return
func.func @gelu_erf(%x: !x) -> !x {
  %root = trt.constant dense<1.4142135> : !one
  %one = trt.constant dense<1.0> : !one
  %half = trt.constant dense<0.5> : !one
  %0 = trt.elementwise div %x, %root : (!x, !one) -> !x
  %1 = trt.unary erf %0 : (!x) -> !x
  %2 = trt.elementwise add %1, %one : (!x, !one) -> !x
  %3 = trt.elementwise mul %x, %2 : (!x, !x) -> !x
  %4 = trt.elementwise mul %3, %half : (!x, !one) -> !x
  return %4 : !x
}

// CHECK-LABEL: @almost_gelu
// CHECK-NOT: trt.activation
func.func @almost_gelu(%x: !x) -> !x {
  %slope = trt.constant dense<0.707> : !one
  %one = trt.constant dense<1.0> : !one
  %half = trt.constant dense<0.5> : !one
  %0 = trt.elementwise mul %x, %slope : (!x, !one) -> !x
  %1 = trt.unary erf %0 : (!x) -> !x
  %2 = trt.elementwise add %1, %one : (!x, !one) -> !x
  %3 = trt.elementwise mul %x, %2 : (!x, !x) -> !x
  %4 = trt.elementwise mul %3, %half : (!x, !one) -> !x
  return %4 : !x
}

// CHECK-LABEL: @gelu_tanh
// CHECK-NEXT: trt.activation gelu_tanh %arg0
// CHECK-NEXT: return
func.func @gelu_tanh(%x: !x) -> !x {
  %three = trt.constant dense<3.0> : !one
  %cubic = trt.constant dense<0.044715> : !one
  %slope = trt.constant dense<0.7978846> : !one
  %one = trt.constant dense<1.0> : !one
  %half = trt.constant dense<0.5> : !one
  %0 = trt.elementwise pow %x, %three : (!x, !one) -> !x
  %1 = trt.elementwise mul %cubic, %0 : (!one, !x) -> !x
  %2 = trt.elementwise add %1, %x : (!x, !x) -> !x
  %3 = trt.elementwise mul %slope, %2 : (!one, !x) -> !x
  %4 = trt.activation tanh %3 : (!x) -> !x
  %5 = trt.elementwise add %one, %4 : (!one, !x) -> !x
  %6 = trt.elementwise mul %x, %half : (!x, !one) -> !x
  %7 = trt.elementwise mul %6, %5 : (!x, !x) -> !x
  return %7 : !x
}

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: trt.normalize %arg0 axes [1] {epsilon = 2.500000e-01 : f32}
// CHECK-NEXT: return
func.func @layer_norm(%x: !x) -> !x {
  %two = trt.constant dense<2.0> : !one
  %epsilon = trt.constant dense<0.25> : !one
  %0 = trt.reduce mean %x axes [1] : (!x) -> !row
  %1 = trt.elementwise sub %x, %0 : (!x, !row) -> !x
  %2 = trt.elementwise pow %1, %two : (!x, !one) -> !x
  %3 = trt.reduce mean %2 axes [1] : (!x) -> !row
  %4 = trt.elementwise add %3, %epsilon : (!row, !one) -> !row
  %5 = trt.unary sqrt %4 : (!row) -> !row
  %6 = trt.elementwise div %1, %5 : (!x, !row) -> !x
  return %6 : !x
}

// CHECK-LABEL: @rms_norm
// CHECK-NEXT: trt.normalize rms %arg0 axes [1]
// CHECK-NEXT: return
func.func @rms_norm(%x: !x) -> !x {
  %epsilon = trt.constant dense<0.25> : !one
  %0 = trt.elementwise mul %x, %x : (!x, !x) -> !x
  %1 = trt.reduce mean %0 axes [1] : (!x) -> !row
  %2 = trt.elementwise add %epsilon, %1 : (!one, !row) -> !row
  %3 = trt.unary sqrt %2 : (!row) -> !row
  %4 = trt.unary recip %3 : (!row) -> !row
  %5 = trt.elementwise mul %4, %x : (!row, !x) -> !x
  return %5 : !x
}

// CHECK-LABEL: @softmax
// CHECK-NEXT: trt.softmax %arg0 {axis = 1 : i64}
// CHECK-NEXT: return
func.func @softmax(%x: !x) -> !x {
  %0 = trt.reduce max %x axes [1] : (!x) -> !row
  %1 = trt.elementwise sub %x, %0 : (!x, !row) -> !x
  %2 = trt.unary exp %1 : (!x) -> !x
  %3 = trt.reduce sum %2 axes [1] : (!x) -> !row
  %4 = trt.elementwise div %2, %3 : (!x, !row) -> !x
  return %4 : !x
}

// CHECK-LABEL: @global_pool
// CHECK-NEXT: trt.reduce mean %arg0 axes [1]
func.func @global_pool(%x: !x) -> !row {
  %0 = trt.pool average %x window [1, 8] strides [1, 8] dilations [1, 1] pad <0, 0>, <0, 0> : (!x) -> !row
  return %0 : !row
}

!image = tensor<1x4x8xf32>
!channels = tensor<1x4x1xf32>

// CHECK-LABEL: @batch_norm
// CHECK: %[[SCALE:.*]] = trt.reshape %{{.*}} to <4, 1, 1>
// CHECK-NEXT: %[[FILTER:.*]] = trt.elementwise mul %{{.*}}, %[[SCALE]]
// CHECK-NEXT: %[[PRODUCT:.*]] = trt.convolution %arg0, %[[FILTER]]
// CHECK-NEXT: %[[SCALED:.*]] = trt.elementwise mul
// CHECK-NEXT: %[[BIAS:.*]] = trt.elementwise add %[[SCALED]]
// CHECK-NEXT: trt.elementwise add %[[PRODUCT]], %[[BIAS]]
// CHECK-NEXT: return
func.func @batch_norm(%x: !image) -> !image {
  %filter = trt.constant dense_resource<filter> : tensor<4x4x1xf32>
  %bias = trt.constant dense_resource<bias> : !channels
  %variance = trt.constant dense_resource<variance> : !channels
  %shift = trt.constant dense_resource<shift> : !channels
  %scale = trt.unary sqrt %variance : (!channels) -> !channels
  %0 = trt.convolution %x, %filter strides [1] dilations [1] pad <0>, <0> {groups = 1}
      : (!image, tensor<4x4x1xf32>) -> !image
  %1 = trt.elementwise add %0, %bias : (!image, !channels) -> !image
  %2 = trt.elementwise mul %scale, %1 : (!channels, !image) -> !image
  %3 = trt.elementwise add %2, %shift : (!image, !channels) -> !image
  return %3 : !image
}

// CHECK-LABEL: @scale_by_row
// CHECK: %[[PRODUCT:.*]] = trt.matmul
// CHECK-NEXT: trt.elementwise mul %[[PRODUCT]]
func.func @scale_by_row(%x: !x) -> !x {
  %weights = trt.constant dense_resource<weights> : tensor<8x8xf32>
  %scale = trt.constant dense_resource<scale> : !row
  %0 = trt.matmul %x, %weights : (!x, tensor<8x8xf32>) -> !x
  %1 = trt.elementwise mul %0, %scale : (!x, !row) -> !x
  return %1 : !x
}

// Scaling the weights by what a branch gives would be work for every run.
// CHECK-LABEL: @scale_from_a_branch
// CHECK: %[[PRODUCT:.*]] = trt.matmul
// CHECK-NEXT: trt.elementwise mul %[[PRODUCT]]
func.func @scale_from_a_branch(%x: tensor<?x8xf32, #trt.shape<n, 8>>, %a: tensor<1x8xf32>,
                               %b: tensor<1x8xf32>) -> tensor<?x8xf32, #trt.shape<n, 8>> {
  %weights = trt.constant dense_resource<weights> : tensor<8x8xf32>
  %scale = trt.if <is_zero(n - 1)> -> tensor<1x8xf32> {
    trt.yield %a : tensor<1x8xf32>
  } else {
    trt.yield %b : tensor<1x8xf32>
  }
  %0 = trt.matmul %x, %weights
      : (tensor<?x8xf32, #trt.shape<n, 8>>, tensor<8x8xf32>) -> tensor<?x8xf32, #trt.shape<n, 8>>
  %1 = trt.elementwise mul %0, %scale
      : (tensor<?x8xf32, #trt.shape<n, 8>>, tensor<1x8xf32>) -> tensor<?x8xf32, #trt.shape<n, 8>>
  return %1 : tensor<?x8xf32, #trt.shape<n, 8>>
}
