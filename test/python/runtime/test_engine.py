"""What an engine says of itself, and what callers choose about its contexts."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from onnx import numpy_helper

import trt
from engines import Log, bind, build_engine, build_plan, device_of, inspect, load_engine, run
from graphs import network, parse, randn, weights
from support import BOUNDS, assert_close, needs_h100, reference

SMALL = {"x": ((1, 16), (2, 16), (4, 16))}
LARGE = {"x": ((8, 16), (64, 16), (512, 16))}
Strategy = trt.ExecutionContextAllocationStrategy


def perceptron():
    body = "p = MatMul(x, u)  r = Relu(p)  q = MatMul(r, v)  s = Tanh(q)  y = MatMul(s, w)"
    matrices = {
        "u": weights(16, 64, fan_in=16),
        "v": weights(64, 64, fan_in=64),
        "w": weights(64, 8, fan_in=64),
    }
    return network(body, {"x": randn(1, 16)}, dims={"x": ("N", 16)}, **matrices)


def assert_runs(context, model, inputs, bound=BOUNDS["fp32"]):
    actual = run(context, inputs)
    for name, expected in reference(model, inputs).items():
        assert_close(actual[name], expected, bound, name)


def test_queries_answer_truthfully(target):
    log = Log()
    engine = build_engine(perceptron(), target, profiles=[SMALL], log=log)
    assert engine.get_tensor_location("x") == trt.TensorLocation.DEVICE
    assert engine.get_tensor_format("y", 0) == trt.TensorFormat.LINEAR
    assert engine.get_tensor_format_desc("y") == "Row major linear FP32 format"
    assert engine.get_tensor_vectorized_dim("y") == -1
    assert engine.engine_capability == trt.EngineCapability.STANDARD
    assert engine.device == (-1 if target == "host" else 0)
    assert not engine.refittable
    assert not engine.has_implicit_batch_dimension
    assert engine.tactic_sources == 0

    context = engine.create_execution_context()
    assert context.engine is engine
    assert context.infer_shapes() == ["x"]
    context.set_input_shape("x", (3, 16))
    assert context.infer_shapes() == []
    assert context.get_tensor_strides("y") == (8, 1)
    assert context.get_max_output_size("y") == 3 * 8 * 4
    assert not log.errors

    context.persistent_cache_limit = 1
    trt.Runtime(log).DLA_core = 0
    assert "cache limit" in log.errors
    assert "DLA" in log.errors


def test_serializing_gives_the_plan_of_its_target(target):
    model = perceptron()
    alone = build_plan(model, target)
    assert bytes(load_engine(alone, target).serialize()) == alone

    both = build_plan(model, f"sm_80,{target}", trt.BuilderFlag.FP16)
    plan = bytes(load_engine(both, target).serialize())
    assert len(plan) < len(both)
    context = load_engine(plan, target).create_execution_context()
    assert_runs(context, model, {"x": randn(3, 16)}, BOUNDS["fp16"])


def test_a_plan_may_come_from_a_reader():
    class Reader(trt.IStreamReader):
        def read(self, size):
            return file.read(min(size, 1000))

    file = io.BytesIO(build_plan(perceptron(), "host"))
    assert load_engine(Reader(), "host").num_io_tensors == 2


def test_each_profile_has_its_range_and_its_memory(target):
    model, log = perceptron(), Log()
    engine = build_engine(model, target, profiles=[SMALL, LARGE], log=log)
    small, large = (engine.get_device_memory_size_for_profile_v2(i) for i in (0, 1))
    assert (small, large) == (2 * 4 * 64 * 4, 2 * 512 * 64 * 4)
    assert engine.device_memory_size_v2 == large

    config = engine.create_runtime_config()
    config.set_execution_context_allocation_strategy(Strategy.ON_PROFILE_CHANGE)
    context = engine.create_execution_context(config)
    assert not context.set_input_shape("x", (100, 16))
    assert_runs(context, model, {"x": randn(3, 16)})
    assert context.set_optimization_profile_async(1, 0)
    assert_runs(context, model, {"x": randn(100, 16)})


def test_contexts_share_the_callers_memory(target):
    model, log = perceptron(), Log()
    engine = build_engine(model, target, profiles=[LARGE], log=log)
    memory = torch.empty(engine.device_memory_size_v2, dtype=torch.uint8, device=device_of(engine))
    for rows in (8, 512, 77):
        context = engine.create_execution_context(Strategy.USER_MANAGED)
        assert run(context, {"x": randn(rows, 16)}) is None
        assert "bytes of device memory" in log.errors
        context.set_device_memory(memory.data_ptr(), context.update_device_memory_size_for_shapes())
        assert_runs(context, model, {"x": randn(rows, 16)})


@pytest.mark.parametrize("element", ["int32", "int64"])
def test_shape_inputs_decide_shapes_before_the_run(target, element):
    model = parse(f"""(float[24] x, {element}[2] s) => (float[A, B] y) {{
        wide = Cast<to = 7>(s)  r = Reshape(x, wide)  y = Softmax(r) }}""")
    log = Log()
    engine = build_engine(model, target, profiles=[{"s": ([1, 2], [4, 6], [12, 24])}], log=log)
    assert engine.is_shape_inference_io("s")
    assert engine.get_tensor_profile_values(0, "s") == [[1, 2], [4, 6], [12, 24]]
    context = engine.create_execution_context()
    for sizes in ([4, 6], [12, 2]):
        assert_runs(context, model, {"x": randn(24), "s": np.array(sizes, element)})

    outside = np.array([24, 1], element)
    context.set_tensor_address("s", outside.ctypes.data)
    assert not context.execute_async_v3(0)
    assert "element 0 of the shape input 's' is 24" in log.errors


def test_an_output_that_depends_on_data_may_take_its_bound(target):
    model = parse("(float[6] x) => (int64[1, N] y) { y = NonZero(x) }")
    context = build_engine(model, target).create_execution_context()
    assert context.get_max_output_size("y") == 6 * 8
    x = torch.tensor([0, 1, 0, 2, 3, 0.0], device=device_of(context.engine))
    y = torch.zeros(6, dtype=torch.int64, device=x.device)
    assert context.execute_v2([x.data_ptr(), y.data_ptr()])
    assert context.get_tensor_shape("y") == (1, 3)
    assert y[:3].tolist() == [1, 3, 4]


def test_a_recorder_takes_errors_and_is_passed_on():
    class Recorder(trt.IErrorRecorder):
        def report_error(self, code, description):
            recorded.append(description)

    recorded, log = [], Log()
    runtime = trt.Runtime(log)
    runtime.error_recorder = Recorder()
    engine = runtime.deserialize_cuda_engine(build_plan(perceptron(), "host"), "host")
    context = engine.create_execution_context()
    assert not context.set_input_shape("z", (1,))
    assert len(recorded) == 1
    assert not log.errors
    context.error_recorder = None
    assert not context.set_input_shape("z", (1,))
    assert log.errors == recorded[0] + "\n"


def test_times_can_wait_for_a_report(target):
    class Profiler(trt.IProfiler):
        def report_layer_time(self, name, milliseconds):
            names.append(name)

    names = []
    context = build_engine(perceptron(), target).create_execution_context()
    context.profiler, context.enqueue_emits_profile = Profiler(), False
    run(context, {"x": randn(2, 16)})
    assert not names
    assert context.report_to_profiler()
    assert names == [launch["Name"] for launch in inspect(context.engine, context)["Launches"]]


@pytest.mark.parametrize("verbosity", list(trt.ProfilingVerbosity), ids=lambda value: value.name)
def test_inspector_tells_what_the_verbosity_allows(target, verbosity):
    model = perceptron()
    model.graph.node[0].name = name = 'a "node"\\\n\N{SNOWMAN}'
    engine = build_engine(model, target, profiles=[LARGE], profiling_verbosity=verbosity)
    inspector = engine.create_engine_inspector()
    description = inspect(engine)
    first = json.loads(inspector.get_layer_information(0, trt.LayerInformationFormat.JSON))
    assert description["Layers"][0] == first
    assert len(description["Layers"]) == engine.num_layers
    assert description["Bindings"] == ["x", "y"]
    lines = inspector.get_engine_information(trt.LayerInformationFormat.ONELINE)
    assert (name in lines) == (verbosity != trt.ProfilingVerbosity.NONE)

    if verbosity == trt.ProfilingVerbosity.NONE:
        assert "node" not in str(description)
    elif verbosity == trt.ProfilingVerbosity.LAYER_NAMES_ONLY:
        assert first == f"{name} + node_r"
    else:
        assert first["Nodes"] == [name, "node_r"]
        assert first["Precision"] == "FP32"
        assert first["Flops"] == 2 * 64 * 16 * 64
        assert first["Bytes"] == 4 * (64 * 16 + 16 * 64 + 64 * 64)
        assert (first["Inputs"][0]["Name"], first["Inputs"][0]["Dimensions"]) == ("x", [64, 16])


def test_inspector_follows_a_context(target):
    engine = build_engine(perceptron(), target, profiles=[LARGE])
    context = engine.create_execution_context()
    context.set_input_shape("x", (100, 16))
    description = inspect(engine, context)
    assert description["Launches"][0]["Outputs"][0]["Dimensions"] == [100, 64]
    memory = description["Memory"]
    assert memory["ArenaBytes"] == memory["LivePeakBytes"] == 2 * 100 * 64 * 4
    assert [(b["FirstLayer"], b["LastLayer"]) for b in memory["Buffers"]] == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Slice(x, start, end)", 2 * 2 * 64 * 4),
        ("y = Gather(x, i)", 2 * 3 * 64 * 4 + 3 * 8),
        ("at = Unsqueeze(i, start)  y = ScatterND(x, at, u)", 2 * 3 * 64 * 4 + 3 * 8),
    ],
)
def test_a_launch_counts_only_the_bytes_that_it_needs(target, body, expected):
    inputs = {"x": randn(100, 64), "i": np.array([7, 1, 4]), "u": randn(3, 64)}
    engine = build_engine(network(body, inputs, start=[1], end=[3]), target)
    assert inspect(engine)["Launches"][-1]["Bytes"] == expected


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_streamed_weights_give_the_same_outputs(target, share):
    model, inputs = perceptron(), {"x": randn(40, 16)}
    flags = trt.BuilderFlag.FP16, trt.BuilderFlag.WEIGHT_STREAMING
    expected = run(build_engine(model, target, flags[0]).create_execution_context(), inputs)
    plan = build_plan(model, target, *flags)
    engine = load_engine(plan, target)
    engine.weight_streaming_budget_v2 = int(share * engine.streamable_weights_size)
    assert (engine.weight_streaming_scratch_memory_size > 0) == (share < 1)
    context = engine.create_execution_context()
    for _ in range(3):
        np.testing.assert_array_equal(run(context, inputs)["y"], expected["y"])
    assert bytes(engine.serialize()) == plan


def branching_model():
    towers = " ".join(
        f"a{i} = Conv<pads = [{i}, {i}, {i}, {i}]>(s, w{i})  r{i} = Relu(a{i})"
        f" b{i} = Conv(r{i}, v{i})"
        for i in range(3)
    )
    constants = {"w": weights(256, 16, 1, 1, fan_in=16)}
    for i in range(3):
        size = 2 * i + 1
        constants[f"w{i}"] = weights(16, 256, size, size, fan_in=256 * size**2)
        constants[f"v{i}"] = weights(8, 16, 1, 1, fan_in=16)
    body = f"s = Conv(x, w)  {towers}  y = Concat<axis = 1>(b0, b1, b2)"
    return network(body, {"x": randn(1, 16, 12, 12)}, **constants)


def test_branches_give_the_same_outputs_in_little_more_memory(target):
    model = branching_model()
    engine = build_engine(model, target, trt.BuilderFlag.FP16, max_aux_streams=2)
    assert engine.num_aux_streams == (0 if target == "host" else 2)
    memory = inspect(engine)["Memory"]
    assert memory["ArenaBytes"] <= 1.2 * memory["LivePeakBytes"]
    context = engine.create_execution_context()
    for _ in range(4):
        assert_runs(context, model, {"x": randn(1, 16, 12, 12)}, BOUNDS["fp16"])


@needs_h100
def test_branches_join_a_callers_graph():
    model, inputs = branching_model(), {"x": randn(1, 16, 12, 12)}
    engine = build_engine(model, "sm_90", trt.BuilderFlag.FP16, max_aux_streams=2)
    context, aux = engine.create_execution_context(), torch.cuda.Stream()
    context.set_aux_streams([aux.cuda_stream])
    tensors, graph = bind(context, inputs), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
    graph.replay()
    assert_close(tensors["y"].cpu().numpy(), reference(model, inputs)["y"], BOUNDS["fp16"])


GREEDY = """(float[8] x, int64 most) => (float[8] y, float[6] tops, int64 steps) {
    y, tops, steps = Loop(most, yes, x, blank, zero) <body = b
        (int64 i, bool c, float[8] v, float[6] t, int64 n)
        => (bool c2, float[8] v2, float[6] t2, int64 n2) {
        p = MatMul(v, w)  low = ReduceMin<keepdims = 0>(p)  negative = Less(low, naught)
        v2, n2 = If(negative) <
            then_branch = a () => (float[8] a1, int64 a2) { a1 = Abs(p)  a2 = Add(n, two) },
            else_branch = e () => (float[8] e1, int64 e2) { e1 = Add(p, v)  e2 = Sub(n, i) }>
        top = ReduceMax(v2)  at = Unsqueeze(i, first)  t2 = ScatterElements(t, at, top)
        s = Squeeze(top)  c2 = Less(s, limit) }> }"""


def greedy_model():
    constants = {"yes": True, "zero": 0, "two": 2, "first": [0], "naught": 0.0, "limit": 20.0}
    w = np.abs(weights(8, 8, fan_in=32))
    return parse(GREEDY, blank=np.zeros(6, np.float32), w=w, **constants)


def test_a_loop_of_fixed_shapes_stays_on_the_device(target):
    model = greedy_model()
    engine = build_engine(model, target)
    # The inspector stops at a read-back.
    names = {launch["Name"] for launch in inspect(engine)["Launches"]}
    assert names >= set(inspect(engine)["Layers"])
    context = engine.create_execution_context()
    for most, scale in ((6, 1), (0, 1), (3, 0.01), (6, 100), (6, -1)):
        assert_runs(context, model, {"x": np.abs(randn(8)) * scale, "most": np.array(most)})


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("kind", ["loop", "branches"])
def test_all_memory_may_move_and_a_running_context_may_go(target, kind, streams):
    model = greedy_model() if kind == "loop" else branching_model()
    flags = [trt.BuilderFlag.WEIGHT_STREAMING] * streams
    engine = build_engine(model, target, *flags, max_aux_streams=2)
    if streams:
        engine.weight_streaming_budget_v2 = 0
    context, runs = engine.create_execution_context_without_device_memory(), []
    for trips in range(1, 6):
        if kind == "loop":
            inputs = {"x": np.abs(randn(8)), "most": np.array(trips)}
        else:
            inputs = {"x": randn(1, 16, 12, 12)}
        tensors, size = bind(context, inputs), context.update_device_memory_size_for_shapes()
        memory = torch.full((size,), 127, dtype=torch.uint8, device=device_of(engine))
        context.set_device_memory(memory.data_ptr(), size)
        assert context.execute_async_v3(0)
        runs.append((inputs, tensors, memory))
    del context, engine
    for inputs, tensors, _ in runs:
        for name, expected in reference(model, inputs).items():
            assert_close(tensors[name].cpu().numpy(), expected, name=name)


def test_a_branch_on_shapes_may_pass_a_recurrence_on(target):
    model = parse(
        """(float[4] x, float[4] z, float[N] d, int64 most) => (float[4] last, float[4] before) {
            n = Size(d)  few = Less(n, three)
            last, before = Loop(most, yes, x, z) <body = g (int64 i, bool c, float[4] a, float[4] b)
                => (bool c2, float[4] a2, float[4] b2) {
                c2 = Identity(c)  a2 = Add(a, b)
                b2 = If(few) <then_branch = t () => (float[4] p) { p = Identity(a) },
                              else_branch = e () => (float[4] q) { q = Neg(b) }> }> }""",
        three=3,
        yes=True,
    )
    context = build_engine(model, target).create_execution_context()
    for size in (1, 5):
        inputs = {"x": randn(4), "z": randn(4), "d": randn(size), "most": np.array(3)}
        assert_runs(context, model, inputs)


def test_a_shape_input_may_count_a_loop(target):
    model = greedy_model()
    engine = build_engine(model, target, profiles=[{"most": ([0], [3], [6])}])
    assert_runs(engine.create_execution_context(), model, {"x": randn(8), "most": np.array(4)})


def test_a_loop_of_fixed_shapes_can_be_captured():
    model = greedy_model()
    context = build_engine(model, "sm_90").create_execution_context()
    inputs = {"x": randn(8), "most": np.array(0)}
    tensors, graph = bind(context, inputs), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert context.execute_async_v3(torch.cuda.current_stream().cuda_stream)
    for most in (2, 5):
        tensors["most"].fill_(most)
        graph.replay()
        for name, expected in reference(model, inputs | {"most": np.array(most)}).items():
            assert_close(tensors[name].cpu().numpy(), expected, name=name)


def test_a_listener_sees_the_marked_tensors(target):
    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, address, location, dtype, shape, name, stream):
            assert dtype == trt.float32
            seen[name] = read(address, location, shape)

    def mark(definition):
        for layer in definition:
            if layer.get_output(0).name in ("r", "y"):
                assert definition.mark_debug(layer.get_output(0))

    def read(address, location, shape):
        interface = {"shape": (*shape,), "typestr": "<f4", "data": (address, False), "version": 3}
        if location == trt.TensorLocation.HOST:
            return np.array(SimpleNamespace(__array_interface__=interface))
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface)).cpu().numpy()

    model, inputs, seen = perceptron(), {"x": randn(3, 16)}, {}
    engine = build_engine(model, target, edit=mark)
    assert list(engine) == ["x", "y"]
    assert engine.is_debug_tensor("r")
    context = engine.create_execution_context()
    context.set_debug_listener(Listener())
    outputs = run(context, inputs)
    u = numpy_helper.to_array(model.graph.initializer[0])
    assert_close(seen["r"], np.maximum(inputs["x"] @ u, 0))
    np.testing.assert_array_equal(seen["y"], outputs["y"])

    seen.clear()
    assert context.set_tensor_debug_state("r", False)
    run(context, inputs)
    assert list(seen) == ["y"]


def test_unfused_tensors_reach_the_listener(target):
    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, address, location, dtype, shape, name, stream):
            seen[name] = tuple(shape)

    def mark(definition):
        assert definition.mark_unfused_tensors_as_debug_tensors()

    inputs, seen = {"x": randn(3, 16)}, {}
    body = "p = MatMul(x, w)  r = Relu(p)  y = Softmax(r)"
    model = network(body, inputs, w=weights(16, 8, fan_in=16))
    engine = build_engine(model, target, edit=mark)
    assert engine.num_layers == build_engine(model, target).num_layers
    context = engine.create_execution_context()
    context.set_debug_listener(Listener())
    assert_runs(context, model, inputs, BOUNDS["tf32"])
    assert seen == {"node_r (unfused 1)": (3, 8)}
