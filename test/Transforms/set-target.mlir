// RUN: trt-opt %s --trt-set-target=target=sm_80 | FileCheck %s
// RUN: not trt-opt %s --trt-set-target=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown target 'sm_1'; the targets are sm_90, sm_80, host

// Only the module changes.
// CHECK:      module attributes {kernel.target = "sm_80"}
// CHECK-NEXT: func.func @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
