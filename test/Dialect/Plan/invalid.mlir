// RUN: trt-opt %s --split-input-file --verify-diagnostics

plan.program @main {
  // expected-error @below {{names no kernel: @missing}}
  plan.can_launch @missing as <fits>
}

// -----

plan.program @main {
  // expected-error @below {{expected a symbol to bind}}
  plan.can_launch @kernel as <1>
}
gpu.module @kernel {}
