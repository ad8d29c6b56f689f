// RUN: trt-opt %s --split-input-file --verify-diagnostics --trt-apply-formats | FileCheck %s

// HWC8 in, and CHW4 out.
// CHECK-LABEL: @padded
// CHECK-SAME: %arg0: tensor<2x5x6x8xf16> {kernel.declared_type = tensor<2x3x5x6xf16>, trt.format = 2 : i32}
// CHECK-SAME: -> (tensor<2x1x5x6x4xf16> {kernel.declared_type = tensor<2x3x5x6xf16>, trt.format = 3 : i32})
// CHECK: trt.slice %arg0 start <0, 0, 0, 0> size <2, 5, 6, 3>
// CHECK: trt.transpose {{.*}} [0, 3, 1, 2]
// CHECK: trt.pad fill {{.*}} after <0, 1, 0, 0>
// CHECK: trt.transpose {{.*}} [0, 1, 3, 4, 2]
func.func @padded(%x: tensor<2x3x5x6xf16> {trt.formats = 4 : i32})
    -> (tensor<2x3x5x6xf16> {trt.formats = 8 : i32}) {
  %0 = trt.activation relu %x : (tensor<2x3x5x6xf16>) -> tensor<2x3x5x6xf16>
  return %0 : tensor<2x3x5x6xf16>
}

// -----

// CHECK-LABEL: @linear_wins(%arg0: tensor<3x5x6xf16>
// CHECK-NEXT: return
func.func @linear_wins(%x: tensor<3x5x6xf16> {trt.formats = 5 : i32}) -> tensor<3x5x6xf16> {
  return %x : tensor<3x5x6xf16>
}

// -----

// expected-error @+1 {{none of the formats allowed for "x" suits}}
func.func @no_channels(%x: tensor<5x6xf16> {trt.name = "x", trt.formats = 4 : i32}) -> tensor<5x6xf16> {
  return %x : tensor<5x6xf16>
}
