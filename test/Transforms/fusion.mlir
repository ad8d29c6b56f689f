// RUN: trt-opt %s --split-input-file --trt-simplify=precision=fp16 --trt-fuse | FileCheck %s

// CHECK-LABEL: @conv_bias_gelu
// The input is converted and made channels-last, and the output converted back.
// CHECK:      kernel.fusion #kernel.map
// CHECK:      kernel.fusion #kernel.wgmma
// CHECK-NOT:    kernel.yield
// CHECK:        kernel.gemm {{.*}}run = 8{{.*}}taps
// CHECK-NOT:    kernel.yield
// CHECK:        trt.elementwise add
// CHECK-NEXT:   trt.activation gelu_erf
// CHECK:        kernel.yield
// CHECK-LABEL: @weights
// CHECK-SAME:  kernel.target = #host
func.func @conv_bias_gelu(%x: tensor<2x32x8x8xf32>, %bias: tensor<1x64x1x1xf32>) -> tensor<2x64x8x8xf32> {
  %w = trt.constant dense<0.5> : tensor<64x32x3x3xf32>
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 1}
      : (tensor<2x32x8x8xf32>, tensor<64x32x3x3xf32>) -> tensor<2x64x8x8xf32>
  %1 = trt.elementwise add %0, %bias : (tensor<2x64x8x8xf32>, tensor<1x64x1x1xf32>) -> tensor<2x64x8x8xf32>
  %2 = trt.activation gelu_erf %1 : (tensor<2x64x8x8xf32>) -> tensor<2x64x8x8xf32>
  return %2 : tensor<2x64x8x8xf32>
}

// -----

!x = tensor<2x8x8x32xf16>

// CHECK-LABEL: @conv_add_relu
// CHECK-NEXT: kernel.fusion #kernel.wgmma
// CHECK:        kernel.gemm
// CHECK:        trt.elementwise add
// CHECK-NEXT:   trt.activation relu
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @conv_add_relu(%x: !x, %w: tensor<32x1x1x32xf16>) -> !x {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <0, 0>, <0, 0> {groups = 1, channels_last}
      : (!x, tensor<32x1x1x32xf16>) -> !x
  %1 = trt.elementwise add %0, %x : (!x, !x) -> !x
  %2 = trt.activation relu %1 : (!x) -> !x
  return %2 : !x
}

// -----

!y = tensor<?x64xf16, #trt.shape<n, 64>>

// CHECK-LABEL: @matmul_bias_gelu
// CHECK-NEXT: kernel.fusion #kernel.wgmma
// CHECK:        kernel.gemm
// CHECK-NEXT:   trt.elementwise add
// CHECK-NEXT:   trt.activation gelu_tanh
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @matmul_bias_gelu(%x: !y, %w: tensor<64x64xf16>, %bias: tensor<1x64xf16>) -> !y {
  %0 = trt.matmul %x, %w : (!y, tensor<64x64xf16>) -> !y
  %1 = trt.elementwise add %0, %bias : (!y, tensor<1x64xf16>) -> !y
  %2 = trt.activation gelu_tanh %1 : (!y) -> !y
  return %2 : !y
}

// -----

// CHECK-LABEL: @views_cost_nothing
// CHECK-NEXT: kernel.fusion #kernel.skinny_gemm
// CHECK:        kernel.gemm {{.*}}lhs_view = #kernel.view<start = <64>, sizes = <16, 64>, strides = <128, 1>>
// CHECK-NOT:  kernel.fusion
// CHECK:      return
func.func @views_cost_nothing(%x: tensor<16x128xf16>, %w: tensor<32x64xf16>) -> tensor<512xf16> {
  %0 = trt.slice %x start <0, 64> size <16, 64> stride <1, 1> : (tensor<16x128xf16>) -> tensor<16x64xf16>
  %1 = trt.transpose %w [1, 0] : (tensor<32x64xf16>) -> tensor<64x32xf16>
  %2 = trt.matmul %0, %1 : (tensor<16x64xf16>, tensor<64x32xf16>) -> tensor<16x32xf16>
  %3 = trt.reshape %2 to <512> : (tensor<16x32xf16>) -> tensor<512xf16>
  return %3 : tensor<512xf16>
}

// -----

!q = tensor<1x2x16x64xf16>
!s = tensor<1x2x16x16xf16>

// CHECK-LABEL: @attention
// CHECK-NEXT: kernel.fusion #kernel.wgmma_attention
// CHECK:        kernel.attention {{.*}}scale = 1.250000e-01
// CHECK-NOT:  trt.softmax
func.func @attention(%q: !q, %k: !q, %v: !q) -> !q {
  %scale = trt.constant dense<8.0> : tensor<1x1x1x1xf16>
  %0 = trt.transpose %k [0, 1, 3, 2] : (!q) -> tensor<1x2x64x16xf16>
  %1 = trt.matmul %q, %0 : (!q, tensor<1x2x64x16xf16>) -> !s
  %2 = trt.elementwise div %1, %scale : (!s, tensor<1x1x1x1xf16>) -> !s
  %3 = trt.softmax %2 {axis = 3} : (!s) -> !s
  %4 = trt.matmul %3, %v : (!s, !q) -> !q
  return %4 : !q
}

// -----

// CHECK-LABEL: @one_long_row
// CHECK: kernel.fusion #kernel.reduction{{.*}} -> tensor<1024x1xf32>
// CHECK: kernel.fusion #kernel.reduction{{.*}} -> tensor<1xf32>
func.func @one_long_row(%x: tensor<4194304xf32>) -> tensor<1xf32> {
  %0 = trt.reduce max %x axes [0] : (tensor<4194304xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// -----

// An op that takes a value twice evaluates it twice, which must not compound.
// CHECK-LABEL: @doubling
// CHECK-COUNT-2: kernel.fusion
func.func @doubling(%x: tensor<1xf32>) -> tensor<16xf32> {
  %0 = trt.concat %x, %x {axis = 0} : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
  %1 = trt.concat %0, %0 {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %2 = trt.concat %1, %1 {axis = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %3 = trt.concat %2, %2 {axis = 0} : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  return %3 : tensor<16xf32>
}

// -----

// A table that many heads read is stored in the order in which they read it.
// CHECK-LABEL: @transposed_table
// CHECK:      trt.unary cos
// CHECK-NEXT: trt.transpose
// CHECK-NEXT: kernel.yield
func.func @transposed_table(%angles: tensor<1x64x500xf32>, %x: tensor<8x500x64xf32>) -> tensor<8x500x64xf32> {
  %0 = trt.unary cos %angles : (tensor<1x64x500xf32>) -> tensor<1x64x500xf32>
  %1 = trt.transpose %0 [0, 2, 1] : (tensor<1x64x500xf32>) -> tensor<1x500x64xf32>
  %2 = trt.elementwise mul %x, %1 : (tensor<8x500x64xf32>, tensor<1x500x64xf32>) -> tensor<8x500x64xf32>
  return %2 : tensor<8x500x64xf32>
}

// -----

!positions = tensor<1x?xi64, #trt.shape<1, n>>
!rows = tensor<8x?xi64, #trt.shape<8, n>>

// CHECK-LABEL: @positions_are_not_stored
// CHECK:     kernel.fusion
// CHECK-NOT: kernel.fusion
func.func @positions_are_not_stored(%x: !rows) -> !rows {
  %0 = trt.iota <1, n> {axis = 1} : !positions
  %1 = trt.unary neg %0 : (!positions) -> !positions
  %2 = trt.elementwise max %x, %1 : (!rows, !positions) -> !rows
  return %2 : !rows
}
