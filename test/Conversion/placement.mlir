// RUN: trt-opt %s --trt-simplify --trt-fuse --trt-lower | FileCheck %s

!q = tensor<1x2x16x64xf16>
!s = tensor<1x2x16x16xf16>

// Attention gives [batch, position, head, channel], and writes it head by head.
// CHECK:      %[[OUT:.*]] = plan.output 0
// CHECK-NEXT: plan.launch @attention_0 {{.*}} writes(%[[OUT]])
// CHECK-NOT:  plan.launch
// CHECK:      -> (tensor<1x16x2x64xf16> {kernel.strides = #trt.shape<2048, 64, 1024, 1>})
func.func @main(%q: !q, %k: !q, %v: !q) -> !q {
  %0 = trt.transpose %k [0, 1, 3, 2] : (!q) -> tensor<1x2x64x16xf16>
  %1 = trt.matmul %q, %0 : (!q, tensor<1x2x64x16xf16>) -> !s
  %2 = trt.softmax %1 {axis = 3} : (!s) -> !s
  %3 = trt.matmul %2, %v : (!s, !q) -> !q
  return %3 : !q
}
