// RUN: trt-opt %s --trt-form-fusions | FileCheck %s

!x = tensor<4x4xf32>
!column = tensor<4x1xf32>

// CHECK-LABEL: @prologue_and_epilogue
// CHECK-NEXT: kernel.fusion
// CHECK-NEXT: ^bb0
// CHECK-NEXT:   trt.unary exp
// CHECK-NEXT:   trt.reduce sum
// CHECK-NEXT:   trt.unary log
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @prologue_and_epilogue(%x: !x) -> !column {
  %0 = trt.unary exp %x : (!x) -> !x
  %1 = trt.reduce sum %0 axes [1] : (!x) -> !column
  %2 = trt.unary log %1 : (!column) -> !column
  return %2 : !column
}

// A GEMM reads each element many times, so the exponential is stored.
// CHECK-LABEL: @work_is_not_repeated
// CHECK-NEXT: %[[EXP:.*]] = kernel.fusion
// CHECK:        trt.unary exp
// CHECK-NEXT:   kernel.yield
// CHECK:      kernel.fusion(%[[EXP]], %arg0)
// CHECK-NEXT: ^bb0
// CHECK-NEXT:   trt.matmul
func.func @work_is_not_repeated(%x: !x) -> !x {
  %0 = trt.unary exp %x : (!x) -> !x
  %1 = trt.matmul %0, %x : (!x, !x) -> !x
  return %1 : !x
}

// A fusion has one root, and each gets a copy of the view.
// CHECK-LABEL: @views_are_repeated
// CHECK-NEXT: kernel.fusion(%arg0)
// CHECK:        trt.transpose
// CHECK-NEXT:   trt.reduce min
// CHECK:      kernel.fusion(%arg0)
// CHECK:        trt.transpose
// CHECK-NEXT:   trt.reduce max
func.func @views_are_repeated(%x: !x) -> (!column, !column) {
  %0 = trt.transpose %x [1, 0] : (!x) -> !x
  %1 = trt.reduce min %0 axes [1] : (!x) -> !column
  %2 = trt.reduce max %0 axes [1] : (!x) -> !column
  return %1, %2 : !column, !column
}

// CHECK-LABEL: @reshape_needs_no_kernel
// CHECK-NEXT: trt.reshape
// CHECK-NEXT: return
func.func @reshape_needs_no_kernel(%x: !x) -> tensor<16xf32> {
  %0 = trt.reshape %x to <16> : (!x) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}

// Both vectors are reread, so neither is computed where it is used.
// CHECK-LABEL: @small_maps_share_a_kernel
// CHECK-NEXT: %[[VECTORS:.*]]:2 = kernel.fusion(%arg1, %arg2)
// CHECK:        trt.unary sqrt
// CHECK-NEXT:   trt.unary exp
// CHECK:      kernel.fusion(%arg0, %[[VECTORS]]#0, %[[VECTORS]]#1)
func.func @small_maps_share_a_kernel(%x: !x, %a: !column, %b: !column) -> !x {
  %0 = trt.unary sqrt %a : (!column) -> !column
  %1 = trt.elementwise mul %x, %0 : (!x, !column) -> !x
  %2 = trt.softmax %1 {axis = 0} : (!x) -> !x
  %3 = trt.unary exp %b : (!column) -> !column
  %4 = trt.elementwise mul %2, %3 : (!x, !column) -> !x
  %5 = trt.softmax %4 {axis = 1} : (!x) -> !x
  return %5 : !x
}
