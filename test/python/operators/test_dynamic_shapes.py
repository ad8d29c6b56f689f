"""One plan serves many shapes, with a profile or without."""

import numpy as np
import pytest

from engines import build_engine
from graphs import network, randn, weights
from support import check

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

# The nodes, the input's dimensions, and its smallest, usual and largest shapes.
CASES = {
    "map": ("y = Relu(x)", ("N", "M"), [(1, 1), (4, 64), (9, 131)]),
    "softmax": ("y = Softmax(x)", ("N", "M"), [(1, 1), (4, 64), (5, 3001)]),
    "column_mean": ("y = ReduceMean(x, zero)", ("N", "M"), [(1, 1), (4, 64), (301, 67)]),
    "linear": (
        "p = MatMul(x, matrix)  y = LayerNormalization(p, bias, bias)",
        ("B", "S", 64),
        [(1, 1, 64), (2, 32, 64), (3, 99, 64)],
    ),
    "gram": ("t = Transpose(x)  y = MatMul(x, t)", ("N", "K"), [(1, 1), (64, 64), (131, 77)]),
    "convolution": (
        """c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filter, bias)
           p = MaxPool<kernel_shape = [2, 2]>(c)  y = GlobalAveragePool(p)""",
        ("N", 16, "H", "W"),
        [(1, 16, 3, 3), (2, 16, 16, 16), (3, 16, 21, 34)],
    ),
    "computed_reshape": (
        """s = Shape(x)  b = Gather(s, zero)  n = Gather(s, one)  rows = Mul(b, n)
           shape = Concat<axis = 0>(rows, minus_one)  r = Reshape(x, shape)  e = Tanh(r)
           y = Reshape(e, s)""",
        ("B", "S", 6),
        [(1, 1, 6), (2, 4, 6), (3, 11, 6)],
    ),
    "concat_and_slice": (
        "c = Concat<axis = 1>(x, x)  y = Slice(c, one, minus_one, one)",
        ("N", "M"),
        [(1, 1), (2, 8), (3, 13)],
    ),
    "positions": (
        """s = Shape(x)  n = Gather(s, last)  r = Range(start, n, last)
           e = Gather(bias, r)  y = Add(x, e)""",
        ("B", "S"),
        [(1, 1), (2, 16), (3, 39)],
    ),
    "size_as_a_value": (
        "s = Shape<start = 1>(x)  f = Cast<to = 1>(s)  r = Sqrt(f)  y = Div(x, r)  z = Shape(y)",
        ("N", "M"),
        [(1, 1), (2, 16), (3, 39)],
    ),
}


@pytest.mark.parametrize("profile", [True, False], ids=["profile", "unbounded"])
@pytest.mark.parametrize("case", CASES)
def test_one_plan_serves_every_shape(target, case, profile):
    body, dims, (smallest, usual, largest) = CASES[case]
    runs = [{"x": randn(*shape)} for shape in (usual, largest, smallest, usual)]
    constants = {"zero": [0], "one": [1], "minus_one": [-1], "start": 0, "last": 1}
    constants |= {"matrix": weights(64, 40, fan_in=64), "bias": randn(40)}
    constants |= {"filter": weights(40, 16, 3, 3, fan_in=144)}
    model = network(body, runs[0], dims={"x": dims}, **constants)
    check(model, runs, target, "fp16", {"x": (smallest, usual, largest)} if profile else None)


def test_empty_batch(target):
    runs = [{"x": randn(rows, 32)} for rows in (3, 0, 20)]
    body = "p = MatMul(x, w)  y = Softmax(p)"
    model = network(body, runs[0], dims={"x": ("N", 32)}, w=weights(32, 8, fan_in=32))
    check(model, runs, target, "tf32")


def test_reversed_slice_clamps_to_the_size(target):
    runs = [{"x": np.arange(size, dtype=np.float32)} for size in (10, 3)]
    body = "y = Slice(x, start, end, axis, step)  z = Slice(x, start, far, axis, step)"
    constants = {"start": [9], "end": [2], "far": [1 - 2**63], "axis": [0], "step": [-1]}
    check(network(body, runs[0], dims={"x": ("N",)}, **constants), runs, target)


def test_far_end_of_a_slice_reserves_no_memory(target):
    """Exporters spell "to the end" as a huge number, which is no bound to plan for."""
    inputs = {"x": randn(31, 4099)}
    body = "s = Slice(x, start, end)  p = Softmax(s)  y = MatMul(p, w)"
    model = network(body, inputs, {"x": ("N", 4099)}, start=[0], end=[1 << 30], w=randn(4099, 2))
    assert build_engine(model, target).device_memory_size < 1 << 24
    check(model, inputs, target, "tf32")
