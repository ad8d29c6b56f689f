// A kernel for each tile schedule: a convolution, a GEMM, attention and a skinny GEMM.
!image = tensor<1x16x16x64xf16>
!filter = tensor<64x3x3x64xf16>
!x = tensor<256x64xf16>
!transposed = tensor<64x256xf16>
!scores = tensor<256x256xf16>
!w = tensor<64x64xf16>
!row = tensor<1x64xf16>

func.func @main(%image: !image, %row: !row) -> (!x, !row) {
  %filter = trt.constant dense<0.25> : !filter
  %w = trt.constant dense<0.5> : !w
  %0 = trt.convolution %image, %filter strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1>
      {groups = 1, channels_last} : (!image, !filter) -> !image
  %x = trt.reshape %0 to <256, 64> : (!image) -> !x
  %q = trt.matmul %x, %w : (!x, !w) -> !x
  %k = trt.transpose %x [1, 0] : (!x) -> !transposed
  %1 = trt.matmul %q, %k : (!x, !transposed) -> !scores
  %2 = trt.softmax %1 {axis = 1} : (!scores) -> !scores
  %3 = trt.matmul %2, %x : (!scores, !x) -> !x
  %4 = trt.matmul %row, %w : (!row, !w) -> !row
  return %3, %4 : !x, !row
}
