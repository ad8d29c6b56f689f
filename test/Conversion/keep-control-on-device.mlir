// RUN: trt-opt %s --trt-keep-control-on-device | FileCheck %s

!x = tensor<4xf32>

// The count and the index become tensors, and only the condition is a symbol.
// CHECK-LABEL: @counted
// CHECK-NOT:  as <n>
// CHECK:      trt.read_dims {{.*}} {plan.on_device}
// CHECK-NEXT: trt.loop <i> while
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<4xf32>, %{{.*}}: tensor<i64>):
// CHECK:        trt.read_dims {{.*}} {plan.on_device}
// CHECK-NEXT:   trt.yield
func.func @counted(%count: tensor<i64>, %x: !x) -> !x {
  trt.read_dims %count as <n> : tensor<i64>
  %y = trt.loop <i> count <n> from(%x) : (!x) -> !x {
  ^bb0(%v: !x):
    %0 = trt.unary neg %v : (!x) -> !x
    trt.yield %0 : !x
  }
  return %y : !x
}

!n = tensor<?xf32, #trt.shape<n>>

// The host must know a size.
// CHECK-LABEL: @shape_depends_on_it
// CHECK-NEXT: trt.read_dims %arg0 as <n> :
// CHECK-NEXT: trt.broadcast
func.func @shape_depends_on_it(%count: tensor<i64>, %x: tensor<1xf32>) -> !n {
  trt.read_dims %count as <n> : tensor<i64>
  %0 = trt.broadcast %x to <n> : (tensor<1xf32>) -> !n
  return %0 : !n
}
