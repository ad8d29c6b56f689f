// RUN: trt-opt %s --split-input-file --trt-fold-quantization --verify-diagnostics | FileCheck %s
// RUN: trt-opt %s --split-input-file --trt-fuse --verify-diagnostics | FileCheck %s --check-prefix=FUSED

!x = tensor<2x8x8x64xi8>
!f = tensor<2x8x8x64xf32>

// CHECK-LABEL: @pointwise_gelu
// CHECK: trt.convolution {{.*}} -> tensor<2x8x8x64xi32>

// One kernel, with bytes on both sides. The weights are quantized by the builder.
// FUSED-LABEL: @pointwise_gelu
// FUSED:      kernel.fusion #kernel.wgmma{{.*}} -> tensor<2x8x8x64xi8>
// FUSED:        kernel.gemm {{.*}}lhs_type = i8{{.*}}run = 16
// FUSED-NOT:    kernel.yield
// FUSED:        trt.dequantize
// FUSED:        trt.activation gelu_erf
// FUSED-NEXT:   trt.quantize
// FUSED-NEXT:   kernel.yield
// FUSED-NEXT: }
// FUSED-NEXT: return
// FUSED-LABEL: @weights
// FUSED:        trt.quantize
func.func @pointwise_gelu(%x: !x, %bias: tensor<1x1x1x64xf32>) -> !x {
  %s = trt.constant dense<0.5> : tensor<1x1x1x1xf32>
  %counts = trt.iota <64, 1, 1, 64> {axis = 0} : tensor<64x1x1x64xi64>
  %w = trt.cast %counts to f32 : (tensor<64x1x1x64xi64>) -> tensor<64x1x1x64xf32>
  %q = trt.quantize %w, %s to i8 : (tensor<64x1x1x64xf32>, tensor<1x1x1x1xf32>) -> tensor<64x1x1x64xi8>
  %0 = trt.dequantize %q, %s : (tensor<64x1x1x64xi8>, tensor<1x1x1x1xf32>) -> tensor<64x1x1x64xf32>
  %1 = trt.dequantize %x, %s : (!x, tensor<1x1x1x1xf32>) -> !f
  %2 = trt.convolution %1, %0 strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!f, tensor<64x1x1x64xf32>) -> !f
  %3 = trt.elementwise add %2, %bias : (!f, tensor<1x1x1x64xf32>) -> !f
  %4 = trt.elementwise add %3, %1 : (!f, !f) -> !f
  %5 = trt.activation gelu_erf %4 : (!f) -> !f
  %6 = trt.quantize %5, %s to i8 : (!f, tensor<1x1x1x1xf32>) -> !x
  return %6 : !x
}

// -----

!f = tensor<32x32xf32>

// CHECK-LABEL: @zero_point
// CHECK:      %[[P:.*]] = trt.matmul {{.*}} -> tensor<32x32xi32>
// CHECK:      trt.reduce sum {{.*}} -> tensor<1x32xi32>
// CHECK:      trt.elementwise sub %[[P]]
// FUSED-LABEL: @zero_point
// FUSED:      kernel.gemm {{.*}}lhs_type = ui8{{.*}}rhs_type = i8
func.func @zero_point(%x: tensor<32x32xui8>, %w: tensor<32x32xi8>, %s: tensor<1x1xf32>,
                      %z: tensor<1x1xui8>) -> !f {
  %0 = trt.dequantize %x, %s, %z : (tensor<32x32xui8>, tensor<1x1xf32>, tensor<1x1xui8>) -> !f
  %1 = trt.dequantize %w, %s : (tensor<32x32xi8>, tensor<1x1xf32>) -> !f
  %2 = trt.matmul %0, %1 : (!f, !f) -> !f
  return %2 : !f
}

// -----

!f = tensor<32x32xf32>

// CHECK-LABEL: @scale_along_the_sum
// CHECK: trt.matmul {{.*}} -> tensor<32x32xf32>
func.func @scale_along_the_sum(%x: tensor<32x32xi8>, %s: tensor<1x32xf32>) -> !f {
  // expected-warning @below {{is not folded, and its GEMM runs in floating point: a scale or zero point changes along its sum}}
  %0 = trt.dequantize %x, %s : (tensor<32x32xi8>, tensor<1x32xf32>) -> !f
  %1 = trt.matmul %0, %0 : (!f, !f) -> !f
  return %1 : !f
}

// -----

// FUSED-LABEL: @normalization
// FUSED-NEXT: kernel.fusion #kernel.reduction{{.*}} -> tensor<32x64xi8>
// FUSED:      kernel.yield
// FUSED-NEXT: }
// FUSED-NEXT: return
func.func @normalization(%x: tensor<32x64xf32>, %s: tensor<1x1xf32>) -> tensor<32x64xi8> {
  %0 = trt.normalize %x axes [1] {epsilon = 1.0e-5 : f32} : (tensor<32x64xf32>) -> tensor<32x64xf32>
  %1 = trt.quantize %0, %s to i8 : (tensor<32x64xf32>, tensor<1x1xf32>) -> tensor<32x64xi8>
  return %1 : tensor<32x64xi8>
}
