// RUN: trt-opt %s --split-input-file --trt-split-weights --trt-carry-weight-program | FileCheck %s

!x = tensor<2xf32>

// The bias needs no work, but gets a slot, so that a refit writes it too.
// CHECK-LABEL: @refittable
// CHECK-DAG:  kernel.weight 0
// CHECK-DAG:  kernel.weight 1
// CHECK:      func.func @weights() {{.*}} attributes {kernel.target = #host}
// CHECK:        %[[ROOT:.*]] = trt.unary sqrt
// CHECK-NEXT:   %[[BIAS:.*]] = trt.constant dense_resource<bias>
// CHECK-NEXT:   return %[[ROOT]], %[[BIAS]]
// CHECK:      func.func @refit() -> (tensor<2xf32>, tensor<2xf32>) {
// CHECK:        %[[ROOT:.*]] = trt.unary sqrt
// CHECK-NEXT:   %[[BIAS:.*]] = trt.constant dense_resource<bias>
// CHECK-NEXT:   return %[[ROOT]], %[[BIAS]]
module attributes {kernel.target = #kernel.target<"sm_90">, plan.refittable} {
  func.func @refittable(%x: !x) -> !x {
    %variance = trt.constant dense_resource<variance> : !x
    %bias = trt.constant dense_resource<bias> : !x
    %0 = trt.unary sqrt %variance : (!x) -> !x
    %1 = trt.elementwise div %x, %0 : (!x, !x) -> !x
    %2 = trt.elementwise add %1, %bias : (!x, !x) -> !x
    return %2 : !x
  }
}

// -----

!x = tensor<2xf32>

// CHECK-LABEL: @not_refittable
// CHECK:     func.func @weights
// CHECK-NOT: @refit
func.func @not_refittable(%x: !x) -> !x {
  %variance = trt.constant dense<[1.0, 2.0]> : !x
  %0 = trt.unary sqrt %variance : (!x) -> !x
  %1 = trt.elementwise div %x, %0 : (!x, !x) -> !x
  return %1 : !x
}
