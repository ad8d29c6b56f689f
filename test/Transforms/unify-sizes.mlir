// RUN: trt-opt %s --trt-specialize-shapes --trt-insert-asserts --trt-unify-sizes | FileCheck %s
// RUN: trt-opt %s --trt-simplify | trt-opt --trt-simplify

!a = tensor<?x?xf32, #trt.shape<m, k>>
!b = tensor<?x?xf32, #trt.shape<l, n>>

// Callers still bind both symbols, and the assert compares them.
// CHECK-LABEL: @two_symbols
// CHECK-SAME: #trt.shape<m, [[K:[kl]]]>
// CHECK-SAME: #trt.shape<[[K]], n>
// CHECK-NEXT: trt.assert <is_zero({{-?}}k {{[-+]}} l)>
// CHECK-NEXT: trt.matmul
func.func @two_symbols(%a: !a, %b: !b) -> tensor<?x?xf32> {
  %0 = trt.matmul %a, %b : (!a, !b) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @a_number
// CHECK-SAME: tensor<?x3xf32, #trt.shape<m, 3>> {kernel.declared_type = tensor<?x?xf32, #trt.shape<m, k>>}
// CHECK-NEXT: trt.assert <is_zero({{.*}}k{{.*}})>
func.func @a_number(%a: !a, %b: tensor<3x5xf32>) -> tensor<?x5xf32> {
  %0 = trt.matmul %a, %b : (!a, tensor<3x5xf32>) -> tensor<?x5xf32>
  return %0 : tensor<?x5xf32>
}

// Either size may be 1.
// CHECK-LABEL: @a_broadcast
// CHECK-NOT: kernel.declared_type
func.func @a_broadcast(%a: !a, %b: !b) -> tensor<?x?xf32> {
  %0 = trt.elementwise add %a, %b : (!a, !b) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
