// RUN: trt-opt %s --trt-pin-precision='layers=head*:f32' \
// RUN:   --trt-quantize-activations='ranges=x:63.5,*:127' --trt-raise-idioms \
// RUN:   --trt-quantize-weights | FileCheck %s
// RUN: trt-opt %s --trt-quantize-activations='fp8 ranges=*:448' | FileCheck %s --check-prefix=FP8
// RUN: not trt-opt %s --trt-quantize-activations='ranges=x:-1' 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: expected a positive, finite range for tensor 'x', got -1

!x = tensor<1x2x4xf32>
!w = tensor<2x2x1xf32>

// The batch norm's factor goes into the weights before they are rounded, and
// the add reads the same narrow tensor as the convolution.
// CHECK-LABEL: @identity_block
// CHECK: %[[SCALE:.*]] = trt.constant dense<5.000000e-01>
// CHECK: %[[Q:.*]] = trt.quantize %arg0, %[[SCALE]] to i8
// CHECK: %[[X:.*]] = trt.dequantize %[[Q]], %[[SCALE]] :
// CHECK: trt.reduce max {{.*}} axes [1, 2]
// CHECK: trt.quantize {{.*}} to i8 : (tensor<2x2x1xf32>, tensor<2x1x1xf32>)
// CHECK: %[[W:.*]] = trt.dequantize
// CHECK: %[[Y:.*]] = trt.convolution %[[X]], %[[W]]
// CHECK: trt.elementwise add %[[Y]], %[[X]]
// FP8-LABEL: @identity_block
// FP8: %[[SCALE:.*]] = trt.constant dense<1.000000e+00>
// FP8: trt.quantize %arg0, %[[SCALE]] to f8E4M3FN
func.func @identity_block(%x: !x {trt.name = "x"}) -> !x {
  %w = trt.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : !w
  %factor = trt.constant dense<[[[2.0], [3.0]]]> : tensor<1x2x1xf32>
  %0 = trt.convolution %x, %w strides [1] dilations [1] pad <0>, <0> {groups = 1} : (!x, !w) -> !x
  %1 = trt.elementwise mul %0, %factor : (!x, tensor<1x2x1xf32>) -> !x
  %2 = trt.elementwise add %1, %x : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: @projection_block
// CHECK: %[[FIRST:.*]] = trt.convolution
// CHECK: %[[Q:.*]] = trt.quantize %[[FIRST]]
// CHECK: %[[RESIDUAL:.*]] = trt.dequantize %[[Q]]
// CHECK: %[[SECOND:.*]] = trt.convolution
// CHECK: trt.elementwise add %[[SECOND]], %[[RESIDUAL]]
func.func @projection_block(%x: !x, %y: !x) -> !x {
  %w = trt.constant dense<2.0> : !w
  %0 = trt.convolution %x, %w strides [1] dilations [1] pad <0>, <0> {groups = 1} : (!x, !w) -> !x
  %1 = trt.convolution %y, %w strides [1] dilations [1] pad <0>, <0> {groups = 1} : (!x, !w) -> !x
  %2 = trt.elementwise add %1, %0 : (!x, !x) -> !x
  return %2 : !x
}

// Pinned layers, products without weights and depthwise convolutions.
// CHECK-LABEL: @left_alone
// CHECK-NOT: quantize
func.func @left_alone(%x: !x, %m: tensor<2x2xf32>) -> (!x, tensor<2x2xf32>) {
  %taps = trt.constant dense<2.0> : tensor<2x1x1xf32>
  %w = trt.constant dense<2.0> : tensor<2x2xf32>
  %0 = trt.convolution %x, %taps strides [1] dilations [1] pad <0>, <0> {groups = 2} : (!x, tensor<2x1x1xf32>) -> !x
  %1 = trt.matmul %m, %m : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = trt.matmul %1, %w : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32> loc("head/fc[0]")
  %3 = trt.matmul %2, %w {trt.precision = f16} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0, %3 : !x, tensor<2x2xf32>
}
