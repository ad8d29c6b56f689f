// No other warpgroup hides this GEMM's epilogue, so it writes through shared memory.
// RUN: trt-opt %s --trt-fuse=target=sm_90 --trt-lower --trt-tile -o %t
// RUN: FileCheck %s < %t
// RUN: trt-opt %t --trt-schedule | FileCheck %s --check-prefix=NVVM

// CHECK: %[[STAGING:.*]] = tile.staging {offset =
// CHECK: consumers
// CHECK: tile.output {{.*}} staged in %[[STAGING]]

// A warp waits until TMA has read a panel before it writes there again, and before it exits.
// NVVM:      wgmma.mma_async
// NVVM:      nvvm.cp.async.bulk.wait_group 0 {read}
// NVVM-NEXT: nvvm.bar.warp.sync
// NVVM:      llvm.store {{.*}} !llvm.ptr<3>
// NVVM:      nvvm.fence.proxy
// NVVM-NEXT: nvvm.bar.warp.sync
// NVVM:      nvvm.cp.async.bulk.tensor.global.shared.cta
// NVVM-NEXT: nvvm.cp.async.bulk.commit.group
// NVVM:      nvvm.cp.async.bulk.wait_group 0 {read}
!a = tensor<2048x512xf16>
!b = tensor<512x1024xf16>
!y = tensor<2048x1024xf16>
func.func @main(%a: !a) -> !y {
  %b = trt.constant dense<0.5> : !b
  %0 = trt.matmul %a, %b : (!a, !b) -> !y
  return %0 : !y
}
