//===- ReductionOps.td - Combining along axes ------------ -*- tablegen -*-===//

#ifndef TRT_REDUCTION_OPS
#define TRT_REDUCTION_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_ReduceOp : TRT_LayerOp<"reduce", [TRT_Reduction]> {
  let summary = "Combines the elements along some axes";
  let description = [{
    `axes` ascend, and have size 1 in the result. Narrow floats are combined in
    `f32`.

    ```mlir
    %1 = trt.reduce sum %0 axes [1] : (tensor<2x3xf32>) -> tensor<2x1xf32>
    ```
  }];
  let arguments = (ins TRT_ReduceKind:$kind, TRT_Tensor:$input,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$kind $input `axes` $axes attr-dict `:` functional-type(operands, results)";
}

def TRT_SoftmaxOp : TRT_LayerOp<"softmax", [TRT_Reduction]> {
  let summary = "Turns the elements along an axis into probabilities";
  let description = [{
    `exp(x - max(x)) / sum(exp(x - max(x)))`, in at least `f32`.

    ```mlir
    %1 = trt.softmax %0 {axis = 1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, I64Attr:$axis);
}

def TRT_RaggedSoftmaxOp : TRT_LayerOp<"ragged_softmax"> {
  let summary = "Softmax over the start of each row";
  let description = [{
    `trt.softmax` of the first `bounds` elements along `axis`, and 0 for the
    rest. `bounds` has the input's shape, with size 1 on `axis`.

    ```mlir
    %2 = trt.ragged_softmax %0, %1 {axis = 1} : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, TRT_IndexTensor:$bounds, I64Attr:$axis);
}

def TRT_NormalizeOp : TRT_LayerOp<"normalize", [TRT_Reduction]> {
  let summary = "Scales the elements along some axes to unit variance";
  let description = [{
    `d / sqrt(mean(d * d) + epsilon)`, in at least `f32`, where `d` is
    `x - mean(x)`, or `x` itself with `rms`. `axes` ascend. Layer, instance,
    group and RMS normalization are this op, a scale and a shift.

    ```mlir
    %1 = trt.normalize %0 axes [1] {epsilon = 1.0e-5 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, DenseI64ArrayAttr:$axes,
                       F32Attr:$epsilon, UnitAttr:$rms);
  let assemblyFormat = "(`rms` $rms^)? $input `axes` $axes attr-dict `:` functional-type(operands, results)";
}

#endif // TRT_REDUCTION_OPS
