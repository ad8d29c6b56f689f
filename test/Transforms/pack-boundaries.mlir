// RUN: trt-opt %s --trt-pack-boundaries | FileCheck %s

// CHECK-LABEL: @odd_count
// CHECK-SAME: %arg0: tensor<5x1xui8> {kernel.declared_type = tensor<3x3xi4>}
// CHECK-SAME: -> (tensor<3x1xui8> {kernel.declared_type = tensor<3x3xui2>})
// CHECK: trt.elementwise shift_right %arg0
// CHECK: trt.cast {{.*}} to ui2 : (tensor<3x3xi4>)
// CHECK-COUNT-3: trt.elementwise bitwise_or
func.func @odd_count(%x: tensor<3x3xi4>) -> tensor<3x3xui2> {
  %0 = trt.cast %x to ui2 : (tensor<3x3xi4>) -> tensor<3x3xui2>
  return %0 : tensor<3x3xui2>
}

// CHECK-LABEL: @bools_keep_their_bytes(%arg0: tensor<3xi1>) -> tensor<3xi1>
func.func @bools_keep_their_bytes(%x: tensor<3xi1>) -> tensor<3xi1> {
  return %x : tensor<3xi1>
}
