"""Attention with FP8 Q/DQ, as Model Optimizer writes it or calibration inserts it."""

import ml_dtypes
import numpy as np
import pytest

import trt
from graphs import network, randn
from support import BOUNDS, assert_close, build, check, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

FP8 = ml_dtypes.float8_e4m3fn
MASKS = {
    "none": "m = Identity(s)",
    "added": "m = Add(s, bias)",
    "causal": "m = Where(seen, s, lowest)",
    "capped": "m = Tanh(s)",
}


def rounded(x, scale):
    return f"{x}8 = QuantizeLinear({x}, {scale}, z)  {x}d = DequantizeLinear({x}8, {scale}, z)"


def attention(inputs, mask="none", weight_range=None, dims=None):
    body = f"""kt = Transpose<perm = [0, 1, 3, 2]>(k)
               {rounded("q", "sq")}  {rounded("kt", "sk")}  {rounded("v", "sq")}
               a = MatMul(qd, ktd)  s = Mul(a, factor)  {MASKS[mask]}  p = Softmax(m)
               {rounded("p", "sp") if weight_range else "pd = Identity(p)"}  y = MatMul(pd, vd)"""
    (queries, size), keys = inputs["q"].shape[2:], inputs["k"].shape[2]
    constants = {"sq": 0.01, "sk": 0.013, "sp": (weight_range or 1) / 448, "z": np.zeros((), FP8)}
    constants |= {"factor": size**-0.5, "lowest": -np.inf, "bias": randn(queries, keys)}
    seen = np.tri(queries, keys, keys - queries, bool)
    return network(body, inputs, dims, seen=seen, **constants)


def operands(queries, keys, size):
    lengths = {"q": queries, "k": keys, "v": keys}
    return {name: randn(2, 3, length, size) for name, length in lengths.items()}


@pytest.mark.parametrize(
    ("queries", "keys", "size", "mask"),
    [
        (300, 300, 128, "none"),
        (197, 197, 64, "added"),
        (512, 512, 64, "causal"),
        (70, 90, 40, "capped"),
        (130, 77, 80, "none"),
        (1, 1000, 128, "none"),
        (70, 70, 160, "none"),
    ],
)
def test_rounded_operands(target, queries, keys, size, mask):
    inputs = operands(queries, keys, size)
    check(attention(inputs, mask), inputs, target, "fp16", schedule="attention")


def test_changing_lengths(target):
    runs = [operands(*lengths, 64) for lengths in ((1, 1), (3, 700), (260, 129))]
    dims = {name: (2, 3, "n" if name == "q" else "m", 64) for name in "qkv"}
    check(attention(runs[0], dims=dims), runs, target, "fp16", schedule="attention")


def test_weights_are_not_rounded(target):
    inputs = operands(200, 200, 64)
    compiled = build(attention(inputs, weight_range=1), target, "attention", precision="fp16")
    expected = reference(attention(inputs), inputs)["y"]
    assert_close(compiled.run(inputs)["y"], expected, BOUNDS["fp16"])


@pytest.mark.parametrize(("weight_range", "tf32"), [(0.05, True), (448, True), (1, False)])
def test_rounding_that_matters_stays(weight_range, tf32):
    """A narrow range clips, and a wide one flushes small weights to 0."""
    model = attention(operands(200, 200, 64), weight_range=weight_range)
    layers = trt.compile(model, "sm_90", "fp16", tf32=tf32).layers
    assert not any("attention" in schedule for _, schedule in layers)


def test_grouped_heads_are_rounded_once(target):
    inputs = {"q": randn(1, 4, 7, 64), "k": randn(1, 2, 1, 90, 64), "v": randn(1, 2, 1, 90, 64)}
    body = " ".join(f"{x}e = Expand({x}, wide)  {x}r = Reshape({x}e, merged)" for x in "kv")
    body += f""" kt = Transpose<perm = [0, 1, 3, 2]>(kr)
                {rounded("q", "s")}  {rounded("kt", "s")}  {rounded("vr", "s")}
                a = MatMul(qd, ktd)  m = Mul(a, factor)  p = Softmax(m)  y = MatMul(p, vrd)"""
    shapes = {"wide": [1, 2, 2, 90, 64], "merged": [1, 4, 90, 64]}
    model = network(body, inputs, s=0.01, z=np.zeros((), FP8), factor=0.125, **shapes)
    if target != "host":
        layers = trt.compile(model, target, "fp16").layers
        assert any("heads = 2" in schedule for _, schedule in layers)
    check(model, inputs, target, "fp16", schedule="attention")


def test_calibration_rounds_the_queries_and_keys_of_long_attention(target):
    inputs = {name: randn(1, 4096, 128) for name in "qkv"}
    body = """kt = Transpose<perm = [0, 2, 1]>(k)  a = MatMul(q, kt)  s = Mul(a, factor)
              p = Softmax(s)  y = MatMul(p, v)"""
    model = network(body, inputs, factor=128**-0.5)
    compiled = build(model, target, "attention", precision="fp8", calibration=[inputs])

    def round_alike(x):
        scale = np.abs(x).max() / 448
        return (x / scale).astype(FP8).astype(np.float32) * scale

    rounded_inputs = inputs | {name: round_alike(inputs[name]) for name in "qk"}
    assert_close(compiled.run(inputs)["y"], reference(model, rounded_inputs)["y"], BOUNDS["fp16"])
