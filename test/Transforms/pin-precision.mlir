// RUN: trt-opt %s --trt-pin-precision='layers=block[0]/*:f32,*:f16' --canonicalize \
// RUN:   --trt-raise-idioms --trt-narrow-precision | FileCheck %s

!x = tensor<4x4xf32>
!h = tensor<4x4xf16>

// The longer pattern wins, and an op's own pin outlives the op.
// CHECK-LABEL: @stays_wide
// CHECK: trt.matmul {{.*}} -> tensor<4x4xf32>
// CHECK: trt.matmul {{.*}} -> tensor<4x4xf16>
// CHECK: trt.softmax {{.*}} -> tensor<4x4xf32>
func.func @stays_wide(%x: !x) -> !x {
  %0 = trt.matmul %x, %x : (!x, !x) -> !x loc("block[0]/fc")
  %1 = trt.matmul %0, %x : (!x, !x) -> !x loc("block[1]/fc")
  %2 = trt.unary exp %1 : (!x) -> !x loc("last")
  %3 = trt.reduce sum %2 axes [1] : (!x) -> tensor<4x1xf32> loc("last")
  %4 = trt.elementwise div %2, %3 {trt.precision = f32} : (!x, tensor<4x1xf32>) -> !x loc("last")
  return %4 : !x
}

// CHECK-LABEL: @becomes_wide
// CHECK: %[[SQUARE:.*]] = trt.elementwise mul {{.*}} -> tensor<4x4xf32>
// CHECK: %[[ROOT:.*]] = trt.unary sqrt %[[SQUARE]]
// CHECK: trt.cast relaxed %[[ROOT]] to f16
func.func @becomes_wide(%x: !h) -> !h {
  %0 = trt.elementwise mul %x, %x : (!h, !h) -> !h loc("block[0]/square")
  %1 = trt.unary sqrt %0 : (!h) -> !h loc("block[0]/root")
  return %1 : !h
}

// CHECK-LABEL: @any_layer_becomes_wide
// CHECK: trt.cumulative sum {{.*}} -> tensor<4x4xf32>
func.func @any_layer_becomes_wide(%x: !h) -> !h {
  %0 = trt.cumulative sum %x {axis = 1} : (!h) -> !h loc("block[0]/totals")
  return %0 : !h
}
