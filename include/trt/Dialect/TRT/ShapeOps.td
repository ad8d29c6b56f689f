//===- ShapeOps.td - Constants and shapes ---------------- -*- tablegen -*-===//

#ifndef TRT_SHAPE_OPS
#define TRT_SHAPE_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_ConstantOp : TRT_Op<"constant",
    [Pure, ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "Weights, or a literal";
  let description = [{
    Weights are a `dense_resource` that maps the model's file; literals are
    `dense`.

    ```mlir
    %0 = trt.constant dense<0.5> : tensor<1x1xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs TRT_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def TRT_DimsOp : TRT_LayerOp<"dims", [TRT_IndexMap]> {
  let summary = "A small tensor of symbolic integers";
  let description = [{
    What a shape tensor becomes when it is used as data. `values` are its
    elements in row-major order, as `i64`, and `shape` is static.

    ```mlir
    %0 = trt.dims <batch, 2 * length> shape [2] : tensor<2xi64>
    ```
  }];
  let arguments = (ins TRT_ShapeAttr:$values, DenseI64ArrayAttr:$shape);
  let assemblyFormat = "$values `shape` $shape attr-dict `:` type($result)";
  let hasFolder = 1;
}

def TRT_ReadDimsOp : TRT_Op<"read_dims", [MemoryEffects<[MemWrite]>]> {
  let summary = "Binds symbols to the elements of a tensor";
  let description = [{
    The way from data to shapes. Later ops may use the symbols, one for each
    element. The host waits for the device here.

    ```mlir
    trt.read_dims %0 as <rows[?:?], columns[?:?]> : tensor<2xi64>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I64]>:$input, TRT_ShapeAttr:$symbols);
  let assemblyFormat = "$input `as` $symbols attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def TRT_AssertOp : TRT_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the run if a symbolic condition is 0";
  let description = [{
    Each "{}" in the message stands for the next of `values`.

    ```mlir
    trt.assert <is_nonnegative(length - 1)>, "the sequence must not be empty"
    ```
  }];
  let arguments = (ins TRT_DimAttr:$condition, StrAttr:$message,
                       OptionalAttr<TRT_ShapeAttr>:$values);
  let builders = [OpBuilder<(ins "Dim":$condition, "StringRef":$message), [{
    build($_builder, $_state, condition, message, nullptr);
  }]>];
  let assemblyFormat = "$condition `,` $message (`,` $values^)? attr-dict";
  let hasCanonicalizeMethod = 1;
}

def TRT_PluginOp : TRT_Op<"plugin",
    [MemoryEffects<[MemWrite]>, TRT_ShapeRuleInterface]> {
  let summary = "Calls code that the user has registered";
  let description = [{
    `plugin` names a creator, and holds what that needs to make the plugin again
    when the plan is loaded. Result `i` has the element type `types[i]` and the
    next `ranks[i]` of `sizes`. A plugin may have state, so it runs where it
    stands.

    ```mlir
    %1 = trt.plugin {name = "Twice", version = "1"} (%0) to [f32] ranks [1] sizes <8>
        : (tensor<4xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins DictionaryAttr:$plugin, Variadic<TRT_Tensor>:$inputs,
                       TypeArrayAttr:$types, DenseI64ArrayAttr:$ranks,
                       TRT_ShapeAttr:$sizes);
  let results = (outs Variadic<TRT_Tensor>:$outputs);
  let assemblyFormat = [{
    $plugin ` ` `(` $inputs `)` `to` $types `ranks` $ranks `sizes` $sizes attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    static ::llvm::LogicalResult inferShapes(Adaptor op, ShapeRule &rule);
  }];
  let hasVerifier = 1;
}

#endif // TRT_SHAPE_OPS
