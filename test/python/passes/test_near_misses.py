"""Graphs that look like the pattern of some rewrite, but mean something else."""

import numpy as np
import pytest

from defining import Definition
from graphs import network, randint, randn, weights
from support import check

ATTENTION = (
    "t = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(q, t)  p = Softmax(s)  o = MatMul(p, v)"
)


def codes(*shape):
    return randint(-128, 128, *shape).astype(np.int8)


def scales(count):
    return (1 + np.abs(randn(count))) / 50


def heads():
    return (randn(1, 2, 16, 32) / 2).astype(np.float16)


def test_product_divided_by_zeros(target):
    """In the weights, the infinities would add up to NaN."""
    inputs = {"x": randn(5, 64)}
    constants = {"w": weights(64, 32, fan_in=64), "d": np.float32([0, 2] * 16)}
    check(network("p = MatMul(x, w)  y = Div(p, d)", inputs, **constants), inputs, target)


def test_product_rounded_by_a_huge_term(target):
    """The two terms must not cancel."""
    inputs = {"x": np.float32(randint(-9, 9, 5, 8))}
    constants = {"w": np.float32(randint(-9, 9, 8, 4) / 8), "c": 1.5 * 2**23}
    body = "p = MatMul(x, w)  a = Add(p, c)  y = Sub(a, c)"
    check(network(body, inputs, **constants), inputs, target)


def test_pad_value_from_a_transpose(target):
    inputs = {"x": randn(5, 6), "u": randn(2, 3, 4)}
    body = "t = Transpose(x)  m = ReduceMax(t)  y = Pad(u, pads, m)"
    check(network(body, inputs, pads=[0, 1, 0, 0, 0, 2]), inputs, target)


def test_attention_of_constants(target):
    """A detector's learned queries attend to each other so."""
    inputs = {"x": heads()}
    model = network(ATTENTION + "  y = Add(o, x)", inputs, q=heads(), k=heads(), v=heads())
    check(model, inputs, target, "fp16")


def test_attention_with_keys_of_unstated_size(target):
    inputs = {"q": heads(), "k": heads(), "v": heads()}
    check(network(ATTENTION, inputs, dims={"k": (1, 2, 16, "D")}), inputs, target, "fp16")


def test_product_of_constants_at_a_dynamic_offset(target):
    """Rows of a table of positions, from the length of a cache on."""
    table, w = randn(64, 64), weights(64, 64, fan_in=64)
    body = (
        """n = Shape(cache)  end = Add(n, rows)  part = Slice(table, n, end)  y = MatMul(part, w)"""
    )
    runs = [{"cache": randn(length)} for length in (1, 3, 9)]
    model = network(body, runs[0], dims={"cache": ("N",)}, table=table, w=w, rows=[32])
    check(model, runs, target, "tf32", {"cache": ((1,), (3,), (9,))})


def test_gather_layer_gives_zero_beyond_a_quantized_table(target):
    d, table = Definition(target), codes(20, 8)
    scale, zero = d.constant(0.5, np.float32), d.constant(7, np.int8)
    dequantize = d.add("dequantize", d.constant(table), scale, inputs={2: zero})
    rows = d.add("gather", dequantize.get_output(0), d.input(np.int64([1, 20, -1])), 0)
    values = (np.float32(table) - 7) / 2
    d.expect(rows, np.stack([values[1], 0 * values[0], values[-1]]))
    d.check()


# The shape of `x`, that of `w`, and the nodes. `s`, `z`, `t` and `u` have four elements each.
QUANTIZED = {
    "scales along the sum": (
        (4, 4),
        (4, 4),
        """a = DequantizeLinear(x, one, zero)  b = DequantizeLinear<axis = 1>(w, t, u)
           c = Transpose(b)  y = MatMul(a, c)""",
    ),
    "scales for each batch item": (
        (4, 8, 8),
        (4, 8, 8),
        """a = DequantizeLinear<axis = 0>(x, s, z)  b = DequantizeLinear<axis = 0>(w, t, u)
           y = MatMul(a, b)""",
    ),
    "scales for each image": (
        (4, 8, 5, 5),
        (4, 4, 3, 3),
        """a = DequantizeLinear<axis = 0>(x, s, z)  b = DequantizeLinear<axis = 0>(w, t, u)
           y = Conv<pads = [1, 0, 2, 1], group = 2, strides = [2, 1]>(a, b)""",
    ),
    "parts with other zero points": (
        (8, 8),
        (8, 8),
        """a = DequantizeLinear(x, one, zero)  c = DequantizeLinear(x, one)
           d = Concat<axis = 0>(a, c)  b = DequantizeLinear(w, one)  y = MatMul(d, b)""",
    ),
    "negative factors before a max pool": (
        (2, 8, 5, 5),
        (4, 8, 3, 3),
        """a = DequantizeLinear(x, one, zero)  b = DequantizeLinear<axis = 0>(w, t, u)
           c = Conv<pads = [1, 1, 1, 1]>(a, b)  m = Mul(c, signs)
           y = MaxPool<kernel_shape = [2, 2]>(m)""",
    ),
}


@pytest.mark.parametrize("case", QUANTIZED)
def test_quantized_product(target, case):
    x_shape, w_shape, body = QUANTIZED[case]
    inputs = {"x": codes(*x_shape)}
    constants = {"w": codes(*w_shape), "one": 0.1, "zero": np.int8(-9)}
    constants |= {"s": scales(4), "z": codes(4), "t": scales(4), "u": codes(4)}
    constants |= {"signs": np.float32([1, -2, -0.5, 3]).reshape(4, 1, 1)}
    check(network(body, inputs, **constants), inputs, target)
