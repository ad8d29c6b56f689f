//===- IndexOps.td - Moving elements about --------------- -*- tablegen -*-===//

#ifndef TRT_INDEX_OPS
#define TRT_INDEX_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_PadMode : TRT_Enum<"PadMode", "what lies outside a tensor",
  ["fill", "clamp", "reflect", "wrap"]>;

def TRT_PadOp : TRT_LayerOp<"pad", [TRT_IndexMap]> {
  let summary = "Extends or crops each axis";
  let description = [{
    `result[i] = input[i - before]`. Outside the input, `fill` gives the one
    element of `value`, or 0 without it. Negative amounts crop.

    ```mlir
    %1 = trt.pad fill %0 before <1> after <2> : (tensor<4xf32>) -> tensor<7xf32>
    ```
  }];
  let arguments = (ins TRT_PadMode:$mode, TRT_Tensor:$input,
                       Optional<TRT_Tensor>:$value, TRT_ShapeAttr:$before,
                       TRT_ShapeAttr:$after);
  let assemblyFormat = [{
    $mode operands `before` $before `after` $after attr-dict `:`
    functional-type(operands, results)
  }];
  let hasFolder = 1;
}

def TRT_ConcatOp : TRT_LayerOp<"concat", [TRT_IndexMap]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    ```mlir
    %2 = trt.concat %0, %1 {axis = 0} : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Variadic<TRT_Tensor>:$inputs, I64Attr:$axis);
  let hasFolder = 1;
}

def TRT_IotaOp : TRT_LayerOp<"iota", [TRT_IndexMap]> {
  let summary = "Counts along an axis";
  let description = [{
    `result[i] = i[axis]`, as `i64`. Scaled and shifted, this is the linspace of
    TensorRT's fill layer.

    ```mlir
    %0 = trt.iota <2, 3> {axis = 1} : tensor<2x3xi64>
    ```
  }];
  let arguments = (ins TRT_ShapeAttr:$shape, I64Attr:$axis);
  let assemblyFormat = "$shape attr-dict `:` type($result)";
}

def TRT_IndexingMode : TRT_Enum<"IndexingMode", "how indices select elements",
  ["slices", "elements", "nd"]>;

def TRT_GatherOp : TRT_LayerOp<"gather", [TRT_IndexMap]> {
  let summary = "Takes elements at indices that are data";
  let description = [{
    | Mode | Result |
    | --- | --- |
    | `slices` | `result[a, i, b] = data[a, indices[i], b]`, where `a` has `axis` axes |
    | `elements` | `result[i] = data[i with i[axis] replaced by indices[i]]` |
    | `nd` | `result[a, i, b] = data[a, indices[a, i, :], b]`, where `a` has `axis` axes |

    A negative index counts from the end. One that is out of range gives 0, as
    in TensorRT. The ONNX importer guards the indices with `trt.check`.

    ```mlir
    %2 = trt.gather slices %0, %1 {axis = 0} : (tensor<9x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins TRT_IndexingMode:$mode, TRT_Tensor:$data,
                       TRT_IndexTensor:$indices, I64Attr:$axis);
  let assemblyFormat = "$mode operands attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def TRT_ScatterOp : TRT_LayerOp<"scatter"> {
  let summary = "Replaces elements at indices that are data";
  let description = [{
    The result is `data`, except that `updates` stand where `trt.gather` with
    the same mode, axis and indices would read. An index that is out of range
    writes nothing. Of several updates to one place, any one wins.

    ```mlir
    %3 = trt.scatter nd %0, %1, %2 {axis = 0}
        : (tensor<9x4xf32>, tensor<2x1xi64>, tensor<2x4xf32>) -> tensor<9x4xf32>
    ```
  }];
  let arguments = (ins TRT_IndexingMode:$mode, TRT_Tensor:$data,
                       TRT_IndexTensor:$indices, TRT_Tensor:$updates, I64Attr:$axis);
  let assemblyFormat = "$mode operands attr-dict `:` functional-type(operands, results)";
}

def TRT_ScatterReduceOp : TRT_LayerOp<"scatter_reduce"> {
  let summary = "Combines updates with the elements at indices that are data";
  let description = [{
    Like `trt.scatter`, but an element becomes the `sum`, `prod`, `min` or `max`
    of itself and all of its updates. Every run rounds in the same way. Narrow
    floats are combined in `f32`.

    ```mlir
    %3 = trt.scatter_reduce sum slices %0, %1, %2 {axis = 0}
        : (tensor<9x4xf32>, tensor<2xi64>, tensor<2x4xf32>) -> tensor<9x4xf32>
    ```
  }];
  let arguments = (ins TRT_ReduceKind:$kind, TRT_IndexingMode:$mode,
                       TRT_Tensor:$data, TRT_IndexTensor:$indices,
                       TRT_Tensor:$updates, I64Attr:$axis);
  let assemblyFormat = "$kind $mode operands attr-dict `:` functional-type(operands, results)";
}

#endif // TRT_INDEX_OPS
