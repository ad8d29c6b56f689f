//===- ContractionOps.td - Contractions and windows --------*- tablegen -*-===//

#ifndef TRT_CONTRACTION_OPS
#define TRT_CONTRACTION_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_MatMulOp : TRT_LayerOp<"matmul", [TRT_Contraction]> {
  let summary = "Multiplies matrices";
  let description = [{
    `result[b, m, n] = sum over k of lhs[b, m, k] * rhs[b, k, n]`. The operands
    have one rank, at least 2, and batch axes of size 1 broadcast. Narrow floats
    are summed in `f32`; `f32` operands may be rounded to TF32.

    ```mlir
    %2 = trt.matmul %0, %1 : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$lhs, TRT_Tensor:$rhs);
}

def TRT_ConvolutionOp : TRT_LayerOp<"convolution", [TRT_Contraction]> {
  let summary = "Slides filters over an image of one to three axes";
  let description = [{
    `result[n, o, p] = sum over c and t of filter[o, c, t] * input[n, g + c,
    p * strides + t * dilations - pad_before]`, where `g` is the first channel
    of `o`'s group and the input is 0 outside its bounds. With `channels_last`,
    the channel axis of all three tensors is the last one. Precision is as in
    `trt.matmul`.

    ```mlir
    %2 = trt.convolution %0, %1 strides [1] dilations [1] pad <1>, <1> {groups = 1}
        : (tensor<1x3x8xf32>, tensor<4x3x3xf32>) -> tensor<1x4x8xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_Tensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       TRT_ShapeAttr:$pad_before, TRT_ShapeAttr:$pad_after,
                       I64Attr:$groups, UnitAttr:$channels_last);
  let assemblyFormat = [{
    $input `,` $filter `strides` $strides `dilations` $dilations
    `pad` $pad_before `,` $pad_after attr-dict `:` functional-type(operands, results)
  }];
}

def TRT_DeconvolutionOp : TRT_LayerOp<"deconvolution"> {
  let summary = "Spreads each element of an image over a window";
  let description = [{
    The transpose of `trt.convolution`: `input[n, c, p] * filter[c, o, t]` is
    added to `result[n, g + o, p * strides + t * dilations - crop_before]`, where
    `g` is the first output channel of `c`'s group. A negative crop adds zeros.

    ```mlir
    %2 = trt.deconvolution %0, %1 strides [2] dilations [1] crop <1>, <1> {groups = 1}
        : (tensor<1x3x8xf32>, tensor<3x5x4xf32>) -> tensor<1x5x16xf32>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, TRT_FloatTensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       TRT_ShapeAttr:$crop_before, TRT_ShapeAttr:$crop_after,
                       I64Attr:$groups);
  let assemblyFormat = [{
    $input `,` $filter `strides` $strides `dilations` $dilations
    `crop` $crop_before `,` $crop_after attr-dict `:` functional-type(operands, results)
  }];
}

def TRT_PoolKind : TRT_Enum<"PoolKind", "how a window is combined",
  ["max", "average", "padded_average"]>;

def TRT_PoolOp : TRT_LayerOp<"pool", [TRT_Contraction]> {
  let summary = "Combines the elements under a sliding window";
  let description = [{
    Every list has an entry for every axis; batch and channel axes have a window
    of 1. `average` divides by the number of the input's elements under the
    window, and `padded_average` counts the padding too. With `round_up`, a last
    window may overhang the padding if it starts before the input's end.

    ```mlir
    %1 = trt.pool max %0 window [1, 2] strides [1, 2] dilations [1, 1] pad <0, 0>, <0, 0>
        : (tensor<3x8xf32>) -> tensor<3x4xf32>
    ```
  }];
  let arguments = (ins TRT_PoolKind:$kind, TRT_Tensor:$input,
                       DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, TRT_ShapeAttr:$pad_before,
                       TRT_ShapeAttr:$pad_after, UnitAttr:$round_up);
  let assemblyFormat = [{
    $kind $input `window` $window `strides` $strides `dilations` $dilations
    `pad` $pad_before `,` $pad_after attr-dict `:` functional-type(operands, results)
  }];
}

#endif // TRT_CONTRACTION_OPS
