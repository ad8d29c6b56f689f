"""What PyTorch runs between plans, and what must raise an error instead."""

import logging

import pytest
import torch
from torch import nn

import trt
from eager import assert_same, compiled


def test_a_fault_is_raised_and_the_plan_stays_in_use(monkeypatch):
    def fail(*args):
        raise trt.Fault("an earlier run gave wrong results")

    function, x = compiled(lambda x: x + 1, fallback=True), torch.ones(4)
    monkeypatch.setattr(trt.Model, "_call", fail)
    for _ in range(2):
        with pytest.raises(trt.Fault):
            function(x)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: torch.linalg.matrix_exp(x), "matrix_exp"),
        (lambda x: x.exp() + torch.rand_like(x) * torch.randn(8), "random numbers"),
        (lambda x: nn.functional.dropout(x.sin()).cos(), "random numbers"),
        (lambda x: torch.fft.rfft(x * 2).abs() + 1, "fft"),
        (
            lambda x: (
                torch.cond(x.sum() > 0, lambda y: y.matrix_exp().contiguous(), torch.cos, (x + 1,))
                * 2
            ),
            "cond",
        ),
    ],
)
def test_pytorch_runs_what_a_plan_cannot(function, reason, caplog):
    x = torch.randn(8, 8)
    with pytest.raises(trt.Error, match=reason):
        compiled(function)(x)
    with caplog.at_level(logging.WARNING, "trt"):
        torch.manual_seed(1)
        y = compiled(function, fallback=True)(x)
    torch.manual_seed(1)
    assert_same(y, function(x))
    assert reason in caplog.text


def test_pytorch_runs_only_the_nodes_that_it_must(builds, caplog):
    @torch.library.custom_op("test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy() * 2)

    twice.register_fake(torch.empty_like)

    def function(x):
        y = x.T.exp()
        return twice(y[1:]).sum(0) + y.as_strided((4,), (2,), 1) + twice(x[0])

    x, fast = torch.randn(4, 4), compiled(function, fallback=True)
    for _ in range(2):
        assert_same(fast(x), function(x))
    assert len(builds) == 2
    assert caplog.text.count("test.twice.default: trt lacks this operator (2 of them") == 1


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x > 0]
        return (kept * 2).cumsum(0) + len(kept)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(function, fallback=True)
        for x in torch.randn(9), -torch.ones(9), torch.ones(9):
            assert_same(fast(x), function(x))


def test_a_part_that_does_not_build_runs_in_pytorch(caplog):
    x = torch.randn([2] * 9)
    assert_same(compiled(lambda x: x.exp() + 1, fallback=True)(x), x.exp() + 1)
    assert "PyTorch runs a part" in caplog.text


def test_python_assertions_hold():
    def function(x):
        assert (x > 0).all(), "not positive"
        return x + 1

    fast, x = compiled(function), torch.ones(2)
    assert_same(fast(x), x + 1)
    with pytest.raises(RuntimeError, match="not positive"):
        fast(-x)
