//===- SamplingOps.td - Interpolated and random values --- -*- tablegen -*-===//

#ifndef TRT_SAMPLING_OPS
#define TRT_SAMPLING_OPS

include "trt/Dialect/TRT/TRTBase.td"

def TRT_Interpolation : TRT_Enum<"Interpolation", "how neighbours are weighted",
  ["linear", "cubic"]>;

def TRT_Boundary : TRT_Enum<"Boundary", "what a sample finds outside a tensor",
  ["zero", "clamp", "reflect", "symmetric"]>;

def TRT_SampleOp : TRT_LayerOp<"sample", [TRT_IndexMap]> {
  let summary = "Reads a tensor at coordinates that are data";
  let description = [{
    `result[i] = input[i with i[axes[k]] replaced by coordinates[k][i]]`. All
    operands have one rank and broadcast together, except for the input's sizes
    on `axes`. Resize and grid sample differ only in the coordinates.

    An integer coordinate takes one element. A float takes its 2 (`linear`) or 4
    (`cubic`) nearest, where the cubic is Keys' with the parameter `coefficient`.
    Beside `a b c`, each boundary finds:

    | Boundary | Elements |
    | --- | --- |
    | `zero` | `0 0 (a b c) 0 0` |
    | `clamp` | `a a (a b c) c c` |
    | `reflect` | `c b (a b c) b a` |
    | `symmetric` | `b a (a b c) c b` |

    ```mlir
    %2 = trt.sample linear clamp %0 at %1 axes [1]
        : (tensor<3x4xf32>, tensor<1x8xf32>) -> tensor<3x8xf32>
    ```
  }];
  let arguments = (ins TRT_Interpolation:$interpolation, TRT_Boundary:$boundary,
                       TRT_Tensor:$input, Variadic<TRT_Tensor>:$coordinates,
                       DenseI64ArrayAttr:$axes,
                       DefaultValuedAttr<F32Attr, "-0.75f">:$coefficient);
  let assemblyFormat = [{
    $interpolation $boundary $input `at` $coordinates `axes` $axes attr-dict `:`
    functional-type(operands, results)
  }];
}

def TRT_RoiAlignOp : TRT_LayerOp<"roi_align", [TRT_Contraction]> {
  let summary = "Pools regions of images into bins";
  let description = [{
    `input` is `[image, channel, y, x]`. Each row of `boxes` is `x1, y1, x2, y2`
    in the image that `images` names, before `scale` multiplies it. If `centered`,
    the corners then move by -0.5, and otherwise a side is at least 1 long. The
    result is `[box, channel, bins[0], bins[1]]`.

    A bin is the mean of bilinear samples at `points` evenly spaced points along
    each axis. If `points` is 0, there are as many as the bin is long, rounded up.
    A point more than one element outside the image counts as 0. With `greatest`, a
    bin is the maximum of the weighted elements that the samples would sum.

    ```mlir
    %3 = trt.roi_align %0, %1, %2 {bins = array<i64: 7, 7>, scale = 0.25 : f32, centered}
        : (tensor<1x8x50x50xf32>, tensor<9x4xf32>, tensor<9xi64>) -> tensor<9x8x7x7xf32>
    ```
  }];
  let arguments = (ins TRT_FloatTensor:$input, TRT_FloatTensor:$boxes,
                       TRT_IndexTensor:$images, DenseI64ArrayAttr:$bins, F32Attr:$scale,
                       DefaultValuedAttr<I64Attr, "0">:$points, UnitAttr:$centered,
                       UnitAttr:$greatest);
}

def TRT_Distribution : TRT_Enum<"Distribution", "a distribution",
  ["uniform", "normal"]>;

def TRT_DrawOp : TRT_Op<"draw"> {
  let summary = "A new key for random numbers";
  let description = [{
    Gives the counter of the generator with this name, and adds 1 to it. Each
    execution context has its own counters, so the key is new in every run and
    every iteration of a loop. A `repeatable` counter starts at 0, and any other
    at a value that follows from the context's seed.

    ```mlir
    %0 = trt.draw "noise" : tensor<i64>
    ```
  }];
  let arguments = (ins StrAttr:$generator, UnitAttr:$repeatable);
  // Like new memory, a key equals no other, but one that is not used can go.
  let results = (outs Res<0DTensorOf<[I64]>, "", [MemAlloc]>:$key);
  let assemblyFormat = "(`repeatable` $repeatable^)? $generator attr-dict `:` type($key)";
}

def TRT_RandomOp : TRT_LayerOp<"random", [TRT_IndexMap]> {
  let summary = "Pseudo-random numbers";
  let description = [{
    `f32` values that are uniform in `[0, 1)`, or normal with mean 0 and variance
    1. Each is a function of `seed`, `key` and its row-major position alone. A
    key from `trt.draw` makes them new each time, and without one the key is 0.
    Scaled and shifted, these are the random modes of TensorRT's fill layer.

    ```mlir
    %1 = trt.random normal <2, 3> key(%0 : tensor<i64>) {seed = 7} : tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TRT_Distribution:$distribution, TRT_ShapeAttr:$shape,
                       I64Attr:$seed, Optional<0DTensorOf<[I64]>>:$key);
  let assemblyFormat = [{
    $distribution $shape (`key` `(` $key^ `:` type($key) `)`)? attr-dict `:` type($result)
  }];
}

#endif // TRT_SAMPLING_OPS
