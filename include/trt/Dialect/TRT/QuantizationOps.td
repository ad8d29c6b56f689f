//===- QuantizationOps.td - To and from narrow types ----- -*- tablegen -*-===//

#ifndef TRT_QUANTIZATION_OPS
#define TRT_QUANTIZATION_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_QuantizeOp : TRT_LayerOp<"quantize", [TRT_Pointwise]> {
  let summary = "Scales floats into a narrow type";
  let description = [{
    `round(input / scale) + zero_point` for an integer type, with ties to even,
    and `input / scale + zero_point` for a float type. The quotient has the
    input's type, and the result saturates at the finite limits of `to`.

    Operands broadcast, which gives a scale for the whole tensor or along an
    axis. Scales for blocks are repeated by `trt.broadcast` and `trt.reshape`.

    ```mlir
    %2 = trt.quantize %0, %1 to i8 : (tensor<2x4xf32>, tensor<1x4xf32>) -> tensor<2x4xi8>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, TRT_FloatTensor:$scale,
                       Optional<TRT_Tensor>:$zero_point, TypeAttr:$to);
  let assemblyFormat = "operands `to` $to attr-dict `:` functional-type(operands, results)";
}

def TRT_DequantizeOp : TRT_LayerOp<"dequantize", [TRT_Pointwise]> {
  let summary = "Scales a narrow type back into floats";
  let description = [{
    `(input - zero_point) * scale`, computed in at least `f32`, in the type of
    `scale`. Operands broadcast as those of `trt.quantize` do.

    ```mlir
    %2 = trt.dequantize %0, %1 : (tensor<2x4xi8>, tensor<1x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_FloatTensor:$scale,
                       Optional<TRT_Tensor>:$zero_point);
}

#endif // TRT_QUANTIZATION_OPS
