// RUN: trt-opt %s | trt-opt | FileCheck %s
// RUN: trt-opt %s --mlir-print-op-generic | trt-opt | FileCheck %s

// CHECK-LABEL: @dims
func.func @dims(%sizes: tensor<2xi64>) {
  // CHECK: trt.dims <n * n - 1, 12, -"a b"[-4:?] + 3, floordiv(n, 6), min(n, 512)>
  %0 = trt.dims <(n + 1) * (n - 1), floordiv(768 * n, 64 * n), 3 - "a b"[-4:?],
                 floordiv(floordiv(n, 2), 3), min(512, n)> shape [5] : tensor<5xi64>
  // CHECK: trt.dims <-9223372036854775808, n - 9223372036854775808, 5> shape
  %1 = trt.dims <-9223372036854775807 - 1, n - 9223372036854775808, select(3, 5, 6)> shape [3] : tensor<3xi64>
  // CHECK: trt.dims <select(-is_zero(n) + 1, 5, 6)> shape
  %2 = trt.dims <select(n, 5, 6)> shape [1] : tensor<1xi64>
  // CHECK: trt.read_dims %arg0 as <rows[?:?], columns[1:8]>
  trt.read_dims %sizes as <rows[?:?], columns[1:8]> : tensor<2xi64>
  // CHECK: trt.assert <is_nonnegative(n - 1)>, "empty"
  trt.assert <is_nonnegative(2 * n - 1)>, "empty"
  return
}

// CHECK-LABEL: @layers
func.func @layers(%x: tensor<?x8x3xf32, #trt.shape<n, 8, 3>>, %w: tensor<4x3x3xf32>, %i: tensor<2x1xi64>) {
  // CHECK: trt.convolution %arg0, %arg1 strides [2] dilations [1] pad <1>, <1> {channels_last, groups = 1 : i64}
  %0 = trt.convolution %x, %w strides [2] dilations [1] pad <1>, <1> {channels_last, groups = 1}
      : (tensor<?x8x3xf32, #trt.shape<n, 8, 3>>, tensor<4x3x3xf32>) -> tensor<?x4x4xf32, #trt.shape<n, 4, 4>>
  // CHECK: trt.pool max %arg1 window [3, 1, 1] strides [2, 1, 1] dilations [1, 1, 1] pad <0, 0, 0>, <0, 0, 0> {round_up}
  %1 = trt.pool max %w window [3, 1, 1] strides [2, 1, 1] dilations [1, 1, 1] pad <0, 0, 0>, <0, 0, 0> {round_up}
      : (tensor<4x3x3xf32>) -> tensor<2x3x3xf32>
  // CHECK: trt.gather nd %arg1, %arg2
  %2 = trt.gather nd %w, %i {axis = 0} : (tensor<4x3x3xf32>, tensor<2x1xi64>) -> tensor<2x3x3xf32>
  // CHECK: trt.scatter nd %arg1, %arg2
  %3 = trt.scatter nd %w, %i, %1 {axis = 0} : (tensor<4x3x3xf32>, tensor<2x1xi64>, tensor<2x3x3xf32>) -> tensor<4x3x3xf32>
  // CHECK: trt.pad reflect %arg1 before <0, 2, -1> after <0, 1, 0>
  %4 = trt.pad reflect %w before <0, 2, -1> after <0, 1, 0> : (tensor<4x3x3xf32>) -> tensor<4x6x2xf32>
  // CHECK: trt.normalize rms %arg1 axes [1, 2]
  %5 = trt.normalize rms %w axes [1, 2] {epsilon = 0.5 : f32} : (tensor<4x3x3xf32>) -> tensor<4x3x3xf32>
  // CHECK: trt.cast relaxed %arg1 to f16
  %6 = trt.cast relaxed %w to f16 : (tensor<4x3x3xf32>) -> tensor<4x3x3xf16>
  return
}

// CHECK-LABEL: @unnamed_sizes
func.func @unnamed_sizes(%a: tensor<?x?xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
  // CHECK: trt.matmul
  %0 = trt.matmul %a, %b : (tensor<?x?xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %1 = trt.elementwise add %0, %a : (tensor<?x4xf32>, tensor<?x?xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}
