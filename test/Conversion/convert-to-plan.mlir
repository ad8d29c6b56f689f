// RUN: trt-opt %s --split-input-file --trt-fuse --trt-convert-to-plan | FileCheck %s

!x = tensor<?x64xf32, #trt.shape<n, 64>>

// Equal fusions share a kernel, and a reshape needs neither a kernel nor a buffer.
// CHECK-LABEL: plan.program @buffers
// CHECK-NEXT:   %[[X:.*]] = plan.input 0
// CHECK-NEXT:   %[[Y:.*]] = plan.output 0
// CHECK-NEXT:   %[[BETWEEN:.*]] = plan.allocate <256 * n>
// CHECK-NEXT:   plan.launch @softmax_0 reads(%[[X]]) writes(%[[BETWEEN]])
// CHECK-NEXT:   plan.launch @softmax_0 reads(%[[BETWEEN]]) writes(%[[Y]])
// CHECK-NEXT:   plan.release %[[BETWEEN]]
// CHECK-NEXT: }
// CHECK-NEXT: gpu.module @softmax_0 [#nvvm.target<chip = "sm_90a"{{.*}}>] attributes {kernel.schedule = #kernel.reduction
// CHECK-NEXT:   func.func
// CHECK-NEXT:     trt.softmax
// CHECK-NOT:  module @
func.func @buffers(%x: !x) -> tensor<?xf32, #trt.shape<64 * n>> attributes {kernel.no_variants} {
  %0 = trt.softmax %x {axis = 1} : (!x) -> !x
  %1 = trt.softmax %0 {axis = 1} : (!x) -> !x
  %2 = trt.reshape %1 to <64 * n> : (!x) -> tensor<?xf32, #trt.shape<64 * n>>
  return %2 : tensor<?xf32, #trt.shape<64 * n>>
}

// -----

!i = tensor<4xi64>
!bound = tensor<1xi64>

// A kernel numbers its faults and the launch holds their messages, so layers with
// different names still share a kernel.
// CHECK-LABEL: plan.program @checks
// CHECK:      plan.launch @map_0 {{.*}} faults = ["a: bad row", "a: bad column"]
// CHECK-NEXT: plan.launch @map_0 {{.*}} faults = ["b: bad row", "b: bad column"]
// CHECK:      trt.check {{.*}}, "" {kernel.fault = 0 : i64}
// CHECK-NEXT: trt.check {{.*}}, "" {kernel.fault = 1 : i64}
func.func @checks(%i: !i, %j: !i, %least: !bound, %most: !bound) -> (!i, !i) {
  %0 = trt.check %i, %least, %most, "bad row" : (!i, !bound, !bound) -> !i loc("a")
  %1 = trt.check %j, %least, %most, "bad column" : (!i, !bound, !bound) -> !i loc("a")
  %2 = trt.elementwise add %0, %1 : (!i, !i) -> !i
  %3 = trt.check %j, %least, %most, "bad row" : (!i, !bound, !bound) -> !i loc("b")
  %4 = trt.check %i, %least, %most, "bad column" : (!i, !bound, !bound) -> !i loc("b")
  %5 = trt.elementwise add %3, %4 : (!i, !i) -> !i
  return %2, %5 : !i, !i
}

// -----

!x = tensor<4xf16>

// The sum is blamed, not the ReLU that stores it. A layer that is proved to fit
// gets no check, nor does one that cannot exceed its operands.
// CHECK-LABEL: plan.program @overflows
// CHECK:     plan.launch @map_0 {{.*}} faults = ["unproved: a value is beyond 65504
// CHECK-NOT: fault
// CHECK:     module @map_0
// CHECK-NEXT:  func.func {{.*}} -> (tensor<4xf16> {kernel.fault = 0 : i64})
// CHECK-NOT: fault
func.func @overflows(%x: !x, %y: !x) -> (!x, !x, !x) attributes {trt.unchecked = {proved}} {
  %0 = trt.elementwise add %x, %y : (!x, !x) -> !x loc("unproved")
  %1 = trt.activation relu %0 : (!x) -> !x loc("relu")
  %2 = trt.elementwise sub %x, %y : (!x, !x) -> !x loc("proved")
  %3 = trt.elementwise max %x, %y : (!x, !x) -> !x loc("maximum")
  return %1, %2, %3 : !x, !x, !x
}

// -----

!x = tensor<4xf16>

// A network that is itself written in FP16 overflows to infinity.
// CHECK-LABEL: plan.program @written_in_fp16
// CHECK-NOT: fault
func.func @written_in_fp16(%x: !x, %y: !x) -> !x {
  %0 = trt.elementwise add %x, %y : (!x, !x) -> !x
  return %0 : !x
}
