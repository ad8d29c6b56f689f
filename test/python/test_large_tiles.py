"""Problems that fill a GPU, and so get the widest tiles and the longest pipelines."""

import pytest

from graphs import network, randn, weights
from support import check

pytestmark = [pytest.mark.ampere, pytest.mark.parametrize("precision", ["fp16", "tf32"])]


@pytest.mark.parametrize("constant", [True, False], ids=["constant", "variable"])
def test_product(target, precision, constant):
    inputs = {"a": randn(4090, 392), "r": randn(4090, 1016)}
    constants = {}
    (constants if constant else inputs)["b"] = weights(392, 1016, fan_in=392)
    model = network("p = MatMul(a, b)  y = Add(p, r)", inputs, **constants)
    check(model, inputs, target, precision)


def test_convolution(target, precision):
    inputs = {"x": randn(41, 64, 28, 29)}
    w = weights(128, 64, 3, 3, fan_in=576)
    check(network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", inputs, w=w), inputs, target, precision)
