// RUN: trt-opt %s --trt-quantize-activations='ranges=*:127' --trt-quantize-weights | FileCheck %s
// RUN: trt-opt %s --trt-quantize-activations='fp8 ranges=*:448' --trt-quantize-weights \
// RUN:   | FileCheck %s --check-prefix=FP8

// Without calibrated activations, the weights are left alone.
// RUN: trt-opt %s --trt-quantize-weights | FileCheck %s --check-prefix=FLOAT
// FLOAT: @main
// FLOAT-NOT: quantize

// Weights take the type of the activations, with a scale for each column.
// CHECK:      %[[W:.*]] = trt.constant {{.*}} : tensor<2x3xf32>
// CHECK:      trt.reduce max {{.*}} axes [0]
// CHECK:      %[[Q:.*]] = trt.quantize %[[W]], %[[SCALES:.*]] to i8 : (tensor<2x3xf32>, tensor<1x3xf32>)
// CHECK-NEXT: %[[DQ:.*]] = trt.dequantize %[[Q]], %[[SCALES]]
// CHECK-NEXT: trt.matmul %{{.*}}, %[[DQ]]
// FP8: trt.quantize {{.*}} to f8E4M3FN : (tensor<2x3xf32>,
func.func @main(%x: tensor<4x2xf32>) -> tensor<4x3xf32> {
  %w = trt.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %0 = trt.matmul %x, %w : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}
