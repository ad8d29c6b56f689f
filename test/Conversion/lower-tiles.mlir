// RUN: trt-opt %s --trt-fuse=target=sm_90 --trt-lower \
// RUN:   | trt-opt --pass-pipeline='builtin.module(builtin.module(kernel-apply-schedule,kernel-lower-tiles))' \
// RUN:   | FileCheck %s --implicit-check-not=kernel.mma

!half = tensor<64x64xf16>
!float = tensor<64x64xf32>

// Each instruction ties the accumulators, so that LLVM moves no access across it.
// The last flag transposes the right operand. The epilogue is left alone.
// CHECK-LABEL: module @gemm_0
// CHECK: "wgmma.fence.sync.aligned;", "=f,{{(=f,)+}}0,1,
// CHECK: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k16.f32.f16.f16 {{.*}}, p, 1, 1, 0, 1; }", "=f,{{(=f,)+}}0,1,{{.*}},l,l,r"
// CHECK: "wgmma.wait_group.sync.aligned 0;", "=f,{{(=f,)+}}0,1,
// CHECK: math.exp
func.func @fp16(%a: !half, %b: !half) -> !half {
  %0 = trt.matmul %a, %b : (!half, !half) -> !half
  %1 = trt.unary exp %0 : (!half) -> !half
  return %1 : !half
}

// Only operands of 16 bits have flags to transpose them.
// CHECK-LABEL: module @gemm_1
// CHECK: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k8.f32.tf32.tf32 {{.*}}, p, 1, 1; }"
func.func @tf32(%a: !float, %b: !float) -> !float {
  %0 = trt.transpose %b [1, 0] : (!float) -> !float
  %1 = trt.matmul %a, %0 : (!float, !float) -> !float
  return %1 : !float
}
