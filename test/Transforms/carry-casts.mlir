// RUN: trt-opt %s --trt-carry-casts | FileCheck %s

!v = tensor<2xf32>

// CHECK-LABEL: @narrowed_state
// CHECK-NEXT: %[[FIRST:.*]] = trt.cast relaxed %arg0 to f16
// CHECK-NEXT: trt.loop <i> count <3> from(%arg0, %[[FIRST]])
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<2xf32>, %[[NARROW:.*]]: tensor<2xf16>)
// CHECK-NEXT: trt.unary exp %[[NARROW]]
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

// A rounding that the network itself asks for stays where it is.
// CHECK-LABEL: @strict_cast
// CHECK-NEXT: trt.loop <i> count <3> from(%arg0) :
// CHECK-NEXT: ^bb0(%[[STATE:.*]]: tensor<2xf32>):
// CHECK-NEXT: trt.cast %[[STATE]] to f16
func.func @strict_cast(%v: !v) -> !v {
  %0 = trt.loop <i> count <3> from(%v) : (!v) -> !v {
  ^bb0(%state: !v):
    %1 = trt.cast %state to f16 : (!v) -> tensor<2xf16>
    %2 = trt.cast %1 to f32 : (tensor<2xf16>) -> !v
    trt.yield %2 : !v
  }
  return %0 : !v
}
