// RUN: trt-opt %s --split-input-file --verify-diagnostics \
// RUN:   --pass-pipeline='builtin.module(gpu.module(kernel-check-launch))'

module attributes {kernel.target = #kernel.target<"sm_90">} {
  gpu.module @fits attributes {kernel.launch = #kernel.launch<
      blocks = 16, threads = 1024, shared_bytes = 232448, cluster = 16, arguments = []>} {}
}

// -----

module attributes {kernel.target = #kernel.target<"sm_90">} {
  // expected-error @+3 {{needs 1056 threads in a block, but sm_90 allows 1 to 1024}}
  // expected-error @+2 {{needs 32 blocks in a cluster, but sm_90 allows 1 to 16}}
  // expected-error @+1 {{needs 232449 bytes of shared memory, but sm_90 allows 0 to 232448}}
  gpu.module @block attributes {kernel.launch = #kernel.launch<
      blocks = 32, threads = 1056, shared_bytes = 232449, cluster = 32, arguments = []>} {}
}

// -----

module attributes {kernel.target = #kernel.target<"sm_80">} {
  // expected-error @+2 {{needs 2 blocks in a cluster, but sm_80 allows 1 to 1}}
  // expected-error @+1 {{needs 102400 bytes of shared memory, but sm_80 allows 0 to 101376}}
  gpu.module @ampere attributes {kernel.launch = #kernel.launch<
      blocks = 2, threads = 128, shared_bytes = 102400, cluster = 2, arguments = []>} {}
}

// -----

module attributes {kernel.target = #kernel.target<"sm_90">} {
  // expected-error @+1 {{needs 66560 registers, but sm_90 allows 0 to 64512}}
  gpu.module @registers attributes {kernel.launch = #kernel.launch<
      blocks = 1, threads = 384, arguments = []>} {
    llvm.func @kernel() {
      nvvm.setmaxregister increase 240
      nvvm.setmaxregister decrease 40
      llvm.return
    }
  }
}

// -----

module attributes {kernel.target = #kernel.target<"sm_90">} {
  // expected-error @+2 {{needs 200 bytes in a tensor map's stride, which is not a multiple of 16}}
  // expected-error @+1 {{needs 512 elements on a box's axis, but sm_90 allows 1 to 256}}
  gpu.module @tensor_map attributes {kernel.launch = #kernel.launch<blocks = 1, threads = 160, arguments = [
      #kernel.tensor_map<buffer = 0, type = f16, box = [512, 64],
                         view = <start = <0>, sizes = <1000, 100>, strides = <100, 1>>>]>} {}
}
