// RUN: trt-opt %s --split-input-file --trt-simplify --trt-fuse | FileCheck %s

!x = tensor<4x64xf16>

// Two GEMMs and their gate are one kernel.
// CHECK-LABEL: @gated_linear_unit
// CHECK-NEXT: kernel.weight
// CHECK-NEXT: kernel.fusion #kernel.skinny_gemm
// CHECK:        %{{.*}}:2 = kernel.skinny_gemm
// CHECK:        trt.activation sigmoid
// CHECK:        kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @gated_linear_unit(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : tensor<64x64xf16>
  %v = trt.constant dense<0.25> : tensor<64x64xf16>
  %0 = trt.matmul %x, %w : (!x, tensor<64x64xf16>) -> !x
  %1 = trt.matmul %x, %v : (!x, tensor<64x64xf16>) -> !x
  %2 = trt.activation sigmoid %0 : (!x) -> !x
  %3 = trt.elementwise mul %2, %1 : (!x, !x) -> !x
  return %3 : !x
}

// -----

!x = tensor<100x64xf16>

// CHECK-LABEL: @concatenation
// CHECK-NEXT: kernel.weight
// CHECK-NEXT: kernel.fusion #kernel.wgmma
// CHECK:        kernel.gemm {{.*}}tail_views
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @concatenation(%x: !x, %y: tensor<100x24xf16>) -> !x {
  %w = trt.constant dense<0.5> : tensor<88x64xf16>
  %0 = trt.concat %y, %x {axis = 1} : (tensor<100x24xf16>, !x) -> tensor<100x88xf16>
  %1 = trt.matmul %0, %w : (tensor<100x88xf16>, tensor<88x64xf16>) -> !x
  return %1 : !x
}

// -----

!y = tensor<2x8x8x64xf16>

// CHECK-LABEL: @projected_shortcut
// CHECK-NEXT: kernel.weight
// CHECK-NEXT: kernel.fusion #kernel.wgmma
// CHECK:        kernel.gemm {{.*}}tail_views = [{{.*}}strides = <8192, 1024, 64, 1>
// CHECK:        kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: trt.reshape
// CHECK-NEXT: return
func.func @projected_shortcut(%t: !y, %x: tensor<2x16x16x32xf16>) -> !y {
  %w = trt.constant dense<0.5> : tensor<64x1x1x64xf16>
  %v = trt.constant dense<0.25> : tensor<64x1x1x32xf16>
  %0 = trt.convolution %t, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!y, tensor<64x1x1x64xf16>) -> !y
  %1 = trt.convolution %x, %v strides [2, 2] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (tensor<2x16x16x32xf16>, tensor<64x1x1x32xf16>) -> !y
  %2 = trt.elementwise add %0, %1 : (!y, !y) -> !y
  return %2 : !y
}

// -----

!x = tensor<2x16x16x32xf16>

// The gate of squeeze-and-excite scales the weights, and the image is read once.
// CHECK-LABEL: @gated_image
// CHECK: kernel.fusion #kernel.map{{.*}} -> tensor<2x32x32xf16>
// CHECK: kernel.fusion #kernel.wgmma{{.*}}(%arg0,
func.func @gated_image(%x: !x, %logits: tensor<2x1x1x32xf16>) -> !x {
  %gate = trt.activation sigmoid %logits : (tensor<2x1x1x32xf16>) -> tensor<2x1x1x32xf16>
  %w = trt.constant dense<0.5> : tensor<32x1x1x32xf16>
  %0 = trt.elementwise mul %x, %gate : (!x, tensor<2x1x1x32xf16>) -> !x
  %1 = trt.convolution %0, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!x, tensor<32x1x1x32xf16>) -> !x
  return %1 : !x
}
