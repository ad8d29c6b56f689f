// RUN: trt-opt %s --trt-raise-matmuls | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: trt-opt %s --trt-raise-matmuls=f32 | FileCheck %s --check-prefixes=CHECK,ROUNDED

// CHECK-LABEL: @heads_last
// CHECK:       trt.matmul {{.*}} (tensor<3x32x64xf16>, tensor<3x64x48xf16>)
// CHECK:       trt.transpose {{.*}} -> tensor<32x48x3x1xf16>
// CHECK-NOT:   trt.reduce
func.func @heads_last(%a: tensor<32x1x3x64xf16>, %b: tensor<1x48x3x64xf16>) -> tensor<32x48x3x1xf16> {
  %0 = trt.elementwise mul %a, %b : (tensor<32x1x3x64xf16>, tensor<1x48x3x64xf16>) -> tensor<32x48x3x64xf16>
  %1 = trt.reduce sum %0 axes [3] : (tensor<32x48x3x64xf16>) -> tensor<32x48x3x1xf16>
  return %1 : tensor<32x48x3x1xf16>
}

// CHECK-LABEL: @single_precision
// EXACT:       trt.reduce
// ROUNDED:     trt.matmul
func.func @single_precision(%a: tensor<32x1x64xf32>, %b: tensor<1x48x64xf32>) -> tensor<32x48x1xf32> {
  %0 = trt.elementwise mul %a, %b : (tensor<32x1x64xf32>, tensor<1x48x64xf32>) -> tensor<32x48x64xf32>
  %1 = trt.reduce sum %0 axes [2] : (tensor<32x48x64xf32>) -> tensor<32x48x1xf32>
  return %1 : tensor<32x48x1xf32>
}

// Reading the one operand is all the work.
// CHECK-LABEL: @dot_products
// CHECK:       trt.reduce
func.func @dot_products(%a: tensor<32x64xf16>, %b: tensor<1x64xf16>) -> tensor<32x1xf16> {
  %0 = trt.elementwise mul %a, %b : (tensor<32x64xf16>, tensor<1x64xf16>) -> tensor<32x64xf16>
  %1 = trt.reduce sum %0 axes [1] : (tensor<32x64xf16>) -> tensor<32x1xf16>
  return %1 : tensor<32x1xf16>
}
