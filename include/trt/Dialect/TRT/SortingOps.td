//===- SortingOps.td - Scans, sorts and selections ------- -*- tablegen -*-===//
//
// An op that finds a number of things gives room for as many as there can be,
// and a count. What lies beyond the count is unspecified; `trt.read_dims` and
// `trt.slice` cut it off.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_SORTING_OPS
#define TRT_SORTING_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_CumulativeOp : TRT_LayerOp<"cumulative"> {
  let summary = "Running sums or products along an axis";
  let description = [{
    `result[i]` is the `sum` or `prod` of `input[j]` for all `j <= i` on `axis`.
    `reverse` makes that `j >= i`, and `exclusive` leaves `j = i` out. Narrow
    floats are combined in `f32`.

    ```mlir
    %1 = trt.cumulative sum %0 {axis = 1, exclusive} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_ReduceKind:$kind, TRT_Tensor:$input, I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reverse);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
}

def TRT_TopKOp : TRT_LayerOp<"top_k"> {
  let summary = "The `k` greatest elements along an axis, in order";
  let description = [{
    With `smallest`, the `k` least. Of equal elements the one with the lower
    index comes first, and NaN is greater than any number. `k` may be anything
    up to the size of the axis, so this op also sorts.

    ```mlir
    %values, %indices = trt.top_k <2> of %0 {axis = 1}
        : (tensor<4x9xf32>) -> (tensor<4x2xf32>, tensor<4x2xi64>)
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TRT_DimAttr:$k, I64Attr:$axis,
                       UnitAttr:$smallest);
  let results = (outs TRT_Tensor:$values, TRT_IndexTensor:$indices);
  let assemblyFormat = "$k `of` $input attr-dict `:` functional-type(operands, results)";
}

def TRT_NonZeroOp : TRT_LayerOp<"non_zero"> {
  let summary = "The indices of the elements that are not zero";
  let description = [{
    For `j < count`, `indices[:, j]` is the index of the `j`th such element in
    row-major order.

    ```mlir
    %indices, %count = trt.non_zero %0 : (tensor<2x3xf32>) -> (tensor<2x6xi64>, tensor<i64>)
    ```
  }];
  let arguments = (ins TRT_Tensor:$input);
  let results = (outs TRT_IndexTensor:$indices, TRT_IndexTensor:$count);
}

def TRT_UniqueOp : TRT_LayerOp<"unique"> {
  let summary = "The distinct slices along an axis";
  let description = [{
    There are `count` of them, in the order in which they first occur or, if
    `sorted`, in lexicographic order. The `j`th first occurs at `indices[j]`, and
    `occurrences[j]` times in all. Slice `i` of the input is the `inverse[i]`th.
    NaN equals NaN, and is greater than any number.

    ```mlir
    %indices, %inverse, %occurrences, %count = trt.unique %0 {axis = 0, sorted}
        : (tensor<5x2xf32>) -> (tensor<5xi64>, tensor<5xi64>, tensor<5xi64>, tensor<i64>)
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, I64Attr:$axis, UnitAttr:$sorted);
  let results = (outs TRT_IndexTensor:$indices, TRT_IndexTensor:$inverse,
                      TRT_IndexTensor:$occurrences, TRT_IndexTensor:$count);
}

def TRT_BoxFormat : TRT_Enum<"BoxFormat", "what the four numbers of a box are",
  ["corners", "center_size"]>;

def TRT_NMSOp : TRT_LayerOp<"nms"> {
  let summary = "Non-maximum suppression";
  let description = [{
    `scores` is `[batch, box, class]`, and `boxes` is `[batch, box, 4]` or
    `[batch, box, class, 4]`. A box is two opposite `corners`, or its center and
    then its size. The thresholds have one element each.

    A pair of a box and a class is a candidate if its score exceeds
    `score_threshold` and is among the `box_limit` best of its batch item; both
    are optional. Each class of each batch item takes its candidates by falling
    score, and of equal ones the lower box first. It selects up to
    `max_per_class`, and passes over those whose intersection over union with a
    selected box exceeds `iou_threshold`.

    The first `count` rows of `indices` are `(batch, class, box)`. They are
    ordered by batch item, class and falling score, as in ONNX; or, with
    `by_score`, by batch item and falling score, as in TensorRT, whose
    `box_limit` is 5000.

    ```mlir
    %indices, %count = trt.nms corners %boxes, %scores, %iou max_per_class <10>
        : (tensor<1x99x4xf32>, tensor<1x99x2xf32>, tensor<f32>)
        -> (tensor<20x3xi64>, tensor<i64>)
    ```
  }];
  let arguments = (ins TRT_BoxFormat:$format, TRT_FloatTensor:$boxes,
                       TRT_FloatTensor:$scores, TRT_FloatTensor:$iou_threshold,
                       Optional<TRT_FloatTensor>:$score_threshold,
                       TRT_DimAttr:$max_per_class,
                       OptionalAttr<I64Attr>:$box_limit, UnitAttr:$by_score);
  let results = (outs TRT_IndexTensor:$indices, TRT_IndexTensor:$count);
  let assemblyFormat = [{
    $format operands `max_per_class` $max_per_class attr-dict `:`
    functional-type(operands, results)
  }];
  let extraDeclarations = [{
    /// The most boxes that one class of one batch item can select.
    static Dim getRoomPerClass(Adaptor op);
  }];
}

#endif // TRT_SORTING_OPS
