// A dense layer for any number of rows: the network that docs/architecture.md
// follows through the compiler.

!x = tensor<?x2xf32, #trt.shape<n, 2>>

func.func @main(%x: !x {trt.name = "x"}) -> (!x {trt.name = "y"}) {
  %w = trt.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %0 = trt.matmul %x, %w : (!x, tensor<2x2xf32>) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  return %1 : !x
}
