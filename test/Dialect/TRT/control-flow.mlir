// RUN: trt-opt %s | trt-opt | FileCheck %s
// RUN: trt-opt %s --mlir-print-op-generic | trt-opt | FileCheck %s
// RUN: trt-opt %s --canonicalize | FileCheck %s --check-prefix=CANONICAL

!v = tensor<2xf32>
!k = tensor<?xf32, #trt.shape<k>>
!longer = tensor<?xf32, #trt.shape<k + 2>>
!steps = tensor<2x?xf32, #trt.shape<2, t>>

// CHECK-LABEL: @every_clause
func.func @every_clause(%v: !v, %x: tensor<2x9xf32>) -> (!k, !steps) {
  // CHECK: trt.loop <i> count <9> while <is_nonnegative(-k + 7)> trips <t> binds <k> = <2>
  // CHECK-SAME: from(%arg0) over(%arg1) along [reverse 1] concat [reverse 1] :
  %0:2 = trt.loop <i> count <9> while <is_nonnegative(7 - k)> trips <t> binds <k> = <2>
      from(%v) over(%x) along [reverse 1] concat [reverse 1]
      : (!v, tensor<2x9xf32>) -> (!k, !steps) {
  ^bb0(%state: !k, %column: !v):
    %1 = trt.concat %state, %column {axis = 0} : (!k, !v) -> !longer
    // CHECK: trt.yield {{.*}} with <k + 2>
    trt.yield %1, %column : !longer, !v with <k + 2>
  }
  return %0#0, %0#1 : !k, !steps
}

// CHECK-LABEL: @known_condition
// CANONICAL-LABEL: @known_condition
// CANONICAL-NEXT: trt.unary neg
// CANONICAL-NEXT: return
func.func @known_condition(%v: !v) -> !v {
  // CHECK: trt.if <0> -> tensor<2xf32> {
  %0 = trt.if <0> -> !v {
    trt.yield %v : !v
  } else {
    %1 = trt.unary neg %v : (!v) -> !v
    trt.yield %1 : !v
  }
  return %0 : !v
}

// CANONICAL-LABEL: @unused_conditional
// CANONICAL-NEXT: return
func.func @unused_conditional(%v: !v, %x: !k) {
  %0 = trt.if <is_zero(k)> -> !v {
    trt.yield %v : !v
  } else {
    trt.yield %v : !v
  }
  return
}

// CANONICAL-LABEL: @plugin_with_state
// CANONICAL: trt.plugin
func.func @plugin_with_state(%v: !v) {
  trt.loop <i> count <3> : () -> () {
    %0 = trt.plugin {name = "Count"} (%v) to [f32] ranks [1] sizes <2> : (!v) -> !v
    trt.yield
  }
  return
}

// The first recurrence feeds the second. The third feeds only itself and an
// unused output, and the fourth never changes.
// CANONICAL-LABEL: @unused_recurrences
// CANONICAL-NEXT: %[[LOOP:.*]]:2 = trt.loop <i> count <3> from(%arg0, %arg0) :
// CANONICAL-NOT: exp
// CANONICAL: return %[[LOOP]]#1, %arg0
func.func @unused_recurrences(%v: !v) -> (!v, !v) {
  %0:5 = trt.loop <i> count <3> from(%v, %v, %v, %v) concat [0]
      : (!v, !v, !v, !v) -> (!v, !v, !v, !v, tensor<3x2xf32>) {
  ^bb0(%a: !v, %b: !v, %c: !v, %d: !v):
    %1 = trt.elementwise add %a, %d : (!v, !v) -> !v
    %2 = trt.unary exp %c : (!v) -> !v
    trt.yield %1, %a, %2, %d, %2 : !v, !v, !v, !v, !v
  }
  return %0#1, %0#3 : !v, !v
}
