// RUN: trt-opt %s --split-input-file --verify-diagnostics \
// RUN:   --pass-pipeline='builtin.module(any(kernel-convert-to-llvm))' \
// RUN:   | FileCheck %s --implicit-check-not=arith. --implicit-check-not=math.

// TMA reads a tensor map where it lies among the parameters, so that is a grid constant.
// CHECK-LABEL: gpu.module @kernel
// CHECK-NEXT: llvm.func @kernel(%arg0: f32, %arg1: !llvm.ptr {llvm.byval = {{.*}}, nvvm.grid_constant})
// CHECK-SAME:     nvvm.kernel, nvvm.maxntid = array<i32: 128, 1, 1>, nvvm.minctasm = 2
// CHECK:        nvvm.read.ptx.sreg.tid.x
// CHECK:        nvvm.read.ptx.sreg.ctaid.x
// CHECK:        nvvm.read.ptx.sreg.cluster.ctarank
// CHECK:        nvvm.barrier0
// CHECK:        %[[OTHER:.*]] = nvvm.shfl.sync bfly %{{.*}}, %arg0
// CHECK:        nvvm.shfl.sync idx
// CHECK:        %[[SUM:.*]] = llvm.fadd %arg0, %[[OTHER]]
// CHECK-NEXT:   llvm.intr.floor(%[[SUM]])
// CHECK-NEXT:   llvm.return
gpu.module @kernel {
  gpu.func @kernel(%x: f32, %map: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>}) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, kernel.resident = 2 : i32} {
    %thread = gpu.thread_id x
    %block = gpu.block_id x
    %rank = gpu.cluster_block_id x
    gpu.barrier
    %c1 = arith.constant 1 : i32
    %c32 = arith.constant 32 : i32
    %other, %0 = gpu.shuffle xor %x, %c1, %c32 : f32
    %second, %1 = gpu.shuffle idx %x, %c1, %c32 : f32
    %sum = arith.addf %x, %other : f32
    %floor = math.floor %sum : f32
    gpu.return
  }
}

// -----

gpu.module @second_axis {
  gpu.func @kernel() kernel {
    // expected-error @below {{is not supported in a kernel}}
    %thread = gpu.thread_id y
    gpu.return
  }
}

// -----

gpu.module @part_of_a_warp {
  gpu.func @kernel(%x: i32) kernel {
    %c16 = arith.constant 16 : i32
    // expected-error @below {{is not supported in a kernel}}
    %other, %valid = gpu.shuffle xor %x, %x, %c16 : i32
    gpu.return
  }
}
