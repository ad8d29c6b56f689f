"""Ranks, axes and sequences that depend on the run, and the liberties that exporters take."""

import numpy as np
import pytest

import trt
from graphs import parse, randn, untyped
from support import assert_close, build, check


def ints(*values):
    return np.array(values, np.int64)


def agree(body, runs, target, outputs="y", dims=None, **constants):
    """Each axis whose size differs between the runs is dynamic."""
    varying = {
        name: [
            size if all(run[name].shape[axis] == size for run in runs) else f"{name}{axis}"
            for axis, size in enumerate(x.shape)
        ]
        for name, x in runs[0].items()
    }
    return check(untyped(body, runs[0], outputs, dims or varying, **constants), runs, target)


@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceSum(x, axes)",
        "y = ReduceMax<keepdims = 0>(x, axes)",
        "y = ReduceMean<keepdims = 0>(x, axes)",
        "y = Slice(x, starts, ends, axes, steps)",
        'y = Pad(x, pads, "", axes)',
        "y = Unsqueeze(x, axes)",
        "u = Unsqueeze(x, axes)  y = Squeeze(u, axes)",
    ],
)
def test_axes_are_an_input(body, target):
    runs = [{"x": randn(3, 4, 5), "axes": ints(*axes)} for axes in [(0, 1), (-1, 0), (1, 2)]]
    constants = {"starts": [1, -1], "ends": [2**62, -9], "steps": [1, -2], "pads": [1, 0, 2, -1]}
    agree(body, runs, target, **constants)


@pytest.mark.parametrize(("axes", "message"), [((0, 3), "rank 3"), ((1, -2), "distinct")])
def test_bad_axes_fail_the_run(axes, message, target):
    inputs = {"x": randn(3, 4, 5), "axes": ints(*axes)}
    with pytest.raises(trt.Error, match=message):
        build(untyped("y = ReduceSum(x, axes)", inputs), target).run(inputs)


def test_a_computed_zero_copies_a_size(target):
    runs = [{"x": randn(3, 4), "like": randn(n)} for n in (2, 0)]
    agree(
        "n = Shape(like)  s = Concat<axis = 0>(n, rest)  y = Reshape(x, s)", runs, target, rest=[-1]
    )


@pytest.mark.parametrize("use", ["y = Mul(s, r)", "y = Reshape(s, flat)"])
def test_a_squeezed_batch_of_one(use, target):
    runs = [{"x": randn(n, 1, 3), "r": randn(n, 3)} for n in (2, 1)]
    agree(f"s = Squeeze(x)  {use}", runs, target, flat=[-1])


SQUEEZES = {
    "all": "s = Squeeze(x)",
    "conditional": """d = Shape(x)  n = Gather(d, axis)  c = Equal(n, one)
        s = If(c) <then_branch = t () => (a) { a = Squeeze(x, axis) },
                   else_branch = e () => (b) { b = Identity(x) }>""",
}


@pytest.mark.parametrize("squeeze", SQUEEZES.values(), ids=SQUEEZES)
@pytest.mark.parametrize(
    "use",
    [
        "d2 = Shape(s)  e = Exp(x)  r = Reshape(e, d2)  m = Mul(r, s)  y = Reshape(m, flat)",
        "m = Softmax<axis = 0>(s)  k = Neg(x)  f = Flatten<axis = 0>(m)  g = Abs(k)  y = Relu(f)",
        "m = MatMul(s, w)  u = Unsqueeze(m, axis)  y = Reshape(u, flat)",
        "m = Concat<axis = 0>(s, s)  f = Reshape(m, flat)  y = Tile(f, one)",
    ],
)
def test_ranks_that_vary_and_then_agree(squeeze, use, target):
    runs = [{"x": randn(n, t, 3)} for n in (2, 1) for t in (4, 1)]
    agree(f"{squeeze}  {use}", runs, target, axis=[0], one=[1], flat=[-1], w=randn(3, 2))


def test_a_squeezed_axis_that_does_not_lead_is_broadcast(target):
    runs = [{"x": randn(2, t), "r": randn(2, 2)} for t in (2, 1)]
    agree("s = Squeeze(x)  y = Add(s, r)", runs, target)


def test_two_squeezes_of_the_same_sizes(target):
    body = "e = Exp(x)  s = Squeeze(x)  t = Squeeze(e)  p = Mul(s, t)  y = Reshape(p, flat)"
    agree(body, [{"x": randn(n, t, 3)} for n in (2, 1) for t in (4, 1)], target, flat=[-1])


def test_squeezed_indices_of_one_match(target):
    body = """k = NonZero(keep)  i = Squeeze(k)  g = Gather(x, i)  y = Reshape(g, rows)"""
    masks = [1, 0, 1], [0, 1, 0], [0, 0, 0]
    runs = [{"x": randn(3, 4), "keep": np.array(mask, bool)} for mask in masks]
    agree(body, runs, target, rows=[-1, 4])


def test_a_squeeze_that_a_later_node_cannot_take_fails_only_that_run(target):
    body = "s = Squeeze(x)  t = Transpose<perm = [1, 0]>(s)  y = Reshape(t, flat)"
    inputs = {"x": randn(2, 3)}
    compiled = check(untyped(body, inputs, dims={"x": ("N", 3)}, flat=[-1]), inputs, target)
    with pytest.raises(trt.Error, match="give the Squeeze 'axes'"):
        compiled.run({"x": randn(1, 3)})


@pytest.mark.parametrize(
    "use",
    ["f = Flatten(s)  y = Softmax(f)", "d = Shape(s)  e = Exp(x)  y = Reshape(e, d)"],
)
def test_other_ranks_cost_the_usual_one_no_static_size(use, target):
    inputs = {"x": randn(4, 1, 16)}
    model = untyped(f"s = Squeeze(x)  {use}", inputs, dims={"x": ("N", 1, 16)})
    assert check(model, inputs, target).outputs["y"].shape == (-1, 16)


def test_a_tensor_of_varying_rank_is_calibrated_under_its_name(tmp_path):
    inputs, constants = {"x": randn(4, 1, 16)}, {"w": randn(16, 16), "rows": [-1, 16]}
    body = "s = Squeeze(x)  m = MatMul(s, w)  y = Reshape(m, rows)"
    model = untyped(body, inputs, dims={"x": ("N", 1, 16)}, **constants)
    trt.compile(model, "host", "int8", calibration=[inputs], calibration_cache=tmp_path / "cache")
    assert "\ns: " in (tmp_path / "cache").read_text()


@pytest.mark.parametrize("use", ["y = Softmax(s)", "y = Identity(s)", "y = Shape(s)"])
def test_the_rank_of_an_output_is_not_guessed_wrong(use, target):
    inputs = {"x": randn(2, 1)}
    model = untyped(f"s = Squeeze(x)  {use}", inputs, dims={"x": ("N", "T")})
    with pytest.raises(trt.Error, match="give the Squeeze 'axes'"):
        build(model, target).run(inputs)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_conditional_squeeze_that_is_broadcast(axis, target):
    body = SQUEEZES["conditional"] + "  y = Add(x, s)"
    runs = [{"x": randn(*shape)} for shape in [(1, 3), (3, 1), (2, 3)]]
    agree(body, runs, target, axis=[axis], one=[1])


@pytest.mark.parametrize("batches", [(1, 1), (2, 4)])
@pytest.mark.parametrize("squeeze", SQUEEZES.values(), ids=SQUEEZES)
def test_the_profile_decides_a_rank(squeeze, batches, target):
    runs = [{"x": randn(batch, 3)} for batch in batches]
    constants = {"axis": [0], "one": [1], "w": randn(3, 2)}
    model = untyped(f"{squeeze}  y = MatMul(s, w)", runs[0], dims={"x": ("N", 3)}, **constants)
    least, most = (run["x"].shape for run in runs)
    check(model, runs, target, shapes={"x": (least, most, most)})


def test_the_optimum_decides_a_rank_that_the_profile_leaves_open(target):
    body = """d = Shape(x)  n = Gather(d, axis)  c = Equal(n, one)
        y = If(c) <then_branch = t () => (a) { a = Squeeze(x, axis) },
                   else_branch = e () => (b) { b = Identity(x) }>"""
    inputs = {"x": randn(2, 4)}
    model = untyped(body, inputs, dims={"x": ("N", "T")}, axis=[1], one=[1])
    compiled = check(model, inputs, target, shapes={"x": [(1, 1), (2, 4), (8, 8)]})
    with pytest.raises(trt.Error, match="only one can be built"):
        compiled.run({"x": randn(2, 1)})


def test_branches_of_other_ranks_that_are_broadcast(target):
    body = """s = If(c) <then_branch = t () => (a) { a = ReduceMax<keepdims = 0>(x) },
                         else_branch = e () => (b) { b = Neg(x) }>"""
    runs = [{"x": randn(2, 3), "c": np.array(c)} for c in (True, False)]
    check(untyped(f"{body}  y = Add(s, x)", runs[0]), runs, target)
    compiled = check(untyped(f"{body}  y = Abs(s)", runs[0]), runs[0], target)
    with pytest.raises(trt.Error, match="expected the same branch in each run"):
        compiled.run(runs[1])


def test_one_name_for_unrelated_sizes(target):
    runs = [{"a": randn(1, 2), "b": randn(3, 2), "c": randn(3, 2)}]
    body = "s = Add(b, c)  y = Concat<axis = 0>(a, s)"
    compiled = agree(body, runs, target, dims=dict.fromkeys("abc", ("batch", 2)))
    with pytest.raises(trt.Error, match="batch"):
        compiled.run(runs[0] | {"c": randn(2, 2)})


def test_a_profile_bounds_the_sizes_of_one_name(target):
    inputs = {"a": randn(1), "b": randn(5)}
    model = untyped("y = Concat<axis = 0>(a, b)", inputs, dims={"a": ["n"], "b": ["n"]})
    compiled = build(model, target, shapes={"a": ([1], [2], [4])})
    assert compiled.run({"a": randn(1), "b": randn(4)})["y"].shape == (5,)
    with pytest.raises(trt.Error, match="'b'"):
        compiled.run(inputs)


def test_nodes_out_of_order(target):
    body = """y = If(c) <then_branch = t () => (a) { a = Neg(p)  p = Abs(h) },
                         else_branch = e () => (b) { b = Identity(h) }>
              h = Exp(x)"""
    x = randn(3)
    compiled = build(untyped(body, {"x": x, "c": np.array(True)}), target)
    for c, expected in (True, -np.exp(x)), (False, np.exp(x)):
        assert_close(compiled.run({"x": x, "c": np.array(c)})["y"], expected)


def test_a_cycle_is_refused():
    with pytest.raises(trt.Error, match="earlier node's output"):
        trt.compile(parse("(float x) => (float y) { y = Add(x, z)  z = Neg(y) }"), target="host")


def test_an_empty_tensor_joins_any_other(target):
    runs = [{"e": randn(0, 0), "x": randn(2, 3)}, {"e": randn(1, 4), "x": randn(3, 4)}]
    runs.append({"e": randn(1, 4), "x": randn(0, 2)})
    compiled = agree("y = Concat<axis = 0>(e, x)", runs, target)
    with pytest.raises(trt.Error, match="differ only along axis 0"):
        compiled.run({"e": randn(2, 2), "x": randn(1, 4)})


@pytest.mark.parametrize("use", ["Identity(w)", "Div(w, seven)", "Cast<to = 7>(w)"])
def test_a_size_wraps_around_in_32_bits(use, target):
    body = f"n = Size(x)  m = Mul(n, big)  v = Cast<to = 6>(m)  w = Add(v, seven)  y = {use}"
    agree(body, [{"x": randn(n)} for n in (1, 3, 5)], target, big=2**30, seven=np.int32(7))


FILL = """n = Size(counts)  none = SequenceEmpty<dtype = 1>()
    s = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float) t) => (bool d, seq(float) u) {
        d = Identity(c)  k = Gather(counts, i)  e = Unsqueeze(k, zero)
        p = Slice(x, zero, e, axis)  u = SequenceInsert(t, p) }>
"""


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("source", [FILL, "s = SplitToSequence<axis = AXIS>(x, counts)"], ids=len)
@pytest.mark.parametrize(
    "use",
    [
        "y = ConcatFromSequence<axis = AXIS>(s)",
        """a = SequenceAt(s, one)  r = SequenceErase(s, one)  q = SequenceInsert(r, a, first)
           y = ConcatFromSequence<axis = AXIS>(q)""",
        """m = SequenceMap(s) <body = f (float[?, ?, ?] v) => (float[?, ?, ?] w) { w = Neg(v) }>
           y = SequenceAt(m, one)""",
    ],
    ids=["join", "move", "map"],
)
def test_a_sequence_of_unequal_tensors(source, use, axis, target):
    runs = [{"x": randn(4, 4, 4), "counts": ints(*k)} for k in [(1, 3), (2, 1, 0, 1), (2, 2)]]
    body = f"{source} {use}".replace("AXIS", str(axis))
    agree(body, runs, target, axis=[axis], yes=True, zero=[0], one=1, first=0)


def test_a_split_whose_last_part_is_shorter(target):
    body = "s = SplitToSequence<axis = 1>(x, three)  y = SequenceAt(s, last)  n = SequenceLength(s)"
    agree(body, [{"x": randn(2, n)} for n in (7, 6, 2)], target, "y n", three=3, last=-1)


def test_unequal_tensors_cannot_be_stacked(target):
    body = "s = SplitToSequence(x, counts)  y = ConcatFromSequence<axis = 1, new_axis = 1>(s)"
    compiled = agree(body, [{"x": randn(4, 3), "counts": ints(*k)} for k in [(2, 2), (4,)]], target)
    with pytest.raises(trt.Error, match="one size along axis 0"):
        compiled.run({"x": randn(4, 3), "counts": ints(1, 3)})
    with pytest.raises(trt.Error, match="add up to 4"):
        compiled.run({"x": randn(4, 3), "counts": ints(5, -1)})


def test_sizes_of_one_name_agree_only_in_the_branch_that_needs_it(target):
    body = """y = If(c) <then_branch = t () => (a) { a = Add(x, past) },
                         else_branch = e () => (b) { b = Neg(x) }>"""
    runs = [{"x": randn(3), "past": randn(3 * c), "c": np.array(c)} for c in (False, True)]
    compiled = agree(body, runs, target, dims={"x": ["n"], "past": ["n"]})
    with pytest.raises(trt.Error, match="of 'past' to be n"):
        compiled.run(runs[1] | {"past": randn(2)})
