"""The reduction schedule, with softmax and normalization."""

import numpy as np
import pytest

from graphs import network, randint, randn
from support import build, check

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize(
    "axes", [[0], [1], [2], [-1], [0, 1], [1, 2], [2, 3], [0, 2], [0, 1, 2, 3]]
)
def test_axes(target, axes):
    inputs = {"x": randn(3, 17, 5, 24) + 1}
    body = "s = ReduceSum<keepdims = 0>(x, axes)  m = ReduceMean(x, axes)  h = ReduceMax(x, axes)"
    check(network(body, inputs, axes=axes), inputs, target, schedule="reduction")


def test_extremes_ignore_the_padding_of_a_row(target):
    inputs = {"p": np.abs(randn(4, 37)) + 1}
    body = "n = Neg(p)  h = ReduceMax(n, axes)  l = ReduceMin(p, axes)"
    check(network(body, inputs, axes=[1]), inputs, target, schedule="reduction")


@pytest.mark.parametrize(("shape", "axis"), [((2, 100003), 1), ((5003, 9), 0), ((4, 0), 1)])
def test_long_and_empty_sums(target, shape, axis):
    inputs = {"x": randn(*shape) + 1}
    model = network("y = ReduceSum(x, axes)", inputs, axes=[axis])
    check(model, inputs, target, bound=1e-4, schedule="reduction")


@pytest.mark.parametrize(
    ("body", "schedule"),
    [("y = ReduceSum(x, axes)", "reduction"), ("y = MatMul(x, ones)", "window")],
)
def test_a_large_total_keeps_small_terms(target, body, schedule):
    """Added in order, these terms are off by 1%."""
    count = 1_000_003
    inputs = {"x": np.full((1, count), 0.1, np.float32)}
    model = network(body, inputs, axes=[1], ones=np.ones((count, 1), np.float32))
    actual = build(model, target, schedule=schedule, tf32=False).run(inputs)["y"]
    np.testing.assert_allclose(actual, [[0.1 * count]], rtol=3e-5)


@pytest.mark.parametrize("length", [771, 4099, 70_001])
def test_a_constant_row_normalizes_to_zero(target, length):
    """The mean's error is divided by the root of epsilon."""
    inputs = {"x": np.linspace(0.1, 1, 16, dtype=np.float32)[:, None].repeat(length, 1)}
    model = network("y = LayerNormalization(x, ones)", inputs, ones=np.ones(length, np.float32))
    actual = build(model, target, schedule="reduction").run(inputs)["y"]
    np.testing.assert_allclose(actual, 0, atol=5e-4)


def test_integer_sum(target):
    inputs = {"x": randint(-(2**40), 2**40, 3, 77)}
    check(network("y = ReduceSum(x, axes)", inputs, axes=[1]), inputs, target, schedule="reduction")


def test_prologue_and_epilogue(target):
    inputs = {"x": randn(6, 50), "m": randn(50)}
    body = "p = Mul(x, m)  q = Mul(p, p)  s = ReduceSum(q, axes)  n = Sqrt(s)  y = Div(p, n)"
    check(network(body, inputs, axes=[1]), inputs, target, schedule="reduction")


@pytest.mark.parametrize(
    ("shape", "axis", "precision"),
    [
        ((5, 1), -1, "fp32"),
        ((7, 33), -1, "fp32"),
        ((3, 1000), -1, "fp32"),
        ((2, 50257), -1, "fp32"),
        ((4, 19, 6), 1, "fp32"),
        ((9, 8), 0, "fp32"),
        ((2, 3, 197), -1, "fp16"),
        ((2, 3, 128), -1, "bf16"),
    ],
)
def test_softmax(target, shape, axis, precision):
    inputs = {"x": randn(*shape)}
    model = network(f"y = Softmax<axis = {axis}>(x)", inputs)
    check(model, inputs, target, precision, schedule="reduction")


def test_softmax_of_large_and_masked_scores(target):
    inputs = {"x": randn(4, 40) + np.float32([[1000], [-1000], [0], [0]])}
    inputs["x"][2, :35] = inputs["x"][3, 1:] = -np.inf
    check(network("y = Softmax(x)", inputs), inputs, target, bound=1e-4, schedule="reduction")


@pytest.mark.parametrize(
    ("shape", "axis", "precision"),
    [
        ((5, 7), -1, "fp32"),
        ((2, 9, 768), -1, "fp32"),
        ((2, 20001), -1, "fp32"),
        ((3, 5, 12), -2, "fp32"),
        ((2, 9, 768), -1, "fp16"),
        ((3, 385), -1, "bf16"),
    ],
)
def test_residual_layer_norm(target, shape, axis, precision):
    inputs = {"x": randn(*shape), "r": randn(*shape)}
    body = f"s = Add(x, r)  y = LayerNormalization<axis = {axis}>(s, g, b)"
    model = network(
        body, inputs, outputs=["s", "y"], g=randn(*shape[axis:]), b=randn(*shape[axis:])
    )
    check(model, inputs, target, precision, schedule="reduction")


def test_layer_norm_of_a_large_mean(target):
    """E[x²] - E[x]² would lose the variance of these rows."""
    inputs = {"x": randn(3, 256) + 3000}
    body = """m = ReduceMean(x, axes)  d = Sub(x, m)  p = Mul(d, d)  v = ReduceMean(p, axes)
              e = Add(v, eps)  s = Sqrt(e)  y = Div(d, s)"""
    model = network(body, inputs, axes=[-1], eps=1e-5)
    check(model, inputs, target, bound=3e-3, schedule="reduction")


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMean"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((300_000,), [0]), ((3, 101, 1009), [1, 2]), ((7, 20_000, 3), [0, 1]), ((65_537, 2), [0])],
)
def test_few_long_rows(target, operator, shape, axes):
    """The bound is that of FP32 sums of this length, which the reference adds in order."""
    inputs = {"x": randn(*shape) + 1}
    model = network(f"y = {operator}(x, axes)", inputs, axes=axes)
    check(model, inputs, target, bound=1e-4, schedule="reduction")
