// `x` twice in a row if `repeat` is true, else its negation. The branches
// differ in length, so the result's length is a symbol that `trt.if` binds.
//
//   trt-translate --mlir-to-plan examples/conditional.mlir -o conditional.plan

!once = tensor<?xf32, #trt.shape<n>>
!twice = tensor<?xf32, #trt.shape<2 * n>>
!either = tensor<?xf32, #trt.shape<length>>

func.func @main(%x: !once {trt.name = "x"}, %repeat: tensor<i1> {trt.name = "repeat"})
    -> (!either {trt.name = "y"}) {
  %flag = trt.cast %repeat to i64 : (tensor<i1>) -> tensor<i64>
  trt.read_dims %flag as <repeat[0:1]> : tensor<i64>
  %y = trt.if <repeat[0:1]> binds <length> -> !either {
    %0 = trt.concat %x, %x {axis = 0} : (!once, !once) -> !twice
    trt.yield %0 : !twice with <2 * n>
  } else {
    %0 = trt.unary neg %x : (!once) -> !once
    trt.yield %0 : !once with <n>
  }
  return %y : !either
}
