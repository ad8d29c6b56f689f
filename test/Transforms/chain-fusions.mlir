// DEFINE: %{passes} = --trt-prepare-contractions --trt-split-weights --trt-form-fusions --trt-chain-fusions
// RUN: trt-opt %s --trt-set-target=target=sm_90 %{passes} | FileCheck %s --check-prefixes=GPU,HOPPER
// RUN: trt-opt %s --trt-set-target=target=sm_80 %{passes} | FileCheck %s --check-prefixes=GPU,AMPERE
// RUN: trt-opt %s --trt-set-target=target=host %{passes} | FileCheck %s --check-prefix=HOST

// HOST: module
// HOST-NOT: kernel.chained

!x = tensor<65536x64xf16>
!w = tensor<64x64xf16>

// Nothing else needs the hidden rows, so they are not stored.
// GPU-LABEL: @mlp
// HOPPER:      %[[HIDDEN:.*]] = trt.activation relu
// HOPPER-NEXT: %[[Y:.*]] = kernel.gemm %[[HIDDEN]], {{.*}}kernel.chained
// HOPPER-NEXT: kernel.yield %[[Y]] :
// AMPERE-NOT:  kernel.chained
func.func @mlp(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.activation relu %0 : (!x) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  return %2 : !x
}

// GPU-LABEL: @both_are_needed
// HOPPER:      %[[HIDDEN:.*]] = kernel.gemm
// HOPPER-NEXT: %[[Y:.*]] = kernel.gemm %[[HIDDEN]], {{.*}}kernel.chained
// HOPPER-NEXT: kernel.yield %[[HIDDEN]], %[[Y]] :
func.func @both_are_needed(%x: !x) -> (!x, !x) {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %0, %w : (!x, !w) -> !x
  return %0, %1 : !x, !x
}

// A fusion joins only one chain.
// GPU-LABEL: @three_gemms
// HOPPER:  kernel.chained
// GPU-NOT: kernel.chained
func.func @three_gemms(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %0, %w : (!x, !w) -> !x
  %2 = trt.matmul %1, %w : (!x, !w) -> !x
  return %2 : !x
}

// GPU-LABEL: @second_epilogue_reads_the_first_result
// GPU-NOT: kernel.chained
func.func @second_epilogue_reads_the_first_result(%x: !x) -> !x {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %0, %w : (!x, !w) -> !x
  %2 = trt.elementwise add %1, %0 : (!x, !x) -> !x
  return %2 : !x
}

!wide = tensor<65536x1024xf16>

// GPU-LABEL: @columns_exceed_the_registers
// GPU-NOT: kernel.chained
func.func @columns_exceed_the_registers(%x: !x) -> !wide {
  %w = trt.constant dense<0.5> : !w
  %v = trt.constant dense<0.5> : tensor<64x1024xf16>
  %0 = trt.matmul %x, %w : (!x, !w) -> !x
  %1 = trt.matmul %0, %v : (!x, tensor<64x1024xf16>) -> !wide
  return %1 : !wide
}

!few = tensor<128x64xf16>

// Blocks that take whole rows would leave most SMs idle.
// GPU-LABEL: @few_rows
// GPU-NOT: kernel.chained
func.func @few_rows(%x: !few) -> !few {
  %w = trt.constant dense<0.5> : !w
  %0 = trt.matmul %x, %w : (!few, !w) -> !few
  %1 = trt.matmul %0, %w : (!few, !w) -> !few
  return %1 : !few
}

!image = tensor<8x7x7x64xf16>
!filters = tensor<64x3x3x1xf16>
!means = tensor<8x1x1x64xf16>

// GPU-LABEL: @squeeze
// GPU:      %[[IMAGE:.*]] = trt.convolution
// GPU-NOT:  kernel.fusion
// GPU:      %[[MEANS:.*]] = trt.reduce mean {{.*}}kernel.chained
// GPU-NEXT: kernel.yield %[[IMAGE]], %[[MEANS]] :
func.func @squeeze(%x: !image, %w: !filters) -> (!image, !means) {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 64, channels_last}
      : (!image, !filters) -> !image
  %1 = trt.reduce mean %0 axes [1, 2] : (!image) -> !means
  return %0, %1 : !image, !means
}

!large = tensor<8x112x112x64xf16>

// No block holds this image, until --trt-split-reductions cuts it into bands.
// GPU-LABEL: @large_image
// GPU-NOT: kernel.chained
func.func @large_image(%x: !large, %w: !filters) -> (!large, !means) {
  %0 = trt.convolution %x, %w strides [1, 1] dilations [1, 1] pad <1, 1>, <1, 1> {groups = 64, channels_last}
      : (!large, !filters) -> !large
  %1 = trt.reduce mean %0 axes [1, 2] : (!large) -> !means
  return %0, %1 : !large, !means
}
