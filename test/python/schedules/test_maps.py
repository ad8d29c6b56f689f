"""The map schedule: pointwise operators and those that only move elements."""

import numpy as np
import pytest

from graphs import GELU_CONSTANTS, GELU_SPELLINGS, gelu, network, randint, randn
from support import check

pytestmark = pytest.mark.kernel


def applied(operators, operands):
    """One node and output for each operator, so that one build tests them all."""
    return "  ".join(f"y{op} = {op}({operands})" for op in operators.split())


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_unary(target, precision):
    inputs = {"x": 2 * randn(5, 67), "p": np.abs(randn(5, 67)) + 0.1}
    body = applied("Abs Neg Relu Exp Erf Tanh Sigmoid Gelu", "x")
    body += "  " + applied("Sqrt Log Reciprocal", "p")
    check(network(body, inputs), inputs, target, precision, schedule="map")


def test_activations_saturate(target):
    inputs = {"x": np.float32([-1e30, -1e4, -100, -20, -0.0, 1e-30, 20, 100, 1e4, 1e30])}
    check(network(applied("Erf Tanh Sigmoid", "x"), inputs), inputs, target, schedule="map")


def test_binary(target):
    inputs = {"a": randn(3, 41), "b": np.abs(randn(3, 41)) + 0.5}
    body = applied("Add Sub Mul Div Min Max", "a, b") + "  p = Pow(b, a)  s = Pow(a, two)"
    check(network(body, inputs, two=2.0), inputs, target, schedule="map")


@pytest.mark.parametrize("spelling", GELU_SPELLINGS)
def test_gelu(target, spelling):
    inputs = {"x": np.linspace(-8, 8, 1001, dtype=np.float32)}
    model = network(gelu(spelling, "x", "y"), inputs, **GELU_CONSTANTS)
    check(model, inputs, target, schedule="map")


@pytest.mark.parametrize("shape", [(), (1,), (7,), (4, 1024), (3, 1031), (0, 5), (2, 3, 5, 7, 3)])
def test_sizes(target, shape):
    inputs = {"a": randn(*shape), "b": randn(*shape)}
    check(network("s = Add(a, b)  y = Relu(s)", inputs), inputs, target, schedule="map")


@pytest.mark.parametrize(
    ("a", "b"),
    [((4, 16), ()), ((4, 16), (16,)), ((5, 1), (1, 7)), ((2, 6, 3, 4), (6, 1, 1)), ((1,), (0, 3))],
)
def test_broadcast(target, a, b):
    inputs = {"a": randn(*a), "b": randn(*b)}
    check(network("y = Sub(a, b)", inputs), inputs, target, schedule="map")


def test_broadcast_decided_at_run_time(target):
    pairs = [((3, 8), (3, 8)), ((1, 8), (5, 8)), ((4, 1), (1, 7)), ((2, 9), (2, 1))]
    runs = [{"a": randn(*a), "b": randn(*b)} for a, b in pairs]
    model = network("y = Sub(a, b)", runs[0], dims={"a": ("A", "B"), "b": ("C", "D")})
    check(model, runs, target, schedule="map")


MOVES = {
    "transpose": ("y = Transpose<perm = [2, 0, 1]>(x)", {}),
    "reshape": ("y = Reshape(x, s)", {"s": [0, -1, 5]}),
    "flatten": ("y = Flatten<axis = 2>(x)", {}),
    "transpose_reshape_transpose": (
        "t = Transpose<perm = [1, 0, 2]>(x)  r = Reshape(t, s)  y = Transpose(r)",
        {"s": [9, 20]},
    ),
    "unsqueeze_squeeze": ("u = Unsqueeze(x, a)  y = Squeeze(u, b)", {"a": [0, -1], "b": [0]}),
    "expand": ("u = Unsqueeze(x, a)  y = Expand(u, s)", {"a": [1], "s": [2, 1, 4, 1, 1]}),
    "slice": ("y = Slice(x, b, e, a)", {"b": [1, -7], "e": [99, -1], "a": [1, 2]}),
    "slice_strided": ("y = Slice(x, b, e, a, s)", {"b": [1], "e": [9], "a": [2], "s": [3]}),
    "slice_reversed": ("y = Slice(x, b, e, a, b)", {"b": [-1], "e": [-99], "a": [2]}),
    "slice_empty": ("y = Slice(x, b, b, b)", {"b": [2]}),
    "split": ("y, z = Split<axis = 2>(x, s)", {"s": [3, 7]}),
    "split_uneven": ("y, z, w = Split<axis = 2, num_outputs = 3>(x)", {}),
    "concat_outer": ("n = Neg(x)  y = Concat<axis = 0>(x, n)", {}),
    "concat_inner": (
        "n = Neg(x)  c = Concat<axis = -1>(n, k, x)  y = Relu(c)",
        {"k": randn(3, 6, 1)},
    ),
    "pad_after_exp": ("e = Exp(x)  y = Pad(e, p)", {"p": [0, 1, 2, 1, 0, 3]}),
    "pad_before_exp": ("q = Pad(x, p, v)  y = Exp(q)", {"p": [0, 1, 2, 1, 0, 3], "v": 1.5}),
    "pad_negative": ("y = Pad(x, p)", {"p": [0, -1, 2, 0, 1, -3]}),
    "gather_scalar": ("y = Gather<axis = 1>(x, i)", {"i": -2}),
    "identity": ("y = Identity(x)", {}),
}
# These keep the order of the elements, and so need no kernel.
PLAIN_COPIES = "reshape", "flatten", "unsqueeze_squeeze", "identity"


@pytest.mark.parametrize("case", MOVES)
def test_data_movement(target, case):
    body, constants = MOVES[case]
    inputs = {"x": randn(3, 6, 10)}
    schedule = None if case in PLAIN_COPIES else "map"
    check(network(body, inputs, **constants), inputs, target, schedule=schedule)


@pytest.mark.parametrize("shape", [(64, 128), (67, 131)])
def test_transpose_joins_pointwise(target, shape):
    inputs = {"a": randn(*shape), "b": randn(*reversed(shape))}
    model = network("t = Transpose(a)  y = Add(t, b)", inputs)
    check(model, inputs, target, "fp16", schedule="map")


@pytest.mark.parametrize(
    ("node", "indices"),
    [
        ("Gather<axis = 0>", (2, 7)),
        ("Gather<axis = 1>", (3,)),
        ("Gather<axis = 2>", (2, 3)),
        ("GatherElements<axis = 1>", (5, 3, 8)),
        ("GatherND", (4, 3, 2)),
        ("GatherND<batch_dims = 1>", (5, 2, 1)),
    ],
)
def test_gather(target, node, indices):
    inputs = {"x": randn(5, 6, 8), "i": randint(-5, 5, *indices)}
    check(network(f"y = {node}(x, i)", inputs), inputs, target, schedule="map")


@pytest.mark.parametrize("source", [np.float32, np.float16, np.int64, np.int32, np.bool_])
def test_cast(target, source):
    inputs = {"x": np.array([0, 1, -1, 2.75, -2.75, 100, 0, -1000.5, 7]).astype(source)}
    # FLOAT, INT32, INT64, BOOL and FLOAT16.
    body = "  ".join(f"y{to} = Cast<to = {to}>(x)" for to in (1, 6, 7, 9, 10))
    check(network(body, inputs), inputs, target, schedule="map")


def test_booleans(target):
    inputs = {"a": randn(3, 37), "b": randn(37), "m": randn(3, 1) > 0}
    inputs["a"][0, :2] = np.nan, inputs["b"][1]
    body = applied("Equal Less Greater LessOrEqual GreaterOrEqual", "a, b")
    body += "  nan = IsNaN(a)  n = Not(nan)  both = And(n, m)  any = Or(nan, m)"
    body += "  w = Where(both, a, b)"
    check(network(body, inputs), inputs, target, schedule="map")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_integers_keep_64_bits(target, precision):
    inputs = {"a": randint(-(2**40), 2**40, 35), "b": randint(1, 2**20, 35)}
    body = applied("Add Sub Mul Div Min Max Less", "a, b")
    check(network(body, inputs), inputs, target, precision, schedule="map")


def test_inner_value_is_also_an_output(target):
    inputs = {"x": randn(9, 5)}
    model = network("e = Exp(x)  y = Neg(e)", inputs, outputs=["e", "y"])
    check(model, inputs, target, schedule="map")
