"""The contraction schedule on matrix products."""

import numpy as np
import pytest

from graphs import network, randn, weights
from support import BOUNDS, assert_close, build, check, gemm_schedule

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]


def check_product(target, left, right, precision, constant, schedule="gemm"):
    inputs = {"a": randn(*left)}
    operand = {"b": weights(*right, fan_in=left[-1] or 1)}
    if constant:
        model = network("y = MatMul(a, b)", inputs, **operand)
    else:
        inputs |= operand
        model = network("y = MatMul(a, b)", inputs)
    check(model, inputs, target, precision, schedule=schedule)


@pytest.mark.parametrize("constant", [True, False], ids=["constant", "variable"])
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize(("m", "n", "k"), [(256, 128, 192), (131, 77, 45)])
def test_precisions(target, m, n, k, precision, constant):
    check_product(target, (m, k), (k, n), precision, constant, gemm_schedule(precision))


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [
        (1, 1, 1),
        (1, 1000, 512),
        (3, 37, 129),
        (16, 256, 768),
        (17, 8, 8),
        (65, 1, 64),
        (129, 257, 65),
        (64, 64, 3072),
        (300, 520, 1),
        (9000, 264, 72),
        (0, 16, 16),
    ],
)
def test_sizes(target, m, n, k):
    schedule = "window" if m == 0 else "skinny_gemm" if m <= 16 else "gemm"
    check_product(target, (m, k), (k, n), "fp16", constant=True, schedule=schedule)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 70, 64), (3, 64, 48)),
        ((2, 3, 33, 21), (2, 3, 21, 19)),
        ((2, 1, 40, 32), (3, 32, 24)),
        ((40, 32), (3, 32, 24)),
        ((2, 5, 13, 32), (32, 24)),
        ((4, 1, 64), (4, 64, 56)),
        ((32,), (32, 24)),
        ((2, 40, 32), (32,)),
    ],
)
def test_batches(target, left, right):
    check_product(target, left, right, "fp16", constant=False)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize(("left", "right"), [(0, 1), (1, 0), (1, 1)])
def test_transposed_gemm(target, left, right, precision):
    a, b = randn(72, 40), weights(40, 56, fan_in=40)
    inputs = {"a": a.T.copy() if left else a, "b": b.T.copy() if right else b}
    body = f"y = Gemm<transA = {left}, transB = {right}, alpha = 0.5, beta = 2.0>(a, b, c)"
    check(network(body, inputs, c=randn(56)), inputs, target, precision, schedule="gemm")


FUSED = {
    "bias_relu": "p = MatMul(x, w)  q = Add(p, b)  y = Relu(q)",
    "bias_clip": "p = MatMul(x, w)  q = Add(p, b)  y = Clip(q, low, high)",
    "residual": "p = MatMul(x, w)  q = Add(b, p)  y = Add(q, x)",
    "row_scale": "p = MatMul(x, w)  y = Mul(p, rows)",
    "two_results": "p = MatMul(x, w)  y = Tanh(p)  z = Neg(p)",
    "split_heads": "p = MatMul(x, w)  r = Reshape(p, heads)  y = Transpose<perm = [0, 2, 1, 3]>(r)",
    "split_columns": "p = MatMul(x, w)  u, v = Split<axis = 2, num_outputs = 2>(p)  y = Mul(u, v)",
    "pointwise_prologue": "s = Sigmoid(x)  y = MatMul(s, w)",
    "sliced_operand": "s = Slice(x, one, end, one)  y = MatMul(s, w)",
    "chain": "p = MatMul(x, w)  r = Relu(p)  y = MatMul(r, w)",
}


@pytest.mark.parametrize("case", FUSED)
def test_prologues_and_epilogues(target, case):
    inputs = {"x": randn(2, 37, 96)}
    constants = {"w": weights(96, 96, fan_in=96), "b": randn(96), "rows": randn(37, 1)}
    constants |= {"low": -0.5, "high": 1.0, "heads": [2, 37, 3, 32], "one": [1], "end": [30]}
    check(network(FUSED[case], inputs, **constants), inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize(("m", "n", "k"), [(256, 384, 512), (67, 35, 99)])
def test_half_precision_network(target, m, n, k):
    a, b = randn(m, k).astype(np.float16), randn(k, n).astype(np.float16)
    inputs = {"a": a, "b": b}
    actual = build(network("y = MatMul(a, b)", inputs), target, schedule="gemm").run(inputs)["y"]
    assert_close(actual, (a.astype(np.float64) @ b).astype(np.float16), bound=5e-4)


@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((2, 40, 1, 3, 32), (2, 1, 24, 3, 32), [4]),
        ((2, 40, 24, 3, 1), (2, 1, 24, 3, 17), [2]),
        ((5, 1, 6, 20), (5, 33, 6, 1), [0, 2]),
    ],
)
def test_sums_of_broadcast_products(target, left, right, axes):
    inputs = {"a": randn(*left), "b": randn(*right)}
    model = network("p = Mul(a, b)  y = ReduceSum<keepdims = 0>(p, axes)", inputs, axes=axes)
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize(("depth", "schedule"), [(520, "gemm"), (40000, None)])
def test_operands_that_are_widened_from_fp16(target, depth, schedule):
    """Positive terms would show what tensor cores cut off a long sum."""
    inputs = {"a": np.float16(abs(randn(40, depth))), "b": np.float16(abs(randn(depth, 24)))}
    model = network("x = Cast<to = 1>(a)  w = Cast<to = 1>(b)  y = MatMul(x, w)", inputs)
    check(model, inputs, target, "fp32", schedule=schedule)
