// DEFINE: %{target} = sm_90
// DEFINE: %{convert} = trt-opt %s --trt-fuse=target=%{target} --trt-lower --trt-tile --tile-convert-to-nvvm \
// DEFINE:   | FileCheck %s --implicit-check-not=tile.
// RUN: %{convert} --check-prefixes=CHECK,SM90 --implicit-check-not=ldmatrix
// REDEFINE: %{target} = sm_120
// RUN: %{convert} --check-prefixes=CHECK,SM120,FP8 --implicit-check-not=wgmma --implicit-check-not=cp.async.cg
// REDEFINE: %{target} = sm_89
// RUN: %{convert} --check-prefixes=CHECK,ASYNC,FP8 --implicit-check-not=mbarrier
// REDEFINE: %{target} = sm_80
// RUN: %{convert} --check-prefixes=CHECK,ASYNC,SM80 --implicit-check-not=mbarrier --implicit-check-not=griddepcontrol
// REDEFINE: %{target} = sm_75
// RUN: %{convert} --check-prefixes=CHECK,SM75 --implicit-check-not=cp.async --implicit-check-not=m16n8k16

// The tile passes must have run.
// DEFINE: %{plain} = trt-opt %s --trt-fuse --trt-lower --kernel-convert-to-tile
// RUN: not %{plain} --tile-convert-to-nvvm 2>&1 | FileCheck %s --check-prefix=UNPIPELINED
// RUN: not %{plain} --tile-pipeline --tile-convert-to-nvvm 2>&1 | FileCheck %s --check-prefix=UNPLACED
// UNPIPELINED: 'tile.fetch' op expected to be pipelined; run --tile-pipeline
// UNPLACED: 'tile.ring' op expected a place in shared memory; run --tile-allocate

!half = tensor<128x512xf16>
!right = tensor<512x128xf16>
!y = tensor<128x128xf16>

// CHECK-LABEL: gpu.module @gemm_0
// CHECK-SAME:  kernel.launch = #kernel.launch<
// CHECK:       gpu.func @kernel({{.*}}) kernel

// Each wgmma ties the accumulators, so that LLVM moves no access across it. The last flag
// transposes the right operand.
// SM90: nvvm.mbarrier.init
// SM90: mbarrier.try_wait.parity
// SM90: "wgmma.fence.sync.aligned;", "=f,{{(=f,)+}}0,1,
// SM90: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k16.f32.f16.f16 {{.*}}, p, 1, 1, 0, 1; }", "=f,{{(=f,)+}}0,1,{{.*}},l,l,r"
// SM90: "wgmma.wait_group.sync.aligned 0;", "=f,{{(=f,)+}}0,1,

// Without the fence, TMA could overwrite a stage that ldmatrix has yet to read.
// SM120:      nvvm.mbarrier.arrive.expect_tx
// SM120:      nvvm.cp.async.bulk.tensor
// SM120:      mbarrier.try_wait.parity
// SM120:      fence.proxy.async.shared::cta
// SM120-NEXT: gpu.barrier
// SM120:      ldmatrix.sync.aligned.m8n8.x4.shared.b16
// SM120:      mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

// ASYNC:      cp.async.cg.shared.global
// ASYNC:      nvvm.cp.async.commit.group
// ASYNC:      nvvm.cp.async.wait.group
// ASYNC-NEXT: gpu.barrier
// ASYNC:      ldmatrix.sync.aligned.m8n8.x4.shared.b16
// ASYNC:      ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// ASYNC:      mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

// SM75: ld.global
// SM75: st.shared
// SM75: gpu.barrier
// SM75: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// SM75: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32

// The functions of the epilogue are left to a later pass.
// CHECK: math.exp
// SM90:  nvvm.cp.async.bulk.tensor
func.func @fp16(%a: !half, %b: !right) -> !y {
  %0 = trt.matmul %a, %b : (!half, !right) -> !y
  %1 = trt.unary exp %0 : (!y) -> !y
  return %1 : !y
}

!scale = tensor<1x1xf16>
!int8 = tensor<128x128xi8>

// CHECK-LABEL: gpu.module @gemm_1
// SM90:  wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k32.s32.s8.s8
// SM120: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
// ASYNC: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
// SM75:  mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32
func.func @int8(%a: !int8, %b: !int8, %s: !scale) -> !y {
  %t = trt.transpose %b [1, 0] : (!int8) -> !int8
  %0 = trt.dequantize %a, %s : (!int8, !scale) -> !y
  %1 = trt.dequantize %t, %s : (!int8, !scale) -> !y
  %2 = trt.matmul %0, %1 : (!y, !y) -> !y
  return %2 : !y
}

!float = tensor<128x128xf32>

// Only operands of 16 bits have flags to transpose them. TMA rounds to TF32 as it copies, and
// cp.async does not.
// SM90-LABEL:  gpu.module @gemm_2
// SM90:        wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k8.f32.tf32.tf32 {{.*}}, p, 1, 1; }"
// SM120-LABEL: gpu.module @gemm_2
// SM120-NOT:   cvt.rna
// SM120:       mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
// ASYNC-LABEL: gpu.module @gemm_2
// ASYNC:       cvt.rna.tf32.f32
// ASYNC:       mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
func.func @tf32(%a: !float, %b: !float) -> !float {
  %0 = trt.transpose %b [1, 0] : (!float) -> !float
  %1 = trt.matmul %a, %0 : (!float, !float) -> !float
  return %1 : !float
}

!fp8 = tensor<128x128xf8E4M3FN>

// Before sm_89, FP8 is multiplied as FP16.
// SM90: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k32.f32.e4m3.e4m3
// FP8:  mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32
// SM80: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// SM75: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
func.func @fp8(%a: !fp8, %b: !fp8, %s: !scale) -> !y {
  %t = trt.transpose %b [1, 0] : (!fp8) -> !fp8
  %0 = trt.dequantize %a, %s : (!fp8, !scale) -> !y
  %1 = trt.dequantize %t, %s : (!fp8, !scale) -> !y
  %2 = trt.matmul %0, %1 : (!y, !y) -> !y
  return %2 : !y
}
