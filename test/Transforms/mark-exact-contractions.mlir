// RUN: trt-opt %s --trt-mark-exact-contractions | FileCheck %s

!x = tensor<16x16xf32>

// Only the first GEMM that reads positions is exact.
// CHECK-LABEL: @positions
// CHECK: trt.matmul {{.*}} {trt.full_precision}
// CHECK-NEXT: trt.matmul %{{.*}}, %arg1 :
func.func @positions(%p: tensor<16x16xi64>, %w: !x) -> !x {
  %0 = trt.cast %p to f32 : (tensor<16x16xi64>) -> !x
  %1 = trt.matmul %0, %w : (!x, !x) -> !x
  %2 = trt.matmul %1, %w : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: @first_layer_gives_an_angle
// CHECK-NEXT: trt.matmul {{.*}} {trt.full_precision}
func.func @first_layer_gives_an_angle(%x: !x, %w: !x) -> !x {
  %0 = trt.matmul %x, %w : (!x, !x) -> !x
  %1 = trt.unary sin %0 : (!x) -> !x
  return %1 : !x
}

// A sum of four terms gains nothing from tensor cores. The layer before it reads
// rounded values anyway, so it stays on them.
// CHECK-LABEL: @short_sum_gives_an_index
// CHECK-NEXT: trt.matmul %arg0, %arg0 :
// CHECK-NEXT: trt.matmul %0, %arg1 :
// CHECK-NEXT: trt.matmul %1, %arg2 {trt.full_precision}
func.func @short_sum_gives_an_index(%x: !x, %w: tensor<16x4xf32>, %v: tensor<4x16xf32>) -> tensor<16x16xi64> {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.matmul %0, %w : (!x, tensor<16x4xf32>) -> tensor<16x4xf32>
  %2 = trt.matmul %1, %v : (tensor<16x4xf32>, tensor<4x16xf32>) -> !x
  %3 = trt.cast %2 to i64 : (!x) -> tensor<16x16xi64>
  return %3 : tensor<16x16xi64>
}

// Bytes are exact in any type, and a softmax needs only the unrounded accumulators.
// CHECK-LABEL: @left_alone
// CHECK-NOT: trt.full_precision
func.func @left_alone(%pixels: tensor<16x16xi8>, %w: !x) -> !x {
  %0 = trt.cast %pixels to f32 : (tensor<16x16xi8>) -> !x
  %1 = trt.matmul %0, %w : (!x, !x) -> !x
  %2 = trt.softmax %1 {axis = 1} : (!x) -> !x
  return %2 : !x
}
