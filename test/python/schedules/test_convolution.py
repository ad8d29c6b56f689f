"""The contraction schedule on convolutions."""

import numpy as np
import pytest

import trt
from graphs import network, randn, weights
from support import BOUNDS, check, gemm_schedule

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

# The input's shape, the weights' shape and the attributes.
CONVOLUTIONS = {
    "pointwise": ((2, 64, 14, 14), (128, 64, 1, 1), "group = 1"),
    "pointwise_strided": ((2, 64, 15, 15), (32, 64, 1, 1), "strides = [2, 2]"),
    "pointwise_padded": ((1, 16, 6, 6), (16, 16, 1, 1), "pads = [1, 1, 1, 1]"),
    "one_pixel": ((3, 96, 1, 1), (4, 96, 1, 1), "group = 1"),
    "unpadded": ((1, 32, 12, 9), (48, 32, 3, 3), "group = 1"),
    "strided": ((3, 64, 15, 14), (64, 64, 3, 3), "strides = [2, 2], pads = [1, 1, 1, 1]"),
    "unequal_strides": ((1, 16, 17, 19), (24, 16, 3, 2), "strides = [3, 1]"),
    "dilated": ((1, 32, 16, 16), (32, 32, 3, 3), "dilations = [2, 3], pads = [2, 3, 2, 3]"),
    "asymmetric_padding": ((2, 16, 9, 10), (16, 16, 3, 3), "pads = [0, 2, 1, 0]"),
    "same_upper": ((1, 16, 10, 10), (16, 16, 3, 3), 'auto_pad = "SAME_UPPER", strides = [2, 2]'),
    "many_small_images": ((11, 128, 3, 3), (72, 128, 3, 3), "pads = [1, 1, 1, 1]"),
    "wide_image": ((1, 8, 3, 300), (8, 8, 3, 3), "pads = [1, 1, 1, 1]"),
    "grouped": ((2, 64, 8, 8), (96, 16, 3, 3), "group = 4, pads = [1, 1, 1, 1]"),
    "grouped_odd": ((1, 9, 8, 8), (15, 3, 3, 3), "group = 3"),
    "stem": ((2, 3, 37, 40), (64, 3, 7, 7), "strides = [2, 2], pads = [3, 3, 3, 3]"),
    "patchify": ((2, 3, 64, 80), (96, 3, 16, 16), "strides = [16, 16]"),
    "odd_channels": ((2, 13, 7, 9), (21, 13, 3, 3), "pads = [1, 1, 1, 1]"),
    "one_dimension": ((2, 24, 101), (40, 24, 5), "strides = [2], pads = [2, 2]"),
}


def check_convolution(target, input_shape, weight_shape, attributes, precision):
    inputs = {"x": randn(*input_shape)}
    w = weights(*weight_shape, fan_in=np.prod(weight_shape[1:]))
    model = network(f"y = Conv<{attributes}>(x, w, b)", inputs, w=w, b=randn(len(w)))
    check(model, inputs, target, precision, schedule=gemm_schedule(precision))


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_geometry(target, case):
    check_convolution(target, *CONVOLUTIONS[case], "fp16")


@pytest.mark.parametrize("precision", [name for name in BOUNDS if name != "fp16"])
@pytest.mark.parametrize("case", ["strided", "odd_channels"])
def test_precisions(target, case, precision):
    check_convolution(target, *CONVOLUTIONS[case], precision)


def test_variable_weights(target):
    inputs = {"x": randn(2, 16, 9, 9), "w": weights(24, 16, 3, 3, fan_in=144)}
    model = network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", inputs)
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_residual_block_with_batch_norm(target, precision):
    inputs = {"x": randn(2, 32, 10, 10)}
    body = """c = Conv<pads = [1, 1, 1, 1]>(x, w)
              n = BatchNormalization(c, scale, bias, mean, variance)  r = Relu(n)
              d = Conv<pads = [1, 1, 1, 1]>(r, w, bias)  s = Add(d, x)  y = Relu(s)"""
    constants = {name: randn(32) for name in ("scale", "bias", "mean")}
    constants |= {"w": weights(32, 32, 3, 3, fan_in=288), "variance": np.abs(randn(32)) + 0.5}
    model = network(body, inputs, **constants)
    check(model, inputs, target, precision, schedule=gemm_schedule(precision))


def test_padding_is_not_passed_through_a_prologue(target):
    inputs = {"x": randn(1, 16, 6, 6)}
    body = "s = Sigmoid(x)  y = Conv<pads = [1, 1, 1, 1]>(s, w)"
    model = network(body, inputs, w=weights(16, 16, 3, 3, fan_in=144))
    check(model, inputs, target, "fp16", schedule="gemm")


def test_squeeze_and_excite(target):
    inputs = {"x": randn(3, 48, 7, 7)}
    body = """p = GlobalAveragePool(x)  s = Conv(p, down)  r = Relu(s)  e = Conv(r, up)
              g = Sigmoid(e)  m = Mul(g, x)  y = Conv(m, down)"""
    down, up = weights(10, 48, 1, 1, fan_in=48), weights(48, 10, 1, 1, fan_in=10)
    check(network(body, inputs, down=down, up=up), inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize("size", [1, 3])
def test_concatenated_input(target, size, precision):
    """The parts are whole tensors and slices, of which some end within a step."""
    inputs = {"x": randn(2, 20, 13, 9)}
    body = f"""a = Conv(x, first)  b = Conv(x, second)  u, v = Split<axis = 1, num_outputs = 2>(b)
               r = Relu(v)  c = Concat<axis = 1>(a, u, r)
               y = Conv<pads = {[size // 2] * 4}>(c, w)"""
    constants = {
        "first": weights(77, 20, 1, 1, fan_in=20),
        "second": weights(80, 20, 1, 1, fan_in=20),
    }
    constants["w"] = weights(48, 157, size, size, fan_in=157 * size**2)
    check(network(body, inputs, **constants), inputs, target, precision, schedule="gemm")


def concatenate_for_input_weights(widths, size):
    inputs = {"x": randn(2, 16, 13, 9), "w": weights(48, 128, size, size, fan_in=128 * size**2)}
    body = f"""a = Conv(x, w0)  b = Conv(x, w1)  c = Conv(x, w2)  all = Concat<axis = 1>(a, b, c)
               y = Conv<pads = {[size // 2] * 4}>(all, w)"""
    constants = {f"w{i}": weights(n, 16, 1, 1, fan_in=16) for i, n in enumerate(widths)}
    return network(body, inputs, **constants), inputs


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("widths", [(64, 32, 32), (64, 24, 40)])
def test_concatenated_input_with_weights_that_are_an_input(target, widths, size, precision):
    check(*concatenate_for_input_weights(widths, size), target, precision, schedule="gemm")


@pytest.mark.parametrize("size", [1, 3])
def test_parts_of_whole_steps_are_read_in_place(size):
    whole, ragged = (
        len(trt.compile(concatenate_for_input_weights(widths, size)[0], "sm_90", "fp16").layers)
        for widths in [(64, 32, 32), (64, 24, 40)]
    )
    assert whole == ragged - 1


@pytest.mark.parametrize("stride", [1, 2])
def test_projected_shortcut(target, stride):
    """A further layer follows, since a sum at the network's end stays in FP32 and is not merged."""
    runs = [{"x": randn(batch, 32, 15, width)} for batch, width in [(1, 1), (3, 22)]]
    body = f"""t = Conv<strides = {[stride] * 2}, pads = [1, 1, 1, 1]>(x, w)  r = Relu(t)
               a = Conv(r, main, bias)  s = Conv<strides = {[stride] * 2}>(x, shortcut, bias)
               u = Add(a, s)  v = Relu(u)  y = Conv(v, last)"""
    constants = {"w": weights(80, 32, 3, 3, fan_in=288), "main": weights(72, 80, 1, 1, fan_in=80)}
    constants |= {"shortcut": weights(72, 32, 1, 1, fan_in=32), "bias": randn(72)}
    constants["last"] = weights(72, 72, 1, 1, fan_in=72)
    model = network(body, runs[0], {"x": ("N", 32, 15, "W")}, **constants)
    if target == "sm_90":
        layers = trt.compile(model, target, "fp16").layers
        assert len({name for name, schedule in layers if schedule.startswith("wgmma")}) == 3
    check(model, runs, target, "fp16", schedule="gemm")


def test_projected_shortcut_with_batch_norms_in_fp16(target):
    """Some channels of each have no scale, as after a zero initialization."""
    inputs = {"x": randn(3, 32, 15, 22), "r": randn(3, 80, 15, 22)}
    body = """a = Conv(r, main)  s = Conv(x, shortcut)
              n = BatchNormalization(a, g, b, b, v)  m = BatchNormalization(s, h, b, g, v)
              u = Add(n, m)  y = Relu(u)"""
    constants = {
        "main": weights(72, 80, 1, 1, fan_in=80),
        "shortcut": weights(72, 32, 1, 1, fan_in=32),
    }
    constants |= {"g": randn(72), "h": randn(72), "b": randn(72), "v": abs(randn(72)) + 0.1}
    constants["g"][:8] = constants["h"][4:12] = 0
    inputs, constants = (
        {n: np.float16(x) for n, x in each.items()} for each in (inputs, constants)
    )
    model = network(body, inputs, **constants)
    if target == "sm_90":
        assert sum(s.startswith("wgmma") for _, s in trt.compile(model, target).layers) == 1
    check(model, inputs, target, "fp16", schedule="gemm")


def test_a_large_gate_stays_out_of_the_weights(target):
    inputs = {"x": np.full((2, 16, 12, 12), 2**-10), "g": np.full((2, 16, 1, 1), 2**14)}
    inputs = {name: x.astype(np.float16) for name, x in inputs.items()}
    model = network(
        "m = Mul(x, g)  y = Conv(m, w)", inputs, w=np.full((8, 16, 1, 1), 8, np.float16)
    )
    check(model, inputs, target, "fp16", schedule="gemm")
