// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-fold-normalizations | FileCheck %s

!x = tensor<64x128xf16>
!w = tensor<128x128xf16>
!row = tensor<1x128xf16>

// The second matmul reads what the first one stores. The norm leaves partial
// sums of that and of its squares, and centres the weights' columns.
// CHECK-LABEL: @layer_norm
// CHECK:         %[[X:.*]] = trt.matmul %arg0,
// CHECK-NOT:     trt.normalize
// CHECK-COUNT-2: trt.reduce sum {{.*}}kernel.partial
// CHECK:         trt.reduce mean {{.*}} axes [0] : (tensor<128x128xf64>)
// CHECK:         trt.matmul %[[X]],
func.func @layer_norm(%a: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %gamma = trt.constant dense<2.0> : !row
  %beta = trt.constant dense<0.25> : !row
  %0 = trt.matmul %a, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %2 = trt.elementwise mul %1, %gamma : (!x, !row) -> !x
  %3 = trt.elementwise add %2, %beta : (!x, !row) -> !x
  %4 = trt.matmul %3, %w : (!x, !w) -> !x
  return %4 : !x
}

// An RMS norm needs only the squares.
// CHECK-LABEL: @rms_norm
// CHECK:     %[[X:.*]] = trt.matmul %arg0,
// CHECK:     kernel.partial
// CHECK-NOT: {{kernel.partial|trt.reduce mean|trt.normalize}}
// CHECK:     trt.matmul %[[X]],
func.func @rms_norm(%a: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %a, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32, rms} : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  return %2 : !x
}

// The epilogue that adds the normalized rows computes them again.
// CHECK-LABEL: @residual
// CHECK-NOT: trt.normalize
// CHECK:     %[[ROWS:.*]] = trt.cast relaxed {{.*}}kernel.recomputed
// CHECK:     trt.elementwise add %{{.*}}, %[[ROWS]] :
func.func @residual(%a: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %a, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  %3 = trt.elementwise add %2, %1 : (!x, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @no_gemm_before
// CHECK: trt.normalize
func.func @no_gemm_before(%a: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.normalize %a axes [1] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %1 = trt.matmul %0, %w : (!x, !w) -> !x
  return %1 : !x
}

// CHECK-LABEL: @rows_are_an_output
// CHECK: trt.normalize
func.func @rows_are_an_output(%a: !x) -> (!x, !x) {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %a, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  return %1, %2 : !x, !x
}

// CHECK-LABEL: @weights_are_an_input
// CHECK: trt.normalize
func.func @weights_are_an_input(%a: !x, %v: !w) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %a, %w : (!x, !w) -> !x
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (!x) -> !x
  %2 = trt.matmul %1, %v : (!x, !w) -> !x
  return %2 : !x
}

!wide = tensor<128x128xf32>

// CHECK-LABEL: @fp32
// CHECK: trt.normalize
func.func @fp32(%a: !wide) -> !wide {
  %w = trt.constant dense<0.5> : !wide
  %0 = trt.matmul %a, %w : (!wide, !wide) -> !wide
  %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (!wide) -> !wide
  %2 = trt.matmul %1, %w : (!wide, !wide) -> !wide
  return %2 : !wide
}
