"""What models put between attention's two matmuls, beside a scale and an added mask."""

import numpy as np
import pytest

import trt
from graphs import network, randn
from support import BOUNDS, assert_close, build, check, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

NUMBERS = {"zero": 0.0, "eighth": 0.125, "cap": 1.5, "fill": -1e4, "billion": -1e9}
NUMBERS |= {"lowest": np.finfo(np.float32).min, "never": -np.inf, "last": [-1]}
NUMBERS |= {"thousand": -1e3, "huge": -1e20, "first": [0]}
NUMBERS |= {"heads": np.float32([0.25, -0.1]).reshape(2, 1, 1)}
SOFT_CAP = "a = Mul(s, eighth)  d = Div(a, cap)  t = Tanh(d)  c = Mul(t, cap)"
SINKS = """o = ReduceMax(bias, last)  w = Mul(o, heads)  x = Concat<axis = 0>(w, o)
    c1 = Concat<axis = -1>(m, x)  g = ReduceMax(c1, last)  c2 = Sub(c1, g)  e = Softmax(c2)
    p = Slice(e, first, last, last)"""

# How the product `s` becomes the weights `p`.
FUSED = {
    "soft cap": f"{SOFT_CAP}  p = Softmax(c)",
    "soft cap and bias": f"{SOFT_CAP}  m = Add(c, bias)  p = Softmax(m)",
    "soft cap and padding": f"{SOFT_CAP}  m = Where(padding, lowest, c)  p = Softmax(m)",
    "soft cap and mask": f"{SOFT_CAP}  m = Where(hidden, lowest, c)  p = Softmax(m)",
    "scaled after a bias": "a = Add(s, bias)  m = Mul(a, eighth)  p = Softmax(m)",
    "scaled after a mask": "a = Where(hidden, billion, s)  m = Mul(a, eighth)  p = Softmax(m)",
    "subtracted": "a = Mul(s, eighth)  m = Sub(a, bias)  p = Softmax(m)",
    "shifted": """a = Mul(s, eighth)  g = ReduceMax(a, last)  m = Sub(a, g)  p = Softmax(m)""",
    "kept finite": """b = Where(hidden, never, zero)  a = Mul(s, eighth)  t = Add(a, b)
        m = Max(t, lowest)  p = Softmax(m)""",
    "two masks": """a = Mul(s, eighth)  t = Where(hidden, billion, a)  m = Where(padding, fill, t)
        p = Softmax(m)""",
    "conformer": """r = MatMul(q, table)  t = Add(s, r)  a = Mul(t, eighth)
        m = Where(hidden, fill, a)  e = Softmax(m)  p = Where(hidden, zero, e)""",
    "deberta": """r = MatMul(q, table)  u = Transpose<perm = [0, 1, 3, 2]>(r)  t = Add(s, u)
        a = Mul(t, eighth)  m = Where(hidden, lowest, a)  p = Softmax(m)""",
    "a term after a mask": """r = MatMul(q, table)  a = Mul(s, eighth)
        t = Where(hidden, fill, a)  m = Add(t, r)  p = Softmax(m)""",
    "masked twice": """a = Mul(s, eighth)  m = Where(hidden, a, never)  e = Softmax(m)
        p = Where(hidden, e, zero)""",
    "capped after a bias": "a = Add(s, bias)  t = Tanh(a)  p = Softmax(t)",
    "masks that tie": """b = Where(padding, fill, zero)  a = Mul(s, eighth)
        t = Where(hidden, fill, a)  m = Add(t, b)  p = Softmax(m)""",
    "masks that would swap": """a = Mul(s, eighth)  t = Where(padding, fill, a)
        m = Where(hidden, huge, t)  p = Softmax(m)""",
    "a fill that scores may reach": """a = Mul(s, eighth)  m = Where(hidden, thousand, a)
        p = Softmax(m)""",
    "a scale for each head": "a = Mul(s, heads)  m = Add(a, bias)  p = Softmax(m)",
    "scaled by a tensor": "a = Mul(s, eighth)  m = Mul(a, bias)  p = Softmax(m)",
    "used twice": "a = Mul(s, eighth)  g = Sigmoid(a)  m = Mul(a, g)  p = Softmax(m)",
    "chosen": "a = Mul(s, eighth)  m = Where(hidden, bias, a)  p = Softmax(m)",
    "a function of two products": """r = MatMul(q, table)  t = Mul(s, eighth)  a = Add(t, r)
        m = Tanh(a)  p = Softmax(m)""",
    "a floor after a function": """b = Where(hidden, never, zero)  a = Add(s, b)  t = Abs(heads)
        c = Mul(a, t)  m = Max(c, lowest)  p = Softmax(m)""",
    "a mask in a function and one after": """a = Where(future, never, s)  t = Abs(heads)
        c = Mul(a, t)  b = Where(padding, lowest, zero)  m = Add(c, b)  p = Softmax(m)""",
    "sinks": f"m = Mul(s, eighth)  {SINKS}",
    "sinks and a mask": f"a = Mul(s, eighth)  m = Where(hidden, never, a)  {SINKS}",
    "sinks and a finite mask": f"{SOFT_CAP}  m = Where(hidden, lowest, c)  {SINKS}",
}
UNFUSED = {
    "mixed heads": """a = Transpose<perm = [1, 0, 2, 3]>(s)  m = Mul(a, eighth)  p = Softmax(m)""",
    "another mask afterwards": """a = Mul(s, eighth)  m = Where(hidden, lowest, a)  e = Softmax(m)
        p = Where(padding, zero, e)""",
    "gated": "a = Mul(s, eighth)  e = Softmax(a)  p = Mul(e, bias)",
}


def attention(steps, length):
    """One query sees no key and one sees all. The second sequence is padded on the left."""
    hidden = np.triu(np.ones((1, 1, length, length), bool), 1)
    hidden[..., 5, :] = True
    inputs = {"q": randn(2, 2, length, 64), "k": randn(2, 2, 64, length)}
    inputs |= {"v": randn(2, 2, length, 64), "bias": randn(1, 2, length, length), "hidden": hidden}
    inputs["padding"] = (np.arange(length) < [[0], [9]]).reshape(2, 1, 1, length)
    inputs["future"] = np.triu(np.ones((length, length), bool), 1)
    body = f"s = MatMul(q, k)  {steps}  y = MatMul(p, v)"
    return network(body, inputs, table=randn(64, length) / 4, **NUMBERS), inputs


@pytest.mark.parametrize("name", FUSED)
def test_fused(target, name):
    check(*attention(FUSED[name], 70), target, "fp16", schedule="attention")


@pytest.mark.parametrize(
    "name", ["soft cap and mask", "sinks and a mask", "a mask in a function and one after"]
)
def test_skipped_tiles(target, name):
    check(*attention(FUSED[name], 1100), target, "fp16", schedule="attention")


def test_operands_that_are_widened_for_the_first_matmul(target):
    inputs = {name: (randn(2, 2, 70, 64) * 40).astype(np.float16) for name in "qkv"}
    body = """a = Cast<to = 1>(q)  t = Transpose<perm = [0, 1, 3, 2]>(k)  b = Cast<to = 1>(t)
        s = MatMul(a, b)  m = Mul(s, tiny)  e = Softmax(m)  p = Cast<to = 10>(e)
        y = MatMul(p, v)"""
    model = network(body, inputs, tiny=1e-4)
    actual = build(model, target, "attention").run(inputs)["y"]
    assert_close(actual, reference(model, inputs)["y"], BOUNDS["fp16"])


def test_a_function_with_learned_queries(target):
    inputs = {"k": randn(2, 2, 64, 70), "v": randn(2, 2, 70, 64)}
    body = f"s = MatMul(q, k)  {FUSED['soft cap']}  y = MatMul(p, v)"
    model = network(body, inputs, q=randn(2, 2, 8, 64), **NUMBERS)
    check(model, inputs, target, "fp16", schedule="attention")


def test_functions_of_the_same_queries_in_and_around_a_branch(target):
    inputs = {name: randn(1, 2, 64, 64) / 2 for name in "qkv"} | {"flag": np.array(True)}
    body = """s = MatMul(q, k)  t = Tanh(s)  p = Softmax(t)  o = MatMul(p, v)  x = Neg(o)
        y = If(flag) <then_branch = first () => (float[1, 2, 64, 64] a)
            { b = MatMul(q, v)  c = Tanh(b)  d = Softmax(c)  a = MatMul(d, k) },
        else_branch = second () => (float[1, 2, 64, 64] e) { e = Identity(o) }>"""
    check(network(body, inputs), inputs, target, "fp16", schedule="attention")


def test_a_function_that_is_infinite_at_zero(target):
    """The tile goes on past the last key, with scores of 0."""
    steps = "r = Log(s)  t = Neg(r)  m = Where(padding, lowest, t)  p = Softmax(m)"
    model, inputs = attention(steps, 70)
    inputs |= {name: np.abs(inputs[name]) for name in "qk"}
    check(model, inputs, target, "fp16", schedule="attention")


def test_a_function_and_sinks_from_prompt_to_step(target):
    """In a step, heads that share keys are rows of one tile, and a cluster splits the keys."""
    runs = [
        {
            "q": randn(1, 2, 4, queries, 64),
            "k": randn(1, 2, 1, 64, keys),
            "v": randn(1, 2, 1, keys, 64),
        }
        for queries, keys in ((1, 1), (1, 1001), (150, 1500))
    ]
    body = """s = MatMul(q, k)  a = Mul(s, scales)  t = Tanh(a)  m = Mul(t, cap)
        o = ReduceMax(q, last)  x = Add(o, sinks)  c = Concat<axis = -1>(m, x)  e = Softmax(c)
        p = Slice(e, first, last, last)  y = MatMul(p, v)"""
    dims = {"q": (1, 2, 4, "Q", 64), "k": (1, 2, 1, 64, "K"), "v": (1, 2, 1, "K", 64)}
    heads = {"scales": randn(2, 4, 1, 1) / 8, "sinks": randn(2, 4, 1, 1) * 3}
    model = network(body, runs[0], dims, **heads, **NUMBERS)
    shapes = {name: tuple(run[name].shape for run in runs) for name in "qkv"}
    check(model, runs, target, "fp16", shapes, schedule="attention")


def test_a_floor_in_fp16_levels_a_hidden_row(target):
    inputs = {name: randn(1, 2, 32, 32).astype(np.float16) / 2 for name in "qkv"}
    inputs["mask"] = np.triu(np.full((32, 32), -np.inf, np.float16))
    body = "s = MatMul(q, k)  t = Add(s, mask)  m = Max(t, low)  p = Softmax(m)  y = MatMul(p, v)"
    model = network(body, inputs, low=np.float16(-65504))
    check(model, inputs, target, "fp16", schedule="attention")


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 2, 5, 32), (3, 2, 32, 9), (3, 2, 9, 32)],
        [(5, 32), (32, 9), (1, 2, 3, 9, 32)],
        [(2, 2, 5, 32), (2, 2, 32, 0), (2, 2, 0, 32)],
    ],
    ids=["shared queries", "shared weights", "no keys"],
)
def test_operands_of_other_shapes(target, shapes):
    inputs = {name: randn(*shape) / 2 for name, shape in zip("qkv", shapes, strict=True)}
    model = network("s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", inputs)
    check(model, inputs, target, "fp16", schedule="attention" if inputs["k"].size else None)


def test_channels_first_as_in_yolo(target):
    inputs = {name: randn(2, 4, size, 90) / 2 for name, size in (("q", 32), ("k", 32), ("v", 64))}
    body = """r = Transpose<perm = [0, 1, 3, 2]>(q)  s = MatMul(r, k)  p = Softmax(s)
              t = Transpose<perm = [0, 1, 3, 2]>(p)  y = MatMul(v, t)"""
    check(network(body, inputs), inputs, target, "fp16", schedule="attention")


def test_sizes_that_may_broadcast_at_run_time(target):
    """Exporters name the mask's sizes apart from the keys', and slice it."""
    shapes = {"q": (3, 2, 5, 32), "k": (3, 2, 32, 9), "v": (3, 2, 9, 32)}
    runs = [
        {name: randn(*shape) / 2 for name, shape in (shapes | more).items()}
        for more in (
            {"mask": (3, 1, 5, 9)},
            {"mask": (1, 1, 1, 1)},
            {"mask": (3, 1, 5, 9), "q": (1, 2, 1, 32)},
        )
    ]
    dims = {"q": ("A", 2, "Q", 32), "k": ("B", 2, 32, "K"), "v": ("B", 2, "V", 32)}
    body = "s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v)"
    model = network(body, runs[0], dims | {"mask": ("C", 1, "R", "M")})
    check(model, runs, target, "fp16", schedule="attention")


@pytest.mark.parametrize("name", UNFUSED)
def test_unfused(target, name):
    check(*attention(UNFUSED[name], 70), target, "fp16")


@pytest.mark.parametrize("name", UNFUSED)
def test_a_warning_says_why(name, caplog):
    trt.compile(attention(UNFUSED[name], 70)[0], "sm_90", "fp16")
    assert "not fused, and stores its scores: a step mixes" in caplog.text
