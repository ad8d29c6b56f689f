"""ONNX's If, Loop and Scan, and sequences that stay inside the graph."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randn, weights
from support import ROOT, assert_close, build, check, skip_unless_runnable, tool

CONSTANTS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "first": [0],
    "second": [1],
    "yes": True,
    "unit": 1.0,
    "ten": 10.0,
}


def model(text, opset=20, **constants):
    return parse(text, opset, **CONSTANTS, **constants)


def counts(*values, **inputs):
    """A run for each value of the input `n`."""
    return [{"n": np.array(n, np.int64), **inputs} for n in values]


def flags(**inputs):
    return [{"c": np.array(c), **inputs} for c in (True, False)]


def test_while_tests_its_condition_before_each_trip(target):
    text = """(float[N] x) => (float[N] y, int64 trips) {
        s = ReduceSum<keepdims = 0>(x)  go = Less(s, ten)
        y, trips = Loop("", go, x, zero) <body = b (int64 i, bool c, float[N] v, int64 n)
            => (bool c2, float[N] v2, int64 n2) {
            v2 = Add(v, unit)  n2 = Add(n, one)
            s2 = ReduceSum<keepdims = 0>(v2)  c2 = Less(s2, ten) }> }"""
    check(model(text), [{"x": np.float32(x)} for x in ([2.2, 3.3], [4, 4, 4])], target)


@pytest.mark.parametrize("width", [3, 8], ids=["copied", "in_place"])
def test_while_concatenates_an_unknown_number_of_steps(target, width):
    text = f"""(float[{width}] x, int64 n) => (float[T, {width}] all, float[{width}] y) {{
        y, all = Loop(n, yes, x) <body = b (int64 i, bool c, float[{width}] v)
            => (bool c2, float[{width}] v2, float[{width}] step) {{
            v2 = Add(v, unit)  step = Identity(v2)
            top = ReduceMax<keepdims = 0>(v2)  c2 = Less(top, ten) }}> }}"""
    runs = counts(0, 5, 2**63 - 1, x=randn(width) - 40) + counts(9, x=randn(width) + 20)
    check(model(text), runs, target)


def test_state_grows(target):
    text = """(float[3, 1] x, int64 n) => (float[3, M] y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[3, K] v)
            => (bool c2, float[3, L] v2) { c2 = Identity(c)  v2 = Concat<axis = 1>(v, x) }> }"""
    check(model(text), counts(2, 0, 7, -3, x=randn(3, 1)), target)


def test_state_shrinks_until_a_size_says_stop(target, tmp_path):
    """The condition is known to the host, so the output's shape is known before the run."""
    text = """(float[N] x) => (float[M] y, int64[T] sizes) {
        y, sizes = Loop("", yes, x) <body = b (int64 i, bool c, float[K] v)
            => (bool c2, float[L] v2, int64 size) {
            shape = Shape(v)  low = Slice(v, first, shape, first, stride)  v2 = Add(low, unit)
            size = Size(v2)  c2 = Greater(size, two) }> }"""
    compiled = check(model(text, stride=[2]), [{"x": randn(n)} for n in (37, 1)], target)
    compiled.save(tmp_path / "m.plan")
    plan = (tmp_path / "m.plan").read_bytes()
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(plan, target)
    context = engine.create_execution_context()
    context.set_input_shape("x", (37,))
    assert tuple(context.get_tensor_shape("sizes")) == (5,)


def test_states_swap_and_pass_through(target):
    text = """(float[4] x, float[4] y, int64 n) => (float[4] p, float[4] q, float[4] r, int64 k) {
        p, q, r, k, unused = Loop(n, yes, x, y, x, zero, one) <body = b
            (int64 i, bool c, float[4] u, float[4] v, float[4] w, int64 f, int64 g)
            => (bool c2, float[4] u2, float[4] v2, float[4] w2, int64 f2, int64 g2) {
            c2 = Identity(c)  u2 = Identity(v)  v2 = Identity(u)  w2 = Identity(w)
            f2 = Identity(g)  g2 = Sub(f, g) }> }"""
    check(model(text), counts(0, 1, 2, 9, x=randn(4), y=randn(4)), target)


def test_integer_state_wraps_around(target):
    text = """(int64 n) => (int64 y) {
        y = Loop(n, yes, one) <body = b (int64 i, bool c, int64 k) => (bool c2, int64 k2) {
            c2 = Identity(c)  p = Mul(k, factor)  k2 = Add(p, i) }> }"""
    check(model(text, factor=6364136223846793005), counts(0, 5), target)


def test_first_trip_skips_what_its_empty_state_would_refuse(target):
    text = """(float[2] x, int64 n) => (float[K] y) {
        empty = Slice(x, first, first)
        y = Loop(n, yes, empty) <body = b (int64 i, bool c, float[K] v) => (bool c2, float[L] v2) {
            c2 = Identity(c)  later = Greater(i, zero)
            old = If(later) <then_branch = t () => (float[1] a) { a = Gather(v, last) },
                             else_branch = e () => (float[1] b) { b = ReduceSum(x) }>
            new = Add(old, old)  v2 = Concat<axis = 0>(v, new) }> }"""
    check(model(text, last=[-1]), counts(0, 1, 4, x=randn(2)), target)


def test_nested_loops_and_a_conditional(target):
    text = """(float[N, 4] x) => (float[4] y, float[N, 3, 4] all) {
        shape = Shape(x)  n = Gather(shape, zero)  start = Gather(x, zero)
        y, all = Loop(n, yes, start) <body = outer (int64 i, bool c, float[4] v)
            => (bool c2, float[4] v2, float[3, 4] steps) {
            c2 = Identity(c)  row = Gather(x, i)
            v2, steps = Loop(three, yes, v) <body = inner (int64 j, bool d, float[4] u)
                => (bool d2, float[4] u2, float[4] step) {
                d2 = Identity(d)  total = ReduceSum<keepdims = 0>(u)  large = Greater(total, unit)
                u2 = If(large) <then_branch = t () => (float[4] a) { a = Sub(u, row) },
                                else_branch = e () => (float[4] b) {
                    k = Add(i, j)  f = Cast<to = 1>(k)  b = Add(u, f) }>
                step = Mul(u2, row) }> }> }"""
    check(model(text, three=3), [{"x": randn(n, 4)} for n in (1, 6)], target)


def test_shapes_that_depend_on_data_inside_a_loop(target):
    """Keeps the elements above the mean, and records running sums of the largest two."""
    text = """(float[N] x, int64 n) => (float[M] y, float[T, 2] sums) {
        y, sums = Loop(n, yes, x) <body = b (int64 i, bool c, float[K] v)
            => (bool c2, float[L] v2, float[2] step) {
            mean = ReduceMean(v)  above = Greater(v, mean)  v2 = Compress(v, above)
            top, places = TopK(v, pair)  step = CumSum(top, zero)
            size = Size(v2)  c2 = Greater(size, one) }> }"""
    check(model(text, pair=[2]), counts(0, 2, 50, x=randn(300)), target)


def test_steps_of_different_shapes_are_refused(target):
    text = """(float[N] x, int64 n) => (float[T, K] y) {
        y = Loop(n, yes) <body = b (int64 i, bool c) => (bool c2, float[K] step) {
            c2 = Identity(c)  from = Unsqueeze(i, first)  to = Add(from, two)
            step = Slice(x, from, to) }> }"""
    compiled = check(model(text), counts(1, 3, x=randn(4)), target)
    with pytest.raises(trt.Error, match="got a size of 2 and then 1"):
        compiled.run(counts(4, x=randn(4))[0])


def test_body_stops_a_loop_that_has_no_condition_input(target):
    text = """(float[2] x, int64 n) => (float[2] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) => (bool c2, float[2] v2) {
            c2 = Not(c)  v2 = Add(v, v) }> }"""
    check(model(text), counts(3, x=randn(2)), target)


def test_endless_loop_fails(target):
    text = """(float[N] x) => (int64 y) {
        n = Size(x)
        y = Loop("", yes, n) <body = b (int64 i, bool c, int64 k) => (bool c2, int64 k2) {
            k2 = Add(k, one)  c2 = Greater(k, one) }> }"""
    with pytest.raises(trt.Error, match="a loop takes more than"):
        build(model(text), target).run({"x": randn(2)})


def test_scatter_in_a_loop_leaves_other_tensors_alone(target):
    text = """(float[5, 4] x, int64 n) => (float[5, 4] y, float[T, 5, 4] all, float[5, 4] e) {
        e = Exp(x)  outside = Neg(x)
        y, all = Loop(n, yes, e) <body = b (int64 i, bool c, float[5, 4] v)
            => (bool c2, float[5, 4] v2, float[5, 4] step) {
            c2 = Identity(c)  at = Unsqueeze(i, both)  place = Unsqueeze(i, first)
            row = Gather(x, place)  v2 = ScatterND(v, at, row)
            changed = ScatterND(outside, at, row)  step = Add(changed, v2) }> }"""
    check(model(text, both=[0, 1]), counts(1, 4, x=randn(5, 4)), target)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_invariant_work_runs_once(target, precision):
    text = """(float[8, 32] x, int64 n) => (float[8, 32] y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[8, 32] v)
            => (bool c2, float[8, 32] v2) {
            c2 = Identity(c)  [varying] q = MatMul(v, w)  [invariant] p = MatMul(x, w)
            s = Add(p, q)  v2 = Tanh(s) }> }"""
    looped = model(text, w=weights(32, 32, fan_in=32))
    compiled = check(looped, counts(0, 3, x=randn(8, 32)), target, precision)
    order = " ".join(name for name, _ in compiled.layers)
    assert order.index("invariant") < order.index("varying")


def test_loop_without_trips_accepts_shapes_that_its_body_would_not(target):
    text = """(float[A] x, float[B] z, int64 n) => (float[A] y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[A] v) => (bool c2, float[A] v2) {
            c2 = Identity(c)  s = Add(x, z)  t = ReduceSum(s)  v2 = Add(v, t) }> }"""
    runs = counts(0, x=randn(2), z=randn(3)) + counts(2, x=randn(3), z=randn(3))
    compiled = check(model(text), runs, target)
    with pytest.raises(trt.Error, match="broadcast"):
        compiled.run(counts(1, x=randn(2), z=randn(3))[0])


def test_branches_of_different_shapes(target):
    text = """(bool c, float[N, 3] x) => (float[A, B] y, int64 k) {
        z, k = If(c) <then_branch = t () => (float[3, N] a, int64 i) {
                          a = Transpose(x)  i = Size(x) },
                      else_branch = e () => (float[M, 3] b, int64 j) {
                          b = Concat<axis = 0>(x, x)  j = Neg(two) }>
        y = Softmax(z) }"""
    check(model(text), flags(x=randn(5, 3)) + flags(x=randn(1, 3)), target)


def test_each_branch_reads_and_asserts_for_itself(target):
    text = """(bool c, float[N] x, int64[1] s) => (float[M] y, float[K] z) {
        y = If(c) <then_branch = t () => (float[M] a) { a = Reshape(x, s) },
                   else_branch = e () => (float[M] b) { b = Identity(x) }>
        z = Tile(x, s) }"""
    runs = [*flags(x=randn(3), s=np.int64([3])), flags(x=randn(3), s=np.int64([2]))[1]]
    check(model(text), runs, target)


SQUEEZE = """(float[N, {}, 3] x) => (float[N, 3] y) {{
    d = Shape<start = 1, end = 2>(x)  c = Equal(d, second)
    y = If(c) <then_branch = t () => (float[] a) {{ a = Squeeze(x, second) }},
               else_branch = e () => (float[] b) {{ b = Identity(x) }}> }}"""


@pytest.mark.parametrize("size", [1, "K"])
def test_branches_of_different_rank(target, size):
    x = randn(2, 1, 3)
    assert_close(build(model(SQUEEZE.format(size)), target).run({"x": x})["y"], x[:, 0])


def test_rank_cannot_depend_on_the_run(target):
    with pytest.raises(trt.Error, match="only one can be built"):
        build(model(SQUEEZE.format("K")), target).run({"x": randn(2, 2, 3)})


def test_profile_decides_a_branch(target):
    text = """(float[N] x) => (float[M] y) {
        n = Size(x)  c = Less(n, two)
        y = If(c) <then_branch = t () => (float[1] a) { [short] a = Reshape(x, second) },
                   else_branch = e () => (float[N] b) { [long] b = Exp(x) }> }"""
    compiled = check(model(text), {"x": randn(5)}, target, shapes={"x": ((2,), (4,), (8,))})
    assert [name for name, _ in compiled.layers] == ["long"]


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_axes = [0, 0]",
        "scan_input_axes = [1, -2], scan_input_directions = [1, 0], scan_output_axes = [-1]",
        "scan_input_axes = [0, 1], scan_output_directions = [1], scan_output_axes = [1]",
    ],
)
def test_scan(target, attributes):
    text = f"""(float[N, 4] h, float[N, N, 4] x, float[N, N, 4] z) => (float[] y, float[] all) {{
        y, all = Scan(h, x, z) <num_scan_inputs = 2, {attributes}, body = b
            (float[N, 4] v, float[N, 4] a, float[N, 4] b) => (float[N, 4] v2, float[N, 4] step) {{
            p = Mul(v, a)  v2 = Add(p, b)  step = Tanh(v2) }}> }}"""
    runs = [{"h": randn(n, 4), "x": randn(n, n, 4), "z": randn(n, n, 4)} for n in (1, 5)]
    check(model(text), runs, target)


def test_scan_of_opset_8_has_a_batch_axis(target):
    text = """(float[2, 3] h, float[2, T, 3] x) => (float[2, 3] y, float[2, T, 3] all) {
        y, all = Scan("", h, x) <num_scan_inputs = 1, directions = [1], body = b
            (float[3] v, float[3] a) => (float[3] v2, float[3] step) {
            v2 = Add(v, a)  step = Mul(v2, a) }> }"""
    check(parse(text, 8), {"h": randn(2, 3), "x": randn(2, 4, 3)}, target)


def test_list_of_different_shapes(target):
    text = """(float[6, N] x, int64 n) => (float[A, N] y, float[B, N] chosen, int64 length) {
        parts = SplitToSequence(x, sizes)  e = Exp(x)  more = SequenceInsert(parts, e, one)
        fewer = SequenceErase(more, zero)  length = SequenceLength(fewer)
        mapped = SequenceMap(fewer) <body = b (float[K, N] a) => (float[K, N] r) { r = Neg(a) }>
        y = ConcatFromSequence<axis = 0>(mapped)  chosen = SequenceAt(mapped, n) }"""
    compiled = check(model(text, sizes=[1, 2, 3]), counts(0, 1, -1, x=randn(6, 2)), target)
    with pytest.raises(trt.Error, match="expected a position within a sequence of 3"):
        compiled.run(counts(3, x=randn(6, 2))[0])


@pytest.mark.parametrize("joining", ["axis = 1", "axis = -1, new_axis = 1"])
def test_sequence_grows_in_a_loop(target, joining):
    text = f"""(float[2, T, N] x) => (float[] y) {{
        rows = SplitToSequence<axis = 1, keepdims = 0>(x)  n = SequenceLength(rows)
        empty = SequenceEmpty()
        all = Loop(n, yes, empty) <body = b (int64 i, bool c, seq(float[2, N]) s)
            => (bool c2, seq(float[2, N]) s2) {{
            c2 = Identity(c)  row = SequenceAt(rows, i)  e = Exp(row)
            s2 = SequenceInsert(s, e, zero) }}>
        y = ConcatFromSequence<{joining}>(all) }}"""
    check(model(text), [{"x": randn(2, t, 3)} for t in (1, 4)], target)


def test_branches_give_sequences_and_optionals(target):
    text = """(bool c, float[3] x) => (float[N] y, bool has, bool lacks) {
        s = If(c) <then_branch = t () => (seq(float[3]) a) { a = SequenceConstruct(x) },
                   else_branch = e () => (seq(float[3]) b) {
                       r = Relu(x)  b = SequenceConstruct(r, x, r) }>
        full = Optional(s)  has = OptionalHasElement(full)  lacks = OptionalHasElement("")
        inside = OptionalGetElement(full)  y = ConcatFromSequence<axis = 0>(inside) }"""
    check(model(text), flags(x=randn(3)), target)


def load_example(name, target, folder):
    source, plan = ROOT / "examples" / name, folder / "example.plan"
    tool("trt-translate", "--mlir-to-plan", source, f"--target={target}", "-o", plan)
    skip_unless_runnable(target)
    return trt.load(plan)


def test_example_of_a_loop(target, tmp_path):
    compiled = load_example("loop.mlir", target, tmp_path)
    for x in (randn(6, 4), randn(0, 4)):
        averages = [np.zeros(4, np.float32)]
        for row in x:
            averages.append(averages[-1] * 0.75 + row * 0.25)
        actual = compiled.run({"x": x})
        assert_close(actual["last"], averages[-1])
        assert_close(actual["all"], np.stack(averages)[1:])


def test_example_of_a_conditional(target, tmp_path):
    compiled, x = load_example("conditional.mlir", target, tmp_path), randn(5)
    assert_close(compiled.run({"x": x, "repeat": np.array(True)})["y"], np.tile(x, 2))
    assert_close(compiled.run({"x": x, "repeat": np.array(False)})["y"], -x)


def test_a_branch_that_the_profile_rules_out(target):
    body = """y = If(c) <then_branch = a () => (float[?] t) { t = Add(x, z) },
                         else_branch = b () => (float[?] e) { e = Neg(x) }>"""
    inputs = {"c": np.array(False), "x": randn(3), "z": randn(4)}
    model = network(body, inputs, {"x": ("N",)})
    compiled = check(model, inputs, target, shapes={"x": ((3,), (3,), (3,))})
    with pytest.raises(trt.Error, match="got 3 and 4"):
        compiled.run(inputs | {"c": np.array(True)})


@pytest.mark.parametrize("dead", ["then_branch", "else_branch"])
def test_a_branch_that_never_suits_the_sizes(target, dead):
    live = {"then_branch": "else_branch", "else_branch": "then_branch"}[dead]
    text = f"""(bool c, float[2, 3] x) => (float[?, ?] y) {{
        y = If(c) <{dead} = a () => (float[?, ?] t) {{ t = Reshape(x, square) }},
                   {live} = b () => (float[?, ?] e) {{ e = Neg(x) }}> }}"""
    compiled, x = build(model(text, square=[4, 4]), target), randn(2, 3)
    assert_close(compiled.run({"c": np.array(live == "then_branch"), "x": x})["y"], -x)
    with pytest.raises(trt.Error, match="Reshape"):
        compiled.run({"c": np.array(dead == "then_branch"), "x": x})


def test_neither_branch_suits_the_sizes():
    text = """(bool c, float[2, 3] x) => (float[?, ?] y) {
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = Reshape(x, square) },
                   else_branch = b () => (float[?, ?] e) { e = Reshape(x, square) }> }"""
    with pytest.raises(trt.Error, match="Reshape"):
        trt.compile(model(text, square=[4, 4]), "host")


def test_a_sum_that_starts_as_a_scalar(target):
    text = """(int64 n, float[2, 3] x) => (float[2, 3] y, float[?, 2, 3] all) {
        y, all = Loop(n, yes, unit) <body = b (int64 i, bool c, sum) => (bool c2, next, step) {
            c2 = Identity(c)  f = Cast<to = 1>(i)  step = Mul(x, f)  next = Add(sum, step) }> }"""
    x = randn(2, 3)
    compiled = check(model(text), counts(3, 1, x=x), target)
    with pytest.raises(trt.Error, match="at least one iteration"):
        compiled.run(counts(0, x=x)[0])
