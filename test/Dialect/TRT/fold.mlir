// RUN: trt-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @inverse_views
// CHECK-NEXT: return %arg0
func.func @inverse_views(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = trt.transpose %x [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = trt.reshape %0 to <6> : (tensor<3x2xf32>) -> tensor<6xf32>
  %2 = trt.reshape %1 to <3, 2> : (tensor<6xf32>) -> tensor<3x2xf32>
  %3 = trt.transpose %2 [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: %[[T:.*]] = trt.transpose %arg0 [2, 1, 0]
// CHECK-NEXT: trt.slice %[[T]] start <7, 0, 0> size <2, 1, 1> stride <-4, 1, 1>
// CHECK-NEXT: trt.broadcast %{{.*}} to <2, 3, 4>
// CHECK-NEXT: return
func.func @chains(%x: tensor<1x1x9xf32>) -> tensor<2x3x4xf32> {
  %0 = trt.transpose %x [1, 2, 0] : (tensor<1x1x9xf32>) -> tensor<1x9x1xf32>
  %1 = trt.transpose %0 [1, 0, 2] : (tensor<1x9x1xf32>) -> tensor<9x1x1xf32>
  %2 = trt.slice %1 start <1, 0, 0> size <4, 1, 1> stride <2, 1, 1> : (tensor<9x1x1xf32>) -> tensor<4x1x1xf32>
  %3 = trt.slice %2 start <3, 0, 0> size <2, 1, 1> stride <-2, 1, 1> : (tensor<4x1x1xf32>) -> tensor<2x1x1xf32>
  %4 = trt.broadcast %3 to <2, 3, 1> : (tensor<2x1x1xf32>) -> tensor<2x3x1xf32>
  %5 = trt.broadcast %4 to <2, 3, 4> : (tensor<2x3x1xf32>) -> tensor<2x3x4xf32>
  return %5 : tensor<2x3x4xf32>
}

// Equal types do not make unnamed sizes equal.
// CHECK-LABEL: @unnamed_sizes
// CHECK-NEXT: trt.reshape
func.func @unnamed_sizes(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = trt.reshape %x to <a, b> : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @literals
// CHECK-NEXT: trt.constant dense<{{\[}}[1, 4], [2, 5], [3, 6]]>
// CHECK-NEXT: return
func.func @literals() -> tensor<3x2xi64> {
  %0 = trt.dims <1, 2, 3, 4, 5, 6> shape [2, 3] : tensor<2x3xi64>
  %1 = trt.transpose %0 [1, 0] : (tensor<2x3xi64>) -> tensor<3x2xi64>
  trt.assert <1>, "holds"
  return %1 : tensor<3x2xi64>
}

// CHECK-LABEL: @weights
// CHECK: trt.transpose
func.func @weights() -> tensor<9x9xf32> {
  %0 = trt.constant dense_resource<__elided__> : tensor<9x9xf32>
  %1 = trt.transpose %0 [1, 0] : (tensor<9x9xf32>) -> tensor<9x9xf32>
  return %1 : tensor<9x9xf32>
}

// CHECK-LABEL: @scale
// CHECK-NEXT: %[[C:.*]] = trt.constant dense<1.250000e-01> : tensor<1xf32>
// CHECK-NEXT: trt.cast relaxed %[[C]] to f16
func.func @scale() -> tensor<1xf16> {
  %one = trt.constant dense<1.0> : tensor<1xf32>
  %size = trt.constant dense<64> : tensor<1xi64>
  %0 = trt.cast %size to f32 : (tensor<1xi64>) -> tensor<1xf32>
  %1 = trt.unary sqrt %0 : (tensor<1xf32>) -> tensor<1xf32>
  %2 = trt.elementwise div %one, %1 : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
  %3 = trt.cast relaxed %2 to f16 : (tensor<1xf32>) -> tensor<1xf16>
  return %3 : tensor<1xf16>
}

// Adding 0 turns -0 into 0.
// CHECK-LABEL: @identities
// CHECK-NOT: mul
// CHECK: trt.elementwise add %arg0
func.func @identities(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = trt.constant dense<0.0> : tensor<1xf32>
  %one = trt.constant dense<1.0> : tensor<1xf32>
  %0 = trt.elementwise mul %one, %x : (tensor<1xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = trt.elementwise add %0, %zero : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// Only the cast that must round stays.
// CHECK-LABEL: @casts
// CHECK-NEXT: %[[NARROW:.*]] = trt.cast %arg0 to f16
// CHECK-NEXT: %[[ROUNDED:.*]] = trt.cast %[[NARROW]] to f32
// CHECK-NEXT: return %[[ROUNDED]], %arg0, %arg0
func.func @casts(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = trt.cast %x to f16 : (tensor<4xf32>) -> tensor<4xf16>
  %1 = trt.cast %0 to f32 : (tensor<4xf16>) -> tensor<4xf32>
  %2 = trt.cast relaxed %x to f16 : (tensor<4xf32>) -> tensor<4xf16>
  %3 = trt.cast %2 to f32 : (tensor<4xf16>) -> tensor<4xf32>
  %4 = trt.cast %x to f64 : (tensor<4xf32>) -> tensor<4xf64>
  %5 = trt.cast %4 to f32 : (tensor<4xf64>) -> tensor<4xf32>
  return %1, %3, %5 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @rejoined_slices
// CHECK:      %[[SWAPPED:.*]] = trt.concat
// CHECK-NEXT: return %arg0, %[[SWAPPED]]
func.func @rejoined_slices(%x: tensor<5x4xf32>) -> (tensor<5x4xf32>, tensor<5x4xf32>) {
  %0 = trt.slice %x start <0, 0> size <2, 4> stride <1, 1> : (tensor<5x4xf32>) -> tensor<2x4xf32>
  %1 = trt.slice %x start <2, 0> size <3, 4> stride <1, 1> : (tensor<5x4xf32>) -> tensor<3x4xf32>
  %2 = trt.concat %0, %1 {axis = 0} : (tensor<2x4xf32>, tensor<3x4xf32>) -> tensor<5x4xf32>
  %3 = trt.concat %1, %0 {axis = 0} : (tensor<3x4xf32>, tensor<2x4xf32>) -> tensor<5x4xf32>
  return %2, %3 : tensor<5x4xf32>, tensor<5x4xf32>
}
