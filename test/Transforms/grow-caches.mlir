// RUN: trt-opt %s --split-input-file --trt-grow-caches | FileCheck %s
// RUN: trt-opt %s --split-input-file --trt-fuse=target=host --trt-lower | FileCheck %s --check-prefix=PLAN

!past = tensor<2x?x8xf16, #trt.shape<2, p, 8>>
!present = tensor<2x?x8xf16, #trt.shape<2, p + 1, 8>>

// CHECK-LABEL: @cache
// CHECK-SAME: kernel.cache_layout = #trt.shape<past_capacity, present_capacity, in_place[0:1]>
// CHECK: %[[MOVED:.*]] = trt.slice %arg0 start <0, 0, 0> size <2, {{.*}}in_place
// CHECK: %[[MEMORY:.*]] = kernel.append %arg0, %[[MOVED]], %arg1
// CHECK: %[[PRESENT:.*]] = trt.slice %[[MEMORY]] start <0, 0, 0> size <2, p + 1, 8>
// CHECK: %[[Y:.*]] = trt.unary neg %[[PRESENT]]
// CHECK: return %[[MEMORY]], %[[Y]]

// PLAN: %[[OUTPUT:.*]] = plan.output 0 {{.*}} {plan.cache = array<i64: 0, 1>} : tensor<2x?x8xf16, #trt.shape<2, p + 1, 8>>
// PLAN: %[[MOVED:.*]] = plan.alias %[[OUTPUT]] <16 * {{.*}}in_place
// PLAN-NEXT: plan.launch {{.*}} writes(%[[MOVED]])
// PLAN-NEXT: %[[NEW:.*]] = plan.alias %[[OUTPUT]] <16 * p>
// PLAN-NEXT: plan.launch {{.*}} writes(%[[NEW]])
// PLAN-NEXT: plan.launch {{.*}} reads(%[[OUTPUT]])
func.func @cache(%past: !past, %x: tensor<2x1x8xf16>) -> (!present, !present) {
  %0 = trt.concat %past, %x {axis = 1} : (!past, tensor<2x1x8xf16>) -> !present
  %1 = trt.unary neg %0 : (!present) -> !present
  return %0, %1 : !present, !present
}

// -----

!past = tensor<?x3xf16, #trt.shape<p, 3>>
!present = tensor<?x3xf16, #trt.shape<p + 1, 3>>

// CHECK-LABEL: @unaligned_rows
// CHECK-NOT: kernel.append
func.func @unaligned_rows(%past: !past, %x: tensor<1x3xf16>) -> !present {
  %0 = trt.concat %past, %x {axis = 0} : (!past, tensor<1x3xf16>) -> !present
  return %0 : !present
}
