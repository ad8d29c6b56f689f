// RUN: trt-opt %s --trt-set-target=target=sm_86:46 | FileCheck %s
// RUN: not trt-opt %s --trt-set-target=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown target 'sm_1'; the targets are sm_90, sm_100, sm_120, sm_89, sm_87, sm_86, sm_80, sm_75, host

// Only the module changes.
// CHECK:      #gpu = #kernel.target<"sm_86", {{.*}}multiprocessors = 46,
// CHECK-NEXT: module attributes {kernel.target = #gpu}
// CHECK-NEXT: func.func @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
