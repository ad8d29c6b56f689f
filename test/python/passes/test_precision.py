"""Allowing FP16 must not overflow what FP32 computes safely."""

import numpy as np
import pytest

from graphs import network, randint, randn, weights
from support import BOUNDS, assert_close, build, check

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


@pytest.mark.parametrize(
    ("operator", "constant"),
    [("Mul", 1e-7), ("Div", 1e-6), ("Div", np.linspace(1e-6, 1, 32, dtype=np.float32))],
    ids=["tiny factor", "tiny divisor", "one tiny divisor"],
)
@pytest.mark.parametrize("between", ["Identity", "Relu"])
def test_extreme_factors_stay_out_of_fp16(target, operator, constant, between):
    """Neither the weights, into which they could be folded, nor the results would fit."""
    inputs = {"x": randn(5, 64)}
    body = f"p = MatMul(x, w)  q = {between}(p)  y = {operator}(q, c)  z = ReduceMax(y)"
    model = network(body, inputs, outputs=["y", "z"], w=weights(64, 32, fan_in=64), c=constant)
    check(model, inputs, target, "fp16")


def test_integer_constants_beyond_fp16(target):
    inputs = {"x": randn(5, 64)}
    body = (
        "p = MatMul(x, w)  f = Cast<to = 1>(i)  a = Add(p, f)  y = ReduceMax(a)  z = ReduceMin(a)"
    )
    model = network(body, inputs, w=weights(64, 32, fan_in=64), i=randint(0, 10**6, 5, 32))
    check(model, inputs, target, "fp16")


def test_tensor_holds_its_own_maximum(target):
    """As an output, `p` is stored in both precisions."""
    inputs = {"x": np.float32([np.roll(np.arange(64) / 7, shift) for shift in range(5)])}
    body = "p = Softmax(x)  m = ReduceMax(p, last)  y = Equal(p, m)"
    check(network(body, inputs, outputs=["p", "y"], last=[-1]), inputs, target, "fp16")


def test_dequantized_tensor_holds_its_own_maximum(target):
    """`p` is never stored, but its maximum is."""
    inputs = {"x": randint(-128, 128, 5, 64).astype(np.int8)}
    body = "p = DequantizeLinear(x, s)  m = ReduceMax(p, last)  y = Equal(p, m)"
    check(network(body, inputs, last=[-1], s=np.float16(0.0123)), inputs, target)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64])
def test_mean_of_integers_fits_where_their_sum_does_not(target, dtype):
    """The unsigned ones would be negative as signed ones."""
    top = np.iinfo(dtype).max // (4 if dtype is np.uint64 else 1)
    inputs = {"x": np.array([[top, top - 2, top - 4], [1, 2, 4]], dtype)}
    model = build(network("y = ReduceMean(x, last)", inputs, last=[-1]), target)
    assert_close(model.run(inputs)["y"], np.array([[top - 2], [2]], dtype))


def test_table_of_single_numbers_stays_exact(target):
    """FP16 has no 4099."""
    inputs = {"i": np.int64([3, 99])}
    body = "f = Gather(labels, i)  y = Cast<to = 7>(f)  z = ReduceMax(f)"
    model = network(body, inputs, labels=np.arange(4000, 4100, dtype=np.float32))
    check(model, inputs, target, "fp16", bound=1e-7)


def test_the_angles_of_a_model_in_fp16_are_not_rounded(target):
    """In FP16, positions from 2,048 on would be rounded, and all their products."""
    inputs, steps = {"ids": np.arange(3000, 3007)[:, None]}, np.float16([[1, 0.37, 0.011, 3e-4]])
    body = "p = Cast<to = 10>(ids)  a = MatMul(p, w)  b = Concat<axis = 1>(a, a)  y = Cos(b)"
    actual = build(network(body, inputs, w=steps), target).run(inputs)["y"]
    expected = np.cos(np.tile(inputs["ids"] * steps.astype(np.float64), 2))
    assert_close(actual, expected.astype(np.float16), BOUNDS["fp16"])
