"""The window schedule: pooling and depthwise convolution."""

import pytest

from graphs import network, randn, weights
from support import check

pytestmark = pytest.mark.kernel

WINDOW = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]"
POOLS = {
    "max": f"MaxPool<{WINDOW}>",
    "max_ceil": "MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>",
    "max_dilated": "MaxPool<kernel_shape = [2, 3], dilations = [2, 1], pads = [0, 1, 1, 0]>",
    "average": f"AveragePool<{WINDOW}>",
    "average_counting_padding": f"AveragePool<{WINDOW}, count_include_pad = 1>",
    "average_ceil": "AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>",
    "global_average": "GlobalAveragePool",
}


@pytest.mark.parametrize(("channels", "precision"), [(5, "fp32"), (16, "fp16")])
@pytest.mark.parametrize("pool", POOLS)
def test_pooling(target, pool, channels, precision):
    # Mostly negative, so that padding read as zero would win a maximum.
    inputs = {"x": randn(2, channels, 9, 11) - 2}
    schedule = "reduction" if pool == "global_average" else "window"
    check(network(f"y = {POOLS[pool]}(x)", inputs), inputs, target, precision, schedule=schedule)


@pytest.mark.parametrize(
    ("channels", "multiplier", "size", "stride", "dilation", "precision"),
    [
        (32, 1, 3, 1, 1, "fp16"),
        (24, 1, 5, 2, 1, "fp16"),
        (16, 1, 3, 2, 1, "bf16"),
        (7, 1, 3, 1, 2, "fp32"),
        (6, 2, 3, 1, 1, "fp32"),
    ],
)
def test_depthwise_with_silu(target, channels, multiplier, size, stride, dilation, precision):
    inputs = {"x": randn(2, channels, 13, 14)}
    body = f"""c = Conv<group = {channels}, pads = {[size // 2] * 4}, strides = {[stride] * 2},
                        dilations = {[dilation] * 2}>(x, w, b)
               s = Sigmoid(c)  y = Mul(c, s)"""
    filters = channels * multiplier
    w = weights(filters, 1, size, size, fan_in=size * size)
    model = network(body, inputs, w=w, b=randn(filters))
    check(model, inputs, target, precision, schedule="window")
