// DEFINE: %{lower} = trt-opt --pass-pipeline='builtin.module(any(kernel-apply-schedule,kernel-lower-math))'
// RUN: trt-opt %s --trt-fuse=target=sm_90 --trt-lower | %{lower} | FileCheck %s --check-prefixes=CHECK,GPU,HOPPER
// RUN: trt-opt %s --trt-fuse=target=sm_80 --trt-lower | %{lower} | FileCheck %s --check-prefixes=CHECK,GPU,AMPERE
// RUN: trt-opt %s --trt-fuse=target=host --trt-lower | %{lower} | FileCheck %s --check-prefixes=CHECK,HOST

// CHECK-LABEL: module @map_0
// GPU:  llvm.call @__nv_expf
// HOST: llvm.call @expf
func.func @fp32_calls_a_library(%x: tensor<1xf32>) -> tensor<1xf32> {
  %0 = trt.unary exp %x : (tensor<1xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: module @map_1
// GPU:  llvm.inline_asm "ex2.approx.ftz.f32
// HOST: llvm.call @expf
func.func @fp16_is_approximated(%x: tensor<1xf16>) -> tensor<1xf16> {
  %0 = trt.unary exp %x : (tensor<1xf16>) -> tensor<1xf16>
  return %0 : tensor<1xf16>
}

// CHECK-LABEL: module @map_2
// CHECK: math.floor
func.func @instructions_are_left_alone(%x: tensor<1xf32>) -> tensor<1xf32> {
  %0 = trt.unary floor %x : (tensor<1xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// LLVM leaves a conversion out of range undefined.
// CHECK-LABEL: module @map_3
// CHECK:      %[[INTEGER:.*]] = arith.fptosi
// CHECK-NEXT: llvm.freeze %[[INTEGER]]
func.func @integers_are_frozen(%x: tensor<1xf32>) -> tensor<1xi32> {
  %0 = trt.cast %x to i32 : (tensor<1xf32>) -> tensor<1xi32>
  return %0 : tensor<1xi32>
}

// There is an instruction for this from sm_89 on.
// CHECK-LABEL: module @map_4
// HOPPER:     cvt.rn.f16x2.e4m3x2
// AMPERE-NOT: e4m3x2
// CHECK-NOT:  arith.extf {{.*}} : f8E4M3FN
func.func @fp8(%x: tensor<1xf8E4M3FN>) -> tensor<1xf32> {
  %0 = trt.cast %x to f32 : (tensor<1xf8E4M3FN>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
