"""Types of at most 8 bits, and quantization. ml_dtypes defines the roundings."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from graphs import network, randint, randn, weights
from support import build, check

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def run(body, inputs, target, **constants):
    dims = {name: ("N", *x.shape[1:]) for name, x in inputs.items()}
    return build(network(body, inputs, dims, opset=25, **constants), target).run(inputs)


@pytest.mark.parametrize("name", FLOATS)
def test_every_small_float_and_every_rounding(target, name):
    dtype = getattr(ml_dtypes, name)
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    exact = every.astype(np.float32)
    widened = run("y = Cast<to = 1>(x)", {"x": every}, target)["y"]
    np.testing.assert_array_equal(widened, exact)
    np.testing.assert_array_equal(np.signbit(widened[exact == 0]), np.signbit(exact[exact == 0]))

    values = np.unique(exact[np.isfinite(exact)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = (values[1:] + values[:-1]) / 2
    beside = [np.nextafter(ties, np.float32(limit)) for limit in (-np.inf, np.inf)]
    x = np.concatenate([values, ties, *beside, np.float32([1e-40, -1e-40, 1e30, -np.inf])])
    rounded = run(f"y = Cast<to = {code(dtype)}, saturate = 0>(x)", {"x": x}, target)["y"]
    np.testing.assert_array_equal(rounded.view(np.uint8), x.astype(dtype).view(np.uint8))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_packed_tensors_of_odd_sizes_are_rearranged(target, name):
    dtype = getattr(ml_dtypes, name)
    x, table = (randint(0, 16, rows, 3).astype(dtype) for rows in (5, 33))
    body = "j = Concat<axis = 0>(x, table)  y = Transpose(j)  z = Cast<to = 6>(j)"
    outputs, joined = run(body, {"x": x}, target, table=table), np.concatenate([x, table])
    np.testing.assert_array_equal(outputs["y"].astype(np.int32), joined.T.astype(np.int32))
    np.testing.assert_array_equal(outputs["z"], joined.astype(np.int32))


def test_blocked_int4_weights(target):
    inputs = {"x": randn(5, 40)}
    q, zero = (randint(-8, 8, rows, 24).astype(ml_dtypes.int4) for rows in (40, 3))
    body = "w = DequantizeLinear<axis = 0, block_size = 16>(q, s, z)  y = MatMul(x, w)"
    check(network(body, inputs, opset=21, q=q, s=abs(randn(3, 24)), z=zero), inputs, target)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_quantize_rounds_ties_to_even_before_the_zero_point(target, dtype):
    inputs = {"x": np.tile(np.arange(-300, 300, dtype=np.float32), (3, 1))}
    body = "q = QuantizeLinear<axis = 0>(x, s, z)  y = DequantizeLinear<axis = 0>(q, s, z)"
    constants = {"s": [2.0, 0.001, 3.0], "z": np.array([1, 0, 100], dtype)}
    check(network(body, inputs, outputs=["q", "y"], opset=21, **constants), inputs, target)


def test_integer_convolution_with_a_scale_for_each_filter(target):
    inputs = {"x": randint(0, 256, 2, 4, 6, 7).astype(np.uint8)}
    constants = {
        "w": randint(0, 256, 6, 2, 3, 3).astype(np.uint8),
        "ws": 2.0 ** -randint(7, 10, 6).astype(np.float32),
        "b": randint(-999, 999, 6).astype(np.int32),
    }
    body = "y = QLinearConv<group = 2, pads = [1, 1, 1, 1]>(x, s, z, w, ws, z, s, z, b)"
    check(network(body, inputs, s=0.5, z=np.uint8(121), **constants), inputs, target)


def test_dynamically_quantized_product(target):
    inputs = {"x": randn(7, 32)}
    body = """q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z)
              f = Cast<to = 1>(p)  y = Mul(f, s)"""
    w = (weights(32, 8, fan_in=1) * 20).astype(np.int8)
    check(network(body, inputs, {"x": ("N", 32)}, w=w), inputs, target)
