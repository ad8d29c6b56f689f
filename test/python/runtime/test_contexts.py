"""A model's calls share working memory only if they cannot overlap."""

import threading

import numpy as np
import pytest
import torch

import trt
from graphs import network, randn
from support import assert_close, build, needs_h100, reference
from trt import _arrays
from trt._contexts import MAX_OVERLAP

ROWS = 4096


class FakeEvent:
    def __init__(self):
        self.is_done = False

    def query(self):
        return self.is_done

    def synchronize(self):
        self.is_done = True


class FakeStream(_arrays.Queue):
    """Its run seems to last until something waits for it."""

    waits = False

    def __init__(self, stream):
        self.stream, self.event = stream, FakeEvent()

    def mark(self, last):
        return self.event


@pytest.fixture
def call():
    """Runs a model on a stream, and returns the context that it got and its event."""
    inputs = {"x": randn(4)}
    model = build(network("y = Neg(x)", inputs), "host")

    def call(stream):
        arrays, contexts = _arrays.NumPyOnHost(), []
        arrays.queue = FakeStream(stream)

        def execute(context, stream):
            contexts.append(context)
            return context.execute_async_v3(stream)

        assert_close(model._run(inputs, arrays, execute)["y"], -inputs["x"])
        return contexts[0], arrays.queue.event

    return call


def test_streams_that_take_turns_share_a_context(call):
    first, event = call(100)
    for stream in range(101, 140):
        event.synchronize()
        context, event = call(stream)
        assert context is first


def test_a_context_serves_one_run_at_a_time(call):
    latest = {}
    for stream in range(100, 140):
        context, event = call(stream)
        assert context not in latest or latest[context].is_done
        latest[context] = event
    assert len(latest) == MAX_OVERLAP
    # A stream orders its own runs.
    assert call(stream)[0] is context
    assert not event.is_done


@pytest.fixture(scope="module")
def chain():
    """A model whose every step goes through 16 MB of working memory."""
    steps = " ".join(
        f"s{i} = Softmax(x{i})  t{i} = Mul(s{i}, k)  x{i + 1} = Softmax<axis = 0>(t{i})"
        for i in range(4)
    )
    inputs = {"x0": randn(ROWS, 1024)}
    return network(steps, inputs, k=1000.0)


def examples(chain, count):
    inputs = [randn(ROWS, 1024) for _ in range(count)]
    model = trt.compile(chain, "sm_90")
    return [
        (torch.tensor(x, device="cuda"), torch.tensor(model.run({"x0": x})["x4"], device="cuda"))
        for x in inputs
    ]


def used_bytes():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return total - free


@needs_h100
def test_graphs_and_direct_calls_may_overlap(chain):
    model, pairs = trt.compile(chain, "sm_90"), examples(chain, 3)
    graphs, results = [torch.cuda.CUDAGraph() for _ in range(2)], []
    capturing, *streams = (torch.cuda.Stream() for _ in range(3))
    for graph, (x, _) in zip(graphs, pairs, strict=False):
        with torch.cuda.graph(graph, stream=capturing):
            results.append(model(x))
    for _ in range(20):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        with torch.cuda.stream(capturing):
            direct = model(pairs[2][0])
        torch.cuda.synchronize()
        for actual, (_, expected) in zip([*results, direct], pairs, strict=True):
            assert torch.equal(actual, expected)


@needs_h100
@pytest.mark.parametrize("overlaps", [False, True])
def test_memory_does_not_grow_with_the_streams(chain, overlaps):
    model, [(x, expected)] = trt.compile(chain, "sm_90"), examples(chain, 1)
    # PyTorch's streams and kernels take memory of their own when they are first used.
    streams = [torch.cuda.Stream() for _ in range(32)]
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1)
    assert torch.equal(model(x), expected)
    arena, before, results = model._engine.device_memory_size, used_bytes(), []
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8 * overlaps)
            results.append(model(x))
        if not overlaps:
            torch.cuda.synchronize()
    torch.cuda.synchronize()
    assert all(torch.equal(y, expected) for y in results)
    results.clear()
    assert used_bytes() - before < arena * (MAX_OVERLAP + 1 if overlaps else 1)


@needs_h100
def test_working_memory_goes_with_its_graph(chain):
    model, [(x, _)] = trt.compile(chain, "sm_90"), examples(chain, 1)
    used = []
    for _ in range(8):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(x)
        del graph
        used.append(used_bytes())
    assert used[-1] - used[0] < model._engine.device_memory_size


@needs_h100
def test_calls_do_not_break_the_capture_of_another_thread():
    inputs = {"x": randn(256)}
    source = network("a = Softmax(x)  y = Softmax(a)", inputs)
    model, x = trt.compile(source, "sm_90"), torch.tensor(inputs["x"], device="cuda")
    streams = [torch.cuda.Stream() for _ in range(2)]

    def call():
        for stream in streams:
            with torch.cuda.stream(stream):
                model(x)

    # PyTorch itself could not allocate during the capture, so its cache must have the outputs.
    kept = []
    for stream in streams:
        with torch.cuda.stream(stream):
            kept.append(model(x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
        other = threading.Thread(target=call)
        other.start()
        other.join()
    graph.replay()
    np.testing.assert_allclose(y.cpu(), reference(source, inputs)["y"], rtol=1e-5)
