//===- ViewOps.td - The same elements, seen otherwise ---- -*- tablegen -*-===//

#ifndef TRT_VIEW_OPS
#define TRT_VIEW_OPS

include "trt/Dialect/TRT/TRTBase.td"

class TRT_ViewOp<string mnemonic> : TRT_LayerOp<mnemonic,
    [TRT_IndexMap, DeclareOpInterfaceMethods<TRT_ViewInterface>]> {
  let hasFolder = 1;
}

def TRT_ReshapeOp : TRT_ViewOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
  let description = [{
    With `trt.transpose`, this is TensorRT's shuffle layer.

    ```mlir
    %1 = trt.reshape %0 to <2, 3> : (tensor<6xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_ShapeAttr:$shape);
  let assemblyFormat = "$input `to` $shape attr-dict `:` functional-type(operands, results)";
}

def TRT_TransposeOp : TRT_ViewOp<"transpose"> {
  let summary = "Reorders axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.

    ```mlir
    %1 = trt.transpose %0 [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation attr-dict `:` functional-type(operands, results)";
}

def TRT_BroadcastOp : TRT_ViewOp<"broadcast"> {
  let summary = "Repeats axes of size 1";
  let description = [{
    Each size of the input is 1 or the one in `shape`.

    ```mlir
    %1 = trt.broadcast %0 to <2, 3> : (tensor<1x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_ShapeAttr:$shape);
  let assemblyFormat = "$input `to` $shape attr-dict `:` functional-type(operands, results)";
}

def TRT_SliceOp : TRT_ViewOp<"slice"> {
  let summary = "Takes evenly spaced elements";
  let description = [{
    `result[i] = input[start + i * stride]`, which must be in bounds. Strides
    may be negative.

    ```mlir
    %1 = trt.slice %0 start <1> size <2> stride <2> : (tensor<4xf32>) -> tensor<2xf32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_ShapeAttr:$start,
                       TRT_ShapeAttr:$size, TRT_ShapeAttr:$stride);
  let assemblyFormat = [{
    $input `start` $start `size` $size `stride` $stride attr-dict `:`
    functional-type(operands, results)
  }];
}

#endif // TRT_VIEW_OPS
