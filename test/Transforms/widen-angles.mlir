// RUN: trt-opt %s --trt-widen-angles | FileCheck %s

!positions = tensor<5x1xf16>
!angles = tensor<5x4xf16>

// CHECK-LABEL: @rotary_table
// CHECK-NEXT: %[[POSITIONS:.*]] = trt.cast %arg0 to f32
// CHECK-NEXT: %[[STEPS:.*]] = trt.cast %arg1 to f32
// CHECK-NEXT: %[[ANGLES:.*]] = trt.matmul %[[POSITIONS]], %[[STEPS]]
// CHECK-NEXT: %[[COSINES:.*]] = trt.unary cos %[[ANGLES]]
// CHECK-NEXT: trt.cast %[[COSINES]] to f16
func.func @rotary_table(%ids: tensor<5x1xi64>, %steps: tensor<1x4xf16>) -> !angles {
  %0 = trt.cast %ids to f16 : (tensor<5x1xi64>) -> !positions
  %1 = trt.matmul %0, %steps : (!positions, tensor<1x4xf16>) -> !angles
  %2 = trt.unary cos %1 : (!angles) -> !angles
  return %2 : !angles
}

// A long sum needs the tensor cores.
// CHECK-LABEL: @layer
// CHECK-NOT: f32
func.func @layer(%x: tensor<5x64xf16>, %w: tensor<64x4xf16>) -> !angles {
  %0 = trt.matmul %x, %w : (tensor<5x64xf16>, tensor<64x4xf16>) -> !angles
  %1 = trt.unary sin %0 : (!angles) -> !angles
  return %1 : !angles
}
