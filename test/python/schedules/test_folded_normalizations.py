"""Normalizations between two GEMMs, which get no kernel of their own."""

import ml_dtypes
import numpy as np
import pytest

from graphs import network, randint, randn, weights
from support import BOUNDS, assert_close, build, check, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

NORMS = {
    "layer": "n = LayerNormalization<epsilon = 1e-12>(s, gamma, beta)",
    "rms": "n = RMSNormalization(s, gamma)",
}
PROJECTION = "u = MatMul(n, up)  y = Add(u, up_bias)"


def make_block(norm, x, width, ending=PROJECTION, dims=None, **replaced):
    constants = {
        "down": weights(x.shape[-1], width, fan_in=x.shape[-1]),
        "bias": randn(width),
        "gamma": 1 + randn(width) / 2,
        "beta": randn(width),
        "up": weights(width, 80, fan_in=width),
        "up_bias": randn(80),
        "back": weights(80, width, fan_in=80),
    }
    body = f"p = MatMul(x, down)  s = Add(p, bias)  {NORMS[norm]}  {ending}"
    return network(body, {"x": x}, dims and {"x": dims}, opset=23, **constants | replaced)


def count_reductions(compiled):
    return sum(schedule.startswith("reduction") for _, schedule in compiled.layers)


@pytest.mark.parametrize(
    ("norm", "shape", "width", "precision"),
    [
        ("layer", (2, 99, 64), 768, "fp16"),
        ("layer", (100, 4096), 96, "fp16"),
        ("layer", (5000, 64), 384, "bf16"),
        ("layer", (1, 128), 48, "fp16"),
        ("rms", (1, 1, 64), 2048, "fp16"),
        ("rms", (13, 64), 576, "bf16"),
        ("rms", (300, 64), 160, "fp16"),
    ],
)
def test_between_two_gemms(target, norm, shape, width, precision):
    x = randn(*shape)
    compiled = check(make_block(norm, x, width), {"x": x}, target, precision)
    if target != "host" and (target, precision) != ("sm_75", "bf16"):
        assert count_reductions(compiled) == 0


@pytest.mark.parametrize("norm", NORMS)
def test_long_rows_are_summed_once(target, norm):
    x = randn(70, 64)
    compiled = check(make_block(norm, x, 2048), {"x": x}, target, "fp16")
    assert target == "host" or count_reductions(compiled) == 1


@pytest.mark.parametrize("rows", [5, 200])
def test_the_result_is_also_a_residual(target, rows):
    x = randn(rows, 64)
    ending = "u = MatMul(n, up)  v = Gelu(u)  d = MatMul(v, back)  y = Add(d, n)"
    compiled = check(make_block("layer", x, 256, ending), {"x": x}, target, "fp16")
    assert target == "host" or count_reductions(compiled) == 0


def test_the_result_is_also_an_output(target):
    x = randn(40, 64)
    check(make_block("layer", x, 64, PROJECTION + "  z = Neg(n)"), {"x": x}, target, "fp16")


@pytest.mark.parametrize("norm", NORMS)
def test_any_number_of_rows(target, norm):
    ending = "u = MatMul(n, up)  a, b = Split<axis = -1, num_outputs = 2>(u)  y = Mul(a, b)"
    model = make_block(norm, randn(1, 1, 64), 192, ending, ("B", "S", 64))
    runs = [{"x": randn(*rows, 64)} for rows in [(1, 1), (3, 5), (2, 77), (4, 500)]]
    shapes = {"x": [(1, 1, 64), (1, 1, 64), (4, 500, 64)]}
    check(model, runs, target, "fp16", shapes=shapes)


@pytest.mark.parametrize("rows", [1, 200])
def test_quantized_weights(target, rows):
    x = randn(rows, 64)
    codes = randint(-8, 8, 256, 96).astype(ml_dtypes.int4)
    ending = "w = DequantizeLinear<axis = 0, block_size = 128>(codes, scales)  y = MatMul(n, w)"
    model = make_block("rms", x, 256, ending, codes=codes, scales=randn(2, 96) / 64)
    compiled = check(model, {"x": x}, target, "fp16")
    assert target == "host" or count_reductions(compiled) == 0


@pytest.mark.parametrize("size", [1e-4, 1e3])
def test_gamma_of_any_size(target, size):
    x, gamma = randn(20, 64), np.float32(size) * (1 + randn(128) / 2)
    ending = "y = MatMul(n, up)"
    check(make_block("rms", x, 128, ending, gamma=gamma), {"x": x}, target, "fp16")


def test_rows_with_an_offset(target):
    """FP16 rounds the stored row relative to its offset, here ten times its spread."""
    x = randn(50, 64)
    model = make_block("layer", x, 256, bias=np.full(256, 10, np.float32))
    check(model, {"x": x}, target, "fp16", bound=2 * BOUNDS["fp16"])


@pytest.mark.parametrize("rows", [4, 40])
def test_constant_and_non_finite_rows(target, rows):
    x = randn(rows, 64)
    x[0], x[1, 3], x[2, 5] = 0, np.inf, np.nan
    model = make_block("layer", x, 128, bias=np.full(128, 1.5, np.float32))
    expected = reference(model, {"x": x})["y"]
    assert np.isfinite(expected[0]).all()
    assert np.isnan(expected[1:3]).all()
    actual = build(model, target, precision="fp16").run({"x": x})["y"]
    assert_close(actual, expected, BOUNDS["fp16"])


def test_many_sums_are_added_once(target):
    x = randn(9000, 64)
    compiled = check(make_block("layer", x, 384), {"x": x}, target, "fp16")
    assert target == "host" or count_reductions(compiled) == 1


def test_outlier_in_gamma(target):
    """Its own weights are tiny, and the others must keep their digits."""
    x, gamma, up = randn(40, 64), np.ones(768, np.float32), weights(768, 80, fan_in=768)
    gamma[3] = 5000
    up[3] /= 5000
    check(make_block("layer", x, 768, gamma=gamma, up=up), {"x": x}, target, "fp16")
