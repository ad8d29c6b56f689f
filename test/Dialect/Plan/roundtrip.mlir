// RUN: trt-opt %s | trt-opt | FileCheck %s
// RUN: trt-opt %s --mlir-print-op-generic | trt-opt | FileCheck %s

// CHECK: plan.can_launch @kernel as <fits[0:1]>
plan.program @main {
  plan.can_launch @kernel as <fits[0:1]>
}
gpu.module @kernel {}
