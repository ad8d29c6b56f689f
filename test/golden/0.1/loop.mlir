module {
  func.func @main(%arg0: tensor<?x4xf32, #trt.shape<N, 4>> {trt.name = "x"}) -> (tensor<?x4xf32, #trt.shape<N, 4>> {trt.name = "y"}, tensor<?xf32, #trt.shape<max(data_2[?:?], 0)>> {trt.name = "steps"}) {
    %0 = trt.constant dense<1.000000e+02> : tensor<f32>
    %1 = trt.loop <trip> while <carried[0:1]> trips <trips> binds <carried[0:1]> = <1> from(%arg0) : (tensor<?x4xf32, #trt.shape<N, 4>>) -> tensor<?x4xf32, #trt.shape<N, 4>> {
    ^bb0(%arg1: tensor<?x4xf32, #trt.shape<N, 4>>):
      %13 = trt.elementwise add %arg1, %arg1 : (tensor<?x4xf32, #trt.shape<N, 4>>, tensor<?x4xf32, #trt.shape<N, 4>>) -> tensor<?x4xf32, #trt.shape<N, 4>>
      %14 = trt.reduce max %13 axes [0, 1] : (tensor<?x4xf32, #trt.shape<N, 4>>) -> tensor<1x1xf32>
      %15 = trt.reshape %14 to <> : (tensor<1x1xf32>) -> tensor<f32>
      %16 = trt.elementwise less %15, %0 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %17 = trt.cast %16 to i64 : (tensor<i1>) -> tensor<i64>
      trt.read_dims %17 as <data_1[0:1]> : tensor<i64>
      trt.yield %13 : tensor<?x4xf32, #trt.shape<N, 4>> with <data_1[0:1]>
    }
    %2 = trt.dims <carried[0:1]> shape [] : tensor<i64>
    %3 = trt.reduce max %1 axes [0, 1] : (tensor<?x4xf32, #trt.shape<N, 4>>) -> tensor<1x1xf32>
    %4 = trt.reshape %3 to <> : (tensor<1x1xf32>) -> tensor<f32>
    %5 = trt.elementwise sub %4, %0 : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %6 = trt.cast %5 to f64 : (tensor<f32>) -> tensor<f64>
    %7 = trt.unary ceil %6 : (tensor<f64>) -> tensor<f64>
    %8 = trt.cast %7 to i64 : (tensor<f64>) -> tensor<i64>
    trt.read_dims %8 as <data_2[?:?]> : tensor<i64>
    %9 = trt.iota <max(data_2[?:?], 0)> {axis = 0 : i64} : tensor<?xi64, #trt.shape<max(data_2[?:?], 0)>>
    %10 = trt.cast %9 to f32 : (tensor<?xi64, #trt.shape<max(data_2[?:?], 0)>>) -> tensor<?xf32, #trt.shape<max(data_2[?:?], 0)>>
    %11 = trt.constant dense<1.000000e+02> : tensor<1xf32>
    %12 = trt.elementwise add %10, %11 : (tensor<?xf32, #trt.shape<max(data_2[?:?], 0)>>, tensor<1xf32>) -> tensor<?xf32, #trt.shape<max(data_2[?:?], 0)>>
    return %1, %12 : tensor<?x4xf32, #trt.shape<N, 4>>, tensor<?xf32, #trt.shape<max(data_2[?:?], 0)>>
  }
}
