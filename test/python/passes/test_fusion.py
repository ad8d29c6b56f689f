"""What should be one kernel is one kernel, and is right."""

import pytest

import trt
from graphs import GELU_CONSTANTS, GELU_SPELLINGS, gelu, network, randn, weights
from support import check


def assert_one_kernel(target, body, inputs, **constants):
    model = network(body, inputs, **constants, **GELU_CONSTANTS)
    assert len(trt.compile(model, target=target).layers) == 1
    check(model, inputs, target, "tf32")


def assert_joins_convolution(target, epilogue):
    """The network's tensors are channels-last, so that no change of layout costs a kernel."""
    body = f"""t = Transpose<perm = [0, 3, 1, 2]>(x)  c = Conv<pads = [1, 1, 1, 1]>(t, w, b)
               {epilogue}  y = Transpose<perm = [0, 2, 3, 1]>(e)"""
    w = weights(64, 64, 3, 3, fan_in=576)
    assert_one_kernel(target, body, {"x": randn(2, 14, 14, 64)}, w=w, b=randn(64))


@pytest.mark.parametrize("spelling", GELU_SPELLINGS)
def test_convolution_bias_gelu(target, spelling):
    assert_joins_convolution(target, gelu(spelling, "c", "e"))


def test_convolution_add_relu(target):
    assert_joins_convolution(target, "s = Add(c, t)  e = Relu(s)")


@pytest.mark.parametrize("spelling", GELU_SPELLINGS)
def test_matmul_bias_gelu(target, spelling):
    body = "p = MatMul(x, w)  q = Add(p, b)  " + gelu(spelling, "q", "y")
    w = weights(64, 128, fan_in=64)
    assert_one_kernel(target, body, {"x": randn(2, 50, 64)}, w=w, b=randn(128))


def test_views_cost_no_kernel(target):
    body = """t = Transpose(x)  r = Reshape(t, shape)  s = Slice(r, begin, end)  e = Exp(s)
              y = Concat<axis = 0>(e, s)"""
    assert_one_kernel(target, body, {"x": randn(6, 8)}, shape=[4, 12], begin=[1], end=[3])


def test_residual_layer_norm(target):
    inputs = {"x": randn(5, 256), "r": randn(5, 256)}
    assert_one_kernel(target, "s = Add(x, r)  y = LayerNormalization(s, g)", inputs, g=randn(256))
