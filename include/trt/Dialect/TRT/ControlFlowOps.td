//===- ControlFlowOps.td - Loops and conditionals ----------*- tablegen -*-===//

#ifndef TRT_CONTROL_FLOW_OPS
#define TRT_CONTROL_FLOW_OPS

include "trt/Dialect/TRT/TRTBase.td"

defvar TRT_Dims = DefaultValuedAttr<TRT_ShapeAttr, "::llvm::ArrayRef<::mlir::trt::Dim>()">;

// Later ops may use the symbols that such an op binds without using a result,
// so like `trt.read_dims` it has an effect that keeps it in place.
class TRT_RegionOp<string mnemonic, list<Trait> traits = []>
    : TRT_Op<mnemonic, traits # [MemoryEffects<[MemWrite]>, SingleBlock]> {
  let results = (outs Variadic<TRT_Tensor>:$results);
  let hasCanonicalizeMethod = 1;
  let hasRegionVerifier = 1;
}

def TRT_IfOp : TRT_RegionOp<"if", [NoRegionArguments]> {
  let summary = "Runs one of two branches";
  let description = [{
    Gives what the first branch yields if `condition` is 1, and what the second
    yields if it is 0. A condition that is data comes from `trt.read_dims`.

    Sizes in which the branches differ are fresh `symbols`, which take the
    values that the branch yields `with` its tensors.

    ```mlir
    %1 = trt.if <is_zero(n - 1)> binds <m> -> tensor<?xf32, #trt.shape<m>> {
      trt.yield %a : tensor<2xf32> with <2>
    } else {
      trt.yield %b : tensor<3xf32> with <3>
    }
    ```
  }];
  let arguments = (ins TRT_DimAttr:$condition, TRT_Dims:$symbols);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = [{
    $condition (`binds` $symbols^)? (`->` type($results)^)? attr-dict-with-keyword
    $then_region `else` $else_region
  }];
}

def TRT_LoopOp : TRT_RegionOp<"loop", [AttrSizedOperandSegments]> {
  let summary = "Repeats its body";
  let description = [{
    TensorRT's `ILoop`. The symbol `index` numbers the iterations from 0.

    | Clause | Meaning |
    | --- | --- |
    | `count <n>` | At most `n` iterations. |
    | `while <c> trips <t>` | Stops when `c` is 0, which is tested before each iteration. `t` is bound to the number of iterations made. |
    | `binds <k> = <k0>` | Integers that the host carries: `k` is `k0`, and then what the last iteration yielded `with` its tensors. They stay bound after the loop. |
    | `from(%a)` | Recurrences. Each has a block argument, which is `%a` and then what the last iteration yielded, and a result, which is its last value. |
    | `over(%x) along [1]` | Iterators. Each has a block argument: `%x` at `index` on that axis, or with `reverse` at `count - 1 - index`. |
    | `concat [0]` | Further results, which join what each iteration yields after the recurrences along a new axis, with `reverse` last iteration first. |

    A loop has a `count`, a `while` or both. A size that changes from one
    iteration to the next is one of the bound symbols. All that a concatenated output joins must
    have one shape; `trt.pad` extends it to a given length.

    ```mlir
    %sum, %sums = trt.loop <i> count <3> from(%zero) over(%x) along [0] concat [0]
        : (tensor<4xf32>, tensor<3x4xf32>) -> (tensor<4xf32>, tensor<3x4xf32>) {
    ^bb0(%total: tensor<4xf32>, %row: tensor<4xf32>):
      %0 = trt.elementwise add %total, %row : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      trt.yield %0, %0 : tensor<4xf32>, tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<TRT_Tensor>:$inits, Variadic<TRT_Tensor>:$iterated,
                       TRT_DimAttr:$index, OptionalAttr<TRT_DimAttr>:$count,
                       OptionalAttr<TRT_DimAttr>:$condition,
                       OptionalAttr<TRT_DimAttr>:$trips,
                       DenseI64ArrayAttr:$iterator_axes,
                       DenseBoolArrayAttr:$iterator_reversed,
                       DenseI64ArrayAttr:$output_axes,
                       DenseBoolArrayAttr:$output_reversed,
                       TRT_Dims:$symbols, TRT_Dims:$initial_dims);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $index (`count` $count^)? (`while` $condition^)? (`trips` $trips^)?
    (`binds` $symbols^ `=` $initial_dims)? (`from` `(` $inits^ `)`)?
    (`over` `(` $iterated^ `)`)?
    `` custom<Axes>("\"along\"", $iterator_axes, $iterator_reversed)
    `` custom<Axes>("\"concat\"", $output_axes, $output_reversed)
    attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    YieldOp getYield();
    /// The number of iterations, as ops after the loop know it.
    Dim getTripCount();
    /// The shape of what each iteration adds to concatenated output `output`.
    Dims getStepDims(size_t output);
    /// Requires that the operands fit the block arguments.
    ::llvm::LogicalResult checkShapes(ShapeRule &rule);
  }];
}

def TRT_YieldOp : TRT_Op<"yield",
    [Pure, Terminator, ParentOneOf<["IfOp", "LoopOp"]>]> {
  let summary = "Ends a branch or an iteration";
  let description = [{
    Gives a tensor for each result of the enclosing op, and a value for each
    symbol that it `binds`.

    ```mlir
    trt.yield %0 : tensor<?xf32, #trt.shape<k + 1>> with <k + 1>
    ```
  }];
  let arguments = (ins Variadic<TRT_Tensor>:$values, TRT_Dims:$dims);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))? (`with` $dims^)?";
  let extraClassDeclaration = [{
    /// Requires that the operands fit the enclosing op's results.
    ::llvm::LogicalResult checkShapes(ShapeRule &rule);
  }];
}

#endif // TRT_CONTROL_FLOW_OPS
