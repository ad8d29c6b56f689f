"""Runs ONNX's node tests on the host, shortens the list of refusals, and writes docs/operators.md.

`make docs` calls it. It fails, and changes nothing, if a case is wrong or is newly refused.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import onnx

import onnx_suite
import trt

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

INTRODUCTION = """\
# ONNX operators

The importer reads opsets 1 to {opset} of the default domain. **{passed:,} of {total:,}** node tests
of onnx {version} pass ({share:.1%}), with ONNX's own tolerances and TF32 off. The count covers the
tests of the default domain whose inputs and outputs are tensors, without strings, randomness or
training.

The compiler refuses {refused} tests with a message that names the cause. The stored outputs of
{inexact} carry more rounding error than their tolerance allows, so the results are held to that
tolerance of ONNX's reference evaluated in FP64 instead. Those of {disputed} contradict ONNX Runtime
and PyTorch, and the results are held to ONNX Runtime's. The test suite also passes all of ONNX's
`pytorch-converted` and `pytorch-operator` tests.

`make docs` writes this page from a run on the host target, and
`pytest -k test_onnx_suite` checks the same cases on every target that the machine has.

## Behaviour

- **Element types** are bool, integers of 2 to 64 bits, and floats of 4 to 64 bits except FLOAT6.
  Inputs and outputs of 2 and 4 bits are packed, and `Model.run` packs and unpacks `ml_dtypes`
  arrays.
- **Axes, shapes, pads, scales and lengths** may be inputs. The host then waits to read them from
  the device. It also waits for a size that is computed in floats, unless that arithmetic is exact
  for all shapes in the optimization profile.
- **Input dimensions with the same `dim_param`** must be equal only if some node needs them to be
  equal, or broadcasts them together. The other dimensions are renamed to `name#2` and so on.
- **Reshape** gives no special meaning to a dimension that is computed from its input's own shape,
  such as `n - 2`. The run fails if that dimension is -1, or is 0 where the input's is not.
- **Squeeze and If** may give a [rank that depends on the run](control-flow.md#ranks).
- **Nodes** may be in any order.
- **Model-local functions** are inlined.
- **Initializers** may be sparse or external. An initializer that is also listed as an input is
  a constant.
- **An output `x` that is also an input** is `trt.output:x` in the engine, and `x` to `Model.run`.
- **Random values** are new in each run and each iteration of a loop, and [repeat from a
  seed](runtime.md#random-values).
- **Resize** with `align_corners` uses whole lengths, as ONNX Runtime and PyTorch do. It rounds
  interpolated integers to the nearest.
- **GridSample** takes an infinite coordinate as outside the image, which gives 0 or the border. A
  coordinate of NaN, or an infinite one to reflect, is treated as in PyTorch. It gives NaN in the
  cubic mode and in the linear mode with zeros, and otherwise 0 or the first element of its axis.
- **Attention** gives weights of 0 to a query whose mask hides every key. Any other row with a NaN
  or an overflow among its scores gives NaN.
- **ConvTranspose** multiplies its weights with padding, as Conv does. So an infinite or NaN weight
  also gives NaN at the edge of its output channel.
- **Three cases follow ONNX Runtime**, because exported models rely on it. A backward **Slice** that
  ends at the greatest integer runs to the start of its axis. **SplitToSequence** with `keepdims=0`
  drops the axis for a scalar split of 1. A **pooling** window that exceeds a fixed size by less
  than its stride gives one result.
- **Clip** treats a bound that is left out as infinite, not as the type's largest finite value.
- **ArgMax, ArgMin and Hardmax** choose a NaN before any number, as NumPy does.
- **OneHot** before opset 11 gives no class to a negative index, as the specification says. ONNX
  Runtime counts it from the end.
- **DFT and STFT** compute in FP64. A fixed length without a prime factor above 64 takes an FFT. The
  cost of any other grows with the square of the length.
- **Quantized operators** include those of other domains that
  [quantizers write](quantization.md#files-from-other-quantizers).

## Other domains

Besides [NVIDIA's plugins](plugins.md#nvidias-plugins), the importer reads these contrib operators
of ONNX Runtime.

- **Attention:** Attention, MultiHeadAttention, GroupQueryAttention and RotaryEmbedding.
- **GEMMs and convolutions:** FusedConv, NhwcConv, FusedGemm, FusedMatMul, TransposeMatMul,
  GemmFastGelu and MoE.
- **Normalization:** GroupNorm, SkipGroupNorm, SkipLayerNormalization, EmbedLayerNormalization,
  SimplifiedLayerNormalization and SkipSimplifiedLayerNormalization.
- **Activations:** Gelu, BiasGelu, FastGelu, QuickGelu, BiasSplitGelu and BiasAdd.
- **Others:** GatherND, GridSample, Inverse and Trilu.

## Limits

The importer refuses a file that exceeds one of these limits, and names the node. If the file is
empty, or is a Git LFS pointer, a zip archive, a plan or a TensorRT engine, the message says so.

| Subject | Limit |
| --- | --- |
| The model file | 2 GB, beyond which weights must be external |
| External data | In the model's folder, or beside the file that the model is a link to |
| Rank | 8 for inputs and outputs, and 32 inside |
| Elements of a tensor | Under 2^60 |
| The size, stride and dilation of a window | Under 2^31 |
| A dynamic size | 2^21 operations, and 4,096 terms in the product of all sizes |
| Loops in loops | 1,024 imports of one body; each level takes about two |
| Functions | 64 deep; 131,072 nodes and 256 MiB when inlined |
| A constant that the builder computes | 2 GiB more than 32 times the weights |

An `.mlir` file has the same limits on tensors and constants. Its brackets nest at most 128 deep.

## The backend interface

`trt.backend` implements `onnx.backend`, for the devices `"CPU"` (the host target) and `"CUDA"`.

```python
import trt.backend

outputs = trt.backend.prepare(model, "CUDA", tf32=False).run([x])
```

## Results

A test that spells an operator out as a graph of others counts for that operator.

| Operator | Passed | Tests | The others |
| --- | ---: | ---: | --- |
"""


def find_refusal(case):
    """The reason why `case` is refused, or None if it passes."""
    try:
        onnx_suite.check(case, "host")
    except trt.Error as error:
        if "unsupported operators" in str(error):
            return "Unsupported: " + ", ".join(re.findall(r"(\S+) in nodes? '", str(error)))
        return str(error).splitlines()[0].rpartition(": ")[2]
    return None


def main():
    cases = onnx_suite.cases()
    reasons = {name: find_refusal(case) for name, case in cases.items()}
    refused = {name for name, reason in reasons.items() if reason}
    if new := refused - onnx_suite.refusals():
        sys.exit("\n".join(f"{name} is newly refused: {reasons[name]}" for name in sorted(new)))

    lines = onnx_suite.REFUSALS.read_text().splitlines()
    kept = [line for line in lines if line.startswith("#") or line in refused]
    onnx_suite.REFUSALS.write_text("\n".join(kept) + "\n")

    notes = dict.fromkeys(onnx_suite.INEXACT, "The stored outputs are inexact")
    notes |= dict.fromkeys(onnx_suite.DISPUTED, "The stored outputs contradict ONNX Runtime")
    by_operator = defaultdict(list)
    for name, case in cases.items():
        note = notes.get(name, reasons[name])
        by_operator[onnx_suite.original(case).model.graph.node[-1].op_type].append(note)
    passed = len(cases) - len(refused) - len(notes)
    page = INTRODUCTION.format(
        opset=onnx.defs.onnx_opset_version(),
        version=onnx.__version__,
        passed=passed,
        refused=len(refused),
        inexact=len(onnx_suite.INEXACT),
        disputed=len(onnx_suite.DISPUTED),
        total=len(cases),
        share=passed / len(cases),
    )
    for name, results in sorted(by_operator.items()):
        others = "; ".join(sorted(set(filter(None, results))))
        page += f"| {name} | {results.count(None)} | {len(results)} | {others} |\n"
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
