// RUN: trt-opt %s --trt-hoist-invariants | FileCheck %s

!v = tensor<2xf32>
!a = tensor<?xf32, #trt.shape<a>>
!b = tensor<?xf32, #trt.shape<b>>

// The sum could refuse its shapes, which matters only if the loop runs.
// CHECK-LABEL: @invariants
// CHECK-NEXT: trt.unary exp
// CHECK-NEXT: trt.loop <i> count <a>
// CHECK-NEXT: trt.dims <i>
// CHECK-NEXT: trt.elementwise add
// CHECK: trt.elementwise mul
// CHECK-NEXT: trt.loop <j> count <2>
func.func @invariants(%a: !a, %b: !b) {
  trt.loop <i> count <a> : () -> () {
    %0 = trt.dims <i> shape [] : tensor<i64>
    %1 = trt.unary exp %a : (!a) -> !a
    %2 = trt.elementwise add %1, %b : (!a, !b) -> tensor<?xf32>
    trt.yield
  }
  trt.loop <j> count <2> : () -> () {
    %0 = trt.elementwise mul %a, %b : (!a, !b) -> tensor<?xf32>
    trt.yield
  }
  return
}

// A plugin may have state.
// CHECK-LABEL: @plugin
// CHECK-NEXT: trt.loop
// CHECK-NEXT: trt.plugin
func.func @plugin(%v: !v) {
  trt.loop <i> count <2> : () -> () {
    %0 = trt.plugin {name = "Counter", version = "1"} (%v) to [f32] ranks [1] sizes <2> : (!v) -> !v
    trt.yield
  }
  return
}
