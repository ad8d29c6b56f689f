// RUN: trt-opt %s --split-input-file --trt-fuse --trt-convert-to-plan | FileCheck %s

// Both branches write one buffer, and the integer that they choose is a tensor.
// CHECK-LABEL: plan.program @branches
// CHECK-NOT: plan.read_back
// CHECK: plan.device_if
// CHECK-NEXT: plan.copy <8> %{{.*}} to %[[CHOSEN:.*]]
// CHECK-NEXT: } else {
// CHECK-NEXT: plan.copy <8> %{{.*}} to %[[CHOSEN]]
func.func @branches(%flag: tensor<i64>) -> tensor<i64> {
  trt.read_dims %flag as <c[0:1]> : tensor<i64>
  trt.if <c[0:1]> binds <n> {
    trt.yield with <3>
  } else {
    trt.yield with <5>
  }
  %n = trt.dims <n> shape [] : tensor<i64>
  return %n : tensor<i64>
}

// -----

// CHECK-LABEL: plan.program @counted
// CHECK-NOT: plan.read_back
// CHECK: plan.device_while
func.func @counted(%count: tensor<i64>, %x: tensor<4xf32>) -> tensor<4xf32> {
  trt.read_dims %count as <n> : tensor<i64>
  %y = trt.loop <i> count <n> from(%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%v: tensor<4xf32>):
    %0 = trt.unary neg %v : (tensor<4xf32>) -> tensor<4xf32>
    trt.yield %0 : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// Only the host can fail a run, and only the branch that is taken may do so.
// CHECK-LABEL: plan.program @checked
// CHECK: plan.read_back
// CHECK: plan.if
func.func @checked(%flag: tensor<i64>, %x: tensor<?xf32, #trt.shape<n>>) -> tensor<i64> {
  trt.read_dims %flag as <c[0:1]> : tensor<i64>
  trt.if <c[0:1]> {
    trt.assert <is_zero(n - 1)>, "expected one element"
    trt.yield
  } else {
    trt.yield
  }
  return %flag : tensor<i64>
}
