"""Infinities and NaNs in attention and convolutions land where the reference puts them."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from graphs import network, randn, weights
from support import BOUNDS, assert_close, build, check, precision_options

pytestmark = pytest.mark.tensor_cores

# The input's shape, the weights' shape and the attributes.
CONVOLUTIONS = {
    "joined_groups": ((2, 32, 9, 8), (48, 4, 3, 3), "group = 8, pads = [1, 1, 1, 1]"),
    "odd_groups": ((1, 9, 8, 8), (15, 3, 3, 3), "group = 3"),
    "groups_within_a_step": ((2, 80, 7, 9), (48, 40, 3, 2), "group = 2, dilations = [1, 2]"),
    "long_groups": ((1, 400, 6, 6), (64, 200, 3, 3), "group = 2, pads = [1, 1, 1, 1]"),
    "stem": ((2, 3, 37, 40), (64, 3, 7, 7), "strides = [2, 2], pads = [3, 3, 3, 3]"),
    "many_stems": ((24, 3, 96, 96), (32, 3, 3, 3), "strides = [2, 2], pads = [1, 1, 1, 1]"),
    "odd_width": ((1, 5, 9, 21), (72, 5, 3, 3), "pads = [1, 1, 1, 1]"),
    "waveform": ((2, 1, 400), (40, 1, 10), "strides = [5]"),
    "volume": ((1, 2, 6, 9, 8), (8, 2, 2, 3, 3), "strides = [1, 2, 1]"),
}


def planted(*shape):
    """Random values with two infinities and a NaN, far apart."""
    x = randn(*shape)
    for fraction, value in (0.13, np.inf), (0.52, np.nan), (0.9, -np.inf):
        x.flat[int(fraction * x.size)] = value
    return x


def check_convolution(target, case, precision, is_variable=False):
    input_shape, weight_shape, attributes = CONVOLUTIONS[case]
    inputs, constants = {"x": planted(*input_shape)}, {"b": randn(weight_shape[0])}
    w = weights(*weight_shape, fan_in=np.prod(weight_shape[1:]))
    # A zero of the filter's own does make a NaN of an infinity.
    w[1] = 0
    (inputs if is_variable else constants)["w"] = w
    model = network(f"y = Conv<{attributes}>(x, w, b)", inputs, **constants)
    check(model, inputs, target, precision, schedule="gemm")


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(target, case):
    check_convolution(target, case, "fp16")


@pytest.mark.kernel
@pytest.mark.parametrize("case", ["odd_groups", "stem"])
@pytest.mark.parametrize(("precision", "is_variable"), [("tf32", False), ("bf16", True)])
def test_convolution_of_other_weights(target, case, precision, is_variable):
    check_convolution(target, case, precision, is_variable)


@pytest.mark.parametrize(
    ("taps", "options"),
    [
        ((3, 3), "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]"),
        ((5, 2), "strides = [3, 3], pads = [4, 0, 0, 0], group = 2"),
        ((3, 2), "strides = [2, 2], dilations = [3, 2]"),
        ((7,), "strides = [4]"),
    ],
)
def test_transposed_convolution(target, taps, options):
    inputs = {"x": planted(2, 16, *[7] * len(taps))}
    w = weights(16, 8, *taps, fan_in=16)
    model = network(f"y = ConvTranspose<{options}>(x, w)", inputs, w=w)
    check(model, inputs, target, "fp16", schedule="gemm")


def check_attention(model, runs, target, precision="fp16"):
    """Compares with NumPy, whose softmax treats NaN as the specification's formula does."""
    has_tensor_cores = precision == "fp16" or (precision == "bf16" and target != "sm_75")
    schedule = "attention" if has_tensor_cores else "window"
    compiled = build(model, target, schedule=schedule, **precision_options(precision))
    for run in runs:
        with np.errstate(all="ignore"):
            (expected,) = ReferenceEvaluator(model).run(None, run)
        assert_close(compiled.run(run)["y"], expected, BOUNDS[precision])


def spoilt(inputs, query, key):
    """Copies of `inputs`, with a NaN or an infinity in one query, key or value, or in all."""
    for names in "", "q", "k", "v", "qkv":
        for value in np.nan, np.inf:
            run = {name: x.copy() for name, x in inputs.items()}
            for name in names:
                run[name][0, 0, query if name == "q" else key, 3] = value
            yield run


def operands(queries, keys, heads=2):
    return {"q": randn(2, heads, queries, 32)} | {name: randn(2, 2, keys, 32) for name in "kv"}


@pytest.mark.kernel
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_causal_attention(target, precision):
    inputs = operands(70, 70)
    model = network("y = Attention<is_causal = 1>(q, k, v)", inputs, opset=23)
    check_attention(model, spoilt(inputs, 20, 40), target, precision)


@pytest.mark.parametrize(("queries", "keys", "heads"), [(70, 150, 2), (3, 2500, 2), (1, 900, 6)])
def test_only_a_query_without_keys_gives_zeros(target, queries, keys, heads):
    """Few queries make a cluster share the keys, and one query makes rows of the heads."""
    mask = randn(2, heads, queries, keys) > 0
    mask[0, 0, 0] = mask[1, -1, -1] = False
    inputs = operands(queries, keys, heads) | {"mask": mask}
    model = network("y = Attention(q, k, v, mask)", inputs, opset=23)
    runs = [*spoilt(inputs, 0, keys - 1), *spoilt(inputs, queries - 1, 0)]
    check_attention(model, runs, target)


MASKINGS = {
    "guarded": """bias = Where(mask, zero, minus_infinity)  m = Add(s, bias)  e = Softmax(m)
                  nan = IsNaN(e)  p = Where(nan, zero, e)""",
    "selected": "m = Where(mask, s, minus_infinity)  p = Softmax(m)",
    "selected_lowest": "m = Where(mask, s, lowest)  p = Softmax(m)",
}


def spelled_out(masking, inputs):
    body = f"""t = Transpose<perm = [0, 1, 3, 2]>(k)  d = MatMul(q, t)  s = Mul(d, scale)
               {masking}  y = MatMul(p, v)"""
    lowest = np.finfo(np.float32).min
    return network(body, inputs, scale=0.125, zero=0.0, minus_infinity=-np.inf, lowest=lowest)


@pytest.mark.kernel
@pytest.mark.parametrize("masking", MASKINGS)
def test_masks_that_the_graph_spells_out(target, masking):
    mask = np.tril(np.ones((1, 1, 150, 150), bool))
    mask[..., 5, :] = False
    inputs = operands(150, 150) | {"mask": mask}
    check_attention(spelled_out(MASKINGS[masking], inputs), spoilt(inputs, 20, 140), target)


def test_huge_scores_choose_one_key(target):
    """The operands are exact in BF16, and so are their sums in FP32."""
    inputs = operands(40, 100)
    inputs["q"] = np.zeros_like(inputs["q"])
    inputs["q"][..., 0] = np.arange(1, 41) * 2.0**20
    inputs["k"][..., 0] = np.arange(100) * 2.0**20
    check_attention(spelled_out("p = Softmax(s)", inputs), [inputs], target, "bf16")
