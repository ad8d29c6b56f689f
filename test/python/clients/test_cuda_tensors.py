"""Calling a Model with PyTorch's CUDA tensors."""

from types import SimpleNamespace

import pytest
import torch

import trt
from graphs import network, randn, weights
from support import BOUNDS, assert_close, build, needs_h100, reference

pytestmark = needs_h100


@pytest.fixture
def model():
    """The first kernel reads the input through a tensor map, which holds its address."""
    body = "p = MatMul(x, w)  s = Softmax(p)  q = MatMul(s, w)  y = Add(q, x)"
    inputs = {"x": randn(1, 64)}
    return network(body, inputs, dims={"x": ("N", 64)}, w=weights(64, 64, fan_in=64))


@pytest.fixture
def compiled(model):
    return build(model, "sm_90", shapes={"x": ((1, 64), (96, 64), (300, 64))})


def assert_right(model, x, y):
    assert y.is_cuda
    assert_close(y.cpu().numpy(), reference(model, {"x": x.cpu().numpy()})["y"], BOUNDS["tf32"])


def test_addresses_and_shapes_change_between_calls(model, compiled):
    inputs = [torch.randn(rows, 64, device="cuda") for rows in (96, 96, 96, 96, 300, 1, 96, 96)]
    outputs = [compiled(x) for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        assert_right(model, x, y)


def test_misaligned_input(model, compiled):
    x = torch.randn(96 * 64 + 1, device="cuda")[1:].view(96, 64)
    assert_right(model, x, compiled(x))


def test_runs_on_the_current_stream(model, compiled):
    source = torch.randn(96, 64, device="cuda")
    x = torch.zeros_like(source)
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        y = compiled(x.copy_(source)).clone()
    torch.cuda.synchronize()
    assert_right(model, source, y)


def test_capture_in_the_callers_graph(model, compiled):
    x = torch.randn(96, 64, device="cuda")
    compiled(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compiled(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_right(model, x, y)


def test_arrays_with_only_the_cuda_array_interface(model, compiled):
    def wrap(tensor):
        interface = tensor.__cuda_array_interface__ | {"stream": stream.cuda_stream}
        return SimpleNamespace(__cuda_array_interface__=interface)

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        x = torch.randn(96, 64, device="cuda")
    assert_right(model, x, torch.as_tensor(compiled(wrap(x)), device="cuda"))
    with pytest.raises(trt.Error, match="must be contiguous"):
        compiled(wrap(x[::2]))
