"""Convolutions whose taps along a line share one copy of the image."""

import numpy as np
import pytest

import trt
from graphs import network, randint, randn, weights
from support import check, precision_options

pytestmark = pytest.mark.kernel


def check_halo(model, runs, target, precision="fp16", shapes=None):
    if target == "sm_90":
        layers = trt.compile(model, target, shapes=shapes, **precision_options(precision)).layers
        assert any("halo" in schedule for _, schedule in layers)
    check(model, runs, target, precision, shapes)


@pytest.mark.parametrize(
    ("shape", "filters", "attributes", "precision"),
    [
        ((9, 64, 56, 56), (64, 64, 3, 3), "pads = [1, 1, 1, 1]", "fp16"),
        ((1, 256, 14, 14), (256, 256, 3, 3), "pads = [1, 1, 1, 1]", "fp16"),
        ((2, 32, 90, 131), (32, 32, 3, 3), "pads = [0, 0, 0, 0]", "bf16"),
        ((2, 16, 75, 160), (24, 16, 3, 5), "pads = [1, 4, 0, 1]", "fp16"),
        ((1, 192, 70, 97), (33, 192, 3, 3), "pads = [4, 4, 4, 4], dilations = [4, 4]", "fp16"),
        ((3, 64, 61, 80), (48, 64, 3, 2), "strides = [2, 1]", "tf32"),
        ((2, 128, 50, 70), (64, 64, 1, 7), "pads = [0, 3, 0, 3], group = 2", "fp16"),
        ((2, 80, 3000), (64, 80, 3), "pads = [1, 1]", "fp16"),
        ((1, 64, 9, 20, 41), (32, 64, 3, 3, 3), "pads = [1, 1, 1, 1, 1, 1]", "fp16"),
    ],
)
def test_windows(target, shape, filters, attributes, precision):
    x, w = randn(*shape), weights(*filters, fan_in=np.prod(filters[1:]))
    model = network(f"y = Conv<{attributes}>(x, w, b)", {"x": x}, w=w, b=randn(filters[0]))
    check_halo(model, {"x": x}, target, precision)


def test_dense_block_of_any_size(target):
    """The left operand has two parts, and the epilogue a residual."""
    runs = [{"x": randn(n, 64, h, w)} for n, h, w in [(1, 1, 1), (2, 64, 64), (3, 70, 99)]]
    body = """p = Conv<pads = [1, 1, 1, 1]>(x, first)  h = LeakyRelu(p)  c = Concat<axis = 1>(x, h)
        q = Conv<pads = [1, 1, 1, 1]>(c, second)  y = Add(q, x)"""
    constants = {
        "first": weights(32, 64, 3, 3, fan_in=576),
        "second": weights(64, 96, 3, 3, fan_in=864),
    }
    model = network(body, runs[0], {"x": ("n", 64, "h", "w")}, **constants)
    check_halo(model, runs, target, shapes={"x": tuple(run["x"].shape for run in runs)})


def test_infinity_stays_in_its_windows(target):
    """Rows that give no result reach from one line's end into the next line."""
    x = randn(4, 64, 56, 56)
    x[1, 3, 20, 0] = x[2, 5, 55, 55] = np.inf
    model = network("y = Conv(x, w)", {"x": x}, w=weights(64, 64, 3, 3, fan_in=576))
    check_halo(model, {"x": x}, target, "bf16")


def test_integers_stay_exact(target):
    inputs = {"x": randint(-9, 9, 8, 64, 40, 57).astype(np.int8)}
    body = """a = DequantizeLinear(x, one)  b = DequantizeLinear(w, one)
        y = Conv<pads = [1, 1, 1, 1]>(a, b)"""
    model = network(body, inputs, w=randint(-9, 9, 64, 64, 3, 3).astype(np.int8), one=1.0)
    check_halo(model, inputs, target, "fp32")
