"""Allowing FP16 must not overflow what FP32 computes safely."""

import numpy as np
import pytest

from graphs import network, randn
from support import check

NORMALIZATIONS = {
    "layer_norm": "y = LayerNormalization(x, g)",
    "decomposed_layer_norm": """m = ReduceMean(x, last)  d = Sub(x, m)  p = Pow(d, two)
        v = ReduceMean(p, last)  e = Add(v, eps)  s = Sqrt(e)  n = Div(d, s)  y = Mul(n, g)""",
    "rms_norm": """p = Pow(x, two)  v = ReduceMean(p, last)  e = Add(v, eps)  s = Sqrt(e)
        r = Reciprocal(s)  n = Mul(x, r)  y = Mul(n, g)""",
    "l2_norm": """p = Mul(x, x)  v = ReduceSum(p, last)  e = Add(v, eps)  s = Sqrt(e)
        y = Div(x, s)""",
}


@pytest.mark.parametrize("case", NORMALIZATIONS)
def test_normalization_of_large_and_zero_rows(target, case):
    """The squares pass 65504, and epsilon is below FP16's smallest number."""
    inputs = {"x": randn(3, 96) * np.float32([[400], [5000], [0]])}
    model = network(NORMALIZATIONS[case], inputs, g=randn(96), last=[-1], two=2.0, eps=1e-12)
    check(model, inputs, target, "fp16")


def test_mean_of_a_sum_beyond_fp16(target):
    inputs = {"x": randn(2, 8, 64, 64) + 100}
    check(network("y = GlobalAveragePool(x)", inputs), inputs, target, "fp16")


def test_products_accumulate_in_fp32(target):
    """An FP16 sum of ones would stall at 2048."""
    inputs = {"x": np.ones((32, 8192), np.float32)}
    model = network("y = MatMul(x, w)", inputs, w=np.ones((8192, 16), np.float32))
    check(model, inputs, target, "fp16")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_lowest_float_as_a_mask(target, precision):
    """Rounded to minus infinity, it would give 0 * inf here, and NaN in a fully masked row."""
    inputs = {"x": randn(3, 20), "kept": np.float32(np.arange(20) < [[20], [7], [0]])}
    body = "masked = Sub(one, kept)  bias = Mul(masked, lowest)  s = Add(x, bias)  y = Softmax(s)"
    model = network(body, inputs, one=1.0, lowest=np.finfo(np.float32).min)
    check(model, inputs, target, precision)


def test_shape_arithmetic_stays_exact(target):
    """FP16 has no 4099."""
    inputs = {"x": randn(4099)}
    body = """s = Shape(x)  f = Cast<to = 1>(s)  d = Mul(f, two)  n = Cast<to = 7>(d)"""
    check(network(body, inputs, dims={"x": ("N",)}, two=2.0), inputs, target, "fp16")
