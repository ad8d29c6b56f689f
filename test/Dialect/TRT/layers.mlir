// RUN: trt-opt %s --split-input-file --verify-diagnostics | trt-opt | FileCheck %s

// CHECK-LABEL: @roundtrip
func.func @roundtrip(%x: tensor<2x4x8xf32>, %w: tensor<4x3x4xf32>, %at: tensor<2x1x5xf32>,
                     %s: tensor<1x4x1xf32>, %z: tensor<1x1x1xui4>, %n: tensor<2x4x1xi32>) {
  // CHECK: trt.deconvolution %arg0, %arg1 strides [2] dilations [1] crop <1>, <-1> {groups = 2 : i64}
  %0 = trt.deconvolution %x, %w strides [2] dilations [1] crop <1>, <-1> {groups = 2}
      : (tensor<2x4x8xf32>, tensor<4x3x4xf32>) -> tensor<2x6x18xf32>
  // CHECK: trt.sample cubic reflect %arg0 at %arg2 axes [2] {coefficient = -5.000000e-01 : f32}
  %1 = trt.sample cubic reflect %x at %at axes [2] {coefficient = -0.5 : f32}
      : (tensor<2x4x8xf32>, tensor<2x1x5xf32>) -> tensor<2x4x5xf32>
  // CHECK: %[[Q:.*]] = trt.quantize %arg0, %arg3, %arg4 to ui4
  %2 = trt.quantize %x, %s, %z to ui4
      : (tensor<2x4x8xf32>, tensor<1x4x1xf32>, tensor<1x1x1xui4>) -> tensor<2x4x8xui4>
  // CHECK: trt.dequantize %[[Q]], %arg3 :
  %3 = trt.dequantize %2, %s : (tensor<2x4x8xui4>, tensor<1x4x1xf32>) -> tensor<2x4x8xf32>
  // CHECK: trt.bitcast %arg0 to i32
  %4 = trt.bitcast %x to i32 : (tensor<2x4x8xf32>) -> tensor<2x4x8xi32>
  // CHECK: trt.random normal <2, 3> {seed = 7 : i64}
  %5 = trt.random normal <2, 3> {seed = 7} : tensor<2x3xf32>
  // CHECK: %[[KEY:.*]] = trt.draw repeatable "noise" : tensor<i64>
  %key = trt.draw repeatable "noise" : tensor<i64>
  // CHECK: trt.random uniform <4> key(%[[KEY]] : tensor<i64>) {seed = 7 : i64}
  %drawn = trt.random uniform <4> key(%key : tensor<i64>) {seed = 7} : tensor<4xf32>
  // CHECK: trt.ragged_softmax %arg0, %arg5 {axis = 2 : i64}
  %6 = trt.ragged_softmax %x, %n {axis = 2} : (tensor<2x4x8xf32>, tensor<2x4x1xi32>) -> tensor<2x4x8xf32>
  return
}

// -----

func.func @deconvolution(%a: tensor<1x4x8xf32>, %b: tensor<3x2x2xf32>) {
  // expected-error @below {{expected the number of input channels to be 3, got 4}}
  // expected-error @below {{failed to infer}}
  %0 = trt.deconvolution %a, %b strides [1] dilations [1] crop <0>, <0> {groups = 1}
      : (tensor<1x4x8xf32>, tensor<3x2x2xf32>) -> tensor<1x2x9xf32>
  return
}

// -----

func.func @deconvolution(%a: tensor<1x3x2xf32>, %b: tensor<3x2x2xf32>) {
  // expected-error @below {{expected a cropped size of at least 1, got -1}}
  // expected-error @below {{failed to infer}}
  %0 = trt.deconvolution %a, %b strides [1] dilations [1] crop <2>, <2> {groups = 1}
      : (tensor<1x3x2xf32>, tensor<3x2x2xf32>) -> tensor<1x2x1xf32>
  return
}

// -----

func.func @sample(%a: tensor<4xi32>, %b: tensor<8xf32>) {
  // expected-error @below {{expected float elements, got i32}}
  // expected-error @below {{failed to infer}}
  %0 = trt.sample linear zero %a at %b axes [0]
      : (tensor<4xi32>, tensor<8xf32>) -> tensor<8xi32>
  return
}

// -----

func.func @sample(%a: tensor<4x4xf32>, %b: tensor<8x1xf32>) {
  // expected-error @below {{expected 1 entries in 'axes', got 2}}
  // expected-error @below {{failed to infer}}
  %0 = trt.sample linear zero %a at %b axes [0, 1]
      : (tensor<4x4xf32>, tensor<8x1xf32>) -> tensor<8x1xf32>
  return
}

// -----

func.func @quantize(%a: tensor<4xf32>, %b: tensor<1xf32>, %c: tensor<1xui8>) {
  // expected-error @below {{expected a zero point of type i8, got ui8}}
  // expected-error @below {{failed to infer}}
  %0 = trt.quantize %a, %b, %c to i8
      : (tensor<4xf32>, tensor<1xf32>, tensor<1xui8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize(%a: tensor<4xf32>, %b: tensor<1xf32>) {
  // expected-error @below {{expected a type of 2 to 16 bits, got i32}}
  // expected-error @below {{failed to infer}}
  %0 = trt.quantize %a, %b to i32
      : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xi32>
  return
}

// -----

func.func @dequantize(%a: tensor<4xi8>, %b: tensor<3xf32>) {
  // expected-error @below {{expected sizes that broadcast on axis 0, got 4 and 3}}
  // expected-error @below {{failed to infer}}
  %0 = trt.dequantize %a, %b
      : (tensor<4xi8>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @bitcast(%a: tensor<4xf32>) {
  // expected-error @below {{expected a type of 32 bits, got i16}}
  // expected-error @below {{failed to infer}}
  %0 = trt.bitcast %a to i16
      : (tensor<4xf32>) -> tensor<4xi16>
  return
}

// -----

func.func @shift(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{expected integer elements, got f32}}
  // expected-error @below {{failed to infer}}
  %0 = trt.elementwise shift_left %a, %b
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @ragged_softmax(%a: tensor<2x3xf32>, %b: tensor<2x3xi32>) {
  // expected-error @below {{expected the bounds' size on axis 1 to be 1, got 3}}
  // expected-error @below {{failed to infer}}
  %0 = trt.ragged_softmax %a, %b {axis = 1}
      : (tensor<2x3xf32>, tensor<2x3xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<1x8x50x50xf32>, %boxes: tensor<9x5xf32>, %images: tensor<9xi64>) {
  // expected-error @+2 {{expected four coordinates and an image for each region}}
  // expected-error @+1 {{failed to infer}}
  %0 = trt.roi_align %x, %boxes, %images {bins = array<i64: 7, 7>, scale = 0.25 : f32}
      : (tensor<1x8x50x50xf32>, tensor<9x5xf32>, tensor<9xi64>) -> tensor<9x8x7x7xf32>
  return
}
