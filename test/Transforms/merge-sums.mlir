// RUN: trt-opt %s --trt-set-target=target=sm_90 --trt-merge-sums | FileCheck %s
// RUN: trt-opt %s --trt-set-target=target=sm_80 --trt-merge-sums | FileCheck %s --check-prefix=AMPERE

// Only sm_90 reads a concatenation in place.
// AMPERE: module
// AMPERE-NOT: trt.concat

!x = tensor<2x16x16x32xf16>
!y = tensor<2x8x8x64xf16>
!w = tensor<64x1x1x64xf16>

// The shortcut's stride becomes a slice.
// CHECK-LABEL: @projected_shortcut
// CHECK:      %[[PIXELS:.*]] = trt.slice %arg1 {{.*}} stride <1, 2, 2, 1>
// CHECK-NEXT: %[[X:.*]] = trt.concat %arg0, %[[PIXELS]] {axis = 3
// CHECK-NEXT: %[[W:.*]] = trt.concat {{.*}} -> tensor<64x1x1x96xf16>
// CHECK-NEXT: %[[Y:.*]] = trt.convolution %[[X]], %[[W]] strides [1, 1]
// CHECK-NEXT: return %[[Y]]
func.func @projected_shortcut(%t: !y, %x: !x) -> !y {
  %w = trt.constant dense<0.5> : !w
  %v = trt.constant dense<0.25> : tensor<64x1x1x32xf16>
  %0 = trt.convolution %t, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!y, !w) -> !y
  %1 = trt.convolution %x, %v strides [2, 2] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!x, tensor<64x1x1x32xf16>) -> !y
  %2 = trt.elementwise add %0, %1 : (!y, !y) -> !y
  return %2 : !y
}

// CHECK-LABEL: @summand_is_needed_alone
// CHECK-NOT: trt.concat
func.func @summand_is_needed_alone(%s: !y, %t: !y) -> (!y, !y) {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.convolution %s, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!y, !w) -> !y
  %1 = trt.convolution %t, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!y, !w) -> !y
  %2 = trt.elementwise add %0, %1 : (!y, !y) -> !y
  return %1, %2 : !y, !y
}
