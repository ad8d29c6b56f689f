// An exponential moving average of the rows of `x`: the last one, and all.
//
//   trt-translate --mlir-to-plan examples/loop.mlir -o loop.plan

!row = tensor<4xf32>
!rows = tensor<?x4xf32, #trt.shape<length, 4>>

func.func @main(%x: !rows {trt.name = "x"})
    -> (!row {trt.name = "last"}, !rows {trt.name = "all"}) {
  %zero = trt.constant dense<0.0> : !row
  %rate = trt.constant dense<0.25> : !row
  %last, %all = trt.loop <i> count <length> from(%zero) over(%x) along [0] concat [0]
      : (!row, !rows) -> (!row, !rows) {
  ^bb0(%average: !row, %row: !row):
    %gap = trt.elementwise sub %row, %average : (!row, !row) -> !row
    %step = trt.elementwise mul %gap, %rate : (!row, !row) -> !row
    %next = trt.elementwise add %average, %step : (!row, !row) -> !row
    trt.yield %next, %next : !row, !row
  }
  return %last, %all : !row, !rows
}
