// RUN: trt-opt %s --trt-fuse=target=sm_80 | FileCheck %s
// RUN: trt-opt %s --trt-fuse=target=sm_80 --trt-lower --trt-schedule \
// RUN:   | FileCheck %s --check-prefix=CODE --implicit-check-not=griddepcontrol \
// RUN:     --implicit-check-not=tensor_map --implicit-check-not=wgmma

// A large GEMM gets the widest warp tiles, and a ring that fits in 99 KiB.

// CHECK: kernel.fusion #kernel.mma_sync<{{.*}} warp_m = 64, warp_n = 64, stages = {{[34]}}
// CHECK-NEXT: ^bb0
// CHECK-NEXT: kernel.gemm

// CODE: shared_bytes = 98304
// CODE: cp.async.cg.shared.global
// CODE: nvvm.cp.async.wait.group
// CODE-NEXT: nvvm.barrier0
// CODE: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// CODE: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// CODE: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

!matrix = tensor<4096x4096xf16>

func.func @main(%a: !matrix, %b: !matrix) -> !matrix {
  %0 = trt.matmul %a, %b : (!matrix, !matrix) -> !matrix
  return %0 : !matrix
}
