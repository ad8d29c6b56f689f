// RUN: trt-opt %s --split-input-file --trt-fuse --trt-convert-to-plan \
// RUN:   | trt-opt --split-input-file --pass-pipeline='builtin.module(gpu.module(trt-convert-to-linalg))' \
// RUN:   | FileCheck %s

!x = tensor<4x8xf16>

// A broadcast is an index of 0. FP16 is computed in FP32, and rounded to be stored.
// CHECK-LABEL: plan.program @broadcast
// CHECK:      linalg.generic {{.*}} ["parallel", "parallel"]
// CHECK:        %[[X:.*]] = kernel.extract %arg0 <"$0"[0:3], "$1"[0:7]> : tensor<4x8xf16> -> f32
// CHECK-NEXT:   %[[ROW:.*]] = kernel.extract %arg1 <0, "$1"[0:7]>
// CHECK-NEXT:   arith.addf %[[X]], %[[ROW]] : f32
// CHECK:      linalg.generic
// CHECK:        arith.truncf {{.*}} to f16
func.func @broadcast(%x: !x, %row: tensor<1x8xf16>) -> !x {
  %0 = trt.elementwise add %x, %row : (!x, tensor<1x8xf16>) -> !x
  return %0 : !x
}

// -----

// CHECK-LABEL: plan.program @reduction
// CHECK:      %[[TRANSPOSED:.*]] = linalg.generic
// CHECK:        kernel.extract %arg0 <"$1"[0:3], "$0"[0:7]>
// CHECK:      %[[ZERO:.*]] = kernel.splat(0.000000e+00 : f32) : tensor<8x1xf32>
// CHECK-NEXT: linalg.generic {{.*}} "reduction"]} {{.*}} outs(%[[ZERO]] :
// CHECK:        %[[TERM:.*]] = kernel.extract %[[TRANSPOSED]]
// CHECK-NEXT:   arith.addf %out, %[[TERM]]
func.func @reduction(%x: tensor<4x8xf32>) -> tensor<8x1xf32> {
  %0 = trt.transpose %x [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %1 = trt.reduce sum %0 axes [1] : (tensor<8x4xf32>) -> tensor<8x1xf32>
  return %1 : tensor<8x1xf32>
}

// -----

!x = tensor<64x64xf16>

// A root for tensor cores is left to its schedule, and only its epilogue is converted.
// CHECK-LABEL: plan.program @gemm
// CHECK: %[[GEMM:.*]] = kernel.gemm
// CHECK: linalg.generic
// CHECK:   kernel.extract %[[GEMM]]
// CHECK:   arith.maximumf
func.func @gemm(%x: !x) -> !x {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  return %1 : !x
}
