// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-prepare-contractions | FileCheck %s

// The GEMM follows the indices itself, so no matrix is copied.
// CHECK-LABEL: @checked
// CHECK-NOT:   trt.gather
// CHECK:       kernel.gemm {{.*}} : (tensor<3x40x64xf16>, tensor<5x32x64xf16>, tensor<3xi32>)
func.func @checked(%x: tensor<3x40x64xf16>, %i: tensor<3xi64>) -> tensor<3x40x32xf16> {
  %w = trt.constant dense_resource<w> : tensor<5x64x32xf16>
  %min = trt.constant dense<-5> : tensor<1xi64>
  %max = trt.constant dense<4> : tensor<1xi64>
  %0 = trt.check %i, %min, %max, "no such matrix" : (tensor<3xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xi64>
  %1 = trt.gather slices %w, %0 {axis = 0} : (tensor<5x64x32xf16>, tensor<3xi64>) -> tensor<3x64x32xf16>
  %2 = trt.matmul %x, %1 : (tensor<3x40x64xf16>, tensor<3x64x32xf16>) -> tensor<3x40x32xf16>
  return %2 : tensor<3x40x32xf16>
}

// An index past the end stands for a matrix of zeros.
// CHECK-LABEL: @unchecked
// CHECK:       trt.gather
func.func @unchecked(%x: tensor<3x40x64xf16>, %i: tensor<3xi64>) -> tensor<3x40x32xf16> {
  %w = trt.constant dense_resource<w> : tensor<5x64x32xf16>
  %0 = trt.gather slices %w, %i {axis = 0} : (tensor<5x64x32xf16>, tensor<3xi64>) -> tensor<3x64x32xf16>
  %1 = trt.matmul %x, %0 : (tensor<3x40x64xf16>, tensor<3x64x32xf16>) -> tensor<3x40x32xf16>
  return %1 : tensor<3x40x32xf16>
}
