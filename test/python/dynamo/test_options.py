"""The backend's options, and the switches and streams of PyTorch that it follows."""

import pytest
import torch
from torch import nn

import trt
from eager import assert_same, compiled, perceptron
from support import needs_h100
from trt._dynamo import progress


@pytest.mark.parametrize("allows_matmul", [False, True])
def test_tf32_follows_pytorchs_switches(monkeypatch, request, allows_matmul):
    def build_for_both(model, target, *options, progress):
        layers.extend(trt.compile(model, "sm_90", *options).layers)
        return trt.compile(model, target, *options)

    layers, linears = [], [nn.Linear(64, 64) for _ in range(2)]
    convolution = nn.Conv2d(64, 64, 3)
    monkeypatch.setattr(trt._compile, "compile", build_for_both)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.backends.cuda.matmul.allow_tf32 = allows_matmul
    function = lambda x, y: (convolution(x), *(linear(y) for linear in linears))  # noqa: E731
    compiled(function, tf32=None, freeze=True)(torch.randn(2, 64, 9, 9), torch.randn(128, 64))
    on_tensor_cores = [name for name, schedule in layers if schedule.startswith("wgmma")]
    assert any("convolution" in name for name in on_tensor_cores)
    assert any("addmm" in name for name in on_tensor_cores) == allows_matmul


@pytest.mark.parametrize(("interval", "asked"), [(0, True), (0, False), (1000, True)])
def test_a_long_build_shows_its_progress(monkeypatch, capsys, interval, asked):
    monkeypatch.setattr(progress, "_INTERVAL_S", interval)
    compiled(lambda x: x.exp() + 1, progress=asked)(torch.ones(2))
    printed = capsys.readouterr().err
    assert ("2 nodes" in printed and "compiling kernels, 1 of 1" in printed) == (
        asked and not interval
    )


def test_the_options_of_the_first_release(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    options = {"precision": "fp16", "tf32": True, "optimization_level": 3}
    fast = torch.compile(model, backend="trt", options=options | {"freeze": True, "fallback": True})
    assert_same(fast(x), model(x), "fp16")


@pytest.mark.parametrize("option", [{"fp16": True}, {"precision": "fp61"}])
def test_unknown_option(option):
    with pytest.raises(Exception, match=r"expected .* among .* got \[?'fp"):
        compiled(lambda x: x + 1, fallback=True, **option)(torch.ones(2))


@needs_h100
def test_current_stream_and_capture_beside_triton():
    model, source = perceptron("cuda"), torch.randn(4, 16, device="cuda")
    fast, x = compiled(model), torch.zeros_like(source)
    assert_same(torch.compile(lambda x: x.exp() + 1)(source), source.exp() + 1)
    fast(x)
    torch.cuda.synchronize()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        y = fast(x.copy_(source)).clone()
    torch.cuda.synchronize()
    assert_same(y, model(source))

    fast(x)
    with torch.cuda.graph(graph, stream=stream):
        y = fast(x)
    x.normal_()
    graph.replay()
    assert_same(y, model(x))
