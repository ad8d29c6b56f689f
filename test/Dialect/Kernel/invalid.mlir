// RUN: trt-opt %s --split-input-file --verify-diagnostics

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a schedule for its root}}
  %0 = kernel.fusion #kernel.map<vector = 4>(%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = trt.softmax %y {axis = 0} : (!x) -> !x
    kernel.yield %1 : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a vector that is a power of two}}
  %0 = kernel.fusion #kernel.map<vector = 3>(%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = trt.unary neg %y : (!x) -> !x
    kernel.yield %1 : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a vector, threads and rows that are powers of two}}
  %0 = kernel.fusion #kernel.reduction<vector = 1, threads = 0, rows = 1>(%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = trt.softmax %y {axis = 0} : (!x) -> !x
    kernel.yield %1 : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a slot that is not negative}}
  %0 = kernel.weight -1 : !x
  return
}

// -----

!x = tensor<f32>
func.func @f(%x: !x) {
  // expected-error @below {{expected rows to align}}
  %0 = kernel.pack aligned %x : !x
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected an index for each axis of the input}}
  %0 = kernel.remap %x <0, 0> : (!x) -> !x
  return
}

// -----

!x = tensor<8x64xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected steps of 32, 64 or 128 bytes}}
  %0 = kernel.gemm %x, %x {depth = 24, lhs_type = f16, rhs_type = f16,
      lhs_view = #kernel.view<start = <0>, sizes = <8, 64>, strides = <64, 1>>,
      rhs_view = #kernel.view<start = <0>, sizes = <8, 64>, strides = <64, 1>>} : (!x, !x) -> tensor<8x8xf16>
  return
}

// -----

!x = tensor<8x64xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected a left view with 2 sizes and strides}}
  %0 = kernel.gemm %x, %x {depth = 64, lhs_type = f16, rhs_type = f16,
      lhs_view = #kernel.view<start = <0>, sizes = <512>, strides = <1>>,
      rhs_view = #kernel.view<start = <0>, sizes = <8, 64>, strides = <64, 1>>} : (!x, !x) -> tensor<8x8xf16>
  return
}

// -----

!x = tensor<1x8x64xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected weights of rank 6}}
  %0 = kernel.skinny_gemm %x, %x {bits = 16, block = 0, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}
      : (!x, !x) -> !x
  return
}

// -----

!x = tensor<8x64xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected as many values as keys}}
  %0 = kernel.attention %x, %x, %x {scale = 1.0 : f32, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0, 0, 0>,
      query_view = #kernel.view<start = <0>, sizes = <1, 1, 8, 64>, strides = <0, 0, 64, 1>>,
      key_view = #kernel.view<start = <0>, sizes = <1, 1, 8, 64>, strides = <0, 0, 64, 1>>,
      value_view = #kernel.view<start = <0>, sizes = <1, 1, 4, 64>, strides = <0, 0, 64, 1>>}
      : (!x, !x, !x) -> tensor<1x8x1x64xf16>
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected an input of a rank of at least 2}}
  %0 = kernel.scan sum %x : !x
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected keys of rank 3}}
  %0 = kernel.merge %x run <1> ways <2> keep <2> : (!x) -> tensor<1x4xi32>
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a list of integers}}
  %0 = kernel.search %x : (!x) -> tensor<4xi32>
  return
}

// -----

!x = tensor<4xi32>
func.func @f(%x: !x) {
  // expected-error @below {{expected first values of rank 3}}
  %0 = kernel.reduce_segments sum %x, %x, %x : (!x, !x, !x) -> !x
  return
}

// -----

!x = tensor<4xi32>
func.func @f(%x: !x) {
  // expected-error @below {{expected boxes of rank 4}}
  %0 = kernel.suppress %x, %x, %x, %x : (!x, !x, !x, !x) -> !x
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a value of the result's element type}}
  %0 = kernel.splat(0 : i32) : !x
  return
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected to stand in the body of a linalg op}}
  %0 = kernel.index <3> : i64
  return
}

// -----

!x = tensor<8x64xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected a result of the type that the element is computed in}}
  %0 = kernel.extract %x <0, 0> : !x -> f16
  return
}

// -----

!x = f32
func.func @f(%x: !x) {
  // expected-error @below {{expected a type of 8 bits}}
  %0 = kernel.saturate %x to i16 : i16
  return
}

// -----

!x = i1
func.func @f(%x: !x) {
  // expected-error @below {{expected a fault that is not negative}}
  %0 = kernel.check %x if %x else -1 : i1
  return
}

// -----

!x = tensor<4xi32>
func.func @f(%x: !x) {
  // expected-error @below {{expected a result of the data's type}}
  %0 = kernel.update %x, %x, %x : (!x, !x, !x) -> tensor<4xf32>
  return
}

// -----

!x = tensor<4x8xf16>
func.func @f(%x: !x) -> !x attributes {kernel.cache_layout = #trt.shape<a, b, c>} {
  %0 = trt.unary neg %x : (!x) -> !x
  // expected-error @below {{expected an input of the network as its cache}}
  %1 = kernel.append %0, %x {axis = 0, start = #trt.dim<0>} : (!x, !x) -> !x
  return %1 : !x
}

// -----

!x = tensor<4x8xf16>
func.func @f(%x: !x) {
  // expected-error @below {{expected floats, and results of size 1 on the axes}}
  %0:2 = kernel.sum_exp %x {axes = array<i64: 1>} : (!x) -> (tensor<4x1xf16>, tensor<4x1xf16>)
  return
}

// -----

!x = tensor<2x8x64xf16>
#view = #kernel.view<start = <0>, sizes = <2, 8, 64>, strides = <512, 64, 1>>
func.func @f(%x: !x, %indices: tensor<3xi32>) {
  // expected-error @below {{expected an index for each matrix of a batch of one axis}}
  %0 = kernel.gemm %x, %x at %indices {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view}
      : (!x, !x, tensor<3xi32>) -> tensor<2x8x8xf32>
  return
}

// -----

func.func @scores() -> tensor<1x1x8x8xf32> {
  // expected-error @below {{expected to lead only to an attention's scores}}
  %0 = kernel.scores : () -> tensor<1x1x8x8xf32>
  return %0 : tensor<1x1x8x8xf32>
}

// -----

!x = tensor<64x64xf16>
#view = #kernel.view<start = <0>, sizes = <64, 64>, strides = <64, 1>>
module attributes {kernel.target = #kernel.target<"sm_90">} {
  func.func @two_roots(%x: !x) {
    // expected-error @below {{expected no further root}}
    %0 = kernel.fusion(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      %2 = kernel.gemm %1, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      kernel.yield %2 : !x
    }
    return
  }

  func.func @chain_schedule(%x: !x) {
    // expected-error @below {{expected tiles of one panel for a chain of GEMMs}}
    %0 = kernel.fusion #kernel.wgmma<m = 64, n = 32, stages = 2>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      %2 = kernel.gemm %1, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8, kernel.chained} : (!x, !x) -> !x
      kernel.yield %2 : !x
    }
    return
  }

  func.func @recurrent_split(%x: !x) {
    // expected-error @below {{expected positive parameters, and warps that `split` divides}}
    %0 = kernel.fusion #kernel.recurrent<m = 8, n = 16, cluster = 4, warps = 3, split = 2>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      kernel.yield %1 : !x
    }
    return
  }

  func.func @recurrent_cluster(%x: !x) {
    // expected-error @below {{expected a cluster, a multiple of 8 rows, and one of 16 columns in each warp}}
    %0 = kernel.fusion #kernel.recurrent<m = 8, n = 64, cluster = 1, warps = 1>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      kernel.yield %1 : !x
    }
    return
  }

  func.func @recurrent_columns(%x: !x) {
    // expected-error @below {{expected blocks with a multiple of 8 columns of each result, which make up whole steps of the sum}}
    %0 = kernel.fusion #kernel.recurrent<m = 8, n = 16, cluster = 2, warps = 1>(%x, %x) : (!x, !x) -> !x {
    ^bb0(%y: !x, %w: !x):
      %1 = kernel.gemm %y, %w {depth = 64, lhs_type = f16, rhs_type = f16, lhs_view = #view, rhs_view = #view,
          run = 8} : (!x, !x) -> !x
      kernel.yield %1 : !x
    }
    return
  }
}

// -----

!x = tensor<4xf32>
func.func @f(%x: !x) {
  // expected-error @below {{expected roots that can be chained}}
  %0 = kernel.fusion(%x) : (!x) -> !x {
  ^bb0(%y: !x):
    %1 = trt.softmax %y {axis = 0} : (!x) -> !x
    %2 = trt.softmax %1 {axis = 0, kernel.chained} : (!x) -> !x
    kernel.yield %2 : !x
  }
  return
}
