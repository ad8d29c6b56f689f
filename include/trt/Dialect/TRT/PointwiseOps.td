//===- PointwiseOps.td - Element by element -------------- -*- tablegen -*-===//

#ifndef TRT_POINTWISE_OPS
#define TRT_POINTWISE_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_UnaryKind : TRT_Enum<"UnaryKind", "a function of one value", [
  "abs", "ceil", "cos", "erf", "exp", "floor", "is_inf", "is_nan", "log", "neg",
  "logical_not", "recip", "round", "sign", "sin", "sqrt"]>;

def TRT_UnaryOp : TRT_LayerOp<"unary", [TRT_Pointwise]> {
  let summary = "Applies a function to each element";
  let description = [{
    `round` takes ties to even. `is_inf` and `is_nan` give `i1`.

    ```mlir
    %1 = trt.unary sqrt %0 : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins TRT_UnaryKind:$kind, TRT_Tensor:$input);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def TRT_ActivationKind : TRT_Enum<"ActivationKind", "an activation function", [
  "relu", "sigmoid", "tanh", "gelu_erf", "gelu_tanh", "leaky_relu", "clip",
  "hard_sigmoid"]>;

def TRT_ActivationOp : TRT_LayerOp<"activation", [TRT_Pointwise]> {
  let summary = "Applies an activation function to each element";
  let description = [{
    | Kind | Result |
    | --- | --- |
    | `relu` | `max(x, 0)` |
    | `sigmoid` | `1 / (1 + exp(-x))` |
    | `tanh` | `tanh(x)` |
    | `gelu_erf` | `x / 2 * (1 + erf(x / sqrt(2)))` |
    | `gelu_tanh` | `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))` |
    | `leaky_relu` | `x < 0 ? alpha * x : x` |
    | `clip` | `min(max(x, alpha), beta)` |
    | `hard_sigmoid` | `min(max(alpha * x + beta, 0), 1)` |

    ```mlir
    %1 = trt.activation relu %0 : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins TRT_ActivationKind:$kind, TRT_FloatTensor:$input,
                       OptionalAttr<F32Attr>:$alpha, OptionalAttr<F32Attr>:$beta);
  let builders = [OpBuilder<(ins "ActivationKind":$kind, "Value":$input), [{
    build($_builder, $_state, kind, input, nullptr, nullptr);
  }]>];
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
}

def TRT_ElementwiseKind : TRT_Enum<"ElementwiseKind", "a function of two values", [
  "add", "sub", "mul", "div", "pow", "min", "max", "logical_and", "logical_or",
  "logical_xor", "equal", "less", "less_equal", "greater", "greater_equal"]>;

def TRT_ElementwiseOp : TRT_LayerOp<"elementwise", [TRT_Pointwise]> {
  let summary = "Combines two tensors element by element";
  let description = [{
    The operands have one rank and element type, and axes of size 1 broadcast,
    at run time too. Comparisons give `i1`. Integer `div` rounds toward zero and
    gives 0 for a divisor of 0. `min` and `max` pass NaN on. `pow` takes floats.

    ```mlir
    %2 = trt.elementwise add %0, %1 : (tensor<2x4xf32>, tensor<1x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins TRT_ElementwiseKind:$kind, TRT_Tensor:$lhs, TRT_Tensor:$rhs);
  let assemblyFormat = "$kind operands attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def TRT_SelectOp : TRT_LayerOp<"select", [TRT_Pointwise]> {
  let summary = "Chooses between two tensors element by element";
  let description = [{
    `condition ? on_true : on_false`, broadcast like `trt.elementwise`.

    ```mlir
    %3 = trt.select %0, %1, %2 : (tensor<4xi1>, tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins TRT_BoolTensor:$condition, TRT_Tensor:$on_true,
                       TRT_Tensor:$on_false);
  let hasFolder = 1;
}

def TRT_CastOp : TRT_LayerOp<"cast", [TRT_Pointwise]> {
  let summary = "Converts each element to another type";
  let description = [{
    Floats round to nearest even; floats become integers toward zero; integers
    wrap; anything but zero becomes true. A `relaxed` cast only permits a
    narrower type: a value that stays in registers may keep its precision.

    ```mlir
    %1 = trt.cast %0 to f16 : (tensor<4xf32>) -> tensor<4xf16>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TypeAttr:$to, UnitAttr:$relaxed);
  let assemblyFormat = [{
    (`relaxed` $relaxed^)? $input `to` $to attr-dict `:`
    functional-type(operands, results)
  }];
  let hasFolder = 1;
}

#endif // TRT_POINTWISE_OPS
