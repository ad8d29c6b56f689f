"""Quantize and dequantize, where the compiler moves them or folds them into products."""

import ml_dtypes
import numpy as np
import pytest

from graphs import network, randint, randn
from support import assert_close, build, check, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

FP8 = ml_dtypes.float8_e4m3fn


def codes(dtype, *shape):
    if dtype is FP8:
        return (40 * randn(*shape)).astype(FP8)
    info = np.iinfo(dtype)
    return randint(info.min, info.max + 1, *shape).astype(dtype)


def parameters(left, right, channels, has_zeros):
    """Of the input `x`, of the weights `w` for each output channel, and of a result."""
    make_zero = codes if has_zeros else lambda dtype, *shape: np.zeros(shape, dtype)
    return {
        "sx": 0.02,
        "zx": make_zero(left),
        "sw": (1 + np.abs(randn(channels))) / 1000,
        "zw": make_zero(right, channels),
        "sy": 0.11,
        "zy": make_zero(left),
    }


TYPES = [
    (np.int8, np.int8, False),
    (np.uint8, np.int8, True),
    (np.uint8, np.uint8, True),
    (np.int8, np.uint8, False),
]
# Input, filter, attributes.
CONVOLUTIONS = [
    ((2, 64, 9, 11), (128, 64, 3, 3), "pads = [1, 0, 2, 1]"),
    ((2, 3, 30, 30), (64, 3, 7, 7), "pads = [3, 3, 3, 3], strides = [2, 2]"),
    ((3, 40, 7, 7), (37, 40, 1, 1), "group = 1"),
    ((1, 24, 8, 8), (12, 8, 3, 3), "pads = [1, 1, 1, 1], group = 3"),
    ((1, 512, 5, 5), (64, 512, 3, 3), "dilations = [2, 1]"),
]


@pytest.mark.parametrize(("left", "right", "has_zeros"), TYPES[:3])
@pytest.mark.parametrize(("image", "kernel", "attributes"), CONVOLUTIONS)
def test_convolution_is_exact(target, image, kernel, attributes, left, right, has_zeros):
    inputs = {"x": codes(left, *image)}
    body = f"""a = DequantizeLinear(x, sx, zx)  b = DequantizeLinear<axis = 0>(w, sw, zw)
               y = Conv<{attributes}>(a, b)"""
    constants = parameters(left, right, kernel[0], has_zeros) | {"w": codes(right, *kernel)}
    check(network(body, inputs, **constants), inputs, target)


@pytest.mark.parametrize(("left", "right", "has_zeros"), TYPES)
@pytest.mark.parametrize(("m", "k", "n"), [(300, 256, 192), (5, 45, 77)])
def test_matmul_is_exact(target, m, k, n, left, right, has_zeros):
    inputs = {"x": codes(left, 2, m, k)}
    body = """a = DequantizeLinear(x, sx, zx)  b = DequantizeLinear<axis = 1>(w, sw, zw)
              y = MatMul(a, b)"""
    constants = parameters(left, right, n, has_zeros) | {"w": codes(right, k, n)}
    check(network(body, inputs, **constants), inputs, target)


def test_both_operands_vary(target):
    inputs = {"x": codes(np.uint8, 3, 70, 48), "w": codes(np.uint8, 3, 48, 50)}
    body = "a = DequantizeLinear(x, sx, zx)  b = DequantizeLinear(w, sy, zy)  y = MatMul(a, b)"
    check(network(body, inputs, **parameters(np.uint8, np.uint8, 1, True)), inputs, target)


@pytest.mark.parametrize(
    ("k", "precision"), [(100, "fp16"), (2048, "fp16"), (9000, "fp16"), (300, "fp32")]
)
def test_fp8_matmul(target, k, precision):
    """FP8 tensor cores keep about as many digits as FP16, so an exact build avoids them."""
    inputs = {"x": codes(FP8, 70, k).astype(np.float32) * np.float32(0.25)}
    body = """q = QuantizeLinear(x, quarter, zx)  a = DequantizeLinear(q, quarter, zx)
              b = DequantizeLinear<axis = 1>(w, sw)  y = MatMul(a, b)"""
    constants = parameters(FP8, FP8, 72, False) | {"w": codes(FP8, k, 72), "quarter": 0.25}
    check(network(body, inputs, **constants), inputs, target, precision)


@pytest.mark.parametrize("precision", [None, "fp16"])
@pytest.mark.parametrize(("dtype", "has_zeros"), [(np.int8, False), (np.uint8, True), (FP8, False)])
@pytest.mark.parametrize("channels", [128, 44])
def test_residual_block_is_within_a_step(target, channels, dtype, has_zeros, precision):
    inputs = {"x": randn(9, channels, 20, 20)}
    body = """q = QuantizeLinear(x, sx, zx)  a = DequantizeLinear(q, sx, zx)
              b = DequantizeLinear<axis = 0>(w, sw)  c = Conv(a, b, bias)  d = Add(c, a)
              e = Relu(d)  f = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 0, 0]>(e)
              g = QuantizeLinear(f, sy, zy)  y = DequantizeLinear(g, sy, zy)"""
    narrow = FP8 if dtype is FP8 else np.int8
    constants = parameters(dtype, narrow, channels, has_zeros)
    constants |= {"w": codes(narrow, channels, channels, 1, 1), "bias": randn(channels)}
    model = network(body, inputs, **constants)
    expected = reference(model, inputs)["y"]
    actual = build(model, target, precision=precision).run(inputs)["y"]
    step = np.maximum(np.abs(expected) / 8, 0.01) if dtype is FP8 else constants["sy"]
    assert np.all(np.abs(actual - expected) <= step * 1.001)
    assert np.mean(actual != expected) < 0.02


MOVES = {
    "pool": """a = DequantizeLinear(x, sx, zx)  b = Relu(a)
               y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)""",
    "pair": """a = DequantizeLinear(x, sx, zx)  b = Transpose(a)  c = Concat<axis = 1>(b, b)
               y = QuantizeLinear(c, sx, zx)""",
    "other_scales": """a = DequantizeLinear(x, sx, zx)  b = DequantizeLinear(x, sy, zy)
                       c = Concat<axis = 1>(a, b)  d = Transpose(c)  e = Relu(d)
                       y = QuantizeLinear(e, sy, zx)""",
    "table": """a = DequantizeLinear<axis = 0>(table, sw, zw)  y = Gather(a, rows)
                z = DequantizeLinear(x, sx, zx)""",
    "per_channel": """a = DequantizeLinear(x, sw, zw)  b = Relu(a)
                      y = Conv(b, filter)""",
}


@pytest.mark.parametrize("case", MOVES)
def test_moves_keep_the_values(target, case):
    inputs = {"x": codes(np.uint8, 2, 6, 5, 7), "rows": randint(-6, 6, 4)}
    constants = parameters(np.uint8, np.uint8, 6, True)
    constants |= {"table": codes(np.uint8, 6, 40), "filter": randn(4, 6, 2, 2)}
    model = network(MOVES[case], inputs, **constants)
    actual = build(model, target, tf32=False).run(inputs)
    for name, expected in reference(model, inputs).items():
        assert_close(actual[name], expected, name=name)
