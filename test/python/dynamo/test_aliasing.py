"""Writes to inputs, shared memory, strides and autograd mean what they do in eager mode."""

import copy

import pytest
import torch

from eager import assert_same, compiled, perceptron
from trt import _arrays, _contexts


def test_writes_to_inputs_and_buffers(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    twin, twin_x = copy.deepcopy(model), x.clone()

    def function(model, x):
        x[1:].mul_(2)
        model[1].running_mean.add_(x[0, :8])
        return model(x)

    fast = compiled(function)
    for _ in range(2):
        assert_same(fast(model, x), function(twin, twin_x))
    assert_same(x, twin_x)
    for actual, expected in zip(model.buffers(), twin.buffers(), strict=True):
        assert_same(actual, expected)


def write_rows(cache, x):
    cache.index_copy_(0, x[:, 0].argmax()[None], x[:1])
    return cache.sum(0)


def return_the_old_value(cache, x):
    old = cache.T * 1
    cache.copy_(cache.flip(0) + x)
    return old


def return_the_new_value(cache, x):
    new = cache + x
    cache.copy_(new)
    return new


def read_between_plans(cache, x):
    new = cache + x
    old = torch.fft.fft(cache.T + torch.fft.fft(new).real.T).real + cache.T
    cache.copy_(new)
    return old


@pytest.mark.parametrize(
    "function", [write_rows, return_the_old_value, return_the_new_value, read_between_plans]
)
@pytest.mark.parametrize(
    "view",
    [lambda x: x[:4], lambda x: x[:4].T, lambda x: x[::2]],
    ids=["dense", "transposed", "gaps"],
)
def test_updates_in_place_spoil_no_other_value(device, function, view):
    memory, x = torch.randn(8, 4, device=device), torch.randn(4, 4, device=device)
    twin, fast = memory.clone(), compiled(function, fallback=True)
    pairs = [(fast(view(memory), x + step), function(view(twin), x + step)) for step in range(3)]
    for pair in [*pairs, (memory, twin)]:
        assert_same(*pair)


def test_a_cache_is_updated_in_place(device):
    cache, x = torch.zeros(4096, 64, device=device), torch.ones(3, 64, device=device)
    fast = compiled(write_rows)
    fast(cache, x)
    with torch.profiler.profile(profile_memory=True) as profile:
        fast(cache, x)
    sizes = [event.cpu_memory_usage + event.device_memory_usage for event in profile.events()]
    assert 0 < max(sizes) < cache.nbytes


def test_a_write_to_a_copy_leaves_the_input_alone():
    x = torch.ones(3, 8)
    y = compiled(lambda x: x.contiguous().mul_(2) + x, fallback=True)(x[:, :4])
    assert_same(y, torch.full((3, 4), 3.0))
    assert_same(x, torch.ones(3, 8))


def test_outputs_keep_their_strides_and_share_memory(device):
    def function(x):
        y = x.exp()
        return y, y[1:, 2], x[:, 1:], x + 1

    fast = compiled(function, dynamic=True)
    for shape in ((4, 5), (6, 3)):
        x = torch.randn(shape, device=device).T
        outputs, expected = fast(x), function(x)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same(actual, wanted)
            assert actual.stride() == wanted.stride()
        assert outputs[1].data_ptr() == outputs[0][1:, 2].data_ptr()
        assert outputs[2].data_ptr() == x[:, 1:].data_ptr()


def test_gradients(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device, requires_grad=True)
    leaves = x, *model.parameters()
    with torch.enable_grad():
        losses = (f(x).square().sum() for f in (compiled(model), model))
        actual, expected = (torch.autograd.grad(loss, leaves) for loss in losses)
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair)


def test_gradients_of_a_graph_that_writes_to_its_input():
    def function(w, count):
        return (w * count.add_(1).exp()).sum()

    with torch.enable_grad():
        w = torch.ones(1, requires_grad=True)
        assert_same(*torch.autograd.grad(compiled(function)(w, torch.zeros(1)), w), w.exp())


def test_detached_outputs_and_the_mode_of_autograd():
    def function(x):
        y = x.exp()
        outputs = y, y.detach(), x.detach(), x[1:]
        torch.set_grad_enabled(False)
        return outputs

    with torch.enable_grad():
        outputs = compiled(function)(torch.randn(3, requires_grad=True))
        assert not torch.is_grad_enabled()
    assert [y.requires_grad for y in outputs] == [True, False, False, True]


def test_autograd_sees_a_write_to_an_input():
    def function(y):
        y.mul_(3)

    with torch.enable_grad():
        x = torch.ones(2, requires_grad=True)
        compiled(function, fallback=True)(y := x + 1)
        y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_autocast_in_inference_mode(device):
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        model, x = perceptron(device), torch.randn(4, 16, device=device)
        assert_same(compiled(model)(x), model(x), "bf16")


class CapturedQueue(_arrays.Queue):
    stream = 1

    def allocate_scratch(self, size):
        self.scratch = torch.empty(size + 256, dtype=torch.uint8)
        return self.scratch[-self.scratch.data_ptr() % 256 :]


def test_a_captured_call_borrows_its_working_memory(monkeypatch):
    """The host stands in for a stream under capture."""

    def function(cache, x):
        cache.add_(x.softmax(0).softmax(1))
        return cache.sum(0)

    fast, queue = compiled(function), CapturedQueue()
    x, cache = torch.randn(8, 16), torch.randn(8, 16)
    fast(cache.clone(), x)
    monkeypatch.setattr(_arrays, "find_torch_queue", lambda ordinal: queue)
    monkeypatch.setattr(_contexts, "_capture_id", lambda engine, stream: 7)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    twin = cache.clone()
    assert_same(fast(cache, x), function(twin, x))
    assert_same(cache, twin)
    assert len(queue.scratch) > 256
