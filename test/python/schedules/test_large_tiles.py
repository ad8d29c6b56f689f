"""Problems that fill a GPU, and so get the widest tiles and the longest pipelines."""

import pytest

import trt
from graphs import network, randn, weights
from support import check

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.tensor_cores,
    pytest.mark.parametrize("precision", ["fp16", "tf32"]),
]


@pytest.mark.parametrize("constant", [True, False], ids=["constant", "variable"])
def test_product(target, precision, constant):
    inputs = {"a": randn(4090, 392), "r": randn(4090, 1016)}
    constants = {}
    (constants if constant else inputs)["b"] = weights(392, 1016, fan_in=392)
    model = network("p = MatMul(a, b)  y = Add(p, r)", inputs, **constants)
    check(model, inputs, target, precision, schedule="gemm")


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "feature"),
    [(9000, 320, 1016, "ping_pong = 2, multicast = 2"), (16384, 128, 520, "groups = 3")],
)
def test_ways_to_share_a_tile(target, precision, rows, depth, columns, feature):
    inputs = {"a": randn(rows, depth), "b": weights(depth, columns, fan_in=depth)}
    model = network("p = MatMul(a, b)  y = Cast<to = 10>(p)", inputs)
    if (target, precision) == ("sm_90", "fp16"):
        assert any(feature in chosen for _, chosen in trt.compile(model, target, precision).layers)
    check(model, inputs, target, precision, schedule="gemm")


def test_convolution(target, precision):
    inputs = {"x": randn(41, 64, 28, 29)}
    w = weights(128, 64, 3, 3, fan_in=576)
    model = network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", inputs, w=w)
    check(model, inputs, target, precision, schedule="gemm")


@pytest.mark.parametrize(("channels", "filters", "size"), [(3, 64, 7), (64, 64, 3), (64, 256, 1)])
def test_many_tiles_with_few_weights(target, precision, channels, filters, size):
    inputs = {"x": randn(17, channels, 60, 62)}
    w = weights(filters, channels, size, size, fan_in=channels * size**2)
    model = network(f"y = Conv<pads = {[size // 2] * 4}>(x, w)", inputs, w=w)
    check(model, inputs, target, precision, schedule="gemm")
