// Each stage's output parses again, and is the next one's input.
// RUN: trt-opt %s --trt-simplify | trt-opt --trt-fuse | trt-opt --trt-lower -o %t
// RUN: FileCheck %s --check-prefix=LOWER < %t
// RUN: trt-opt %t --trt-schedule | trt-opt | FileCheck %s --check-prefix=SCHEDULE

!x = tensor<?x64xf16, #trt.shape<n, 64>>

// Equal fusions share the kernel of each size variant, and the value between them lives in the arena.
// LOWER:      plan.program @main
// LOWER:        %[[OUT:.*]] = plan.output 0
// LOWER:        %[[HIDDEN:.*]] = plan.allocate <128 * n>
// LOWER-NEXT:   plan.if <[[LARGE:.*]]> binds
// LOWER-NEXT:     plan.launch @gemm_0 reads({{.*}}) writes(%[[HIDDEN]])
// LOWER:        plan.if <[[LARGE]]> binds
// LOWER-NEXT:     plan.launch @gemm_0 reads(%[[HIDDEN]], {{.*}}) writes(%[[OUT]])
// LOWER:        plan.release %[[HIDDEN]]
// LOWER:      module @gemm_0
// LOWER:        kernel.gemm
// LOWER:        linalg.generic
// LOWER:          arith.maximumf
// LOWER:      module @gemm_1
// LOWER-NOT:  module @

// SCHEDULE: kernel.launch = #kernel.launch<{{.*}}#kernel.tensor_map
// SCHEDULE-DAG: nvvm.cp.async.bulk.tensor
// SCHEDULE-DAG: wgmma.mma_async
// SCHEDULE-NOT: linalg.
func.func @main(%x: !x, %w: tensor<64x64xf16>) -> !x {
  %0 = trt.matmul %x, %w : (!x, tensor<64x64xf16>) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, tensor<64x64xf16>) -> !x
  %3 = trt.activation relu %2 : (!x) -> !x
  return %3 : !x
}
