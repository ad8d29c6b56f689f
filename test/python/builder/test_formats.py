"""Inputs and outputs in channels-last and vectorized formats."""

import numpy as np
import pytest
import torch

import trt
from building import Build, execute, on_device
from graphs import network, randn, weights
from support import BOUNDS, assert_close, reference

Format = trt.TensorFormat
# The axes after the channels, the lanes of a vector, and whether all channels come last.
LAYOUTS = {
    Format.CHW2: (2, 2, False),
    Format.CHW4: (2, 4, False),
    Format.CHW16: (2, 16, False),
    Format.CHW32: (2, 32, False),
    Format.CDHW32: (3, 32, False),
    Format.HWC: (2, 1, True),
    Format.HWC8: (2, 8, True),
    Format.HWC16: (2, 16, True),
    Format.DHWC: (3, 1, True),
    Format.DHWC8: (3, 8, True),
}


def formatted(array, format, padding):
    """The memory of `array`, as TensorRT's documents describe the format."""
    spatial, lanes, is_last = LAYOUTS[format]
    array = np.moveaxis(array, -1 - spatial, -1)
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % lanes)]
    array = np.pad(array, widths, constant_values=padding)
    if not is_last:
        array = np.moveaxis(array.reshape(*array.shape[:-1], -1, lanes), -2, -2 - spatial)
    return np.ascontiguousarray(array)


def with_formats(model, target, format, *flags, dtype=trt.float32):
    build = Build(model, target, *flags)
    for tensor in build.network.get_input(0), build.network.get_output(0):
        tensor.dtype = dtype
        tensor.allowed_formats = 1 << int(format)
    return build


def assert_runs(engine, format, x, expected, bound):
    """The input's padding is never read, and the output's is zeros."""
    context = engine.create_execution_context()
    assert context.set_input_shape("x", x.shape)
    assert context.get_tensor_shape("y") == expected.shape
    expected = formatted(expected.astype(x.dtype), format, 0)
    x = on_device(formatted(x, format, np.nan), engine.target)
    y = torch.full(expected.shape, np.nan, dtype=x.dtype, device=x.device)
    execute(context, x=x, y=y)
    assert_close(y.cpu().numpy(), expected, bound)


@pytest.mark.parametrize("format", LAYOUTS, ids=lambda format: format.name)
def test_every_format_with_dynamic_channels(target, format):
    dims = {"x": ("N", "B", "C", 3, "W")}
    model = network("y = Softmax<axis = 2>(x)", {"x": randn(1, 1, 1, 3, 1)}, dims=dims)
    engine = with_formats(model, target, format).engine()
    assert engine.get_tensor_format("x") == engine.get_tensor_format("y") == format
    for shape in (2, 5, 35, 3, 4), (1, 33, 2, 3, 1):
        x = randn(*shape)
        assert_runs(engine, format, x, reference(model, {"x": x})["y"], BOUNDS["fp32"])


def convolutions(channels, filters):
    x = np.float16(randn(2, channels, 14, 14))
    w, v = weights(32, channels, 3, 3, fan_in=9 * channels), weights(filters, 32, 1, 1, fan_in=32)
    body = "c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)  y = Conv(r, v)"
    return network(body, {"x": np.float32(x)}, w=w, v=v), x


@pytest.mark.tensor_cores
@pytest.mark.parametrize(("channels", "filters"), [(64, 40), (3, 21)])
def test_convolutions_on_nhwc_fp16(target, channels, filters):
    model, x = convolutions(channels, filters)
    build = with_formats(model, target, Format.HWC8, trt.BuilderFlag.FP16, dtype=trt.float16)
    if channels % 8 == 0:
        assert len(trt.Model(build.plan()).layers) == 2, "a conversion is left"
    expected = reference(model, {"x": np.float32(x)})["y"]
    assert_runs(build.engine(), Format.HWC8, x, expected, BOUNDS["fp16"])


def test_format_that_does_not_suit():
    model = network("y = Relu(x)", {"x": randn(4, 8)})
    assert "none of the formats allowed for" in with_formats(model, "host", Format.HWC8).failure()
