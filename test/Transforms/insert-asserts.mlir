// RUN: trt-opt %s --trt-specialize-shapes --trt-insert-asserts | FileCheck %s

!a = tensor<?xf32, #trt.shape<a>>
!b = tensor<?xf32, #trt.shape<b>>

// A condition is asserted once, and at the top, since nothing fuses across it.
// CHECK-LABEL: @undecided
// CHECK-NEXT: trt.assert {{.*}}broadcast
// CHECK-NEXT: trt.unary exp
// CHECK-NOT: trt.assert
func.func @undecided(%a: !a, %b: !b) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = trt.unary exp %a : (!a) -> !a
  %1 = trt.elementwise add %0, %b : (!a, !b) -> tensor<?xf32>
  %2 = trt.elementwise mul %0, %b : (!a, !b) -> tensor<?xf32>
  return %1, %2 : tensor<?xf32>, tensor<?xf32>
}

// An assert cannot rise above the op that binds its symbol.
// CHECK-LABEL: @size_from_data
// CHECK-NEXT: trt.read_dims
// CHECK-NEXT: trt.assert
// CHECK-NEXT: trt.unary exp
func.func @size_from_data(%size: tensor<i64>, %a: !a) -> tensor<?xf32> {
  trt.read_dims %size as <n> : tensor<i64>
  %0 = trt.unary exp %a : (!a) -> !a
  %1 = trt.reshape %0 to <n> : (!a) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: @proved
// CHECK-NOT: trt.assert
func.func @proved(%a: !a, %one: tensor<1xf32>) -> !a {
  %0 = trt.elementwise add %a, %a : (!a, !a) -> !a
  %1 = trt.elementwise mul %0, %one : (!a, tensor<1xf32>) -> !a
  return %1 : !a
}
