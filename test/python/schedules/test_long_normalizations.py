"""Normalizations of a few long rows, whose moments come from pieces."""

import numpy as np
import pytest

from graphs import network, randn, weights
from support import build, check

pytestmark = pytest.mark.kernel

# As PyTorch exports GroupNorm, between two convolutions.
GROUP_NORM = """a = Conv(x, first)  g = Reshape(a, groups)
                n = InstanceNormalization(g, ones, zeros)
                sizes = Shape(a)  r = Reshape(n, sizes)  m = Mul(r, gamma)  s = Add(m, beta)
                t = Sigmoid(s)  u = Mul(s, t)  y = Conv(u, second)"""


def group_norm(inputs, channels, dims=None):
    constants = {"first": weights(channels, 8, 1, 1, fan_in=8), "groups": [0, 4, -1]}
    constants |= {"ones": 1 + randn(4) / 4, "zeros": randn(4)}
    constants |= {"gamma": randn(channels, 1, 1), "beta": randn(channels, 1, 1)}
    constants["second"] = weights(8, channels, 1, 1, fan_in=channels)
    return network(GROUP_NORM, inputs, dims=dims, **constants)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("channels", "side"), [(16, 128), (40, 64), (64, 67), (40, 8)])
def test_group_norm(target, channels, side, precision):
    inputs = {"x": randn(2, 8, side, side)}
    compiled = check(group_norm(inputs, channels), inputs, target, precision)
    # No launch only changes the layout, apart from those at the network's ends.
    assert len(compiled.layers) <= (7 if side > 8 else 5)


def test_group_norm_of_any_size(target):
    runs = [{"x": randn(*size)} for size in [(1, 8, 1, 3), (1, 8, 96, 96), (2, 8, 97, 130)]]
    shapes = {"x": tuple(run["x"].shape for run in runs)}
    check(group_norm(runs[0], 32, {"x": ("N", 8, "H", "W")}), runs, target, "fp16", shapes)


@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization"])
def test_one_long_row(target, operator):
    inputs = {"x": randn(3, 200_000) + 2}
    model = network(f"y = {operator}(x, g)", inputs, opset=23, g=randn(200_000))
    check(model, inputs, target, bound=1e-4)


def test_mean_far_from_zero(target):
    """A sum of squares less the square of a sum would lose this variance."""
    inputs = {"x": randn(1, 2, 256, 256) + 1000}
    model = network(
        "y = InstanceNormalization(x, g, b)", inputs, g=randn(2), b=np.zeros(2, np.float32)
    )
    check(model, inputs, target, bound=1e-3)


@pytest.mark.parametrize("length", [174, 768, 1 << 17])
def test_rows_of_one_value(target, length):
    """Their variance is 0, so any error of the mean would be magnified 316 times."""
    inputs = {"x": np.float32([[100.3], [-0.617]]).repeat(length, 1)}
    model = network("y = LayerNormalization(x, g)", inputs, g=np.ones(length, np.float32))
    np.testing.assert_array_equal(build(model, target).run(inputs)["y"], 0)
