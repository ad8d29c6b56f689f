// RUN: trt-opt %s --trt-normalize-control-flow | FileCheck %s --check-prefix=NORMAL
// RUN: trt-opt %s --trt-hoist-invariants | FileCheck %s --check-prefix=HOIST
// RUN: trt-opt %s --trt-carry-casts | FileCheck %s --check-prefix=CARRY
// RUN: trt-opt %s --trt-sink-views | FileCheck %s --check-prefix=SINK

!v = tensor<2xf32>
!a = tensor<?xf32, #trt.shape<a>>
!b = tensor<?xf32, #trt.shape<b>>

// NORMAL-LABEL: @axes
// NORMAL: trt.loop <i> count <5> concat [0] : () -> tensor<5x2xf32>
// NORMAL: trt.slice %arg0 start <0, -i + 4> size <2, 1>
// NORMAL: trt.yield
// NORMAL: trt.slice {{.*}} start <4, 0> size <5, 2> stride <-1, 1>
// NORMAL-NEXT: trt.transpose
func.func @axes(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %0 = trt.loop <i> count <5> over(%x) along [reverse 1] concat [reverse 1]
      : (tensor<2x5xf32>) -> tensor<2x5xf32> {
  ^bb0(%column: !v):
    trt.yield %column : !v
  }
  return %0 : tensor<2x5xf32>
}

// The sum could refuse its shapes, which matters only if a trip is made.
// HOIST-LABEL: @invariants
// HOIST-NEXT: trt.unary exp
// HOIST-NEXT: trt.loop <i> count <a>
// HOIST-NEXT: trt.dims <i>
// HOIST-NEXT: trt.elementwise add
// HOIST: trt.elementwise mul
// HOIST-NEXT: trt.loop <j> count <2>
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

// HOIST-LABEL: @plugin
// HOIST-NEXT: trt.loop
// HOIST-NEXT: trt.plugin
func.func @plugin(%v: !v) {
  trt.loop <i> count <2> : () -> () {
    %0 = trt.plugin {name = "Counter", version = "1"} (%v) to [f32] ranks [1] sizes <2> : (!v) -> !v
    trt.yield
  }
  return
}

// CARRY-LABEL: @narrowed_state
// CARRY-NEXT: %[[FIRST:.*]] = trt.cast relaxed %arg0 to f16
// CARRY-NEXT: trt.loop <i> count <3> from(%arg0, %[[FIRST]])
// CARRY-NEXT: ^bb0(%{{.*}}: tensor<2xf32>, %[[NARROW:.*]]: tensor<2xf16>)
// CARRY-NEXT: trt.unary exp %[[NARROW]]
func.func @narrowed_state(%v: !v) -> !v {
  %0 = trt.loop <i> count <3> from(%v) : (!v) -> !v {
  ^bb0(%state: !v):
    %1 = trt.cast relaxed %state to f16 : (!v) -> tensor<2xf16>
    %2 = trt.unary exp %1 : (tensor<2xf16>) -> tensor<2xf16>
    %3 = trt.cast %2 to f32 : (tensor<2xf16>) -> !v
    trt.yield %3 : !v
  }
  return %0 : !v
}

// SINK-LABEL: @views
// SINK: trt.if
// SINK-NEXT: trt.constant
// SINK-NEXT: trt.broadcast
// SINK-NEXT: trt.elementwise add
func.func @views(%v: !v, %a: !a) -> !v {
  %0 = trt.constant dense<1.0> : tensor<1xf32>
  %1 = trt.broadcast %0 to <2> : (tensor<1xf32>) -> !v
  %2 = trt.if <is_zero(a)> -> !v {
    %3 = trt.elementwise add %v, %1 : (!v, !v) -> !v
    trt.yield %3 : !v
  } else {
    trt.yield %v : !v
  }
  return %2 : !v
}
