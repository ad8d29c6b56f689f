// RUN: trt-opt %s --trt-narrow-precision | FileCheck %s

!x = tensor<4x4xf32>

// CHECK-LABEL: @squares_stay_wide
// CHECK: trt.matmul {{.*}} -> tensor<4x4xf16>
// CHECK: trt.activation relu {{.*}} -> tensor<4x4xf16>
// CHECK: trt.elementwise mul {{.*}} -> tensor<4x4xf32>
// CHECK: trt.reduce sum {{.*}} -> tensor<4x1xf32>
func.func @squares_stay_wide(%x: !x) -> tensor<4x1xf32> {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  %2 = trt.elementwise mul %1, %1 : (!x, !x) -> !x
  %3 = trt.reduce sum %2 axes [1] : (!x) -> tensor<4x1xf32>
  return %3 : tensor<4x1xf32>
}

// CHECK-LABEL: @masks_stay_wide
// CHECK: trt.elementwise add {{.*}} -> tensor<4x4xf32>
func.func @masks_stay_wide(%x: !x) -> !x {
  %mask = trt.constant dense<-3.0e38> : tensor<1x1xf32>
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.elementwise add %0, %mask : (!x, tensor<1x1xf32>) -> !x
  return %1 : !x
}

// CHECK-LABEL: @tiny_bounds_stay_wide
// CHECK: trt.activation clip {{.*}} -> tensor<4x4xf16>
// CHECK: trt.activation clip {{.*}} -> tensor<4x4xf32>
func.func @tiny_bounds_stay_wide(%x: !x) -> !x {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.activation clip %0 {alpha = 0.0 : f32, beta = 6.0 : f32} : (!x) -> !x
  %2 = trt.activation clip %1 {alpha = 1.0e-10 : f32, beta = 1.0 : f32} : (!x) -> !x
  return %2 : !x
}
