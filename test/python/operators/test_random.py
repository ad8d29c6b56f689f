"""Random values are new in each run, iteration and node, and repeat from a seed."""

import itertools
import os

import numpy as np
import onnx
import pytest
import torch

import trt
from defining import Definition
from engines import build_engine, run
from graphs import network, parse, randn, weights
from support import assert_close, build, needs_h100, tool

SIZE = 4096
X = {"x": np.full(SIZE, 0.5, np.float32)}
# Five standard errors of a correlation.
ERROR = 5 / np.sqrt(SIZE)
NODES = [
    f"RandomNormal<shape = [{SIZE}]>()",
    f"RandomUniform<shape = [{SIZE}]>()",
    "RandomNormalLike(x)",
    "RandomUniformLike(x)",
    "RandomNormalLike<seed = 1.0>(x)",
    "Bernoulli(x)",
]


def noise(node="RandomNormalLike(x)"):
    return network(f"y = {node}", X)


def draw(model, count=3):
    return np.stack([model.run(X)["y"] for _ in range(count)])


def assert_independent(rows):
    """Also of their neighbours, as they would not be if one sequence were another one shifted."""
    for a, b in itertools.combinations(rows, 2):
        for shift in -1, 0, 1:
            assert abs(np.corrcoef(a, np.roll(b, shift))[0, 1]) < ERROR


def test_random_numbers_have_their_distributions(target):
    inputs = {"x": randn(100_000)}
    body = """u = RandomUniformLike<low = 2.0, high = 4.0>(x)
              a = RandomNormalLike<mean = 1.0, scale = 3.0>(x)  b = RandomNormalLike(x)
              c = RandomNormalLike<seed = 5.0>(x)  d = RandomNormalLike<seed = 5.0>(x)"""
    model = build(network(body, inputs, {"x": ("N",)}), target)
    model.set_random_seed(0)
    y = model.run(inputs)
    # Five standard errors.
    error = 5 / np.sqrt(100_000)
    assert y["u"].min() >= 2
    assert y["u"].max() <= 4
    assert abs(np.mean(y["u"] < 2.5) - 0.25) < error / 2
    assert abs(y["a"].mean() - 1) < 3 * error
    assert abs(np.mean(abs(y["a"] - 1) < 3) - 0.6827) < error / 2
    assert abs(np.corrcoef(y["a"], y["b"])[0, 1]) < error
    assert abs(np.corrcoef(y["b"][1:], y["b"][:-1])[0, 1]) < error
    np.testing.assert_array_equal(y["c"], y["d"])


@pytest.mark.parametrize("node", NODES)
def test_each_run_draws_anew(target, node):
    model = build(noise(node), target)
    model.set_random_seed(0)
    assert_independent(draw(model, 4))


def test_a_seed_restarts_the_sequence(target):
    first, second = (build(noise(), target) for _ in range(2))
    assert not np.array_equal(draw(first), draw(second))
    first.set_random_seed(1)
    expected = draw(first)
    for model in first, second:
        model.set_random_seed(1)
        np.testing.assert_array_equal(draw(model), expected)
    first.set_random_seed(2)
    assert_independent([*expected, *draw(first)])
    with pytest.raises(trt.Error, match="expected a seed"):
        first.set_random_seed(-1)


def test_a_node_with_a_seed_repeats_in_each_context(target):
    body = "a = RandomNormalLike<seed = 3.0>(x)  b = RandomNormalLike(x)"
    engine = build_engine(network(body, X), target)
    first, second = (engine.create_execution_context() for _ in range(2))
    for _ in range(3):
        one, other = run(first, X), run(second, X)
        np.testing.assert_array_equal(one["a"], other["a"])
        assert not np.array_equal(one["b"], other["b"])
    assert first.set_random_seed(5)
    assert second.set_random_seed(5)
    np.testing.assert_equal(run(first, X), run(second, X))


@pytest.mark.parametrize("node", ["RandomNormalLike(x)", NODES[0], NODES[4]])
def test_each_iteration_draws_anew(target, node):
    text = f"""(float[{SIZE}] x, int64 n) => (float[T, {SIZE}] y) {{
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[{SIZE}] r)
            {{ d = Identity(c)  r = {node} }}> }}"""
    model = build(parse(text), target)
    model.set_random_seed(0)
    assert_independent([row for _ in range(2) for row in model.run(X | {"n": np.array(3)})["y"]])


def walk_on_the_device():
    """Adds normal values for as long as a counter, which is data, is below `limit`."""
    text = f"""(float[{SIZE}] x, float limit) => (float[{SIZE}] y) {{
        go = Less(zero, limit)
        y, count = Loop("", go, x, zero) <body = b (int64 i, bool c, float[{SIZE}] s, float k)
            => (bool d, float[{SIZE}] t, float m) {{
            r = RandomNormalLike(x)  t = Add(s, r)  m = Add(k, one)  d = Less(m, limit) }}> }}"""
    return parse(text, zero=0.0, one=1.0)


def test_each_iteration_on_the_device_draws_anew(target):
    model = build(walk_on_the_device(), target)
    model.set_random_seed(0)
    sums = [model.run(X | {"limit": np.float32(16)})["y"] for _ in range(3)]
    # The sum of 16 equal values would have a deviation of 16.
    np.testing.assert_allclose(np.std(sums, axis=1), 4, rtol=ERROR)
    assert_independent(sums)


def test_a_branch_draws_only_when_it_runs(target):
    text = f"""(float[{SIZE}] x, bool c) => (float[{SIZE}] y) {{
        y = If(c) <then_branch = t () => (float[{SIZE}] r) {{ r = {NODES[4]} }},
                   else_branch = e () => (float[{SIZE}] s) {{ s = Neg(x) }}> }}"""
    model = build(parse(text), target)
    values = [model.run(X | {"c": np.array(c)})["y"] for c in (True, False, True)]
    np.testing.assert_array_equal(values[1], -X["x"])
    np.testing.assert_array_equal(values[::2], draw(build(noise(NODES[4]), target), 2))


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_all_users_see_the_same_values(target, precision):
    """The values look like weights, and several kernels compute them."""
    body = """r = RandomNormal<shape = [64, 64]>()  y = MatMul(x, r)  z = MatMul(r, w)
              t = Transpose(r)  s = ReduceSum<keepdims = 0>(r, axes)"""
    inputs, w = {"x": randn(8, 64)}, weights(64, 32, fan_in=64)
    model = build(network(body, inputs, w=w, axes=[1]), target, precision=precision, tf32=False)
    model.set_random_seed(0)
    first, second = model.run(inputs), model.run(inputs)
    assert not np.array_equal(first["t"], second["t"])
    for outputs in first, second:
        r = outputs["t"].T
        for name, expected in ("y", inputs["x"] @ r), ("z", r @ w), ("s", r.sum(1)):
            assert_close(outputs[name], expected, 3e-3 if precision else 1e-5, name)


def test_noise_joins_the_kernel_before_it():
    inputs = {"x": randn(64, 64)}
    body = "a = MatMul(x, w)  r = RandomNormalLike(a)  y = Add(a, r)"
    assert len(trt.compile(network(body, inputs, w=randn(64, 64)), "host").layers) == 1


def test_fill_layers_draw_anew(target):
    d = Definition(target)
    for how in trt.FillOperation.RANDOM_NORMAL, *[trt.FillOperation.RANDOM_UNIFORM] * 2:
        d.network.mark_output(d.add("fill", (SIZE,), how, alpha=0, beta=1).get_output(0))
    model = d.model()
    model.set_random_seed(0)
    assert_independent([y for _ in range(2) for y in model.run({}).values()])


def define_fill_in_a_loop(target):
    """Returns a loop, and a fill layer whose mean is its recurrence."""
    d = Definition(target)
    loop = d.network.add_loop()
    loop.add_trip_limit(d.constant(3, np.int32), trt.TripLimit.COUNT)
    mean = loop.add_recurrence(d.input(np.float32(0)))
    mean.set_input(1, d.op("SUM", mean.get_output(0), d.constant(1, np.float32)))
    inputs = {0: d.constant([SIZE], np.int64), 1: mean.get_output(0), 2: d.constant(1, np.float32)}
    fill = d.add("fill", (), trt.FillOperation.RANDOM_NORMAL, inputs=inputs).get_output(0)
    rows = loop.add_loop_output(fill, trt.LoopOutput.CONCATENATE).get_output(0)
    rows.name = "y"
    d.network.mark_output(rows)
    return d, loop, fill


def test_a_fill_layer_draws_in_each_iteration(target):
    d, _, _ = define_fill_in_a_loop(target)
    model = d.model()
    model.set_random_seed(0)
    rows = model.run(d.inputs)["y"]
    np.testing.assert_allclose(rows.mean(1), [0, 1, 2], atol=ERROR)
    assert_independent(rows)


def test_a_condition_cannot_see_other_values_than_the_body():
    d, loop, fill = define_fill_in_a_loop("host")
    largest = d.add("reduce", fill, trt.ReduceOperation.MAX, 1, False).get_output(0)
    loop.add_trip_limit(d.op("LESS", largest, d.constant(9, np.float32)), trt.TripLimit.WHILE)
    assert d.builder.build_serialized_network(d.network, d.config) is None
    assert "pass those through a recurrence" in d.log.errors[0]


def test_the_tool_repeats_outputs_from_a_seed(tmp_path):
    onnx.save(noise(), tmp_path / "m.onnx")

    def outputs(*flags):
        common = f"--onnx={tmp_path}/m.onnx", "--target=host", "--duration=0", "--warmUp=0"
        tool("trt-exec", *common, f"--saveOutputs=y:{tmp_path}/y.npy", *flags)
        return np.load(tmp_path / "y.npy")

    model = build(noise(), "host")
    model.set_random_seed(7)
    np.testing.assert_array_equal(outputs("--seed=7", "--iterations=3"), model.run(X)["y"])
    assert not np.array_equal(outputs(), outputs())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_has_values_of_its_own(tmp_path):
    model = build(noise(), "host")
    model.run(X)
    if not (child := os.fork()):
        try:
            np.save(tmp_path / "y.npy", draw(model))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert not np.array_equal(np.load(tmp_path / "y.npy"), draw(model))


@needs_h100
@pytest.mark.parametrize("has_loop", [False, True])
def test_each_replay_of_a_graph_draws_anew(has_loop):
    model = trt.compile(walk_on_the_device() if has_loop else noise(), "sm_90")
    inputs = [torch.tensor(x, device="cuda") for x in [X["x"], *[3.0] * has_loop]]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(*inputs)

    def replay():
        graph.replay()
        return y.cpu().numpy()

    model.set_random_seed(0)
    values = [replay() for _ in range(3)]
    assert_independent(values)
    model.set_random_seed(0)
    np.testing.assert_array_equal([replay(), model(*inputs).cpu().numpy(), replay()], values)


@needs_h100
def test_calls_on_several_streams_draw_different_values():
    model, x = trt.compile(noise(NODES[4]), "sm_90"), torch.tensor(X["x"], device="cuda")
    values = []
    for _ in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            values.append(model(x))
    torch.cuda.synchronize()
    assert_independent([y.cpu().numpy() for y in values])
