"""Products of few rows, with wide and narrow weights, and products that are used as gates."""

import ml_dtypes
import numpy as np
import pytest

import trt
from graphs import network, randint, randn, weights
from support import check

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

FP8 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


@pytest.mark.parametrize(
    ("left", "right", "precision"),
    [
        ((1, 4096), (4096, 72), "fp16"),
        ((9, 2100), (2100, 530), "bf16"),
        ((2, 3, 200), (2, 200, 50), "fp16"),
        ((1, 5, 64), (3, 64, 16), "fp16"),
    ],
)
def test_wide_weights(target, left, right, precision):
    inputs = {"x": randn(*left), "r": randn(left[-2], right[-1])}
    body = "p = MatMul(x, w)  y = Add(p, r)"
    model = network(body, inputs, w=weights(*right, fan_in=left[-1]))
    check(model, inputs, target, precision, schedule="skinny_gemm")


def narrow_weights(dtype, k, n, block, has_zero):
    """The nodes that make `w`, and their constants. Without a block, scales are per column."""
    shape = (-(-k // block), n) if block else (n,)
    if dtype in FP8:
        constants, largest = {"codes": (4 * randn(k, n) ** 3).astype(dtype)}, 32
    else:
        least, largest = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
        sizes = {"codes": (k, n), "zero": shape}
        constants = {x: randint(least, largest + 1, *sizes[x]).astype(dtype) for x in sizes}
    constants["scale"] = (1 + np.abs(randn(*shape))) / np.float32(largest * k**0.5)
    attributes = f"axis = 0, block_size = {block}" if block else "axis = 1"
    operands = "codes, scale, zero" if has_zero else "codes, scale"
    return f"w = DequantizeLinear<{attributes}>({operands})", constants


@pytest.mark.parametrize(
    ("dtype", "m", "k", "n", "block", "has_zero", "precision"),
    [
        (ml_dtypes.int4, 1, 2048, 96, 128, False, "fp16"),
        (ml_dtypes.int4, 13, 8192, 40, 64, True, "bf16"),
        (ml_dtypes.uint4, 5, 160, 33, 32, True, "fp16"),
        (ml_dtypes.uint4, 50, 300, 130, 128, False, "fp16"),
        (ml_dtypes.int4, 3, 64, 24, 16, False, "fp16"),
        (ml_dtypes.int4, 100, 128, 24, 32, False, "fp16"),
        (ml_dtypes.int4, 200, 512, 96, 128, False, "fp16"),
        (ml_dtypes.uint4, 129, 300, 130, 32, True, "bf16"),
        (np.int8, 300, 999, 70, 0, False, "fp16"),
        (np.uint8, 150, 256, 40, 64, True, "fp16"),
        (np.int8, 2, 999, 70, 0, False, "fp16"),
        (np.uint8, 20, 256, 64, 64, True, "fp16"),
        (np.uint8, 8, 130, 16, 0, True, "bf16"),
        (FP8[0], 1, 1024, 72, 0, False, "fp16"),
        (FP8[0], 20, 200, 40, 128, False, "bf16"),
        (FP8[1], 7, 130, 33, 32, False, "fp16"),
        (FP8[0], 200, 256, 96, 0, False, "fp16"),
    ],
)
def test_narrow_weights(target, dtype, m, k, n, block, has_zero, precision):
    inputs = {"x": randn(m, k)}
    nodes, constants = narrow_weights(dtype, k, n, block, has_zero)
    model = network(f"{nodes}  y = MatMul(x, w)", inputs, opset=21, **constants)
    check(model, inputs, target, precision, schedule="skinny_gemm" if m <= 128 else "gemm")


@pytest.mark.tensor_cores("sm_80", "sm_89", "sm_120")
@pytest.mark.parametrize(
    ("dtype", "block", "has_zero"),
    [(ml_dtypes.uint4, 32, True), (np.int8, 0, False), (FP8[0], 0, False)],
)
def test_narrow_weights_meet_fp32(target, dtype, block, has_zero):
    """The inputs are beyond the range of FP16."""
    runs = [{"x": randn(m, 200) * np.float32(1e6)} for m in (1, 30, 300)]
    runs[1]["x"][3, 5] = np.nan
    nodes, constants = narrow_weights(dtype, 200, 72, block, has_zero)
    model = network(f"{nodes}  y = MatMul(x, w)", runs[0], {"x": ("M", 200)}, opset=21, **constants)
    check(model, runs, target, "tf32", schedule="skinny_gemm")


@pytest.mark.parametrize("optimum", [1, 300])
def test_narrow_weights_meet_any_number_of_rows(target, optimum):
    runs = [{"x": randn(m, 256)} for m in (1, 4, 77, 128, 129, 300, 1000)]
    nodes, constants = narrow_weights(ml_dtypes.int4, 256, 192, 64, False)
    body = f"""{nodes}  p = MatMul(x, w)  a, b = Split<axis = 1, num_outputs = 2>(p)
               s = Sigmoid(a)  y = Mul(s, b)"""
    model = network(body, runs[0], {"x": ("M", 256)}, opset=21, **constants)
    shapes = {"x": [(m, 256) for m in (1, optimum, 1000)]}
    for schedule in "skinny_gemm", "gemm":
        check(model, runs, target, "fp16", shapes, schedule=schedule)


@pytest.mark.parametrize("precision", ["fp16", None])
def test_narrow_weights_stay_narrow_in_the_plan(precision):
    nodes, constants = narrow_weights(ml_dtypes.int4, 2048, 2048, 128, False)
    inputs, dims = {"x": randn(1, 2048)}, {"x": ("M", 2048)}
    model = network(f"{nodes}  y = MatMul(x, w)", inputs, dims, opset=21, **constants)
    assert len(bytes(trt.compile(model, "sm_90", precision)._plan)) < 2048 * 2048 * 3 // 4


@pytest.mark.kernel
@pytest.mark.tensor_cores("sm_80")
@pytest.mark.parametrize(("block", "has_zero"), [(32, True), (128, False), (0, False)])
def test_scales_of_16_bits(target, block, has_zero):
    runs = [{"x": randn(m, 512).astype(np.float16)} for m in (1, 30, 300)]
    nodes, constants = narrow_weights(ml_dtypes.int4, 512, 72, block, has_zero)
    constants["scale"] = constants["scale"].astype(np.float16)
    model = network(f"{nodes}  y = MatMul(x, w)", runs[0], {"x": ("M", 512)}, opset=21, **constants)
    check(model, runs, target, "fp16", schedule="skinny_gemm")


def test_scales_of_16_bits_stay_so_in_the_plan():
    nodes, constants = narrow_weights(ml_dtypes.int4, 2048, 2048, 32, False)
    scales = constants["scale"] = constants["scale"].astype(np.float16)
    inputs = {"x": randn(1, 2048).astype(np.float16)}
    model = network(f"{nodes}  y = MatMul(x, w)", inputs, opset=21, **constants)
    assert len(bytes(trt.compile(model, "sm_90")._plan)) < 2048 * 2048 / 2 + 1.5 * scales.nbytes


GATES = {
    2: "a, b = Split<axis = 2, num_outputs = 2>(s)  g = Sigmoid(a)  y = Mul(g, b)",
    3: "a, b, c = Split<axis = 2, num_outputs = 3>(s)  g = Mul(a, b)  y = Add(g, c)  z = Neg(c)",
    4: """a, b, c, d = Split<axis = 2, num_outputs = 4>(s)
          g = Mul(a, b)  h = Tanh(d)  i = Sub(g, c)  y = Mul(i, h)""",
}


@pytest.mark.parametrize(("m", "width"), [(3, 37), (150, 64), (70, 21)])
@pytest.mark.parametrize("count", GATES)
def test_gates(target, count, m, width):
    inputs = {"x": randn(2, m, 80), "r": randn(m, count * width)}
    body = f"p = MatMul(x, w)  q = Add(p, r)  s = Add(q, bias)  {GATES[count]}"
    constants = {"w": weights(80, count * width, fan_in=80), "bias": randn(count * width)}
    schedule = "skinny_gemm" if m <= 16 else "gemm"
    check(network(body, inputs, **constants), inputs, target, "fp16", schedule=schedule)


def test_gates_of_narrow_weights(target):
    inputs = {"x": randn(1, 2, 256)}
    nodes, constants = narrow_weights(ml_dtypes.uint4, 256, 80, 128, True)
    body = f"{nodes}  s = MatMul(x, w)  {GATES[2]}"
    check(
        network(body, inputs, opset=21, **constants), inputs, target, "fp16", schedule="skinny_gemm"
    )


@pytest.mark.parametrize("m", [1, 90])
def test_gated_linear_unit_of_two_products(target, m):
    inputs = {"x": randn(m, 96)}
    body = "g = MatMul(x, w)  u = MatMul(x, v)  s = Sigmoid(g)  a = Mul(g, s)  y = Mul(a, u)"
    constants = {name: weights(96, 136, fan_in=96) for name in "wv"}
    schedule = "skinny_gemm" if m <= 16 else "gemm"
    check(network(body, inputs, **constants), inputs, target, "fp16", schedule=schedule)


def test_weights_stay_narrow_behind_casts_from_fp16():
    inputs = {"x": randn(2, 1024).astype(np.float16)}
    body = """w = DequantizeLinear(codes, scale)  v = Cast<to = 1>(w)
              a = Cast<to = 1>(x)  y = MatMul(a, v)"""
    codes, scale = randint(-99, 99, 1024, 1024).astype(np.int8), np.float16(abs(randn(1024)) / 50)
    model = trt.compile(network(body, inputs, opset=21, codes=codes, scale=scale), "sm_90")
    assert len(bytes(model._plan)) < 1.2 * codes.nbytes
