// RUN: trt-opt %s --trt-fuse=target=sm_90 | FileCheck %s
// RUN: trt-opt %s --trt-fuse=target=sm_90 --trt-lower | FileCheck %s --check-prefix=PLAN
// RUN: trt-opt %s --trt-widen-weights | FileCheck %s --check-prefix=ALONE

!x = tensor<1x?x64xf16, #trt.shape<1, n[1:4096], 64>>
!y = tensor<1x?x32xf16, #trt.shape<1, n[1:4096], 32>>
!codes = tensor<1x2x1x1x32x16xui8>
!scales = tensor<1x2x1x8x2xf32>

// ALONE-LABEL: @many_rows
// ALONE: kernel.remap %arg1
// ALONE: trt.elementwise shift_right
// ALONE: kernel.remap %arg2
// ALONE: %[[WIDE:.*]] = kernel.pack {{.*}} : tensor<32x64xf16>
// ALONE: kernel.gemm %{{.*}}, %[[WIDE]] packed %arg1, %arg2 {block = 64

// One kernel widens them.
// CHECK: kernel.fusion #kernel.map<{{.*}}>(%arg1, %arg2)
// CHECK: kernel.fusion #kernel.skinny_gemm<{{.*}} {kernel.variants = {{.*}}#kernel.wgmma

// It runs only in the branches that need it.
// PLAN-NOT: plan.launch
// PLAN: plan.if
// PLAN: %[[WIDE:.*]] = plan.allocate <4096>
// PLAN-NEXT: plan.launch @map{{.*}} writes(%[[WIDE]])
// PLAN-NEXT: plan.launch @gemm{{.*}}%[[WIDE]]
// PLAN-NEXT: plan.release %[[WIDE]]
func.func @many_rows(%x: !x, %codes: !codes, %scales: !scales) -> !y attributes {trt.optimum = {n = 1}} {
  %0 = kernel.skinny_gemm %x, %codes, %scales {bits = 4, block = 64, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}
      : (!x, !codes, !scales) -> !y
  return %0 : !y
}
