// RUN: trt-opt %s --split-input-file --verify-diagnostics | trt-opt --split-input-file | FileCheck %s

// What is left out comes from the table.
// CHECK: = #kernel.target<"sm_90", mma = wgmma, copy = tma, multiprocessors = 132, shared_bytes = 232448>
module attributes {kernel.target = #kernel.target<"sm_90">} {}

// -----

// CHECK: = #kernel.target<"sm_75", mma = mma_sync, copy = registers, multiprocessors = 40, shared_bytes = 65536>
module attributes {kernel.target = #kernel.target<"sm_75">} {}

// -----

// CHECK: = #kernel.target<"host">
module attributes {kernel.target = #kernel.target<"host">} {}

// -----

// A number of SMs may follow the name.
// CHECK: = #kernel.target<"sm_86", mma = mma_sync, copy = cp_async, multiprocessors = 46, shared_bytes = 101376>
module attributes {kernel.target = #kernel.target<"sm_86:46">} {}

// -----

// A module may ask for less than its chip has.
// CHECK: = #kernel.target<"sm_90", mma = mma_sync, copy = cp_async, multiprocessors = 8, shared_bytes = 49152>
module attributes {kernel.target = #kernel.target<"sm_90", shared_bytes = 49152, copy = cp_async, mma = mma_sync, multiprocessors = 8>} {}

// -----

// expected-error @below {{unknown target 'sm_42'; the targets are sm_90, sm_100,}}
module attributes {kernel.target = #kernel.target<"sm_42">} {}

// -----

// expected-error @below {{expected a GPU and then 1 to 1024 SMs, as in sm_86:46}}
module attributes {kernel.target = #kernel.target<"sm_86:0">} {}

// -----

// expected-error @below {{expected a GPU and then 1 to 1024 SMs, as in sm_86:46}}
module attributes {kernel.target = #kernel.target<"sm_86:many">} {}

// -----

// expected-error @below {{expected a GPU and then 1 to 1024 SMs, as in sm_86:46}}
module attributes {kernel.target = #kernel.target<"host:4">} {}

// -----

// expected-error @below {{expected instructions and resources that sm_80 has}}
module attributes {kernel.target = #kernel.target<"sm_80", mma = wgmma>} {}

// -----

// expected-error @below {{expected instructions and resources that sm_75 has}}
module attributes {kernel.target = #kernel.target<"sm_75", copy = cp_async>} {}

// -----

// expected-error @below {{expected instructions and resources that sm_86 has}}
module attributes {kernel.target = #kernel.target<"sm_86", shared_bytes = 101377>} {}

// -----

// expected-error @below {{expected instructions and resources that sm_90 has}}
module attributes {kernel.target = #kernel.target<"sm_90", copy = cp_async>} {}

// -----

// expected-error @below {{expected instructions and resources that sm_90 has}}
module attributes {kernel.target = #kernel.target<"sm_90", multiprocessors = 0>} {}

// -----

// expected-error @below {{expected one of none, mma_sync, wgmma}}
module attributes {kernel.target = #kernel.target<"sm_100", mma = tcgen05>} {}

// -----

// expected-error @below {{a target has no clock}}
module attributes {kernel.target = #kernel.target<"sm_90", clock = 2>} {}

// -----

// expected-error @below {{expected a #kernel.target, got "sm_90"}}
module attributes {kernel.target = "sm_90"} {}
