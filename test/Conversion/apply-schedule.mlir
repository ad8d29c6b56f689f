// RUN: trt-opt %s --split-input-file --trt-fuse --trt-lower \
// RUN:   | trt-opt --split-input-file --pass-pipeline='builtin.module(gpu.module(kernel-apply-schedule))' \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=func.func

!x = tensor<1048576xf32>

// Each thread moves 16 bytes. None needs a guard, and the functions are left to a later pass.
// CHECK-LABEL: plan.program @vectors
// CHECK:     gpu.module @map_0 {{.*}} attributes {kernel.launch = #kernel.launch<blocks = 2048, threads = 128,
// CHECK-NEXT:  gpu.func @kernel({{.*}}) kernel
// CHECK-NOT:     scf.if
// CHECK:         llvm.load {{.*}} {alignment = 16 : i64}
// CHECK-COUNT-4: math.exp
// CHECK:         llvm.store {{.*}} {alignment = 16 : i64}
// CHECK-NEXT:    gpu.return
func.func @vectors(%x: !x) -> !x {
  %0 = trt.unary exp %x : (!x) -> !x
  return %0 : !x
}

// -----

!x = tensor<?xi64, #trt.shape<n>>

// Without a bound, indices have 32 bits, and the plan asserts that those suffice.
// CHECK-LABEL: plan.program @unbounded
// CHECK: gpu.module @map_0 {{.*}} attributes {kernel.fits = #trt.dim<is_nonnegative(-n + {{[0-9]+}})>
// CHECK:   scf.if
// CHECK:     llvm.getelementptr {{.*}} : (!llvm.ptr<1>, i32)
func.func @unbounded(%x: !x) -> !x {
  %0 = trt.unary neg %x : (!x) -> !x
  return %0 : !x
}

// -----

!x = tensor<4294967296xi64>

// CHECK-LABEL: plan.program @wide
// CHECK-NOT: kernel.fits
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr<1>, i64)
func.func @wide(%x: !x) -> !x {
  %0 = trt.unary neg %x : (!x) -> !x
  return %0 : !x
}
