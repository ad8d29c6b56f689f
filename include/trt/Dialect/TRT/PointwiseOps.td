//===- PointwiseOps.td - Element by element -------------- -*- tablegen -*-===//

#ifndef TRT_POINTWISE_OPS
#define TRT_POINTWISE_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_UnaryKind : TRT_Enum<"UnaryKind", "a function of one value", [
  "abs", "ceil", "cos", "erf", "exp", "floor", "is_inf", "is_nan", "log", "neg",
  "logical_not", "recip", "round", "sign", "sin", "sqrt", "tan", "asin", "acos",
  "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "bitwise_not"]>;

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
  "hard_sigmoid", "elu", "selu", "softsign", "softplus", "scaled_tanh",
  "thresholded_relu"]>;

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
    | `elu` | `x > 0 ? x : alpha * (exp(x) - 1)` |
    | `selu` | `beta * elu(x)` |
    | `softsign` | `x / (1 + abs(x))` |
    | `softplus` | `alpha * log(1 + exp(beta * x))` |
    | `scaled_tanh` | `alpha * tanh(beta * x)` |
    | `thresholded_relu` | `x > alpha ? x : 0` |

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
  "logical_xor", "equal", "less", "less_equal", "greater", "greater_equal",
  "floor_div", "rem", "mod", "bitwise_and", "bitwise_or", "bitwise_xor",
  "shift_left", "shift_right"]>;

def TRT_ElementwiseOp : TRT_LayerOp<"elementwise", [TRT_Pointwise]> {
  let summary = "Combines two tensors element by element";
  let description = [{
    The operands have one rank and element type, and axes of size 1 broadcast,
    at run time too. Comparisons give `i1`. Integer `div` rounds toward zero and
    gives 0 for a divisor of 0. `min` and `max` pass NaN on.

    `rem` has the sign of the left operand, and `mod`, which is what `floor_div`
    leaves, that of the right. Integer `pow` wraps around, and rounds toward zero
    for a negative exponent. A shift by a negative amount, or by the type's width
    or more, moves every bit out; `shift_right` extends a sign.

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
    A widening cast with the attribute `trt.unrounded` runs in the kernel that
    computes its input, so it takes the accumulators as they are.

    A float that is too large becomes infinite, or in a type that lacks
    infinities NaN, or in one that lacks both the largest value.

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

def TRT_BitcastOp : TRT_LayerOp<"bitcast", [TRT_Pointwise]> {
  let summary = "Reads the bits of each element as another type";
  let description = [{
    The two types have one width. A NaN of under 32 bits may change its payload.

    ```mlir
    %1 = trt.bitcast %0 to i32 : (tensor<4xf32>) -> tensor<4xi32>
    ```
  }];
  let arguments = (ins TRT_Tensor:$input, TypeAttr:$to);
  let assemblyFormat = "$input `to` $to attr-dict `:` functional-type(operands, results)";
}

def TRT_CheckOp : TRT_LayerOp<"check", [TRT_Pointwise]> {
  let summary = "Fails the run if an integer is out of range";
  let description = [{
    Gives `input`. If an element that is used lies below `min` or above `max`,
    the kernel that uses it sets the error word, and the run fails with
    `message`. The bounds broadcast to the input.

    ```mlir
    %3 = trt.check %0, %1, %2, "an index is out of range"
        : (tensor<4xi32>, tensor<1xi64>, tensor<1xi64>) -> tensor<4xi32>
    ```
  }];
  let arguments = (ins TRT_IndexTensor:$input, RankedTensorOf<[I64]>:$min,
                       RankedTensorOf<[I64]>:$max, StrAttr:$message);
  let assemblyFormat = [{
    $input `,` $min `,` $max `,` $message attr-dict `:`
    functional-type(operands, results)
  }];
}

#endif // TRT_POINTWISE_OPS
