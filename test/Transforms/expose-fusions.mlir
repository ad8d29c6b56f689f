// RUN: trt-opt %s --trt-set-target=target=host --trt-form-fusions --trt-expose-fusions | FileCheck %s
// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-form-fusions --trt-expose-fusions | FileCheck %s

// CHECK-LABEL: @asked
// CHECK-SAME:  -> (tensor<4x8xf32>, tensor<4x8xf32> {trt.debug, trt.name = "first (unfused 1)"})
func.func @asked(%x: tensor<4x8xf32>) -> tensor<4x8xf32> attributes {trt.debug_unfused} {
  %0 = trt.softmax %x {axis = 1} : (tensor<4x8xf32>) -> tensor<4x8xf32> loc("first")
  %1 = trt.softmax %0 {axis = 0} : (tensor<4x8xf32>) -> tensor<4x8xf32> loc("second")
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @not_asked
// CHECK-NOT:   trt.debug
func.func @not_asked(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = trt.softmax %x {axis = 1} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = trt.softmax %0 {axis = 0} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}
